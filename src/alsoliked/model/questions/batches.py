"""Cutting a job that makes many lists into batches of bounded size."""

from collections.abc import Iterator

from alsoliked.errors import whole_number
from alsoliked.kernels.runtime.threads import even_ranges
from alsoliked.progress import task

_ENTRIES_AT_ONCE = 1_000_000


def batches(label: str, n_lists: int, n: int, n_items: int, most: int) -> Iterator[tuple[int, int]]:
    """The start and stop of each batch. There is always one, so that an empty result has its columns.

    Args:
        label: Names the job in the report of its progress.
        n_lists: How many lists there are.
        n: The length that was asked for.
        n_items: The number of items, which no list can exceed.
        most: The largest number of lists in a batch.
    """
    size = max(1, min(most, _ENTRIES_AT_ONCE // min(whole_number("n", n, 1), n_items)))
    with task(label, n_lists) as advance:
        for start, stop in even_ranges(n_lists, size) or [(0, 0)]:
            yield start, stop
            advance(stop - start)
