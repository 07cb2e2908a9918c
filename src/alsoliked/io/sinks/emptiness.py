"""The guard that keeps an empty result from replacing a file or table with rows, without --allow-empty."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from alsoliked.errors import NotReplacedError
from alsoliked.files import require_replaceable

_HEAD = 1 << 20  # bytes, which is more than any header


def peeked(frames: Iterator[pl.DataFrame]) -> tuple[bool, Iterator[pl.DataFrame]]:
    """Look ahead to see whether `frames` has any rows. Returns the answer, and the frames to write.

    Empty frames at the start are skipped. If all are empty, one is kept for the sake of its columns.
    """
    frame = pl.DataFrame()
    for frame in frames:
        if len(frame):
            break
    return len(frame) > 0, chain([frame], frames)


def not_emptied(place: object) -> NotReplacedError:
    """The error for a result with no rows that was to replace the rows of `place`."""
    return NotReplacedError(
        f"the result has no rows, so {place} keeps those that it has; check the filters and the data, "
        "or give --allow-empty=True to empty it"
    )


def refuse_to_empty_file(path: str | os.PathLike[str], format: str) -> None:
    """Raise `NotReplacedError` if `path` is a file that holds anything more than an empty table."""
    require_replaceable(path, by_model=False)  # first, since --allow-empty would not help with its errors
    file = Path(path).expanduser()
    if file.is_file() and file.stat().st_size and _has_rows(file, format):
        raise not_emptied(path)


def _has_rows(file: Path, format: str) -> bool:
    import fastexcel

    try:
        if format == "parquet":
            return not pl.scan_parquet(file, glob=False).head(1).collect().is_empty()
        if format == "xlsx":
            return fastexcel.read_excel(file).load_sheet(0).height > 0
        with file.open("rb") as stream:
            text = stream.read(_HEAD).strip()
    except (OSError, pl.exceptions.PolarsError, fastexcel.FastExcelError):
        return True
    return b"\n" in text if format in ("csv", "tsv") else text not in (b"", b"[]")
