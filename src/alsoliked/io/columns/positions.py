"""Giving roles to columns whose names are unknown, by their usual order: user, item, value, time."""

import re
from collections.abc import Sequence
from typing import NoReturn, cast

import polars as pl

from alsoliked.data.event_kinds import MEANINGS
from alsoliked.errors import AlsoLikedError
from alsoliked.io.cells.numbers import as_text, parse_numbers
from alsoliked.io.cells.times import looks_like_times
from alsoliked.io.columns.lookup import Assignment
from alsoliked.io.columns.names import (
    DISLIKES,
    EVENTS,
    ROLES,
    basket_column,
    meaning,
    role_of,
    squeezed,
)
from alsoliked.io.options import advice
from alsoliked.io.table import listed

_ID_NAME = re.compile(r"(?i:\b|_)(?i:id|no|code)$|[a-z]I[dD]$")
_LARGEST_USUAL_AMOUNT = 100  # a column with a higher median holds codes, not ratings or quantities


def find_ids(table: Assignment, role: str) -> None:
    """Choose the column for `role`, which is "user" or "item". Raises an error if none is plausible."""
    roles = table.roles
    columns = [column for column in table.columns if not _is_index(table, column)]
    unknown = _unknown_columns(table)
    free = [c for c in table.free()[:100] if c in unknown or (not table.has_header and _has_text(table, c))]
    free = [c for c in free if not looks_like_times(table.sample[c], as_text_only=True)]
    free = [column for column in free if column in columns] or free
    title = roles.get("title") if table.options.title_col is None else None
    in_place = columns[ROLES.index(role) :][:1]
    is_in_place = bool(free) and (free[0] in in_place or not table.has_header)
    is_first_guess = role == "user" and "item" not in roles and not _is_diary(table)
    follows_user = role == "item" and free[:1] == [table.follows("user")]
    if role == "user" and (order := basket_column(table.columns)) in table.free():
        column = str(order)
    elif not is_in_place and title and (role == "item" or (squeezed(title) == "name" and "item" in roles)):
        column, roles["title"] = title, None
    elif free and (is_in_place or len(free) == 1 or is_first_guess or follows_user):
        column = free[0]
    else:
        _refuse_missing_role(table, role)
    cells = table.cells(column)
    if len(cells) and 2 * cells.str.contains(r"^[0-9]+[ \t;|][0-9]+\b").sum() > len(cells):
        raise AlsoLikedError(
            f"{table.name}: {table.describe(column)} holds several cells; give --sep, or --layout=baskets if "
            "each line is a basket"
        )
    if table.has_fractions(column):
        raise AlsoLikedError(
            f"{table.name}: {table.describe(column)} does not look like {role} ids; "
            "name the columns with --user-col, --item-col and --value-col"
        )
    roles[role] = column


def find_value_and_time(table: Assignment, statuses: Sequence[str]) -> None:
    """Choose the columns of values and times, if they are not yet known, from those not in `statuses`."""
    roles = table.roles
    free = [
        c for c in _unknown_columns(table) if not (_is_index(table, c) or _ID_NAME.search(c) or c in statuses)
    ]
    third = table.follows("user", "item")
    # Big numbers in a named column that stands far from the ids are more often codes than times.
    is_far = {column: table.has_header and table.columns.index(column) > 3 for column in free}
    times = [c for c in free if looks_like_times(table.sample[c], as_text_only=is_far[c])]
    if "time" not in roles and len(times) > 1 and not table.has_header:
        raise AlsoLikedError(
            f"{table.name}: the time could be {' or '.join(map(table.describe, times[:3]))}; "
            "choose with --time-col"
        )
    if "time" not in roles and len(times) == 1:
        roles["time"] = times[0]
    free = [column for column in free if column not in times]
    if "value" in roles or roles.get("event"):
        return
    numeric = [column for column in free if table.numbers(column) is not None]
    if not table.has_header:
        if events := _column_of_usual_events(table, third, free, numeric):
            roles["event"] = events
            return
        _refuse_text(table, third, free)
        _refuse_several_numbers(table, numeric)
    # With the third column accounted for, the one column of numbers that is left is the value.
    is_only = not table.has_header and len(numeric) == 1 and third is not None
    if (value := third if third in numeric else numeric[0] if is_only else None) is None:
        return
    _refuse_unlikely_value(table, value)
    roles["value"] = value
    if not table.has_header and "time" not in roles and value == third and table.follows("value") in numeric:
        roles["time"] = table.follows("value")


def refuse_diary(table: Assignment) -> None:
    """Raise an error if the table is one person's log, and the supposed user column describes its items."""
    user = str(table.roles["user"])
    if len(table.sample) >= 3 and _is_diary(table):
        is_per_item = meaning(user) is None and table.cells(user).n_unique() == len(table.sample)
        if (is_per_item and "title" in map(role_of, table.columns)) or squeezed(user) == "author":
            _refuse_missing_role(table, "user")


def _unknown_columns(table: Assignment) -> list[str]:
    """Free columns whose names say nothing, and that are not empty."""
    return [c for c in table.free()[:100] if meaning(c) is None and not table.is_empty(c)]


def _has_text(table: Assignment, column: str) -> bool:
    """Whether a column has any text. Unlike in `is_empty`, NA and null count, since they may be ids."""
    cells = table.sample[column]
    return cells.dtype == pl.String and bool((cells.str.strip_chars() != "").any())


def _is_index(table: Assignment, column: str) -> bool:
    """Whether a column only numbers the rows, as pandas and databases do."""
    if not table.has_header or column != table.columns[0]:
        return False
    if column == "column 1" or role_of(column) == "index":
        return True
    return squeezed(column) == "id" and len(_unknown_columns(table)) > 1 and table.counts_rows(column)


