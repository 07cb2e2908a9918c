"""Which column is the user, the item, the value and the time: by option, by name, else by position."""

import re
from dataclasses import dataclass

import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.io.cells.numbers import parse_numbers
from alsoliked.io.cells.times import looks_like_clock, looks_like_times
from alsoliked.io.columns.lookup import Sample, asked_column, best_named
from alsoliked.io.columns.names import EVENTS, ROLES, Meaning, basket_column, meaning, role_of, squeezed
from alsoliked.io.options import ReadOptions
from alsoliked.io.table import listed, shown

_MAY_SHARE = (("item", "title"), ("user", "basket"))


@dataclass(frozen=True)
class Roles:
    """The name of the column in each role."""

    user: str
    item: str
    value: str | None = None
    time: str | None = None
    title: str | None = None
    event: str | None = None
    clock: str | None = None
    """The time of day, where it stands apart from the date."""
    basket: str | None = None
    segment: str | None = None

    def columns(self) -> dict[str, str]:
        return {role: name for role, name in vars(self).items() if name is not None}

    @property
    def feedback(self) -> str | None:
        """The kind of feedback that the value column's name speaks of."""
        known = meaning(self.value) if self.value else None
        return known.stem or None if known and known.role == "value" else None


def detect_roles(
    sample: pl.DataFrame,
    options: ReadOptions,
    *,
    has_header: bool = True,
    name: str = "the data",
    ids_only: bool = False,
) -> Roles:
    """The roles of a table's columns, from their names and its first rows. `name` is for messages."""
    return _Casting(sample, options, has_header, name).roles(ids_only)


