"""Showing that two sides did the same work. Each proof takes the table, our evidence and the peer's."""

import numpy as np

ALPHA, PENALTY = 5.0, 50.0  # of implicit ALS, on every side


def neighbour_evidence(weights):
    """The 100 best similarities of some evenly spread items. Values, since tied neighbours may differ."""
    weights = weights.tocsr()
    items = np.arange(0, weights.shape[0], 1 + weights.shape[0] // 500)
    best = np.zeros((len(items), 100))
    for row, item in zip(best, items, strict=True):
        entries = slice(weights.indptr[item], weights.indptr[item + 1])
        values = -np.sort(-weights.data[entries][weights.indices[entries] != item])[:100]
        row[: len(values)] = values
    return {"best": best}


def dense_evidence(rows):
    rows = np.nan_to_num(rows)
    np.fill_diagonal(rows, 0)
    return {"rows": rows}


def same_neighbours(table, ours, theirs):
    return f"{np.mean(np.abs(ours['best'] - theirs['best']) < 1e-4):.1%} the same similarities"


def as_many_neighbours(table, ours, theirs):
    kept = (np.mean(np.sum(side["best"] > 0, axis=1)) for side in (ours, theirs))
    return "{:.0f} and {:.0f} neighbours kept".format(*kept)


def same_table(table, ours, theirs):
    return f"differ by {np.abs(ours['rows'] - theirs['rows']).max():.0e} at most"


def same_lists(table, ours, theirs):
    ours, theirs = ours["lists"], theirs["lists"]
    return f"{(ours[:, :, None] == theirs[:, None, :]).any(axis=2)[ours >= 0].mean():.1%} the same entries"


def losses(table, ours, theirs):
    return f"loss {_implicit_loss(table, ours):.4f} and {_implicit_loss(table, theirs):.4f}"


def errors(table, ours, theirs):
    truth = table.split()[1][2]
    found = (np.sqrt(np.mean((side["predictions"] - truth) ** 2)) for side in (ours, theirs))
    return "RMSE {:.4f} and {:.4f}".format(*found)


def same_rows(table, ours, theirs):
    return f"{int(ours['rows']):,} and {int(theirs['rows']):,} rows"


def _implicit_loss(table, side):
    """For each interaction. Every pair counts as a 0 first; then the observed ones are put right."""
    users, items, pairs = side["users"], side["items"], table.matrix.tocoo()
    loss = np.sum((users.T @ users).astype(float) * (items.T @ items))
    loss += PENALTY * (np.sum(users**2, dtype=float) + np.sum(items**2, dtype=float))
    for start in range(0, pairs.nnz, 4096):
        scores = np.einsum(
            "ij,ij->i", users[pairs.row[start : start + 4096]], items[pairs.col[start : start + 4096]]
        )
        loss += np.sum((1 + ALPHA) * (1 - scores) ** 2 - scores**2, dtype=float)
    return loss / pairs.nnz
