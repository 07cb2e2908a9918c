"""Working out the results of placements from an event log. Nothing is written, so they are always current."""

import os
import time
from collections.abc import Mapping, Sequence

import polars as pl

from alsoliked.data.event_kinds import PURCHASE
from alsoliked.errors import AlsoLikedError, NotFoundError, unknown
from alsoliked.events.log import EventLog
from alsoliked.events.served import MADE_UP_NOTE, MODEL_NOTE
from alsoliked.events.stores import location_of, open_for_reading
from alsoliked.files import is_url
from alsoliked.model.loading import load
from alsoliked.model.recommender import Recommender
from alsoliked.placements.results.attribution import WINDOW_DAYS, attributed, named_clicks
from alsoliked.placements.results.naming import Naming
from alsoliked.placements.results.outcomes import first_entries, results_of
from alsoliked.placements.results.records import ExperimentResults, Results, Totals
from alsoliked.placements.results.sales import sales
from alsoliked.placements.results.totals import Traffic
from alsoliked.placements.stored import StoredPlacement, placements_after
from alsoliked.progress import log as messages
from alsoliked.progress import task

_NOT_EXTRA = (
    f"The placement's orders and revenue are of items that were bought within {WINDOW_DAYS} days of a click "
    "on them there. That is not extra revenue, since some would have been bought anyway. Only an experiment "
    "shows what is extra."
)


def read_results(
    events: str | os.PathLike[str], placement: str | None = None, model: str | os.PathLike[str] | None = None
) -> dict[str, Results]:
    """The results of one placement or of all, by name.

    Args:
        events: The event database, by its path or address.
        placement: A placement's name.
        model: The model whose exports' purchases count. By default, the one last served with the database.
    """
    with open_for_reading(location_of(events)) as log:
        names = None if placement is None else [placement]
        return results(log, _last_served(log) if model is None else load(model, mmap=True), names)


def placement_names(log: EventLog) -> list[str]:
    """The placements that exist, or have been served."""
    return _names(log, placements_after({}, log.changes("placement")))


def _names(log: EventLog, stored: Mapping[str, StoredPlacement]) -> list[str]:
    existing = {name for name, each in stored.items() if each.settings is not None}
    return sorted(existing.union(log.served.placements()))


def results(log: EventLog, model: Recommender | None, names: Sequence[str] | None) -> dict[str, Results]:
    """The results of the placements with these `names`, or of all. Purchases come from `log` and `model`."""
    stored = placements_after({}, log.changes("placement"))
    known = _names(log, stored)
    names = known if names is None else names
    if wrong := [name for name in names if name not in known]:
        raise NotFoundError(unknown("placement", wrong[0], known).template)
    with task("Working out the results"):
        naming, now = Naming.of(log, model), time.time()
        experiments = {name: stored[name].experiments if name in stored else () for name in names}
        entries = {
            experiment.id: first_entries(log.served.entrants(experiment.id), naming)
            for own in experiments.values()
            for experiment in own
        }
        clicks = named_clicks(log, naming)
        people = pl.concat([rows["person"] for rows in (clicks, *entries.values())]).drop_nulls()
        sold = sales(log, naming, naming.ids_of(people))
        followed, is_made_up, found = attributed(clicks, sold.kept), MADE_UP_NOTE in log.served.notes(), {}
        for name in names:
            traffic = Traffic(log.served.counts(name), clicks, followed).where(placement=name)
            tested = [results_of(each, entries[each.id], traffic, sold, now) for each in experiments[name]]
            found[name] = _assembled(name, traffic, tested[::-1], is_made_up, model)
    return found


def _assembled(
    name: str,
    traffic: Traffic,
    latest_first: list[ExperimentResults],
    is_made_up: bool,
    model: Recommender | None,
) -> Results:
    running, totals = next((each for each in latest_first if each["ended"] is None), None), traffic.totals()
    return Results(
        placement=name,
        summary=running["summary"] if running else _in_words(totals),
        **totals,
        notes=[_NOT_EXTRA, *_notes_on_orders(traffic.lines, model)],
        is_made_up=is_made_up,
        positions=traffic.positions(),
        days=traffic.days(),
        experiment=running,
        earlier_experiments=[each for each in latest_first if each is not running],
    )


def _notes_on_orders(lines: pl.DataFrame, model: Recommender | None) -> list[str]:
    """Say so if the orders are not purchases, or if some of the attributed `lines` have no revenue."""
    if model and model.data.scale:
        return ["The model is one of ratings, so posted ratings count as orders, as purchases do."]
    kinds = model.data.event_kinds if model else None
    if kinds and kinds.meaning(goal := kinds.goal or kinds.heaviest) != PURCHASE:
        return [f"The model's goal is {goal!r}, so those events count as orders, as purchases do."]
    if unpriced := lines["revenue"].null_count():
        return [
            f"{unpriced:,} of the {len(lines):,} purchases that followed a click came with no revenue, so "
            "the true revenue is higher. Post `revenue` with each purchase."
        ]
    return []


def _in_words(totals: Totals) -> str:
    def counted(count: int, noun: str) -> str:
        return f"{count:,} {noun}{'s' * (count != 1)}"

    if not totals["lists"]:
        return "This placement has not been shown yet."
    worth = f", with revenue of {totals['revenue']:,.2f}" if totals["revenue"] else ""
    shown, clicks = counted(totals["lists"], "time"), counted(totals["clicks"], "click")
    orders = counted(totals["orders"], "order")
    return f"This placement was shown {shown} and got {clicks}, followed by {orders}{worth}."


def _last_served(log: EventLog) -> Recommender | None:
    if (path := log.served.notes().get(MODEL_NOTE)) is None:
        return None
    try:
        if is_url(path):
            raise AlsoLikedError(f"The server's model is at {path}, so download it first.")
        return load(path, mmap=True)
    except AlsoLikedError as error:
        messages.warning(f"Purchases that are only in exports are left out; give --model. {error.template}")
        return None
