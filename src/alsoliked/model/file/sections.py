"""A model file as named sections, each a mapping from names to arrays, tables and plain JSON."""

import io
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from alsoliked.kernels.runtime.jit import Array

Sections = dict[str, dict[str, Any]]
"""By section and name: a NumPy array, a Polars frame, or plain JSON."""


def pack(sections: Mapping[str, Mapping[str, Any] | None]) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays for the container. A section that is None is left out."""
    values: Sections = {}
    tables, arrays = [], {}
    for section, entries in sections.items():
        for name, entry in (entries or {}).items():
            if isinstance(entry, pl.DataFrame):
                tables.append(f"{section}/{name}")
                arrays[f"{section}/{name}"] = as_parquet(entry)
            elif isinstance(entry, np.ndarray):
                arrays[f"{section}/{name}"] = entry
            else:
                values.setdefault(section, {})[name] = entry
    return {"values": values, "tables": tables}, arrays


def unpack(header: dict[str, Any], arrays: Mapping[str, Array]) -> Sections:
    """The reverse of `pack`. A section that the file lacks is empty."""
    sections: Sections = defaultdict(dict, header["values"])
    for key, array in arrays.items():
        section, _, name = key.partition("/")
        sections[section][name] = pl.read_parquet(array.tobytes()) if key in header["tables"] else array
    return sections


def as_parquet(table: pl.DataFrame) -> Array:
    """The bytes of a Parquet file of `table`."""
    buffer = io.BytesIO()
    table.rechunk().write_parquet(buffer, statistics=False)
    return np.frombuffer(buffer.getbuffer(), np.uint8)
