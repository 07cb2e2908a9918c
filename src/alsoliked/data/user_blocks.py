"""Training data as blocks of users, so that a fit is written once for one machine and for a cluster."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, Generic, Self, TypeVar

from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions

Result = TypeVar("Result")


class UserBlocks(ABC):
    """Interactions whose users are divided into blocks, which may be on other machines.

    A block is ordinary `Interactions`, with all the rows of its own users, and with the items and the clock
    of the whole. The functions that are applied to blocks are pickled and sent to them, so they should refer
    to little, and what they give back must not grow with the block.
    """

    data: Interactions
    """The items, with their `fitted_counts`, and the catalogue, scale and clock. On Spark it has no users."""
    n_users: int
    n_pairs: int
    """The number of distinct pairs of a user and an item, in all the blocks."""
    is_local: ClassVar[bool] = False
    """Whether there is one block, which is `data` itself."""

    @abstractmethod
    def reduced(
        self, function: Callable[[Interactions, int], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """Apply `function` to each block and its number, and `combine` the results in the blocks' order."""

    @abstractmethod
    def gathered(self, function: Callable[[Interactions, int], Iterable[Result]]) -> list[Result]:
        """All that `function` yields for each block and its number, in order.

        Each piece should be small, and all of them together must fit in memory here.
        """

    @abstractmethod
    def narrowed(self, function: Callable[[Interactions, int], Interactions]) -> AbstractContextManager[Self]:
        """The blocks with only the rows that `function` keeps of each. Users and items keep their numbers."""

    def require_room(self, size: float, what: str, advice: str) -> None:  # noqa: B027
        """Raise an error if `size` bytes are too many to send to the blocks, which on one machine is never.

        The message says `what` is too large, and gives the `advice`.
        """

    def total(self, function: Callable[[Histories], tuple[Any, ...]]) -> tuple[Any, ...]:
        """The sum over all blocks of each number or array that `function` gives for a block's histories."""
        return self.reduced(lambda block, _: function(Histories.of(block)), added)


def added(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Add two tuples, element by element."""
    return tuple(map(operator.add, first, second))


class Remembered(Generic[Result]):
    """A function of a block and its number, for several passes over the same blocks.

    One machine works it out only once. On a cluster, each pass is sent a new copy, which knows nothing yet.
    """

    def __init__(self, function: Callable[[Interactions, int], Result]) -> None:
        self._function = function
        self._results: dict[int, Result] = {}

    def __call__(self, block: Interactions, number: int) -> Result:
        if number not in self._results:
            self._results = {number: self._function(block, number)}
        return self._results[number]


class OneBlock(UserBlocks):
    """The data of one machine, which is all in memory."""

    is_local = True

    def __init__(self, data: Interactions) -> None:
        self.data, self.n_users, self.n_pairs = data, data.n_users, len(data)

    def reduced(
        self, function: Callable[[Interactions, int], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        return function(self.data, 0)

    def gathered(self, function: Callable[[Interactions, int], Iterable[Result]]) -> list[Result]:
        return list(function(self.data, 0))

    @contextmanager
    def narrowed(self, function: Callable[[Interactions, int], Interactions]) -> Iterator["OneBlock"]:
        yield OneBlock(function(self.data, 0))
