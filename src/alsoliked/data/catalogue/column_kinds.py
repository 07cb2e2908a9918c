"""Deciding from its name and cells what a catalogue column holds, and reading its numbers and vectors."""

import re
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.catalogue.catalogue import Catalogue

Kind = Literal["text", "tags", "category", "number", "vector"]
Unused = Literal["blank", "constant", "identifier"]

UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
"""The letters of Thai, Lao, Burmese, Khmer, Japanese and Chinese, for a regular expression's brackets."""

_MOST = 0.9  # the share of cells that settles a column's kind, so that a few "n/a" do not
_LONGEST_LABEL = 4  # the mean number of words in a category or a tag; anything longer is text
_NAMES_AN_ID = re.compile(
    r"(^|[^a-z])(?i:id|code|no|nr|number|key|index|row|position|sku|ean|upc|gtin|isbn|zip)$|[a-z]I[dD]$"
)
_NAMES_AN_AMOUNT = re.compile(r"price|cost|preis|prix|precio|价|year|weight|length|pages|minutes", re.I)
_AMOUNT = r"^(?:[A-Z]{0,3}\p{Sc}|[A-Z]{3} )? ?(-?\d[\d.,' ]*?) ?(?:\p{Sc}|[A-Z]{3}|元|円|kr\.?|zł|Kč|%)?$"
_DECIMAL_COMMA = r",(\d{1,2}|\d{4,})$|\.\d{3}[.,]|^-?0,"
_FLOAT = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_VECTOR = rf"^[\[({{]?\s*{_FLOAT}(?:[\s,;|]+{_FLOAT})+\s*[\])}}]?$"
_USES: dict[Kind | Unused, str] = {
    "text": "text, compared by its words",
    "tags": "tags, split at |",
    "category": "a category",
    "number": "a number, compared by size",
    "vector": "an embedding vector",
    "blank": "not used: it is blank",
    "constant": "not used: every item has the same value",
    "identifier": "not used: it identifies items, and does not describe them",
}


def column_uses(catalogue: Catalogue) -> dict[str, str]:
    """How each column of `catalogue` is used for features, in words."""
    return {column.name: _USES[kind_of(column)] for column in catalogue.table.drop("item")}


def kind_of(column: pl.Series) -> Kind | Unused:
    """What a column of text holds, or why it says nothing about what items are like.

    Args:
        column: A catalogue's column, under its own name.
    """
    cells = column.drop_nulls()
    if cells.is_empty():
        return "blank"
    distinct = cells.n_unique()
    if distinct == 1 and len(cells) == len(column):
        return "constant"
    if column.name == "title":
        return "text"
    are_distinct = distinct > _MOST * len(cells) and distinct > 1
    if _NAMES_AN_ID.search(column.name):  # a maker's id is a label, and its size means nothing
        return "identifier" if are_distinct else "category"
    if _share(~np.isnan(numbers_in(cells))) >= _MOST:
        are_whole = _share(cells.str.contains(r"^\d+(\.0+)?$").to_numpy()) >= _MOST
        if are_distinct and are_whole and not _NAMES_AN_AMOUNT.search(column.name):
            return "identifier"
        return "number" if distinct > 2 else "category"
    if vector_width(cells):
        return "vector"
    return _kind_of_words(cells, distinct)


def _kind_of_words(cells: pl.Series, distinct: int) -> Kind | Unused:
    # Two letters of a script without spaces are about one word.
    words = _total(cells, rf"[{UNSPACED}]{{1,2}}|[^\s|{UNSPACED}]+")
    bars = _total(cells, r"\|")
    if bars > 0.02 * len(cells) and words <= _LONGEST_LABEL * (len(cells) + bars):
        return "tags"
    if words <= 1.1 * len(cells):
        return "identifier" if distinct > max(1, _MOST * len(cells)) else "category"
    return "category" if words <= _LONGEST_LABEL * len(cells) and 2 * distinct <= len(cells) + 1 else "text"


def numbers_in(cells: pl.Series) -> NDArray[np.float64]:
    """The number in each cell, or NaN: 12.5, a price such as "1.299,00 €", or an ISO date as a day's number.

    Args:
        cells: Text. One cell that can only have a decimal comma settles it for them all.
    """
    digits = cells.str.replace_all(r"\s", " ").str.extract(_AMOUNT)
    if digits.str.contains(_DECIMAL_COMMA).any():
        digits = digits.str.replace_all(r"\.(\d{3})", "${1}").str.replace(",", ".", literal=True)
    amounts = digits.str.replace_all("[,' ]", "").cast(pl.Float64, strict=False)
    days = cells.str.extract(r"^(\d{4}-\d\d-\d\d)").str.to_date("%Y-%m-%d", strict=False).to_physical()
    numbers = amounts.fill_null(cells.cast(pl.Float64, strict=False)).fill_null(days).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def vector_width(cells: pl.Series) -> int:
    """How many numbers most cells hold, or 0 if they are not vectors. Lists of whole numbers are tags."""
    sample = cells.drop_nulls().head(1000)
    vectors = sample.filter(sample.str.contains(_VECTOR))
    if not vectors.str.contains(".", literal=True).any():
        return 0
    widths = vectors.str.count_matches(_FLOAT).to_numpy()
    width = int(np.median(widths))
    return width if np.count_nonzero(widths == width) >= _MOST * len(sample) else 0


def vectors_in(cells: pl.Series, width: int) -> NDArray[np.float32]:
    """A row for each cell, of length 1; or of zeros, where the cell does not hold `width` finite numbers."""
    vectors = np.zeros((len(cells), width), np.float32)
    for start in range(0, len(cells), 4096):
        lists = cells.slice(start, 4096).str.extract_all(_FLOAT)
        fits = (lists.list.len() == width).fill_null(False)
        rows = lists.filter(fits).cast(pl.List(pl.Float64)).list.to_array(width).to_numpy().reshape(-1, width)
        with np.errstate(all="ignore"):
            rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        vectors[start + np.flatnonzero(fits.to_numpy())] = np.nan_to_num(rows)
    return vectors


def _share(marks: NDArray[np.bool_]) -> float:
    return np.count_nonzero(marks) / len(marks)


def _total(cells: pl.Series, pattern: str) -> int:
    return int(cells.str.count_matches(pattern).cast(pl.Int64).sum())
