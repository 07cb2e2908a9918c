"""Help, errors and exit codes, and the program as a process."""

import os
import re
import select
import signal
import subprocess
import sys
import time
from dataclasses import fields
from pathlib import Path

import pytest

import alsoliked as al
from alsoliked import progress
from alsoliked.cli.app import program
from alsoliked.cli.display import progress_bars as bars
from alsoliked.cli.display import terminal
from alsoliked.cli.options import FilterOptions
from alsoliked.model.fitting import Choice
from alsoliked.ranking.filters import FILTER_NAMES
from tests.hangs import HANG_SECONDS

PROGRAM = [sys.executable, "-m", "alsoliked"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits or terminals")


def examples_of(cli, name):
    return [
        line.split(maxsplit=1)[1] for line in cli(name, "--help").out.split("Examples:\n")[1].splitlines()
    ]


def test_version_and_the_bare_program(cli):
    assert cli("--version") == (0, f"alsoliked {al.__version__}\n", "")
    assert cli("") == cli("-h")
    assert all(name in cli("").out for name in program().commands)


def test_every_command_has_examples(cli):
    assert [name for name in program().commands if "Examples:\n  alsoliked " not in cli(name, "-h").out] == []


@pytest.mark.parametrize(
    "name", ["inspect", "recommend", "similar", "predict", "update", "algorithms", "train"]
)
def test_the_examples_in_the_help_run(name, cli, monkeypatch):
    monkeypatch.setattr(al.Auto, "choose", lambda *_: Choice(al.Popular(), {}))  # it has its own tests
    for example in examples_of(cli, name):
        assert cli(example).code == 0, example


def test_every_filter_is_an_option():
    assert {each.name for each in fields(FilterOptions)} == set(FILTER_NAMES) - {"offset"}


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("recomend", 2, "'recommend'"),
        ("recommend movies.model --usr 1", 2, "--user"),
        ("recommend movies.model", 2, "--user, --like, --segment, --all or --histories"),
        ("recommend movies.model --all --user 1", 2, "--all goes without"),
        ("recommend movies.model --user 1 -n 0", 2, "'-n'"),
        ("recommend movies.model --user 1 --format xml", 2, "xml"),
        ("similar movies.model --item 1 --user 1", 2, "one of"),
        ("similar movies.model --user 1 --exclude 2", 2, "--exclude filters items"),
        ("predict movies.model --user 1", 2, "--item"),
        ("train ratings.csv", 2, "--output"),
        ("recommend movie.model --user 1", 1, "did you mean movies.model"),
        ("recommend ratings.csv --user 1", 1, "not an alsoliked model"),
        ("recommend movies.model --like 1=five", 1, "must be a number"),
        ("recommend movies.model --like 1=9", 1, "off the model's scale"),
        ("recommend movies.model --all --where genre=Comedy --format json", 1, "did you mean genres"),
        ("similar movies.model --item 'Space Lamas in Orbit'", 1, "'Space Llamas in Orbit'"),
        ("train ratings.csv -a itemknn -o a.model", 1, "did you mean item-knn"),
        ("train ratings.csv -a ease:lambada=1 -o a.model", 1, "'lambada'"),
        ("train ratings.csv --scale wide -o a.model", 1, "--scale must be"),
        ("algorithms eaze", 1, "did you mean ease"),
    ],
)
def test_a_mistake_gets_one_line(line, code, message, cli):
    result = cli(line)
    assert message in result.error
    assert (result.code, result.err.count("\n")) == (code, 1)


@pytest.mark.parametrize(
    ("failure", "code", "said"),
    [(MemoryError, 1, "Error: out of memory"), (KeyboardInterrupt, 130, "Interrupted")],
)
def test_a_fit_that_is_stopped_leaves_the_model(failure, code, said, cli, monkeypatch):
    def stop(*_):
        raise failure

    before = Path("movies.model").read_bytes()
    monkeypatch.setattr(al.ItemKNN, "learn", stop)
    result = cli("train ratings.csv -a item-knn -q -o movies.model")
    assert (result.code, result.err.count("\n")) == (code, 1)
    assert result.err.startswith(said)
    assert Path("movies.model").read_bytes() == before


def test_long_work_is_logged_where_there_is_no_terminal(capsys, monkeypatch):
    monkeypatch.setattr(bars, "_LOGGED_EVERY", 0)
    said, deadline = "", time.monotonic() + HANG_SECONDS
    with terminal.reporting(), progress.task("Fitting", 4) as advance:
        advance(1)
        while "\n" not in said and time.monotonic() < deadline:
            time.sleep(0.05)
            said += capsys.readouterr().err
    assert said.startswith("Fitting: 25%\n")


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("train --help", {"numpy", "polars", "numba", "fastapi", "pyspark"}),
        ("inspect ratings.csv", {"numba"}),
    ],
)
def test_nothing_heavy_is_imported_before_it_is_needed(arguments, unwanted, cli):
    done = subprocess.run([sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments.split()], **PIPES)
    imported = set(re.findall(r"\| +(\w+)", done.stderr.decode()))
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & unwanted


def test_a_closed_pipe_is_quiet(cli):
    with subprocess.Popen(
        [*PROGRAM, "recommend", "movies.model", "--all", "-n", "50", "-q"], **PIPES
    ) as child:
        assert child.stdout.readline().split()[:3] == [b"user", b"rank", b"item"]
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


@posix_only
@pytest.mark.parametrize("name", ["lists.csv", "lists.parquet"])
def test_a_full_disk_gets_one_line_and_leaves_the_old_file(name, cli):
    import resource

    cli("recommend movies.model --all")  # compiling writes files too
    Path(name).write_text("old")
    before, limits = set(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        result = cli("recommend movies.model --all -o", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"cannot write {name}" in result.error
    assert (Path(name).read_text(), set(Path().iterdir())) == ("old", before)


# Work that loses the interrupt, as the compiler's callbacks do, and would go on for ever.
STUBBORN = """
import signal, time
from alsoliked import cli, progress

def work(_):
    with progress.task("Working [bold]hard", 10) as advance:
        try:
            advance(5)
            while True:
                time.sleep(1)
        except KeyboardInterrupt:
            while True:
                time.sleep(1)

signal.signal(signal.SIGINT, signal.default_int_handler)
cli.running._invoke = work
cli.main()
"""


@posix_only
def test_a_terminal_gets_a_bar_and_ctrl_c_ends_even_stubborn_work():
    screen, line = os.openpty()
    shown = bytearray()

    def read_until(wanted):
        while wanted not in shown:
            assert select.select([screen], [], [], HANG_SECONDS)[0], shown
            shown.extend(os.read(screen, 4096))

    child = subprocess.Popen(
        [sys.executable, "-c", STUBBORN], stderr=line, env=os.environ | {"TERM": "xterm"}
    )
    try:
        read_until(b"50%")
        child.send_signal(signal.SIGINT)
        read_until(b"Interrupted.")
        assert child.wait(HANG_SECONDS) == 130
    finally:
        child.kill()
        os.close(screen)
        os.close(line)
    assert b"Working [bold]hard" in shown
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # the cursor is visible
