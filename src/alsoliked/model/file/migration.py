"""Reading a model file of an earlier format as if it were of the present one."""

import os
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from alsoliked.algorithms.composite import as_algorithm
from alsoliked.data.catalogue.attribute_table import BESIDE_ROWS
from alsoliked.data.catalogue.column import CELL
from alsoliked.data.effects import with_heaviest_kind
from alsoliked.data.event_kinds import EventKinds
from alsoliked.data.event_table import EventTable
from alsoliked.data.ids import Ids
from alsoliked.data.interactions import ATTRIBUTE_TABLES
from alsoliked.data.origin.ledger import EventLedger
from alsoliked.data.origin.provenance import ALL_OF_FORMAT_2, Export
from alsoliked.data.rows import FROM_FILE, POSTED
from alsoliked.io.attributes.parsing import Clues, parsed
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.file.data_sections import log_section
from alsoliked.model.file.sections import Sections, unpack


def upgraded_sections(
    path: str | os.PathLike[str], header: dict[str, Any], arrays: Mapping[str, Array]
) -> Sections:
    """The sections of the present format, from the `header` and `arrays` of the file `path`."""
    sections = _from_format_1(header, arrays) if header["format"] == 1 else unpack(header, arrays)
    for name, kind in ATTRIBUTE_TABLES.items():
        if sections[name] and CELL not in sections[name]["table"].dtypes:  # formats 1 and 2 stored only text
            sections[name]["table"] = parsed(sections[name]["table"], kind.key, Clues(decimal="."))
    if header["format"] <= 2:
        # The rows of formats 1 and 2 have no effects, so each counts as the goal, as it did in those formats.
        kinds = EventKinds(sections["data"].pop("event_weights", None))
        names = Ids(sections["log"]["kind_ids"].to_series()).spellings() if sections["log"] else []
        sections["kinds"] = asdict(with_heaviest_kind(kinds, names, sections["log"].get("kinds")))
    if header["format"] <= 2 and (provenance := sections["provenance"]):
        # Format 2 does not say which rows `update` added, so if it added any, `retrain` must keep them all.
        # They are dated when the model was saved, so that no older source overrules them.
        has_added = any(reading["sources"] != [] for reading in provenance["updates"])
        saved_at = min(Path(path).expanduser().stat().st_mtime, time.time())
        provenance["exports"] = [Export(saved_at, True, ALL_OF_FORMAT_2) if has_added else Export()]
        if (
            "title" in sections["inputs"].get("roles", ())
            and "items" not in provenance["training"]["options"]
        ):
            sections["catalogue"] |= {"written_at": BESIDE_ROWS} if sections["catalogue"] else {}
    return sections


def _from_format_1(header: dict[str, Any], arrays: Mapping[str, Array]) -> Sections:
    """The sections of format 2, from the `header` and `arrays` of a file of format 1."""
    sections = unpack({"values": {}, "tables": [key for key in arrays if key.startswith("table/")]}, arrays)
    tables, stats = sections.pop("table"), sections["stats"]
    sections["model"] = {
        "algorithm": as_algorithm(header["algorithm"]).to_config(),
        **{name: header[name] for name in ("filters", "notes", "complete")},
    }
    sections["data"] |= {name: header[name] for name in ("feedback", "scale", "event_weights")}
    sections["users"], sections["items"] = {"ids": tables["users"]}, {"ids": tables["items"]}
    sections["ledger"] = EventLedger(offsets=header["learnt"]).to_arrays()
    sections["baseline"] |= header["baseline"] or {}
    if "catalogue" in tables:
        sections["catalogue"] = {"table": tables["catalogue"]}
    if "log" in tables:  # a frame of ids, in no order of time
        users, items = Ids(tables["users"].to_series()), Ids(tables["items"].to_series())
        log = EventTable.from_frame(tables["log"]).renumbered(users, items).in_order()
        if header["learnt"] and log.rows.times is not None:
            # Any timed row may be a posted event, and so must not be taken for the export of a later one.
            is_timed = ~np.isnan(log.rows.times)
            log.rows.origins = np.where(is_timed, np.uint8(FROM_FILE | POSTED), np.uint8(FROM_FILE))
        sections["log"] = log_section(log)
    # Format 1 measured every age from one moment, to which it also lowered any later `last_seen`.
    if not np.isnan(now := np.fmax.reduce(stats["last_seen"])):
        last_times = np.array([now if header["now"] is None else header["now"]])
        sections["clock"] = {"last_times": last_times, "counts": stats["counts"].sum(keepdims=True)}
    return sections
