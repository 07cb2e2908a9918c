"""The base class of every algorithm, and the parameters that most rankers share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from alsoliked.algorithms import registry
from alsoliked.algorithms.configuration import Configurable
from alsoliked.algorithms.parameters import choice, span
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.shared.half_lives import half_lives_for
from alsoliked.algorithms.shared.weighting import Weighting, default_weighting
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import OneBlock, UserBlocks
from alsoliked.errors import AlsoLikedError

MOST_STEPS = 5e9
"""A method that does its work at query time is not tried by default if all lists would cost more steps."""


@dataclass(frozen=True, kw_only=True)
class Algorithm(Configurable, ABC):
    """The base class of every recommendation method. An instance holds hyperparameters, and no data.

    A fit calls `resolved` to check the parameters against the data and work out any that are "auto". Then it
    calls `learn`, which returns the state: the NumPy arrays that the model file stores. `scorer` turns the
    state and the data into the `Scorer` that answers questions, and is called again after each load and
    update. A subclass must define `scorer`, and needs `learn` only if it has something to fit.

    `resolved` and `learn` take all the data at once, so they run only on one machine. Each has a second form,
    `resolved_over` and `learn_over`, which takes the users in blocks and so can also run on Spark. Define one
    form of a step, not both: the other is added to your class, and calls yours with the data as one block.
    In a subclass you may override either form, whichever the parent defines, and call it with `super()`.

    The dataclass fields of a subclass are its parameters. The first line of its docstring is its entry in
    `alsoliked algorithms`. The class attributes tell `auto`, `evaluate`, `forget` and Spark what the method
    needs and what it can do.
    """

    needs_ratings: ClassVar[bool] = False
    """It cannot be fitted to implicit feedback."""
    needs_order: ClassVar[bool] = False
    """It needs to know the order of each user's interactions."""
    needs_catalogue: ClassVar[bool] = False
    """It needs a catalogue of the items."""
    can_predict: ClassVar[bool] = False
    """Its scorer has `predict`, for ratings."""
    ranks_new_items: ClassVar[bool] = False
    """It scores cold items, which only the catalogue has. For any other method, `content` ranks those."""
    is_baseline: ClassVar[bool] = False
    """It knows nothing of taste, and is what other methods are compared with."""
    runs_on_spark: ClassVar[bool] = False
    """`alsoliked.spark` can fit it, by `learn_over`. This is not inherited: each class must say so itself."""
    per_user_state: ClassVar[tuple[str, ...]] = ()
    """The names of the state's arrays that have a row for each user."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.runs_on_spark = vars(cls).get("runs_on_spark", False)
        _add_other_form(cls, "resolved", "resolved_over")
        _add_other_form(cls, "learn", "learn_over")

    def learn(self, data: Interactions) -> State:
        """Fit the method, and return what it learnt as NumPy arrays by name. By default, nothing.

        Args:
            data: The training data.
        """
        return {}

    def learn_over(self, blocks: UserBlocks) -> State:
        """As `learn`, for users in blocks. On a cluster, the state has no array with a row for each user.

        Args:
            blocks: The training data.
        """
        return {}

    @abstractmethod
    def scorer(self, state: State, data: Interactions) -> Scorer:
        """Make the scorer of a fitted model. This runs at every load and update, so it should be quick.

        Args:
            state: What `learn` returned. The arrays may be read-only.
            data: The model's data. After an update it may hold more users and items than `state` knows.
        """

    def with_catalogue(self, state: State, old: Interactions, new: Interactions) -> State:
        """The state once an update has changed the catalogue. By default, it stays as it is.

        Args:
            state: The state so far.
            old: The data before the update.
            new: The data after it.
        """
        return state

    def resolved(self, data: Interactions) -> Self:
        """These parameters, checked against the data, with each "auto" that depends on it worked out.

        Args:
            data: The training data.
        """
        return Algorithm.resolved_over(self, OneBlock(data))

    def resolved_over(self, blocks: UserBlocks) -> Self:
        """As `resolved`, for users in blocks.

        Args:
            blocks: The training data.
        """
        if not (blocks.is_local or self.runs_on_spark):
            raise not_on_spark(self.name)
        if problem := self.unmet_need(blocks.data):
            raise AlsoLikedError(f"{self.name} {problem}")
        return self

    @classmethod
    def unmet_need(cls, data: Interactions) -> str | None:
        """What the method needs and the data lacks, in words, or None if it can be fitted.

        Args:
            data: The training data.
        """
        if cls.needs_ratings and data.scale is None:
            return (
                "needs ratings, and the data is implicit feedback; use ials or auto, "
                "or read it with --feedback=ratings"
            )
        if cls.needs_order and not data.has_order:
            return "needs the order of the rows; name their times with --time-col, or give --ordered=True"
        if cls.needs_catalogue and data.catalogue is None:
            return "needs a catalogue; give one with --items=FILE"
        return None

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        """The settings that `auto` and `evaluate` try for lists. By default none. It is not inherited.

        Args:
            data: The training data. Return nothing where the method would be too slow on it.
            effort: How much time the user will spend; 1 is the default.
        """
        return []

    @classmethod
    def default_rating_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        """As `default_variants`, but the settings to try for predicting ratings.

        Args:
            data: The training data, which holds ratings.
            effort: How much time the user will spend; 1 is the default.
        """
        return []

    @classmethod
    def search_space(cls, data: Interactions) -> dict[str, tuple[Any, ...]]:
        """The values that `auto` may try for each parameter, in order. By default, each one's `tune`.

        Args:
            data: The data that is searched on.
        """
        return {name: parameter.tune for name, parameter, _ in cls.declared() if parameter.tune}

    def default_value(self, name: str, data: Interactions) -> Any:
        """The value that a parameter has for lists, once "auto" is worked out.

        Args:
            name: The parameter.
            data: The training data.
        """
        return getattr(self.resolved(data), name)

    def user_state_keys(self) -> tuple[str, ...]:
        """`per_user_state`, and that of any child algorithms, as keys of the whole state."""
        return self.per_user_state

    @property
    def predicts_ratings(self) -> bool:
        """Whether a model with these parameters can predict ratings."""
        return self.can_predict

    @property
    def lists_only_seen(self) -> bool:
        """Whether it scores nothing but the history's own items. Then `include_seen` is the default."""
        return False

    @property
    def needs_retraining(self) -> bool:
        """Whether a new fit learns anything that `update` does not, so that a model can go stale."""
        return True

    @property
    def is_exact(self) -> bool:
        """Whether the fit must keep every user, even the likely crawlers that are otherwise left out."""
        return False

    @property
    def needs_all_histories(self) -> bool:
        """Whether a list is made from other users' histories, and not from the state alone."""
        return False

    @property
    def fallback_half_life(self) -> str | None:
        """The half-life by which the popular items that fill a short list are ranked."""
        return None


