"""What is timed, against whom, and on which tables."""

from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks import proofs


@dataclass(frozen=True)
class Job:
    title: str
    ours: str
    peers: dict[str, str]
    proof: Callable
    arguments: dict = field(default_factory=dict)
    suits: Callable = lambda data: True
    """The dense peers cannot take large tables."""


def _cells(data):
    return data.n_users * data.n_items


def _rated(data):
    return data.scale is not None


def _als(factors):
    peers = {"irspack": "peers:irspack_als", "implicit": "peers:implicit_als"}
    title = f"implicit ALS, {factors} factors, 3 sweeps"
    return Job(title, "implicit_als", peers, proofs.losses, {"factors": factors})


def _correlations(title, method, overlap, most_cells):
    peers, arguments = {"pandas": "peers:pandas_correlations"}, {"method": method, "overlap": overlap}
    return Job(
        title,
        "correlations",
        peers,
        proofs.same_table,
        arguments,
        lambda d: _rated(d) and _cells(d) < most_cells,
    )


JOBS = {
    "cosine": Job(
        "item-kNN fit, cosine, k=100",
        "cosine",
        {name: f"peers:{name}_cosine" for name in ("similaripy", "implicit", "irspack")},
        proofs.same_neighbours,
    ),
    "pearson": Job(
        "item-kNN fit, Pearson, k=100",
        "pearson",
        {"LensKit (centred cosine)": "peers:lenskit_centred_cosine"},
        proofs.as_many_neighbours,
        suits=_rated,
    ),
    "all-pearson": _correlations("Pearson between all items", "pearson", 1, 1e7),
    "all-spearman": _correlations("Spearman between all items, overlap ≥ 100", "spearman", 100, 2e6),
    "ials64": _als(64),
    "ials128": _als(128),
    "als": Job(
        "ALS on ratings, 64 factors, 3 sweeps",
        "rating_als",
        {"LensKit": "peers:lenskit_als"},
        proofs.errors,
        suits=_rated,
    ),
    "factor-lists": Job(
        "top-10 for everyone, factors",
        "top_ten",
        {"implicit": "peers:implicit_top_ten", "the matrix product alone": "ours:matrix_product"},
        proofs.same_lists,
        {"kind": "factors"},
    ),
    "knn-lists": Job(
        "top-10 for everyone, item-kNN",
        "top_ten",
        {name: f"peers:{name}_top_ten" for name in ("implicit", "similaripy")},
        proofs.same_lists,
        {"kind": "weights"},
    ),
    "one-user": Job(
        "top-10 for up to 1,000 users one by one, factors",
        "one_user",
        {"implicit": "peers:implicit_one_user"},
        proofs.same_lists,
    ),
    "user-lists": Job(
        "user-kNN fit and top-10 for everyone",
        "user_lists",
        {"similaripy": "peers:similaripy_user_lists"},
        proofs.same_lists,
        suits=lambda data: len(data) < 3e6,
    ),
    "predictions": Job(
        "item-kNN fit and 2% of the ratings predicted",
        "predictions",
        {"Surprise": "peers:surprise_predictions"},
        proofs.errors,
        suits=lambda data: _rated(data) and data.n_items < 5000,
    ),
    "walks": Job(
        "personalised PageRank for 10 users",
        "walks",
        {"NetworkX": "peers:networkx_walks"},
        proofs.same_lists,
        suits=lambda data: len(data) < 2e5,
    ),
    "read": Job(
        "CSV to Interactions", "read", {"`polars.read_csv` alone": "ours:polars_read"}, proofs.same_rows
    ),
}
