"""Which items may be listed."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from alsoliked.data import durations
from alsoliked.data.ids import spell
from alsoliked.data.item_names import ItemNames
from alsoliked.errors import AlsoLikedError, unknown, whole_number
from alsoliked.kernels.jit import Array
from alsoliked.ranking.filter_options import FILTER_OPTIONS
from alsoliked.ranking.item_stats import ItemStats

Condition = tuple[str, tuple[str, ...]]
"""A catalogue column, and the values of which it must hold one."""


@dataclass(frozen=True)
class Filters:
    """The filters' checked values. `filter_options` says what each one means."""

    min_ratings: int = 0
    include_seen: bool = False
    exclude: tuple[str, ...] = ()
    only: tuple[str, ...] | None = None
    active_within: str | None = None
    where: tuple[Condition, ...] = ()
    explore: int = 0
    no_fallback: bool = False

    def changed(self, options: Mapping[str, Any]) -> "Filters":
        """These filters with a call's keywords on top. A keyword of None counts as not given.

        Exclusions add up, and so do conditions on different columns, so that narrowing one list never
        brings back what the model was told to leave out. An empty list lifts them.
        """
        for name in options.keys() - FILTER_OPTIONS.keys():
            raise unknown("option", name, FILTER_OPTIONS)
        given = {name: value for name, value in options.items() if value is not None}
        changes: dict[str, Any] = {
            name: read(name, value)
            for name, value in given.items()
            if (read := _SINGLE_VALUES.get(FILTER_OPTIONS[name].takes))
        }
        if (excluded := _items(given, "exclude")) is not None:
            kept = self.exclude if excluded or "exclude_file" in given else ()
            changes["exclude"] = tuple(dict.fromkeys(kept + excluded))
        if (only := _items(given, "only")) is not None:
            changes["only"] = only
        if "where" in given:
            conditions = _conditions(given["where"])
            named = {column.lower() for column, _ in conditions}
            others = tuple(each for each in self.where if conditions and each[0].lower() not in named)
            changes["where"] = others + conditions
        return replace(self, **changes)

    def allowed(self, names: ItemNames, stats: ItemStats) -> Array:
        """Whether each item passes. Seen items differ by user, and are barred when a list is made."""
        return self.named(names) & self.counted(stats.widened(len(names.ids)))

    @property
    def ask_for_new_items(self) -> bool:
        """Whether items that nobody has had may be listed. Otherwise they might well be discontinued ones."""
        return self.only is not None or bool(self.where)

    def named(self, names: ItemNames) -> Array:
        """Whether each item passes the filters on ids and on the catalogue."""
        allowed = np.ones(len(names.ids), np.bool_)
        if self.only is not None:
            allowed &= _marked(names, self.only, "cannot be listed")
        if self.exclude:
            allowed &= ~_marked(names, self.exclude, "need not be excluded")
        for column, values in self.where:
            allowed &= names.matching(column, values)
        return allowed

    def counted(self, stats: ItemStats) -> Array:
        """Whether each item passes the filters on its interactions."""
        allowed = stats.counts >= min(self.min_ratings, 1 << 62)
        if self.active_within is not None:
            if stats.clock.newest is None:
                raise AlsoLikedError(
                    "active_within needs times, and the data has none; name them with --time-col"
                )
            allowed &= stats.ages <= durations.seconds(self.active_within, "active_within")
        return allowed

    def to_json(self) -> dict[str, Any]:
        """What differs from no filter at all, as keywords that `changed` takes."""
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        given["where"] = tuple(f"{column}={'|'.join(values)}" for column, values in self.where)
        return {name: value for name, value in given.items() if value != getattr(Filters, name)}


FILTER_NAMES = tuple(FILTER_OPTIONS)


def one_or_many(value: Any) -> list[Any]:
    return (
        list(value) if isinstance(value, Iterable) and not isinstance(value, str | os.PathLike) else [value]
    )


def _flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise AlsoLikedError(f"{name} must be True or False, not {value!r}")
    return bool(value)


_SINGLE_VALUES: dict[str, Callable[[str, Any], object]] = {
    "flag": _flag,
    "count": lambda name, value: whole_number(name, value, 0),
    "span": lambda name, value: None if str(value).lower() == "none" else durations.spelled(value, name),
}


def _items(given: Mapping[str, Any], name: str) -> tuple[str, ...] | None:
    if name not in given and f"{name}_file" not in given:
        return None
    items = one_or_many(given.get(name, []))
    for path in one_or_many(given.get(f"{name}_file", [])):
        from alsoliked.io import read_ids

        items += read_ids(path)
    return tuple(dict.fromkeys(map(spell, items)))


def _conditions(where: Any) -> tuple[Condition, ...]:
    if isinstance(where, Mapping):
        where = [f"{column}={'|'.join(map(spell, one_or_many(values)))}" for column, values in where.items()]
    conditions = []
    for text in one_or_many(where):
        column, equals, values = str(text).partition("=")
        if not (equals and column.strip()):
            raise AlsoLikedError(f"where must be COLUMN=VALUE, such as genres=Comedy, not {text!r}")
        conditions.append((column.strip(), tuple(value.strip() for value in values.split("|"))))
    return tuple(conditions)


def _marked(names: ItemNames, items: tuple[str, ...], fate: str) -> Array:
    positions, marked = names.find_each(items, fate), np.zeros(len(names.ids), np.bool_)
    marked[positions[positions >= 0]] = True
    return marked
