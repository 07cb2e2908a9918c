"""Made-up tables for tests, dense (NaN: no interaction) and as Interactions."""

import numpy as np
import polars as pl
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.algorithms.spec import parse
from alsoliked.kernels.sparse import Sparse, starts
from alsoliked.testing.samples import DAY, catalogue
from alsoliked.testing.samples import ratings as tastes

__all__ = ["DAY", "catalogue", "tastes"]  # the contract suite's own samples

LEVELS = {
    "stars": lambda random, shape: random.integers(1, 6, shape).astype(float),
    "half stars": lambda random, shape: random.integers(1, 11, shape) / 2,
    "signed": lambda random, shape: random.integers(-10, 11, shape).astype(float),
    "continuous": lambda random, shape: random.uniform(0, 1, shape).astype(np.float32).astype(float),
}


@st.composite
def dense_tables(draw, most_rows=25, most_columns=25, levels=tuple(LEVELS)):
    """With an entry in every row and column."""
    rows, columns = draw(st.integers(2, most_rows)), draw(st.integers(2, most_columns))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    present = random.random((rows, columns)) < draw(st.sampled_from([0.05, 0.3, 0.6, 1.0]))
    present[np.arange(rows), random.integers(columns, size=rows)] = True
    present[random.integers(rows, size=columns), np.arange(columns)] = True
    return np.where(present, LEVELS[draw(st.sampled_from(levels))](random, present.shape), np.nan)


def sparse(dense):
    present = ~np.isnan(dense)
    return Sparse.of(starts(present.sum(axis=1)), np.nonzero(present)[1], dense[present], dense.shape[1])


def frame(dense):
    """Users and items are named by their row and column."""
    users, items = np.nonzero(~np.isnan(dense))
    return pl.DataFrame({"user": users, "item": items, "value": dense[users, items]})


def ratings(dense):
    low, high = np.nanmin(dense), np.nanmax(dense)
    return al.read(frame(dense), scale=(min(low, 0), max(high, 1)))


def rows(*triples, **options):
    names = ["user", "item", "value", "time"][: len(triples[0])]
    return al.read(pl.DataFrame(triples, names, orient="row", strict=False), **options)


def by_position(data):
    """The values as a dense table in the model's own numbering."""
    dense = np.full((data.n_users, data.n_items), np.nan)
    dense[data.pair_users(), data.indices] = data.values
    return dense


def fit(source, spec, **options):
    """`al.fit`, with a made-up catalogue or an order for an algorithm that needs one."""
    if getattr(parse(spec), "needs_order", False) and not al.read(source).has_order:
        frame = source.to_frame() if isinstance(source, al.Interactions) else source
        source = al.read(frame, ordered=True, scale=al.read(source).scale)
    if getattr(parse(spec), "needs_catalogue", False):
        items = al.read(source).items.values
        options["items"] = pl.DataFrame({"item": items, "title": "Made-up Film " + items.cast(pl.String)})
    return al.fit(source, spec, **options)
