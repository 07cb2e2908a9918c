"""New rows may name an item by its title, as a history may."""

from dataclasses import replace

import numpy as np

from alsoliked.data.event_table import EventTable
from alsoliked.data.interactions import Interactions
from alsoliked.data.slices import occurs


def with_ids_for_titles(table: EventTable, like: Interactions) -> EventTable:
    """`table`, with each item that is a title in the catalogue of `like` replaced by that item's id.

    A posted event always holds an id, so it is left as it is. If nothing changes, this is `table` itself.
    """
    if table.items.are_integers or like.catalogue is None or not like.catalogue.has_titles:
        return table
    from alsoliked.data.catalogue.item_names import ItemNames  # which loads Numba, as plain reading must not

    rows, names = table.rows, ItemNames(like)
    from_file = rows.from_file()
    unknown = occurs(rows.items[from_file], len(table.items)) & (names.ids.positions(table.items.values) < 0)
    found = {
        at: item for at in np.flatnonzero(unknown).tolist() if (item := names.find(table.items[at])) >= 0
    }
    if not found:
        return table
    items, new_position = table.items.extended(names.ids), np.arange(len(table.items), dtype=np.int32)
    new_position[list(found)] = [items.position(names.ids[item]) for item in found.values()]
    rows = replace(rows, items=np.where(from_file, new_position[rows.items], rows.items))
    return replace(table, items=items, rows=rows)