def _add_other_form(cls: type[Algorithm], data_form: str, blocks_form: str) -> None:
    """If `cls` defines only one form of a step, such as `learn` or `learn_over`, give it the other.

    The added method calls the very function that `cls` defines. If it called it through `self`, a subclass
    that overrides one form and calls `super()` could be sent back to its own override, without end.
    """
    owner = next(base for base in cls.__mro__ if vars(base).keys() & {data_form, blocks_form})
    if owner is not cls and issubclass(owner, Algorithm):
        return  # both forms are inherited; any other owner is `cls` itself, or a plain mixin
    # Not `vars(owner)` itself in the closures below, since Spark could not pickle that.
    on_data: Any = vars(owner).get(data_form)
    on_blocks: Any = vars(owner).get(blocks_form)

    def as_one_block(self: Algorithm, data: Interactions) -> Any:
        return on_blocks.__get__(self)(OneBlock(data))

    def on_one_machine(self: Algorithm, blocks: UserBlocks) -> Any:
        if blocks.is_local:
            return on_data.__get__(self)(blocks.data)
        if not self.runs_on_spark:
            raise not_on_spark(self.name)
        raise AlsoLikedError(
            f"{self.name} does not run on Spark, since its {data_form} needs all the data on one machine; "
            f"define {blocks_form} in its place"
        )

    if on_data is None:
        setattr(cls, data_form, as_one_block)
    elif on_blocks is None:
        setattr(cls, blocks_form, on_one_machine)


def not_on_spark(name: str) -> AlsoLikedError:
    """The error for an algorithm that Spark cannot fit. It names those that Spark can."""
    *others, last = (each for each, cls in algorithm_classes().items() if cls.runs_on_spark)
    return AlsoLikedError(f"{name} does not run on Spark; choose auto, {', '.join(others)} or {last}")


