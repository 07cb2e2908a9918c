"""Finding the entries of rows in any table of compressed rows. It needs no Numba, so readers may use it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def starts(lengths: NDArray[Any]) -> NDArray[Any]:
    """The indptr of rows with these lengths."""
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def entries_of(indptr: NDArray[Any], rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | slice]:
    """The indptr of `rows` on their own (-1: an empty row), and where their entries stand in the table."""
    if len(rows) == 1:  # a single request, for which every microsecond counts
        row = rows.item()
        start, stop = (indptr.item(row), indptr.item(row + 1)) if row >= 0 else (0, 0)
        return np.array((0, stop - start), np.int64), slice(start, stop)
    if len(rows) and rows[0] >= 0 and (np.diff(rows) == 1).all():
        own = indptr[rows[0] : rows[-1] + 2]
        return own - own[0], slice(own[0], own[-1])
    lengths = np.where(rows >= 0, indptr[rows + 1] - indptr[rows], 0)
    own = starts(lengths)
    return own, np.repeat(indptr[rows] - own[:-1], lengths) + np.arange(own[-1])


def pair_keys(indptr: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    """A number for each entry of a table, which sorts by row and then by column."""
    keys: NDArray[Any] = (np.arange(len(indptr) - 1) << 32).repeat(indptr[1:] - indptr[:-1]) | columns
    return keys


def contains(ascending: NDArray[Any], keys: NDArray[Any]) -> NDArray[np.bool_]:
    """Which of `keys` are in a sorted array."""
    if not len(ascending):
        return np.zeros(keys.shape, np.bool_)
    return np.asarray(ascending.take(ascending.searchsorted(keys), mode="clip") == keys)
