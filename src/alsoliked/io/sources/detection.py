"""Which format a file has, going by its first bytes."""

import re
from collections.abc import Callable
from typing import NamedTuple

from alsoliked.addresses import Address
from alsoliked.errors import AlsoLikedError
from alsoliked.io.sources.delimited import open_delimited
from alsoliked.io.sources.json_files import open_json
from alsoliked.io.sources.parquet import open_parquet
from alsoliked.io.sources.paths import File
from alsoliked.io.sources.sql import open_database
from alsoliked.io.sources.workbooks import open_workbook
from alsoliked.io.table import Request, Table

Opener = Callable[[File, Request], Table | None]
"""A function that opens a file as a table. It returns None if the file is empty."""


class Format(NamedTuple):
    """How a format is recognised, and how it is opened."""

    start: bytes
    """A pattern for the first bytes, after any compression is undone."""
    open: Opener


def _refused(what: str) -> Opener:
    """An opener for a format that cannot be read, which raises an error that says `what` the file is."""

    def refuse(file: File, _request: Request) -> None:
        raise AlsoLikedError(f"{file.name} is {what}; save the table as CSV, Parquet or xlsx")

    return refuse


# JSON may come after a byte-order mark, and in UTF-16.
_JSON = rb'(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(?:\{[\s\0]*["}]|\[[\s\0]*[\[{\]"]|\[[\d\s\0]+[,\]])'

FORMATS = [
    Format(rb"PAR1[\x15\x00]", open_parquet),
    Format(rb"PK\x03\x04", lambda file, request: open_workbook(file.name, file.content(), request)),
    Format(rb"\xd0\xcf\x11\xe0", _refused("an old or password-protected Excel file")),
    Format(rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar", _refused("an archive to unpack first")),
    Format(rb"SQLite format 3\0", _refused("a database to unpack first")),
    Format(rb"%PDF-|\x89PNG|\xff\xd8\xff|\x80[\x02-\x05]|\x93NUMPY|ARROW1\0", _refused("not text")),
    Format(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml)", _refused("a web page or XML")),
    Format(_JSON, open_json),
    Format(rb"", open_delimited),
]


def opener_of(file: File) -> Opener:
    """The function that opens a file of this format."""
    if file.is_database:
        return lambda file, request: open_database(Address.of_file(file.path), request)
    with file.open() as stream:
        head = stream.read(512)
    if file.plain_name.endswith((".json", ".jsonl", ".ndjson")) and head.strip():
        return open_json  # whose errors say what is wrong with it
    return next(form.open for form in FORMATS if re.match(form.start, head))


def open_file(file: File, request: Request) -> Table | None:
    """The table of a file in any format; None if it holds nothing at all."""
    return opener_of(file)(file, request)
