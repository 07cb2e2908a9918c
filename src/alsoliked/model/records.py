"""What a model answers with, and how it looks at a prompt and in a notebook."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Literal, NamedTuple, TypeVar

import polars as pl

from alsoliked.data.ids import Id
from alsoliked.ranking.sources import Source


class Reason(NamedTuple):
    """One part of a score."""

    kind: Literal["item", "user", "other"]
    """An item of the history, a similar user, or another cause."""
    id: Id | None
    """The item's or user's id."""
    title: str | None
    """The item's title, or the name of the other cause."""
    value: float | None
    """The history's value for that item, that user's value for the listed item, or its popularity."""
    contribution: float
    """What it adds to the score."""
    phrase: str | None = None
    """The reason in a shopper's words, such as "often follows Alien", if the algorithm gives one."""

    @property
    def text(self) -> str:
        """The phrase, or else the name of the item, user or cause."""
        return self.phrase or (f"user {self.id}" if self.kind == "user" else str(self.title or self.id))

    @property
    def is_boost(self) -> bool:
        """Whether it is what a `boost` rule added."""
        return self.kind == "other" and self.title == "boost"

    @property
    def is_specific(self) -> bool:
        """Whether it names an item, a user or a cause, and is not merely the rest of the score."""
        return self.kind != "other" or self.phrase is not None


class Recommendation(NamedTuple):
    """One entry of a list."""

    item: Id
    """The item's id."""
    score: float
    """Higher is better. Every fallback entry scores below every entry that the model chose."""
    title: str | None
    """From the catalogue."""
    source: Source
    """Chosen by the `model`, `new` (nobody has had it), ranked by `content` alone, or added by the fallback
    as `popular` with everyone or with the user's `segment`."""
    reasons: tuple[Reason, ...] = ()
    """Given under `explain=True`; the largest first."""
    popularity: float | None = None
    """For a fallback entry, how many users liked the item. Under a half-life, old likes count less."""
    boost: float | None = None
    """The factor by which a rule has boosted the score."""


class Neighbor(NamedTuple):
    """A similar item or user."""

    neighbor: Id
    """Its id. `item` and `user` are other names for it."""
    score: float
    """What neighbours are ranked by."""
    title: str | None
    """From the catalogue."""
    similarity: float | None = None
    """Under `item-knn` and `user-knn`, the plain similarity, before shrinkage made it the score."""
    overlap: int | None = None
    """Under those two, the number of users or items that the pair shares."""
    because: str | None = None
    """For a neighbour that was found by content: what the two items have in common."""
    boost: float | None = None
    """The factor by which a rule has boosted the score."""

    @property
    def item(self) -> Id:
        return self.neighbor

    @property
    def user(self) -> Id:
        return self.neighbor

    @property
    def source(self) -> str:
        return "model" if self.because is None else "content"


Record = TypeVar("Record", bound=NamedTuple)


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


def because(reasons: Sequence[Reason], most: int = 3) -> str:
    """The largest positive reasons in a few words."""
    positive = [reason for reason in reasons if reason.contribution > 0]
    specific = [reason for reason in positive if reason.is_specific]
    # A fallback entry's score, and so its one reason, is below 0.
    return "; ".join(reason.text for reason in (specific or positive or reasons[:1])[:most])


def _text(value: object) -> str:
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return "".join(character if character.isprintable() else " " for character in text)


def _html_row(tag: str, cells: list[str]) -> str:
    # A notebook typesets what stands between two dollar signs, unless they are in different elements.
    safe = (escape(cell).replace("$", "<span>$</span>") for cell in cells)
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in safe) + "</tr>"
