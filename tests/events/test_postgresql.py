"""What is particular to an event log in PostgreSQL. test_log.py has what it shares with SQLite."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from secrets import token_hex

import pytest

import alsoliked as al
from alsoliked.errors import AlsoLikedError
from alsoliked.events import postgresql
from alsoliked.events.log import Change, Event, StorageError
from alsoliked.events.stores import is_event_database, location_of, open_for_reading, open_log
from tests.events.test_log import bought, lists_in, shown_to, stored
from tests.hangs import HANG_SECONDS
from tests.io import servers
from tests.io.servers import own_schema, postgresql_port  # noqa: F401 - fixtures
from tests.server.test_workers import wait_until


@pytest.fixture
def host(request):
    """Opens the test's own log, or the one at an address, as a host does."""
    own = request.getfixturevalue("own_schema")()
    with ExitStack() as stack:
        yield lambda at=own: stack.enter_context(closing(open_log(location_of(at), private_like=Path())))


@pytest.fixture
def admin(request):
    with servers.connect("postgresql", request.getfixturevalue("postgresql_port")) as connection:
        yield connection


@pytest.fixture
def pooler_port(request):
    start = partial(servers.pgbouncer, request.getfixturevalue("postgresql_port"))
    yield from servers.started(start, "pgbouncer", "psycopg")


def test_no_event_is_skipped_when_a_later_transaction_would_commit_first(host, admin):
    slow, quick, follower = host(), host(), host()
    has_written, may_commit = threading.Event(), threading.Event()

    def write_slowly():
        with slow.writing():
            slow.append(bought(("slow", "1")), "implicit")
            has_written.set()
            may_commit.wait(HANG_SECONDS)

    with ThreadPoolExecutor() as threads:
        first = threads.submit(write_slowly)
        has_written.wait(HANG_SECONDS)
        second = threads.submit(quick.append, bought(("quick", "1")), "implicit")
        wait_until(
            lambda: second.done() or admin.execute("SELECT 1 FROM pg_locks WHERE NOT granted").rowcount
        )
        head, seen = follower.head(), stored(follower)
        may_commit.set()
        first.result(), second.result()
    assert [event.user for event in seen + stored(follower, head)] == ["slow", "quick"]


def test_hosts_that_start_together_make_the_tables_once(host):
    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as threads:
        logs = list(threads.map(lambda _: (together.wait(HANG_SECONDS), host())[1], range(4)))
    assert len({log.identity() for log in logs}) == 1 and logs[0].rows("SELECT count(*) FROM about") == [(1,)]


def test_it_works_through_pgbouncer_beside_a_shops_own_table_of_events(host, admin, pooler_port):
    admin.execute("CREATE TABLE events AS SELECT 'the shop' AS owner")
    address = servers.address("postgresql", pooler_port)
    assert not is_event_database(location_of(address))

    def work(user):
        log = host(address)
        for round in range(10):
            log.append([Event(user, "1", 1, 1e9, f"{round}-{at}") for at in range(3)], "implicit")
            log.record([Change("item", user, {"stock": round})])
            log.served.add(shown_to(user, at=1e9 + round))
            assert len(stored(log, 0, [user])) == 3 * (round + 1)
        return log

    with ThreadPoolExecutor(3) as threads:
        log, *_ = list(threads.map(work, "abc"))
    assert log.erase(["a"]).events == 30 and log.scrub() and not log.needs_scrubbing()
    with open_for_reading(location_of(address)) as snapshot:
        log.append(bought(("late", "1")), "implicit")
        assert (snapshot.count(), len(lists_in(snapshot)), len(snapshot.changes())) == (60, 20, 3)
    assert admin.execute("SELECT * FROM events").fetchall() == [("the shop",)]


def test_a_host_goes_on_after_all_its_connections_are_cut(host, admin):
    log = host()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: log.rows("SELECT pg_sleep(0.1)"), range(3)))
    admin.execute(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'alsoliked'"
    )
    with pytest.raises(StorageError, match="cannot write the event database postgresql://shop@"):
        log.append(bought(("ann", "1")), "implicit")
    assert log.append(bought(("ann", "1")), "implicit") == log.count() == 1


def test_numbers_keep_every_digit_on_a_server_that_prints_fewer(host, own_schema):  # noqa: F811
    log, time = host(f"{own_schema()}%20-cextra_float_digits%3D0"), 1_700_000_000.1234567
    log.append([Event("a\0b", "1", 0.1 + 0.2, time)], "implicit")
    log.erase(["bob"], time)
    assert [event[:4] for event in stored(log)] == [("a\0b", "1", 0.1 + 0.2, time)]
    assert list(log.erasures().values()) == [time]


