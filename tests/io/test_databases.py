"""Reading from and writing to SQLite, and to real PostgreSQL and MariaDB servers. All rows are made up."""

import os
import sqlite3
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from importlib.util import find_spec
from types import SimpleNamespace

import polars as pl
import pytest

import alsoliked as al
from alsoliked.cli import run
from alsoliked.io import read_ids, read_pairs, sqlite_files
from alsoliked.io.databases import connection
from alsoliked.io.databases.address import PASSWORD_VARIABLE, Address
from alsoliked.io.sinks import write_frames
from tests.hangs import HANG_SECONDS
from tests.io import servers

pytestmark = pytest.mark.xdist_group("databases")
on_servers = pytest.mark.parametrize("db", ["postgresql", "mysql"], indirect=True)

NOON = 1_706_702_400.0  # 2024-01-31 12:00 UTC
UUID = "6f1b2c3d-0000-4000-8000-00000000000"
ROWS = [(1, "007", 2.0), (2, "007", 1.0), (2, "mug", 3.0)]
LISTS = pl.DataFrame({"user": [1, 2], "item": ["a", "b"], "score": [0.5, None]})


def started(start, program, driver):
    if not (servers.program(program) and find_spec(driver)):
        is_required = os.environ.get("ALSOLIKED_REQUIRE_ALL") == "1"
        (pytest.fail if is_required else pytest.skip)(f"{program} or {driver} is not installed")
    with start() as port:
        yield port


@pytest.fixture(scope="module")
def postgresql():
    yield from started(servers.postgresql, "postgres", "psycopg")


@pytest.fixture(scope="module")
def mysql():
    yield from started(servers.mariadb, "mariadbd", "pymysql")


@pytest.fixture(params=["sqlite", "postgresql", "mysql"])
def db(request, tmp_path):
    """A database with the tables orders and products, and a way to run SQL in it."""
    system, port = request.param, None
    if system == "sqlite":
        address = str(tmp_path / "shop.db")
        own = sqlite3.connect(address, isolation_level=None)
    else:
        port = request.getfixturevalue(system)
        address, own = servers.address(system, port), servers.connect(system, port)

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
        yield SimpleNamespace(system=system, port=port, address=address, sql=sql)


def rows(source, **options):
    return sorted(al.read(source, **options).to_frame().rows())


def refusal(function, *arguments, **options):
    with pytest.raises(al.AlsoLikedError) as caught:
        function(*arguments, **options)
    assert servers.PASSWORD not in "".join(traceback.format_exception(caught.value))
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_table_or_a_query_with_its_catalogue(db, monkeypatch):
    monkeypatch.setattr(connection, "BATCH_ROWS", 2)
    data = al.read(db.address, table="Orders", items_table="products")
    assert sorted(data.to_frame().rows()) == ROWS
    assert data.catalogue.table.rows() == [("007", "茶壶", "4.25"), ("mug", "Mug", None)]
    joined = "SELECT * FROM orders o JOIN products p ON o.sku = p.sku WHERE p.title LIKE '%'; -- all"
    assert rows(db.address, query=joined, item_col="sku") == ROWS
    users = al.read(ROWS, users=db.address, users_query="SELECT 1 AS id, 'Peru' AS country").user_attributes
    assert users.table.rows() == [(1, "Peru")]
    assert read_pairs(db.address, table="orders").rows() == [row[:2] for row in ROWS]
    url = f"sqlite:///{db.address}" if db.system == "sqlite" else db.address
    assert read_ids(f"{url}?table=products") == ["007", "mug"]


def test_update_reads_the_same_table_or_another(db):
    model = al.fit(db.address, "popular", table="orders")
    db.sql("CREATE TABLE more AS SELECT 3 AS customer_id, 'mat' AS sku")
    assert model.update(db.address, table="more").data.n_users == 3
    db.sql("DELETE FROM orders", "INSERT INTO orders VALUES ('', 4, 'mug', 1)")
    assert sorted(model.update(db.address).data.to_frame().rows()) == [*ROWS, (4, "mug", 1.0)]


