"""Where data came from: what `retrain` reads again, and who may read what is made from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from alsoliked.permissions import UNRESTRICTED, Permissions

FILE_OPTIONS = ("items", "users")
"""The input options that name a source of their own."""


@dataclass(frozen=True)
class Reading:
    """One call of `read`."""

    sources: list[str] | None
    """Absolute paths and patterns, and addresses without their passwords. None for a frame or a pipe."""
    options: dict[str, Any] = field(default_factory=dict)
    """The input options that were set."""


@dataclass(frozen=True)
class Provenance:
    """The default is that of data whose origin is not known."""

    training: Reading = field(default_factory=lambda: Reading(None))
    updates: tuple[Reading, ...] = ()
    """What `update` has added since, oldest first."""
    event_databases: tuple[str, ...] = ()
    """Their absolute paths. They are not among the sources of a reading."""
    permissions: Permissions = UNRESTRICTED
    """What all of the sources allow. A model file's own permissions record this."""

    def followed_by(self, update: "Provenance") -> "Provenance":
        """The provenance of this data once the rows of `update` are added."""
        added = update.training
        is_only_events = added.sources == [] and added.options.keys().isdisjoint(FILE_OPTIONS)
        return replace(
            self,
            updates=self.updates if is_only_events else (*(r for r in self.updates if r != added), added),
            event_databases=tuple(dict.fromkeys(self.event_databases + update.event_databases)),
            permissions=self.permissions & update.permissions,
        )

    def to_json(self) -> dict[str, Any]:
        """All but the permissions, as a model file stores it."""
        return {
            "training": vars(self.training),
            "updates": [vars(reading) for reading in self.updates],
            "event_databases": self.event_databases,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Provenance":
        """The reverse of `to_json`. A model of format 1 has stored nothing."""
        if not stored:
            return cls()
        updates = tuple(Reading(**reading) for reading in stored["updates"])
        return cls(Reading(**stored["training"]), updates, tuple(stored["event_databases"]))