def test_no_log_is_made_in_a_database_that_cannot_hold_all_text(host, admin):
    admin.execute("CREATE DATABASE western ENCODING LATIN1 TEMPLATE template0")
    address = servers.address("postgresql", admin.info.port).removesuffix("postgres") + "western"
    with pytest.raises(StorageError, match=r"LATIN1.*UTF8"):
        host(address)
    assert not is_event_database(location_of(address))


def test_a_user_with_few_rights_is_told_what_is_missing(host, admin, own_schema, caplog):  # noqa: F811
    schema = own_schema().rpartition("%3D")[2]
    address = own_schema().replace(f"shop:{servers.PASSWORD}", "clerk:made-up")
    admin.execute(f"CREATE ROLE clerk LOGIN PASSWORD 'made-up'; GRANT USAGE ON SCHEMA {schema} TO clerk")
    with pytest.raises(StorageError, match="check the user's rights"):
        host(address)
    host().check()
    admin.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO clerk")
    with pytest.raises(StorageError, match="may not write"):
        host(address).check()
    admin.execute(f"GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO clerk")
    for log, is_skipped in ((host(), False), (host(address), True)):
        log.check()
        log.erase(["ann"])
        assert log.scrub() and ("VACUUM" in caplog.text) == is_skipped


def test_an_erasure_after_a_vacuum_waits_for_the_next(host, monkeypatch):
    log, other = host(), host()
    log.erase(["ann"])
    writing = log.writing
    monkeypatch.setattr(log, "writing", lambda: (other.erase(["bob"]), writing())[1])
    log.scrub()
    assert log.needs_scrubbing()


def test_a_vacuum_takes_even_one_erased_id_out_of_the_index(host):
    log = host()
    log.append([Event(f"u{n}", token_hex(750), 1, 1e9) for n in range(1000)], "implicit")  # on 200 pages
    log.erase(["u7"])
    log.scrub()
    with log.writing() as transaction:  # a bitmap scan counts the index's entries for deleted rows too
        transaction.execute("SET LOCAL enable_indexscan = off")
        ((plans,),) = log.rows("""EXPLAIN (ANALYZE, FORMAT YAML) SELECT * FROM events WHERE "user" = 'u7'""")
    assert "Bitmap Index Scan" in plans and "Actual Rows: 1" not in plans


def test_the_planner_knows_a_restored_log_and_forgets_an_erased_id(host, own_schema, monkeypatch):  # noqa: F811
    monkeypatch.setattr(postgresql, "_WATCH_SECONDS", 0)
    host(own_schema("old")).append(bought(("ann", "1"), ("ann", "2"), ("bob", "1"), ("bob", "2")), "implicit")
    al.restore(own_schema("old"), own_schema())
    usual_users = (
        "SELECT most_common_vals::text FROM pg_stats "
        "WHERE schemaname = current_schema() AND tablename = 'events' AND attname = 'user'"
    )
    log = host()
    assert log.rows(usual_users) == [("{ann,bob}",)]
    log.erase(["ann"])
    log.scrub()
    assert log.rows(usual_users) == [("{bob}",)]


def test_ids_too_long_to_index_are_the_senders_fault_and_store_nothing(host):
    log = host()
    with pytest.raises(AlsoLikedError, match="send shorter ones") as refusal:
        log.append(
            [*bought(("ann", "1")), Event(token_hex(500), token_hex(500), 1, 1e9, token_hex(500))], "implicit"
        )
    assert not isinstance(refusal.value, StorageError) and log.head() == 0


def test_a_wrong_password_a_missing_log_and_a_later_format_are_named(host, request):
    port = request.getfixturevalue("postgresql_port")
    with pytest.raises(StorageError, match="ALSOLIKED_DB_PASSWORD") as refusal:
        host(servers.address("postgresql", port, "not-this-one"))
    assert "not-this-one" not in str(refusal.value)
    location = location_of(request.getfixturevalue("own_schema")())
    with pytest.raises(StorageError, match="holds no events"):
        open_log(location)
    with host().writing() as transaction:
        transaction.execute("UPDATE about SET format = 4")
    with pytest.raises(StorageError, match="upgrade alsoliked"):
        host()
