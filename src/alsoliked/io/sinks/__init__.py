"""Where results can be written: text files, Parquet, workbooks and database tables."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.files import atomic_write
from alsoliked.io.sinks.emptiness import peeked, refuse_to_empty_file
from alsoliked.io.sinks.spool import spooled
from alsoliked.io.sinks.sql import output_address, write_table
from alsoliked.io.sinks.text import encoded
from alsoliked.io.sinks.workbooks import write_workbook
from alsoliked.permissions import UNRESTRICTED, Permissions

__all__ = ["FORMATS", "encoded", "format_named_by", "output_address", "require_format", "write_frames"]

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "xlsx")
_OTHER_EXTENSIONS = {"ndjson": "jsonl", "pq": "parquet"}
_WITH_NESTED_COLUMNS = ("json", "jsonl", "parquet")


def format_named_by(path: str | os.PathLike[str]) -> str | None:
    """The format that a file's extension stands for, if any."""
    extension = Path(path).suffix[1:].lower()
    return extension if extension in FORMATS else _OTHER_EXTENSIONS.get(extension)


def require_format(path: str | os.PathLike[str]) -> str:
    """As `format_named_by`, but an unknown extension is an error."""
    if (named := format_named_by(path)) is None:
        *others, last = (f".{each}" for each in FORMATS)
        raise AlsoLikedError(
            f"cannot tell the format of {path}; end its name in {', '.join(others)} or {last}"
        )
    return named


def write_frames(
    frames: Iterable[pl.DataFrame],
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    exact_csv: bool = False,
    output_table: str | None = None,
    allow_empty: bool = False,
    integer_ids: Sequence[str] = (),
    permissions: Permissions = UNRESTRICTED,
) -> int:
    """Write one table, whole or not at all, and give its number of rows.

    Memory does not grow with the number of frames. Columns of lists are kept only in JSON and Parquet.

    Args:
        frames: The rows, all with the same columns.
        path: A file, or the address of a database.
        format: One of `FORMATS`. By default the file's extension decides.
        exact_csv: In CSV and TSV, put no apostrophe before text that a spreadsheet would run as a formula.
        output_table: The table to write in a database.
        allow_empty: Write a result with no rows even over a file or table that has some.
        integer_ids: Columns of text in which, for JSON, an id that spells an integer is written as one.
        permissions: Those of the data that the rows are made from, for a file that is made or replaced.
    """
    address = output_address(path, output_table)
    format, rows = None if address else format or require_format(path), 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for frame in frames:
            rows += len(frame)
            yield frame if format in _WITH_NESTED_COLUMNS else frame.drop(pl.selectors.nested())

    # Most failures, and any compiling, come with the first frame: before there is a file to clear away.
    has_rows, everything = peeked(counted())
    if address:
        write_table(everything, address, permissions, allow_empty)
        return rows
    if not (has_rows or allow_empty):
        refuse_to_empty_file(path, str(format))
    with atomic_write(path, permissions) as stream:
        if format == "parquet":
            # Polars cannot append to a Parquet file. The target's disk is used, since /tmp may be memory.
            with spooled(everything, Path(path).expanduser().resolve().parent) as parts:
                pl.concat(parts, parallel=False).sink_parquet(stream)
        elif format == "xlsx":
            write_workbook(everything, stream)
        else:
            stream.writelines(encoded(everything, str(format), exact_csv=exact_csv, integer_ids=integer_ids))
    return rows
