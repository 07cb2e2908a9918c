"""The step of reading that follows `--product-col`: from here on, the items are products."""

from dataclasses import replace

from alsoliked.data.catalogue.attribute_table import combined
from alsoliked.data.catalogue.products import Grouping
from alsoliked.data.interactions import Interactions
from alsoliked.data.variants import by_product, with_best_sellers
from alsoliked.errors import AlsoLikedError, closest
from alsoliked.io.columns.lookup import find_column
from alsoliked.io.options import NO_COLUMN, Column, ReadOptions
from alsoliked.io.table import listed, shown


def with_products(data: Interactions, options: ReadOptions, like: Interactions | None) -> Interactions:
    """`data` with products in place of their variants. `like` is the data that it is for, if any."""
    asked = None if options.product_col == NO_COLUMN else options.product_col
    if like is not None:
        return _with_products_of(like, data, asked)
    if asked is not None and data.grouping is None:
        data = _grouped_by(asked, data)
    if data.catalogue is None or data.catalogue.products is None:
        return data
    data.catalogue.products.check()
    grouped = by_product(data, data.catalogue)
    return data if grouped is data else with_best_sellers(grouped)


def catalogue_product_col(options: ReadOptions, like: Interactions | None) -> Column | None:
    """What to look for in a catalogue. One that updates a model may have its columns in another order."""
    if like is None or like.grouping is None:
        return options.product_col
    asked = options.product_col or like.provenance.training.options.get("product_col")
    return like.grouping.column if asked is None or str(asked).isdecimal() else asked


def _with_products_of(like: Interactions, data: Interactions, asked: Column | None) -> Interactions:
    if like.grouping is None:
        if asked is not None:
            raise AlsoLikedError(
                "the model has learnt each variant by itself; leave out --product-col, or retrain with it"
            )
        return data
    catalogue = combined(like.catalogue, data.catalogue)
    assert catalogue is not None and catalogue.products is not None
    catalogue.products.check()
    return by_product(data, catalogue)


def _grouped_by(asked: Column, data: Interactions) -> Interactions:
    """Group a catalogue that was read before the option was given."""
    columns = data.catalogue.columns if data.catalogue else []
    if data.catalogue and not str(asked).isdecimal() and (column := find_column(asked, columns)):
        return replace(data, catalogue=data.catalogue.grouped(Grouping(column)))
    near = closest(str(asked), columns)
    advice = f"did you mean {listed(near)}?" if near else f"the catalogue has {listed(columns, 20)}"
    raise AlsoLikedError(
        f"--product-col: neither the interactions nor the catalogue has a column {shown(asked)} beside the "
        f"items' ids; {advice if columns else 'give a catalogue that has it with --items'}"
    )
