"""Three weeks of made-up visitors, lists, clicks and orders, so that the demo has results to show.

They go through the event log as real ones do, and the results are worked out from them in the usual way.
"""

from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from alsoliked.events.log import Change, Event, EventLog
from alsoliked.events.served import DAY, MADE_UP_NOTE, MADE_UP_USERS, ServedList, new_list_id
from alsoliked.model.model import Model
from alsoliked.placements.experiment import Experiment
from alsoliked.placements.stored import placements_after
from alsoliked.server.demo.shop import PLACEMENTS

_DAYS = 21
_VISIT = 600  # seconds, from a list to the order
_TOP_CLICK_RATE = 0.13  # of the first item on a shelf of the usual appeal
_BUYS_AFTER_CLICK, _BUYS_ANYWAY = 0.4, 0.04
_PRICES = (3.99, 3.99, 5.99, 9.99, 14.99)


class _Story(NamedTuple):
    """What is made to happen at one placement. Its experiment begins with the traffic."""

    visitors: int
    experiment: dict[str, Any] | None = None
    appeal: Mapping[str, float] = {}
    """How many times the usual clicks an arm gets, where that is not 1."""
    ended_days_ago: float | None = None


# Real visitors join the running experiments, so each of their arms suits the shelf's heading.
_STORIES = {
    "home": _Story(
        3000,
        {"name": "Is it worth it?", "arms": {"Popular": {"shelf": "popular"}, "Personal": {}}},
        appeal={"Popular": 0.4},
        ended_days_ago=5,
    ),
    "home-comedies": _Story(
        3000,
        {"name": "Personal comedies", "arms": {"Popular": {}, "Personal": {"shelf": "recommend"}}},
        appeal={"Popular": 0.6, "Personal": 1.2},
    ),
    "film-similar": _Story(
        1500, {"name": "More variety", "metric": "revenue", "arms": {"Usual": {}, "Varied": {"variety": 0.5}}}
    ),
    "film-popular": _Story(1000),
}


def make_up_traffic(log: EventLog, model: Model, now: float) -> None:
    """Fill `log` with the shop's placements and their traffic up to `now`, unless it has any of either."""
    if log.served.placements() or log.changes("placement"):
        return
    log.served.note({MADE_UP_NOTE: "by the demo"})
    log.record([change for name in _STORIES for change in _changes(name, now)])
    stored = placements_after({}, log.changes("placement"))
    random, films = Random(0), list(map(str, model.names.ids.listed))
    lists, events = [], []
    for name, story in _STORIES.items():
        for number in range(story.visitors):
            time = now - _VISIT - random.random() * (_DAYS * DAY - _VISIT)
            items = random.sample(films, PLACEMENTS[name]["n"])
            shown = ServedList(new_list_id(time), time, f"{MADE_UP_USERS}{name} {number}", name, items)
            lists.append(shown := _in_its_arm(shown, stored[name].experiments))
            events += _visit(shown, story.appeal.get(shown.arm, 1), films, random)
    log.served.add(sorted(lists, key=lambda each: each.time))
    log.append(sorted(events, key=lambda each: each.time), model.data.feedback, model.data.scale)


def _changes(name: str, now: float) -> Iterator[Change]:
    """The settings that a placement has had."""
    story, settings = _STORIES[name], PLACEMENTS[name]
    first = settings | {"experiment": story.experiment} if story.experiment else settings
    yield Change("placement", name, first, received=now - _DAYS * DAY)
    if story.ended_days_ago is not None:
        yield Change("placement", name, settings, received=now - story.ended_days_ago * DAY)


def _in_its_arm(shown: ServedList, experiments: Sequence[Experiment]) -> ServedList:
    for each in experiments:
        if each.ended is None or shown.time < each.ended:
            return shown._replace(experiment=each.id, arm=each.arm_for(str(shown.user)))
    return shown


def _visit(shown: ServedList, appeal: float, films: Sequence[str], random: Random) -> list[Event]:
    """The clicks on a list, and the order with which the visit may end."""
    user, chance = str(shown.user), appeal * _TOP_CLICK_RATE
    clicked = [item for rank, item in enumerate(shown.items, 1) if random.random() < chance / rank**0.6]
    bought = [item for item in clicked if random.random() < _BUYS_AFTER_CLICK]
    if not bought and random.random() < _BUYS_ANYWAY:
        bought = [random.choice(films)]
    clicks = [Event(user, item, None, shown.time + 10, kind="click", list_id=shown.id) for item in clicked]
    return clicks + [
        Event(user, item, None, shown.time + _VISIT, kind="purchase", revenue=random.choice(_PRICES))
        for item in bought
    ]
