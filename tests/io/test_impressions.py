"""Impressions reach the fit from every source, and nothing else. The data is made up."""

import sqlite3
import time
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.algorithms.shared import hubs
from alsoliked.data import impressions as impressions_module
from alsoliked.data.origin.ledger import EventLedger
from alsoliked.data.splits.at_random import AtRandom
from alsoliked.data.splits.by_time import ByTime
from alsoliked.data.splits.cold_start import ColdUsers
from alsoliked.data.updates.erasure import without_erased
from alsoliked.events.log import Event
from alsoliked.events.sqlite import open_log
from alsoliked.io import read_update
from alsoliked.io.reading import impressions as gathering
from alsoliked.io.reading.reader import read_histories
from alsoliked.model import fitting
from alsoliked.tuning.validation import sample_of_users

START, HOUR = 1_700_000_000, 3600
CLICKS = [(f"u{at % 6}", f"i{at % 7}", START + at * HOUR, "click") for at in range(30)]
SHOWN = [("stranger", "unheard-of", START - 1)]
SHOWN += [(f"u{at % 6}", f"i{at % 5}", START + at * HOUR) for at in range(30)]


def frame(clicks=CLICKS, shown=SHOWN):
    rows = [*((*row, "impression") for row in reversed(shown)), *clicks]
    return pl.DataFrame(rows, ["user", "item", "time", "event"], orient="row")


def written(path, *rows):
    frame(*rows).write_csv(path)
    return path


def posted(path, rows):
    with closing(open_log(path, private_like=path.parent)) as log:
        log.append([Event(user, item, None, at, kind=kind) for user, item, at, kind in rows], "implicit")
    return path


