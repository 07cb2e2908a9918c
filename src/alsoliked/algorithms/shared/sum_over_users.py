"""Sums over all users, written once for one machine and for Spark, where the users are in blocks."""

from collections.abc import Callable
from typing import Any

from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions

SumOverUsers = Callable[[Callable[[Histories], tuple[Any, ...]]], tuple[Any, ...]]
"""Applies a function to each block of histories, and adds up each of the numbers or arrays that it gives."""


def in_one_block(data: Interactions) -> SumOverUsers:
    """The sum over the users of `data`, who are all in memory."""
    return lambda function: function(Histories.of(data))
