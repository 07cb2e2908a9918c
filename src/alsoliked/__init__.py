"""Collaborative filtering, from a file of ratings or purchases to a tested, served recommender."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import alsoliked.forks  # noqa: F401  (it has to be there before any fork)

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without NumPy, Polars or Numba.
_HOMES = {
    "errors": "AlsoLikedError",
    "data.interactions": "Interactions",
    "io": "read",
    "algorithms.registry": "ALS Bias BayesianMF BuyAgain EASE ImplicitALS ItemKNN PersonalRank Popular "
    "RP3Beta SVD UserKNN",
    "model.model": "Model load",
    "machine": "use_threads",
    "tuning.auto": "Auto",
    "api": "evaluate fit",
    "evaluation.report.report": "Report",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

if TYPE_CHECKING:
    from alsoliked.algorithms.registry import (
        ALS,
        EASE,
        SVD,
        BayesianMF,
        Bias,
        BuyAgain,
        ImplicitALS,
        ItemKNN,
        PersonalRank,
        Popular,
        RP3Beta,
        UserKNN,
    )
    from alsoliked.api import evaluate, fit
    from alsoliked.data.interactions import Interactions
    from alsoliked.errors import AlsoLikedError
    from alsoliked.evaluation.report.report import Report
    from alsoliked.io import read
    from alsoliked.machine import use_threads
    from alsoliked.model.model import Model, load
    from alsoliked.tuning.auto import Auto

__all__ = [
    "ALS",
    "EASE",
    "SVD",
    "AlsoLikedError",
    "Auto",
    "BayesianMF",
    "Bias",
    "BuyAgain",
    "ImplicitALS",
    "Interactions",
    "ItemKNN",
    "Model",
    "PersonalRank",
    "Popular",
    "RP3Beta",
    "Report",
    "UserKNN",
    "evaluate",
    "fit",
    "load",
    "read",
    "use_threads",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'alsoliked' has no attribute {name!r}")
    return getattr(import_module(f"alsoliked.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
