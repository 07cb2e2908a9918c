"""What each user in an experiment has done since their first list, and the comparison of its arms."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from alsoliked.events.served import DAY
from alsoliked.kernels.runtime.jit import Array
from alsoliked.placements.experiment import Experiment
from alsoliked.placements.results.naming import Naming
from alsoliked.placements.results.records import Arm, ArmSoFar, ExperimentResults, Moment
from alsoliked.placements.results.sales import Sales
from alsoliked.placements.results.totals import Traffic
from alsoliked.placements.statistics.comparing import Comparison, Sample, compare_arms, compare_interleaved
from alsoliked.placements.statistics.verdict import verdict_of

_MOMENTS = 30  # of a timeline
_LOCAL_TIME_LAG = DAY / 2  # how far behind UTC the clock of an export may be


def first_entries(entrants: pl.DataFrame, naming: Naming) -> pl.DataFrame:
    """The earliest of each `person`'s `ServedLog.entrants`, in the order of the time that they `entered`.

    A person's arm is that of their first list, which was drawn before anything could depend on it.
    """
    ids = entrants["user_id"]
    entries = entrants.with_columns(person=naming.people(ids), id_known_since=naming.known_since(ids))
    return (
        entries.sort("time", "arm").filter(pl.col("person").is_first_distinct()).rename({"time": "entered"})
    )


def results_of(
    experiment: Experiment, entries: pl.DataFrame, traffic: Traffic, sales: Sales, now: float
) -> ExperimentResults:
    """The results of `experiment`, from its `first_entries`, its placement's `traffic`, and all `sales`."""
    traffic, end = traffic.where(experiment=experiment.id), experiment.ended or now
    entries = entries.with_row_index("unit")
    actions = _actions(experiment, entries, traffic, sales.kept)
    earlier = (
        np.zeros(len(entries)) if experiment.is_interleaved else _earlier(experiment, entries, sales.bought)
    )
    arms = {name: _Users.of(experiment, name, entries, actions, earlier) for name in experiment.arms}
    timeline = []
    for moment in np.linspace(experiment.started, end, _MOMENTS + 1)[1:].tolist():
        samples = {name: users.at(moment if moment < end else np.inf) for name, users in arms.items()}
        comparison = _compared(experiment, samples)
        so_far = {name: _so_far(sample, comparison, name) for name, sample in samples.items()}
        timeline.append(Moment(time=moment, arms=so_far))
    days = (end - (entries["entered"][0] if len(entries) else end)) / DAY
    return ExperimentResults(
        name=experiment.name,
        metric=experiment.metric,
        interleave=experiment.is_interleaved,
        started=experiment.started,
        ended=experiment.ended,
        **verdict_of(comparison, experiment.metric, days, has_ended=experiment.ended is not None),
        arms={name: _arm(experiment, name, so_far[name], traffic, actions) for name in arms},
        timeline=timeline,
    )


def _actions(
    experiment: Experiment, entries: pl.DataFrame, traffic: Traffic, lines: pl.DataFrame
) -> pl.DataFrame:
    """The clicks and sales that count, each with its `unit`, `arm` and `time`, and a column per metric."""
    clicks = traffic.clicks.select("person", "time", team="arm", clicks=pl.lit(1))
    lines = (
        traffic.lines.rename({"arm": "team"})
        if experiment.is_interleaved
        else lines.with_columns(team=pl.lit(""))
    )
    sales = lines.select("person", "time", "latest", "team", "order", "revenue")
    return (
        pl.concat([clicks, sales], how="diagonal")
        .join(entries, on="person")
        .filter(pl.col("latest").is_null() | (pl.col("latest") >= pl.col("entered")))
        .filter(pl.col("time") <= (experiment.ended or np.inf))
        .select(
            "unit",
            pl.max_horizontal("time", "entered").alias("time"),
            pl.col("clicks", "revenue").fill_null(0),
            arm="team" if experiment.is_interleaved else "arm",
            orders=pl.col("order").is_not_null() & pl.struct("team", "order").is_first_distinct(),
        )
    )


