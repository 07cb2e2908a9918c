"""CSV on a cluster: Spark finds the lines, and the ordinary reader splits them into cells."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from alsoliked.errors import AlsoLikedError
from alsoliked.io.options import ReadOptions
from alsoliked.io.reading.notices import nothing_left
from alsoliked.io.sources.delimited import open_delimited
from alsoliked.io.sources.detection import opener_of
from alsoliked.io.sources.paths import File
from alsoliked.io.table import Request, Table, Types, listed
from alsoliked.spark.input.chunks import CHUNK_ROWS, Chunk, ChunkOrder, shown_file

HEAD = 1 << 20  # bytes of the first file, from which its format is detected


def ends_outside_quotes(lines: Any) -> bool:
    """Whether these `lines` leave no quoted cell open."""
    return _joined(lines).count(b'"') % 2 == 0


def _joined(lines: Any) -> bytes:
    column = lines["line"].combine_chunks().cast(pa.large_binary())
    whole = pa.LargeListArray.from_arrays([0, len(column)], column)
    return pc.binary_join(whole, pa.scalar(b"\n", pa.large_binary()))[0].as_py() + b"\n"  # type: ignore[no-any-return]


@contextmanager
def _as_file(name: str, content: bytes) -> Iterator[File]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rows")).write_bytes(content)
        yield File(name, path)


def first_table(name: str, head: bytes, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """The format of the file `name`, from its `head`, and `options` that make every task read it so."""
    whole_lines = head if len(head) < HEAD else head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
    with _as_file(name, whole_lines) as file:
        with file.open() as stream:
            is_text = not stream.packed and b"\0" not in head[:4] and opener_of(file) is open_delimited
        if not is_text:
            raise AlsoLikedError(f"{name} is not CSV or Parquet that Spark can split; save it as UTF-8 CSV")
        if (table := open_delimited(file, Request(options))) is None:
            raise nothing_left(name, {})
        for _ in table.batches(table.columns[:1], {}):  # the encoding is known once the text has been read
            pass
    encoding = options.encoding or table.how.get("encoding", "utf-8")
    return table, replace(options, sep=table.sep, encoding=encoding, items=None)


@dataclass(frozen=True)
class CsvFormat:
    """How every file of the input is written."""

    columns: list[str]
    options: ReadOptions

    def chunk(self, wanted: Sequence[str], types: Types, lines: tuple[ChunkOrder, Any]) -> Chunk:
        """The `wanted` columns of some `lines` and their position, with these `types` where they fit."""
        order, rows = lines
        content, options, added = _joined(rows), self.options, 0
        if order.offset or order.number:
            # In the middle of a file, no row may be taken for a title or a header.
            names = ["user", "item", *(f"c{at}" for at in range(2, len(self.columns)))]
            content = str(options.sep).join(names).encode() + b"\n" + content
            options, added = replace(options, header=True), 1
        name = shown_file(order.file)
        with _as_file(name, content) as file:
            try:
                table = open_delimited(file, Request(options))
                if table is None:
                    return Chunk(order, len(rows), [])
                is_named = table.has_header and not added
                if len(table.columns) != len(self.columns) or (is_named and table.columns != self.columns):
                    raise AlsoLikedError(
                        f"{name} has the columns {listed(table.columns)}, and the first file "
                        f"{listed(self.columns)}; give only files of one kind"
                    )
                own = dict(zip(self.columns, table.columns, strict=True))
                found = list(
                    table.batches([own[each] for each in wanted], {own[each]: types[each] for each in types})
                )
            except AlsoLikedError as error:
                later = f"{name}, after byte {order.offset:,} and {order.number * CHUNK_ROWS:,} lines,"
                raise AlsoLikedError(str(error).replace(f"{name},", later) if added else str(error)) from None
        for batch in found:
            batch.frame.columns = list(wanted)
        moved = [
            replace(each, lines=each.lines - added, faults=[(line - added, why) for line, why in each.faults])
            for each in found
        ]
        return Chunk(order, len(rows), moved)
