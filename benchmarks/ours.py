"""Our side of each job, through the public interface."""

from dataclasses import replace

import numpy as np
import polars as pl

import alsoliked as al
from benchmarks.proofs import ALPHA, PENALTY, dense_evidence, neighbour_evidence

COSINE = "similarity=cosine,shrink=0,dislike_at=none,weighting=raw"


def _data(table):
    return al.load(table.folder / "data.model").data


def _fitting(data, spec):
    return lambda: al.fit(replace(data), spec)  # a copy, so that nothing is remembered from the run before


def weights(model):
    import scipy.sparse

    state, size = model.contents.state, model.data.n_items
    return scipy.sparse.csr_matrix((state["weights"], state["indices"], state["indptr"]), (size, size))


def cosine(table):
    return _fitting(_data(table), f"item-knn:k=100,{COSINE}"), lambda model: neighbour_evidence(
        weights(model)
    )


def pearson(table):
    spec = "item-knn:similarity=pearson,k=100,shrink=0"
    return _fitting(_data(table), spec), lambda model: neighbour_evidence(weights(model))


def correlations(table, method, overlap):
    spec = f"item-knn:similarity={method},k=all,min_overlap={overlap},shrink=0,positive_only=false"
    return _fitting(_data(table), spec), lambda model: dense_evidence(weights(model)[:500].toarray())


def implicit_als(table, factors):
    spec = al.ImplicitALS(
        factors=factors, iterations=3, alpha=ALPHA, regularization=PENALTY, weighting="binary"
    )
    return _fitting(_data(table), spec), lambda model: model.contents.state


def _ratings(table):
    return [pl.DataFrame(dict(zip(("user", "item", "rating"), part, strict=True))) for part in table.split()]


def _predictions(frame):
    return {"predictions": frame["prediction"].to_numpy()}


def rating_als(table):
    train, test = _ratings(table)
    return _fitting(al.read(train), "als:factors=64,iterations=3"), lambda m: _predictions(
        m.predict_many(test)
    )


def predictions(table):
    train, test = _ratings(table)
    spec = "item-knn:similarity=pearson-baseline,k=40,shrink=100,rank_by=prediction"
    fit = _fitting(al.read(train), spec)
    return lambda: fit().predict_many(test), _predictions


def _lists(model, asked):
    users = None if len(asked) == model.data.n_users else model.data.users.take(asked).to_list()

    def evidence(frame):
        places = (
            np.searchsorted(asked, model.data.users.positions(frame["user"])),
            frame["rank"].to_numpy() - 1,
        )
        lists = np.full((len(asked), 10), -1)
        lists[places] = np.where(frame["source"] == "model", model.data.items.positions(frame["item"]), -1)
        return {"lists": lists}

    return lambda: model.recommend_all(10, users=users), evidence


def top_ten(table, kind):
    return _lists(al.load(table.folder / f"{kind}.model"), table.asked())


def one_user(table):
    model = al.load(table.folder / "factors.model")
    users = model.data.users.take(table.asked(1000)).to_list()

    def evidence(lists):
        return {
            "lists": [[model.data.items.position(record.item) for record in records] for records in lists]
        }

    return lambda: [model.recommend(user) for user in users], evidence


def user_lists(table):
    fit, asked = _fitting(_data(table), f"user-knn:k=50,{COSINE}"), table.asked()
    return lambda: _lists(fit(), asked)[0](), _lists(fit(), asked)[1]


def walks(table):
    spec = "personal-rank:restart=0.15,discount=0,weighting=raw"
    fit, asked = _fitting(_data(table), spec), table.asked(10)
    return lambda: _lists(fit(), asked)[0](), _lists(fit(), asked)[1]


def matrix_product(table, kind):
    """Not a recommender: the floor under any top-n by dot product that skips nothing."""
    factors = table.arrays("factors")
    users, items = factors["users"][table.asked()], factors["items"].T.copy()
    scores = np.empty((256, items.shape[1]), np.float32)

    def work():
        for start in range(0, len(users), 256):
            np.matmul(users[start : start + 256], items, out=scores[: len(users) - start])

    return work, lambda _: {}


def read(table):
    return lambda: al.read(table.folder / "table.csv"), lambda data: {"rows": len(data)}


def polars_read(table):
    return lambda: pl.read_csv(table.folder / "table.csv"), lambda frame: {"rows": len(frame)}
