"""CSV, TSV, JSON and JSON Lines, as bytes for a file or for standard output."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from alsoliked.progress import log

_FORMULA = r"^\s*[=+\-@＝＋－＠]"
_NUMBER = r"^\s*[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?\s*$"
# JSON must escape only the controls below the space, but terminals also obey U+0080 to U+009F.
_HIGH_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")
_ROWS_AT_ONCE = 200_000


def encoded(
    frames: Iterable[pl.DataFrame], format: str, *, exact_csv: bool = False, integer_ids: Sequence[str] = ()
) -> Iterator[bytes]:
    """The UTF-8 text of a csv, tsv, json or jsonl table, a piece at a time.

    Args:
        frames: The rows, all with the same columns.
        format: One of the four.
        exact_csv: Leave alone the text that a spreadsheet would run as a formula.
        integer_ids: Columns of text in which, for JSON, an id that spells an integer is written as one.
    """
    pieces = (
        frame.slice(start, _ROWS_AT_ONCE)
        for frame in frames
        for start in range(0, max(len(frame), 1), _ROWS_AT_ONCE)
    )
    if format in ("csv", "tsv"):
        return _delimited(
            pieces if exact_csv else _without_formulas(pieces), "," if format == "csv" else "\t"
        )
    lines = (_json_lines(piece, integer_ids) for piece in pieces if len(piece))
    return lines if format == "jsonl" else _json_array(lines)


def _delimited(frames: Iterable[pl.DataFrame], separator: str) -> Iterator[bytes]:
    for number, frame in enumerate(frames):
        if frame.width:
            text = io.BytesIO()
            frame.write_csv(text, separator=separator, include_header=number == 0)
            yield text.getvalue()


def _without_formulas(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Put an apostrophe before each cell that a spreadsheet would run as a formula, and warn of it."""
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


def _json_lines(frame: pl.DataFrame, integer_ids: Sequence[str]) -> bytes:
    text = io.BytesIO()
    frame.write_ndjson(text)
    lines = text.getvalue()
    for name in integer_ids:  # within a string a quote is escaped, so only a key can match
        lines = re.sub(rb'([{,]"%b":)"(0|-?[1-9][0-9]{0,18})"' % name.encode(), rb"\1\2", lines)
    return _HIGH_CONTROL.sub(lambda found: b"\\u00%02x" % found[1][0], lines)


def _json_array(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Join pieces of JSON Lines into one JSON array."""
    is_empty = True
    for lines in pieces:
        yield (b"[\n" if is_empty else b",\n") + lines.rstrip(b"\n").replace(b"\n", b",\n")
        is_empty = False
    yield b"[]\n" if is_empty else b"\n]\n"
