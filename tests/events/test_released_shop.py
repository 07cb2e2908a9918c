"""The event database and models of a made-up shop, as release 0.2.0 left them. See `formats/README.md`."""

import json
import os
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest

import alsoliked as al
from alsoliked.events import sqlite_formats as schema
from alsoliked.events.log import Event
from alsoliked.events.sqlite import open_for_reading
from alsoliked.model.file import container
from tests.reference.shop import history, opened, pending_events, post, written

DATABASE = Path("shop.model.events.db")
START, DAY = 1_700_000_000, 86_400
UNLEARNT = {("c", "w"): 1, ("e", "x"): 1}
SENT_AFTER_THE_BACKUP = [
    Event("d", "y", 1, START + 11 * DAY, "line-5", "buy", "web-3"),
    Event("d", "x", -1, START + 11 * DAY, "return-1"),
]


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    """Work in a folder that has the shop's files, of which the models were written last."""
    with zipfile.ZipFile(Path(__file__).parent / "formats" / "2-shop.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    for path in tmp_path.glob("*.csv"):
        written(path, path.read_text(), 0)
    for path in tmp_path.glob("*.model"):
        move_sources(path, tmp_path)
        os.utime(path, (1.75e9 + 1, 1.75e9 + 1))


def move_sources(model, folder):
    """Make a model of format 2 look for its sources in `folder`, and change nothing else."""
    header, arrays = container.read(model, False)
    assert header.pop("format") == 2
    text = json.dumps(header).replace('"/tmp/shop/', json.dumps(f"{folder}{os.sep}")[:-1])
    with mock.patch.object(container, "FORMAT", 2):
        container.write(model, json.loads(text), arrays)


def pairs_of(data):
    return {(user, item): value for user, item, value in data.to_frame()["user", "item", "value"].rows()}


def released_pairs(name):
    return {(user, item): value for user, item, value in json.loads(Path("histories.json").read_text())[name]}


def stored(database):
    """The format of a database, and the rows of each table that format 2 has."""
    with closing(sqlite3.connect(database)) as connection:
        tables = ("about", "events", "erasures", "sqlite_sequence")
        rows = {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in tables}
        return schema.format_of(connection), rows


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


def test_the_database_is_read_without_being_written_to():
    before = contents()
    model = al.load("shop.model")
    assert pairs_of(model.data) == released_pairs("shop")
    assert pairs_of(model.update([DATABASE, "backup.db"]).data) == released_pairs("shop") | UNLEARNT
    with open_for_reading(DATABASE) as reader:
        assert (len(pending_events(reader, model.data)), reader.deleted_keys()) == (2, [])
    assert al.read(DATABASE).to_event_frame().filter(user="c")["item", "kind", "basket"].sort(
        "item"
    ).rows() == [
        ("w", "buy", "web-4"),
        ("x", "buy", "web-1"),
        ("y", "buy", "web-1"),
        ("z", "view", None),
    ]
    assert history(al.read("backup.db"), "gone") and not history(al.read(["backup.db", DATABASE]), "gone")
    assert contents() == before


def test_a_writer_upgrades_it_whole_and_an_event_sent_again_is_a_duplicate():
    version, rows = stored(DATABASE)
    assert (version, len(rows["events"]), len(rows["erasures"])) == (2, 8, 1)
    with opened(DATABASE) as store:
        with_no_list_or_revenue = [(*event, None, None) for event in rows["events"]]
        assert stored(DATABASE) == (schema.FORMAT, rows | {"events": with_no_list_or_revenue})
        assert store.append(SENT_AFTER_THE_BACKUP, "implicit") == 0
        assert store.append([Event("d", "x", 3, START, "line-4")], "implicit") == 0
        assert store.append([Event("d", "other-item", 1, START, "line-4")], "implicit") == 1
    expected = released_pairs("shop") | UNLEARNT | {("d", "other-item"): 1}
    assert pairs_of(al.load("shop.model").update(DATABASE).data) == expected


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_the_backup_is_put_back_and_replaced(is_upgraded):
    if is_upgraded:
        post(DATABASE)
    before = pairs_of(al.read(DATABASE))
    assert al.backup(DATABASE, "second.db") == al.restore("backup.db", DATABASE) == 8
    assert pairs_of(al.read(DATABASE)) == pairs_of(al.read("second.db")) == before
    assert al.backup(DATABASE, "backup.db") == 8


def test_learnt_events_that_are_sent_again_after_a_restore_count_once():
    DATABASE.unlink()
    assert al.restore("backup.db", DATABASE) == 4  # the model knows that `gone` is erased
    post(DATABASE, *SENT_AFTER_THE_BACKUP)
    assert pairs_of(al.load("shop.model").update(DATABASE).data) == released_pairs("shop")


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", ["shop", "plays", "stars"])
def test_retrain_keeps_every_day_of_an_overwritten_file(name, is_saved_again):
    path, expected = f"{name}.model", released_pairs(name) | (UNLEARNT if name == "shop" else {})
    if is_saved_again:
        al.load(path).save(path)
    for _ in range(2):
        assert pairs_of(al.retrain(path).data) == expected
    assert history(al.load(path).data, "daily") == {f"day-{day}": day for day in range(1, 5)}


def test_an_export_that_is_newer_than_the_model_has_the_last_word():
    sales = Path("sales.csv").read_text().replace("u2,r,1,", "u2,r,5,")
    written("sales.csv", sales + f"daily,day-1,7,{START + 11 * DAY},t1\n", 2)
    data = al.retrain("shop.model").data
    assert history(data, "u2") == {"r": 5, "t": 1}
    assert history(data, "daily") == {"day-1": 7, "day-2": 2, "day-3": 3, "day-4": 4}
