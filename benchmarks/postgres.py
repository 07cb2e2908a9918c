"""A PostgreSQL server on loopback, in a temporary folder, that can be killed and started again."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg


def program(name: str) -> str:
    """The path of a server's program. Debian keeps them off the PATH."""
    folders = [*sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True), "/usr/sbin"]
    if not (path := shutil.which(name) or shutil.which(name, path=os.pathsep.join(folders))):
        raise SystemExit(f"{name} is not installed")
    return path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def signal_all(process: subprocess.Popen, number: int) -> None:
    """Send a signal to `process` and to all its children, as if it met their whole machine."""
    parent = psutil.Process(process.pid)
    parent.suspend()  # so that it starts no further child
    for each in (*parent.children(recursive=True), parent):
        with suppress(psutil.NoSuchProcess):
            each.send_signal(number)


class Postgres:
    """One server with the default settings, so a commit waits for the disk. Get it from `running`."""

    def __init__(self, folder: Path) -> None:
        self._port = free_port()
        self.address = f"postgresql://shop@127.0.0.1:{self._port}/postgres"
        self._run = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL will not run as root
            shutil.chown(folder, "nobody")
            self._run["user"] = "nobody"
        setup = "-D data -U shop -A trust -E UTF8 --locale C --no-sync"
        subprocess.run([program("initdb"), *setup.split()], check=True, **self._run)
        self._process: subprocess.Popen | None = None

    def start(self) -> None:
        """Start it, and return once it has recovered and takes connections."""
        settings = ["-D", "data", "-p", str(self._port), "-h", "127.0.0.1", "-k", ""]
        for _ in range(6000):
            if self._process is None or self._process.poll() is not None:  # a killed child may be in its way
                self._process = subprocess.Popen([program("postgres"), *settings], **self._run)
            with suppress(psycopg.OperationalError), psycopg.connect(self.address):
                return
            time.sleep(0.05)
        raise SystemExit("PostgreSQL did not start")

    @contextmanager
    def killed(self) -> Iterator[None]:
        """It gets a SIGKILL, and is started again after the block."""
        signal_all(self._process, signal.SIGKILL)
        self._process.wait()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def hanging(self) -> Iterator[None]:
        """For the length of the block, it keeps its connections open and answers nothing."""
        signal_all(self._process, signal.SIGSTOP)
        try:
            yield
        finally:
            signal_all(self._process, signal.SIGCONT)

    def stop(self) -> None:
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()


@contextmanager
def running() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="alsoliked-db-") as folder:
        database = Postgres(Path(folder))
        database.start()
        try:
            yield database
        finally:
            database.stop()
