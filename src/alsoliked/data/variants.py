"""Turning interactions with variants, such as sizes and colours, into interactions with their products.

A row's item is the product, and `Rows.variants` keeps the variant that it named. So two sizes in one order
stay two sales, and rows can follow a variant that a later catalogue gives to another product.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from alsoliked.data.building import rebuilt
from alsoliked.data.catalogue.catalogue import Catalogue
from alsoliked.data.deduplication import deduplicated
from alsoliked.data.event_table import EventTable
from alsoliked.data.ids import Ids, encode, no_ids, normalise, same_type
from alsoliked.data.impressions import as_impressions
from alsoliked.data.interactions import Interactions
from alsoliked.data.rows import INTEREST

_LEAST_CUSTOMERS = 3  # the public sees a best seller's title, and a public answer rests on this many people


def by_product(data: Interactions, catalogue: Catalogue | None) -> Interactions:
    """`data` with the products of `catalogue` for its items, and numbered anew if that changes any row."""
    if not (catalogue and catalogue.products) and (data.log is None or data.log.rows.variants is None):
        return data
    table = data.event_table()
    if (grouped := rows_by_product(table, catalogue)) is not table:
        # Only now can an event that named a product be matched with the same one that named a variant.
        is_implicit = data.feedback == "implicit"
        data = rebuilt(data, deduplicated(grouped, data.event_kinds) if is_implicit else grouped)
    if data.impressions is not None and catalogue and catalogue.products:
        shown = rows_by_product(data.impressions, catalogue).without_unused_ids()
        data = replace(data, impressions=as_impressions([shown]))
    return data


def regrouped(data: Interactions) -> Interactions:
    """`data` by the products of its own catalogue, which posts or edits may have changed."""
    return by_product(data, data.catalogue)


def with_withdrawn_variants(old: Interactions, data: Interactions) -> Interactions:
    """`data`, whose catalogue keeps the withdrawn variants of `old`, whose sales stay their product's."""
    if not (old.catalogue and old.catalogue.products and data.catalogue and data.grouping):
        return data
    variants, fresh = old.catalogue.products.product_of, data.catalogue
    kept = {id for id in data.listing.withdrawn if id in variants and fresh.ids.position(id) < 0}
    if not kept:
        return data
    rows = old.catalogue.without(set(old.catalogue.ids.spellings()) - kept)
    rows = rows.with_only(name for name in rows.columns if name in fresh.columns)
    return replace(data, catalogue=fresh.updated(rows).dated(fresh.written_at, fresh.edits))


def rows_by_product(table: EventTable, catalogue: Catalogue | None) -> EventTable:
    """`table` with each row's item set to the product of what it named, or `table` itself if all are."""
    rows, products = table.rows, catalogue and catalogue.products
    if not products and rows.variants is None:
        return table
    names = pl.concat(same_type(table.items.values, table.variants.values))
    named = rows.items
    if rows.variants is not None:
        named = np.where(rows.variants < 0, named, len(table.items) + rows.variants)
    of_names = products.ids_of(names) if products else names
    items = Ids(
        table.items.extended(encode(of_names)[0]).values
    )  # integer variants may have text for products
    if np.array_equal(positions := items.positions(of_names)[named], rows.items):
        return table
    is_variant = normalise(names).cast(pl.String) != of_names.cast(pl.String)
    variants, places = encode(names.set(~is_variant, None))
    rows = replace(rows, items=positions, variants=places[named] if len(variants) else None)
    return replace(table, items=items, variants=variants, rows=rows)


def with_best_sellers(data: Interactions) -> Interactions:
    """`data`, whose catalogue now knows which variants have the most customers."""
    if data.catalogue is None or data.catalogue.grouping is None:
        return data
    grouping = data.catalogue.grouping._replace(best_sellers=_best_sellers(data))
    return replace(data, catalogue=data.catalogue.grouped(grouping))


def _best_sellers(data: Interactions) -> Ids:
    if data.log is None or (rows := data.log.rows).variants is None:
        return no_ids()
    is_sale = (rows.users >= 0) & ((rows.values > 0) | (data.feedback == "ratings"))
    if rows.effects is not None:
        is_sale &= rows.effects & INTEREST == 0
    # A variant may have its product's id, and its rows then name no variant.
    names = pl.concat(same_type(data.log.items.values, data.log.variants.values))
    named = np.where(rows.variants < 0, rows.items, len(data.log.items) + rows.variants)
    pairs = np.unique(named[is_sale].astype(np.int64) << 32 | rows.users[is_sale])
    table = pl.DataFrame({"id": names, "customers": np.bincount(pairs >> 32, minlength=len(names))})
    best = table.filter(pl.col("customers") >= _LEAST_CUSTOMERS).sort(-pl.col("customers"), "id")
    return Ids(normalise(best["id"].unique(maintain_order=True)))