def _is_diary(table: Assignment) -> bool:
    """Whether the table looks like one person's log: it has ratings or dates, and hardly an item twice."""
    items = table.roles.get("title") or table.roles.get("item")
    if not items or not (table.roles.get("value") or table.roles.get("time")):
        return False
    return table.cells(items).n_unique() >= 0.8 * len(table.sample) > 0


def _refuse_missing_role(table: Assignment, role: str) -> NoReturn:
    """Raise the error for a table in which no column was found for `role`."""
    roles = table.roles
    if role == "user" and _is_diary(table):
        titles = table.cells(str(roles.get("title") or roles.get("item"))).head(2).to_list()
        likes = " ".join("--like '{}'".format(re.sub("['`]", "", title)) for title in titles)
        raise AlsoLikedError(
            f"{table.name} looks like one person's file, and a model needs many people; for this person's "
            f"list, train a model on other data and run `alsoliked recommend MODEL {likes}`; or name the "
            "users with --user-col"
        )
    is_catalogue = role == "user" and "title" in roles and "value" not in roles
    raise AlsoLikedError(
        f"{table.name}: cannot tell which of {listed(table.columns)} is the {role}; "
        f"name it with --{role}-col" + (", or pass a catalogue with --items" if is_catalogue else "")
    )


def _holds_events(table: Assignment, column: str) -> bool:
    """Whether most cells of a column are common words for events, or some are dislikes."""
    cells = table.cells(column).str.to_lowercase()
    n_events = cells.str.contains(f"^(?:{EVENTS.pattern})$").sum()
    return 2 * n_events > len(cells) or table.has_word(column, DISLIKES)


def _column_of_usual_events(
    table: Assignment, third: str | None, free: list[str], numeric: list[str]
) -> str | None:
    """The one column in which every word is a known kind of event, unless another column may hold amounts."""
    medians = (parse_numbers(table.cells(column), ".").drop_nans().median() for column in numeric)
    if "event" in table.roles or any(cast(float, median or 0) <= _LARGEST_USUAL_AMOUNT for median in medians):
        return None
    kinds = table.options.kinds()
    found = [
        column
        for column in free
        if column not in numeric
        and (column == third or _holds_events(table, column))
        and all(kinds.meaning(word.casefold()) in MEANINGS for word in table.cells(column).unique())
    ]
    return found[0] if len(found) == 1 else None


def _refuse_text(table: Assignment, third: str | None, free: list[str]) -> None:
    """Raise an error if a table without a header has event types, or text where the rating would be."""
    for column in free:
        at = table.columns.index(column) + 1
        if table.numbers(column) is not None:
            continue
        if _holds_events(table, column):
            if "event" not in table.roles:
                raise AlsoLikedError(
                    f"{table.name} has no header, and {table.describe(column)} holds event types; give "
                    f"--event-col={at}, and --value-col if a column holds amounts"
                )
        elif column == third:
            raise AlsoLikedError(
                f"{table.name} has no header, and {table.describe(column)} holds text where a rating would "
                f"be; say what it is with --event-col={at} or --title-col={at}, or give --value-col with "
                "the position of the values, or none"
            )


def _refuse_several_numbers(table: Assignment, numeric: list[str]) -> None:
    """Raise an error if a table without a header has several numeric columns that could be the value."""
    if len(numeric) > 1 and not _are_value_and_time(table, numeric):
        lists = ", or --layout=lists if each line is a user and their items" if len(numeric) > 3 else ""
        raise AlsoLikedError(
            f"{table.name} has no header, and the value could be "
            f"{' or '.join(map(table.describe, numeric[:3]))}; "
            f"give --value-col, and --user-col and --item-col if they are not the first two{lists}"
        )


def _are_value_and_time(table: Assignment, numeric: list[str]) -> bool:
    """Whether the `numeric` columns are just two, and look like a value followed by a time."""
    if len(numeric) > 2 or table.roles.get("time") or table.counts_rows(table.columns[0]):
        return False
    values, times = (parse_numbers(table.cells(column), ".").drop_nans() for column in numeric)
    if len(times) > 2 and times.is_in([0.0, 5.0]).all():  # 4,5 and 3,0 cut at their decimal commas
        return False
    is_small = (times.abs() <= 10).all()
    return not is_small or ((values.abs() <= 10).all() and (times == times.floor()).all())


def _refuse_unlikely_value(table: Assignment, column: str) -> None:
    """Stop at numbers that stand where values would, but that no ratings or counts look like."""
    options = table.options
    if options.scale or options.unrated or options.missing or options.feedback == "ratings":
        return
    users = as_text(table.sample[str(table.roles["user"])])
    rows = pl.DataFrame({"user": users, "number": parse_numbers(table.sample[column], ".")}).drop_nulls()
    offsets = rows.select(pl.col("number") - pl.int_range(pl.len()).over(pl.col("user").rle_id())).to_series()
    user, item = (table.columns.index(str(table.roles[role])) for role in ROLES[:2])
    if not table.has_header and options.item_col is None and item - user > 1:
        oddity = "may be a value, or something else, since the columns are not in the usual order"
    elif len(rows) >= 3 and (rows["number"] == 0).all():
        oddity = "is always 0"
    elif len(rows) - rows["user"].n_unique() >= 6 and offsets.n_unique() == 1 and rows["user"].n_unique() > 1:
        oddity = "only counts each user's rows"
    else:
        return
    own = column if table.has_header else table.columns.index(column) + 1
    raise AlsoLikedError(
        f"{table.name}: {table.describe(column)} {oddity}; give --value-col=none, or "
        f"{advice('value_col', own)} if it does hold the values"
    )