def in_table(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE log (user, item, time, event)")
        database.executemany("INSERT INTO log VALUES (?, ?, ?, ?)", frame().rows())
    return path


def shown_in(data):
    return data.impressions and data.impressions.to_frame().select("user", "item", "time").rows()


@pytest.fixture
def fitted(monkeypatch):
    """The data of each fit, as the algorithm gets it."""
    seen, learn = [], fitting.learnt_state
    monkeypatch.setattr(fitting, "learnt_state", lambda what, data: seen.append(data) or learn(what, data))
    return seen


@pytest.mark.parametrize(
    "source",
    [
        lambda folder, shown: frame(CLICKS, shown),
        lambda folder, shown: written(folder / f"{len(shown)}.csv", CLICKS, shown),
        lambda folder, shown: in_table(folder / "shop.db") if shown else frame(CLICKS, []),
        lambda folder, shown: posted(folder / f"{len(shown)}.db", frame(CLICKS, shown).rows()),
    ],
    ids=["frame", "file", "database", "event database"],
)
def test_every_source_gives_them_and_nothing_else_changes(source, tmp_path):
    data, plain = al.read(source(tmp_path, SHOWN)), al.read(source(tmp_path, []))
    assert shown_in(data) == SHOWN and plain.impressions is None
    assert data.to_event_frame().equals(plain.to_event_frame())
    assert (data.users.listed, data.all_items.listed) == (plain.users.listed, plain.all_items.listed)
    assert data.event_kinds == plain.event_kinds
    assert len(data.provenance.ledger.keys) == len(plain.provenance.ledger.keys)
    assert data.report.how["only shown, so used only to learn what people ignore, and not stored"]
    arrays = data.impressions.rows.arrays()
    assert arrays.keys() == {"users", "items", "values", "times"} and (arrays["values"] == 1).all()
    assert sum(array.strides[0] for array in arrays.values()) == 16


def test_only_weightless_impressions_with_a_user_and_a_time_count():
    others = [
        ("a", "x", START, "ping"),
        (None, "x", START, "shown"),
        ("a", "y", None, "shown"),
        ("a", "z", START, "seen"),
    ]
    rows = frame([*CLICKS, *others], SHOWN[:1])
    data = al.read(rows, event_kinds="seen=shown", event_weights="click=1,ping=0")
    assert shown_in(data) == [SHOWN[0], ("a", "z", START)]
    assert data.report.dropped["rows where an item was only shown"] == 1
    assert sum(count for reason, count in data.report.dropped.items() if "not stored" in reason) == 2
    assert al.read(frame(), event_weights="click=1,impression=0.1").impressions is None
    assert al.read(frame().drop("time")).impressions is None


def test_sources_that_overlap_give_each_once(tmp_path):
    file = written(tmp_path / "log.csv", CLICKS, SHOWN[:10])
    first = posted(tmp_path / "a.db", frame(CLICKS[:2], SHOWN[5:20]).rows())
    second = posted(tmp_path / "b.db", frame(CLICKS[2:4], SHOWN[15:]).rows())
    assert shown_in(al.read([file, first, second])) == SHOWN


def test_only_the_latest_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(impressions_module, "MOST_IMPRESSIONS", 8)
    monkeypatch.setattr(gathering, "_ROWS_BETWEEN_TRIMS", 3)
    file = written(tmp_path / "log.csv", CLICKS, SHOWN[::2])
    data = al.read([file, posted(tmp_path / "a.db", frame([], SHOWN[1::2]).rows())])
    assert shown_in(data) == SHOWN[-8:]
    assert "stranger" not in data.impressions.users.listed


def test_erased_users_have_none(tmp_path):
    database = posted(tmp_path / "a.db", frame().rows())
    with closing(open_log(database)) as log:
        log.erase(["u1", "stranger"])
    remaining = [row for row in SHOWN if row[0] not in ("u1", "stranger")]
    data = al.read([written(tmp_path / "log.csv"), database])
    assert shown_in(data) == remaining and "u1" not in data.impressions.users.listed
    erasures = EventLedger.of_erasure(["u1", "stranger"], time.time()).erasures
    assert shown_in(without_erased(al.read(frame()), erasures)[0]) == remaining


def test_updates_and_histories_do_not_read_them(tmp_path):
    like = al.read(frame())
    for source in (frame(), posted(tmp_path / "a.db", frame().rows())):
        assert read_update(source, like).impressions is None
        assert read_histories(source, like).impressions is None


def test_the_fit_has_them_and_the_model_does_not(tmp_path, fitted):
    model = al.fit(frame(), "item-knn")
    assert shown_in(fitted[-1]) == SHOWN and model.data.impressions is None
    assert model.update(al.read(frame())).data.impressions is None
    plain = al.read(frame(CLICKS, []))
    assert al.fit(plain, "item-knn").data is plain


def test_a_hub_loses_its_own_and_brings_none_into_the_model(monkeypatch, fitted):
    monkeypatch.setattr(hubs, "hub_users", lambda data: np.array([data.users.position("u2")]))
    model = al.fit(frame(), "item-knn")
    assert shown_in(fitted[-1]) == [row for row in SHOWN if row[0] != "u2"]
    assert model.data.impressions is None and model.data.n_users == 6


def test_training_sides_and_samples_keep_the_right_ones():
    data = al.read(frame())
    (fold,) = ByTime(period="6h").folds(data)
    assert shown_in(fold.train) == SHOWN[:-6]
    for split in (AtRandom(), ColdUsers()):
        assert {fold.train.impressions for fold in split.folds(data)} == {None}
    assert shown_in(data.with_events(np.arange(len(data.events)) % 2 == 0)) == SHOWN
    sample = sample_of_users(data, len(data) / 3, seed=0)
    assert sample.n_users < data.n_users
    assert shown_in(sample) == [row for row in SHOWN if row[0] in sample.users.listed]


def test_retrain_has_those_of_sources_updates_and_posts_but_not_of_forgotten_users(tmp_path, fitted):
    path = tmp_path / "model.bin"
    model = al.fit(written(tmp_path / "log.csv", CLICKS[:25], SHOWN[:10]), "popular")
    model.update(written(tmp_path / "more.csv", CLICKS[25:], SHOWN[10:20])).forget("u3").save(path)
    database = posted(tmp_path / "a.db", frame([], SHOWN[20:]).rows())
    new = al.retrain(path, events=database, force=True)
    assert shown_in(fitted[-1]) == [row for row in SHOWN if row[0] != "u3"]
    assert new.data.impressions is None and al.load(path).data.impressions is None
