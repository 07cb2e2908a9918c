"""Deciding how a catalogue column is used for features, from its type, its name and its cells."""

import re
from typing import Literal

import polars as pl

from alsoliked.data.catalogue.catalogue import Catalogue
from alsoliked.data.catalogue.column import MOST, Column

Kind = Literal["text", "tags", "category", "number", "vector"]
Unused = Literal["blank", "constant", "identifier"]

UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
"""The letters of Thai, Lao, Burmese, Khmer, Japanese and Chinese, for a regular expression's brackets."""

_LONGEST_LABEL = 4  # the mean number of words in a category or a tag; anything longer is text
_NAMES_AN_ID = re.compile(
    r"(^|[^a-z])(?i:id|code|no|nr|number|key|index|row|position|sku|ean|upc|gtin|isbn|zip)$|[a-z]I[dD]$"
)
_NAMES_AN_AMOUNT = re.compile(r"price|cost|preis|prix|precio|价|year|weight|length|pages|minutes", re.I)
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
    return {name: _USES[kind_of(catalogue.column(name))] for name in catalogue.columns}


def kind_of(column: Column) -> Kind | Unused:
    """The kind of features that `column` gives, or why it says nothing about what items are like."""
    cells = column.text.drop_nulls()
    if column.type == "vector":
        return "constant" if column.fields["vector"].n_unique() == 1 else "vector"
    if cells.is_empty():
        return "blank"
    distinct = cells.n_unique()
    if distinct == 1 and len(cells) == len(column):
        return "constant"
    if column.name == "title":
        return "text"
    are_distinct = distinct > MOST * len(cells) and distinct > 1
    if _NAMES_AN_ID.search(column.name):  # a maker's id is a label, and its size means nothing
        return "identifier" if are_distinct else "category"
    if column.type in ("number", "date"):
        are_whole = cells.str.contains(r"^\d+(\.0+)?$").sum() >= MOST * len(cells)
        is_amount = column.type != "number" or _NAMES_AN_AMOUNT.search(column.name)
        if are_distinct and are_whole and not is_amount:
            return "identifier"
        return "number" if distinct > 2 else "category"
    return _kind_of_words(cells, distinct)


def _kind_of_words(cells: pl.Series, distinct: int) -> Kind | Unused:
    # Two letters of a script without spaces are about one word.
    words = _total(cells, rf"[{UNSPACED}]{{1,2}}|[^\s|{UNSPACED}]+")
    bars = _total(cells, r"\|")
    if bars > 0.02 * len(cells) and words <= _LONGEST_LABEL * (len(cells) + bars):
        return "tags"
    if words <= 1.1 * len(cells):
        return "identifier" if distinct > max(1, MOST * len(cells)) else "category"
    return "category" if words <= _LONGEST_LABEL * len(cells) and 2 * distinct <= len(cells) + 1 else "text"


def _total(cells: pl.Series, pattern: str) -> int:
    return int(cells.str.count_matches(pattern).cast(pl.Int64).sum())
