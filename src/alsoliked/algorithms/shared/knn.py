"""What item-knn and user-knn share: their parameters, and predicting a rating by a vote of neighbours."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from alsoliked.algorithms.algorithm import Weighted
from alsoliked.algorithms.parameters import Automatic, choice, flag, number
from alsoliked.algorithms.scorers.base import Contributions, Scorer, rating_floor
from alsoliked.algorithms.shared.neighbour_index import (
    OF_WEIGHTS,
    SIMILARITIES,
    Comparison,
    Neighbours,
    textbook_similarity,
)
from alsoliked.algorithms.shared.rating_baseline import Baseline
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.neighbours import nearest, votes
from alsoliked.kernels.similarity.rows import Vectors
from alsoliked.kernels.sparse import Sparse

Job = Literal["sum", "prediction"]

# A few co-ratings agree perfectly by chance, so a correlation needs far more shrinkage than a cosine.
_CORRELATION_SHRINK = 100.0


@dataclass(frozen=True, kw_only=True)
class Neighbourhood(Weighted):
    """The parameters of the two k-nearest-neighbour methods."""

    can_predict = True
    auto_values: ClassVar[dict[Job, dict[str, Any]]]
    """What each `auto` means. Lists and ratings are best served by different settings."""

    textbook: bool = flag(
        False,
        "Every parameter that is not given is the textbook's: all neighbours, no shrinkage and no damping; "
        "for ratings, pearson and a weighted mean; else jaccard and a sum.",
    )
    similarity: str = choice("auto", "auto: cosine for lists, pearson-baseline for ratings.", *SIMILARITIES)
    k: int | Literal["all", "auto"] = number(
        "auto", "Neighbours used.", 1, whole=True, words=("all",), tune=(0.15, 0.4, 1, 2, 5)
    )
    min_overlap: int = number(1, "Pairs with fewer co-ratings have no similarity.", 1, whole=True)
    shrink: float | Automatic = number(
        "auto", "similarity × overlap / (overlap + shrink); 0 turns it off.", tune=(0, 1, 4, 16)
    )
    positive_only: bool = flag(True, "false keeps similarities of 0 and below.")
    predictor: str = choice(
        "auto", "Average the ratings, or their residuals from the mean or (auto) from the bias model.",
        "mean", "centered", "baseline",
    )  # fmt: skip
    damping: float | Automatic = number(
        "auto",
        "Added to a prediction's Σ |similarity|; auto: 0 unless similarity and predictor are defaults.",
    )
    rank_by: Job | Automatic = choice(
        "auto", "Rank by Σ similarity × rating (auto), or by predicted rating.", "sum", "prediction"
    )
    dislike_at: float | Automatic | None = number(
        "auto", "Under sum, ratings up to this are dislikes; auto: 2 of 5.", -1e9, words=("none",)
    )
    dislike_weight: float = number(1.0, "A dislike adds -dislike_weight × similarity.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in self.implied_values().items():
            if getattr(self, name) == "auto":
                object.__setattr__(self, name, value)

    @property
    def is_exact(self) -> bool:
        return self.textbook

    def implied_values(self) -> dict[str, Any]:
        return super().implied_values() | (
            {} if self.textbook else {"predictor": "baseline", "rank_by": "sum"}
        )

    def resolved_over(self, blocks: UserBlocks) -> Self:
        data = blocks.data
        if self.rank_by == "prediction" and data.scale is None:
            raise AlsoLikedError(f"{self.name}: rank_by=prediction needs ratings; use rank_by=sum")
        scale = data.scale
        values: dict[str, Any] = {
            "dislike_at": scale.disliked_at if scale and scale.low < scale.high else None
        }
        if self.textbook:
            values = {"similarity": textbook_similarity(data), "k": "all", "shrink": 0, "damping": 0}
            values |= {"predictor": "mean", "rank_by": "prediction" if scale else "sum", "dislike_at": None}
            values |= {"weighting": "raw"} if scale else {}
        filled = replace(
            self, **{name: value for name, value in values.items() if getattr(self, name) == "auto"}
        )
        return super(Neighbourhood, filled).resolved_over(blocks)

    def default_weighting(self, data: Interactions) -> str:
        if data.scale:  # the textbook sum is of ratings, unless even likes are negative on this scale
            return "raw" if data.scale.disliked_at >= 0 else "signed"
        return super().default_weighting(data) if self.similarity in ("auto", *OF_WEIGHTS) else "log"

    def default_value(self, name: str, data: Interactions) -> Any:
        return self.auto_values["sum"].get(name) or super().default_value(name, data)

    def setting(self, name: str, job: Job) -> Any:
        """A parameter's value for lists ("sum") or for ratings ("prediction")."""
        if name == "shrink" and self.shrink == "auto" and self.similarity not in ("auto", *OF_WEIGHTS):
            return _CORRELATION_SHRINK
        return self.auto_values[job][name] if getattr(self, name) == "auto" else getattr(self, name)

    def neighbours_for(self, job: Job) -> int | None:
        """`k` for a job. None means all."""
        return None if self.k == "all" else int(self.setting("k", job))

    def comparison_for(self, job: Job, data: Interactions) -> Comparison:
        weighting = self.weights_for(data)
        if self.similarity == "auto" and data.scale and weighting.kind == "raw":
            weighting = replace(weighting, kind="signed")  # under raw, a 1 and a 5 would agree
        similarity, shrink = self.setting("similarity", job), self.setting("shrink", job)
        is_undamped = self.damping == "auto" and (self.similarity != "auto" or self.predictor != "baseline")
        damping = 0.0 if is_undamped else self.setting("damping", "prediction")
        return Comparison(
            similarity, weighting, self.min_overlap, shrink, self.positive_only, damping, self.textbook
        )

    def summed(self, histories: Histories, data: Interactions) -> Sparse:
        """Weigh each history entry for ranking by a sum. The weight is then multiplied by a similarity."""
        weighting, values = self.weights_for(data), histories.table.values
        weights = weighting.weights(values)
        if data.scale and self.dislike_at is not None:
            weights = np.where(
                values <= np.float32(self.dislike_at), np.float32(-self.dislike_weight), weights
            )
        return histories.table.with_values(weighting.aged(weights, histories.times, histories.clock))


