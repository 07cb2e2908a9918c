"""Collaborative filtering, from a file of ratings or purchases to a tested, served recommender."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import alsoliked.forks  # noqa: F401  (it has to be there before any fork)
from alsoliked.machine import conserve_address_space as _conserve_address_space

_conserve_address_space()

__version__ = "0.3.0"

# Names load on first use, so that the command line starts without NumPy, Polars or Numba.
_HOMES = {
    "errors": "AlsoLikedError NotReplacedError",
    "lifecycle.erasing": "forget",
    "lifecycle.restoring": "restore",
    "lifecycle.replacing": "rollback",
    "lifecycle.retraining": "retrain",
    "data.interactions": "Interactions",
    "io": "read",
    "io.events.backups": "backup",
    "algorithms.algorithm": "Algorithm",
    "algorithms.scorers.base": "Contributions Scorer",
    "algorithms.registry": "register",
    "algorithms.parameters": "choice flag number",
    "algorithms.als": "ALS",
    "algorithms.bayes_mf": "BayesianMF",
    "algorithms.bias": "Bias",
    "algorithms.buy_again": "BuyAgain",
    "algorithms.content": "Content",
    "algorithms.ease": "EASE",
    "algorithms.ials": "ImplicitALS",
    "algorithms.item_knn": "ItemKNN",
    "algorithms.next_item": "NextItem",
    "algorithms.content_knn": "ContentKNN",
    "algorithms.sparse_ease": "SparseEASE",
    "ranking.two_stage.algorithm": "TwoStage",
    "algorithms.personal_rank": "PersonalRank",
    "algorithms.popular": "Popular",
    "algorithms.rp3beta": "RP3Beta",
    "algorithms.spectral": "Spectral",
    "algorithms.svd": "SVD",
    "algorithms.user_knn": "UserKNN",
    "algorithms.weighting": "weight_matrix",
    "data.histories": "Histories",
    "model.model": "Model",
    "model.loading": "load",
    "machine": "use_threads",
    "tuning.auto": "Auto",
    "api": "evaluate fit similarity",
    "evaluation.report.report": "Report",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

if TYPE_CHECKING:
    from alsoliked.algorithms.algorithm import Algorithm
    from alsoliked.algorithms.als import ALS
    from alsoliked.algorithms.bayes_mf import BayesianMF
    from alsoliked.algorithms.bias import Bias
    from alsoliked.algorithms.buy_again import BuyAgain
    from alsoliked.algorithms.content import Content
    from alsoliked.algorithms.content_knn import ContentKNN
    from alsoliked.algorithms.ease import EASE
    from alsoliked.algorithms.ials import ImplicitALS
    from alsoliked.algorithms.item_knn import ItemKNN
    from alsoliked.algorithms.next_item import NextItem
    from alsoliked.algorithms.parameters import choice, flag, number
    from alsoliked.algorithms.personal_rank import PersonalRank
    from alsoliked.algorithms.popular import Popular
    from alsoliked.algorithms.registry import register
    from alsoliked.algorithms.rp3beta import RP3Beta
    from alsoliked.algorithms.scorers.base import Contributions, Scorer
    from alsoliked.algorithms.sparse_ease import SparseEASE
    from alsoliked.algorithms.spectral import Spectral
    from alsoliked.algorithms.svd import SVD
    from alsoliked.algorithms.user_knn import UserKNN
    from alsoliked.algorithms.weighting import weight_matrix
    from alsoliked.api import evaluate, fit, similarity
    from alsoliked.data.histories import Histories
    from alsoliked.data.interactions import Interactions
    from alsoliked.errors import AlsoLikedError, NotReplacedError
    from alsoliked.evaluation.report.report import Report
    from alsoliked.io import read
    from alsoliked.io.events.backups import backup
    from alsoliked.lifecycle.erasing import forget
    from alsoliked.lifecycle.replacing import rollback
    from alsoliked.lifecycle.restoring import restore
    from alsoliked.lifecycle.retraining import retrain
    from alsoliked.machine import use_threads
    from alsoliked.model.loading import load
    from alsoliked.model.model import Model
    from alsoliked.ranking.two_stage.algorithm import TwoStage
    from alsoliked.tuning.auto import Auto

__all__ = [
    "ALS",
    "EASE",
    "SVD",
    "Algorithm",
    "AlsoLikedError",
    "Auto",
    "BayesianMF",
    "Bias",
    "BuyAgain",
    "Content",
    "ContentKNN",
    "Contributions",
    "Histories",
    "ImplicitALS",
    "Interactions",
    "ItemKNN",
    "Model",
    "NextItem",
    "NotReplacedError",
    "PersonalRank",
    "Popular",
    "RP3Beta",
    "Report",
    "Scorer",
    "SparseEASE",
    "Spectral",
    "TwoStage",
    "UserKNN",
    "backup",
    "choice",
    "evaluate",
    "fit",
    "flag",
    "forget",
    "load",
    "number",
    "read",
    "register",
    "restore",
    "retrain",
    "rollback",
    "similarity",
    "use_threads",
    "weight_matrix",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'alsoliked' has no attribute {name!r}")
    return getattr(import_module(f"alsoliked.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
