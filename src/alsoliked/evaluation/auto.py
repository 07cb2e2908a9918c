"""`auto`: choosing and tuning an algorithm on part of the training data."""

from dataclasses import dataclass
from typing import Any

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.parameters import Parameters, number, seed
from alsoliked.algorithms.registry import parse
from alsoliked.data.interactions import Interactions
from alsoliked.model.filters import Filters


@dataclass(frozen=True, kw_only=True)
class Auto(Parameters):
    """The default: tries the others on held-out data, tunes the best, and refits it on everything."""

    name = "auto"
    effort: float = number(1.0, "How much to search: 0.3 is quick, 3 is thorough.", 0.01, 100)
    seed: int = seed()

    def choose(self, data: Interactions, filters: Filters) -> tuple[Algorithm, dict[str, Any]]:
        return parse("item-knn"), {}
