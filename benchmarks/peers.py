"""The peers' side of each job, as their own documentation has it. Runs in the peers' environment."""

import os

import numpy as np
import pandas as pd
import scipy.sparse
from threadpoolctl import threadpool_limits

from benchmarks.proofs import ALPHA, PENALTY, dense_evidence, neighbour_evidence

K = 101  # these count an item as its own neighbour


def _quiet_blas():
    threadpool_limits(1, "blas")  # implicit and irspack have threads of their own, and ask for this


def _constant(matrix, value):
    return scipy.sparse.csr_matrix(
        (np.full(matrix.nnz, value, np.float32), matrix.indices, matrix.indptr), matrix.shape
    )


def _frame(part, names=("user_id", "item_id", "rating")):
    return pd.DataFrame(dict(zip(names, part, strict=True)))


def similaripy_cosine(table):
    import similaripy

    matrix = table.matrix
    return lambda: similaripy.cosine(matrix.T, k=K, verbose=False, format_output="csr"), neighbour_evidence


def implicit_cosine(table):
    from implicit.nearest_neighbours import CosineRecommender

    def work(matrix=table.matrix):
        model = CosineRecommender(K=K)
        model.fit(matrix, show_progress=False)
        return model.similarity

    return work, neighbour_evidence


def irspack_cosine(table):
    from irspack import CosineKNNRecommender

    matrix = table.matrix
    return lambda: CosineKNNRecommender(
        matrix, normalize=True, top_k=K
    ).learn(), lambda m: neighbour_evidence(m.W)


def lenskit_centred_cosine(table):
    from lenskit.data import from_interactions_df
    from lenskit.knn import ItemKNNScorer

    pairs = table.matrix.tocoo()
    data = from_interactions_df(_frame((pairs.row, pairs.col, pairs.data)))

    def work():
        model = ItemKNNScorer(max_nbrs=100, save_nbrs=100, feedback="explicit")
        model.train(data)
        return model

    return work, lambda model: neighbour_evidence(model.sim_matrix.to_scipy())


def pandas_correlations(table, method, overlap):
    frame = pd.DataFrame(table.matrix.toarray()).replace(0, np.nan).astype(float)
    return lambda: frame.corr(method, overlap), lambda found: dense_evidence(found.to_numpy()[:500])


def implicit_als(table, factors):
    from implicit.cpu.als import AlternatingLeastSquares

    _quiet_blas()
    confidences = _constant(table.matrix, 1 + ALPHA)

    def work():
        model = AlternatingLeastSquares(factors, PENALTY, iterations=3, random_state=0)
        model.fit(confidences, show_progress=False)
        return {"users": model.user_factors, "items": model.item_factors}

    return work, dict


def irspack_als(table, factors):
    from irspack import IALSRecommender

    _quiet_blas()
    weights = _constant(table.matrix, ALPHA)
    settings = {"alpha0": 1, "reg": PENALTY, "nu": 0, "loss_type": "ORIGINAL", "train_epochs": 3}

    def evidence(model):
        return {"users": model.get_user_embedding(), "items": model.get_item_embedding()}

    return lambda: IALSRecommender(weights, factors, **settings).learn(), evidence


def lenskit_als(table):
    from lenskit.als import BiasedMFScorer
    from lenskit.data import from_interactions_df

    train, (users, items, _) = table.split()
    data = from_interactions_df(_frame(train))

    def work():
        model = BiasedMFScorer(embedding_size=64, epochs=3)
        model.train(data)
        return model

    def evidence(model):
        rows, columns, bias = model.users.numbers(users), model.items.numbers(items), model.bias
        tastes = np.einsum("ij,ij->i", model.user_embeddings[rows], model.item_embeddings[columns])
        return {"predictions": bias.global_bias + bias.user_biases[rows] + bias.item_biases[columns] + tastes}

    return work, evidence


def surprise_predictions(table):
    from surprise import Dataset, KNNBaseline, Reader

    train, test = table.split()
    data = Dataset.load_from_df(_frame(train), Reader(rating_scale=(0, 5))).build_full_trainset()
    pairs, options = list(zip(*test, strict=True)), {"name": "pearson_baseline", "user_based": False}

    def work():
        return KNNBaseline(k=40, sim_options=options, verbose=False).fit(data).test(pairs)

    return work, lambda found: {"predictions": [each.est for each in found]}


