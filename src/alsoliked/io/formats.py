"""Which format a file has, going by its first bytes, and the tables of a source."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.io.delimited import open_delimited
from alsoliked.io.json_files import open_json
from alsoliked.io.limits import check_columns
from alsoliked.io.sources import File
from alsoliked.io.table import BATCH_CELLS, SAMPLE_ROWS, Batch, Request, Table, Types, labels
from alsoliked.io.text import BLOCK
from alsoliked.io.workbooks import open_workbook
from alsoliked.machine import require_memory

Opener = Callable[[File, Request], Table | None]
"""Gives None for a file that holds nothing at all."""


class Format(NamedTuple):
    start: bytes
    """A pattern for the first bytes, after any compression is undone."""
    open: Opener


def _content(file: File) -> bytes:
    content = bytearray()
    with file.open() as stream:
        while block := stream.read(BLOCK):
            content += block
            require_memory(2 * len(content) / stream.done(), f"unpacking {file.name}", "unpack it first")
    return bytes(content)


def _open_parquet(file: File, _request: Request) -> Table:
    with file.open() as stream:
        source = _content(file) if stream.packed else file.path.resolve()

    @contextmanager
    def readable() -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise AlsoLikedError(f"{file.name} is damaged Parquet ({reason}); get a fresh copy") from error

    with readable():
        scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        names = scan.collect_schema().names()
        check_columns(len(names), file.name)
        scan = scan.rename(dict(zip(names, labels(names), strict=True)))
        height, sample = scan.select(pl.len()).collect().item(), scan.head(SAMPLE_ROWS).collect()

    def batches(columns: Sequence[str], _types: Types) -> Iterator[Batch]:
        step = max(1, BATCH_CELLS // len(columns))
        for start in range(0, height, step):
            with readable():
                frame = scan.select(columns).slice(start, step).collect()
            yield Batch(frame, start + 1, min(1, (start + step) / height))

    return Table(file.name, sample, batches, how={"format": "Parquet"})


def _refused(what: str) -> Opener:
    def refuse(file: File, _request: Request) -> None:
        raise AlsoLikedError(f"{file.name} is {what}; save the table as CSV, Parquet or xlsx")

    return refuse


# JSON may come after a byte-order mark, and in UTF-16.
_JSON = rb'(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(?:\{[\s\0]*["}]|\[[\s\0]*[\[{\]"]|\[[\d\s\0]+[,\]])'

FORMATS = [
    Format(rb"PAR1[\x15\x00]", _open_parquet),
    Format(rb"PK\x03\x04", lambda file, request: open_workbook(file.name, _content(file), request)),
    Format(rb"\xd0\xcf\x11\xe0", _refused("an old or password-protected Excel file")),
    Format(rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar", _refused("an archive to unpack first")),
    Format(
        rb"%PDF-|\x89PNG|\xff\xd8\xff|\x80[\x02-\x05]|\x93NUMPY|ARROW1\0|SQLite format", _refused("not text")
    ),
    Format(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml)", _refused("a web page or XML")),
    Format(_JSON, open_json),
    Format(rb"", open_delimited),
]


def opener_of(file: File) -> Opener:
    with file.open() as stream:
        head = stream.read(512)
    if file.plain_name.endswith((".json", ".jsonl", ".ndjson")) and head.strip():
        return open_json  # whose errors say what is wrong with it
    return next(form.open for form in FORMATS if re.match(form.start, head))


def open_file(file: File, request: Request) -> Table | None:
    return opener_of(file)(file, request)
