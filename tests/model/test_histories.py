"""Lists for a table of histories."""

import json

import polars as pl
import pytest

import alsoliked as al
from alsoliked.cli import run
from alsoliked.io import read_histories
from alsoliked.model import queries
from tests.reference.tables import catalogue, tastes


@pytest.fixture(scope="module")
def model():
    return al.fit(tastes(), "item-knn", items=catalogue())


def test_each_user_gets_the_list_of_their_rows_alone(model, caplog):
    first, second, third = (model.data.items[at] for at in range(3))
    known = model.data.users[0]
    rows = [(known, first, 5), (10**6, second, 2), (10**6, third, 5), (10**6 + 1, 10**9, 4)]
    lists = model.recommend_all(5, histories=rows)
    assert "The model lacks 1 of the 4 items" in caplog.text
    for user, history in [(known, {first: 5}), (10**6, {second: 2, third: 5}), (10**6 + 1, {})]:
        expected = model.recommend(history=history, n=5)
        assert lists.filter(user=user)["item"].to_list() == [record.item for record in expected]
        assert lists.filter(user=user)["score"].to_list() == pytest.approx([each.score for each in expected])


@pytest.mark.parametrize(
    ("times", "options", "steps"),
    [(None, {}, [0, 1, 2]), ([5, 5, 9], {}, [0, 0, 1]), ([5, 5, 9], {"ordered": True}, [0, 1, 2])],
)
def test_rows_are_oldest_first_unless_times_say_otherwise(model, times, options, steps):
    rows = {"user": [1, 1, 1], "item": [model.data.items[at] for at in (2, 0, 1)]}
    rows |= {"timestamp": [1_700_000_000 + time for time in times]} if times else {}
    events = queries.of_table(model.data, read_histories(rows, model.data, **options)).events
    assert events.steps.tolist() == steps
    assert events.items.tolist() == ([2, 0, 1] if steps == [0, 1, 2] else [0, 2, 1])
    assert set(events.values) == {model.data.scale.high}


@pytest.mark.parametrize("explain", [[], ["--explain"]])
def test_the_command_takes_titles_and_input_options(model, tmp_path, capsys, explain):
    model.save(path := str(tmp_path / "m.model"))
    title = model.engine.names.titles[0]
    pl.DataFrame({"a": [title], "b": ["ann"]}).write_csv(visits := str(tmp_path / "visits.csv"))
    asking = ["recommend", path, "--histories", visits, "--user-col", "b", "--item-col", "a"]
    assert run([*asking, "--format", "json", *explain]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [(row["user"], row["item"]) for row in rows] == [
        ("ann", r.item) for r in model.recommend(history=[title])
    ]
    assert ("because" in rows[0]) == bool(explain)
    assert run([*asking, "--all"]) == run([*asking[:2], "--all", "--ordered"]) == 2
    assert run([*asking, "-o", visits]) != 0
