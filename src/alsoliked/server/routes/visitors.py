"""Routes for people who have not signed in, and for when they do."""

import secrets

from pydantic import Field, model_validator

from alsoliked.errors import AlsoLikedError
from alsoliked.events.log import MergeError
from alsoliked.server.access import Access
from alsoliked.server.limits import VISITOR_COST
from alsoliked.server.replies import HttpError
from alsoliked.server.routing import Context, route
from alsoliked.server.schemas.requests import Id, JsonObject, Text, UserInPath
from alsoliked.server.schemas.responses import Merge, NewVisitor
from alsoliked.server.transport.dispatcher import Cost
from alsoliked.tokens import user_of_token, user_token

_VISITOR_PREFIX = "visitor-"
_VISITOR_LIFE = "180d"


# The id to be merged. The back end names it, and a page shows that it holds its token.
class IdToMerge(JsonObject):
    alias: Id | None = Field(default=None, alias="from", description="The id. It needs the secret key.")
    token: Text | None = Field(default=None, description="The token of a visitor, in place of `from`.")

    @model_validator(mode="after")
    def _has_one(self) -> "IdToMerge":
        if (self.alias is None) == (self.token is None):
            raise ValueError("give either from, the id to merge, or token, that visitor's token")
        return self


@route("POST", "/v1/visitors", Cost.INSTANT, Access.PUBLIC)
def new_visitor(context: Context) -> NewVisitor:
    """A new user's id, and the token with which a page acts for them. Nothing is stored."""
    context.charge(VISITOR_COST)
    user = _VISITOR_PREFIX + secrets.token_hex(16)
    return NewVisitor(
        user=user, token=user_token(user, key=context.current.token_key, expires_in=_VISITOR_LIFE)
    )


@route("POST", "/v1/users/{id}/merge", Cost.WRITE, Access.USER)
def merge(context: Context, id: UserInPath, body: IdToMerge) -> Merge:
    """Make the past and the future of another id this user's. Repeating it is harmless."""
    context.own_user(id)
    if context.is_public and body.token is None:
        raise HttpError(403, 'a page must show that it holds the visitor\'s token; send {"token": ...}')
    if context.is_public and context.loaded.log.state.merges.person(id) != id:
        raise HttpError(403, "this token's visitor has signed in; send the customer's token")
    alias = body.alias or _visitor_of(body.token or "", context.current.token_key)
    context.current.lists.store_all()  # which tells the arms that these ids have had
    try:
        is_new = context.current.events.merge(alias, id)
    except MergeError as error:
        raise HttpError(409, error.template) from None
    loaded = context.current.loaded
    return Merge(user=loaded.user_id(id), merged=loaded.user_id(alias), is_new=is_new)


def _visitor_of(token: str, key: str) -> str:
    """The visitor that `token` names. A customer's is refused, or its holder could keep their history."""
    try:
        user = user_of_token(token, key)
    except AlsoLikedError as error:
        raise HttpError(403, f"body.token: {error.template}") from None
    if not user.startswith(_VISITOR_PREFIX):
        raise HttpError(403, "body.token: it is not a visitor's; merge other users from your back end")
    return user