def test_the_order_of_a_query_is_kept(db):
    data = al.read(db.address, query="SELECT customer_id, sku FROM orders ORDER BY sku DESC", ordered=True)
    assert data.to_event_frame().filter(user=2)["item"].to_list() == ["mug", "007"]


def test_what_to_read_is_asked_for(db):
    assert "'orders', 'products'; say what to read with table= or query=" in refusal(al.read, db.address)
    assert "did you mean orders" in refusal(al.read, db.address, table="order")
    assert "nowhere" in refusal(al.read, db.address, query="SELECT * FROM nowhere")
    assert "is empty" in refusal(al.read, db.address, query="SELECT * FROM orders WHERE 1 = 0")


def test_bad_rows_are_judged_as_in_files(db):
    query = "SELECT customer_id, sku, CASE sku WHEN 'mug' THEN 'x' ELSE '4' END AS rating FROM orders"
    assert "row 3: the value 'x' is not a number" in refusal(al.read, db.address, query=query)
    assert len(rows(db.address, query=query, skip_bad_rows=True)) == 2


@on_servers
def test_decimal_uuid_and_time_zone_columns(db):
    kind, moment = (
        ("timestamptz", "2024-01-31 13:00+01")
        if db.system == "postgresql"
        else ("timestamp", "2024-01-31 17:30")
    )
    db.sql(
        f"CREATE TABLE t (user_id uuid, item_id decimal(25, 2), rating decimal(3, 1), created_at {kind})",
        f"INSERT INTO t VALUES ('{UUID}1', {2**70}, 4.5, '{moment}')",
        f"INSERT INTO t VALUES ('{UUID}2', {2**70 + 1}, 1, '{moment}')",
    )
    expected = [(f"{UUID}1", str(2**70), 4.5, NOON), (f"{UUID}2", str(2**70 + 1), 1.0, NOON)]
    assert rows(db.address, table="t") == expected


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_arrays_and_schemas(db):
    db.sql(
        "DROP SCHEMA IF EXISTS sales CASCADE",
        "CREATE SCHEMA sales",
        "CREATE VIEW sales.items AS SELECT 'mug' sku, ARRAY['a b', 'c'] tags, ARRAY[0.5, 1] v, true live",
    )
    table = al.read(db.address, table="orders", items_table="sales.items").catalogue.table
    assert table.select("tags", "v", "live").row(0) == ("a b|c", "[0.5,1]", "true")


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "SELECT * FROM orders; DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM orders",
        "SELECT * FROM orders) AS q; COMMIT; DELETE FROM orders; COMMIT; SELECT * FROM (SELECT 1",
    ],
    ids=range(5),
)
def test_reading_never_writes(db, query):
    refusal(al.read, db.address, query=query)
    assert db.sql("SELECT count(*) FROM orders") == [(3,)]


@on_servers
def test_not_even_through_a_function(db):
    body = "RETURNS int BEGIN DELETE FROM orders; RETURN 1; END"
    if db.system == "postgresql":
        body = "RETURNS int LANGUAGE sql AS 'DELETE FROM orders; SELECT 1'"
    db.sql(f"CREATE FUNCTION tidy() {body}")
    assert "read" in refusal(al.read, db.address, query="SELECT tidy() AS customer, 2 AS sku").lower()
    assert db.sql("SELECT count(*) FROM orders") == [(3,)]


