"""The public contract suite, on every algorithm and on an algorithm of one's own."""

import numpy as np
import pytest

import alsoliked as al
from alsoliked.algorithms import registry
from alsoliked.testing import CHECKS, SAMPLES, Case, check_algorithm
from alsoliked.testing.samples import catalogue, events, ratings


@pytest.mark.parametrize("sample", SAMPLES)
def test_every_rule_holds(spec, sample, few_slices):
    case = Case(spec, sample)
    if not case.is_suited:
        with pytest.raises(al.AlsoLikedError, match="needs"):
            case.fit(case.rows)
        return
    for check in CHECKS:
        check(case)


class Together(al.Algorithm):
    """Items that the same people liked, less a constant, so that most scores are negative."""

    offset: float = 0.0

    def learn(self, data):
        weights = al.weight_matrix(data)
        return {"together": (weights.T @ weights).toarray()}

    def scorer(self, state, data):
        return TogetherScorer(data, state["together"], self.offset)


class TogetherScorer(al.Scorer):
    min_score = -np.inf

    def __init__(self, data, together, offset):
        super().__init__(data)
        self.together, self.offset = together, offset

    def scores(self, histories):
        return al.weight_matrix(self.data, histories)[:, : len(self.together)] @ self.together - self.offset

    def contributions(self, history, items):
        own = history.table.indices[history.table.indices < len(self.together)]
        weights = al.weight_matrix(self.data, history).toarray()[0, own]
        return [
            al.Contributions("item", own, self.together[np.ix_(items, own)] * weights, "often goes with {}"),
            al.Contributions.described(
                [f"cause {item}" for item in items], np.full(len(items), -self.offset)
            ),
        ]


@pytest.fixture
def register(monkeypatch):
    for name in [*registry.names(), "blend"]:
        registry.find(name)
    monkeypatch.setattr(registry, "_classes", dict(registry._classes))
    al.register(Together)
    return al.register


def test_an_algorithm_of_ones_own_with_negative_scores_passes(register):
    check_algorithm("together:offset=500")


def test_the_suite_names_the_rules_that_a_careless_algorithm_breaks(register):
    class CarelessScorer(TogetherScorer):
        def scores(self, histories):
            seen = al.weight_matrix(self.data, histories, "binary")[:, : len(self.together)]
            return seen @ self.together + len(histories)

    @register
    class Careless(Together):
        def learn(self, data):
            seen = al.weight_matrix(data, weighting="binary")
            noise = np.random.default_rng().random(data.n_items)
            return {"together": (seen.T @ seen).toarray() + noise, "tastes": seen.toarray()}

        def scorer(self, state, data):
            return CarelessScorer(data, state["together"], 0)

    with pytest.raises(AssertionError) as failure:
        check_algorithm(Careless)
    for rule in ("a_batch_holds", "a_dislike", "given_more_weight", "threads_and_row_order", "['tastes']"):
        assert rule in str(failure.value)


def test_phrases_are_shown_as_they_are_even_in_a_blend(register, tmp_path, capfd):
    from alsoliked.cli import run

    model = al.fit(ratings(), "together:offset=-1000+ease:max_items=9@0.001", items=catalogue())
    records = model.recommend(history=[3], n=2, explain=True)
    cause = f"cause {model.data.items.position(records[1].item)}"
    assert [reason.phrase for reason in records[1].reasons[:2]] == [cause, "often goes with Made-up Film 3"]
    assert f"{cause}; often goes with Made-up Film 3" in repr(records)
    model.save(tmp_path / "model")
    assert run(["recommend", str(tmp_path / "model"), "--like", "3", "-n", "2", "--explain"]) == 0
    assert cause in capfd.readouterr().out


def test_scores_of_nan_do_not_poison_a_blend_and_are_not_written_to(register):
    stored = np.float32([[np.nan, np.inf, 3, 4]])

    class FixedScorer(al.Scorer):
        def scores(self, histories):
            return stored

    @register
    class Fixed(al.Algorithm):
        def scorer(self, state, data):
            return FixedScorer(data)

    blend, alone = (al.fit(ratings(), spec) for spec in ("ease+fixed", "ease@1+ease@1e-6"))
    items = [blend.data.items[position] for position in range(6)]
    added = blend.score(history=[40], items=items)["score"] - alone.score(history=[40], items=items)["score"]
    chosen = alone.score(history=[40], items=items)["source"] == "model"
    assert chosen.any()
    assert added.filter(chosen).to_numpy() == pytest.approx(
        np.array([0, 0, 0.6, 0.8, 0, 0])[chosen], abs=1e-4
    )
    assert stored[0, 2:].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("learnt", "scores", "words"),
    [
        ({"weights": [1.0]}, None, "'weights' is not one"),
        (None, None, "not NoneType"),
        ({}, np.zeros((1, 999)), r"shape \(1, 48\), or one with fewer columns, not \(1, 999\)"),
    ],
)
def test_a_mistake_in_an_algorithm_is_named(learnt, scores, words):
    class WrongScorer(al.Scorer):
        def scores(self, histories):
            return scores

    class Wrong(al.Algorithm):
        def learn(self, data):
            return learnt

        def scorer(self, state, data):
            return WrongScorer(data)

    with pytest.raises(al.AlsoLikedError, match=words):
        al.fit(ratings(), Wrong()).recommend(1)


def test_auto_cannot_tune_the_event_weights_away(few_slices):
    data = al.read(events(), event_weights="view=1,buy=50")
    assert al.EASE.search_space(data)["weighting"] == ("log", "raw")
    assert "binary" not in str(al.fit(data, "auto:effort=0.3").notes["leaderboard"])


def test_buy_again_lists_a_users_own_items_by_default():
    best = al.fit(events(), "buy-again").recommend(0, 3)
    assert {record.item for record in best} <= set(events().filter(user=0)["item"])
