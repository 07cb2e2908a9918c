"""Reading items that were posted as JSON, with the parser that reads files."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from alsoliked.data.catalogue.catalogue import Catalogue
from alsoliked.data.catalogue.column import Column
from alsoliked.data.catalogue.listing import Patch
from alsoliked.errors import AlsoLikedError
from alsoliked.io.attributes.parsing import Clues, parsed
from alsoliked.io.attributes.reading import tidied
from alsoliked.io.cells.lists import as_attribute

MOST_COLUMNS = 500
"""Posts cannot bring a catalogue more than this, since each column takes memory for every item."""

_PATTERN = re.compile(r"\*|\^.*\$", re.DOTALL)  # Polars takes such a name to stand for other columns
_UNAMBIGUOUS = {"number": "send a JSON number", "date": "write it as YYYY-MM-DD"}


def patches_of(
    rows: Sequence[tuple[str, Mapping[str, Any]]], catalogue: Catalogue | None
) -> dict[str, Patch]:
    """For each item, the parsed cells that `rows` set. Where two rows name a cell, the later one counts.

    Args:
        rows: An id, and values by column: text, numbers, truths, lists of those, or None.
        catalogue: The present one. It tells how columns are spelt, and how to read a date like 03/04.
    """
    present = catalogue.columns if catalogue else []
    known = {name: name for name in ("item", "title", *present)}
    in_any_case = {name.lower(): name for name in known}
    columns: dict[str, dict[str, Any]] = {}
    for item, values in rows:
        for given, value in values.items():
            name = known.get(given) or in_any_case.setdefault(given.strip().lower(), given.strip())
            if name in ("item", "") or _PATTERN.fullmatch(name):
                raise AlsoLikedError(f"item {item!r}: a column cannot be called {given!r}")
            columns.setdefault(name, {})[item] = value
    if len({*present, *columns}) > max(MOST_COLUMNS, len(present)):
        raise AlsoLikedError(f"the catalogue would have more than {MOST_COLUMNS} columns")
    patches: dict[str, dict[str, Any]] = {item: {} for item, _ in rows}
    for name, values in columns.items():
        for item, cell in zip(values, _cells(name, values, catalogue), strict=True):
            patches[item][name] = cell
    products = catalogue.products if catalogue else None
    if products and (name := products.column) in columns:
        products.check({item: (patches[item][name] or {}).get("text") for item in columns[name]})
    return dict(patches)


def _cells(name: str, values: Mapping[str, Any], catalogue: Catalogue | None) -> list[dict[str, Any] | None]:
    """Parse the `values` of one column, which are by item."""
    text = tidied(pl.Series(name, list(map(_as_text, values.values())), pl.String))
    column = Column.of(parsed(text.to_frame(), "item", Clues(earlier=catalogue))[name])
    earlier = catalogue.column(name) if catalogue and name in catalogue.columns else None
    # By itself the country NO reads as "no", which it does not among the other words of its column.
    is_of_words = earlier is not None and "number" not in earlier.fields and earlier.text.count() > 0
    cells = []
    for (item, value), fields in zip(values.items(), pl.DataFrame(column.fields).to_dicts(), strict=True):
        cell = {field: content for field, content in fields.items() if content is not None}
        if type(value) in (int, float) and name != "title":  # a JSON number has only one reading
            cell["number"] = float(value)
        elif is_of_words and isinstance(value, str) and value.strip().isalpha():
            cell.pop("number", None)
        for field, remedy in _UNAMBIGUOUS.items():
            if math.isnan(cell.get(field, 0)):
                raise AlsoLikedError(f"item {item!r}: the {name} {value!r} can be read in two ways; {remedy}")
        cells.append(cell or None)
    return cells


def _as_text(value: Any) -> str | None:
    if isinstance(value, list):
        return as_attribute(pl.Series([list(map(_as_text, value))], dtype=pl.List(pl.String)))[0]  # type: ignore[no-any-return]
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)