@on_servers
def test_a_password_may_come_from_the_environment_and_is_never_shown(db, monkeypatch, tmp_path, capsys):
    wrong = servers.address(db.system, db.port, "wr0ng")
    assert PASSWORD_VARIABLE in (message := refusal(al.read, wrong, table="orders"))
    assert "wr0ng" not in message
    model = tmp_path / "m.model"
    line = ["train", db.address, "--table", "orders", "--items", db.address, "--items-table", "products"]
    assert run([*line, "-a", "popular", "-o", str(model)]) == 0
    assert run(["recommend", str(model), "--all", "-o", db.address, "--output-table", "lists"]) == 0
    assert run(["inspect", db.address, "--table", "orders", "--format", "json"]) == 0
    assert run(["recommend", db.address, "--all"]) == 1
    assert run([*line, "-a", "popular", "-o", db.address]) == 1
    assert b"p@ss" not in model.read_bytes() + "".join(capsys.readouterr()).encode()
    assert db.sql('SELECT "user", item FROM lists') == [(1, "mug")]
    monkeypatch.setenv(PASSWORD_VARIABLE, servers.PASSWORD)
    assert rows(servers.address(db.system, db.port, None), table="orders") == ROWS


def disconnect(db):
    """End every connection to our server but the test's own."""
    if db.system == "postgresql":
        db.sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'alsoliked'"
        )
    else:
        others = "SELECT id FROM information_schema.processlist WHERE user = 'shop' AND id <> connection_id()"
        for (number,) in db.sql(others):
            db.sql(f"KILL {number}")


@on_servers
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_connection_lost_in_mid_read_is_an_error_and_not_less_data(db, monkeypatch):
    from alsoliked.io.gathering import Gathered

    numbers = "generate_series(1, 300000) seq" if db.system == "postgresql" else "seq_1_to_300000"
    monkeypatch.setattr(connection, "BATCH_ROWS", 10_000)
    monkeypatch.setattr(Gathered, "add", lambda *_: disconnect(db))
    query = f"SELECT seq AS customer, repeat('x', 100) AS sku FROM {numbers}"
    assert "cannot read" in refusal(al.read, db.address, query=query)


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
@pytest.mark.parametrize("row", [3, 700, 30_000])
def test_a_query_that_fails_at_some_row_is_an_error(db, row):
    query = f"SELECT n AS customer, 1 / (n - {row}) AS sku FROM generate_series(1, 40000) n"
    assert "division by zero" in refusal(al.read, db.address, query=query)


def test_names_and_values_stay_text(db):
    name, text = "a\"b`c'; DROP TABLE orders; --%s", "'); DROP TABLE orders; -- \\ %s 😀\n"
    frame = pl.DataFrame(
        {name: [text, "", None, "\\.", "007"], "when": datetime(2024, 1, 31, 12, tzinfo=UTC)}
    )
    assert write_frames([frame[:2], frame[2:]], db.address, output_table=name) == 5
    found = db.sql('SELECT * FROM "{}"'.format(name.replace('"', '""')))
    assert [row[0] for row in found] == frame[name].to_list()
    assert str(found[0][1]) in ("2024-01-31 12:00:00", "2024-01-31 17:30:00+05:30")
    assert db.sql("SELECT count(*) FROM orders") == [(3,)]


def test_only_our_own_table_is_replaced(db):
    assert "did not make" in refusal(write_frames, [LISTS], db.address, output_table="orders")
    write_frames([LISTS], db.address, output_table="lists")
    db.sql("CREATE VIEW shelf AS SELECT item FROM lists")
    write_frames([LISTS.tail(1)], db.address, output_table="lists")
    assert db.sql("SELECT * FROM shelf") == [("b",)]
    db.sql("DROP VIEW shelf")
    write_frames([LISTS.select("user"), pl.DataFrame({"user": ["x"]})], db.address, output_table="lists")
    assert db.sql("SELECT * FROM lists") == [("1",), ("2",), ("x",)]
    write_frames([], db.address, output_table="lists")
    assert db.sql("SELECT * FROM lists") == []
    db.sql("ALTER TABLE lists RENAME TO kept")
    assert "did not make" in refusal(write_frames, [LISTS], db.address, output_table="kept")


