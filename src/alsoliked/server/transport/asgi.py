"""The types of ASGI, the interface through which uvicorn calls the application."""

from collections.abc import Awaitable, Callable
from typing import Any

Scope = dict[str, Any]
"""A request's method, path, headers and client."""
Receive = Callable[[], Awaitable[dict[str, Any]]]
"""Gives the next part of the body, or word that the client has left."""
Send = Callable[[dict[str, Any]], Awaitable[None]]
"""Takes the next part of the response."""
