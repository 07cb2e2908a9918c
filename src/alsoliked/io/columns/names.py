"""What columns and events are usually called."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from alsoliked.data.event_kinds import EventKinds, meaning_of

ROLES = ("user", "item", "value", "time", "title", "event", "basket", "segment", "product")


class Meaning(NamedTuple):
    """What a name says about its column."""

    role: str
    """One of `ROLES`; "index" for row numbers; or "other" for a column that is known to have no role."""
    rank: int
    """How sure the name is, where lower is surer. Only a role's surest columns are candidates for it."""
    stem: str = ""
    """What an id identifies, so that product_id can win over product. For a value, its kind of feedback."""
    is_id: bool = False
    """Whether the name says that the column holds ids, as product_id does and product does not."""


_ID_ENDINGS = [
    "id",
    "ids",
    "no",
    "number",
    "num",
    "code",
    "key",
    "idx",
    "index",
    "uuid",
    "编号",
    "编码",
    "号",
    "代码",
]
_NAME_ENDINGS = ["name", "title", "description", "名称", "名", "标题"]
_VISITS = ("session", "visit", "会话")
_BASKETS = (
    "basket",
    "order",
    "订单",
    "invoice",
    "receipt",
    "ticket",
    "bill",
    "transaction",
    "cart",
    *_VISITS,
)
# Words for a user and for an item. Each string is one rank, from the surest to the least sure.
_USERS = [
    "user customer cust reviewer member buyer shopper visitor listener viewer rater critic person client "
    "household 用户 客户 顾客 会员 买家 用戶",
    "player reader student learner subscriber account profile respondent guest author benutzer kunde usuario "
    "utilisateur cliente",
    " ".join(_BASKETS),
]
_ITEMS = [
    "item movie product prod film book song track artist game article goods anime video "
    "商品 物品 电影 产品 图书 书 歌曲 视频 項目",
    "stock show course recipe joke business restaurant hotel place venue poi location app album content news "
    "post page listing offer artikel produkt producto produit pelicula 项目 课程 文章",
]
# Whole names, as `squeezed` spells them.
_WHOLE_NAMES = {
    Meaning("user", 0, "user", True): "uid",
    Meaning("user", 1, "user"): "email emailaddress billingemail login",
    Meaning("item", -1, "product", True): "itemproductid lineitemproductid",  # beside an item_id for the line
    Meaning("item", 0, "item", True): "iid",
    Meaning("item", 0, "sku", True): "sku stockcode productsku itemsku lineitemsku 货号",
    Meaning("item", 0, "asin", True): "asin",
    Meaning("item", 1, "barcode", True): "isbn isbn13 ean upc gtin barcode parentasin mid pid",
    Meaning("value", 0, "ratings"): "rating ratings stars star overall rate myrating yourrating "
    "评分 打分 星级 評分 bewertung",
    Meaning("value", 1, "ratings"): "score grade 分数 得分 分值",
    Meaning(
        "value", 0, "implicit"
    ): "plays playcount quantity qty count counts clicks views purchases listens "
    "listencount viewcount clickcount purchasecount visits frequency freq units lineitemquantity "
    "orders sessions 数量 次数 播放次数 购买数量 购买次数 点击次数 播放量 menge",
    Meaning(
        "value", 2, "implicit"
    ): "weight hours hoursplayed playtime minutes watchtime confidence strength times 权重 时长",
    Meaning("value", 2): "value preference pref label liked feedback 值",
    Meaning("value", 3, "implicit"): "amount duration",
    Meaning("time", 0): "timestamp ts unixtime unixreviewtime unixtimestamp epoch tstamp timestampms 时间戳",
    Meaning("time", 1): "time date datetime eventtime eventdate invoicedate orderdate ordertime purchasedate "
    "transactiondate reviewtime reviewdate ratingdate ratedat 时间 日期 评分时间 购买时间 下单时间 時間",
    Meaning("time", 2): "createdat created updatedat updated when day datum fecha",
    Meaning("title", 0): "title lineitemname 标题 片名 titel",
    Meaning("title", 1): "name 名称",
    Meaning("title", 2): "description 描述",
    Meaning("event", 0): "event eventtype eventname action actiontype behavior behaviour behaviortype "
    "behaviourtype behaviorname interactiontype 行为 行为类型 事件 事件类型",
    Meaning("index", 0): "index unnamed0 row rowid rownumber level0 indexlevel0 序号",
    Meaning("other", 0): "genre genres category categories tag tags brand price unitprice cost total year "
    "country city age gender sex zip zipcode postcode url comment comments notes review text imdbid tmdbid "
    "eventvalue 类别 分类 类型 价格 单价 金额 年龄 性别",
}
# Words which show that a name such as average_rating or release_date is not about the interaction.
_NOT_OF_THE_ROW = re.compile(
    r"avg|average|mean|total|num|release|birth|signup|regist|join|ship|deliver|expir|publi"
)
# Endings that make a candidate of a name that is not listed.
_ENDINGS = {
    re.compile(r".+(rating|stars|评分)|reviewscore"): Meaning("value", 1, "ratings"),
    re.compile(r".+(quantity|qty|plays|数量|次数)|(quantity|qty)(purchased|ordered|sold|bought)"): Meaning(
        "value", 1, "implicit"
    ),
    re.compile(r".+(date|time|timestamp|edat|edon|时间|日期)|(date|timestamp).+"): Meaning("time", 3),
}
# A name with one of these words says that its column holds neither people, items nor their values.
_OTHER_WORDS = re.compile(
    r"\b(position|pos|rank|index|sequence|seq|step|line|slot|page|order|price|cost|revenue|discount|tax|year|month"
    r"|week|weekday|dow|hour|age|category|type|class|aisle|department|dept|store|shop|branch|outlet|channel|region"
    r"|country|city|device|platform|uri|url|link|status|reordered)\b"
)

