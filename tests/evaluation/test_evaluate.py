"""`evaluate` from end to end."""

import json
import logging
from math import log2

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

import alsoliked as al
from alsoliked.data.splits.choosing import choose_split
from alsoliked.evaluation import cross_validation

DAY = 86_400


def by_name(report):
    return {row["algorithm"]: row for row in report.rows}


def timeless(report):
    return report.to_frame().drop(pl.selectors.ends_with("_seconds")).rows()


@pytest.mark.parametrize("filters", [{}, {"min_ratings": 20, "exclude": [1, 2]}, {"only": [1, 2, 3]}])
def test_the_figures_are_those_of_recommend_and_predict(halves, filters):
    train, test = halves
    row = by_name(al.evaluate(train, "Item-KNN: k=5", test=test, n=5, **filters))["Item-KNN: k=5"]
    model, found, listed = al.fit(train, "item-knn:k=5", **filters), [], []
    for (user,), liked in test.filter(pl.col("rating") >= 4, pl.col("user") != "person-7").group_by("user"):
        records = model.recommend(user, 5)
        gain = sum(1 / log2(place + 2) for place, r in enumerate(records) if r.item in liked["item"])
        hits = sum(record.item in liked["item"] for record in records)
        found.append(
            (gain / sum(1 / log2(at + 2) for at in range(min(5, len(liked)))), hits / len(liked), hits / 5)
        )
        listed += records
    assert [row["ndcg"], row["recall"], row["precision"]] == pytest.approx(np.mean(found, axis=0))
    assert row["users"] == len(found)
    users_of = dict(train["item"].value_counts().rows())
    assert row["coverage"] == pytest.approx(len({record.item for record in listed}) / len(users_of))
    assert row["novelty"] == pytest.approx(np.mean([log2(119 / users_of[record.item]) for record in listed]))
    assert row["list_fallback"] == pytest.approx(np.mean([record.source == "popular" for record in listed]))
    predicted = model.predict_many(test["user", "item"])
    assert row["rmse"] == pytest.approx(root_mean_squared_error(test["rating"], predicted["prediction"]))
    assert row["mae"] == pytest.approx(mean_absolute_error(test["rating"], predicted["prediction"]))
    assert row["rating_fallback"] == pytest.approx((predicted["source"] == "baseline").mean())


@pytest.fixture
def fitted(monkeypatch):
    """Run `evaluate`, and give all that each model of its first fold holds."""

    def run(data, **options):
        models, real = [], cross_validation.JudgedModel

        def watched(model):
            arrays = (
                model.contents.state
                | vars(model.engine.stats)
                | {"allowed": model.engine.selection().allowed}
            )
            held = {name: array.tobytes() for name, array in arrays.items() if name != "clock"}
            models.append((model.spec, model.data.scale, model.data.to_event_frame().rows(), held))
            return real(model)

        with monkeypatch.context() as patch:
            patch.setattr(cross_validation, "JudgedModel", watched)
            report = al.evaluate(
                data, ["rp3beta:half_life=9d"], min_ratings=18, active_within="9d", **options
            )
        return models[: len(report)], timeless(report)

    return run


@pytest.mark.parametrize("kind", ["time", "last", "random", "kfold"])
@pytest.mark.parametrize("source", ["ratings", "purchases"])
def test_changing_the_test_rows_cannot_change_the_models(request, fitted, source, kind):
    rows = request.getfixturevalue(source)
    value, periods = rows.columns[2], {"test_period": "20d", "folds": 1} if kind == "time" else {}
    options = {"split": kind} | periods
    fold = next(choose_split(al.read(rows), kind, **periods).folds(al.read(rows)))
    held = pl.struct("user", "item").is_in(fold.test.select(pl.struct("user", "item")).to_series().implode())
    if kind == "time":
        held = pl.col("time") > rows["time"].max() - 20 * DAY
    changes = {value: 11 - 2 * pl.col(value)}  # off the old scale, too
    changes |= {"item": pl.col("item") % 2 + 500} if kind == "time" else {"time": pl.col("time") + 300 * DAY}
    changed = rows.with_columns(
        **{name: pl.when(held).then(new).otherwise(name) for name, new in changes.items()}
    )
    (models, results), (other_models, other_results) = fitted(rows, **options), fitted(changed, **options)
    assert len(models) == 3 and models == other_models
    # Implicit values do not decide what is relevant, so only those results may stay as they were.
    assert results != other_results or (source == "purchases" and kind != "time")


def test_changing_the_test_file_cannot_change_the_models(fitted, halves):
    train, test = halves
    changed = test.with_columns(pl.col("rating") + 0.5, pl.col("item") + 1, pl.col("time") + 999 * DAY)
    (models, results), (other_models, other_results) = fitted(train, test=test), fitted(train, test=changed)
    assert models == other_models and results != other_results


def test_the_usual_set_has_the_baselines_and_a_clear_winner(ratings):
    report = al.evaluate(ratings)
    rows = by_name(report)
    assert {"popular", "ease", "ials", "als", "bias"} < rows.keys()
    assert sum(name.startswith("popular:half_life=") for name in rows) == 1
    assert rows["ease"]["rmse"] is None and rows["als"]["rmse"] < rows["bias"]["rmse"]
    best, baseline = report.rows[0], rows[report.rows[0]["lead_over"]]
    assert baseline["ndcg"] == max(row["ndcg"] for row in report if row["is_baseline"])
    assert 0 < best["lead_low"] < best["lead"] == best["ndcg"] - baseline["ndcg"] < best["lead_high"]
    assert report.verdict.startswith(f"{best['algorithm']} makes the best lists")
    assert all(name in repr(report) for name in rows)


