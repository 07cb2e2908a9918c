"""A PostgreSQL address works wherever an event database does, and a log moves between the stores whole."""

import shutil
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pytest

import alsoliked as al
from alsoliked.addresses import PASSWORD_VARIABLE, Address
from alsoliked.cli import run
from alsoliked.data.scale import Scale
from alsoliked.events import stores
from alsoliked.events.log import Change, Event
from alsoliked.events.served import ServedList
from alsoliked.events.sql_log import SqlLog
from alsoliked.events.stores import is_event_database, location_of, open_for_reading, open_log, remembered
from alsoliked.model.model import load_as_saved
from tests.hangs import HANG_SECONDS
from tests.io.servers import PASSWORD, connect, own_schema, postgresql_port, refusal  # noqa: F401 - fixtures
from tests.reference.shop import history
from tests.server.conftest import Server

ORDERS = [(f"u{user}", f"i{(user + step) % 7}") for user in range(20) for step in range(3)]


@pytest.fixture
def events(own_schema, tmp_path, monkeypatch):  # noqa: F811
    """An address with a password, where there is no log yet. The folder has orders.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    monkeypatch.setattr(stores, "_opened", {})
    monkeypatch.setattr("alsoliked.events.postgresql._WATCH_SECONDS", 0)
    Path("orders.csv").write_text("user,item\n" + "".join(f"{user},{item}\n" for user, item in ORDERS))
    return own_schema()


@pytest.fixture
def sql(events, postgresql_port):  # noqa: F811
    """Runs statements in the schema of `events`."""
    with connect("postgresql", postgresql_port) as connection:
        connection.execute(f"SET search_path = {events.rpartition('%3D')[2]}")
        yield connection.execute


@pytest.fixture
def command(capsys):
    """Runs a command as a new process would, checks its exit code, and gives what it has said."""

    def said(*words, code=0):
        stores._opened.clear()
        outcome, text = run(list(words)), "".join(capsys.readouterr())
        assert (outcome, PASSWORD in text) == (code, False), text
        return " ".join(text.split())

    return said


def opened(where):
    return closing(open_log(location_of(where), private_like=Path(__file__)))


def post(where, *pairs):
    with opened(where) as log:
        log.append([Event(user, item, 1, 1e9) for user, item in pairs], "implicit")


def held(user):
    return history(al.load("m").data, user)


def add_orders(sql):
    sql(f'CREATE TABLE orders AS SELECT * FROM (VALUES {str(ORDERS)[1:-1]}) AS rows ("user", item)')


def fill(where):
    """Put some of everything into a log."""
    with opened(where) as log:
        log.served.add(
            [ServedList(f"l{n}", time.time(), "ann", "home", ["x"], 1, "m", "e", "a") for n in "ba"]
        )
        log.append([Event("ann", "x", 4, 1e9, "o1", "buy", "b", "la", 2.5)], "ratings", Scale(1, 5))
        log.record([Change("item", "x", {"title": "茶壶"}), Change("placement", "home", None)])
        log.merge("visitor", "ann")
        log.append([Event("leaver", "y", 1, 1e9), Event("a\0b", "y", None, 1e9)], "ratings")
        log.erase(["leaver"])
        log.served.note({"a": "b"})


def content(where):
    with open_for_reading(location_of(where)) as log:
        served = log.served
        return [
            *(log.identity(), log.last_posted_for(), log.erasures(), log.deleted_keys()),
            *(list(chain(*log.read())), log.changes(), [each[:-1] for each in chain(*served.read())]),
            *(served.counts("home").rows(), served.clicks().rows(), served.entrants("e").rows()),
            served.notes(),
        ]


def test_a_log_moves_to_postgresql_and_back_whole(events, command):
    fill("first.db")
    whole = content("first.db")
    assert all(whole)
    for _ in range(2):
        assert "has 2 events" in command("restore", "first.db", "-o", events)
        assert content(events) == whole
        command("backup", events, "-o", "backup.db")
    command("restore", events, "-o", "second.db")
    assert content("backup.db") == content("second.db") == whole
    assert Path("backup.db").stat().st_mode & 0o077 == 0
    with opened("first.db") as first, opened(events) as moved, opened("second.db") as second:
        assert first.head() <= moved.head() == second.head()


def test_a_backup_is_of_one_moment(events, monkeypatch):
    fill(events)
    before, overwrite = content(events), SqlLog.overwrite_with
    monkeypatch.setattr(
        SqlLog, "overwrite_with", lambda *given: (post(events, ("a", "z")), overwrite(*given))
    )
    al.backup(events, "backup.db")
    assert content("backup.db") == before != content(events)


def test_newer_events_stay_unless_discarded_and_erasures_always_do(events):
    post(events, ("ann", "x"), ("leaver", "x"))
    al.backup(events, "backup.db")
    post(events, ("ann", "y"))
    with opened(events) as log:
        log.erase(["leaver"])
    assert al.restore("backup.db", events) == 2
    assert al.restore("backup.db", events, discard_newer=True) == 1
    assert al.read(events).to_frame().select("user", "item").rows() == [("ann", "x")]


def test_an_interrupted_restore_changes_nothing(events, monkeypatch):
    fill("first.db")
    post(events, ("bob", "z"))
    before, overwrite = content(events), SqlLog.overwrite_with
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(SqlLog, "overwrite_with", lambda *given: (overwrite(*given), 1 / 0))
        al.restore("first.db", events)
    assert content(events) == before
    assert al.restore("first.db", events) == 3


def test_a_model_of_the_first_format_knows_its_events_after_a_move(events):
    formats = Path(__file__).parent.parent / "events" / "formats"
    al.restore(shutil.copy(formats / "events-1.db", "old.db"), events)
    data = al.load(formats / "events-1-model.bin").update(events).data
    assert history(data, "c") == {"x": 3, "y": 2, "z": 1}


@pytest.mark.parametrize("name", ["shop.model.events.db", "backup.db"])
def test_a_log_of_the_second_format_moves_whole(events, name):
    shutil.unpack_archive(Path(__file__).parent.parent / "events" / "formats" / "2-shop.zip", "shop")
    al.restore(f"shop/{name}", events)
    al.backup(events, "copy.db")
    assert content(f"shop/{name}") == content(events) == content("copy.db")


def test_a_model_follows_its_events_when_they_move(events, command, monkeypatch):
    post("old.db", ("ann", "i1"))
    command("train", "orders.csv", "old.db", "-a", "popular", "-o", "m")
    command("restore", "old.db", "-o", events)
    Path("old.db").unlink()
    post(events, ("ann", "i2"))
    assert "--events" in command("retrain", "m", code=3)
    command("retrain", "m", "--events", events)
    assert held("ann") == {"i1": 1, "i2": 1}
    assert PASSWORD.encode() not in Path("m").read_bytes()
    assert PASSWORD_VARIABLE in command("retrain", "m", code=1)
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    post(events, ("ann", "i3"))
    assert command("retrain", "m") == ""
    assert held("ann") == {"i1": 1, "i2": 1, "i3": 1}
    command("rollback", "m")
    assert held("ann") == {"i1": 1, "i2": 1}


def test_two_spellings_count_once_and_a_password_in_the_address_is_enough(events, command):
    command("train", "orders.csv", "-a", "popular", "-o", "m")
    post(events)
    command("update", "m", events, "-o", "m")
    post(events, ("ann", "i1"))
    with opened(events) as log:
        assert load_as_saved("m").data.provenance.event_databases == (str(location_of(events)),)
        log.merge("u1", "ann")
    assert "password" not in command("update", "m", events, "-o", "m")
    command(
        "update",
        "m",
        events,
        events.replace("127.0.0.1", "localhost"),
        f"{events}&sslmode=disable",
        "-o",
        "m",
    )
    assert held("ann") == {"i1": 2, "i2": 1, "i3": 1}
    assert "no placements" in command("results", events, "--format", "table")
    assert "popular" in command("evaluate", "orders.csv", events, "-a", "popular", "--format", "json")
    assert "event database" in command("inspect", events, "--format", "json")


def test_erasures_reach_the_model_and_the_database(events, command, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    post(events, ("u1", "i6"), ("u2", "i6"), ("u3", "i6"), ("u4", "i0"))
    command("train", "orders.csv", events, "-a", "popular", "-o", "m")
    with opened(events) as log:
        log.erase(["u1"])
        assert held("u1") and log.needs_scrubbing()
        command("update", "m", "orders.csv", "-o", "m")
        assert not held("u1") and not log.needs_scrubbing()
        assert "1 event from postgresql://shop@" in command("forget", "m", "--user", "u2")
        al.load("m").forget("u3", events=events)
        assert [event.user for event in chain(*log.read())] == ["u4"]
    command("retrain", "m")
    assert [bool(held(f"u{n}")) for n in range(1, 5)] == [False, False, False, True]


def test_a_file_of_nothing_but_erasures_leaves_the_scale_of_the_ratings(events):
    with opened(events) as log:
        ratings = [Event(user, item, 2 + n % 3, 1e9) for n, (user, item) in enumerate(ORDERS)]
        log.append(ratings, "ratings", Scale(1, 10))
    al.fit(events, "popular").save("m")
    with opened("m.events.db") as log:  # as a server on PostgreSQL does
        log.erase(["u1"])
    al.retrain("m")
    assert al.load("m").data.scale == Scale(1, 10)


def test_opening_serving_or_replacing_a_model_connects_to_no_address_in_it(events, command):
    model = al.fit("orders.csv", "popular")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"postgresql://shop@127.0.0.1:{listener.getsockname()[1]}/shop?connect_timeout=2"
        data = model.data.with_provenance(event_databases=(address,))
        for name in ("m", "m.previous"):
            al.Model(replace(model.contents, data=data)).save(name)
        command("recommend", "m", "--user", "u0")
        command("rollback", "m")
        server = Server(Path("m").absolute(), "--events", events)
        try:
            server.post("/v1/users/u1/merge", {"from": "u2"})
            assert server.http.delete("/v1/users/u1").json()["in_model"]
        finally:
            server.stop()
        command("results", events)
        command("train", "orders.csv", "-a", "popular", "-o", "m")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    "setting", ["passfile", "sslcert", "sslkey", "sslcrl", "sslcrldir", "sslkeylogfile", "conninfo"]
)
def test_a_remembered_address_names_no_file(setting):
    settings = remembered(f"postgresql://db/shop?{setting}=x&sslmode=require").settings
    assert setting not in settings and settings["sslmode"] == "require"


def test_a_remembered_address_still_has_the_certificate_checked():
    settings = remembered("postgresql://db/shop?sslrootcert=x&sslmode=require").settings
    assert "sslrootcert" not in settings and settings["sslmode"] == "verify-ca"


def test_a_remembered_server_that_asks_for_the_plain_password_does_not_get_it(monkeypatch):
    monkeypatch.setenv("ALSOLIKED_DB_PASSWORD", "the-secret")
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        settings = "sslmode=disable&gssencmode=disable&require_auth=password"
        location = remembered(f"postgresql://shop@127.0.0.1:{listener.getsockname()[1]}/shop?{settings}")
        opening = threads.submit(is_event_database, location)
        with listener.accept()[0] as client:
            client.recv(1000)
            client.sendall(b"R" + struct.pack("!ii", 8, 3))  # AuthenticationCleartextPassword
            assert b"the-secret" not in client.recv(1000)
        assert "authentication method" in str(opening.exception())


def test_no_address_can_have_a_file_written():
    address = Address.parse("postgresql://db/shop?sslkeylogfile=x&conninfo=sslkeylogfile%3Dx")
    assert "sslkeylogfile" not in str(address.for_libpq())


def test_a_password_file_counts_only_in_an_address_that_the_user_names(events, command):
    post(events, ("ann", "i1"))
    Path("passwords").touch(0o600)
    Path("passwords").write_text("*:*:*:*:" + PASSWORD.replace(":", "\\:"))
    address = f"{location_of(events)}&passfile=passwords"
    command("train", "orders.csv", "-a", "popular", "-o", "m")
    assert "cannot open" not in command("update", "m", address, "-o", "m")
    assert "no password" in command("retrain", "m", code=1)
    assert "Going on without" in command("update", "m", "orders.csv", "-o", "m")
    assert command("retrain", "m", "--events", address) == ""


def test_a_server_tells_the_readers_of_a_model_that_has_learnt_from_its_database(events, command):
    post(events, ("u1", "i6"))
    command("train", "orders.csv", events, "-a", "popular", "-o", "m")
    shutil.copy("m", "copy")
    server = Server(Path("m").absolute(), "--events", events)
    try:
        awaiting = " ".join(server.http.delete("/v1/users/u1").json()["awaiting"])
    finally:
        server.stop()
    assert not held("u1") and history(al.load("copy").data, "u1")
    assert "On other machines" in awaiting and "name it" not in awaiting


def test_a_database_out_of_reach_stops_retrain_until_it_is_told_of_another(events, command):
    post(events, ("ann", "i1"))
    command("train", "orders.csv", events, "-a", "popular", "-o", "m")
    command("restore", events, "-o", "new.db")
    for words in (["retrain", "m"], ["forget", "m", "--user", "u1"]):  # they have no password
        assert "say where to with --events" in command(*words, code=1)
    command("retrain", "m", "--events", "new.db")
    assert (command("retrain", "m"), held("ann")) == ("", {"i1": 1})


def test_a_lost_or_emptied_database_is_noticed(events, sql, command, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    post(events, ("ann", "i1"))
    command("train", "orders.csv", events, "-a", "popular", "-o", "m")
    command("backup", events, "-o", "backup.db")
    sql("DELETE FROM alsoliked_events")
    assert "would be lost" in command("backup", events, "-o", "backup.db", code=1)
    assert "alsoliked restore" in command("retrain", "m", code=3)
    (schema,) = sql("SELECT current_schema()").fetchone()
    sql(f"DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}")
    assert "alsoliked restore" in command("serve", "m", "--events", events, "--port", "0", code=1)
    assert "alsoliked restore" in command("retrain", "m", code=3)
    command("retrain", "m", "--force")
    assert al.load("m").data.provenance.event_databases == ()


def test_a_shops_tables_and_the_log_share_a_database(events, sql, command, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    add_orders(sql)
    command("train", events, "-a", "popular", "-o", "m")
    post(events, ("ann", "i1"))
    assert (len(al.read(events)), len(al.read(events, table="orders"))) == (1, 60)
    assert len(al.read([f"{events}&table=orders", events])) == 61
    assert len(al.read([events, f"{events}&table=alsoliked_events"], query="SELECT * FROM orders")) == 61
    for words in (["--events", events], [], ["--table", "orders"], []):  # its source stays the shop's table
        command("retrain", "m", *words)
        assert len(al.load("m").data) == 61
    assert "alsoliked_" not in refusal(al.read, events, table="absent")
    said = command("recommend", "m", "--all", "-o", events, "--output-table", "alsoliked_lists", code=1)
    assert "another name" in said


def test_a_table_is_not_sought_in_a_database_of_nothing_but_events(events, sql, own_schema):  # noqa: F811
    add_orders(sql)
    post(own_schema("other"), ("ann", "i1"))
    assert len(al.read([events, own_schema("other")], table="orders")) == 61


def test_slips_are_refused(events):
    assert "holds no events" in refusal(al.backup, events, "backup.db")
    assert "orders.csv" in refusal(al.restore, "orders.csv", events)
    assert not stores.exists(location_of(events))
    post("first.db", ("ann", "x"))
    assert "alsoliked restore" in refusal(al.backup, "first.db", events)
    assert "the same database" in refusal(al.restore, events, events)


def test_a_server_erases_for_later_commands_and_is_not_restored_over(events, command, monkeypatch):
    command("train", "orders.csv", "-a", "popular", "-o", "m")
    server = Server(Path("m").absolute(), "--events", events)
    try:
        server.post("/v1/events", [{"user": "u1", "item": "i6"}, {"user": "u2", "item": "i6"}])
        awaiting = " ".join(server.http.delete("/v1/users/u1").json()["awaiting"])
        assert "until a vacuum" in awaiting and "name it in their next update" in awaiting
        assert PASSWORD not in server.http.get("/v1/model").text + server.log
        assert al.backup(events, "backup.db") == 1
        monkeypatch.setattr("alsoliked.events.postgresql._WATCH_SECONDS", HANG_SECONDS)
        assert "is in use" in refusal(al.restore, "backup.db", events)
    finally:
        server.stop()
    shutil.copy("m", "on-another-machine")
    command("retrain", "on-another-machine", "--events", events)
    command("retrain", "m")
    assert held("u1") == history(al.load("on-another-machine").data, "u1") == {}
