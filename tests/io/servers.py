"""Database servers of the tests' own: Debian's PostgreSQL and MariaDB, on loopback, in a temporary folder."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.hangs import HANG_SECONDS

PASSWORD = "p@ss:w/rd%#9"  # as people paste it, unescaped


def program(name):
    """The path of a server's program, or None. Debian keeps them off the PATH."""
    folders = [*sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True), "/usr/sbin"]
    return shutil.which(name) or shutil.which(name, path=os.pathsep.join(folders))


@contextmanager
def postgresql():
    """Yield the port of a server with the user shop, whose password is `PASSWORD`."""
    import psycopg

    port = _free_port()
    with _folder() as (folder, run):
        (folder / "password").write_text(PASSWORD)
        setup = "-D data -U shop --pwfile password -A scram-sha-256 -E UTF8 --locale C --no-sync"
        subprocess.run([program("initdb"), *setup.split()], check=True, **run)
        settings = f"-D data -p {port} -h 127.0.0.1 -k {folder} -c fsync=off -c timezone=Asia/Kolkata"
        with _running([program("postgres"), *settings.split()], run, signal.SIGQUIT):
            _wait_for(lambda: connect("postgresql", port), psycopg.Error)
            yield port


@contextmanager
def mariadb():
    """Yield the port of a server with the user shop, whose password is `PASSWORD`, and the database shop."""
    import pymysql

    port = _free_port()
    with _folder() as (folder, run):
        common = f"--no-defaults --datadir={folder}/data --innodb-log-file-size=4M --skip-name-resolve"
        subprocess.run([program("mariadb-install-db"), *common.split(), "--skip-test-db"], check=True, **run)
        (folder / "first.sql").write_text(
            "CREATE DATABASE shop CHARACTER SET utf8mb4;\n"
            f"CREATE USER shop@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            "GRANT ALL ON *.* TO shop@'127.0.0.1';\n"
        )
        settings = f"{common} --port={port} --bind-address=127.0.0.1 --socket={folder}/socket"
        settings += f" --init-file={folder}/first.sql --default-time-zone=+05:30"
        with _running([program("mariadbd"), *settings.split()], run, signal.SIGKILL):
            _wait_for(lambda: connect("mysql", port), pymysql.Error)
            yield port


def connect(system, port):
    """The driver's own connection, which commits each statement."""
    login = {"host": "127.0.0.1", "port": port, "user": "shop", "password": PASSWORD, "autocommit": True}
    if system == "postgresql":
        import psycopg

        return psycopg.connect(dbname="postgres", **login)
    import pymysql

    return pymysql.connect(database="shop", sql_mode="ANSI_QUOTES,STRICT_ALL_TABLES", **login)


def address(system, port, password=PASSWORD):
    login = f"shop:{password}" if password else "shop"
    return f"{system}://{login}@127.0.0.1:{port}/{'postgres' if system == 'postgresql' else 'shop'}"


@contextmanager
def _folder():
    """A folder, and the keywords that run a program in it. Neither server will run as root."""
    with tempfile.TemporaryDirectory(prefix="alsoliked-db-") as name, Path(name, "log").open("w") as log:
        run = {"cwd": name, "stdout": log, "stderr": log}
        if os.geteuid() == 0:
            shutil.chown(name, "nobody")
            run["user"] = "nobody"
        yield Path(name), run


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _running(command, run, stop):
    with subprocess.Popen(command, **run) as server:
        try:
            yield
        finally:
            server.send_signal(stop)


def _wait_for(connection, not_yet):
    deadline = time.monotonic() + HANG_SECONDS
    while True:
        try:
            return connection().close()
        except not_yet:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