def test_row_order_and_threads_change_nothing(ratings):
    first = al.evaluate(ratings, ["rp3beta", al.Bias()], split="kfold", seed=4, threads=1)
    assert timeless(first) == timeless(
        al.evaluate(ratings.reverse(), ["rp3beta", "bias"], split="kfold", seed=4)
    )


def test_the_verdict_is_plain_about_a_tie_a_small_lead_and_few_users(ratings):
    assert al.evaluate(ratings, "buy-again").verdict.startswith("Only baselines")
    assert al.evaluate(ratings, "rp3beta", only=[1]).verdict.startswith("Nothing beats the popular baseline")
    # One lucky user, and 40 whom nothing could please.
    lucky = ("person-1", al.fit(ratings, "rp3beta").recommend("person-1")[0].item, 5)
    test = [lucky, *((f"person-{user}", 999, 5) for user in range(2, 42))]
    assert "within its margin of error" in al.evaluate(ratings, "rp3beta", test=test).verdict
    assert "5 users cannot settle it" in al.evaluate(ratings, "rp3beta", split="last", max_users=5).verdict


def test_buy_again_joins_under_include_seen(purchases):
    rows = by_name(al.evaluate(purchases, "popular", include_seen=True))
    assert len(rows) == 3 and rows["buy-again"]["ndcg"] > 2 * rows["popular"]["ndcg"]
    assert "always a miss" in " ".join(
        al.evaluate(purchases, "popular", include_seen=True, split="last").notes
    )


def test_the_notes_count_who_and_what_is_left_out(caplog):
    train = [("a", "x", 5), ("b", "x", 4), ("b", "y", 2), ("c", "z", 1)]
    test = [("a", "y", 5), ("a", "z", 4), ("a", "new", 4), ("b", "x", 5), ("c", "x", 0.5), ("d", "x", 5)]
    with caplog.at_level(logging.WARNING):
        notes = " ".join(al.evaluate(train, "bias", test=test, exclude=["z", "absent"]).notes)
    assert "1 user not in the training data; 2 users with nothing relevant" in notes
    assert "1 held-out pair that training also has" in notes
    assert "1 missing from training and 1 removed by the filters" in notes
    assert "Predicted: 5 held-out ratings" in notes
    assert caplog.text.count("need not be excluded") == 1


def test_ratings_are_judged_though_nothing_is_liked(halves):
    report = al.evaluate(halves[0], "bias", test=halves[1].filter(pl.col("rating") < 4))
    assert report.rows[0]["ndcg"] is None and report.rows[0]["rmse"] > 0
    assert "could not be judged" in repr(report) and "RMSE" in report.to_html()


def test_a_failure_is_skipped_in_the_usual_set_and_an_error_when_named(purchases, monkeypatch):
    def refuse(*_):
        raise al.AlsoLikedError("too large")

    monkeypatch.setattr(al.EASE, "learn", refuse)
    report = al.evaluate(purchases, split="last")
    assert "ease" not in by_name(report) and "Skipped ease: too large." in report.notes
    with pytest.raises(al.AlsoLikedError, match="too large"):
        al.evaluate(purchases, "ease")
    with pytest.raises(al.AlsoLikedError, match="als needs ratings"):  # before ease is fitted
        al.evaluate(purchases, ["ease", "als"])


def test_auto_reports_its_choice(ratings):
    row = by_name(al.evaluate(ratings, "auto:effort=0.1", split="last"))["auto:effort=0.1"]
    assert row["lead"] > 0 and not row["spec"].startswith("auto")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "tiem"}, "did you mean time"),
        ({"split": "time", "time_col": "none"}, "needs times"),
        ({"split": "last", "time_col": "none"}, "needs times"),
        ({"split": "kfold", "folds": 1}, "2 or more"),
        ({"split": "random", "folds": 3}, "makes one fold"),
        ({"split": "last", "test_period": "3d"}, 'is for split="time"'),
        ({"test_period": "soon"}, "span of time"),
        ({"test_period": "1y"}, "data that covers 99.8 days"),
        ({"test": [("a", 1, 5)], "split": "last"}, "leave out split="),
        ({"test": [("stranger", 1, 5)]}, "same ids"),
        ({"test": [("person-1", 999, 1700)]}, "1700"),
        ({"liked_at": 6}, "no rating from 1 to 5"),
        ({"liked_at": float("nan")}, "must be a number"),
        ({"n": 0}, "n must be"),
        ({"report": "ratings.csv"}, "must end in .html"),
        ({"report": "no/such/folder/out.html"}, "folder that exists"),
        ({"min_rating": 3}, "min_ratings"),
    ],
)
def test_mistakes_are_named(ratings, options, message):
    with pytest.raises(al.AlsoLikedError, match=message):
        al.evaluate(ratings, "popular", **options)


def test_too_little_to_test_on_is_an_error(ratings):
    with pytest.raises(al.AlsoLikedError, match="nothing to evaluate on"):
        al.evaluate([("a", "x", 5)])
    with pytest.raises(al.AlsoLikedError, match="also in the training data"):
        al.evaluate(ratings, test=ratings)


def test_the_rows_can_be_saved(ratings, tmp_path):
    report = al.evaluate(ratings, "bias")
    report.save(tmp_path / "rows.json")
    assert json.loads((tmp_path / "rows.json").read_text()) == report.rows
