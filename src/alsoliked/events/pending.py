"""The posted events that a model has yet to learn, with their values as that model takes them.

The server folds these into each list, and `update` and `train` read the same ones, so all three agree.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from alsoliked import progress
from alsoliked.data.event_kinds import LIGHTEST_FIRST, EventKinds
from alsoliked.data.impressions import CLICKED, MOST_SHOWN
from alsoliked.data.interactions import Feedback, Interactions
from alsoliked.data.origin.ledger import EventLedger
from alsoliked.data.scale import Scale
from alsoliked.events.log import Change, Event, EventLog
from alsoliked.events.served import MADE_UP_NOTE, MADE_UP_USERS, ServedList
from alsoliked.events.shown import SHOWN, as_shown_events

_INTERESTS = LIGHTEST_FIRST[:-1]
_MISFITS = {
    "value": "The value of {} was meant for another scale or kind of feedback, so they count as events "
    "without one.",
    "kind": "The kind of {} has no weight, so they count as events without one.",
    "interest": "{} are views, clicks, likes or carts of a kind that has no weight, so they are left out.",
}


class Learner(NamedTuple):
    """What decides which events are pending, and what they count."""

    feedback: Feedback
    scale: Scale | None
    event_kinds: EventKinds
    ledger: EventLedger

    @classmethod
    def of(cls, data: Interactions) -> "Learner":
        """That of a model's data."""
        return cls(data.feedback, data.scale, data.event_kinds, data.provenance.ledger)


