"""Experiments, simulated and real: `python -m benchmarks.experiments DATA_FOLDER`."""

import argparse
import json
import math
import subprocess
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri

import alsoliked as al
from alsoliked.placements.interleaving import team_draft
from alsoliked.placements.statistics.comparing import Sample, compare_arms, compare_interleaved, compare_sums
from alsoliked.placements.statistics.estimates import Sums, estimate_apart
from benchmarks import environment
from benchmarks.environment import print_head, print_row
from benchmarks.tasks import TASKS
from benchmarks.traffic import LOOKS, Shop, Traffic

EQUAL_ARMS = {
    "orders": Shop(),
    "clicks, 1 for each user": Shop(rate=1),
    "lognormal revenue": Shop(values="lognormal"),
    "Pareto revenue": Shop(values="pareto"),
    "lognormal revenue, 90/10": Shop(values="lognormal", shares=(0.9, 0.1)),
    "rare orders, 10/90": Shop(rate=0.005, shares=(0.1, 0.9)),
    "orders, four arms": Shop(shares=(0.25,) * 4),
    "revenue of whales, with repeat orders": Shop(whales=1.5, repeats=10),
    "orders of 500 regulars": Shop(repeats=400, users=500, arriving_for=5),
}
UNEQUAL_ARMS = {
    "orders, +50%": Shop(lift=0.5),
    "orders, +20%, with repeat orders": Shop(rate=0.1, repeats=10, lift=0.2),
    "revenue of whales, +50%, with repeat orders": Shop(whales=1.5, repeats=10, lift=0.5),
    "Pareto revenue, orders twice as large": Shop(values="pareto", rate=0.1, lift=1, lifts_values=True),
    "lognormal revenue, 90/10, -50%": Shop(values="lognormal", rate=0.5, shares=(0.9, 0.1), lift=-0.5),
}
FORECAST_LOOK = 20


class Run(NamedTuple):
    """What somebody saw who took every look at one experiment."""

    first_winner: str | None
    looks_to_verdict: float
    always_covered: bool
    forecast: float | None
    """The looks to a verdict in all, as foreseen at `FORECAST_LOOK` if there was none by then."""


def watch(traffic):
    shop, winner, needed, covered, forecast = traffic.shop, None, math.inf, True, None
    last_arm = list(shop.arms)[-1]
    for look, sums in enumerate(traffic.looks(), 1):
        comparison = compare_sums(sums, shop.arms)
        for name, lift in comparison.lifts.items():
            truth = shop.lift if name == last_arm else 0
            if lift and (truth < lift["low"] or (lift["high"] is not None and truth > lift["high"])):
                covered = False
        if winner is None and comparison.winner:
            winner, needed = comparison.winner, look
        if winner is None and look == FORECAST_LOOK and (growth := comparison.growth_to_verdict()):
            forecast = look * growth
    return Run(winner, needed, covered, forecast)


def looks_without_cuped(traffic):
    winners = (compare_sums(sums, traffic.shop.arms).winner for sums in traffic.looks(cuped=False))
    return next((look for look, winner in enumerate(winners, 1) if winner), math.inf)


def simulate(shop, simulations, observer=watch):
    return [observer(Traffic(shop, np.random.default_rng(seed))) for seed in range(simulations)]


def equal_arms(simulations):
    print_head("equal arms", "ever name a winner", "any interval ever misses 0")
    for name, shop in EQUAL_ARMS.items():
        runs = simulate(shop, simulations)
        winners = np.mean([run.first_winner is not None for run in runs])
        print_row(name, f"{winners:.1%}", f"{np.mean([not run.always_covered for run in runs]):.1%}")


def unequal_arms(simulations):
    def median_users(shop, looks):
        median = np.quantile(looks, 0.5, method="higher") * shop.users / LOOKS
        return f"{median:,.0f}" if median < math.inf else f"over {shop.users:,}"

    print_head(
        "a real difference",
        "covered at every look",
        "median users to a verdict",
        "without CUPED",
        "median time taken over time foreseen",
        "forecasts within a factor of 2",
    )
    for name, shop in UNEQUAL_ARMS.items():
        runs = simulate(shop, simulations)
        over_forecast = np.array([run.looks_to_verdict / run.forecast for run in runs if run.forecast])
        print_row(
            name,
            f"{np.mean([run.always_covered for run in runs]):.1%}",
            median_users(shop, [run.looks_to_verdict for run in runs]),
            median_users(shop, simulate(shop, simulations, looks_without_cuped)),
            f"{np.quantile(over_forecast, 0.5, method='higher'):.2f}",
            f"{np.mean((over_forecast > 0.5) & (over_forecast < 2)):.0%}",
        )