def _earlier(experiment: Experiment, entries: pl.DataFrame, lines: pl.DataFrame) -> Array:
    """Each user's spend before their first list, in revenue or else in orders.

    Nothing that their arm could have caused may change it. So `lines` are as they were bought, before any
    returns, and those under another id count only if the two ids were merged before that list.
    """
    was_merged = pl.max_horizontal("known_since", "id_known_since") < pl.col("entered")
    is_own = (pl.col("user_id") == pl.col("user")) | was_merged
    doubt = pl.when("is_posted").then(0).otherwise(_LOCAL_TIME_LAG)
    before = lines.join(entries, on="person").filter(is_own, pl.col("latest") + doubt < pl.col("entered"))
    has_revenue = experiment.metric == "revenue" and before["revenue"].sum() > 0
    spend = before["revenue"].fill_null(0) if has_revenue else before["order"].is_first_distinct()
    return np.bincount(before["unit"].to_numpy(), spend.cast(pl.Float64).to_numpy(), len(entries))


class _Actions(NamedTuple):
    users: Array
    times: Array
    values: Array


@dataclass(frozen=True)
class _Users:
    """The users of one arm, in the order of their entry. Most do nothing, so only the active have arrays."""

    entered: Array
    active_entered: Array
    earlier: Array
    actions: _Actions

    @classmethod
    def of(
        cls, experiment: Experiment, arm: str, entries: pl.DataFrame, actions: pl.DataFrame, earlier: Array
    ) -> "_Users":
        """In an interleaved experiment, both arms have all the users."""
        entered, actions = entries["entered"].to_numpy(), actions.filter(pl.col(experiment.metric) > 0)
        is_in_arm = (entries["arm"] == ("" if experiment.is_interleaved else arm)).to_numpy()
        is_active = earlier > 0
        is_active[actions["unit"].to_numpy()] = True
        is_active &= is_in_arm
        units, times, values = actions.filter(arm=arm).select("unit", "time", experiment.metric)
        places = (is_active.cumsum() - 1)[units.to_numpy()]
        own = _Actions(places, times.to_numpy(), values.cast(pl.Float64).to_numpy())
        return cls(entered[is_in_arm], entered[is_active], earlier[is_active], own)

    def at(self, moment: float) -> Sample:
        """What was known at `moment`."""
        size, n_active = (
            int(each.searchsorted(moment, "right")) for each in (self.entered, self.active_entered)
        )
        users, times, values = self.actions
        outcomes = np.bincount(users, values * (times <= moment), len(self.earlier))
        return Sample(size, outcomes[:n_active], self.earlier[:n_active])


def _compared(experiment: Experiment, samples: dict[str, Sample]) -> Comparison:
    if not experiment.is_interleaved:
        return compare_arms(samples, experiment.shares)
    (control, first), (other, second) = samples.items()
    return compare_interleaved((control, other), first.size, first.outcomes, second.outcomes)


def _so_far(sample: Sample, comparison: Comparison, arm: str) -> ArmSoFar:
    mean = float(sample.outcomes.sum()) / sample.size if sample.size else None
    return ArmSoFar(users=sample.size, mean=mean, lift=comparison.lifts[arm])


def _arm(experiment: Experiment, name: str, so_far: ArmSoFar, traffic: Traffic, actions: pl.DataFrame) -> Arm:
    own, counts = actions.filter(arm=name), traffic.counts
    return Arm(
        **so_far,
        lists=int((counts if experiment.is_interleaved else counts.filter(arm=name))["lists"].sum()),
        clicks=int(own["clicks"].sum()),
        orders=int(own["orders"].sum()),
        revenue=round(float(own["revenue"].sum()), 2),
        share=experiment.shares[name],
        overrides=dict(experiment.overrides[name]),
    )
