"""What the usual names of events mean, such as `add_to_cart` or `orders`."""

import re
from functools import lru_cache

PURCHASE = "purchase"

# Each pattern matches a whole name, in lower case and without its punctuation.
_ABOUT_ITEMS = "(?:product|item|page|detail|article|content)?"
_NAMES = {
    PURCHASE: "purchased?|buy|bought|order(?:ed)?|ordercompleted?|checkoutcompleted?|transaction|sale|购买",
    "cart": "(?:add(?:ed)?(?:to)?)?(?:cart|basket|bag)(?:add)?|added|加购",
    "like": "liked?|fav(?:ou?rite)?|(?:add(?:ed)?(?:to)?)?wishlist|bookmark|收藏",
    "click": "click(?:ed)?|select|点击",
    "view": "view(?:ed)?|pv|浏览",
    "shown": "shown|impression",
    "dislike": "disliked?|notinterested|不喜欢",
    "return": "return(?:ed)?|refund(?:ed)?|cancel(?:l?ed)?|退货|退款|取消",
    "remove from cart": "removed?(?:from)?(?:cart|basket|bag)?",
}
_PATTERNS = {
    meaning: re.compile(f"{_ABOUT_ITEMS}(?:{names}){_ABOUT_ITEMS}s?") for meaning, names in _NAMES.items()
}
MEANINGS = tuple(_NAMES)


@lru_cache(maxsize=1024)
def meaning_of(kind: str) -> str | None:
    """The one of `MEANINGS` that the name of a kind of event has, or None if it is not a usual name."""
    name = re.sub(r"[\W_]", "", kind.casefold())
    return next((meaning for meaning, pattern in _PATTERNS.items() if pattern.fullmatch(name)), None)
