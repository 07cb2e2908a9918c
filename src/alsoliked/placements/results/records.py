"""The results of a placement as plain JSON, which the server, the explorer and the command all show."""

from typing import Any, Literal

from typing_extensions import TypedDict  # pydantic cannot read the standard one before Python 3.12

Metric = Literal["clicks", "orders", "revenue"]
Status = Literal["winner", "undecided", "withheld"]
"""An experiment's verdict is withheld while its users are not split as its shares say."""


class Totals(TypedDict):
    lists: int
    clicks: int
    orders: int
    revenue: float


class Position(TypedDict):
    position: int
    shown: int
    clicks: int
    click_rate: float


class Day(Totals):
    """One day in UTC. A click, and an order that followed it, count on the day of the list."""

    day: str
    positions: list[Position]


class Lift(TypedDict):
    """How much more an arm brings than the control, as a share: 0.1 is 10% more. `high` may be unbounded."""

    estimate: float
    low: float
    high: float | None


class ArmSoFar(TypedDict):
    """An arm at some moment. `mean` is its metric for each user, and the control has no `lift`."""

    users: int
    mean: float | None
    lift: Lift | None


class Arm(ArmSoFar, Totals):
    """One arm. Its orders and revenue are all those of its users since their first list, clicked or not.

    Under `interleave`, every user sees both arms, and each has what followed from clicks on its own items.
    """

    share: float
    overrides: dict[str, Any]


class Moment(TypedDict):
    """An experiment as it stood at `time`, in seconds since 1970."""

    time: float
    arms: dict[str, ArmSoFar]


class Verdict(TypedDict):
    """`summary` is one sentence for a manager, and `details` are those that follow it."""

    status: Status
    winner: str | None
    summary: str
    details: list[str]
    days_to_verdict: float | None
    split_p: float | None


class ExperimentResults(Verdict):
    """One experiment. The first of its `arms` is the control, and times are in seconds since 1970."""

    name: str
    metric: Metric
    interleave: bool
    started: float
    ended: float | None
    arms: dict[str, Arm]
    timeline: list[Moment]


class Results(Totals):
    """All that is known of one placement. `orders` and `revenue` are those that followed its clicks.

    `summary` is the running experiment's verdict, or else the totals in a sentence. `earlier_experiments`
    has those that have ended, the latest first.
    """

    placement: str
    summary: str
    notes: list[str]
    is_made_up: bool
    positions: list[Position]
    days: list[Day]
    experiment: ExperimentResults | None
    earlier_experiments: list[ExperimentResults]
