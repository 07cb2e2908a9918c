"""Database servers of the tests' own: Debian's PostgreSQL and MariaDB, on loopback, in a temporary folder."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
import traceback
import uuid
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

import alsoliked as al
from tests.hangs import HANG_SECONDS

PASSWORD = "p@ss:w/rd%#9"  # as people paste it, unescaped

on_servers = pytest.mark.parametrize("db", ["postgresql", "mysql"], indirect=True)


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
def pgbouncer(server_port):
    """Yield the port of a pooler that lends each transaction one of two connections to that server."""
    import psycopg

    port = _free_port()
    with _folder() as (folder, run):
        (folder / "users").write_text(f'"shop" "{PASSWORD}"')
        (folder / "pooler.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={server_port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        with _running([program("pgbouncer"), "pooler.ini"], run, signal.SIGKILL):
            _wait_for(lambda: connect("postgresql", port), psycopg.Error)
            yield port


@contextmanager
def mariadb(*options):
    """Yield the port of a server with the user shop, whose password is `PASSWORD`, and the database shop."""
    import pymysql

    port = _free_port()
    with _folder() as (folder, run):
        common = f"--no-defaults --datadir={folder}/data --innodb-log-file-size=4M --skip-name-resolve"
        common = " ".join([common, *options])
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


def started(start, server, driver):
    if not (program(server) and find_spec(driver)):
        is_required = os.environ.get("ALSOLIKED_REQUIRE_ALL") == "1"
        (pytest.fail if is_required else pytest.skip)(f"{server} or {driver} is not installed")
    with start() as port:
        yield port


@pytest.fixture(scope="module")
def postgresql_port():
    yield from started(postgresql, "postgres", "psycopg")


@pytest.fixture
def own_schema(postgresql_port):
    """Gives the address of a schema of some name, which is this test's own and starts out empty."""
    test = uuid.uuid4().hex

    def address_of(name="events"):
        with connect("postgresql", postgresql_port) as connection:
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {name}_{test}")
        return f"{address('postgresql', postgresql_port)}?options=-csearch_path%3D{name}_{test}"

    return address_of


@pytest.fixture(scope="module")
def mysql_port():
    yield from started(mariadb, "mariadbd", "pymysql")


@pytest.fixture(params=["sqlite", "postgresql", "mysql"])
def db(request, tmp_path):
    """A database with the tables orders and products, and a way to run SQL in it."""
    system, port = request.param, None
    if system == "sqlite":
        place = str(tmp_path / "shop.db")
        own = sqlite3.connect(place, isolation_level=None)
    else:
        port = request.getfixturevalue(f"{system}_port")
        place, own = address(system, port), connect(system, port)

    def sql(*statements):
        for statement in statements:
            (cursor := own.cursor()).execute(statement)
        return [tuple(row) for row in cursor.fetchall()] if cursor.description else None

    with closing(own):
        if system == "postgresql":
            sql("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
        elif system == "mysql":
            sql("DROP DATABASE shop", "CREATE DATABASE shop CHARACTER SET utf8mb4", "USE shop")
        sql(
            "CREATE TABLE orders (note text, customer_id int, sku text, quantity int)",
            "INSERT INTO orders VALUES ('a,\"b\n', 1, '007', 2), ('', 2, '007', 1), (NULL, 2, 'mug', 3)",
            "CREATE TABLE products (sku text, title text, price decimal(6, 2))",
            "INSERT INTO products VALUES ('007', '茶壶', 4.25), ('mug', 'Mug', NULL)",
        )
        yield SimpleNamespace(system=system, port=port, address=place, sql=sql)


def refusal(function, *arguments, **options):
    with pytest.raises(al.AlsoLikedError) as caught:
        function(*arguments, **options)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    assert "\n" not in str(caught.value)
    return str(caught.value)


def disconnect(db):
    """End every connection to our server but the test's own."""
    if db.system == "postgresql":
        db.sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'alsoliked'"
        )
    else:
        import pymysql

        others = "SELECT id FROM information_schema.processlist WHERE user = 'shop' AND id <> connection_id()"
        for (number,) in db.sql(others):
            with suppress(pymysql.OperationalError):  # it may have ended since it was listed
                db.sql(f"KILL {number}")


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
