"""Model files that release 0.1.0 wrote, from made-up data, with the answers that it gave."""

import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.model import container

ARCHIVE = Path(__file__).parent / "formats" / "1-every-algorithm.zip"
with zipfile.ZipFile(ARCHIVE) as archive:
    EXPECTED = json.loads(archive.read("expected.json"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder)
    return folder


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_of_format_1_gives_the_same_answers_before_and_after_it_is_saved_again(folder, name):
    expected, path = EXPECTED[name], folder / f"{name}.model"
    al.load(path).save(again := folder / f"{name}-again.model")
    assert [container.read(each, False)[0]["format"] for each in (path, again)] == [1, 2]
    for model in (al.load(path), al.load(again, mmap=True)):
        assert (model.spec, len(model.data.to_event_frame())) == (expected["spec"], expected["rows"])
        for user, rows in expected["lists"].items():
            found = model.recommend(user, 4)
            assert [(each.item, each.source) for each in found] == [
                (item, source) for item, _, source in rows
            ]
            # The fallback's rows had counts for scores.
            scores = [score for _, score, source in rows if source == "model"]
            assert [each.score for each in found[: len(scores)]] == pytest.approx(scores, abs=1e-4)
        if "prediction" in expected:
            assert model.predict(1, 2) == pytest.approx(expected["prediction"], abs=1e-4)


def test_the_repeats_and_returns_of_format_1_become_events_in_order(folder):
    model = al.load(folder / "repeats.model")
    data, rows = model.data, model.data.to_event_frame()
    assert len(data.events) == data.repeats.sum() > len(data)
    assert (np.diff(data.events.times)[np.diff(data.events.owners()) == 0] >= 0).all()
    assert rows.filter(user=99)["item", "value"].rows() == [("gone", 1), ("gone", -1)]
    assert model.update(rows).data.to_frame().equals(data.to_frame())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_of_format_1_has_the_shelves_that_its_data_allows(folder, name):
    model = al.load(folder / f"{name}.model")
    user, item = model.data.users[0], model.data.items[-1]
    assert model.audience(item)
    assert len(model.recommend(user, 3, variety=0.5)) == len(model.recommend(user, 3))
    assert model.together_all()["baskets"].ge(3).all()
    if "trending" in model.shelves.available:
        assert all(each.users >= 5 for each in model.trending())
    if "due" in model.shelves.available and model.data.has_repeats:
        bought = model.data.to_event_frame().filter(pl.col("value") > 0)
        days = bought.group_by("user", "item").agg(purchases=(pl.col("time") // 86_400).n_unique())
        assert 0 < len(due := model.due_all()) == len(due.join(days, on=["user", "item", "purchases"]))
