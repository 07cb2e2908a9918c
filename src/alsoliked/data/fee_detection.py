"""Finding items that are fees, such as postage, and so should not be recommended."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.ids import Id
from alsoliked.data.interactions import Interactions

# A fee's name has a word of _FEES, and otherwise only _QUALIFIERS. So "Postage stamp album" is no fee.
_FEES = (
    "postage|shipping|freight|carriage|handling|fees?|charges|surcharges?|porto|versand(?:kosten)?|frais"
    "|delivery[ _-]+(?:charge|cost)s?|service[ _-]+charge|运费|邮费|快递费|手续费|送料|手数料"
)
_QUALIFIERS = (
    "and|bank|card|cod|costs?|charge|credit|day|de|delivery|domestic|dotcom|express|extra|flat|free|insurance"
    "|international|late|next|overnight|packaging|packing|payment|port|rate|return|service|standard|[0-9]+"
)
_FEE_NAME = rf"(?i)^[\W_]*(?:(?:{_QUALIFIERS})[\W_]+)*(?:{_FEES})(?:[\W_]+(?:{_QUALIFIERS}|{_FEES}))*[\W_]*$"
# Any of these is enough in an item whose id is unlike nearly all others.
_FEE_WORD = rf"(?i)\b(?:{_FEES}|adjust(?:ment)?|charge|commission|delivery|deposit|discount|manual|tax|vat)\b"
_ODD_SHARE = 0.02
_MOST_FEES = 20  # more matches in one column are taken for real products, such as shipping boxes


def likely_fees(data: Interactions) -> dict[Id, str | None]:
    """The id and title of each item that somebody has had and that looks like a fee, the commonest first."""
    if data.scale is not None:
        return {}
    ids = data.all_items
    catalogue, texts = data.catalogue, {"item": ids.values.cast(pl.String)}
    if catalogue:
        rows = catalogue.rows_of_items(ids)
        texts |= {name: catalogue.column(name).take(rows).text for name in catalogue.columns}
    is_had = np.arange(len(ids)) < data.n_items
    if data.guests is not None:
        is_had[data.guests.items] = True
    found = [_matching(column, _FEE_NAME) & is_had for column in texts.values()]
    is_odd = ~_matching(texts["item"], "[0-9]")
    titles = texts.get("title", pl.Series([None] * len(ids), dtype=pl.String))
    if is_odd.mean() <= _ODD_SHARE:
        found.append(is_odd & is_had & _matching(titles.fill_null(texts["item"]), _FEE_WORD))
    positions = np.flatnonzero(sum(marks for marks in found if marks.sum() <= _MOST_FEES)).tolist()
    return {ids[at]: titles[at] for at in positions}


def _matching(cells: pl.Series, pattern: str) -> NDArray[np.bool_]:
    return cells.str.contains(pattern).fill_null(False).to_numpy()
