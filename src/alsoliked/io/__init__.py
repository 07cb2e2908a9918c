"""Reading interactions from files and frames.

A source becomes files (`sources`), each file a `Table` of raw batches (`formats`), whose columns get
`roles` and pass through a `Conversion`. `reader` gathers the rows and settles the kind of `feedback`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from alsoliked.io.options import ReadOptions

if TYPE_CHECKING:
    from alsoliked.io.lists import read_ids, read_pairs
    from alsoliked.io.reader import read, read_more
    from alsoliked.io.sources import input_files

__all__ = ["ReadOptions", "input_files", "read", "read_ids", "read_more", "read_pairs"]

# These load on first use, so that the command line can list the options without NumPy or Polars.
_MODULE_OF = {
    "input_files": "sources",
    "read": "reader",
    "read_more": "reader",
    "read_ids": "lists",
    "read_pairs": "lists",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
