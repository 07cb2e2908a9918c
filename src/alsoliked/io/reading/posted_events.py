"""Event databases among the inputs of `read`.

Their rows were checked when they were posted, and their columns are fixed, so the options that describe a
file do not apply to them. They follow the rows of any files, being newer.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from alsoliked import progress
from alsoliked.data.catalogue.listing import posts_of
from alsoliked.data.effects import weighed
from alsoliked.data.event_table import ID_COLUMNS, EventTable
from alsoliked.data.ids import normalise
from alsoliked.data.interactions import Feedback, Interactions
from alsoliked.data.origin.ledger import EventLedger
from alsoliked.data.rows import POSTED
from alsoliked.data.scale import Scale
from alsoliked.data.updates.erasure import erased_rows
from alsoliked.data.updates.merged_users import Merges
from alsoliked.events.log import Event, merged_pairs
from alsoliked.events.pending import Learner, PendingEvents
from alsoliked.events.served import MADE_UP_USERS, ServedLog
from alsoliked.events.shown import SHOWN, as_shown_frame
from alsoliked.events.stores import Location, distinct, location_of, open_for_reading
from alsoliked.io.columns.roles import Roles
from alsoliked.io.options import NO_COLUMN, ReadOptions
from alsoliked.io.reading.event_inputs import without_event_databases
from alsoliked.io.reading.gathering import Gathered
from alsoliked.io.reading.impressions import GatheredImpressions
from alsoliked.io.reading.scanning import Scan
from alsoliked.io.sources.parts import Parts
from alsoliked.io.table import frame_table

_MOST_LISTS = 250_000  # the latest served lists that are read, which make a few million impressions
_COLUMNS = pl.Schema({"user": pl.String, "item": pl.String, "value": pl.Float64, "time": pl.Float64})
_EVENT = pl.Schema([*_COLUMNS.items(), ("id", pl.String), ("kind", pl.String), ("basket", pl.String)])


@dataclass
class EventSources:
    """The event databases of one reading. An event that several of them hold is read once."""

    given: list[Location]
    """The inputs that stand for them."""
    like: Interactions | None
    """The data that the events are to be added to. Those that it holds already are skipped."""
    ledger: EventLedger = field(default_factory=EventLedger)
    """The events that have been read, and the erasures that hold."""
    merges: Merges = field(default_factory=Merges)
    """Those of the databases. They hold for the rows of files too."""

    @classmethod
    def set_apart(
        cls, parts: Parts, like: Interactions | None, erasures: Mapping[int, float]
    ) -> tuple[Parts, "EventSources"]:
        """Split `parts` into the ordinary inputs and the event databases.

        The users that were erased from `like` stay erased. Without `like`, `erasures` says who they are.
        """
        others, databases = without_event_databases(parts)
        ledger = EventLedger(erasures=erasures if like is None else like.provenance.ledger.erasures)
        return others, cls(databases, like, ledger)

    @property
    def locations(self) -> list[Location]:
        """Where the databases are, each once."""
        return distinct(map(location_of, self.given))

    def implied(self, options: ReadOptions) -> ReadOptions:
        """Fill in the feedback and scale of `options` from the databases, for when no file has rows.

        They are those of the model for which the latest event with a value was posted, in the first database
        that has events. One may hold nothing but erasures.
        """
        feedback, scale = ("implicit", None) if _is_off(options.value_col) else self._last_posted_for()
        if options.scale or options.event_weights or options.feedback not in (None, feedback):
            return replace(options, feedback=options.feedback or ("ratings" if options.scale else "implicit"))
        return replace(options, feedback=feedback, scale=scale)

    def _last_posted_for(self) -> tuple[Feedback, Scale | None]:
        for location in self.locations:
            with open_for_reading(location) as database:
                if database.count():
                    return database.last_posted_for()
        return "implicit", None

    def add_to(
        self,
        gathered: Gathered,
        impressions: GatheredImpressions,
        scan: Scan,
        feedback: Feedback,
        options: ReadOptions,
    ) -> None:
        """Add the events to the rows of the files, and count them in `scan`. Impressions are kept apart."""
        scale = Scale(*options.scale) if options.scale else None
        kinds = options.kinds(None if self.like is None else self.like.event_kinds)
        known = EventLedger() if self.like is None else self.like.provenance.ledger
        unused = [role for role in ("value", "time") if _is_off(options.column(role))]
        for location in self.locations:  # an erasure in any of them holds for all
            with open_for_reading(location) as database:
                self.ledger = self.ledger.merged(EventLedger(erasures=database.erasures()))
                self.merges.add(merged_pairs(database.changes("merge")))
        before, n_served = gathered.n_rows, 0

        def add_impressions(events: list[Event]) -> None:
            impressions.add(_impressions_frame(events))
            scan.kinds.update(event.kind for event in events if event.kind)

        wants_impressions = scan.keeps_impressions and "time" not in unused
        for location in self.locations:
            with open_for_reading(location) as database, progress.task("Reading events"):
                learner = Learner(feedback, scale, kinds, known.merged(self.ledger))
                pending = PendingEvents(database, learner)
                for events in pending.batches(add_impressions if wants_impressions else None):
                    gathered.add(_as_frame(events, learner, unused), posted=True)
                if wants_impressions and kinds.is_impression(SHOWN):
                    n_served += _add_served(database.served, impressions)
                if "value" not in unused:
                    pending.warn_of_misfits()
                keys = np.unique(database.keys(kinds.is_ignored)[:, 1])
                # A server may have erased somebody since the loop above.
                self.ledger = self.ledger.merged(EventLedger(keys, erasures=database.erasures()))
        count = gathered.n_rows - before
        scan.n_rows += count
        scan.how["database"] = f"{count:,} {'new ' * (self.like is not None)}event{'s' * (count != 1)}"
        if n_served:
            scan.how["database"] += f", {n_served:,} impression{'s' * (n_served != 1)} from served lists"
        if scan.first is None:
            value, time = (None if role in unused else role for role in ("value", "time"))
            roles = Roles("user", "item", value, time)
            scan.first = frame_table(scan.parts.name, _COLUMNS.to_frame()), roles
            scan.how["format"] = "event database"

    def posts(self) -> pl.DataFrame:
        """The changes to the catalogue that the databases hold, as in `Listing.posts`."""
        changes = []
        for location in self.locations:
            with open_for_reading(location) as database:
                changes += database.changes("item")
        return posts_of((change.subject, change.body, change.received) for change in changes)

    def without_erased(self, table: EventTable, scan: Scan) -> EventTable:
        """Drop the rows that files still hold of erased users, and count them in `scan.dropped`."""
        if not self.ledger.erasures:
            return table
        is_erased = erased_rows(table, self.ledger.erasures)
        if table.rows.origins is not None:  # posted events were already filtered when they were read
            is_erased &= table.rows.origins != POSTED
        if not is_erased.any():
            return table
        scan.dropped["rows of erased users"] += int(is_erased.sum())
        return table.where(~is_erased).without_unused_ids()


def _as_frame(events: list[Event], learner: Learner, unused: list[str]) -> pl.DataFrame:
    """`events` as a file's rows are once converted: ids normalised, and values weighed by their kinds."""
    frame = pl.DataFrame(dict(zip(_EVENT, zip(*events, strict=True), strict=False)), _EVENT).drop("id")
    weight_of = {kind: learner.event_kinds.weight(kind) for kind in frame["kind"].drop_nulls().unique()}
    weights = frame["kind"].replace_strict(weight_of, default=1.0, return_dtype=pl.Float64).to_numpy()
    values = np.ones(len(frame)) if "value" in unused else frame["value"].to_numpy()
    if learner.feedback == "implicit":
        values = weighed(values, weights)
    frame = frame.with_columns(*(normalise(frame[name]) for name in ID_COLUMNS), value=values)
    return frame.drop("time") if "time" in unused else frame


def _add_served(served: ServedLog, impressions: GatheredImpressions) -> int:
    """Add the latest served lists to `impressions`, and give the number of impressions that they make."""
    head, count = served.head(), 0
    for lists in served.read(head - _MOST_LISTS, through=head):
        real = [each for each in lists if not (each.user or "").startswith(MADE_UP_USERS)]
        if real and len(frame := as_shown_frame(real)):
            impressions.add(frame.with_columns(normalise(frame["user"]), normalise(frame["item"])))
            count += len(frame)
    return count


def _impressions_frame(events: list[Event]) -> pl.DataFrame:
    """The user, item and time of each of `events`, with ids normalised."""
    users, items, _, times, *_ = zip(*events, strict=True)
    ids = {"user": normalise(pl.Series(users)), "item": normalise(pl.Series(items))}
    return pl.DataFrame(ids | {"time": pl.Series(times, dtype=pl.Float64)})


def _is_off(column: object) -> bool:
    """Whether a column's option is "none", which turns the column off."""
    return str(column).lower() == NO_COLUMN and column is not None
