"""Pairing posted events with the rows of an export, one to one, by time."""

from alsoliked.kernels.runtime.jit import Array, kernel


@kernel
def pair_by_time(
    posts: tuple[Array, Array, Array, Array],
    rows: tuple[Array, Array, Array, Array, Array],
    is_paired: Array,
    is_taken: Array,
) -> None:
    """Give each post, in turn, the earliest free row of its group whose period holds the post's time.

    A post is an event that was sent to the server. Its kind and the row's must be equal, or one 0 and the
    other positive, and they may not both have an order id.

    Args:
        posts: Each post's group, time and kind, and whether it has an order. Sorted by group and time.
        rows: Each row's group, the start and end of its period, its kind, and whether it has an order.
            Sorted by group and start.
        is_paired: Set for each post that gets a row.
        is_taken: Set for each row that a post gets.
    """
    post_groups, times, post_kinds, post_has_order = posts
    groups, starts, ends, kinds, has_order = rows
    first = 0
    for post in range(len(times)):
        group, time, kind = post_groups[post], times[post], post_kinds[post]
        while first < len(groups) and groups[first] <= group:
            if groups[first] == group and not is_taken[first] and ends[first] >= time:
                break
            first += 1
        for row in range(first, len(groups)):
            if groups[row] != group or starts[row] > time:
                break
            kinds_agree = kind == kinds[row] or min(kind, kinds[row]) == 0
            orders_differ = post_has_order[post] and has_order[row]
            if kinds_agree and not orders_differ and not is_taken[row] and ends[row] >= time:
                is_paired[post] = is_taken[row] = True
                break