def _implicit_factors(table):
    from implicit.cpu.als import AlternatingLeastSquares

    _quiet_blas()
    model, factors = AlternatingLeastSquares(64), table.arrays("factors")
    model.user_factors, model.item_factors = factors["users"], factors["items"]
    return model


def implicit_top_ten(table, kind):
    from implicit._nearest_neighbours import NearestNeighboursScorer
    from implicit.nearest_neighbours import CosineRecommender

    asked = table.asked()
    histories = table.matrix[asked]
    if kind == "factors":
        model = _implicit_factors(table)
        threadpool_limits(os.cpu_count(), "blas")  # here BLAS does the work
    else:
        model, histories = CosineRecommender(K=100), histories.astype(np.float64)
        model.similarity = table.sparse("weights").astype(np.float64)
        model.scorer = NearestNeighboursScorer(model.similarity)
    return lambda: model.recommend(asked, histories, 10), lambda found: {"lists": found[0]}


def _top_ten(scores):
    """Of a sparse or a dense table."""
    lists, scores = np.full((scores.shape[0], 10), -1), scipy.sparse.csr_matrix(scores)
    for row, own in enumerate(lists):
        entries = slice(scores.indptr[row], scores.indptr[row + 1])
        best = scores.indices[entries][np.argsort(-scores.data[entries])[:10]]
        own[: len(best)] = best
    return {"lists": lists}


def similaripy_top_ten(table, kind):
    import similaripy

    histories, weights = table.matrix[table.asked()], table.sparse("weights")
    return lambda: similaripy.dot_product(
        histories, weights, k=10, filter_cols=histories, verbose=False
    ), _top_ten


def implicit_one_user(table):
    model = _implicit_factors(table)
    # It knows no ids, and is handed the rows.
    rows = [(user, table.matrix[user]) for user in table.asked(1000)]
    return lambda: [model.recommend(user, row, 10)[0] for user, row in rows], lambda lists: {"lists": lists}


def similaripy_user_lists(table):
    import similaripy

    def work(matrix=table.matrix):
        # 50 and oneself, whose items are seen.
        near = similaripy.cosine(matrix, k=51, verbose=False, format_output="csr")
        return similaripy.dot_product(near, matrix, k=10, filter_cols=matrix, verbose=False)

    return work, _top_ten


def networkx_walks(table):
    import networkx

    matrix, asked = table.matrix, table.asked(10)
    graph = networkx.from_scipy_sparse_array(scipy.sparse.bmat([[None, matrix], [matrix.T, None]]))

    def evidence(walks):
        visits = np.array([[walk[node] for node in range(matrix.shape[0], len(graph))] for walk in walks])
        return _top_ten(visits * (matrix[asked].toarray() == 0))

    return lambda: [
        networkx.pagerank(graph, 0.85, {user: 1}, tol=1e-6 / len(graph)) for user in asked
    ], evidence


def implicit_defaults(table, model, n):
    """Lists for everyone from one of implicit's models, with no setting changed."""
    import implicit

    _quiet_blas()
    matrix = table.matrix

    def work():
        made = implicit.als.AlternatingLeastSquares(random_state=0) if model == "als" else None
        made = made or implicit.nearest_neighbours.CosineRecommender()
        made.fit(matrix, show_progress=False)
        return made.recommend(
            np.arange(matrix.shape[0]), matrix if model == "als" else matrix.astype(float), n
        )

    return work, lambda found: {"lists": found[0]}


def surprise_defaults(table):
    from surprise import SVD, Dataset, Reader

    pairs, asked = table.matrix.tocoo(), table.arrays("asked")
    reader = Reader(rating_scale=(pairs.data.min(), pairs.data.max()))
    data = Dataset.load_from_df(_frame((pairs.row, pairs.col, pairs.data)), reader).build_full_trainset()

    def evidence(model):
        return {"predictions": [model.predict(*pair).est for pair in zip(*asked.values(), strict=True)]}

    return lambda: SVD(random_state=0).fit(data), evidence