@dataclass(frozen=True, kw_only=True)
class Ageing(Algorithm):
    """An algorithm in which old interactions may count less."""

    half_life: str | None = span(
        "An interaction of this age counts half, in the fit, the history and the fallback."
    )

    def resolved_over(self, blocks: UserBlocks) -> Self:
        if self.half_life is not None and blocks.data.latest is None:
            raise AlsoLikedError(f"{self.name}: half_life needs times; name their column with --time-col")
        return super().resolved_over(blocks)

    @classmethod
    def search_space(cls, data: Interactions) -> dict[str, tuple[Any, ...]]:
        ages = {"half_life": (*half_lives_for(data), None)} if data.is_timed else {}
        return super().search_space(data) | ages

    @property
    def fallback_half_life(self) -> str | None:
        return self.half_life


@dataclass(frozen=True, kw_only=True)
class Weighted(Ageing):
    """An algorithm that turns each interaction's value and age into a weight."""

    weighting: str = choice(
        "auto",
        "A value counts as 1, as log2(1 + value), as itself, or (signed) 0 at a dislike and 1 at a like.",
        "binary",
        "log",
        "raw",
        "signed",
    )

    def resolved_over(self, blocks: UserBlocks) -> Self:
        if self.weighting == "signed" and blocks.data.scale is None:
            raise AlsoLikedError(f"{self.name}: weighting=signed needs ratings; use binary, log or raw")
        checked = super().resolved_over(blocks)
        if self.weighting != "auto":
            return checked
        return replace(checked, weighting=self.default_weighting(blocks.data))

    @classmethod
    def search_space(cls, data: Interactions) -> dict[str, tuple[Any, ...]]:
        # Ratings stay signed, or dislikes would promote their neighbours.
        if data.scale or not len(data) or data.values.min() == data.values.max():
            return super().search_space(data)
        # binary would discard the weights that the user gave. Without those, raw lets one binge dominate.
        weightings = ("log", "raw") if data.event_weights else ("binary", "log")
        return {"weighting": weightings} | super().search_space(data)

    def default_weighting(self, data: Interactions) -> str:
        """What `weighting=auto` means on this data."""
        return default_weighting(data)

    def weights_for(self, data: Interactions) -> Weighting:
        """The weighting that these parameters describe, on this data's scale and clock."""
        return Weighting.of(self.weighting, self.half_life, data)


def algorithm_classes() -> dict[str, type[Algorithm]]:
    """Every algorithm by name, plug-ins included."""
    classes = {name: registry.require(name) for name in registry.names()}
    return {name: cls for name, cls in classes.items() if issubclass(cls, Algorithm)}


def default_algorithms(data: Interactions, effort: float = 1.0, *, ratings: bool = False) -> list[Algorithm]:
    """The default variants, for lists or for `ratings`, of every algorithm whose needs the data meets."""
    method = "default_rating_variants" if ratings else "default_variants"
    return [
        variant
        for cls in algorithm_classes().values()
        if method in vars(cls) and cls.unmet_need(data) is None and (data.scale or not ratings)
        for variant in getattr(cls, method)(data, effort)
    ]


def learnt_state(algorithm: Algorithm, data: Interactions) -> State:
    """What `algorithm` learns from `data`, once it is checked."""
    return storable_state(algorithm, algorithm.learn(data))


def storable_state(algorithm: Algorithm, state: object) -> State:
    """The `state` that `algorithm` has learnt. Anything that a model file could not hold is an error."""
    rule = f"{algorithm.name}: learn must return a dict of NumPy arrays of numbers"
    if not isinstance(state, dict):
        raise AlsoLikedError(f"{rule}, not {type(state).__name__}")
    for name, array in state.items():
        if not (isinstance(name, str) and isinstance(array, np.ndarray) and array.dtype.kind in "biuf"):
            raise AlsoLikedError(
                f"{rule}, and {name!r} is not one; store a sparse matrix as its data, indices and indptr"
            )
    return state


def check_state(condition: object) -> None:
    """Raise unless `condition` holds, so that a damaged file cannot send a kernel out of bounds."""
    if not condition:
        raise AlsoLikedError("its arrays do not fit together")