class _Casting(Sample):
    """Hands out the roles, from the surest evidence to the weakest."""

    def __init__(self, sample: pl.DataFrame, options: ReadOptions, has_header: bool, name: str) -> None:
        super().__init__(sample, has_header, name)
        self.options = options
        self.cast: dict[str, str | None] = {}

    def roles(self, ids_only: bool) -> Roles:
        wanted = ROLES[:2] if ids_only else ROLES
        if self.sample.width < 2:
            first = self.sample.columns[:1] if self.has_header else [row[0] for row in self.sample.rows()[:1]]
            raise AlsoLikedError(
                f"{self.name} has one column ({listed(first)}), and needs one of users and one of items; "
                "if its cells are separated in an unusual way, give --sep"
            )
        for role in wanted:
            if self.options.column(role) is not None:
                self._by_option(role)
        for role in wanted:
            if role not in self.cast and self.has_header and role != "basket":
                self._by_name(role)
        if "item" not in self.cast and self.options.layout is None:
            self.refuse_wide()
        for role in ROLES[:2]:
            if role not in self.cast:
                self._id_by_position(role)
        if not ids_only:
            self._event_by_weights()
            self._rest_by_position()
            self._title_from_spare_name()
            self._settle_basket()
        found = {role: column for role, column in self.cast.items() if column is not None}
        return Roles(**found)

    def _free(self) -> list[str]:
        taken = set(self.cast.values())
        return [column for column in self.sample.columns if column not in taken]

    def _unknown(self) -> list[str]:
        """Free columns whose names say nothing, and that are not empty."""
        free = self._free()[:100]
        return [c for c in free if meaning(c) is None and (self.sample.is_empty() or len(self.cells(c)))]

    def _by_option(self, role: str) -> None:
        column = asked_column(role, self.options, self.sample.columns, self.name)
        if column is None and role in ROLES[:2]:
            raise AlsoLikedError(f"--{role}-col must name a column: every row needs its {role}")
        for other, taken in self.cast.items():
            if column is not None and taken == column and (other, role) not in _MAY_SHARE:
                raise AlsoLikedError(f"--{other}-col and --{role}-col both name {shown(column)}; change one")
        self.cast[role] = column

    def _by_name(self, role: str) -> None:
        free = self._free()
        clocks: list[str] = []
        if role == "user" and (basket := self.cast.get("basket")):  # with no customers, baskets are users
            free = free if best_named(role, free) else [basket, *free]
        elif role == "time":
            free = [column for column in free if role_of(column) == "time"]
            clocks = [column for column in free if looks_like_clock(self.sample[column])]
            free = [column for column in free if column not in clocks and self._could_be_time(column)]
        elif role == "value":
            free = [c for c in free if (m := meaning(c)) and m.role == "value" and self._could_be_value(c, m)]
        elif role == "title" and self.cast.get("user"):  # the name beside a user's id is the user's
            free = [
                c
                for c in free
                if squeezed(c) != "name" or c != self._follows("user") or "item" not in self.cast
            ]
        best = best_named(role, free)
        if len(best) > 1 and role != "title":
            none = "" if role in ROLES[:2] else f", or give --{role}-col=none"
            raise AlsoLikedError(
                f"{self.name}: the {role} could be any of {listed(best)}; choose with --{role}-col{none}"
            )
        if best:
            self.cast[role] = best[0]
            if len(clocks) == 1 and not self.cells(best[0]).str.contains(r":|^[0-9.]{9,}$").any():
                self.cast["clock"] = clocks[0]

    def _could_be_time(self, column: str) -> bool:
        return (meaning(column) or Meaning("", 0)).rank < 2 or looks_like_times(self.sample[column])

    def _could_be_value(self, column: str, known: Meaning) -> bool:
        return known.rank < 2 or (len(self.cells(column)) > 0 and self.numbers(column) is not None)

    def _id_by_position(self, role: str) -> None:
        columns = [column for column in self.sample.columns if not self._is_index(column)]
        unknown = self._unknown()
        free = [c for c in self._free()[:100] if c in unknown or (not self.has_header and self._has_text(c))]
        free = [c for c in free if not looks_like_times(self.sample[c], as_text_only=True)]
        free = [column for column in free if column in columns] or free
        title = self.cast.get("title") if self.options.title_col is None else None
        in_place = columns[ROLES.index(role) :][:1]
        is_in_place = bool(free) and (free[0] in in_place or not self.has_header)
        is_first_guess = role == "user" and "item" not in self.cast
        follows_user = role == "item" and free[:1] == [self._follows("user")]
        if (
            not is_in_place
            and title
            and (role == "item" or (squeezed(title) == "name" and "item" in self.cast))
        ):
            column, self.cast["title"] = title, None
        elif free and (is_in_place or len(free) == 1 or is_first_guess or follows_user):
            column = free[0]
        else:
            is_catalogue = role == "user" and "title" in self.cast and "value" not in self.cast
            raise AlsoLikedError(
                f"{self.name}: cannot tell which of {listed(self.sample.columns)} is the {role}; "
                f"name it with --{role}-col" + (", or pass a catalogue with --items" if is_catalogue else "")
            )
        cells = self.cells(column)
        if len(cells) and cells.str.contains(r"^[0-9]+[ \t;|][0-9]+\b").all():
            raise AlsoLikedError(f"{self.name}: {self.describe(column)} holds several cells; give --sep")
        if self.has_fractions(column):
            raise AlsoLikedError(
                f"{self.name}: {self.describe(column)} does not look like {role} ids; "
                "name the columns with --user-col, --item-col and --value-col"
            )
        self.cast[role] = column

    def _has_text(self, column: str) -> bool:
        """Even if only NA or null, which are ids like any other."""
        cells = self.sample[column]
        return cells.dtype == pl.String and bool((cells.str.strip_chars() != "").any())

    def _is_index(self, column: str) -> bool:
        """Whether a column only numbers the rows, as pandas and databases do."""
        if not self.has_header or column != self.sample.columns[0]:
            return False
        if column == "column 1" or role_of(column) == "index":
            return True
        return squeezed(column) == "id" and len(self._unknown()) > 1 and self.counts_rows(column)

    def _follows(self, *roles: str) -> str | None:
        columns = self.sample.columns
        at = 1 + max(columns.index(column) for role in roles if (column := self.cast.get(role)))
        return columns[at] if at < len(columns) else None

    def _event_by_weights(self) -> None:
        weights = self.options.event_weights
        if not weights or self.cast.get("event"):
            return
        holders = [
            c for c in self._free()[:100] if self.cells(c).str.to_lowercase().is_in(list(weights)).any()
        ]
        if len(holders) != 1 or "event" in self.cast:
            raise AlsoLikedError(
                f"{self.name}: --event-weights needs a column of events; name it with --event-col"
            )
        self.cast["event"] = holders[0]

    def _rest_by_position(self) -> None:
        free = [column for column in self._unknown() if not self._is_index(column)]
        free = [column for column in free if not re.search(r"(?i:\b|_)(?i:id|no|code)$|[a-z]I[dD]$", column)]
        third = self._follows("user", "item")
        times = [c for c in free if looks_like_times(self.sample[c], as_text_only=self._is_far(c))]
        if "time" not in self.cast and len(times) > 1 and not self.has_header:
            raise AlsoLikedError(
                f"{self.name}: the time could be {' or '.join(map(self.describe, times[:3]))}; "
                "choose with --time-col"
            )
        if "time" not in self.cast and len(times) == 1:
            self.cast["time"] = times[0]
        free = [column for column in free if column not in times]
        if "value" in self.cast or self.cast.get("event"):
            return
        if not self.has_header:
            self._refuse_unclear(third, free)
        if third in free and third is not None and self.numbers(third) is not None:
            self.cast["value"] = third
            fourth = self._follows("value")
            if not self.has_header and "time" not in self.cast and fourth in free and fourth is not None:
                self.cast["time"] = fourth if self.numbers(fourth) is not None else None

    def _is_far(self, column: str) -> bool:
        """Whether a named column stands too far from the ids for its big numbers to be taken as times."""
        return self.has_header and self.sample.columns.index(column) > 3

    def _refuse_unclear(self, third: str | None, free: list[str]) -> None:
        """Without a header, only user, item, value, time can be told from position alone."""
        for column in free:
            cells, at = self.cells(column), self.sample.columns.index(column) + 1
            is_text = self.numbers(column) is None
            if (
                is_text
                and cells.str.to_lowercase().str.contains(f"^(?:{EVENTS.pattern})$").sum() > len(cells) / 2
            ):
                if "event" in self.cast:
                    continue
                weights = ",".join(f"{event}=1" for event in cells.unique().sort().head(6) if event.isalnum())
                raise AlsoLikedError(
                    f"{self.name} has no header, and {self.describe(column)} holds event types; give "
                    f"--event-col={at} --event-weights={weights} with your own weights, and --value-col if a "
                    "column holds amounts"
                )
            if is_text and column == third:
                raise AlsoLikedError(
                    f"{self.name} has no header, and {self.describe(column)} holds text where a rating would "
                    f"be; say what it is with --event-col={at} or --title-col={at}, or give --value-col with "
                    "the position of the values, or none"
                )
        numeric = [column for column in free if self.numbers(column) is not None]
        if len(numeric) > 1 and not self._are_value_and_time(numeric):
            raise AlsoLikedError(
                f"{self.name} has no header, and the value could be "
                f"{' or '.join(map(self.describe, numeric[:3]))}; "
                "give --value-col, and --user-col and --item-col if they are not the first two"
            )
        if len(numeric) == 1 and third not in numeric and third is not None:
            # With the third column accounted for, the one column of numbers that is left is the value.
            self.cast["value"] = numeric[0]

    def _are_value_and_time(self, numeric: list[str]) -> bool:
        if len(numeric) > 2 or self.cast.get("time") or self.counts_rows(self.sample.columns[0]):
            return False
        values, times = (parse_numbers(self.cells(column), ".").drop_nans() for column in numeric)
        if len(times) > 2 and times.is_in([0.0, 5.0]).all():  # 4,5 and 3,0 cut at their decimal commas
            return False
        is_small = (times.abs() <= 10).all()
        return not is_small or ((values.abs() <= 10).all() and (times == times.floor()).all())

    def _settle_basket(self) -> None:
        if "basket" not in self.cast and self.has_header:
            self.cast["basket"] = basket_column(self._free())
        if self.cast.get("basket") == self.cast["user"]:
            self.cast["basket"] = None

    def _title_from_spare_name(self) -> None:
        item = meaning(str(self.cast["item"]))
        if "title" not in self.cast and item and item.is_id:
            spare = [
                c
                for c in self._free()
                if (m := meaning(c)) and m.role == "item" and not m.is_id and not m.rank
            ]
            if len(spare) == 1 and self.numbers(spare[0]) is None:
                self.cast["title"] = spare[0]
