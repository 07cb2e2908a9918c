"""The quality check of `retrain` judges a model on the task that it was trained for."""

from dataclasses import replace

import polars as pl
import pytest

import alsoliked as al
from alsoliked.lifecycle.comparison import training_split, worse_fit
from alsoliked.model.model import Model
from tests.reference.news import DAY, START, newspaper
from tests.reference.sequences import chains, shop
from tests.reference.tables import tastes

SMALL = "two-stage:lists=3000,size=20"


def test_a_next_model_is_not_replaced_by_one_that_has_lost_the_order(tmp_path):
    rows, source, model = chains(), tmp_path / "clicks.csv", tmp_path / "live.model"
    rows.write_csv(source)
    al.fit(source, "next-item", ordered=True).save(model)
    more = chains(600, seed=1).with_columns(pl.col("user") + 1000)
    # Sorted the wrong way round, the same items still go together, but each leads to the one before it.
    pl.concat([rows, more.reverse()]).write_csv(source)
    with pytest.raises(al.NotReplacedError, match="each user's last interaction or basket held out"):
        al.retrain(model)
    pl.concat([rows, more]).write_csv(source)
    assert al.retrain(model).data.n_users == 900


def test_a_next_model_is_taken_when_every_history_has_grown():
    rows = chains(length=24)
    earlier = rows.filter(pl.int_range(pl.len()).over("user") < 10)
    assert worse_fit(*(al.fit(each, "next-item", ordered=True) for each in (earlier, rows))) is None


def test_the_same_two_algorithms_are_judged_by_the_task():
    timed = chains().with_columns(time=1.6e9 + 3e5 * pl.int_range(pl.len()).over("user"))
    follows, goes_with = (al.fit(timed, spec) for spec in ("next-item:window=1,reverse=0,hop=0", "ease"))

    def chosen_for(split, model):
        return Model(replace(model.contents, notes={"search": {"spec": f"auto:split={split}"}}))

    assert "last interaction" in worse_fit(follows, chosen_for("next", goes_with))
    assert worse_fit(follows, chosen_for("random", goes_with)) is None


@pytest.mark.parametrize(
    ("rows", "spec", "options", "expected"),
    [
        (lambda: shop(30), f"{SMALL},split=next", {}, ("next", False)),
        (lambda: shop(30), f"{SMALL},period=7d", {"include_seen": True}, ("replay", True)),
        (lambda: shop(30), f"{SMALL},split=time,period=7d", {}, ("time", False)),
        (tastes, f"[{SMALL},split=random]/bias", {}, ("random", False)),
        (chains, "item-knn", {"ordered": True}, ("next", False)),
        (chains, "item-knn", {}, ("random", False)),
        (shop, "item-knn", {}, ("replay", False)),
        (lambda: shop().drop("event"), "item-knn", {}, ("last", False)),
    ],
)
def test_the_task_is_the_models_own_or_else_the_default_for_its_data(rows, spec, options, expected):
    split = training_split(al.fit(rows(), spec, **options))
    assert (split.kind, split.repeats) == expected


def test_on_fast_data_the_fits_are_judged_by_replay():
    rows = newspaper(days=8)
    earlier = rows.filter(pl.col("time") < START + 6 * DAY)
    window = rows.filter(pl.col("time") > START + 4 * DAY)
    live = al.fit(earlier, "popular:half_life=1h")
    assert "replayed event by event" in worse_fit(live, al.fit(rows, "popular"))
    assert worse_fit(al.fit(earlier, "popular"), al.fit(rows, "popular:half_life=1h")) is None
    assert worse_fit(live, al.fit(window, "popular:half_life=50min")) is None
    assert worse_fit(al.fit(earlier, "item-knn"), al.fit(window, "item-knn")) is None