class KnnScorer(Scorer):
    """A scorer whose neighbours come from the similarity that its parameters name."""

    def neighbour_index(self, *, of_users: bool) -> Neighbours | None:
        return self.user_neighbours if of_users else self.item_neighbours


class Voting(KnnScorer):
    """Predicts ratings, and ranks by them. Similarities are found on demand, so none is lost to pruning."""

    remainder = "baseline"
    voter: ClassVar[Literal["item", "user"]]

    def __init__(self, data: Interactions, algorithm: Neighbourhood) -> None:
        super().__init__(data)
        self.min_score = rating_floor(data)
        self._algorithm, self._k = algorithm, algorithm.neighbours_for("prediction")

    @abstractmethod
    def prediction_inputs(
        self, histories: Histories, residuals: Sparse
    ) -> tuple[Neighbours, Vectors, Sparse]:
        """The index of possible neighbours, the queries for it, and rows of the neighbours' residuals."""

    @property
    def comparison(self) -> Comparison:
        return self._algorithm.comparison_for("prediction", self.data)

    @cached_property
    def centre(self) -> Baseline:
        """The baseline that is subtracted from ratings before the vote, and added back after it."""
        means = Baseline.item_means if self.voter == "item" else Baseline.user_means
        make = {"mean": Baseline.zero, "centered": means, "baseline": Baseline.fitted}[
            self._algorithm.predictor
        ]
        return make(Histories.of(self.data).rated())

    @property
    def batch_size(self) -> int:
        return max(1, 1_000_000 // self.data.n_items)

    def predict(self, histories: Histories, rows: Array, items: Array) -> Array:
        residuals, biases = self.centre.residuals(histories.rated())
        neighbours, queries, ratings = self.prediction_inputs(histories, residuals)
        asked, rating_rows = (items, rows) if self.voter == "item" else (rows, items)
        index = neighbours.index
        if self.voter == "item" and len(items) > 4 * len(residuals.indices):
            index = index.among(np.bincount(residuals.indices, minlength=index.size) > 0)
        voted = votes(index, queries, asked, ratings, rating_rows, self._k)
        return voted + self.centre.expected[items] + biases[rows]  # type: ignore[no-any-return]

    def scores(self, histories: Histories) -> Array:
        rows, items = np.divmod(np.arange(len(histories) * self.data.n_items), self.data.n_items)
        predicted = np.clip(self.predict(histories, rows, items), *(self.data.scale or (None, None)))
        return predicted.astype(np.float32).reshape(len(histories), -1)

    def contributions(self, history: Histories, items: Array) -> list[Contributions]:
        neighbours, queries, ratings = self.prediction_inputs(
            history, self.centre.residuals(history.rated())[0]
        )
        index, of_items = neighbours.index, self.voter == "item"
        if of_items and len(items) > 4 * len(ratings.indices):
            index = index.among(np.bincount(ratings.indices, minlength=index.size) > 0)
        similar = nearest(index, queries.take(items) if of_items else queries, None)
        votes_by_item = [
            _vote_shares(
                similar.row(place if of_items else 0),
                ratings.row(0 if of_items else item),
                self._k,
                index.measure.damping,
            )
            for place, item in enumerate(items)
        ]
        voters = np.unique(np.concatenate([own for own, _ in votes_by_item]))
        amounts = np.zeros((len(items), len(voters)))
        for row, (own, shares) in zip(amounts, votes_by_item, strict=True):
            row[np.searchsorted(voters, own)] = shares
        return [Contributions(self.voter, voters, amounts)]


def _vote_shares(
    similar: tuple[Array, Array], rated: tuple[Array, Array], k: int | None, damping: float
) -> tuple[Array, Array]:
    """The k most similar among those with a rating, and what each adds. Both inputs are sparse rows."""
    voters, in_similar, in_rated = np.intersect1d(
        similar[0], rated[0], assume_unique=True, return_indices=True
    )
    chosen = np.argsort(-similar[1][in_similar], kind="stable")[:k]
    weights = similar[1][in_similar[chosen]].astype(np.float64)
    return voters[chosen], weights * rated[1][in_rated[chosen]] / max(damping + np.abs(weights).sum(), 1e-300)