TOTALS = r"(?i)^(?:(?:grand )?totals?|sum|average|avg|mean|合计|总计|平均)[.:]?$"
EVENTS = re.compile(
    r"(pv|buy|cart|fav|view|click|purchase|play|like|order|watch|transaction|add.?to.?cart|浏览|点击|购买|收藏|加购)"
    r"(s|e?d)?"
)
NEGATIVE_EVENTS = re.compile(
    r"remove|return|refund|cancel|dislike|unlike|unfav|unfollow|unsub|skip|delete|thumbs?.?down|退|取消|删除"
    r"|down.?vote|not.?interested|^(hated?|down|negative|👎)$|不喜欢"
)
_TAKES_BACK_INTEREST = re.compile(r"remove|unlike|unfav|unfollow|unsub|delete|取消(?!订单)|删除")
_TAKES_BACK_PURCHASE = re.compile(r"return|refund|cancel|退|取消")
# These must match a whole cell, since they are looked for in columns of any name.
DISLIKES = r"(?i)^(dislike[ds]?|unlike|thumbs?.?down|down.?vote|not.?interested|hated?|skip(ped)?|不喜欢)$"
DOWN_VOTES = r"(?i)^(down|negative|👎)$"  # which count only in a column of two or three words
RATING_EVENTS = r"(?i)^(rate[ds]?|ratings?|review(ed)?)$"
_UNDONE_FLAG = re.compile(
    r"(is|was)?(cancell?ed|refunded|returned|voided|deleted|disliked?)(at|on|date|flag)?"
)


def _meanings() -> dict[str, Meaning]:
    """Build the table of known column names, by combining each word for a user or item with each ending."""
    known = {}
    for role, ranks in (("user", _USERS), ("item", _ITEMS)):
        for rank, stems in enumerate(ranks):
            for stem in stems.split():
                known[stem] = Meaning(role, 3 * rank, stem)
                if role == "user" and stem not in _BASKETS:  # two people may share a name, but not an address
                    known[stem + "email"] = Meaning(role, 3 * rank + 1, stem)
                if not rank:
                    known[stem + "s"] = known[stem]
                for ending in _ID_ENDINGS:
                    known[stem + ending] = known[ending + stem] = Meaning(role, 3 * rank, stem, True)
                for ending in _NAME_ENDINGS:
                    named = (
                        Meaning("user", 3 * rank + 2, stem)
                        if role == "user"
                        else Meaning("title", 3 * rank, stem)
                    )
                    known[stem + ending] = named
    return known | {name: meaning for meaning, names in _WHOLE_NAMES.items() for name in names.split()}


