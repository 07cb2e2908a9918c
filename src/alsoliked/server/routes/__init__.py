"""The routes, a module for each subject. `routing` explains how to declare one."""

from alsoliked.server.routes import (
    catalogue,
    events,
    explorer,
    items,
    lists,
    operations,
    pages,
    placements,
    predictions,
    shelves,
    users,
    visitors,
)

__all__ = [
    "catalogue",
    "events",
    "explorer",
    "items",
    "lists",
    "operations",
    "pages",
    "placements",
    "predictions",
    "shelves",
    "users",
    "visitors",
]
