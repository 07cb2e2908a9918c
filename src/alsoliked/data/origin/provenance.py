"""Where data came from: what `retrain` reads again, and who may read what is made from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.rows import Rows
from alsoliked.permissions import UNRESTRICTED, Permissions

FILE_OPTIONS = ("items", "users")
"""The input options that name a source of their own."""

ALL_OF_FORMAT_2 = "format 2"
"""The `Export.name` of all rows of an updated model of that format, which did not mark its additions."""


class Export(NamedTuple):
    """One file, table or frame of interactions. Where two disagree, the one written later is right."""

    written_at: float = 0.0
    """In seconds since 1970. It is 0 for data in memory, which any update is newer than."""
    is_added: bool = False
    """Whether its rows came through `update`, so that reading the sources again may not give them."""
    name: str | None = None
    """Its file or address, and which table of that it is. A later version of it has the same name."""


@dataclass(frozen=True)
class Reading:
    """One call of `read`."""

    sources: list[str] | None
    """Absolute paths and patterns, and addresses without their passwords. None for a frame or a pipe."""
    options: dict[str, Any] = field(default_factory=dict)
    """The input options that were set."""
    written_at: float = field(default=0.0, compare=False)
    """When the newest of its files had been written, which shows whether any has changed since."""

    @property
    def files(self) -> list[str]:
        """The sources, and those of the catalogue and the user attributes."""
        return [
            *(self.sources or []),
            *(file for name in FILE_OPTIONS for file in self.options.get(name, [])),
        ]

    def is_part_of(self, other: "Reading") -> bool:
        """Whether `other` reads all that this does: the same files, and the same tables in them."""
        chosen = (name for name in self.options if name.endswith(("table", "query", "sheet")))
        is_chosen_alike = all(self.options[name] == other.options.get(name) for name in chosen)
        return is_chosen_alike and bool(self.files) and set(self.files) <= set(other.files)


@dataclass(frozen=True)
class Provenance:
    """The default is that of data whose origin is not known."""

    training: Reading = field(default_factory=lambda: Reading(None))
    updates: tuple[Reading, ...] = ()
    """The files that `update` has read since, oldest first."""
    event_databases: tuple[str, ...] = ()
    """Their absolute paths. They are not among the sources of a reading."""
    permissions: Permissions = UNRESTRICTED
    """What all of the sources allow. A model file's own permissions record this."""
    exports: tuple[Export, ...] = (Export(),)
    """Those that the rows came from, oldest first. `Rows.exports` refers to them."""

    def are_added(self, rows: Rows) -> NDArray[np.bool_]:
        """Which of the data's `rows` came from a file or a frame through `update`."""
        is_added = np.array([export.is_added for export in self.exports])
        return rows.from_file() & is_added[0 if rows.exports is None else rows.exports]  # type: ignore[no-any-return]

    def followed_by(self, later: "Provenance") -> "Provenance":
        """This provenance, with the updates and event databases of a `later` one."""
        return replace(
            self,
            updates=(*(reading for reading in self.updates if reading not in later.updates), *later.updates),
            event_databases=tuple(dict.fromkeys(self.event_databases + later.event_databases)),
            permissions=self.permissions & later.permissions,
        )

    def as_update(self) -> "Provenance":
        """The provenance of rows that have just been read, as that of an update."""
        return replace(self, updates=(self.training,) if self.training.files else ())

    def to_json(self) -> dict[str, Any]:
        """All but the permissions, as a model file stores it."""
        return {
            "training": vars(self.training),
            "updates": [vars(reading) for reading in self.updates],
            "event_databases": self.event_databases,
            "exports": self.exports,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Provenance":
        """The reverse of `to_json`. A model of format 1 has stored nothing."""
        if not stored:
            return cls()
        return cls(
            Reading(**stored["training"]),
            tuple(Reading(**reading) for reading in stored["updates"]),
            tuple(stored["event_databases"]),
            exports=tuple(Export(*export) for export in stored["exports"]),
        )