_KNOWN = _meanings()


def without_type(name: str) -> str:
    """A name without the type that RecBole writes after it, as in "user_id:token"."""
    return re.sub(r":(token|float)(_seq)?$", "", name)


def squeezed(name: str) -> str:
    """Normalise a name for comparison: "User-ID (int)" becomes "userid"."""
    folded = unicodedata.normalize("NFKC", without_type(name)[:200]).casefold()
    return re.sub(r"(?<=.)[(\[].*[)\]]|[\W_]", "", folded)


@lru_cache(maxsize=4096)
def meaning(name: str) -> Meaning | None:
    """What a column of this name usually holds."""
    word = squeezed(name)
    # In a name such as review/userId or user.id, the last part is tried too.
    if known := _KNOWN.get(word) or _KNOWN.get(squeezed(re.split(r"[/.]", name[:200])[-1])):
        return known
    for ending, guess in _ENDINGS.items():
        if ending.fullmatch(word):
            return Meaning("other", 0) if _NOT_OF_THE_ROW.search(word) else guess
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", without_type(name)[:200]).lower()
    return Meaning("other", 0) if _OTHER_WORDS.search(words) else None


def basket_column(columns: list[str]) -> str | None:
    """The one of `columns` whose name most surely means a basket. An order comes before its visit."""
    words = list(map(squeezed, columns))
    if "name" in words and any(word.startswith("lineitem") for word in words):
        return columns[words.index("name")]  # of the order, in Shopify's export
    ranked = []
    for place, column in enumerate(columns):
        known = meaning(column)
        # A column called just "cart" is more often a yes or a no.
        if known and known.stem in _BASKETS and (known.is_id or known.stem != "cart"):
            ranked.append((_BASKETS.index(known.stem), not known.is_id, place))
    return columns[min(ranked)[-1]] if ranked else None


def is_basket(name: str) -> bool:
    """Whether a column of this name holds orders or visits, which stand for users where there are none."""
    return (known := meaning(name)) is not None and known.role == "user" and known.stem in _BASKETS


def is_visit(name: str | None) -> bool:
    """Whether a column of this name holds visits, whose rows happened one after another."""
    return name is not None and (known := meaning(name)) is not None and known.stem in _VISITS


def is_status(name: str) -> bool:
    """Whether a column of this name says what became of an order."""
    is_state = re.fullmatch(
        r"(order|(display)?financial|payment|item|line|post|delivery|booking)?status|orderstate|(订单)?状态",
        squeezed(name),
    )
    return bool(is_state) or is_undone_flag(name)


def is_undone_flag(name: str) -> bool:
    """Whether a column of this name, such as is_refunded, marks with a yes or a date the rows to cancel."""
    return bool(_UNDONE_FLAG.fullmatch(squeezed(name)))


def likely_meaning(event: str) -> str | None:
    """The usual kind to suggest for an event, or None if its name does not tell.

    Taking back a like is no dislike, so the suggestion for `unlike` is "shown", which counts nothing.
    """
    if (usual := meaning_of(event)) or not NEGATIVE_EVENTS.search(event):
        return usual
    if _TAKES_BACK_INTEREST.search(event):
        return "shown"
    return "return" if _TAKES_BACK_PURCHASE.search(event) else "dislike"


def example_weights(events: Iterable[object]) -> str:
    """An example of --event-weights for an error message: 1, 0 or -1 for each event, as its name suggests."""
    names = sorted({str(event).casefold() for event in events if event is not None})[:12]
    return ",".join(f"{name}={EventKinds().weight(likely_meaning(name)):g}" for name in names)


def role_of(name: str) -> str | None:
    """The role that a column of this name usually has."""
    found = meaning(name)
    return found.role if found else None
