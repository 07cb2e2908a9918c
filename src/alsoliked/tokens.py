"""Signed tokens, each of which lets a page act for one user until it expires.

A token is `al1.USER.EXPIRY.SIGNATURE`. USER is the id's UTF-8 in hexadecimal, and EXPIRY is in whole seconds
since 1970. SIGNATURE is the HMAC-SHA256 of the text before its dot, in hexadecimal.
"""

import hmac
import os
import re
import time
from datetime import timedelta

from alsoliked.data.durations import seconds
from alsoliked.data.ids import spell
from alsoliked.errors import AlsoLikedError

KEY_VARIABLE = "ALSOLIKED_API_KEY"
TOKEN_PREFIX = "al1."

_TOKEN = re.compile(r"(al1\.([0-9a-fA-F]+)\.([0-9]{1,20}))\.([0-9a-fA-F]{64})")


def user_token(user: object, *, key: str | None = None, expires_in: str | timedelta = "1d") -> str:
    """Sign a token with which a page may read this user's lists and post their views, clicks and carts.

    Args:
        user: The user's id.
        key: The server's secret key. By default, that in the environment variable ALSOLIKED_API_KEY.
        expires_in: How long the token is valid, such as "2h" or "30d".
    """
    if not (key := (key or os.environ.get(KEY_VARIABLE, "")).strip()):
        raise AlsoLikedError(f"a token is signed with the server's secret key; set {KEY_VARIABLE}")
    if user is None or not spell(user):
        raise AlsoLikedError("give the id of the token's user; it is missing or blank")
    expiry = round(time.time() + seconds(expires_in, "expires_in"))
    claim = f"{TOKEN_PREFIX}{spell(user).encode().hex()}.{expiry}"
    return f"{claim}.{_signature(claim, key)}"


def user_of_token(token: str, key: str) -> str:
    """The user that `token` names. It raises unless the token was signed with `key` and is still valid."""
    if not (match := _TOKEN.fullmatch(token)):
        raise AlsoLikedError("the token does not have the form al1.USER.EXPIRY.SIGNATURE")
    claim, user, expiry, signature = match.groups()
    if not hmac.compare_digest(signature.lower(), _signature(claim, key)):
        raise AlsoLikedError("the token was not signed with this server's key")
    if int(expiry) <= time.time():
        raise AlsoLikedError("the token has expired; get a new one")
    try:
        if id := spell(bytes.fromhex(user).decode()):
            return id
    except ValueError:
        pass
    raise AlsoLikedError("the token's user is blank, or is not UTF-8 in hexadecimal")


def _signature(claim: str, key: str) -> str:
    return hmac.digest(key.encode(errors="surrogateescape"), claim.encode(), "sha256").hex()
