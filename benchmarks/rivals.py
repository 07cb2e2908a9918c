"""The peers of `accuracy`, in their own environment: `python rivals.py sasrec|irspack FOLDER N`.

It reads FOLDER/train.csv, and writes lists.csv and the seconds that training took.
"""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

TRIALS = 20
MOST_EASE_ITEMS = 4000


def sasrec(rows, n):
    """RecTools' SASRec at the paper's size, with a full softmax, and not tuned."""
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    order = pd.to_datetime(np.arange(len(rows)), unit="s")
    table = pd.DataFrame({"user_id": rows["user"], "item_id": rows["item"], "weight": 1.0, "datetime": order})
    began, dataset = perf_counter(), Dataset.construct(table)
    model = SASRecModel(n_factors=64, n_blocks=2, n_heads=2, session_max_len=50, epochs=60, verbose=0)
    model.fit(dataset)
    seconds = perf_counter() - began
    lists = model.recommend(
        rows["user"].unique(), dataset, n, filter_viewed=True, on_unsupported_targets="ignore"
    )
    return lists.rename(columns={"user_id": "user", "item_id": "item"}), seconds


def irspack(rows, n):
    """The best of irspack's tuned iALS, RP3β and EASE, chosen on a random fifth of the training side."""
    import irspack as peer
    from scipy.sparse import csr_matrix

    (user_rows, users), (item_rows, items) = pd.factorize(rows["user"]), pd.factorize(rows["item"])
    # It takes implicit feedback. Of ratings it is given the likes, which suits it better than all pairs.
    liked = (rows["rating"] >= 4).to_numpy() if "rating" in rows else np.ones(len(rows), bool)
    shape = len(users), len(items)
    seen = csr_matrix((np.ones(len(rows)), (user_rows, item_rows)), shape)
    likes = csr_matrix((np.ones(liked.sum()), (user_rows[liked], item_rows[liked])), shape)
    began = perf_counter()
    train, held = peer.rowwise_train_test_split(likes, 0.2, random_state=0)
    evaluator, tuned = peer.Evaluator(held, cutoff=n, target_metric="ndcg"), []
    kinds = [peer.IALSRecommender, peer.RP3betaRecommender]
    for kind in kinds + [peer.DenseSLIMRecommender] * (len(items) <= MOST_EASE_ITEMS):
        parameters, trials = kind.tune(train, evaluator, n_trials=TRIALS, tuning_random_seed=0)
        tuned.append((trials["ndcg@" + str(n)].max(), kind, parameters))
    _, kind, parameters = max(tuned, key=lambda each: each[0])
    model = kind(likes, **parameters).learn()
    seconds, lists = perf_counter() - began, []
    for start in range(0, len(users), 1000):
        block = np.arange(start, min(start + 1000, len(users)))
        scores = np.asarray(model.get_score(block), np.float32)
        scores[seen[block].nonzero()] = -np.inf
        best = np.argsort(-scores, axis=1)[:, :n].ravel()
        ranks = np.tile(np.arange(1, n + 1), len(block))
        lists.append(pd.DataFrame({"user": users[block.repeat(n)], "rank": ranks, "item": items[best]}))
    return pd.concat(lists), seconds


if __name__ == "__main__":
    name, folder, length = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    found, taken = {"sasrec": sasrec, "irspack": irspack}[name](pd.read_csv(folder / "train.csv"), length)
    found[["user", "rank", "item"]].to_csv(folder / "lists.csv", index=False)
    (folder / "seconds").write_text(f"{taken:.0f}")
