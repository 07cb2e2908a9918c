"""The little that the logs' queries need of a database. In a query, `?` stands for a parameter."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import polars as pl

BATCH = 20_000
"""The rows that are read at a time. Larger batches keep the garbage collector busy."""


class Transaction(Protocol):
    def execute(self, query: str, parameters: Sequence[Any] = ..., /) -> Any: ...

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> Any: ...


class Database(Protocol):
    """Any thread may use it. Each method raises `StorageError` if the database fails."""

    def rows(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """All the rows of a query. Within `writing`, it sees what that has written."""

    def batches(self, query: str, parameters: Sequence[Any] = ()) -> Generator[list[Any]]:
        """The rows of a query, some thousands at a time."""

    def writing(self, *, is_durable: bool = True) -> AbstractContextManager[Transaction]:
        """A transaction, during which nobody else writes. Unless `is_durable`, its end waits for no disk."""

    def one_of(self, column: str, values: Sequence[str] | Sequence[int] | None) -> tuple[str, list[Any]]:
        """The condition that a column has one of the `values`, and its parameters. None allows any."""


def without_zeros(text: str) -> str:
    """`text` for a place that cannot hold the character 0, which the character 1 then escapes."""
    return text.replace("\1", "\1\2").replace("\0", "\1\3")


def frame_of(batches: Iterable[list[Any]], schema: Mapping[str, Any]) -> pl.DataFrame:
    """Batches of rows as one frame."""
    parts = [
        pl.DataFrame({name: [row[at] for row in rows] for at, name in enumerate(schema)}, schema)
        for rows in batches
    ]
    return pl.concat(parts, rechunk=True) if parts else pl.DataFrame(schema=schema)
