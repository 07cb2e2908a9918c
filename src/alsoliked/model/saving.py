"""What a model file holds, within the container."""

import io
import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from alsoliked import __version__
from alsoliked.algorithms.algorithm import Algorithm, check_state
from alsoliked.algorithms.baseline import Baseline
from alsoliked.algorithms.composite import as_algorithm
from alsoliked.algorithms.scorers.base import State
from alsoliked.data.catalogue import Catalogue
from alsoliked.data.event_table import ID_COLUMNS, EventTable
from alsoliked.data.histories import Histories
from alsoliked.data.ids import Ids
from alsoliked.data.interactions import Interactions
from alsoliked.data.ledger import EventLedger
from alsoliked.data.rows import Rows
from alsoliked.data.scale import Scale
from alsoliked.forks import needs_polars_threads
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import tidy
from alsoliked.model import container
from alsoliked.ranking.filters import Filters
from alsoliked.ranking.item_stats import ItemStats


@dataclass(frozen=True)
class Contents:
    """Everything that makes a model."""

    algorithm: Algorithm
    """With its `auto` values worked out."""
    state: State
    data: Interactions
    filters: Filters = field(default_factory=Filters)
    notes: dict[str, Any] = field(default_factory=dict)
    """Plain JSON about how the model was chosen."""
    stats: ItemStats | None = None
    """None: to be counted from the data."""
    baseline: Baseline | None = None
    """None: to be fitted on the data."""


@needs_polars_threads
def save(path: str | os.PathLike[str], contents: Contents, stats: ItemStats) -> None:
    data, baseline = contents.data, contents.baseline
    header = {
        "written_by": __version__,
        # In full, so that a new default changes no old model.
        "algorithm": contents.algorithm.to_config(),
        "feedback": data.feedback,
        "scale": data.scale,
        "learnt": dict(data.ledger.offsets),
        "complete": data.complete,
        "now": data.now,
        "event_weights": data.event_weights,
        "filters": contents.filters.to_json(),
        "notes": contents.notes,
        "baseline": baseline and {"damping": baseline.damping, "mean": baseline.mean},
    }
    tables = {
        "users": data.users.values.to_frame(),
        "items": data.items.values.to_frame(),
        "catalogue": data.catalogue.table if data.catalogue else None,
    }
    arrays = {
        f"data/{name}": getattr(data, name) for name in ("indptr", "indices", "values", "times", "repeats")
    }
    if data.log is not None:
        header["ordered"] = data.log.ordered
        tables |= {f"log/{name}": getattr(data.log, name).values.to_frame() for name in ID_COLUMNS.values()}
        arrays |= {f"log/{name}": array for name, array in data.log.rows.arrays().items()}
    arrays |= {f"stats/{name}": getattr(stats, name) for name in ("counts", "popularity", "last_seen")}
    arrays |= {f"ledger/{name}": array for name, array in data.ledger.to_arrays().items()}
    arrays |= {"baseline/expected": baseline and baseline.expected}
    arrays |= {f"state/{name}": array for name, array in contents.state.items()}
    arrays |= {f"table/{name}": _parquet(table) for name, table in tables.items() if table is not None}
    container.write(path, header, {name: array for name, array in arrays.items() if array is not None})


@needs_polars_threads
def load(path: str | os.PathLike[str], memory_map: bool) -> Contents:
    header, arrays = container.read(path, memory_map)

    def section(name: str) -> dict[str, Array]:
        return {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{name}/")}

    tables = {name: pl.read_parquet(array.tobytes()) for name, array in section("table").items()}
    data = Interactions(
        users=Ids(tables["users"].to_series()),
        items=Ids(tables["items"].to_series()),
        feedback=header["feedback"],
        scale=header["scale"] and Scale(*header["scale"]),
        catalogue=Catalogue(tables["catalogue"]) if "catalogue" in tables else None,
        ledger=EventLedger.from_arrays(stored)
        if (stored := section("ledger"))
        else EventLedger(offsets=header["learnt"]),
        complete=header["complete"],
        now=header["now"],
        event_weights=header["event_weights"],
        **section("data"),  # type: ignore[arg-type]
    )
    if "log" in tables:
        log = EventTable.from_frame(tables["log"]).renumbered(data.users, data.items)
        data = replace(data, log=log.in_order())
    elif rows := section("log"):
        ids = {name: Ids(tables[f"log/{name}"].to_series()) for name in ID_COLUMNS.values()}
        data = replace(data, log=EventTable(rows=Rows(**rows), ordered=header["ordered"], **ids))
    stats = ItemStats(**section("stats"))
    baseline = header["baseline"] and Baseline(
        tidy(arrays["baseline/expected"], np.float64), **header["baseline"]
    )
    table = Histories.of(data).table
    check_state(table.is_sound() and table.n_rows == data.n_users and data.n_items > 0)
    check_state(
        all(array is None or array.shape == data.values.shape for array in (data.times, data.repeats))
    )
    check_state(stats.counts.shape == stats.popularity.shape == stats.last_seen.shape == (data.n_items,))
    filters = Filters().changed(header["filters"])
    return Contents(
        as_algorithm(header["algorithm"]), section("state"), data, filters, header["notes"], stats, baseline
    )


def _parquet(table: pl.DataFrame) -> Array:
    buffer = io.BytesIO()
    table.rechunk().write_parquet(buffer, statistics=False)
    return np.frombuffer(buffer.getbuffer(), np.uint8)
