"""Cells that hold a vector, such as an embedding: `[0.1, 0.2]`, `{0.1,0.2}` or `0.1 0.2`."""

import numpy as np
import polars as pl

from alsoliked.data.catalogue.column import MOST

_FLOAT = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
VECTOR = rf"^[\[({{]?\s*{_FLOAT}(?:[\s,;|]+{_FLOAT})+\s*[\])}}]?$"
_ROWS_AT_ONCE = 4096


def vector_width(text: pl.Series) -> int:
    """How many numbers most cells hold, or 0 if they are not vectors. Lists of whole numbers are tags."""
    sample = text.drop_nulls().head(1000)
    vectors = sample.filter(sample.str.contains(VECTOR))
    if not vectors.str.contains(".", literal=True).any():
        return 0
    widths = vectors.str.count_matches(_FLOAT).to_numpy()
    width = int(np.median(widths))
    return width if np.count_nonzero(widths == width) >= MOST * len(sample) else 0


def parse_vectors(text: pl.Series, width: int) -> pl.Series:
    """Lists of Float32, with null for a cell that does not hold `width` finite numbers."""
    numbers = pl.col("text").str.extract_all(_FLOAT).cast(pl.List(pl.Float32))
    vector = pl.col("vector")
    fits = (vector.list.len() == width) & vector.list.eval(pl.element().is_finite()).list.all()
    parts = [
        part.with_columns(vector=numbers).select(
            pl.when(pl.col("text").str.contains(VECTOR) & fits).then(vector)
        )
        for part in text.to_frame("text").iter_slices(_ROWS_AT_ONCE)
    ]
    return pl.concat(parts).to_series()
