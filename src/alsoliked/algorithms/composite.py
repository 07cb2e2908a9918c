"""Algorithms that have other algorithms among their parameters."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.parameters import Parameters, declare
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.spec import parse, split_outside_brackets, unbracketed
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.errors import AlsoLikedError


def child(default: object, text: str) -> Any:
    """Declare a parameter that holds one algorithm. `default` is an algorithm, "auto" or None."""
    return declare(default, text, "a SPEC in [brackets]", as_algorithm)


def children(default: object, text: str) -> Any:
    """Declare a parameter that holds a tuple of algorithms. `default` is such a tuple, "auto" or None."""

    def convert(value: object) -> tuple[Algorithm, ...]:
        if isinstance(value, str):
            value = filter(str.strip, split_outside_brackets(unbracketed(value), ";"))
        if isinstance(value, Iterable) and not isinstance(value, Mapping):
            return tuple(map(as_algorithm, value))
        return (as_algorithm(value),)

    return declare(default, text, "SPECs in brackets, such as [ease;ials]", convert)


def as_algorithm(value: object) -> Algorithm:
    """An algorithm, from itself, its SPEC or its configuration."""
    if isinstance(value, Mapping):
        return Algorithm.from_config(value)
    found = parse(value) if isinstance(value, str) else value
    if isinstance(found, Algorithm):
        return found
    if isinstance(found, Parameters):
        raise AlsoLikedError(f"{found.name} cannot be part of another algorithm; use it alone")
    raise ValueError


def joined(states: Iterable[State]) -> State:
    """The children's states as one, in which the keys of child number i start with `i/`."""
    return {f"{index}/{name}": array for index, state in enumerate(states) for name, array in state.items()}


def child_state(state: State, index: int | str) -> State:
    """One child's part of a `joined` state."""
    prefix = f"{index}/"
    return {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}


@dataclass(frozen=True, kw_only=True)
class Composite(Algorithm):
    """The base of algorithms that contain others. It fits each child, and keeps their states as one."""

    @property
    def child_algorithms(self) -> tuple[Algorithm, ...]:
        """Every child, in the order of the fields. A child's index here is its number in the state."""
        values = [getattr(self, each.name) for each in fields(self)]
        flat = [one for value in values for one in (value if isinstance(value, tuple) else [value])]
        return tuple(one for one in flat if isinstance(one, Algorithm))

    def map_children(self, change: Callable[[Algorithm], Algorithm]) -> Self:
        """A copy with `change` applied to every child."""

        def changed(value: object) -> Any:
            if isinstance(value, tuple):
                return tuple(map(changed, value))
            return change(value) if isinstance(value, Algorithm) else value

        return replace(self, **{each.name: changed(getattr(self, each.name)) for each in fields(self)})

    def child_scorers(self, state: State, data: Interactions) -> list[Scorer]:
        """A scorer for each of `child_algorithms`."""
        return [each.scorer(child_state(state, i), data) for i, each in enumerate(self.child_algorithms)]

    def resolved_over(self, blocks: UserBlocks) -> Self:
        checked = super().resolved_over(blocks).map_children(lambda each: each.resolved_over(blocks))
        if not blocks.is_local and (needy := checked.children_that_need_histories()):
            raise AlsoLikedError(
                f"{needy[0].name} needs every user's history here, so on Spark it cannot be part of "
                "another algorithm; use it alone"
            )
        return checked

    def children_that_need_histories(self) -> list[Algorithm]:
        """The children that cannot do their part from their state alone."""
        return [each for each in self.child_algorithms if each.needs_all_histories]

    def learn_over(self, blocks: UserBlocks) -> State:
        return joined(each.learn_over(blocks) for each in self.child_algorithms)

    def with_catalogue(self, state: State, old: Interactions, new: Interactions) -> State:
        children = enumerate(self.child_algorithms)
        return state | joined(each.with_catalogue(child_state(state, i), old, new) for i, each in children)

    def with_seed(self, seed: int) -> Self:
        return super().with_seed(seed).map_children(lambda each: each.with_seed(seed))

    def aimed_at(self, split: str | None, include_seen: bool | None) -> Self:
        return self.map_children(lambda each: each.aimed_at(split, include_seen))

    def user_state_keys(self) -> tuple[str, ...]:
        keys = (
            f"{i}/{key}" for i, each in enumerate(self.child_algorithms) for key in each.user_state_keys()
        )
        return (*self.per_user_state, *keys)

    @property
    def needs_retraining(self) -> bool:
        return any(each.needs_retraining for each in self.child_algorithms)

    @property
    def is_exact(self) -> bool:
        return any(each.is_exact for each in self.child_algorithms)

    @property
    def needs_all_histories(self) -> bool:
        return any(each.needs_all_histories for each in self.child_algorithms)

    @property
    def fallback_half_life(self) -> str | None:
        return next((each.fallback_half_life for each in self.child_algorithms), None)
