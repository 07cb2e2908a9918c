"""What every store behind `EventLog` must do. To hold a new store to it, add it to `connect`."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

import pytest

from alsoliked import sqlite_files
from alsoliked.data.origin.ledger import user_digest
from alsoliked.data.scale import Scale
from alsoliked.events import served
from alsoliked.events.log import Change, Event, StorageError
from alsoliked.events.served import ServedList
from alsoliked.events.stores import location_of, open_for_reading, open_log
from tests.hangs import HANG_SECONDS
from tests.io.servers import own_schema, postgresql_port  # noqa: F401 - fixtures


def in_a_file(folder, name):
    return open_log(folder / f"{name}.db", private_like=Path(__file__))


@pytest.fixture(params=["sqlite", "postgresql"])
def connect(request, tmp_path, monkeypatch):
    """Opens the log of a name, which starts out empty. Each call is another client of it."""
    monkeypatch.setattr(sqlite_files, "BUSY_TIMEOUT", HANG_SECONDS)

    def opened(name):
        if request.param == "sqlite":
            return in_a_file(tmp_path, name)
        return open_log(location_of(request.getfixturevalue("own_schema")(name)), private_like=tmp_path)

    with ExitStack() as stack:
        yield lambda name="events": stack.enter_context(closing(opened(name)))


@pytest.fixture
def log(connect):
    return connect()


def stored(log, *arguments):
    return list(chain.from_iterable(log.read(*arguments)))


def bought(*pairs):
    return [Event(user, item, 1, 1e9) for user, item in pairs]


def test_a_new_log_is_empty_and_sound(log):
    log.check()
    log.tidy()
    assert (stored(log), log.count(), log.keys().shape, log.head()) == ([], 0, (0, 2), 0)
    assert (log.erasures(), log.deleted_keys(), log.last_posted_for()) == ({}, [], ("implicit", None))


def test_events_come_back_as_they_were_sent_to_every_client(log, connect):
    sent = [Event("007", "'); --😀", -2.5, 1e9 + 0.125, "a", "return", "#1"), Event("7", "x", None, 0.0)]
    before = time.time()
    assert log.append(sent, "implicit") == 2
    log.close()
    found = stored(other := connect())
    assert [event[:7] for event in found] == [event[:7] for event in sent]
    assert all(before <= event.received <= time.time() and event.feedback == "implicit" for event in found)
    assert other.keys().tolist() == [[event.number, event.key] for event in found]
    assert 0 < found[0].number < found[1].number


def test_reading_from_a_number_on_and_for_some_users(log):
    log.append(bought("ax", "bx", "ay", "cx", "az"), "implicit")
    events = stored(log)
    second = events[1].number
    assert stored(log, second) == events[2:]
    assert stored(log, 0, ["c", "b", "nobody"]) == [events[1], events[3]]
    assert (stored(log, second, ["a"]), stored(log, 0, [])) == ([events[2], events[4]], [])
    assert (log.count(), log.count(second), log.count(second, events[3].number)) == (5, 3, 2)


def test_the_head_rises_with_each_event_and_each_erasure(log):
    heads = [log.head()]
    for change in (
        lambda: log.erase(["a"]),
        lambda: log.append(bought("ax"), "implicit"),
        lambda: log.adopt({1: 5.0}),
    ):
        change()
        heads.append(log.head())
    assert heads == sorted(set(heads)) and [event.number for event in stored(log)] == [heads[2]]


def test_changes_share_the_events_numbers_and_are_copied_once(log, connect):
    sent = [Change("item", "007", {"stock": 0, "title": "😀"}), Change("placement", "home", None)]
    log.record(sent[:1])
    log.append(bought("ax"), "implicit")
    log.record(sent[1:])
    first, second = found = connect().changes()
    assert [change[:3] for change in found] == [change[:3] for change in sent]
    assert first.number < stored(log)[0].number < second.number == log.head()
    assert log.changes("placement") == log.changes(after=first.number) == [second]
    assert log.changes(through=first.number) == [first]
    other = connect("other")
    other.record(found)
    other.record(found)
    assert [change[:5] for change in other.changes()] == [change[:5] for change in found]


def test_a_batch_is_stored_whole_or_not_at_all(log):
    with pytest.raises(StorageError):
        log.append([Event("a", "x", 1, 1e9), Event("a", None, 1, 1e9)], "implicit")
    assert (log.append(bought("ay"), "implicit"), log.count()) == (1, 1)


def test_only_an_event_with_the_same_id_user_item_kind_and_sign_is_a_repeat(log, connect):
    line = Event("ann", "x", 1, 1e9, "order-1")
    lines = [
        line,
        *(line._replace(**{name: "y"}) for name in ("user", "item", "kind")),
        line._replace(value=-1),
    ]
    assert log.append([*lines, line._replace(value=3, time=2e9), *bought("ax", "ax")], "implicit") == 7
    assert log.append(lines, "implicit") == 0
    (other := connect("other")).append(lines, "implicit")
    keys = log.keys()[:, 1].tolist()
    assert (len(set(keys)), other.keys()[:, 1].tolist()) == (7, keys[:5])


def test_ratings_keep_their_scale_and_are_never_ahead_of_their_arrival(log):
    ahead = time.time() + 3600
    log.append([Event("a", "x", 5, ahead), Event("a", "x", 2, ahead + 1)], "ratings", Scale(1, 5))
    log.append([Event("a", "y", None, ahead)], "implicit")
    first, second, third = stored(log)
    assert (first.time < second.time <= second.received, third.time) == (True, ahead)
    assert log.last_posted_for() == ("ratings", Scale(1, 5))


def test_erasing_deletes_a_users_events_and_leaves_a_record(log):
    log.append(bought("ax", "bx", "ay"), "implicit")
    first, kept, last = stored(log)
    assert log.erase(["a", "nobody"], at=1e9).events == 2
    assert (stored(log), sorted(log.deleted_keys())) == ([kept], sorted([first.key, last.key]))
    assert log.erasures() == dict.fromkeys(map(user_digest, ["a", "nobody"]), 1e9)
    assert log.erasures([user_digest("a"), user_digest("b")]) == {user_digest("a"): 1e9}
    assert (log.scrub(), log.needs_scrubbing()) == (True, False)
    log.append(bought("az"), "implicit")
    assert stored(log)[-1].number > last.number


def test_an_erasure_from_elsewhere_spares_what_was_received_after_it(log):
    log.append_copies(Event("a", item, 1, 1e9, received=at, key=at) for item, at in (("x", 10), ("y", 30)))
    for erased_at in (20, 5):
        log.adopt({user_digest("a"): erased_at})
        assert [event.item for event in stored(log)] == ["y"]
        assert (log.erasures(), log.deleted_keys()) == ({user_digest("a"): 20}, [10])


def test_events_move_to_another_log_whole(log, connect):
    log.append([Event("a", "x", 4, 1e9, "1", "buy", "b"), *bought("bx")], "ratings", Scale(1, 5))
    other = connect("other")
    other.append_copies(stored(log))
    other.append_copies(stored(log)[:1])
    other.note_deleted([7, 7])
    assert [event[:-1] for event in stored(other)] == [event[:-1] for event in stored(log)]
    assert other.deleted_keys() == [7]
    assert connect().identity() == log.identity() != other.identity()


def test_a_reader_who_follows_the_numbers_misses_nothing_while_others_write(connect):
    def write(writer):
        for number in range(25):
            writer.append([*bought("ax"), Event("a", "y", 1, 1e9, str(number))], "implicit")

    reader, seen = connect(), []
    with ThreadPoolExecutor(3) as pool:
        writing = [pool.submit(write, connect()) for _ in range(3)]
        while not all(each.done() for each in writing):
            seen += stored(reader, seen[-1].number if seen else 0)
    assert [each.result() for each in writing] == [None] * 3
    seen += stored(reader, seen[-1].number if seen else 0)
    assert (seen, len(seen)) == (stored(reader), 3 * 25 + 25)


def test_erasing_several_users_tells_apart_ids_that_differ_after_a_nul(log):
    log.append(bought(("a", "mug"), ("a\0b", "mug"), ("c", "mug")), "implicit")
    assert log.erase(["a\0b", "c"]).events == 2
    assert [event.user for event in stored(log)] == ["a"]


def test_adopting_an_old_erasure_does_not_undo_one_that_is_made_meanwhile(log, connect, monkeypatch):
    other = connect()

    def erasures_and_then_another():
        before = other.erasures()
        other.erase(["ann"], at=2e9)
        return before

    monkeypatch.setattr(log, "erasures", erasures_and_then_another)
    log.adopt({user_digest("ann"): 1e9})
    assert other.erasures() == {user_digest("ann"): 2e9}


def lists_in(log, *arguments):
    return list(chain.from_iterable(log.served.read(*arguments)))


def shown_to(*users, at=1e9):
    return [
        ServedList(f"{user}{at}", at, user, "home", ["1", "2"], experiment="e", arm="a") for user in users
    ]


def test_served_lists_come_back_as_they_were_and_do_not_move_the_events_head(log, connect):
    sent = [ServedList("x", 1e9 + 0.5, "'); --😀", "home", ["1", "é"], 7, "new@1", "e", "", ["a", ""])]
    sent.append(ServedList("y", 1e9, None, "home", []))
    log.served.add(sent)
    first, second = lists_in(connect())
    assert [first._replace(number=0), second._replace(number=0)] == sent
    assert lists_in(log, first.number) == [second] and lists_in(log, 0, [first.user]) == [first]
    assert (log.served.head(), log.head()) == (second.number, 0)


@pytest.mark.parametrize("is_adopted", [False, True])
def test_an_erasure_covers_served_lists_even_those_that_are_stored_after_it(log, is_adopted):
    log.served.add(shown_to("ann", "bob"))
    by_a_fast_clock = time.time() + 3600
    log.append([Event("ann", "2", None, by_a_fast_clock, list_id="ann1000000000.0")], "implicit")
    log.adopt({user_digest("ann"): time.time()}) if is_adopted else log.erase(["ann"])
    log.served.add(shown_to("ann", at=1e9 + 1))
    assert [each.user for each in lists_in(log)] == log.served.entrants("e")["user_id"].to_list() == ["bob"]
    assert log.served.clicks().select("user_id", "position").rows() == [(None, 2)]
    assert log.served.counts("home")["lists"].sum() == 3


def test_only_the_latest_served_lists_are_kept(log, monkeypatch):
    monkeypatch.setattr(served, "MOST_KEPT", 2)
    log.served.add(shown_to(*"abcde"))
    assert log.served.expire(1e9) and not log.served.expire(1e9)
    assert [each.user for each in lists_in(log)] == ["d", "e"] and len(log.served.entrants("e")) == 5


def test_a_copy_takes_in_the_served_lists_that_it_lacks_once(log, connect):
    copy = connect("copy")
    copy.served.add(shown_to("ann"))
    log.served.add(shown_to("ann", "bob", "eve"))
    copy.erase(["eve"])
    for _ in range(2):
        copy.served.take_in(log.served)
    assert [each.user for each in lists_in(copy)] == ["ann", "bob"]
    assert copy.served.counts("home")["lists"].sum() == 3


def test_an_id_with_the_character_zero_is_found_among_others(log):
    log.append(bought(("a\0b", "1"), ("a", "2"), ("\1\3", "3")), "implicit")
    assert [event.item for event in stored(log, 0, ["a\0b", "\1\3"])] == ["1", "3"]


def test_sqlite_stores_a_list_without_reading_the_earlier_clicks(tmp_path):
    with closing(in_a_file(tmp_path, "events")) as log:
        log.append([Event("ann", "1", None, 1e9, list_id=str(at)) for at in range(2000)], "implicit")
        steps = []
        log.connection().set_progress_handler(lambda: steps.append(1), 1)
        log.served.add(shown_to("bob"))
        assert 0 < len(steps) < 2000


def test_a_sqlite_file_from_before_the_served_log_is_read_whole_and_then_upgraded(tmp_path):
    with closing(in_a_file(tmp_path, "old")) as log:
        log.append(bought(("ann", "1"), ("bob", "2")), "implicit")
        events = stored(log)
        for name, definition in reversed(served.tables("").items()):
            log.rows(f"DROP {definition.split()[0]} {name}")
        for column in ("list_id", "revenue"):
            log.rows(f"ALTER TABLE events DROP {column}")
    for opened in (open_for_reading, lambda path: closing(open_log(path))):
        with opened(tmp_path / "old.db") as log:
            assert (log.head(), stored(log), lists_in(log)) == (2, events, [])


def test_a_copy_takes_in_what_an_erased_users_clicks_earned(log, connect):
    copy = connect("copy")
    for each in (log, copy):
        each.served.add(shown_to("ann"))
        each.append([Event("ann", "2", None, 1e9, list_id="ann1000000000.0")], "implicit")
    log.served.keep_earnings([(1, 9.5, "ann1000000000.0", "2")])
    log.erase(["ann"])
    copy.served.take_in(log.served)
    assert copy.served.clicks().select("user_id", "orders", "revenue").rows() == [(None, 1, 9.5)]