PAIRS = [("popular", "item-knn"), ("popular", "ease"), ("item-knn", "ease")]
LIST_LENGTH, VISITS_OF_EACH = 10, (1, 5)
DRAFTS, CLICK_DRAWS = 40, 25
"""Visitors come from a pool with this many drafts for each customer, and draws of clicks for each draft."""
LOOKED_AT = 1 / np.arange(1, LIST_LENGTH + 1)
"""The chance that a visitor looks at each position."""
CLICKED_IF_WANTED, CLICKED_OTHERWISE = 0.8, 0.02
POWER = 0.8
USERS_AT_LOOKS = np.geomspace(20, 200_000, 190).astype(int) // 2 * 2


def clicks(lists, wanted, visits, rng):
    """Draws of the clicks on each position, over some visits to each list: a position-based click model."""
    is_wanted = np.array([[item in own for item in each] for each, own in zip(lists, wanted, strict=True)])
    chance = LOOKED_AT * np.where(is_wanted, CLICKED_IF_WANTED, CLICKED_OTHERWISE)
    return sum(rng.random((CLICK_DRAWS, *chance.shape), np.float32) < chance for _ in range(visits))


def growing_samples(pool, sizes, rng):
    """More and more rows drawn from a tally: for each size, the columns of those that have any click."""
    kinds, counts = pool
    drawn = np.zeros(len(kinds), int)
    for more in np.diff(sizes, prepend=0):
        drawn += rng.multinomial(more, counts / counts.sum())
        yield np.repeat(kinds, drawn * kinds.any(axis=1), axis=0).T


def tally(*columns):
    """The distinct rows of some columns of clicks, and how often each occurs."""
    table = pl.DataFrame([column.ravel() for column in columns])
    counted = table.group_by(table.columns).len().sort(table.columns).to_numpy()
    return counted[:, :-1].astype(float), counted[:, -1]


def users_needed(comparisons, better):
    """The users at the first verdict, or infinity if that is wrong or never comes."""
    for users, comparison in zip(USERS_AT_LOOKS, comparisons, strict=True):
        if comparison.winner:
            return users if comparison.winner == better else math.inf
    return math.inf


