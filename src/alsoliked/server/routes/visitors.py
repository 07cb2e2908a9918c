"""Routes for people who have not signed in."""

import secrets

from alsoliked.server.access import Access
from alsoliked.server.limits import VISITOR_COST
from alsoliked.server.responses import NewVisitor
from alsoliked.server.routing import Context, route
from alsoliked.server.transport.dispatcher import Cost
from alsoliked.tokens import user_token

_VISITOR_PREFIX = "visitor-"
_VISITOR_LIFE = "180d"


@route("POST", "/v1/visitors", Cost.INSTANT, Access.PUBLIC)
def new_visitor(context: Context) -> NewVisitor:
    """A new user's id, and the token with which a page acts for them. Nothing is stored."""
    context.charge(VISITOR_COST)
    user = _VISITOR_PREFIX + secrets.token_hex(16)
    return NewVisitor(
        user=user, token=user_token(user, key=context.current.token_key, expires_in=_VISITOR_LIFE)
    )
