"""Training data as blocks of users, so that a fit is written once for one machine and for a cluster."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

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
    """The items, with their `fitted_counts`, and the catalogue, scale and clock. It need hold no user."""
    n_users: int
    n_pairs: int

    @abstractmethod
    def reduced(
        self, function: Callable[[Interactions, int], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """Apply `function` to each block and its number, and `combine` the results in the blocks' order."""

    @abstractmethod
    def narrowed(
        self, function: Callable[[Interactions, int], Interactions]
    ) -> AbstractContextManager["UserBlocks"]:
        """The blocks with only the rows that `function` keeps of each. Users and items keep their numbers."""

    def total(self, function: Callable[[Histories], tuple[Any, ...]]) -> tuple[Any, ...]:
        """The sum over all blocks of each number or array that `function` gives for a block's histories."""
        return self.reduced(lambda block, _: function(Histories.of(block)), added)


def added(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """The sum of each two elements in the same place."""
    return tuple(map(operator.add, first, second))


class OneBlock(UserBlocks):
    """The data of one machine, which is all in memory."""

    def __init__(self, data: Interactions) -> None:
        self.data, self.n_users, self.n_pairs = data, data.n_users, len(data)

    def reduced(
        self, function: Callable[[Interactions, int], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        return function(self.data, 0)

    @contextmanager
    def narrowed(self, function: Callable[[Interactions, int], Interactions]) -> Iterator["OneBlock"]:
        yield OneBlock(function(self.data, 0))
