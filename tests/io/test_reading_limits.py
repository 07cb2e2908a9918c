"""Inputs past the limits are refused before they use the memory that they ask for."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from alsoliked.io.limits import MAX_CELL, MAX_COLUMNS

only_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from alsoliked import AlsoLikedError, read
for path in sys.argv[1:]:
    try:
        print(read(path))
    except AlsoLikedError as error:
        print(error)
"""


def bomb(start, filler):
    """8 GB of `filler`, as a gzip file of many members."""
    return gzip.compress(start) + gzip.compress(filler * ((8 << 20) // len(filler))) * 1000


@only_linux
def test_refusals_under_a_memory_cap(saved, tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "corner.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["user", "item"])
        sheet.write(1_000_000, 16_000, 1)
    with zipfile.ZipFile(tmp_path / "large.zip", "w") as archive:
        archive.writestr("ratings.csv", "1,2\n")
        archive.filelist[0].file_size = 1 << 40
    expected = {
        saved(bomb(b"user,item\n", b"1,2\n")): "this process may use",
        saved(bomb(b"user,item\n1,2\n", b"\n")): "unpacks to more than",
        saved(bomb(b'[{"user":', b" ")): "save it as JSON Lines",
        saved(gzip.compress(b"user,item\n") + gzip.compress(b"1,2\n" * 2_000_000) * 50): "or so rows",
        saved(b"user,item\n1,2\n1," + b"x" * (40 << 20)): "line 3: longer than the limit",
        saved("user,item" + ",x" * MAX_COLUMNS + "\n1,2\n"): "the limit is 50,000",
        saved(f"user,item\n1,{'x' * (MAX_CELL + 1)}\n"): "limit of 10,000 characters",
        saved("user,item" + ",x" * 2000 + "\n" + "1,2\n" * 100_000): "1 implicit interactions",
        tmp_path / "corner.xlsx": "save the sheet as CSV",
        tmp_path / "large.zip": "unpacks to more than",
    }
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")  # each thread's stack counts against the cap
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *expected], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    for words, line in zip(expected.values(), done.stdout.splitlines(), strict=True):
        assert words in line


def run_under(ulimit, *arguments, folder):
    program = (
        "import os; os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])\n"  # each core takes room
        "from alsoliked.cli import main; main()"
    )
    line = ["sh", "-c", f'ulimit {ulimit} && exec "$@"', "sh", sys.executable, "-c", program]
    return subprocess.run([*line, *arguments, "-q"], cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def many_rows(tmp_path_factory):
    rows = np.arange(5_000_000)
    path = tmp_path_factory.mktemp("limits") / "made-up.parquet"
    pl.DataFrame({"user": rows // 100, "item": rows % 9973, "rating": 1 + rows % 5}).write_parquet(path)
    return path


@only_linux
@pytest.mark.parametrize("command", ["inspect", "train -a popular -o out.model"])
@pytest.mark.parametrize(
    ("ulimit", "error"),
    [
        ("-v 300000", "too little to start; raise that to"),
        ("-d 100000", "too little to start; raise that to"),
        ("-v 1050000", "or so rows of"),
        ("-d 650000", "or so rows of"),
        ("-v 1250000", None),
        ("-d 850000", None),
    ],
)
def test_under_a_ulimit_a_command_works_or_gives_one_error(many_rows, tmp_path, command, ulimit, error):
    done = run_under(ulimit, *command.split(), many_rows, folder=tmp_path)
    assert done.returncode == (1 if error else 0), done.stderr
    if error:
        assert error in done.stderr and done.stderr.count("\n") == 1


@only_linux
def test_a_small_job_runs_under_a_low_ulimit(tmp_path):
    (tmp_path / "made-up.csv").write_text("user,item\n1,a\n1,b\n2,a\n")
    for command in ("train made-up.csv -a popular -o out.model", "recommend out.model --user 2"):
        done = run_under("-d 450000", *command.split(), folder=tmp_path)
        assert done.returncode == 0, done.stderr


@only_linux
def test_many_long_ids_count_against_the_memory(tmp_path):
    users = pl.int_range(2_000_000).cast(pl.String).str.pad_end(100, "x")
    pl.select(user=users, item=1).write_parquet(tmp_path / "made-up.parquet")
    done = run_under("-v 1500000", "inspect", "made-up.parquet", folder=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "needs about" in done.stderr
