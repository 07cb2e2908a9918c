"""JSON and JSON Lines. Numbers are kept as they are spelled, so that long ids lose no digits."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.io.delimited import open_text
from alsoliked.io.frames import flattened, open_object, series
from alsoliked.io.limits import check_columns
from alsoliked.io.sources import File
from alsoliked.io.table import BATCH_CELLS, SAMPLE_ROWS, Batch, Request, Table, Types, labels, shown
from alsoliked.io.text import BLOCK, HEAD, Block
from alsoliked.machine import memory_limit, require_memory

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_MEMORY_PER_BYTE = 15  # of a document that is parsed whole


def open_json(file: File, request: Request) -> Table:
    if _has_record_per_line(file, request):
        return _open_lines(file, request)
    table = open_object(_unwrapped(_document(file, request)), request, file.name)
    return replace(table, unit="record", how={"format": "JSON"})


def _has_record_per_line(file: File, request: Request) -> bool:
    _require_room(file)
    with closing(open_text(file, request).blocks(HEAD, longest_line=memory_limit())) as blocks:
        head = b"".join(block.data for block in islice(blocks, 2))
    lines = [line for line in head.split(b"\n", 100)[:100] if line.strip()][:2]
    return (
        len(lines) == 2
        and lines[0].lstrip()[:1] in b"[{"
        and lines[0].rstrip()[-1:] not in b"[{,"
        and any(map(_record, lines))
    )


def _require_room(file: File) -> None:
    """Refuse a document on one line before holding it, if it could not be parsed in memory."""
    size = 0
    with file.open() as stream:
        while (raw := stream.read(BLOCK)) and raw.count(b"\n") < 2:
            size += len(raw)
            _check_document(size / stream.done(), file)


def _check_document(size: float, file: File) -> None:
    require_memory(size * _MEMORY_PER_BYTE, f"reading {file.name}", "save it as JSON Lines, CSV or Parquet")


def scalars(file: File, request: Request) -> list[str] | None:
    """The entries of a file that is one array of numbers or texts; None if it is anything else."""
    if _has_record_per_line(file, request):
        return None
    document = _document(file, request)
    return document if isinstance(document, list) and all(isinstance(v, str) for v in document) else None


def _document(file: File, request: Request) -> Any:
    parts, size = [], 0
    for block in open_text(file, request).blocks(longest_line=memory_limit()):
        parts.append(block.data)
        size += len(block.data)
        _check_document(size / block.done, file)
    try:
        return _DECODER.decode(b"".join(parts).decode())
    except json.JSONDecodeError as error:
        raise AlsoLikedError(
            f"{file.name}, line {error.lineno:,}, column {error.colno:,}: "
            f"not valid JSON ({error.msg}); correct it"
        ) from None
    except RecursionError:
        raise AlsoLikedError(
            f"{file.name} is nested too deeply to be a table; give an object per row"
        ) from None


def _unwrapped(document: Any) -> Any:
    """The rows inside {"data": [...], "count": 9}, as web services and pandas write them."""
    if not isinstance(document, dict):
        return document
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        return [dict(zip(labels(names), row, strict=False)) for row in rows]
    tables = [v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict | list)]
    return tables[0] if len(tables) == 1 else document


def _record(line: bytes) -> dict[str, Any] | None:
    try:
        value = _DECODER.decode(line.decode())
        if isinstance(value, list):
            return dict(zip(labels([""] * len(value)), value, strict=True))
        if isinstance(value, dict):
            return flattened(value) if line.count(b"{") > 1 else value
    except (ValueError, RecursionError):
        pass
    return None


def _open_lines(file: File, request: Request) -> Table:
    with closing(open_text(file, request).blocks(16 * HEAD)) as blocks:
        first = next(block for block in blocks if not block.data.isspace())
    head = [record for line in first.data.split(b"\n") if line and (record := _record(line))]
    keys = list(dict.fromkeys(key for record in head for key in record))
    check_columns(len(keys), file.name)
    key_of = dict(zip(labels(keys), keys, strict=True))

    def frame(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> pl.DataFrame:
        return pl.DataFrame([series(name, [row.get(key_of[name]) for row in rows]) for name in columns])

    def batches_of(block: Block, columns: Sequence[str]) -> Iterator[Batch]:
        lines = ((at, line) for at, line in enumerate(block.data.split(b"\n"), block.line) if line.strip())
        while part := list(islice(lines, max(1, min(100_000, BATCH_CELLS // len(columns))))):
            rows, numbers, faults = [], [], []
            for number, line in part:
                if (record := _record(line)) is None:
                    faults.append((number, f"{shown(line.decode())} is not a JSON object; correct it"))
                else:
                    rows.append(record)
                    numbers.append(number)
            yield Batch(frame(rows, columns), np.array(numbers, np.int64), block.done, faults)

    def batches(columns: Sequence[str], _types: Types) -> Iterator[Batch]:
        for block in open_text(file, request).blocks():
            yield from batches_of(block, columns)

    sample = frame(head[:SAMPLE_ROWS], list(key_of))
    return Table(
        file.name, sample, batches, keys != labels([""] * len(keys)), "line", how={"format": "JSON Lines"}
    )