def interleaving_against_ab(first, second, wanted, visits, simulations):
    """Each arm's clicks for a user, and the users that A/B and interleaving need to find the better arm."""
    rng = np.random.default_rng(0)
    first, second, wanted = first * DRAFTS, second * DRAFTS, wanted * DRAFTS
    alone = [clicks(lists, wanted, visits, rng).sum(axis=-1) for lists in (first, second)]
    drafts = [
        team_draft(*lists, LIST_LENGTH, lambda *_: rng.random() < 0.5)
        for lists in zip(first, second, strict=True)
    ]
    clicked = clicks([[item for item, _ in draft] for draft in drafts], wanted, visits, rng)
    teams = np.array([[team for _, team in draft] for draft in drafts], float)
    mixed = tally(*((clicked * (teams == team)).sum(axis=-1) for team in (0, 1)))
    apart, means, sizes = [tally(each) for each in alone], [each.mean() for each in alone], USERS_AT_LOOKS

    def ab_test():
        arms = [growing_samples(pool, sizes // 2, rng) for pool in apart]
        for size, (a,), (b,) in zip(sizes // 2, *arms, strict=True):
            yield compare_arms({"A": Sample(size, a, 0 * a), "B": Sample(size, b, 0 * b)}, Shop().arms)

    def interleaved():
        for size, (a, b) in zip(sizes, growing_samples(mixed, sizes, rng), strict=True):
            yield compare_interleaved(("A", "B"), size, a, b)

    better = "AB"[np.argmax(means)]
    needed = [[users_needed(test(), better) for _ in range(simulations)] for test in (ab_test, interleaved)]
    return *means, *np.quantile(needed, POWER, axis=1, method="higher")


def interleaving(folder, simulations):
    """A visitor is one of Online Retail's customers, who wants what they bought in the held-out fortnight."""
    split = TASKS["retail-new"].split(folder, False)
    wanted = dict(sorted(split.truth.group_by("user").agg("item").iter_rows()))
    lists = {}
    for algorithm in sorted({name for pair in PAIRS for name in pair}):
        rows = al.fit(split.train, algorithm).recommend_all(LIST_LENGTH, users=list(wanted))
        of_user = dict(rows.group_by(pl.col("user").cast(pl.String)).agg("item").iter_rows())
        lists[algorithm] = [of_user[user] for user in wanted]
    print_head("arms", "visits", "clicks", f"users for {POWER:.0%} power: A/B", "interleaved", "times fewer")
    for visits, (a, b) in product(VISITS_OF_EACH, PAIRS):
        *means, apart, mixed = interleaving_against_ab(
            lists[a], lists[b], [set(items) for items in wanted.values()], visits, simulations
        )
        rates = " and ".join(f"{mean:.2f}" for mean in means)
        print_row(f"{a} and {b}", visits, rates, f"{apart:,.0f}", f"{mixed:,.0f}", f"{apart / mixed:.1f}")


def real_tests(folder):
    """The name of each comparison, and its users' arm (0 is the control), outcome and earlier spend."""
    emails = pl.read_csv(folder / "hillstrom/hillstrom.csv.gz", infer_schema_length=None)
    for arm in ("Mens E-Mail", "Womens E-Mail"):
        users = emails.filter(pl.col("segment").is_in(["No E-Mail", arm]))
        for outcome in ("conversion", "spend"):
            columns = {"arm": pl.col("segment") == arm, "outcome": outcome, "earlier": "history"}
            yield f"hillstrom, {arm}, {outcome}", users.select(**columns)
    players = pl.read_csv(folder / "cookie-cats/cookie_cats.csv.gz")
    for outcome in ("sum_gamerounds", "retention_7"):
        columns = {"arm": pl.col("version") == "gate_40", "outcome": outcome, "earlier": 0}
        yield f"cookie-cats, {outcome}", players.select(**columns)


def plain_figures(samples):
    """The means and the 95% interval of their difference for one look, from what the sequences use."""
    sums = [
        Sums.of(size, np.count_nonzero(outcomes), earlier, outcomes) for size, outcomes, earlier in samples
    ]
    estimate = estimate_apart(*sums)
    margin = ndtri(0.975) * math.sqrt(estimate.variance_of_difference())
    difference = estimate.arm - estimate.control
    return {
        "control": estimate.control,
        "treatment": estimate.arm,
        "effect_size_ci_lower": difference - margin,
        "effect_size_ci_upper": difference + margin,
    }


def tea_tasting(python, users):
    with tempfile.TemporaryDirectory() as folder:
        users.write_parquet(file := Path(folder) / "users.parquet")
        return json.loads(
            subprocess.check_output([python, "-m", "benchmarks.tea", file], cwd=environment.ROOT)
        )


def against_tea_tasting(folder, python):
    print_head(
        "test",
        "means",
        "plain interval of the difference",
        "largest relative gap to tea-tasting",
        "split's p: ours, theirs",
        "lift, at any look",
    )
    for name, users in real_tests(folder):
        users = users.cast({"arm": pl.Int64, "outcome": pl.Float64, "earlier": pl.Float64})
        theirs = tea_tasting(python, users)
        for method in ("plain", "CUPED") if users["earlier"].sum() else ("plain",):
            samples = [
                Sample(len(arm), arm["outcome"].to_numpy(), arm["earlier"].to_numpy() * (method == "CUPED"))
                for arm in (users.filter(arm=0), users.filter(arm=1))
            ]
            ours = plain_figures(samples)
            comparison = compare_arms(dict(zip("AB", samples, strict=True)), Shop().arms)
            print_row(
                f"{name}, {method}",
                "{control:.4g} and {treatment:.4g}".format(**ours),
                "{effect_size_ci_lower:.4g} to {effect_size_ci_upper:.4g}".format(**ours),
                f"{max(abs(value / theirs[method][figure] - 1) for figure, value in ours.items()):.0e}",
                f"{comparison.split.p_value():.4f}, {theirs['split']['pvalue']:.4f}",
                "{low:+.1%} to {high:+.1%}".format(**comparison.lifts["B"]),
            )


def main(arguments=None):
    parts = ["equal", "unequal", "interleaving", "tea-tasting"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--simulations", type=int, default=1000, help="for each row")
    environment.add_peer_options(parser)
    options = parser.parse_args(arguments)
    jobs = {
        "equal": lambda: equal_arms(options.simulations),
        "unequal": lambda: unequal_arms(options.simulations),
        "interleaving": lambda: interleaving(options.folder, options.simulations),
        "tea-tasting": lambda: against_tea_tasting(
            options.folder, environment.peers_python(options.peers, "tea-tasting", environment.TEA_TASTING)
        ),
    }
    for part in options.parts:
        jobs[part]()


if __name__ == "__main__":
    main()
