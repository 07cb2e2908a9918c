"""A list of records and an explanation, and how they look at a prompt and in a notebook."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import polars as pl

from alsoliked.data.ids import Id
from alsoliked.model.results.declaring import Record
from alsoliked.model.results.records import Reason, Recommendation
from alsoliked.model.results.wording import because
from alsoliked.ranking.sources import Source


class Records(list[Record]):
    """A list of records that shows as a table, at a prompt and in a notebook."""

    __slots__ = ()

    def to_dicts(self) -> list[dict[str, Any]]:
        """The records as dictionaries, with a rank from 1 and without the fields that none of them fills."""
        fields = self[0]._fields if self else ()
        names = [name for name in fields if any(getattr(r, name) not in (None, ()) for r in self)]
        rows: list[dict[str, Any]] = [
            {"rank": rank} | {name: getattr(r, name) for name in names} for rank, r in enumerate(self, 1)
        ]
        if "reasons" in names:
            for row in rows:
                row["reasons"] = [reason._asdict() for reason in row["reasons"]]
        return rows

    def to_frame(self) -> pl.DataFrame:
        """`to_dicts` as a Polars frame."""
        return pl.DataFrame(self.to_dicts(), strict=False, infer_schema_length=None)

    def _cells(self) -> list[list[str]]:
        rows: list[dict[str, Any]] = self.to_dicts()
        for row, record in zip(rows, self, strict=True):
            if "reasons" in row and isinstance(record, Recommendation):
                row["reasons"] = because(record.reasons)
        return [list(rows[0]), *([_text(value) for value in row.values()] for row in rows)]

    def __repr__(self) -> str:
        if not self:
            return "[]"
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

    def _repr_html_(self) -> str:
        cells = self._cells() if self else [["Nothing to list"]]
        body = "".join(_html_row("td", row) for row in cells[1:])
        return f"<table><thead>{_html_row('th', cells[0])}</thead><tbody>{body}</tbody></table>"


@dataclass(frozen=True, repr=False)
class Explanation:
    """A list's score for an item, and the reasons whose contributions add up to it."""

    item: Id
    score: float
    title: str | None
    source: Source
    reasons: Records[Reason]
    """The largest first. The other attributes are those of `Recommendation`."""

    def __iter__(self) -> Iterator[Reason]:
        return iter(self.reasons)

    def __len__(self) -> int:
        return len(self.reasons)

    def _heading(self) -> str:
        return f"{_text(self.title or self.item)} scores {_text(self.score)} ({self.source})"

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.reasons!r}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._heading())}</p>{self.reasons._repr_html_()}"


def _text(value: object) -> str:
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return "".join(character if character.isprintable() else " " for character in text)


def _html_row(tag: str, cells: list[str]) -> str:
    # A notebook typesets what stands between two dollar signs, unless they are in different elements.
    safe = (escape(cell).replace("$", "<span>$</span>") for cell in cells)
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in safe) + "</tr>"
