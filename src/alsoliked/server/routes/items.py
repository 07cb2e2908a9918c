"""Routes about items."""

from typing import cast

import numpy as np

from alsoliked.model.rows import neighbor_rows
from alsoliked.server.access import Access
from alsoliked.server.requests import ItemFilters, ItemInPath, Search
from alsoliked.server.responses import Item, SimilarItem
from alsoliked.server.routing import Context, route
from alsoliked.server.transport.dispatcher import Cost


@route("GET", "/v1/items/{id}/similar", Cost.NORMAL, Access.PUBLIC)
def similar_items(context: Context, id: ItemInPath, options: ItemFilters) -> list[SimilarItem]:
    """The items most like this one."""
    model = context.model
    asked = model.data.all_items[model.engine.names.require(id)]
    found = model.similar_items(asked, options.n, **options.filters())
    return cast(list[SimilarItem], neighbor_rows(model, asked, found, of_users=False))


@route("GET", "/v1/items", Cost.NORMAL, Access.PUBLIC)
def search_items(context: Context, options: Search) -> list[Item]:
    """Items whose title matches `q`, best first, with the catalogue columns that the caller may see."""
    model = context.model
    if options.id is not None:
        positions = np.array(
            [at for at in map(model.data.all_items.position, options.id) if at >= 0], np.int64
        )
    elif options.q.strip():
        positions = model.engine.names.search(options.q)[options.rows]
    else:
        positions = model.engine.stats.by_popularity[options.rows]
    names, catalogue, items = model.engine.names, model.data.catalogue, []
    rows = names.catalogue_rows[positions]
    cells = (
        {name: catalogue.column(name).take(rows).written().to_list() for name in catalogue.columns}
        if catalogue
        else {}
    )
    for place, at in enumerate(positions.tolist()):
        attributes = {name: text[place] for name, text in cells.items() if text[place] and name != "title"}
        item = Item(
            item=names.ids[at], interactions=int(model.engine.all_stats.counts[at]), attributes=attributes
        )
        if names.has_titles:
            item["title"] = names.titles[at]
        items.append(item)
    return items
