"""One function for each rule. Each takes a `Case`, and raises AssertionError if the rule is broken."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.api import fit, read
from alsoliked.errors import AlsoLikedError
from alsoliked.machine import use_threads
from alsoliked.model.fitting import Spec, parse_spec
from alsoliked.model.history_entries import entries_in
from alsoliked.model.model import Model, load_as_saved
from alsoliked.model.results.records import Recommendation
from alsoliked.testing.samples import N_GROUPS, N_ITEMS, N_USERS, PERIOD, SAMPLES, START, catalogue

# The checks ask for the lists of two known users, a history, and an unknown user.
_QUESTIONS: list[dict[str, Any]] = [{"user": 0}, {"user": 17}, {"history": [1, 4]}, {"user": "nobody"}]


class Case:
    """An algorithm on one of the `SAMPLES`. Its model is fitted once, and shared by the checks."""

    def __init__(self, algorithm: Spec, sample: str) -> None:
        self.algorithm, self.sample = parse_spec(algorithm), sample
        self.rows, self.options = SAMPLES[sample]()

    @cached_property
    def is_suited(self) -> bool:
        """Whether the sample has what the algorithm says that it needs."""
        data = read(self.rows, items=catalogue(), **self.options)
        try:
            if isinstance(self.algorithm, Algorithm):
                self.algorithm.resolved(data)
        except AlsoLikedError:
            return False
        return True

    @cached_property
    def model(self) -> Model:
        return self.fit(self.rows)

    def fit(self, rows: pl.DataFrame, **options: Any) -> Model:
        """Fit the algorithm to `rows`, with the sample's options and any `options` that override them."""
        options = {"items": catalogue(), "include_seen": False, **self.options, **options}
        return fit(rows, self.algorithm, **options)

    @property
    def goals(self) -> pl.DataFrame:
        """The rows that take their item off the user's lists, which a mere view does not."""
        return self.rows.filter(event="buy") if "event" in self.rows.columns else self.rows

    def seen_by(self, user: int) -> set[int]:
        return set(self.goals.filter(user=user)["item"])


CHECKS: list[Callable[[Case], None]] = []


def _check(function: Callable[[Case], None]) -> Callable[[Case], None]:
    CHECKS.append(function)
    return function


