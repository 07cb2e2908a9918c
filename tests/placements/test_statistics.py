"""The statistics of experiments and their verdicts, on made-up users."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from alsoliked.placements.results.records import Lift
from alsoliked.placements.statistics.comparing import Sample, compare_arms, compare_interleaved, compare_sums
from alsoliked.placements.statistics.split import Split
from alsoliked.placements.statistics.verdict import verdict_of
from benchmarks import experiments
from benchmarks.traffic import Shop, Traffic
from tests.reference import experiments as reference

pytestmark = pytest.mark.filterwarnings("error")
HALVES = {"A": 0.5, "B": 0.5}


def converted(*arms):
    """Compares arms of equal shares, each given as its users and how many of them ordered once."""
    names = "ABCD"[: len(arms)]
    samples = [Sample(users, np.ones(buyers), np.zeros(buyers)) for users, buyers in arms]
    return compare_arms(dict(zip(names, samples, strict=True)), dict.fromkeys(names, 1 / len(arms)))


def verdict(comparison, metric="orders", days=7, has_ended=False):
    return verdict_of(comparison, metric, days, has_ended=has_ended)


def assert_ends(lift, expected):
    assert (1 + lift["low"], 1 + lift["high"]) == pytest.approx(np.add(1, expected), rel=0.01)


@pytest.mark.parametrize("sizes", [(900, 900), (2000, 400), (500, 800, 700)])
def test_intervals_equal_the_reference_that_is_given_every_user(sizes):
    rng, users, samples = np.random.default_rng(1), [], {}
    for name, size in zip("ABC", sizes, strict=False):
        rate = rng.exponential(0.4 + 0.2 * len(users), size)
        earlier, outcomes = rng.poisson(3 * rate) * 30.0, rng.poisson(rate) * rng.lognormal(3, 0.5, size)
        users.append((earlier, outcomes))
        is_given = earlier + outcomes > 0
        samples[name] = Sample(size, outcomes[is_given], earlier[is_given])
    lifts = compare_arms(samples, {name: each.size / sum(sizes) for name, each in samples.items()}).lifts
    assert lifts["A"] is None
    assert_ends(lifts["B"], reference.lift_apart(*users[:2], 0.05 / (len(sizes) - 1)))


def test_interleaved_intervals_equal_the_reference():
    rng = np.random.default_rng(2)
    rate = rng.exponential(0.5, 800)
    first, second = rng.poisson(rate).astype(float), rng.poisson(1.6 * rate).astype(float)
    is_given = first + second > 0
    comparison = compare_interleaved(("old", "new"), 800, first[is_given], second[is_given])
    assert_ends(comparison.lifts["new"], reference.lift_paired(first, second))
    found = verdict(comparison, "clicks")
    assert (found["winner"], found["split_p"]) == ("new", None)
    assert found["summary"].endswith("more clicks than old when both share a list.")
    assert "not how much more the shop would sell" in found["details"][-1]


@pytest.mark.parametrize(
    ("arms", "winner"),
    [
        ([(100, 5), (100, 25)], "B"),
        ([(200, 0), (200, 20)], "B"),
        ([(200, 20), (200, 0)], "A"),
        ([(900, 40), (900, 100), (900, 110)], "C"),
        ([(900, 0), (900, 60), (900, 40)], "B"),
        ([(900, 120), (900, 40), (900, 50)], "A"),
        ([(900, 120), (900, 40), (900, 110)], None),
        ([(1000, 50), (1000, 60)], None),
        ([(3, 0), (3, 3)], None),
    ],
)
def test_an_obvious_effect_wins_early_and_no_other_does(arms, winner):
    assert converted(*arms).winner == winner


def test_an_arm_that_is_ahead_of_an_empty_control_has_a_positive_estimate():
    lift = converted((200, 0), (200, 15)).lifts["B"]
    assert lift["low"] < 0 < lift["estimate"] and lift["high"] is None


@pytest.mark.parametrize("whale_is_in", ["A", "B"])
def test_a_whale_in_a_small_or_a_large_arm_decides_nothing(whale_is_in):
    samples = {
        "A": Sample(9000, np.full(450, 30.0), np.zeros(450)),
        "B": Sample(1000, np.full(50, 30.0), np.zeros(50)),
    }
    samples[whale_is_in].outcomes[0] = 1e6
    assert compare_arms(samples, {"A": 0.9, "B": 0.1}).winner is None


def test_a_wrong_split_withholds_the_winner_and_says_why():
    found = verdict(converted((420, 20), (180, 60)))
    assert (found["status"], found["winner"], found["days_to_verdict"]) == ("withheld", None, None)
    assert found["details"][0] == "A should have 50.0% of the visitors, and has 70.0% (420 of 600)."


def test_the_split_has_the_plain_p_value_but_bears_peeking():
    split = Split({"A": 44_700, "B": 45_489}, HALVES)
    assert split.p_value() == pytest.approx(stats.chisquare([44_700, 45_489]).pvalue)
    assert not split.is_off()
    walks = np.random.default_rng(3).binomial(50, 0.1, (100, 100)).cumsum(axis=1).tolist()
    splits = [
        Split({"A": 50 * look - few, "B": few}, {"A": 0.9, "B": 0.1})
        for walk in walks
        for look, few in enumerate(walk, 1)
    ]
    assert not any(split.is_off() for split in splits)
    assert min(split.p_value() for split in splits) < 0.01


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (0.049, 0.181, "brings 4% to 19% more revenue"),
        (0.00049, 0.181, "brings 0.04% to 19% more revenue"),
        (0.3, None, "brings at least 30% more revenue"),
        (-0.181, -0.049, "brings 4% to 19% less revenue"),
        (-0.049, 0.181, "could bring anything from 5% less to 19% more revenue"),
        (-0.2, None, "could bring anything from 20% less to far more revenue"),
    ],
)
def test_an_interval_is_put_in_words_and_rounded_outwards(low, high, words):
    lifts = {"A": None, "B": Lift(estimate=low, low=low, high=high)}
    found = verdict(converted((100, 5), (100, 5))._replace(lifts=lifts), "revenue")
    assert found["details"][0] == f"B {words} for each visitor than A."


def test_the_summary_says_who_wins():
    assert verdict(converted((100, 5), (100, 25)))["summary"].startswith("B brings at least 18% more orders")
    assert verdict(converted((200, 20), (200, 0)))["summary"].startswith("A wins: B brings 33% to 100% fewer")
    found = verdict(converted((900, 120), (900, 40), (900, 50)))
    assert found["summary"] == "A wins: every other arm brings fewer orders."
    found = verdict(converted((900, 40), (900, 100), (900, 110), (900, 41)))
    assert found["summary"].startswith("C brings")
    assert found["details"][-1] == "C cannot be told from B, which may be as good or better."


@pytest.mark.parametrize("buyers", [(500, 560), (560, 500), (500, 560, 530), (560, 400, 500)])
def test_the_verdict_comes_on_the_day_foreseen_if_the_means_stay(buyers):
    growth = 1 + verdict(converted(*((10_000, each) for each in buyers)))["days_to_verdict"] / 7
    for factor in (0.95 * growth, 1.05 * growth):
        later = converted(*((round(10_000 * factor), round(each * factor)) for each in buyers))
        assert (later.winner is not None) == (factor > growth)


def test_no_day_is_promised_for_level_arms_or_an_ended_experiment():
    level = verdict(converted((1000, 50), (1000, 50)))
    assert level["days_to_verdict"] is None and "over a year" in level["details"][-1]
    ended = verdict(converted((1000, 50), (1000, 60)), has_ended=True)
    assert ended["days_to_verdict"] is None and ended["summary"].startswith("It ended with no winner")
    assert len(ended["details"]) == 1


def test_a_young_experiment_says_that_anything_may_be_hidden():
    found = verdict(converted((100, 0), (100, 2)))
    assert found["days_to_verdict"] is None
    assert found["details"] == [
        "Even a very large difference could still be hidden.",
        "It is too early to say how long a verdict will take.",
    ]
    assert verdict(converted((100, 4), (100, 9)))["days_to_verdict"] > 7


FIGURES = st.sampled_from([0, 0, 1, 1, 0.1, 25, -25, 1e9, 1e300, 1e-300])
USERS = st.tuples(
    st.sampled_from([0, 1, 50]), st.lists(st.tuples(FIGURES, FIGURES, st.sampled_from([1, 40])), max_size=3)
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(USERS, min_size=2, max_size=3), st.sampled_from([0, 7]))
def test_any_figures_give_a_finite_verdict_with_ordered_intervals(arms, days):
    samples = {}
    for name, (idle, kinds) in zip("ABC", arms, strict=False):
        rows = np.array([kind[:2] for kind in kinds for _ in range(kind[2])], float).reshape(-1, 2)
        samples[name] = Sample(idle + len(rows), *rows.T)
    shares = dict.fromkeys(samples, 1 / len(samples))
    for comparison in (compare_arms(samples, shares), compare_interleaved(("A", "B"), *samples["A"])):
        json.dumps([comparison.lifts, verdict(comparison, days=days)], allow_nan=False)
        for lift in filter(None, comparison.lifts.values()):
            assert -1 <= lift["low"] <= lift["estimate"]
            assert lift["high"] is None or lift["estimate"] <= lift["high"]


def test_the_simulations_running_sums_are_those_of_their_users():
    traffic = Traffic(Shop(values="lognormal", repeats=5, lift=0.5), np.random.default_rng(4))
    outcomes = np.bincount(traffic.buyer, traffic.value * (traffic.look <= 120), traffic.shop.users)
    arms = {name: (traffic.arm == arm) & (traffic.entry <= 120) for arm, name in enumerate("AB")}
    samples = {name: Sample(own.sum(), outcomes[own], traffic.earlier[own]) for name, own in arms.items()}
    from_sums = compare_sums(list(traffic.looks())[120], HALVES)
    assert from_sums.lifts["B"] == pytest.approx(compare_arms(samples, HALVES).lifts["B"])


def test_constant_peeking_rarely_finds_a_winner_among_equal_arms():
    shops = [replace(shop, users=shop.users // 5) for shop in experiments.EQUAL_ARMS.values()]
    runs = [run for shop in shops for run in experiments.simulate(shop, 10)]
    assert np.mean([run.first_winner is not None for run in runs]) <= 0.05


def test_a_real_difference_is_covered_at_every_look_and_found_sooner_with_cuped():
    shop = Shop(rate=0.2, repeats=10, lift=0.3, users=4000)
    runs = experiments.simulate(shop, 60)
    assert np.mean([run.always_covered for run in runs]) >= 0.95
    assert {run.first_winner for run in runs} == {"B"}
    plain = experiments.simulate(shop, 60, experiments.looks_without_cuped)
    assert np.median([run.looks_to_verdict for run in runs]) < np.median(plain)


def test_interleaving_needs_fewer_users_where_the_lists_share_their_top():
    shared = list(range(4))
    first, second = [[*shared, *range(10, 16)]] * 3, [[*shared, *range(20, 26)]] * 3
    wanted = [{0, 1, 20}, {20}, {2}]
    worse, better, apart, mixed = experiments.interleaving_against_ab(first, second, wanted, 1, 10)
    assert worse < better and 2.5 * mixed < apart < np.inf
