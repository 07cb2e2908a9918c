"""A model's answers as rows of plain values, which the commands and the server both send out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from alsoliked.data.ids import Id, Ids, spell, typed
from alsoliked.model.records import Neighbor, Reason, Recommendation, because

if TYPE_CHECKING:
    from alsoliked.model.model import Model

Row = dict[str, Any]

_REASONS_IN_WORDS = 2


def echoed_id(ids: Ids, asked: object) -> Id:
    """An id from a question, known or not, in the type that the model gives ids of its kind."""
    if (position := ids.position(asked)) >= 0:
        return ids[position]
    text = spell(asked)
    return typed(text) if ids.are_integers or ids.gives_integers else text


def recommendation_rows(model: "Model", user: object, records: Sequence[Recommendation]) -> list[Row]:
    """user, rank, item, score, source, title (with a catalogue) and popularity.

    Records with reasons also get `because`, in words, and `reasons`. `user` is None for somebody new.
    """
    who = None if user is None else echoed_id(model.data.users, user)
    has_titles, has_ratings = model.engine.names.has_titles, model.data.scale is not None
    rows = []
    for rank, (item, score, title, source, reasons, popularity, boost) in enumerate(records, 1):
        row: Row = {"user": who, "rank": rank, "item": item, "score": score, "source": source}
        if has_titles:
            row["title"] = title
        if boost is not None:
            row["boost"] = boost
        row["popularity"] = popularity
        if reasons:
            row["because"] = reasons_in_words(reasons, has_ratings)
            row["reasons"] = [reason._asdict() for reason in reasons]
        rows.append(row)
    return rows


def neighbor_rows(model: "Model", asked: Id, records: Sequence[Neighbor], *, of_users: bool) -> list[Row]:
    """item or user, rank, neighbor, score, title (with a catalogue), and a kNN's similarity and overlap.

    A neighbour that was found by content has `because`.
    """
    rows = []
    for rank, (neighbor, score, title, similarity, overlap, common, boost) in enumerate(records, 1):
        row: Row = {"user" if of_users else "item": asked, "rank": rank, "neighbor": neighbor, "score": score}
        if model.engine.names.has_titles and not of_users:
            row["title"] = title
        if boost is not None:
            row["boost"] = boost
        if overlap is not None:
            row |= {"similarity": similarity, "overlap": overlap}
        if common is not None:
            row["because"] = common
        rows.append(row)
    return rows


def reasons_in_words(reasons: Sequence[Reason], has_ratings: bool) -> str:
    """The one or two reasons that matter most, each with its rating, since a dislike can be a reason too."""

    def with_rating(reason: Reason) -> Reason:
        if not has_ratings or reason.value is None or reason.phrase:
            return reason
        joint = " rated it" if reason.kind == "user" else ", rated"
        return reason._replace(phrase=f"{reason.text}{joint} {reason.value:g}")

    boosts = [reason.text for reason in reasons if reason.is_boost]
    reasons = [reason for reason in reasons if not reason.is_boost]
    specific = _personal_first([r for r in reasons if r.is_specific and r.contribution > 0])
    largest = [r for r in specific[:_REASONS_IN_WORDS] if r.contribution >= specific[0].contribution / 4]
    return "; ".join([because([with_rating(reason) for reason in largest] or reasons), *boosts])


def _personal_first(reasons: list[Reason]) -> list[Reason]:
    """`reasons`, which are the largest first, as they are best told.

    What the history adds is spread over its items, so its largest item leads if all of them together are
    worth a quarter of the largest reason. An item that has a phrase is not named again without one.
    """
    phrased = {reason.id for reason in reasons if reason.kind == "item" and reason.phrase}
    personal = sum(reason.contribution for reason in reasons if reason.kind != "other")
    kept = [
        reason for reason in reasons if reason.phrase or reason.kind != "item" or reason.id not in phrased
    ]
    if personal and personal >= reasons[0].contribution / 4:
        kept.insert(0, kept.pop(next(place for place, reason in enumerate(kept) if reason.kind != "other")))
    return kept
