"""Writing results to SQLite, and to real PostgreSQL and MariaDB servers. All rows are made up."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha256

import polars as pl
import pytest

import alsoliked as al
from alsoliked import sqlite_files
from alsoliked.addresses import Address
from alsoliked.cli import run
from alsoliked.io import read_pairs
from alsoliked.io.databases import connection
from alsoliked.io.sinks import write_frames
from tests.hangs import HANG_SECONDS
from tests.io import servers
from tests.io.servers import disconnect, on_servers, refusal


def lists(users, items):
    return pl.DataFrame(
        {"user": users, "rank": 1, "item": list(items), "score": 0.5}, schema_overrides={"rank": pl.Int64}
    )


LISTS, NEW = lists([1, 2], "ab"), lists([1, 2, 3], "xyz")


def write(db, frame, table="lists", **options):
    return write_frames([frame], db.address, output_table=table, **options)


def items(db, table="lists"):
    return sorted(item for (item,) in db.sql(f"SELECT item FROM {table}"))


def primary_key(db, table="lists"):
    if db.system == "sqlite":
        query = f"SELECT name FROM pragma_table_info('{table}') WHERE pk ORDER BY pk"
    else:
        query = (
            "SELECT column_name FROM information_schema.key_column_usage "
            f"WHERE table_name = '{table}' ORDER BY ordinal_position"
        )
    return [name for (name,) in db.sql(query)]


def as_released(db, columns='"user" bigint, "rank" bigint, item text, score double precision', name="lists"):
    """Make a table as earlier releases did: with no key, integer ids, and a longer comment."""
    comment = f"Written by alsoliked as {sha256(name.encode()).hexdigest()[:12]} with columns 0123456789ab"
    if db.system == "sqlite":
        db.sql(f'CREATE TABLE "{name}" (/* {comment} */ {columns.replace("bigint", "INTEGER")})')
    elif db.system == "postgresql":
        db.sql(f'CREATE TABLE "{name}" ({columns})', f"COMMENT ON TABLE \"{name}\" IS '{comment}'")
    else:
        db.sql(f"CREATE TABLE `{name}` ({columns}) COLLATE utf8mb4_bin COMMENT='{comment}'")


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
    assert "did not make" in refusal(write, db, LISTS, "orders")
    write(db, LISTS)
    db.sql("ALTER TABLE lists RENAME TO kept")
    assert "did not make" in refusal(write, db, LISTS, "kept")


def after_each_insert(monkeypatch, db, action):
    with connection.connected(Address.parse(db.address) or Address.of_file(db.address)) as own:
        kind, insert = type(own), type(own).insert

    def insert_and_act(*arguments):
        insert(*arguments)
        action()

    monkeypatch.setattr(kind, "insert", insert_and_act)


@pytest.mark.parametrize("new", [NEW, NEW.with_columns(because=pl.lit("x"))], ids=["same", "more columns"])
def test_a_reader_sees_the_old_rows_until_the_new_are_whole(db, monkeypatch, new):
    write_frames([LISTS], db.address, output_table="lists")
    seen = []
    after_each_insert(monkeypatch, db, lambda: seen.append(items(db)))
    write_frames(new.iter_slices(1), db.address, output_table="lists")
    assert seen == [["a", "b"]] * 3
    assert items(db) == ["x", "y", "z"]


@pytest.mark.parametrize("new", [NEW, NEW.with_columns(because=pl.lit("x"))], ids=["same", "more columns"])
def test_a_connection_lost_in_mid_write_leaves_the_old_rows(db, monkeypatch, new):
    def fail():
        if db.system == "sqlite":
            raise sqlite3.OperationalError("disk I/O error")
        disconnect(db)

    write_frames([LISTS], db.address, output_table="lists")
    with monkeypatch.context() as patch:
        after_each_insert(patch, db, fail)
        assert "cannot write to" in refusal(
            write_frames, new.iter_slices(1), db.address, output_table="lists"
        )
    assert items(db) == ["a", "b"]
    write_frames([new], db.address, output_table="lists")
    assert items(db) == ["x", "y", "z"]


def test_two_writers_take_turns(db, monkeypatch):
    monkeypatch.setattr(sqlite_files, "BUSY_TIMEOUT", HANG_SECONDS)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: write_frames(NEW.iter_slices(1), db.address, output_table="lists"), range(4)))
    assert items(db) == ["x", "y", "z"]


def test_a_new_sqlite_file_and_what_is_not_one(tmp_path):
    write_frames([LISTS], tmp_path / "new.db", output_table="lists")
    assert read_pairs(tmp_path / "new.db").rows() == [(1, "a"), (2, "b")]
    assert "output_table=" in refusal(write_frames, [LISTS], tmp_path / "new.db")
    assert "is not one" in refusal(write_frames, [LISTS], tmp_path / "a.csv", output_table="lists")
    assert "there is no file" in refusal(al.read, f"sqlite:///{tmp_path}/absent.db", table="lists")
    assert [path.name for path in tmp_path.iterdir()] == ["new.db"]


def test_a_visitor_and_a_new_column_leave_the_index_and_the_view(db):
    write(db, lists(["1", "2"], "ab"))
    db.sql('CREATE INDEX mine ON lists (item, "user")', 'CREATE VIEW shelf AS SELECT "user" FROM lists')
    write(db, lists(["1", "anon-1", "Anon-1"], "xyz").with_columns(because=pl.lit("new")))
    assert sorted(str(user) for (user,) in db.sql("SELECT * FROM shelf")) == ["1", "Anon-1", "anon-1"]
    assert db.sql("SELECT item, because FROM lists WHERE \"user\" = 'anon-1'") == [("y", "new")]
    write(db, LISTS)
    assert db.sql("SELECT because FROM lists") == [(None,), (None,)]
    db.sql("DROP INDEX mine" + " ON lists" * (db.system == "mysql"))  # which fails if it is gone


def test_the_shops_own_column_gets_its_default(db):
    write(db, LISTS)
    db.sql("ALTER TABLE lists ADD shown int DEFAULT 7")
    write(db, NEW)
    assert db.sql("SELECT shown FROM lists") == [(7,)] * 3


def test_another_kind_of_result_is_refused(db):
    write(db, LISTS)
    similar = pl.DataFrame({"item": ["a"], "rank": 1, "neighbor": "b", "score": 0.5})
    assert "it has 'user' and lacks 'neighbor'" in refusal(write, db, similar)
    assert "needs a user in each row" in refusal(write, db, lists([None], "x"))
    assert items(db) == ["a", "b"]


@on_servers
@pytest.mark.parametrize("is_from_earlier_release", [False, True])
def test_an_id_that_does_not_fit_stops_the_write_and_the_advice_works(db, is_from_earlier_release):
    if is_from_earlier_release:
        as_released(db)
    write(db, LISTS)
    db.sql('CREATE INDEX mine ON lists ("user")')
    write(db, lists(["1", "2"], "cd"))
    assert "'007'" in refusal(write, db, lists(["1", "007"], "xy"))
    visited = lists(["1", "2", "anon-1"], "xyz")
    message = refusal(write, db, visited)
    assert "'anon-1'" in message
    assert sorted(db.sql('SELECT "user", item FROM lists')) == [(1, "c"), (2, "d")]
    db.sql(message.partition(" run ")[2])
    write(db, visited)
    assert (primary_key(db), items(db)) == (["user", "rank"], ["x", "y", "z"])
    db.sql("DROP INDEX mine" + " ON lists" * (db.system == "mysql"))  # which fails if it is gone


def test_integer_users_can_be_joined_to_the_shops_customers(db):
    write(db, LISTS)
    joined = 'SELECT "user", item FROM lists JOIN orders ON customer_id = "user" WHERE "user" = 1'
    assert db.sql(joined) == [(1, "a")]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_sqlite_keeps_integers_beside_text_but_never_changes_an_id(db):
    write(db, LISTS)
    write(db, lists(["7", "anon-1"], "wx"))
    for number in ("007", "7e0", " 7", "7 "):
        assert "nothing was written" in refusal(write, db, lists([number], "y"))
    assert db.sql("SELECT user, item FROM lists") == [(7, "w"), ("anon-1", "x")]


@on_servers
def test_an_id_too_long_for_a_key_needs_a_new_table(db):
    long_id = "".join(chr(0x20000 + 37 * number) for number in range(1000))
    write(db, lists(["1", "2"], "ab"))
    assert "another name" in refusal(write, db, lists(["1", "2", long_id], "xyz"))
    write(db, lists(["1", "2", long_id], "xyz"), "fresh")
    assert db.sql("SELECT \"user\" FROM fresh WHERE item = 'z'") == [(long_id,)]


@pytest.mark.parametrize(
    ("frame", "key"),
    [
        (LISTS, ["user", "rank"]),
        (lists([1, 1], "ab"), ["row_id"]),
        (lists([None], "a"), ["row_id"]),
        (LISTS.drop("rank"), ["row_id"]),
    ],
    ids=["lists", "a user twice", "somebody new", "no ranks"],
)
def test_every_table_has_a_primary_key(db, frame, key):
    write(db, frame)
    write(db, frame)
    assert (primary_key(db), items(db)) == (key, frame["item"].to_list())


@on_servers
@pytest.mark.parametrize("has_ranks", [True, False])
def test_a_table_of_an_earlier_release_gets_a_key_and_keeps_the_rest(db, has_ranks):
    as_released(db, '"user" text, "rank" bigint, item text, score double precision')
    db.sql("INSERT INTO lists VALUES ('a', 1, 'm', 1), ('A', 1, 'n', 1)")
    if db.system == "postgresql":  # which then refuses to delete from a table with no key
        db.sql("CREATE PUBLICATION copied FOR TABLE lists", "GRANT SELECT ON lists TO PUBLIC")
    frame = lists(["b", "B"], "xy")
    write(db, frame if has_ranks else frame.drop("rank"))
    assert (primary_key(db), items(db)) == (["user", "rank"] if has_ranks else ["row_id"], ["x", "y"])
    db.sql("CREATE INDEX mine ON lists (item)")
    if db.system == "postgresql":
        db.sql("DROP PUBLICATION copied")
        assert db.sql("SELECT has_table_privilege('public', 'lists', 'SELECT')") == [(True,)]


@on_servers
def test_a_key_that_cannot_be_added_yet_does_not_stop_the_write(db, caplog):
    as_released(db)
    db.sql("INSERT INTO lists VALUES (1, 1, 'm', 1), (1, 1, 'n', 1)")
    write(db, LISTS)
    assert items(db) == ["a", "b"]
    assert "ADD PRIMARY KEY" in caplog.text
    write(db, LISTS)
    assert primary_key(db) == ["user", "rank"]


def test_times_are_times_and_an_earlier_tables_text_stays_text(db):
    times = {"last_time": ["2024-01-31T12:00:00Z"], "first_time": ["2024-01-31T13:00:00+01:00"]}
    write(db, pl.DataFrame(times))
    noon = {
        "sqlite": "2024-01-31 12:00:00",
        "postgresql": datetime(2024, 1, 31, 12, tzinfo=UTC),
        "mysql": datetime(2024, 1, 31, 12),
    }[db.system]
    assert db.sql("SELECT last_time, first_time FROM lists") == [(noon, noon)]
    as_released(db, "last_time text, first_time text", "earlier")
    write(db, pl.DataFrame(times), "earlier")
    assert db.sql("SELECT last_time FROM earlier") == [("2024-01-31T12:00:00Z",)]


@on_servers
def test_a_schema_may_be_empty_and_must_exist(db):
    assert "has no schema 'reco'" in refusal(write, db, LISTS, "reco.lists")
    db.sql("CREATE SCHEMA reco")
    write(db, LISTS, "reco.lists")
    write(db, NEW, "reco.lists")
    assert items(db, "reco.lists") == ["x", "y", "z"]
    db.sql("DROP TABLE reco.lists", "DROP SCHEMA reco")


@pytest.fixture
def lower_case_port():
    yield from servers.started(lambda: servers.mariadb("--lower-case-table-names=1"), "mariadbd", "pymysql")


def test_a_server_that_stores_names_in_lower_case_and_demands_keys(lower_case_port):
    port = lower_case_port
    with closing(servers.connect("mysql", port)) as own:
        own.cursor().execute("SET GLOBAL innodb_force_primary_key = ON")
        for name, frame in [("Lists", LISTS), ("Lists", LISTS), ("LISTS", NEW)]:
            write_frames([frame], servers.address("mysql", port), output_table=name)
        assert own.cursor().execute("SELECT * FROM lists") == 3


def test_no_rows_replace_rows_only_if_asked(db, tmp_path, capsys):
    al.fit(db.address, "popular", table="orders", items_table="products").save(model := tmp_path / "m.model")
    line = ["recommend", str(model), "--all", "-o", db.address, "--output-table", "lists"]
    nothing = [*line, "--where", "price>100"]
    assert (run(nothing), run(nothing), run(line)) == (0, 0, 0)
    assert run(nothing) == 3
    assert "--allow-empty" in capsys.readouterr().err
    assert items(db) == ["mug"]
    assert run([*nothing, "--allow-empty"]) == 0
    assert items(db) == []


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_results_beside_the_only_table_do_not_break_retrain(db, tmp_path):
    db.sql("DROP TABLE products")
    (model := al.fit(db.address, "popular")).save(path := tmp_path / "m.model")
    model.recommend_all(output=db.address, output_table="lists")
    as_released(db, name="earlier")
    db.sql("INSERT INTO orders VALUES ('', 3, 'mug', 1)")
    assert run(["retrain", str(path)]) == 0
    assert al.load(path).data.n_users == 3
