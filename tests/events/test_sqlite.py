"""The event database: each event counts once, whatever is copied, and reading changes nothing."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

import alsoliked as al
from alsoliked.cli import run
from alsoliked.data.scale import Scale
from alsoliked.events.log import Event, StorageError
from alsoliked.events.pending import Learner, PendingEvents
from alsoliked.model.queries import of_question
from alsoliked.server.event_log.following import LogFollower
from tests.hangs import HANG_SECONDS
from tests.reference.shop import history, opened, pending_events, post

FORMATS = Path(__file__).parent / "formats"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX locks and permissions")


@pytest.fixture
def plays(tmp_path):
    (tmp_path / "plays.csv").write_text("listener;song;plays\na;x;3\na;y;1\nb;x;2\nb;z;7\n")
    return tmp_path / "plays.csv"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def in_another_process(program, *arguments):
    return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)


def test_copies_that_went_their_own_ways(plays, tmp_path):
    first = post(tmp_path / "first.db", ("c", "x", 1, 1e9))
    second = shutil.copy(first, tmp_path / "second.db")
    post(first, ("c", "y", 1, 1e9), ("c", "w", 1, 1e9, "sent to both"))
    post(second, ("c", "z", 1, 1e9), ("c", "w", 1, 2e9, "sent to both"))
    model, everything = al.fit(plays, "popular"), dict.fromkeys("wxyz", 1)
    assert history(al.read([plays, first, second]), "c") == everything
    assert history(model.update([second, first]).data, "c") == everything
    assert history(model.update(first).update(second).update(first).data, "c") == everything


def test_events_after_a_restore_reach_a_model_that_learnt_later_ones(plays, tmp_path):
    path = post(tmp_path / "events.db", ("c", "x", 1, 1e9))
    shutil.copy(path, tmp_path / "backup.db")
    model = al.fit([plays, post(path, ("c", "y", 1, 1e9, "order-1"))], "popular")
    shutil.copy(tmp_path / "backup.db", path)
    post(path, ("c", "z", 1, 1e9), ("c", "y", 1, 1e9, "order-1"))
    with opened(path) as store:
        assert [event.item for event in pending_events(store, model.data)] == ["z"]
    assert history(model.update(path).data, "c") == {"x": 1, "y": 1, "z": 1}


def test_the_count_of_pending_events_follows_posts_and_erasures(plays, tmp_path):
    path, random = post(tmp_path / "events.db", ("a", "x", 1, 1e9)), Random(0)
    model, pending_users = al.fit([plays, path], "popular"), []
    with opened(path) as store:
        follower = LogFollower(model, PendingEvents(store, Learner.of(model.data)))
        for user in random.choices("abc", k=80):
            if random.random() < 0.25:
                store.erase([user])
                pending_users = [other for other in pending_users if other != user]
            else:
                store.append([Event(user, "x", 1, 1e9)], "implicit")
                pending_users.append(user)
            if random.random() < 0.5:
                follower.catch_up()
                assert follower.n_pending == len(pending_users)


def test_two_shops_may_number_their_events_alike(tmp_path):
    paths = [post(tmp_path / f"{item}.db", ("c", item, 1, 1e9, "1")) for item in "xy"]
    assert history(al.read(paths), "c") == {"x": 1, "y": 1}


def test_a_kind_is_weighed_as_in_a_file(tmp_path, caplog):
    events = [
        ("c", item, 2, 1e9, None, kind)
        for item, kind in {"w": "view", "x": "buy", "y": "ad", "z": None}.items()
    ]
    path = post(tmp_path / "events.db", *events)
    assert history(al.read(path, event_weights="view=1,buy=5,ad=0"), "c") == {"w": 2, "x": 10, "z": 2}
    assert "has no weight" not in caplog.text
    assert history(al.read(path, event_weights="view=1,buy=5"), "c")["y"] == 2
    assert "The kind of 1 of the events" in caplog.text


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_what_the_first_release_stored(plays, tmp_path, is_upgraded):
    path, copy = (Path(shutil.copy(FORMATS / name, tmp_path)) for name in ("events-1.db", "events-1-copy.db"))
    model = al.load(FORMATS / "events-1-model.bin")
    assert history(model.data, "c") == {"x": 2, "y": 2}
    if is_upgraded:
        with opened(path) as store:
            assert store.append([Event("c", "y", 2, 2e9, "order-1")], "implicit") == 0
            assert [event.item for event in pending_events(store, model.data) if event.user == "c"] == [
                "x",
                "z",
            ]
    before = contents(tmp_path)
    for data in (model.update(path).update(copy).update(path).data, al.read([plays, copy, path])):
        assert (history(data, "c"), history(data, "d")) == ({"x": 3, "y": 2, "z": 1}, {"y": 5})
    assert contents(tmp_path) == before


def test_an_event_keeps_its_key_through_the_upgrade(plays, tmp_path):
    path = Path(shutil.copy(FORMATS / "events-1.db", tmp_path))
    al.fit([plays, path], "popular").save(tmp_path / "m.model")
    post(path, ("c", "w", 1, 1e9))
    assert history(al.load(tmp_path / "m.model").update(path).data, "c") == {"w": 1, "x": 3, "y": 2, "z": 1}


def test_a_copy_with_its_log_is_read_whole_and_left_as_it_is(tmp_path):
    (copies := tmp_path / "copies").mkdir()
    with opened(tmp_path / "events.db") as store:
        store.append([Event("c", "x", 1, 1e9)], "implicit")
        for name in ("events.db", "events.db-wal"):
            shutil.copy(tmp_path / name, copies)
    before = contents(copies)
    assert history(al.read(copies / "events.db"), "c") == {"x": 1}
    assert contents(copies) == before


@posix_only
def test_a_database_in_a_read_only_folder(tmp_path):
    program = (
        "import os, sys, alsoliked as al\n"
        "al.read(sys.argv[1])\n"  # the imports, while they can still be read
        "os.chdir(sys.argv[2]); os.getuid() or os.setreuid(65534, 65534)\n"
        "print(len(al.read('events.db')))"
    )
    with tempfile.TemporaryDirectory() as name:
        path = post(Path(name, "events.db"), ("c", "x", 1, 1e9), ("c", "y", 1, 1e9))
        warm_up = shutil.copy(path, tmp_path)
        path.chmod(0o444)
        path.parent.chmod(0o555)
        result = in_another_process(program, warm_up, name)
    assert result.stdout == "2\n", result.stderr


@posix_only
def test_reading_in_the_serving_process_keeps_its_locks(plays, tmp_path):
    """Without them, the next process to close the database would delete the log that is in use."""
    with opened(tmp_path / "events.db") as store:
        store.append([Event("c", "x", 1, 1e9)], "implicit")
        model = al.fit([plays, store.path], "popular")
        with pytest.raises(al.AlsoLikedError, match="would be lost"):
            model.save(store.path)
        program = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('VACUUM'); c.close()"
        assert in_another_process(program, store.path).returncode == 0
        assert (tmp_path / "events.db-wal").exists()


def test_several_processes_write_and_checkpoint_at_once(tmp_path):
    program = (
        "import sys, pathlib; from alsoliked.events.sqlite import open_log\n"
        "from alsoliked.events.log import Event\n"
        f"from alsoliked import sqlite_files; sqlite_files.BUSY_TIMEOUT = {HANG_SECONDS}\n"
        "store = open_log(pathlib.Path(sys.argv[1]), private_like=pathlib.Path(sys.executable))\n"
        "for n in range(50):\n"
        "    store.append([Event('c', 'own', 1, 1e9), Event('c', 'shared', 1, 1e9, str(n))], 'implicit')\n"
        "    store.tidy()\n"
    )
    writers = [subprocess.Popen([sys.executable, "-c", program, tmp_path / "events.db"]) for _ in range(2)]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert history(al.read(tmp_path / "events.db"), "c") == {"own": 100, "shared": 50}


def test_an_idle_database_has_everything_in_its_own_file(tmp_path):
    with opened(tmp_path / "events.db") as store:
        store.append([Event("c", "x", 1, 1e9)], "implicit")
        os.utime(tmp_path / "events.db-wal", (1e9, 1e9))  # the last write was long ago
        store.tidy()
        assert (tmp_path / "events.db-wal").stat().st_size == 0
        assert len(al.read(shutil.copy(store.path, tmp_path / "copy.db"))) == 1


def test_a_locked_database_can_be_opened_and_read(plays, tmp_path):
    path = post(tmp_path / "events.db", ("c", "x", 1, 1e9))
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with opened(path) as store:
            assert len(pending_events(store, al.read(plays))) == 1
            store.tidy()


@posix_only
def test_a_deleted_database_is_noticed(tmp_path):
    with opened(tmp_path / "events.db") as store:
        store.check()
        store.path.unlink()
        for use in (store.check, lambda: store.append([Event("c", "x", 1, 1e9)], "implicit")):
            with pytest.raises(StorageError, match="deleted or replaced"):
                use()


def test_options_for_the_file_do_not_touch_the_events(tmp_path):
    (tmp_path / "wide.csv").write_text("who,x,y,z\na,5,0,3\nb,0,4,1\n")
    path = post(tmp_path / "e.db", ("a", "x", 2, 1e9), ("1e+05", "y", None, 20240131.0), scale=Scale(1, 5))
    data = al.read([path, tmp_path / "wide.csv"], layout="wide", missing=0)
    assert (history(data, "a"), history(data, "1e+05")) == ({"x": 2, "z": 3}, {"y": None})
    assert data.to_frame()["time"].min() == 20240131.0


def test_a_database_alone_says_what_it_holds(tmp_path, capsys):
    rated = al.read(post(tmp_path / "r.db", ("a", "x", 1, 1e9), scale=Scale(0, 100)))
    assert (rated.feedback, rated.scale, history(rated, "a")) == ("ratings", (0, 100), {"x": 1})
    bought = post(tmp_path / "i.db", ("a", "x", 4, 1e9), ("a", "x", 5, 1e9))
    assert history(al.read(bought), "a") == {"x": 9}
    assert history(al.read(bought, value_col="none"), "a") == {"x": 2}
    assert al.read(bought, time_col="none").times is None
    assert run(["inspect", str(bought)]) == 0
    assert "2 events" in capsys.readouterr().err
    with pytest.raises(al.AlsoLikedError, match="is empty"):
        al.read(post(tmp_path / "empty.db"))


def test_values_for_another_model_are_ignored_with_a_warning(tmp_path, caplog):
    model = al.fit([("a", 1, 1), ("a", 2, 5), ("b", 3, 4)], "popular", scale=(1, 5))
    path = post(tmp_path / "events.db", ("e", "1", 1, 1e9))
    post(path, ("e", "2", 9, 1e9), ("e", "3", 4, 1e9), scale=Scale(1, 10))
    assert history(model.update(path).data, "e") == {1: None, 2: None, 3: 4}
    assert "The value of 2 of the events" in caplog.text


def test_a_files_rating_from_the_future_yields_to_a_posted_one(tmp_path):
    now, ahead = time.time(), time.time() + 8 * 3600
    (export := tmp_path / "ratings.csv").write_text(
        f"user,item,rating,timestamp\na,x,5,{ahead:.0f}\na,x,3,1e9\na,y,4,{ahead:.0f}\nb,x,1,1e9\n"
    )
    events = post(tmp_path / "events.db", ("a", "x", 2, now), ("a", "y", None, now), scale=Scale(1, 5))
    model = al.fit(export, "item-knn")
    assert history(model.data, "a") == {"x": 5, "y": 4}
    updated = model.update(events)
    assert history(updated.data, "a") == history(al.read([export, events]), "a") == {"x": 2, "y": 4}
    assert updated.data.log is None
    live = of_question(model.data, model.engine.names, 0, [("x", 2, now), ("y", float("nan"), now)])
    assert live.table.values.tolist() == [2, 4]


def test_a_rating_stamped_ahead_does_not_outlast_its_correction(tmp_path):
    path = post(tmp_path / "events.db", ("a", "x", 5, time.time() + 8 * 3600), scale=Scale(1, 5))
    assert history(al.read(post(path, ("a", "x", 2, time.time()), scale=Scale(1, 5))), "a") == {"x": 2}


def test_the_lines_of_an_order_may_share_an_id(tmp_path):
    lines = [
        Event("ann", "x", 1, 1e9, "order-1"),
        Event("ann", "y", 1, 1e9, "order-1"),
        Event("bob", "x", 3, 1e9, "order-1"),
        Event("bob", "x", -1, 2e9, "order-1"),
        Event("bob", "x", 1, 1e9, "order-1", "view"),
    ]
    for name in ("events.db", "other.db"):
        with opened(tmp_path / name) as store:
            assert (store.append(lines, "implicit"), store.append(lines, "implicit")) == (5, 0)
    data = al.read([tmp_path / "events.db", tmp_path / "other.db"])
    assert (history(data, "ann"), history(data, "bob")) == ({"x": 1, "y": 1}, {"x": 3})


def test_a_full_disk_fails_the_check_until_there_is_room_again(tmp_path):
    with opened(tmp_path / "events.db") as store:
        store.rows("PRAGMA max_page_count = 20")  # past which SQLite reports a full disk
        store.check()
        with pytest.raises(StorageError, match="full"):
            store.append([Event("c", "x", 1, 1e9)] * 2000, "implicit")
        with pytest.raises(StorageError, match="full"):
            store.check()
        store.rows("PRAGMA max_page_count = 2000")
        store.check()
        assert store.rows("SELECT name FROM sqlite_master WHERE name = 'probe'") == []


def test_an_interest_that_has_no_weight_never_becomes_a_purchase(tmp_path, caplog):
    """A page may have posted it under an earlier model, which had no weights and so took any kind."""
    (tmp_path / "shop.csv").write_text("user,item,event\na,x,buy\na,y,view\nb,y,buy\n")
    model = al.fit(tmp_path / "shop.csv", "popular", event_weights={"view": 1, "buy": 4})
    with opened(tmp_path / "events.db") as store:
        events = [Event("c", "x", None, 1e9, kind="click"), Event("c", "y", None, 1e9, kind="view")]
        store.append(events, "implicit")
    assert model.update(tmp_path / "events.db").data.to_frame().filter(user="c")["item"].to_list() == ["y"]
    assert "left out" in caplog.text


def test_a_database_without_the_table_of_changes_is_read_restored_and_written(tmp_path):
    path = tmp_path / "events.db"
    with opened(path) as store:
        store.append([Event("visitor", "x", 1, 1e9), Event("ann", "y", 1, 1e9)], "implicit")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("DROP TABLE changes")
    assert len(al.fit(path, "popular").data) == al.backup(path, tmp_path / "backup.db") == 2
    al.restore(tmp_path / "backup.db", tmp_path / "restored.db")
    for database in (path, tmp_path / "restored.db"):
        with opened(database) as store:
            assert store.merge("visitor", "ann")
        assert al.fit(database, "popular").data.users.spellings() == ["ann"]
