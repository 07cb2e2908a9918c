"""`read`: from any source to Interactions, with a report of how."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from alsoliked import progress
from alsoliked.data.building import build, build_table
from alsoliked.data.erasure import without_erased_attributes
from alsoliked.data.interactions import Interactions
from alsoliked.data.read_report import ReadReport
from alsoliked.data.scale import Scale
from alsoliked.errors import AlsoLikedError
from alsoliked.forks import needs_polars_threads
from alsoliked.io.attributes.attaching import ATTRIBUTE_OPTIONS, with_attributes
from alsoliked.io.attributes.beside import AttributesBeside
from alsoliked.io.columns.feedback import Values, decide_feedback
from alsoliked.io.event_source import EventSources
from alsoliked.io.gathering import Gathered
from alsoliked.io.notices import announce, describe, nothing_left
from alsoliked.io.options import ReadOptions, flag
from alsoliked.io.origins import provenance_of
from alsoliked.io.scanning import Scan
from alsoliked.io.sources.parts import Parts, opened
from alsoliked.io.table import BadRows, Request


@needs_polars_threads
def read(source: Any, **options: Any) -> Interactions:
    """Read interactions from a path, glob, folder, zip, "-", frame, sparse matrix, rows or columns.

    The keywords are the fields of `ReadOptions`, such as `items="movies.csv"`; an ordinary file needs none.
    """
    return _read(source, ReadOptions.of(options), like=None)


@needs_polars_threads
def read_more(source: Any, like: Interactions, **options: Any) -> Interactions:
    """Read further rows for data that exists. The kind of feedback and the scale are those of `like`.

    Args:
        source: Anything that `read` takes; or None, to read only a catalogue or user attributes.
        like: The data that the rows are for.
        options: The fields of `ReadOptions`.
    """
    given = ReadOptions.of(options)
    if source is None:
        if given.items is None and given.users is None:
            raise AlsoLikedError("there is nothing to add; give a file of interactions, --items or --users")
        empty = build(
            pl.DataFrame(schema={"user": pl.Int64, "item": pl.Int64}), like.feedback, scale=like.scale
        )
        empty = replace(empty, provenance=provenance_of([], given, []))
        return with_attributes(empty, given, None, None, must_match=False)
    return _read(source, given if isinstance(source, Interactions) else options_like(like, given), like)


def options_like(like: Interactions, given: ReadOptions) -> ReadOptions:
    """The `given` options, with what they leave open taken from the data `like`."""
    if given.event_weights and like.feedback == "ratings" and not given.feedback:
        raise AlsoLikedError(
            "--event-weights makes implicit feedback, and the model holds ratings; leave it out"
        )
    feedback = given.feedback or ("ratings" if given.scale else like.feedback)
    scale = given.scale or (like.scale if feedback == "ratings" else None)
    return replace(given, feedback=feedback, scale=scale, ordered=given.ordered or like.ordered)


@needs_polars_threads
def read_without_erased(source: Any, erasures: Mapping[int, float], **options: Any) -> Interactions:
    """As `read`, but leave out the rows that `erasures` cover, as if an event database had recorded them."""
    return _read(source, ReadOptions.of(options), None, erasures)


def _read(
    source: Any, options: ReadOptions, like: Interactions | None, erasures: Mapping[int, float] | None = None
) -> Interactions:
    if isinstance(source, Interactions):
        return _passed_through(source, options, must_match=like is None)
    is_addition = like is not None
    with opened(source, Request.for_interactions(options)) as everything:
        parts, events = EventSources.set_apart(everything, like, erasures or {})
        scan = Scan(
            parts, BadRows(options.skip_bad_rows), optional_roles=_optional_roles(options, parts, like)
        )
        data = _interactions(scan, options, events)
        # New rows may be nothing but returns, and a server may have had no events since the last update.
        if not len(data) and not (is_addition and (data.log is not None or events.paths)):
            raise nothing_left(scan.parts.name, data.report.dropped, scan.bad_rows)
        assert scan.first is not None
        roles = scan.first[1]
        report = replace(data.report, how=describe(scan, data))
        data = replace(data, report=report, ledger=events.ledger, event_weights=options.event_weights)
        data = replace(data, provenance=provenance_of(source, options, events.paths))
        if like is not None and like.event_weights and not options.event_weights and roles and roles.event:
            weights = ",".join(f"{event}={weight:g}" for event, weight in like.event_weights.items())
            raise AlsoLikedError(
                f"{scan.parts.name} has event types, which the model weighs; give --event-weights={weights}"
            )
        data = without_erased_attributes(
            with_attributes(data, options, parts, roles, must_match=not is_addition)
        )
    announce(data, scan)
    return data


def _interactions(scan: Scan, options: ReadOptions, events: EventSources) -> Interactions:
    gathered = Gathered(scan.parts.name)
    beside = AttributesBeside()
    highest, place, has_values = -np.inf, scan.parts.name, False
    for step in scan:
        frame = step.converted.frame
        gathered.add(frame, step.done)
        if step.converted.guests is not None:
            gathered.add_guests(step.converted.guests)
        beside.add(step.converted)
        if "value" in frame.columns:
            has_values = True
            if frame["value"].count() and (top := frame["value"].max()) > highest:  # type: ignore[operator]
                highest, place = top, step.place(frame["value"].arg_max() or 0)  # type: ignore[assignment]
    if not gathered.n_rows and not events.paths:
        raise nothing_left(scan.parts.name, scan.left_out, scan.bad_rows)
    values, feedback = None, None
    if scan.first and has_values and gathered.n_rows:
        values = Values(gathered.values, scan.parts.name, scan.first[1].feedback, place)
    if events.paths:
        options = options if gathered.n_rows else events.implied(options)
        feedback = decide_feedback(values, options) if gathered.n_rows else options.feedback or "implicit"
        events.add_to(gathered, scan, feedback, options)
    with progress.task("Sorting" if gathered.n_rows > 2_000_000 else None):
        table = events.without_erased(gathered.take(options.ordered), scan)
        if values and options.layout == "wide":
            is_full = len(table) == len(table.users) * len(table.items)
            values = replace(values, fills_table=options.missing is None and is_full)
        feedback = feedback or decide_feedback(values, options)
        del values
        if feedback == "implicit" and options.unrated is not None:
            np.nan_to_num(table.rows.values, copy=False, nan=1.0)
        data = build_table(
            table,
            feedback,
            scale=Scale(*options.scale) if options.scale else None,
            report=ReadReport(scan.n_rows, scan.left_out),
        )
    return beside.attached_to(data, scan.first[1], options) if scan.first else data


def _optional_roles(options: ReadOptions, parts: Parts, like: Interactions | None) -> list[str]:
    """The roles whose option may mean a column of the catalogue, or of the table of users, instead."""
    has_items = options.items is not None or options.items_table or options.items_query or parts.catalogues
    has_users = options.users is not None or options.users_table or options.users_query
    has_users = has_users or (like is not None and like.user_attributes)
    return ["title"] * bool(has_items) + ["segment"] * bool(has_users)


def _passed_through(data: Interactions, options: ReadOptions, must_match: bool) -> Interactions:
    settled = {"feedback": data.feedback, "scale": data.scale, "skip_bad_rows": options.skip_bad_rows}
    settled["ordered"] = options.ordered and data.ordered
    for name, value in vars(options).items():
        if name not in ATTRIBUTE_OPTIONS and value is not None and value != settled.get(name):
            raise AlsoLikedError(
                f"{flag(name)} cannot change data that has been read; give it to `read` instead"
            )
    return with_attributes(data, options, None, None, must_match=must_match)