@_check
def users_see_their_own_ids(case: Case) -> None:
    def renamed(frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
        return frame.with_columns(pl.col(*columns).cast(pl.String).str.zfill(3))

    model = case.fit(renamed(case.rows, "user", "item"), items=renamed(catalogue(), "item"))
    expected = {f"{item:03}" for item in set(range(N_ITEMS)) - case.seen_by(7)}
    _require(set(_items(model.recommend("007", N_ITEMS))) == expected, "a full list is not the unseen ids")
    _require(not _chosen(model.recommend("7")), "the users '007' and '7' were taken for one")


@_check
def zero_is_a_rating(case: Case) -> None:
    if case.model.data.scale:
        rows = case.rows.with_columns(rating=(pl.col("rating") - 1) * 25)
        lists = case.fit(rows, scale=(0, 100)).recommend_all(N_ITEMS)
        _require(lists.join(rows, on=["user", "item"]).is_empty(), "an item rated 0 was taken for unseen")
        _require(lists["score"].is_finite().all(), "a score is not finite on a scale of 0 to 100")


@_check
def the_model_chooses_items(case: Case) -> None:
    lists = case.model.recommend_all(1, include_seen=True)
    _require((lists["source"] == "model").sum() > N_USERS / 2, "most lists are the fallback; see min_score")


@_check
def a_full_list_is_sorted_and_holds_each_unseen_item_once(case: Case) -> None:
    for user in (0, 4):
        records = case.model.recommend(user, 1000)
        expected = sorted(set(range(N_ITEMS)) - case.seen_by(user))
        _require(sorted(_items(records)) == expected, "an item is missing, repeated or already seen")
        scores = np.array([record.score for record in records])
        _require(np.isfinite(scores).all(), "a score is not finite")
        _require((np.diff(scores) <= 0).all(), "scores rise down the list")


@_check
def a_short_list_is_a_prefix_of_a_long_one(case: Case) -> None:
    model = case.model
    for question in _QUESTIONS:
        _require(model.recommend(**question, n=3) == model.recommend(**question)[:3], "top-3 differs")
    _require(model.similar_items(0, 3) == model.similar_items(0)[:3], "the first three neighbours differ")


@_check
def a_batch_holds_the_single_lists(case: Case) -> None:
    everyone, some = case.model.recommend_all(5), case.model.recommend_all(5, users=[17, N_USERS, 0])
    for lists, user in ((everyone, 0), (everyone, N_USERS - 1), (some, 17), (some, N_USERS)):
        batch = [
            Recommendation(*row) for row in lists.filter(user=user)["item", "score", "title", "source"].rows()
        ]
        _require(_are_close(batch, case.model.recommend(user, 5)), "a list depends on the rest of its batch")


@_check
def filters_remove_items_and_change_no_score(case: Case) -> None:
    filters: list[tuple[dict[str, Any], Callable[[Any], bool]]] = [
        ({"exclude": [3, "Made-up Film 6"]}, lambda item: item not in (3, 6)),
        ({"only": range(40, N_ITEMS)}, lambda item: item >= 40),
        ({"where": "genres=War"}, lambda item: item % N_GROUPS == 1),
    ]
    for question in _QUESTIONS:
        whole = case.model.recommend(**question, n=N_ITEMS)
        for given, passes in filters:
            expected = [record for record in whole if passes(record.item)][:6]
            _require(
                case.model.recommend(**question, **given, n=6) == expected, f"the list under {given} differs"
            )
        own = case.model.recommend(**question, n=N_ITEMS, no_fallback=True)
        _require(own == _chosen(whole), "no_fallback changes the model's own entries")


@_check
def score_gives_the_scores_of_a_list(case: Case) -> None:
    for question in _QUESTIONS:
        records = case.model.recommend(**question, n=N_ITEMS, include_seen=True)[::-5]
        expected = [(record.item, record.score, record.source) for record in records]
        _require(case.model.score(items=_items(records), **question).rows() == expected, "the scores differ")


@_check
def the_fallback_scores_below_every_chosen_row_of_any_user(case: Case) -> None:
    lists = case.model.recommend_all(N_ITEMS, users=range(N_USERS + 1), include_seen=True)
    is_chosen = lists.sort("score", "source", descending=True)["source"] == "model"
    _require(is_chosen.is_sorted(descending=True), "a fallback row scores as high as a chosen one")
    _require(lists["score"].is_finite().all(), "a score is not finite")


@_check
def a_dislike_does_not_promote_its_neighbours(case: Case) -> None:
    if case.model.data.scale and not case.model.algorithm.is_baseline:
        liked, others = dict.fromkeys([0, 3, 6], 5), [1, 4, 7]
        places = [
            _mean_place(case.model, liked | dict.fromkeys(others, rating), group=1) for rating in (1, 5)
        ]
        _require(places[0] > places[1], "items rank as high after a dislike of their group as after a like")


@_check
def an_event_that_was_given_more_weight_counts_more(case: Case) -> None:
    if weights := case.options.get("event_weights"):
        swapped = dict(zip(weights, reversed(weights.values()), strict=True))
        lists = [
            model.recommend_all(include_seen=True)
            for model in (case.model, case.fit(case.rows, event_weights=swapped))
        ]
        _require(not lists[0].equals(lists[1]), "swapping the event weights changes no list")
    if weights and not case.model.algorithm.is_baseline:
        places = []
        for kinds in (("buy", "view"), ("view", "buy")):
            history = [(item, None, START + PERIOD, kinds[item % N_GROUPS]) for item in (0, 1, 3, 4, 6, 7)]
            places.append(_mean_place(case.model, history, group=0))
        _require(places[0] < places[1], "purchases promote their group no more than views do")


@_check
def reasons_add_up_to_the_score(case: Case) -> None:
    for question in _QUESTIONS:
        records = case.model.recommend(**question, n=N_ITEMS, explain=True, include_seen=True)
        for record in records:
            amounts = [reason.contribution for reason in record.reasons]
            error, size = abs(sum(amounts) - record.score), sum(map(abs, amounts))
            _require(amounts and error <= 1e-4 * size, f"the reasons of item {record.item} do not add up")
        for record in (records[0], records[2], records[-1]):
            alone = case.model.explain(item=record.item, **question)
            _require(alone.score == record.score, "explain gives another score than the list")
            together = {reason.text: reason.contribution for reason in record.reasons}
            tolerance = 1e-4 * sum(map(abs, together.values()))
            for text, amount in {reason.text: reason.contribution for reason in alone}.items():
                _require(abs(amount - together.get(text, 0)) <= tolerance, "a reason depends on the list")


@_check
def threads_and_row_order_change_nothing(case: Case) -> None:
    rows = case.rows if case.options.get("ordered") else case.rows.sample(fraction=1, shuffle=True, seed=1)
    expected = case.model.recommend_all()
    for threads in (1, 3):
        with use_threads(threads):
            _require(case.fit(rows).recommend_all().equals(expected), "a second fit gives other lists")


@_check
def a_saved_model_answers_alike(case: Case) -> None:
    with TemporaryDirectory() as folder:
        case.model.save(path := Path(folder) / "model")
        loaded = load_as_saved(path)
    _require(loaded.algorithm == case.model.algorithm, "it loads as another algorithm")
    for question in _QUESTIONS:
        found, expected = (model.recommend(**question, explain=True) for model in (loaded, case.model))
        _require(found == expected, "the loaded model gives another list")


@_check
def an_update_gives_the_list_of_the_same_history(case: Case) -> None:
    rows = case.rows.filter(user=5).with_columns(user=pl.lit(N_USERS, pl.Int64))
    updated = case.model.update(rows, **case.options)
    history = [
        (row["item"], row.get("rating"), row.get("time"), row.get("event"))
        for row in rows.iter_rows(named=True)
    ]
    if not case.model.algorithm.needs_all_histories:  # or the stored user would be the history's neighbour
        found, expected = updated.recommend(N_USERS), updated.recommend(history=history)
        _require(_are_close(found, expected), "the stored user's list differs from their history's")


@_check
def an_update_may_bring_new_users_and_items(case: Case) -> None:
    rows = case.goals.head(4).with_columns(
        user=pl.Series([3, 500, 500, 501]), item=pl.Series([99, 99, 0, 99])
    )
    updated = case.model.update(rows, **case.options)
    for user in (3, 500, 501):
        items = _items(updated.recommend(user, 100, explain=True))
        _require(items and 99 not in items, "the new item does not count as seen")
    _require(99 in _items(updated.recommend(4, 100)), "the new item is in no list")


@_check
def state_with_a_row_for_each_user_is_declared(case: Case) -> None:
    state = case.model.contents.state
    per_user = {name for name, array in state.items() if array.shape[:1] == (N_USERS,)}
    declared = set(case.model.algorithm.user_state_keys()) & state.keys()
    _require(per_user == declared, f"per_user_state should name {sorted(per_user)}, so that forget works")


def _require(condition: object, message: str) -> None:
    if not condition:  # not `assert`, which python -O skips
        raise AssertionError(message)


def _items(records: Sequence[Recommendation]) -> list[Any]:
    return [record.item for record in records]


def _chosen(records: Sequence[Recommendation]) -> list[Recommendation]:
    """The entries that the algorithm chose itself, without those that the fallback added."""
    return [record for record in records if record.source == "model"]


def _are_close(found: Sequence[Recommendation], expected: Sequence[Recommendation]) -> bool:
    """Whether two lists have the same scores but for rounding, which may reorder entries that nearly tie."""
    scores = [[record.score for record in records] for records in (found, expected)]
    return len(found) == len(expected) and np.allclose(scores[0], scores[1], rtol=1e-3, atol=1e-6)


def _mean_place(model: Model, history: Any, group: int) -> float:
    """Where the unseen items of a group stand, on average, in the full list for a history."""
    seen = [entry[0] for entry in entries_in(history)]
    items = np.array(_items(model.recommend(history=history, n=N_ITEMS, exclude=seen)))
    return float(np.flatnonzero(items % N_GROUPS == group).mean())