def after_each_insert(monkeypatch, db, action):
    with connection.connected(Address.parse(db.address) or Address.of_file(db.address)) as own:
        kind, insert = type(own), type(own).insert

    def insert_and_act(*arguments):
        insert(*arguments)
        action()

    monkeypatch.setattr(kind, "insert", insert_and_act)


@pytest.mark.parametrize("new", [LISTS.head(1), LISTS.head(1).drop("score")], ids=["same", "other columns"])
def test_a_reader_sees_the_old_rows_until_the_new_are_whole(db, monkeypatch, new):
    write_frames([LISTS], db.address, output_table="lists")
    seen = []
    after_each_insert(monkeypatch, db, lambda: seen.append(db.sql("SELECT * FROM lists")))
    write_frames([new] * 3, db.address, output_table="lists")
    assert seen == [LISTS.rows()] * 3
    assert db.sql("SELECT * FROM lists") == new.rows() * 3


@pytest.mark.parametrize("new", [LISTS.head(1), LISTS.head(1).drop("score")], ids=["same", "other columns"])
def test_a_connection_lost_in_mid_write_leaves_the_old_rows(db, monkeypatch, new):
    def fail():
        if db.system == "sqlite":
            raise sqlite3.OperationalError("disk I/O error")
        disconnect(db)

    write_frames([LISTS], db.address, output_table="lists")
    with monkeypatch.context() as patch:
        after_each_insert(patch, db, fail)
        assert "cannot write to" in refusal(write_frames, [new] * 3, db.address, output_table="lists")
    assert db.sql("SELECT * FROM lists") == LISTS.rows()
    write_frames([new], db.address, output_table="lists")
    assert "'lists', 'orders', 'products';" in refusal(al.read, db.address)


def test_two_writers_take_turns(db, monkeypatch):
    monkeypatch.setattr(sqlite_files, "BUSY_TIMEOUT", HANG_SECONDS)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: write_frames([LISTS] * 5, db.address, output_table="lists"), range(4)))
    assert db.sql("SELECT count(*) FROM lists") == [(10,)]


def test_a_new_sqlite_file_and_what_is_not_one(tmp_path):
    write_frames([LISTS], tmp_path / "new.db", output_table="lists")
    assert read_pairs(tmp_path / "new.db").rows() == [(1, "a"), (2, "b")]
    assert "output_table=" in refusal(write_frames, [LISTS], tmp_path / "new.db")
    assert "is not one" in refusal(write_frames, [LISTS], tmp_path / "a.csv", output_table="lists")
    assert "there is no file" in refusal(al.read, f"sqlite:///{tmp_path}/absent.db", table="lists")
    assert [path.name for path in tmp_path.iterdir()] == ["new.db"]


@pytest.mark.parametrize(
    ("text", "shown", "password"),
    [
        ("postgres://ann:p%40ss@db:5433/shop", "postgresql://ann@db:5433/shop", "p@ss"),
        ("mysql+pymysql://ann:a@b/c#d?@db/shop", "mysql://ann@db/shop", "a@b/c#d?"),
        (
            "postgresql://[::1]/shop?sslmode=require&password=a@b",
            "postgresql://[::1]/shop?sslmode=require",
            "a@b",
        ),
        ("mariadb://ann@corp@db/shop?table=my%20t", "mysql://ann%40corp@db/shop?table=my%20t", None),
        ("sqlite:////var/shop.db", "sqlite:////var/shop.db", None),
    ],
)
def test_addresses(text, shown, password):
    address = Address.parse(text)
    assert (str(address), address.own_password) == (shown, password)
    assert str(Address.parse(shown)) == shown
    assert password is None or password not in repr(address)


def test_a_table_given_as_the_catalogues_file_gets_the_right_option(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript("CREATE TABLE orders (user, item); INSERT INTO orders VALUES (1, 'mug');")
    assert 'items_table="products"' in refusal(al.read, tmp_path / "shop.db", items="products")
