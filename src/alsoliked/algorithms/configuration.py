"""Storing an algorithm's name and parameters as JSON, and reading them back."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from alsoliked.algorithms import registry
from alsoliked.algorithms.parameters import Parameters, UnsupportedConfigError
from alsoliked.errors import AlsoLikedError

Config = dict[str, Any]
"""Plain JSON: `{"name": ..., "parameters": {...}}`. A child algorithm is a Config among the parameters."""


@dataclass(frozen=True, kw_only=True)
class Configurable(Parameters):
    """Parameters that can be stored as JSON, because the registry can find their class again by its name."""

    def to_config(self) -> Config:
        """The configuration as plain JSON. Defaults are included, so a new default changes no old model."""
        registry.require_own_name(type(self))
        parameters = {name: _to_json(getattr(self, name)) for name, _, _ in self.declared()}
        return {"name": self.name, "parameters": parameters}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """The algorithm that a configuration describes.

        Args:
            config: What `to_config` returned. Parameters that it lacks get their defaults.
        """
        name, given = config["name"], config.get("parameters", {})
        found = registry.find(name)
        if found is None or not issubclass(found, cls):
            raise UnsupportedConfigError(
                f"it needs the algorithm {name!r}, which this installation lacks; import the module that "
                "registers it, install its package, or upgrade alsoliked"
            )
        advice = "upgrade alsoliked, or the package that the algorithm comes from"
        for parameter in sorted(given.keys() - {each.name for each in fields(found)}):
            raise UnsupportedConfigError(
                f"it needs the parameter {parameter!r} of {name}, which this installation lacks; {advice}"
            )
        try:
            return found(**given)
        except UnsupportedConfigError:
            raise
        except AlsoLikedError as error:
            raise UnsupportedConfigError(
                f"it needs a setting that this installation lacks ({error}); {advice}"
            ) from error


def _to_json(value: object) -> object:
    if isinstance(value, tuple):
        return [_to_json(each) for each in value]
    return value.to_config() if isinstance(value, Configurable) else value
