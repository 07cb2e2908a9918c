"""When a model counts as stale, and who says so. The shop is made up."""

import json

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.cli import run

DAY, START = 86_400, 1_600_041_600


def sales(first_day, last_day, a_day=20):
    """Steady sales from `first_day` up to `last_day`, nearly all of them of a new user-item pair."""
    size, random = (last_day - first_day) * a_day, np.random.default_rng(first_day)
    return pl.DataFrame(
        {
            "user": random.integers(0, 3000, size),
            "item": random.integers(0, 200, size),
            "time": START + first_day * DAY + np.arange(size) * (DAY // a_day),
        }
    )


@pytest.fixture(scope="module")
def model():
    return al.fit(sales(0, 365), "item-knn")


@pytest.mark.parametrize("days", [180, 365, 1800])
def test_a_month_of_sales_makes_it_stale_however_long_the_history(days, caplog):
    model = al.fit(sales(0, days), "item-knn")
    for week in range(3):
        model = model.update(sales(days + 7 * week, days + 7 * week + 7))
        assert model.stale is None
    assert "out of date" not in caplog.text
    model = model.update(sales(days + 21, days + 30))
    assert "Run `alsoliked retrain`" in model.stale
    assert caplog.messages.count(model.stale) == 1


def test_repeat_purchases_count(model):
    again = sales(0, 365).head(700).with_columns(pl.col("time") + 366 * DAY)
    updated = model.update(again)
    assert len(updated.data) == len(model.data)
    assert f"{again.n_unique(['user', 'item'])} interactions" in updated.stale


def test_a_few_events_years_later_and_rows_that_it_holds_do_not_count(model):
    assert model.update(sales(3000, 3003)).stale is None
    assert model.update(sales(0, 365)).stale is None
    assert al.fit(sales(0, 1), "item-knn").update(sales(3000, 3001)).stale is None


def test_a_mistyped_year_in_the_training_data_hides_nothing():
    model = al.fit(pl.concat([sales(0, 365), sales(30_000, 30_001, a_day=1)]), "item-knn")
    assert model.update(sales(365, 372)).stale is None
    assert model.update(sales(0, 365).head(700).with_columns(pl.col("time") + 366 * DAY)).stale


def test_without_times_it_goes_by_the_share_of_new_rows():
    model = al.fit(sales(0, 100).drop("time"), "item-knn").update(sales(100, 110).drop("time"))
    assert model.stale is None
    assert model.update(sales(110, 120).drop("time")).stale


@pytest.mark.parametrize(
    ("spec", "is_stale"),
    [("popular", False), ("buy-again", False), ("popular+buy-again", False), ("popular+item-knn", True)],
)
def test_only_what_learns_goes_stale(spec, is_stale):
    assert bool(al.fit(sales(0, 100), spec).update(sales(100, 200)).stale) == is_stale


def test_the_file_and_forget_keep_the_record_and_retrain_resets_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, days in {"year": (0, 365), "first": (365, 385), "second": (385, 405)}.items():
        sales(*days).write_csv(f"{name}.csv")

    def command(*arguments):
        assert run(list(arguments)) == 0
        return capsys.readouterr()

    command("train", "year.csv", "-a", "item-knn", "-o", "shop.model")
    assert "out of date" not in command("update", "shop.model", "first.csv", "-o", "shop.model").err
    al.forget("shop.model", sales(0, 365)["user"][0])
    assert "out of date" in command("update", "shop.model", "second.csv", "-o", "shop.model").err
    assert "out of date" in command("inspect", "shop.model").err
    card = json.loads(command("inspect", "shop.model", "--format", "json").out)
    assert card["stale"] == al.load("shop.model").stale
    assert al.retrain("shop.model").stale is None
    assert al.load("shop.model").stale is None
    assert al.rollback("shop.model").stale
