"""Choosing the split that suits the data and the options."""

from dataclasses import replace
from datetime import timedelta

from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.at_random import AtRandom, KFold
from alsoliked.data.splits.by_last_step import ByNext, are_visits
from alsoliked.data.splits.by_latest_share import ByLast
from alsoliked.data.splits.by_time import ByTime, returning_users, with_period
from alsoliked.data.splits.cold_start import ColdItems, ColdUsers
from alsoliked.data.splits.replay import Replay, has_fast_turnover, usual_replay
from alsoliked.data.splits.split import Split
from alsoliked.data.user_blocks import OneBlock
from alsoliked.errors import AlsoLikedError, unknown, whole_number

SPLITS: dict[str, type[Split]] = {
    each.kind: each for each in (ByTime, Replay, ByLast, ByNext, AtRandom, KFold, ColdItems, ColdUsers)
}
"""Every strategy, by the name that `--split` gives it."""
TRAINING_KINDS = ("next", "time", "replay", "last", "random")
"""The splits that a model can be trained for."""
COLD_KINDS = ("items", "users")

_MOST_FOLDS = 100
_ENOUGH_USERS = 200  # in each test period; or a quarter of all users, if that is fewer
_FEWEST_USERS = 30
_ONE_FOLD_FROM = 2_000_000  # interactions, from which a single period has enough users


def choose_split(
    data: Interactions,
    kind: str | None = None,
    *,
    test_period: str | timedelta | None = None,
    folds: int | None = None,
    liked_at: float | None = None,
    include_seen: bool = False,
) -> Split:
    """The split that was asked for or, by default, the first of these that suits the data.

    `replay` where items come and go within a period; `next` for ordered data and for visits; `random` without
    times; `time` where enough users return, or `replay` if some of their events are mere interest; `last`.

    Args:
        data: The interactions to split.
        kind: One of SPLITS.
        test_period: The length of each period. It implies a split by time.
        folds: The number of folds. More than one implies a split by time or, without times, `kfold`.
        liked_at: The lowest relevant value, which decides who counts as returning.
        include_seen: Whether lists may hold items that the user already has.
    """
    kind = None if kind is None else str(kind).strip().lower().replace("-", "")
    _check_options(kind, test_period, folds)
    if kind == "replay" and test_period is None and folds is None:
        # Where a replay is the default, asking for one must not give another period.
        usual = choose_split(data, liked_at=liked_at, include_seen=include_seen)
        if isinstance(usual, Replay):
            return replace(usual, why="")
    several = (folds or 1) > 1
    needs_periods = kind == "time" or test_period is not None
    split: Split
    if kind == "kfold":
        split = KFold(n_folds=folds or KFold.n_folds)
    elif kind == "replay":
        split = _replay(data, test_period, folds or 1)
    elif kind not in (None, "time"):
        split = SPLITS[kind](visits=kind == "next" and are_visits(data))
    elif kind is None and (fast := _replay_if_fast(data, test_period, folds or 1)):
        split = fast
    elif not (needs_periods or several) and (by_next := _next_if_it_suits(data)):
        split = by_next
    elif not (needs_periods or data.is_timed):
        why = f"{'The' if data.latest is None else 'Most of the'} data has no times."
        split = KFold(n_folds=folds, why=why) if folds and several else AtRandom(why=why)
    else:
        ByTime().check(data)
        n_folds = folds or (3 if len(data) < _ONE_FOLD_FROM else 1)
        if test_period is not None:
            split = with_period(data, test_period, n_folds, may_be_fewer=folds is None)
        else:
            split = _time_or_last(
                data, n_folds, liked_at, include_seen, must_be_time=needs_periods or several
            )
        if kind is None and isinstance(split, ByTime) and data.has_interest:
            why = "What people look at tells what they are about to take."
            split = Replay(period=split.period, n_folds=folds or 1, why=why)
    split.check(data)
    if isinstance(split, ByNext):
        split = replace(split, sittings=split.goes_by_sittings(OneBlock(data)))
    return replace(split, repeats=include_seen and data.has_repeats and not isinstance(split, AtRandom))


def _check_options(kind: str | None, test_period: str | timedelta | None, folds: int | None) -> None:
    """Refuse an unknown kind of split, and options that do not go with the kind."""
    if kind is not None and kind not in SPLITS:
        raise unknown("split", kind, list(SPLITS))
    if kind in COLD_KINDS and (test_period is not None or folds not in (None, 1)):
        raise AlsoLikedError(f"--split={kind} makes one random fold; leave out --test-period and --folds")
    if folds is not None and whole_number("folds", folds, 2 if kind == "kfold" else 1) > _MOST_FOLDS:
        raise AlsoLikedError(f"--folds must be at most {_MOST_FOLDS}, not {folds}")
    if test_period is not None and kind not in (None, "time", "replay"):
        raise AlsoLikedError(
            f"--test-period is for --split=time or replay, not {kind}; leave one of them out"
        )
    if kind not in (None, "time", "replay", "kfold") and (folds or 1) > 1:
        raise AlsoLikedError(f"--split={kind} makes one fold; for {folds}, use --split=time or kfold")


def _replay(data: Interactions, period: str | timedelta | None, folds: int) -> Replay:
    Replay().check(data)
    if period is not None:
        return Replay(period=with_period(data, period, folds, may_be_fewer=False).period, n_folds=folds)
    if (split := usual_replay(data, folds)) is None:
        raise AlsoLikedError("the later half of the data has no period to replay; set --test-period")
    return split


def _replay_if_fast(data: Interactions, period: str | timedelta | None, folds: int) -> Replay | None:
    if not data.is_timed or data.ordered:
        return None
    split = usual_replay(data, folds) if period is None else _replay(data, period, folds)
    if split is None or not has_fast_turnover(data, split):
        return None
    return replace(split, why="Many of the items that people take are too new for a fit to have seen them.")


def _next_if_it_suits(data: Interactions) -> ByNext | None:
    visits = are_visits(data)
    if data.ordered:
        return ByNext(visits=visits, why="The rows are in order.") if data.events.steps.any() else None
    if visits:
        return ByNext(visits=True, why="The users are visits: nearly all are over within a day.")
    return None


def _time_or_last(
    data: Interactions, folds: int, liked_at: float | None, include_seen: bool, *, must_be_time: bool
) -> Split:
    """A split by time, with the shortest period in which enough users return; or `last` if there is none."""
    best, most_users = None, 0.0
    for split, users in returning_users(data, folds, liked_at, include_seen):
        if users >= max(_FEWEST_USERS, min(_ENOUGH_USERS, data.n_users / 4)):
            return split if must_be_time else replace(split, why="Enough users return after a cut-off.")
        if users > most_users:
            best, most_users = split, users
    # `last` holds out whole pairs, so it cannot show what is bought again.
    if best and (must_be_time or (include_seen and data.has_repeats)):
        return best
    if must_be_time:
        raise AlsoLikedError(
            "no user comes back after a cut-off in the later half of the data, so it cannot be split by "
            "time; use --split=last or kfold, or set --test-period"
        )
    # Nor can it show what is bought after it was viewed.
    return (ByNext if data.has_interest else ByLast)(why="Too few users return after a cut-off in time.")
