"""The neighbourhood methods, slowly. Vectors are the rows of a dense table; NaN is no rating."""

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import cosine_similarity, nan_euclidean_distances


def similarities(vectors, kind, min_overlap=1, shrink=0, positive_only=False):
    present = ~np.isnan(vectors)
    overlap = present.astype(float) @ present.T
    if kind in ("cosine", "adjusted-cosine"):
        whole = np.nan_to_num(vectors - np.nanmean(vectors, axis=0) * (kind == "adjusted-cosine"))
        table, is_zero = cosine_similarity(whole), ~whole.any(axis=1)
        table[is_zero] = table[:, is_zero] = np.nan
    elif kind == "jaccard":
        table = 1 - pairwise_distances(present, metric="jaccard")
    elif kind == "euclidean":
        # scikit-learn scales a distance up for the missing coordinates; this undoes that.
        table = 1 / (1 + nan_euclidean_distances(vectors) * np.sqrt(overlap / vectors.shape[1]))
    else:
        table = pd.DataFrame(vectors.T).corr(kind).to_numpy().copy()
    table[np.abs(table) < 1e-6] = 0
    table[(overlap < min_overlap) | np.eye(len(table), dtype=bool) | ((table <= 0) & positive_only)] = np.nan
    with np.errstate(invalid="ignore"):
        return table * overlap / (overlap + shrink)


def best(scores, k):
    """The positions of the k largest, the lower position first among equals."""
    return sorted(np.flatnonzero(~np.isnan(scores)), key=lambda at: (-scores[at], at))[:k]


def pruned(table, k):
    kept = np.zeros_like(table)
    for row, scores in enumerate(table):
        kept[row, best(scores, k)] = scores[best(scores, k)]
    return kept


def vote(similarity, residuals, k):
    voters = best(np.where(np.isnan(residuals), np.nan, similarity), k)
    weight = np.abs(similarity[voters]).sum()
    return similarity[voters] @ residuals[voters] / weight if weight else np.nan


def baseline(ratings, user_damping=5, item_damping=3, sweeps=10):
    """The bias model's rating for every pair."""
    present, mean, items = ~np.isnan(ratings), np.nanmean(ratings), np.zeros(ratings.shape[1])

    def users():
        return (np.nansum(ratings - mean - items, axis=1) / (present.sum(axis=1) + user_damping))[:, None]

    for _ in range(sweeps):
        items = np.nansum(ratings - mean - users(), axis=0) / (present.sum(axis=0) + item_damping)
    return mean + users() + items
