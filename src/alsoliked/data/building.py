"""From rows to Interactions: numbering, sorting, and the rules for repeated pairs."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.catalogue import Catalogue
from alsoliked.data.ids import Ids, encode, normalise, same_type
from alsoliked.data.interactions import Feedback, Interactions, count
from alsoliked.data.read_report import ReadReport
from alsoliked.data.rows import Rows as Rows
from alsoliked.data.rows import ScratchRows, joined, sort_rows, user_slices
from alsoliked.data.scale import Scale
from alsoliked.data.slices import SLICE, gather, occurs
from alsoliked.errors import AlsoLikedError
from alsoliked.machine import require_memory

# At the peak of combining repeats: the rows, the pairs and, for implicit feedback, the log.
_BYTES_PER_ROW = {"ratings": 45, "implicit": 80}


def build(
    frame: pl.DataFrame,
    feedback: Feedback,
    *,
    scale: Scale | None = None,
    catalogue: Catalogue | None = None,
    report: ReadReport | None = None,
) -> Interactions:
    """Interactions from the columns user, item and, if present, value and time (seconds since 1970).

    Values must be finite, and on `scale`; a null rating means seen, but not rated. The result may be empty.
    """
    report = report or ReadReport(rows=len(frame))
    users, user_codes = encode(frame["user"])
    items, item_codes = encode(frame["item"])
    rows = _rows(frame, user_codes, item_codes)
    dropped = {}
    if min(user_codes.min(initial=0), item_codes.min(initial=0)) < 0:
        dropped["rows without a user"] = int((user_codes < 0).sum())
        dropped["rows without an item"] = int(((item_codes < 0) & (user_codes >= 0)).sum())
        rows = rows.take((user_codes >= 0) & (item_codes >= 0))
    del user_codes, item_codes
    report = replace(report, dropped=_added(report.dropped, dropped))
    return build_rows(users, items, rows, feedback, scale=scale, catalogue=catalogue, report=report)


def build_rows(
    users: Ids,
    items: Ids,
    rows: Rows,
    feedback: Feedback,
    *,
    scale: Scale | None,
    catalogue: Catalogue | None,
    report: ReadReport,
) -> Interactions:
    """As `build`, from rows that already hold positions in `users` and `items`. Uses `rows` up."""
    users, items = _number(users, items, rows)
    pairs, merged = combine_repeats(rows, feedback)
    log = None
    if len(pairs) < len(rows):
        log = _log(users, items, rows) if feedback == "implicit" else None
        users, items = _number(users, items, pairs)
    if feedback == "ratings" and scale is None:
        scale = _scale_of(pairs.values)
    report = replace(report, dropped=_added(report.dropped, merged))
    data = _assemble(users, items, pairs, feedback)
    scale = scale if feedback == "ratings" else None
    return replace(data, scale=scale, log=log, catalogue=catalogue, report=report)


def _added(counts: dict[str, int], more: dict[str, int]) -> dict[str, int]:
    return dict(Counter(counts) + Counter(more))


def merge(old: Interactions, new: Interactions) -> Interactions:
    """`old` with the rows of `new` added. Known users and items keep their numbers."""
    if new.feedback != old.feedback:
        raise AlsoLikedError(
            f"the model holds {old.feedback} feedback and the new data {new.feedback}; "
            f"read it with --feedback={old.feedback}"
        )
    if old.scale and (off := new.values[(new.values < old.scale.low) | (new.values > old.scale.high)]).size:
        raise AlsoLikedError(
            f"the new rating {off[0]:g} is off the model's scale of {old.scale}; correct it, or train again"
        )
    frame = _stacked(old.events(), new.events(), old.feedback)
    users, items = old.users.extended(new.users), old.items.extended(new.items)
    rows = _rows(frame, users.positions(frame["user"]), items.positions(frame["item"]))
    # A pair that was netted away stays in the log, though its user or item may have no number.
    rows = rows.take((rows.users >= 0) & (rows.items >= 0))
    sort_rows(rows, len(users), len(items))
    pairs, _ = combine_repeats(rows, old.feedback)
    log = frame.sort(frame.columns) if old.feedback == "implicit" and len(pairs) < len(frame) else None
    catalogue = old.catalogue or new.catalogue
    if old.catalogue and new.catalogue:
        catalogue = old.catalogue.updated(new.catalogue)
    data = _assemble(users, items, pairs, old.feedback)
    return replace(data, scale=old.scale, log=log, catalogue=catalogue, event_weights=old.event_weights)


def combine_repeats(rows: Rows, feedback: Feedback) -> tuple[Rows, dict[str, int]]:
    """One row per pair, and counts of what went. `rows` is sorted by pair, in input order within each."""
    starts_pair = np.ones(len(rows), np.bool_)
    starts_pair[1:] = (rows.items[1:] != rows.items[:-1]) | (rows.users[1:] != rows.users[:-1])
    n_pairs = int(np.count_nonzero(starts_pair))
    if n_pairs == len(rows) and (feedback == "ratings" or (rows.values > 0).all()):
        return rows, {}
    if len(rows) > SLICE:
        require_memory(len(rows) * _BYTES_PER_ROW[feedback], f"combining {len(rows):,} rows", "use fewer")
    # A few users at a time, since the rules need several times the memory of the rows that they work on.
    combine = _latest if feedback == "ratings" else _summed
    parts = (combine(rows.take(part), np.flatnonzero(starts_pair[part])) for part in user_slices(rows))
    pairs = joined(parts, n_pairs)
    repeated, netted = len(rows) - n_pairs, n_pairs - len(pairs)
    if feedback == "ratings":
        return pairs, {"repeated ratings, of which the latest was kept": repeated}
    return pairs, {"repeated rows added to their pair": repeated, "pairs whose total is 0 or less": netted}


def _latest(rows: Rows, starts: NDArray[np.int64]) -> Rows:
    sizes = np.diff(starts, append=len(rows))
    # Seeing an item again does not take back its rating.
    eligible = ~np.isnan(rows.values)
    eligible |= ~np.repeat(np.logical_or.reduceat(eligible, starts), sizes)
    if rows.times is not None:
        # A row without a time cannot be placed among the others, so it is settled by row order.
        newest = np.fmax.reduceat(np.where(eligible, rows.times, np.nan), starts)
        eligible &= ~(rows.times < np.repeat(newest, sizes))
    return rows.take(np.maximum.reduceat(np.where(eligible, np.arange(len(rows)), -1), starts))


def _summed(rows: Rows, starts: NDArray[np.int64]) -> Rows:
    values = rows.values.astype(np.float64)
    totals = np.add.reduceat(values, starts)
    bought = values > 0
    repeats = np.add.reduceat(bought * (1.0 if rows.repeats is None else rows.repeats), starts)
    times = None if rows.times is None else np.fmax.reduceat(np.where(bought, rows.times, np.nan), starts)
    pairs = Rows(
        rows.users[starts], rows.items[starts], totals.astype(np.float32), times, repeats.astype(np.float32)
    )
    # 0.1 + 0.2 - 0.3 is a full return, whatever floating point says.
    return pairs.take(totals > 1e-7 * np.add.reduceat(np.abs(values), starts))


def _rows(frame: pl.DataFrame, users: NDArray[np.int32], items: NDArray[np.int32]) -> Rows:
    if "value" in frame.columns:
        column = frame["value"]
        values = (column if column.dtype == pl.Float32 else column.cast(pl.Float64)).to_numpy()
    else:
        values = np.ones(len(frame), np.float32)
    times = frame["time"].cast(pl.Float64).to_numpy() if "time" in frame.columns else None
    return Rows(users, items, values, times)


def _number(users: Ids, items: Ids, rows: Rows) -> tuple[Ids, Ids]:
    """Renumber and sort `rows` as Interactions promises. The ids returned lack those that no row uses."""
    in_place = isinstance(rows, ScratchRows)
    is_used = occurs(rows.users, len(users)).astype(np.int64)
    users, rows.users = _renumbered(users, is_used, rows.users, in_place)
    items, rows.items = _renumbered(items, count(rows.items, len(items)), rows.items, in_place)
    sort_rows(rows, len(users), len(items))
    return users, items


def _renumbered(
    ids: Ids, priority: NDArray[np.int64], codes: NDArray[np.int32], in_place: bool
) -> tuple[Ids, NDArray[np.int32]]:
    used = np.flatnonzero(priority)
    # The ids that remain may all be integers, though the dropped ones were not.
    table = pl.DataFrame({"priority": -priority[used], "id": normalise(ids.take(used)), "old": used})
    table = table.sort("priority", "id")
    old = table["old"].to_numpy()
    if not np.array_equal(old, np.arange(len(ids))):
        new = np.zeros(len(ids), np.int32)
        new[old] = np.arange(len(old))
        codes = gather(new, codes, out=codes if in_place else None)
    return Ids(table["id"]), codes


def _assemble(users: Ids, items: Ids, pairs: Rows, feedback: Feedback) -> Interactions:
    return Interactions(
        users=users,
        items=items,
        indptr=np.searchsorted(pairs.users, np.arange(len(users) + 1, dtype=np.int32)),
        indices=pairs.items.view(np.uint32),
        values=pairs.values.astype(np.float32, copy=False),
        feedback=feedback,
        times=pairs.times,
        repeats=pairs.repeats,
    )


def _scale_of(ratings: NDArray[np.floating]) -> Scale:
    lowest, highest = np.fmin.reduce(ratings, initial=np.nan), np.fmax.reduce(ratings, initial=np.nan)
    # By way of text, a 32-bit 0.1 becomes 0.1 and not 0.10000000149.
    return Scale(0.0, 1.0) if np.isnan(lowest) else Scale.covering(float(str(lowest)), float(str(highest)))


def _log(users: Ids, items: Ids, rows: Rows) -> pl.DataFrame:
    def logged(part: Rows) -> pl.DataFrame:
        log = pl.DataFrame(
            {"user": users.take(part.users), "item": items.take(part.items), "value": part.values}
        )
        if part.times is not None:
            log = log.with_columns(time=pl.Series(part.times).fill_nan(None))
        return log.sort(log.columns)

    return pl.concat(logged(rows.take(part)) for part in user_slices(rows))


def _stacked(old: pl.DataFrame, new: pl.DataFrame, feedback: Feedback) -> pl.DataFrame:
    """The rows of both, less the timed implicit rows of `new` that `old` already holds."""
    for role in ("user", "item"):
        old_ids, new_ids = same_type(old[role], new[role])
        old, new = old.with_columns(old_ids), new.with_columns(new_ids)
    old, new = (frame.with_columns(pl.col("value").cast(pl.Float32)) for frame in (old, new))
    if feedback == "implicit" and "time" in old.columns and "time" in new.columns:
        # Two equal rows in one file are two purchases, so the nth copy matches only the nth copy.
        nth = pl.int_range(pl.len()).over(new.columns).alias("nth")
        held = old.join(new.select("user").unique(), on="user", how="semi").with_columns(nth)
        new = new.with_columns(nth).join(held, on=[*new.columns, "nth"], how="anti").drop("nth")
    return pl.concat([old, new], how="diagonal")
