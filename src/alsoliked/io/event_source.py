"""A server's event databases among the inputs.

Their rows were checked when they were posted, and their columns are fixed, so the options that describe a
file pass them by. They follow the rows of any files, being newer.
"""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from alsoliked import progress
from alsoliked.data.ids import normalise
from alsoliked.data.interactions import Feedback
from alsoliked.data.scale import Scale
from alsoliked.files import DATABASE_MARK
from alsoliked.io.event_store import EventDatabase, PendingEvents
from alsoliked.io.gathering import Gathered
from alsoliked.io.options import NO_COLUMN, ReadOptions
from alsoliked.io.roles import Roles
from alsoliked.io.scanning import Parts, Scan
from alsoliked.io.sources import File
from alsoliked.io.table import frame_table

_COLUMNS = pl.Schema({"user": pl.String, "item": pl.String, "value": pl.Float64, "time": pl.Float64})


@dataclass
class EventSources:
    paths: list[Path]
    known: Mapping[str, int]
    """The events to skip, as in `Interactions.learnt`."""
    event_offsets: dict[str, int] = field(default_factory=dict)

    @classmethod
    def set_apart(cls, parts: Parts, known: Mapping[str, int]) -> tuple[Parts, "EventSources"]:
        """The other parts, and the databases."""
        databases = [file for file in parts.files if _is_database(file)]
        others = [file for file in parts.files if file not in databases]
        return replace(parts, files=others), cls([file.path for file in databases], known)

    def implied(self, options: ReadOptions) -> ReadOptions:
        """`options`, with the kind of feedback and the scale that the events alone suggest."""
        with closing(EventDatabase(self.paths[0])) as database:
            own = PendingEvents("implicit") if _is_off(options.value_col) else database.own_view()
        if options.scale or options.event_weights or options.feedback not in (None, own.feedback):
            return replace(options, feedback=options.feedback or ("ratings" if options.scale else "implicit"))
        return replace(options, feedback=own.feedback, scale=own.scale)

    def add_to(self, gathered: Gathered, scan: Scan, feedback: Feedback, options: ReadOptions) -> None:
        view = PendingEvents(feedback, Scale(*options.scale) if options.scale else None)
        unused = [role for role in ("value", "time") if _is_off(options.column(role))]
        before = gathered.n_rows
        for path in self.paths:
            with closing(EventDatabase(path)) as database, progress.task("Reading events"):
                # A database and its copy share an id, and the events that they both hold.
                view = view._replace(
                    after=self.event_offsets.get(database.id, self.known.get(database.id, 0))
                )
                last = max(view.after, database.last_number())
                if "value" not in unused:
                    database.warn_of_misfits(view)
                for rows in database.batches(view, last):
                    frame = pl.DataFrame(rows, _COLUMNS, orient="row").drop(unused)
                    gathered.add(frame.with_columns(normalise(frame["user"]), normalise(frame["item"])), 1.0)
                self.event_offsets[database.id] = last
        count = gathered.n_rows - before
        is_resumed = self.event_offsets.keys() & self.known.keys()
        scan.n_rows += count
        scan.how["database"] = f"{count:,} {'new ' * bool(is_resumed)}event{'s' * (count != 1)}"
        if scan.first is None:
            roles = Roles(**{role: role for role in _COLUMNS if role not in unused})
            scan.first = frame_table(scan.parts.name, _COLUMNS.to_frame()), roles
            scan.how["format"] = "event database"


def _is_off(column: object) -> bool:
    return str(column).lower() == NO_COLUMN and column is not None


def _is_database(file: File) -> bool:
    with file.open() as stream:
        return not stream.packed and stream.read(len(DATABASE_MARK)) == DATABASE_MARK