class PendingEvents:
    """The events of a log that one model lacks, including those that arrive later. It only reads.

    An event without a value that the model can take is one interaction or, among ratings, seen but not rated
    (NaN), or the lowest rating if it is a dislike.
    An event of a kind that weighs 0, such as an impression, is left out. So is a view, click, like or
    cart that has no weight, since without its kind it would pass for a purchase. Any other kind that has no
    weight is dropped from its event. Values are not yet multiplied by the weights of their kinds.
    """

    def __init__(self, log: EventLog, learner: Learner) -> None:
        self._log, self._learner, self._ledger = log, learner, _with_keys_of_format_1(learner.ledger, log)
        self.after = _last_of_learnt_prefix(self._ledger, log, learner.event_kinds)
        """The number up to which the model has learnt every event. Starting there keeps reading quick."""
        self.served = log.served
        self._misfits: Counter[str] = Counter()
        self._has_made_up_users = MADE_UP_NOTE in log.served.notes()

    def batches(self, on_impressions: Callable[[list[Event]], None] | None = None) -> Iterator[list[Event]]:
        """All pending events, in the order of their arrival.

        Args:
            on_impressions: Is given the log's impressions on the way, batch by batch. None is ever learnt,
                so the whole log is read.
        """
        for batch in self._log.read(0 if on_impressions else self.after):
            if on_impressions and (impressions := self._impressions(batch)):
                on_impressions(impressions)
            if pending := self._pending(batch, self._misfits):
                yield pending

    def with_impressions(
        self, after: int, through: int, users: Sequence[str] | None = None
    ) -> Iterator[list[Event]]:
        """The pending events and the impressions in a range of numbers, of everyone or of `users`."""
        for batch in self._log.read(after, users):
            is_last = batch[-1].number >= through
            batch = [event for event in batch if event.number <= through] if is_last else batch
            later = [event for event in batch if event.number > self.after] if after < self.after else batch
            events = self._pending(later, None if users else self._misfits)
            shown = self._impressions(batch) + self._weightless_clicks(batch)
            yield sorted(events + shown, key=attrgetter("number")) if shown else events
            if is_last:
                return

    def renewed(self) -> "PendingEvents":
        """These, worked out again, for a log whose numbers may now stand for other events."""
        return PendingEvents(self._log, self._learner)

    def as_impressions(self, lists: Sequence[ServedList]) -> list[Event]:
        """Served `lists` as the impressions that they are to the model, if they are any."""
        is_wanted = self._learner.event_kinds.is_impression(SHOWN)
        return self._without_erased(as_shown_events(lists)) if is_wanted else []

    def served_to(self, user: str, after: int, through: int) -> list[Event]:
        """The latest impressions of `user` from the served lists in a range of their numbers."""
        if not self._learner.event_kinds.is_impression(SHOWN) or through <= after:
            return []
        return self.as_impressions(self.served.latest_for(user, after, through, MOST_SHOWN))

    def identity(self) -> str:
        """As `EventLog.identity`."""
        return self._log.identity()

    def head(self) -> int:
        """As `EventLog.head`."""
        return self._log.head()

    def changes(self, after: int, through: int) -> list[Change]:
        """The log's changes in a range of numbers, and any later ones of items.

        Those may have just replaced some in the range, and do no harm if they are applied twice.
        """
        return [
            each for each in self._log.changes(None, after) if each.number <= through or each.kind == "item"
        ]

    def has_gap(self, after: int, through: int) -> bool:
        """Whether some number in this range has no event or merge, which may be the mark of an erasure."""
        missing = through - after - self._log.count(after, through)
        return missing > 0 and missing > len(self._log.changes("merge", after, through))

    def warn_of_misfits(self) -> None:
        """Say how many events that have been read were posted for another sort of model."""
        for misfit, count in sorted((+self._misfits).items(), reverse=True):
            progress.log.warning(_MISFITS[misfit].format(f"{count:,} of the events in {self._log.name}"))

    def erasures(self) -> dict[int, float]:
        """The erasures since the model was made, as in `EventLog.erasures`. They void its histories."""
        return self._ledger.unrecorded(self._log.erasures())

    def _pending(self, events: list[Event], misfits: Counter[str] | None = None) -> list[Event]:
        """Those of `events` that the model lacks, as it takes them. `misfits` are counted by cause."""
        if not events:
            return events
        ledger, misfits = self._ledger, Counter() if misfits is None else misfits
        if len(ledger.keys):
            events = list(
                compress(events, ~ledger.holds(np.array([event.key for event in events], np.int64)))
            )
        events = self._without_erased(events)
        return self._with_fitting_values(self._with_weighed_kinds(events, misfits), misfits)

    def _impressions(self, events: list[Event]) -> list[Event]:
        kinds = set(filter(self._learner.event_kinds.is_impression, {event.kind for event in events}))
        return self._without_erased([event for event in events if event.kind in kinds]) if kinds else []

    def _weightless_clicks(self, events: list[Event]) -> list[Event]:
        """The clicks on lists that the model gives no weight, as impressions with the value `CLICKED`."""
        kinds = self._learner.event_kinds
        clicks = [event for event in events if event.list_id and not kinds.weight(event.kind)]
        if not (clicks and kinds.is_impression(SHOWN)):
            return []
        return [click._replace(kind=SHOWN, value=CLICKED) for click in self._without_erased(clicks)]

    def _without_erased(self, events: list[Event]) -> list[Event]:
        """`events` without those of erased users, and of made-up ones."""
        if self._has_made_up_users:  # the demo's traffic is there for its results, and must move no list
            events = [event for event in events if not event.user.startswith(MADE_UP_USERS)]
        if not self._ledger.erasures:
            return events
        erased_at = {user: self._ledger.erased_at(user) or 0 for user in {event.user for event in events}}
        return [event for event in events if event.received >= erased_at[event.user]]

    def _with_weighed_kinds(self, events: list[Event], misfits: Counter[str]) -> list[Event]:
        kinds = self._learner.event_kinds
        weights = {kind: kinds.weight(kind) for kind in {event.kind for event in events}}
        if all(weights.values()):
            return events
        fitted = []
        for event in events:
            if weights[event.kind] is None and kinds.meaning(event.kind or "") in _INTERESTS:
                misfits["interest"] += 1
            elif weights[event.kind] is None:
                misfits["kind"] += 1
                fitted.append(event._replace(kind=None))
            elif weights[event.kind] != 0:
                fitted.append(event)
        return fitted

    def _with_fitting_values(self, events: list[Event], misfits: Counter[str]) -> list[Event]:
        feedback, scale, kinds, _ = self._learner
        low, high = scale or (-math.inf, math.inf)
        default = 1.0 if feedback == "implicit" else math.nan
        for place, event in enumerate(events):
            if (value := event.value) is None or event.feedback != feedback or not low <= value <= high:
                misfits["value"] += value is not None
                value = low if scale and event.kind and kinds.meaning(event.kind) == "dislike" else default
                events[place] = Event._make((*event[:2], value, *event[3:]))  # quicker than `_replace`
        return events


def _last_of_learnt_prefix(ledger: EventLedger, log: EventLog, kinds: EventKinds) -> int:
    """The number up to which every event of the log has been learnt, or is ignored."""
    if not len(ledger.keys):
        return 0
    numbers, keys = log.keys(kinds.is_ignored).T
    unlearnt = numbers[~ledger.holds(keys)]
    return int(unlearnt[0] - 1 if len(unlearnt) else numbers.max(initial=0))


def _with_keys_of_format_1(ledger: EventLedger, log: EventLog) -> EventLedger:
    """A model of format 1 knows the events that it has learnt by their numbers. This adds their keys."""
    if not (ledger.offsets and (last := ledger.offsets.get(log.identity()))):
        return ledger
    events = chain.from_iterable(log.read())
    keys = [event.key for event in events if event.old_number is not None and event.old_number <= last]
    return ledger.merged(EventLedger(np.unique(np.array(keys, np.int64))))
