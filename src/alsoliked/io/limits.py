"""The largest inputs that are read. Anything beyond is refused before it can exhaust the machine."""

from alsoliked.errors import AlsoLikedError
from alsoliked.machine import memory_limit

MAX_CELL = 10_000  # characters in an id, title, value or time
MAX_LINE = 16 << 20  # bytes
MAX_COLUMNS = 50_000
MAX_VALUE = 1e18  # sums of such values still fit 32-bit floats
BYTES_PER_ROW = 40  # at the peak of reading
UNPACKED_PER_MEMORY = 2  # text is streamed, so it may be larger than memory


def bytes_for_text_ids(count: int, length: float) -> float:
    """The memory, at the peak of reading, for `count` different ids of about `length` bytes of text."""
    return count * (200 + 7 * length)


def check_columns(count: int, name: str) -> None:
    """Raise an error if `count` columns are too many. `name` is what the message calls the table."""
    if count > MAX_COLUMNS:
        raise AlsoLikedError(
            f"{name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}; "
            "save it with a row per interaction: user, item, value"
        )


def check_unpacked(size: float, name: str) -> None:
    """Raise an error if a compressed or piped input is too large at `size` bytes, once unpacked."""
    if size > (limit := UNPACKED_PER_MEMORY * memory_limit()):
        raise AlsoLikedError(
            f"{name} unpacks to more than {limit / 1e9:,.1f} GB, {UNPACKED_PER_MEMORY} times the memory that "
            "this process may use; if it really is that large, save it as a plain file first"
        )
