"""Writing frames one after another to a CSV, TSV, JSON, JSON Lines or Parquet file."""

import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.files import atomic_write
from alsoliked.progress import log

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet")
_OTHER_EXTENSIONS = {"ndjson": "jsonl", "pq": "parquet"}

_FORMULA = r"^\s*[=+\-@＝＋－＠]"
_NUMBER = r"^\s*[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?\s*$"
# JSON must escape only the controls below the space, but terminals also obey U+0080 to U+009F.
_HIGH_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")
_ROWS_AT_ONCE = 200_000


def format_named_by(path: str | os.PathLike[str]) -> str | None:
    """The format that a file's extension stands for, if any."""
    extension = Path(path).suffix[1:].lower()
    return extension if extension in FORMATS else _OTHER_EXTENSIONS.get(extension)


def require_format(path: str | os.PathLike[str]) -> str:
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
) -> int:
    """Write frames with the same columns as one table, atomically, and give the number of rows.

    The extension decides the format. In CSV and TSV, text that a spreadsheet would run as a formula gets
    an apostrophe in front, unless `exact_csv`. Memory does not grow with the number of frames.
    """
    format, rows = format or require_format(path), 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for frame in frames:
            rows += len(frame)
            yield frame

    # Most failures, and any compiling, come with the first frame: before there is a file to clear away.
    waiting = counted()
    everything = chain([next(waiting, pl.DataFrame())], waiting)
    with atomic_write(path) as stream:
        if format == "parquet":
            _write_parquet(everything, stream, Path(path).expanduser().resolve().parent)
        else:
            stream.writelines(encoded(everything, format, exact_csv=exact_csv))
    return rows


def encoded(frames: Iterable[pl.DataFrame], format: str, *, exact_csv: bool = False) -> Iterator[bytes]:
    """The UTF-8 text of a csv, tsv, json or jsonl table, a piece at a time."""
    pieces = (
        frame.slice(start, _ROWS_AT_ONCE)
        for frame in frames
        for start in range(0, max(len(frame), 1), _ROWS_AT_ONCE)
    )
    if format in ("csv", "tsv"):
        return _delimited(
            pieces if exact_csv else _without_formulas(pieces), "," if format == "csv" else "\t"
        )
    lines = (_json_lines(piece) for piece in pieces if len(piece))
    return lines if format == "jsonl" else _json_array(lines)


def _delimited(frames: Iterable[pl.DataFrame], separator: str) -> Iterator[bytes]:
    for number, frame in enumerate(frames):
        if frame.width:
            text = io.BytesIO()
            frame.write_csv(text, separator=separator, include_header=number == 0)
            yield text.getvalue()


def _without_formulas(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    changed = 0
    for frame in frames:
        for column in frame.select(pl.col(pl.String)):
            if (starts_like_one := column.str.contains(_FORMULA)).any():
                formulas = (starts_like_one & ~column.str.contains(_NUMBER)).fill_null(False)
                changed += int(formulas.sum())
                frame = frame.with_columns(("'" + column).zip_with(formulas, column).rename(column.name))
        yield frame
    if changed:
        log.warning(
            f"Put ' before {changed:,} {'cell' if changed == 1 else 'cells'} that a spreadsheet would run as "
            "a formula. For the exact text, add --exact-csv=True, or write JSON or Parquet."
        )


def _json_lines(frame: pl.DataFrame) -> bytes:
    text = io.BytesIO()
    frame.write_ndjson(text)
    return _HIGH_CONTROL.sub(lambda found: b"\\u00%02x" % found[1][0], text.getvalue())


def _json_array(pieces: Iterable[bytes]) -> Iterator[bytes]:
    is_empty = True
    for lines in pieces:
        yield (b"[\n" if is_empty else b",\n") + lines.rstrip(b"\n").replace(b"\n", b",\n")
        is_empty = False
    yield b"[]\n" if is_empty else b"\n]\n"


def _write_parquet(frames: Iterable[pl.DataFrame], stream: BinaryIO, folder: Path) -> None:
    # Polars cannot append to a Parquet file, so the frames wait on the target's disk (/tmp may be memory).
    with tempfile.TemporaryDirectory(prefix=".alsoliked-", dir=folder) as spool:
        try:
            parts = []
            for number, frame in enumerate(frames):
                frame.write_ipc(part := Path(spool, str(number)), compression="lz4")
                parts.append(pl.scan_ipc(part, glob=False))
            pl.concat(parts, how="vertical_relaxed", parallel=False).sink_parquet(stream)
        except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
            raise OSError(str(error).partition("\n")[0]) from error
