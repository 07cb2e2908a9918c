"""Rows of a model's data as the entries of a history, so that they can follow another user's, or nobody's."""

from collections.abc import Sequence
from itertools import repeat

from alsoliked.data.ids import Ids, spell
from alsoliked.data.interactions import Interactions
from alsoliked.data.rows import Rows
from alsoliked.model.history_entries import HistoryEntry


def rows_as_entries(data: Interactions, rows: Rows, items: Ids, kinds: Sequence[str]) -> list[HistoryEntry]:
    """The reverse of `entries_as_rows`, for one history. `items` and `kinds` name the rows' positions."""
    baskets, entries = data.event_table().baskets, []
    for item, value, time, code, basket in zip(
        rows.items.tolist(),
        rows.values.tolist(),
        repeat(None) if rows.times is None else rows.times.tolist(),
        repeat(-1) if rows.kinds is None else rows.kinds.tolist(),
        repeat(-1) if rows.baskets is None else rows.baskets.tolist(),
        strict=False,
    ):
        kind = kinds[code] if code >= 0 else None
        if not (weight := data.event_kinds.weight(kind)):  # an update may have been read with other weights
            kind = None
        elif data.scale is None:  # rows have been weighed by their kinds, and entries have yet to be
            value /= weight
        order = None if basket < 0 else baskets[basket] if basket < len(baskets) else f"posted {basket}"
        entries.append(HistoryEntry(spell(items[item]), value, time, kind, order))
    return entries
