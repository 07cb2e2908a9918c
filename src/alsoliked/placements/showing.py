"""Which variant of a placement one user is shown."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from alsoliked.placements.placement import Placement
from alsoliked.placements.stored import StoredPlacement


class Draft(NamedTuple):
    """The two arms that pick the items of an interleaved list, and the coin that says which goes first."""

    arms: Mapping[str, Placement]
    toss: Callable[[str, str], bool]


class Showing(NamedTuple):
    """A placement as one user gets it. Outside an experiment, it is the placement alone."""

    placement: Placement
    experiment: str = ""
    """The experiment's id."""
    arm: str = ""
    draft: Draft | None = None


def showing_for(
    stored: StoredPlacement,
    ids: Sequence[str],
    models: Collection[str],
    first_arm: Callable[[str, Sequence[str]], str | None],
    now: float,
) -> Showing:
    """What a person gets of a placement.

    Nobody takes part in an experiment while the placement is out of its dates, or an arm's model is missing.

    Args:
        stored: The placement.
        ids: The id that the person goes by, and then those merged into it, oldest first. A stranger has none,
            and takes part in no experiment.
        models: The names of the models that are served besides the main one.
        first_arm: Gives the earliest arm that any of some ids had in an experiment. A person keeps that.
        now: The time by the machine's clock.
    """
    placement, experiment = stored.placement, stored.running
    if not (experiment and ids and placement.dates.include(now)) or lacking_models(stored, models):
        return Showing(placement)
    if experiment.is_interleaved:
        return Showing(
            placement, experiment.id, draft=Draft(experiment.arms, partial(experiment.toss, ids[0]))
        )
    # The list of a visitor who has only just signed in may not be stored yet, so their id draws the arm.
    arm = (len(ids) > 1 and first_arm(experiment.id, ids)) or experiment.arm_for(ids[-1])
    return Showing(experiment.arms[arm], experiment.id, arm)


def lacking_models(stored: StoredPlacement, models: Collection[str]) -> list[str]:
    """The models that arms of the running experiment name, and that are not among `models`."""
    arms = stored.running.arms.values() if stored.running else ()
    return [arm.model for arm in arms if arm.model is not None and arm.model not in models]
