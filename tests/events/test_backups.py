"""Backing up and restoring an event database loses nothing and replaces nothing else."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import alsoliked as al
from alsoliked.cli import run
from alsoliked.events.log import Event
from tests.reference.shop import history, opened, post


@pytest.fixture(autouse=True)
def backed_up(tmp_path, monkeypatch):
    """events.db holds x and y, and backup.db only x."""
    monkeypatch.chdir(tmp_path)
    with opened("events.db") as store:
        store.append([Event("ann", "x", 1, 1e9), Event("leaver", "x", 1, 1e9)], "implicit")
        assert run(["backup", "events.db", "-o", "backup.db"]) == 0
        store.append([Event("ann", "y", 1, 1e9)], "implicit")


def items():
    return set(history(al.read("events.db"), "ann"))


def test_a_backup_is_one_file_that_the_next_replaces():
    assert al.backup("events.db", "backup.db") == 3
    assert sorted(path.name for path in Path().iterdir()) == ["backup.db", "events.db"]


def test_newer_events_stay_unless_they_are_to_be_discarded():
    assert (al.restore("backup.db", "events.db"), items()) == (3, {"x", "y"})
    assert run(["restore", "backup.db", "-o", "events.db", "--discard-newer"]) == 0
    assert items() == {"x"}


def test_a_database_that_was_made_anew_is_joined_with_the_backup():
    Path("events.db").unlink()
    al.restore("backup.db", post("events.db", ("ann", "z", 1, 1e9)))
    assert items() == {"x", "z"}


@pytest.mark.parametrize("is_lost", [False, True])
def test_the_log_of_a_killed_server_does_not_spoil_the_restored_file(is_lost):
    with opened("events.db") as store:
        store.append([Event("ann", "z", 1, 1e9)] * 3000, "implicit")
        for suffix in ("", "-wal"):
            shutil.copy(f"events.db{suffix}", f"killed.db{suffix}")
    if is_lost:
        Path("killed.db").unlink()
    assert al.restore("backup.db", "killed.db") == (2 if is_lost else 3003)
    with closing(sqlite3.connect("killed.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def damage(name):
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[:8192] + b"\xff" * (len(content) - 8192))


def test_a_damaged_database_is_set_aside():
    damage("events.db")
    remains = Path("events.db").read_bytes()
    al.restore("backup.db", "events.db")
    assert (items(), Path("events.db.damaged").read_bytes()) == ({"x"}, remains)


@pytest.mark.parametrize(
    ("copy", "source", "target"), [("backup", "events", "backup"), ("restore", "backup", "events")]
)
def test_a_damaged_file_never_replaces_a_sound_one(copy, source, target):
    damage(f"{source}.db")
    before = len(al.read(f"{target}.db"))
    with pytest.raises(al.AlsoLikedError, match=f"{source}.db"):
        getattr(al, copy)(f"{source}.db", f"{target}.db")
    assert len(al.read(f"{target}.db")) == before


def test_a_user_who_was_erased_since_stays_erased():
    with opened("events.db") as store:
        store.erase(["leaver"])
    assert al.restore("backup.db", "events.db", discard_newer=True) == 1
    assert b"leaver" not in Path("events.db").read_bytes()


def test_a_database_in_use_is_not_restored_over():
    with opened("events.db"), pytest.raises(al.AlsoLikedError, match="stop the server"):
        al.restore("backup.db", "events.db")


def test_a_backup_of_the_first_format_suits_the_model_that_learnt_part_of_it():
    formats = Path(__file__).parent / "formats"
    al.backup(shutil.copy(formats / "events-1.db", "old.db"), "old-backup.db")
    al.restore("old-backup.db", "events.db")
    data = al.load(formats / "events-1-model.bin").update("events.db").data
    assert (history(data, "c"), history(data, "ann")) == ({"x": 3, "y": 2, "z": 1}, {"x": 1, "y": 1})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("backup backup.db -o events.db", "would be lost"),
        ("backup events.db -o plays.csv", "would be lost"),
        ("backup events.db -o events.db", "the same file"),
        ("backup absent.db -o backup.db", "absent.db"),
        ("backup events.db -o absent/backup.db", "absent"),
        ("restore backup.db -o plays.csv", "would be lost"),
        ("restore backup.db -o shop.db", "would be lost"),
        ("restore plays.csv -o events.db", "plays.csv"),
    ],
)
def test_a_slip_changes_nothing(line, cause, capsys):
    Path("plays.csv").write_text("user,item\na,x\n")
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.execute("CREATE TABLE orders (user, item)")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(line.split()) == 1
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
