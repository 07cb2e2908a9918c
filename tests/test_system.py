"""Living with the operating system: limits, locks, signals, forks and encodings."""

import logging
import os
import signal
import subprocess
import sys
import threading

import pytest

import alsoliked as al
from alsoliked.files import atomic_write
from alsoliked.locks import LockedError, locked
from alsoliked.machine import control_group_limits
from tests.hangs import HANG_SECONDS

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

# A command that stops in the middle of writing a file. A stubborn one loses interrupts, as a compiler does.
WRITER = """
import sys, time
from alsoliked import cli, files

def write(arguments):
    with files.atomic_write(arguments[0]) as stream:
        stream.write(bytes(100_000))
        stream.flush()
        print("writing", flush=True)
        while True:
            try:
                time.sleep(1)
            except KeyboardInterrupt:
                if "stubborn" not in arguments:
                    raise

cli.running._invoke = write
cli.main()
"""


@pytest.fixture
def writer(tmp_path):
    children = []

    def start(*arguments):
        command = [sys.executable, "-c", WRITER, tmp_path / "out", *arguments]
        children.append(subprocess.Popen(command, **PIPES))
        assert children[-1].stdout.readline().strip() == b"writing"
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


@pytest.mark.skipif(os.name != "posix", reason="Windows ends a process without telling it")
@pytest.mark.parametrize("temper", ["willing", "stubborn"])
def test_sigterm_during_a_write_leaves_nothing(writer, tmp_path, temper):
    child = writer(temper)
    child.terminate()
    assert (child.wait(HANG_SECONDS), list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [])


def test_the_next_write_clears_what_a_killed_process_left_but_not_what_a_live_one_has(writer, tmp_path):
    def files_after_a_write():
        with atomic_write(tmp_path / "out") as stream:
            stream.write(b"whole")
        return len(list(tmp_path.iterdir()))

    child = writer()
    assert files_after_a_write() == 2
    child.kill()
    child.wait()
    assert files_after_a_write() == 1


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "out"):
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_mapped_model_can_be_replaced(tmp_path):
    al.fit([("a", "x"), ("b", "y")], "popular").save(tmp_path / "m.model")
    mapped = al.load(tmp_path / "m.model", mmap=True)
    mapped.update([("c", "x")]).save(tmp_path / "m.model")
    assert (mapped.data.n_users, al.load(tmp_path / "m.model").data.n_users) == (2, 3)


def test_a_lock_has_one_holder_and_leaves_no_file(tmp_path):
    (counter := tmp_path / "counter").write_text("0")

    def count():
        for _ in range(50):
            with locked(counter):
                counter.write_text(str(int(counter.read_text()) + 1))

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with locked(counter), pytest.raises(LockedError), locked(counter, timeout=0.01):
        pass
    assert [path.read_text() for path in tmp_path.iterdir()] == ["200"]


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": "1000", "cpu.max": "150000 100000"}),
        (
            "0::/system.slice/shop.service",
            {
                "system.slice/memory.max": "1000",
                "system.slice/cpu.max": "max 100000",
                "system.slice/shop.service/memory.max": "max",
                "system.slice/shop.service/cpu.max": "200000 100000",
            },
        ),
        (
            "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc",
            {
                "memory/memory.limit_in_bytes": "1000",
                "cpu,cpuacct/cpu.cfs_quota_us": "200000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/docker/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/docker/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["v2 container", "v2 service", "v1 container"],
)
def test_the_limits_of_control_groups(tmp_path, groups, files):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert control_group_limits(tmp_path) == ([1000], [2])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process that it was forked")
def test_a_forked_child_that_is_the_first_to_import_alsoliked(tmp_path):
    (tmp_path / "plays.csv").write_text("user,item\n" + "".join(f"{n % 90},{n % 7}\n" for n in range(630)))
    program = (
        "import os, signal, sys, polars\n"
        "polars.read_csv(sys.argv[1]).group_by('user').len()\n"
        "if os.fork(): sys.exit(os.wait()[1] != 0)\n"
        f"signal.alarm({HANG_SECONDS})\n"
        "import alsoliked\n"
        "print(len(alsoliked.read(sys.argv[1])), flush=True); os._exit(0)\n"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "plays.csv"], **PIPES).stdout == b"630\n"


def test_a_forked_child_gets_the_notices_of_its_reading(in_a_fork, caplog):
    def notices():
        caplog.clear()
        with caplog.at_level(logging.INFO, "alsoliked"):
            al.read([("a", "x"), ("a", "x"), ("b", "y")])
        return caplog.messages

    assert notices() == in_a_fork(notices) != []


def test_a_redirected_table_is_utf8_whatever_the_locale(tmp_path):
    al.fit([("a", "全脂牛奶"), ("b", "全脂牛奶"), ("c", "y")], "popular").save(tmp_path / "m.model")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "alsoliked", "recommend", tmp_path / "m.model", "--user", "c"]
    assert "全脂牛奶" in subprocess.run(command, env=os.environ | ascii_only, **PIPES).stdout.decode()
