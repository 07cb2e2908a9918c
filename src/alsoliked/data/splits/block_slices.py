"""The slices of data whose users are in blocks. Each block makes its own, where it lies."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.by_last_step import ByNext
from alsoliked.data.splits.cases import Slice
from alsoliked.data.splits.latest_visits import LatestVisits
from alsoliked.data.splits.split import Split, most_slices
from alsoliked.data.user_blocks import Remembered, UserBlocks


@dataclass(frozen=True)
class BlockSlice:
    """One slice of all the blocks. Call it with a block and its number, for that block's part of it."""

    split: Split
    place: int
    of_block: Callable[[Interactions, int], list[Slice]]

    def __call__(self, block: Interactions, number: int) -> Slice:
        own = (each for each in self.of_block(block, number) if each.place == self.place)
        return next(own, None) or self.split.slice_without_cases(block, self.place)

    def training_side(self, block: Interactions, number: int) -> Interactions:
        """What the slice leaves of `block` to fit on."""
        return block.with_events(self(block, number).in_training)


def slices_over(blocks: UserBlocks, split: Split, lists: int, seed: int) -> list[BlockSlice]:
    """`Split.slices` of all the blocks. Each block holds out its share of the `lists`."""
    most = None if blocks.is_local else most_slices(blocks.n_pairs)
    if most and isinstance(split, ByNext):  # what to hold out is settled for all the blocks at once
        if split.visits:
            visits = LatestVisits.over(blocks, lists, most)
            return [
                BlockSlice(split, place, partial(visits.slices, seed)) for place in range(visits.n_groups)
            ]
        split = replace(split, sittings=split.goes_by_sittings(blocks))
    of_block = Remembered(partial(_share_of_slices, split, lists, blocks.n_users, seed, most))
    places = blocks.reduced(lambda block, number: [each.place for each in of_block(block, number)], _first)
    return [BlockSlice(split, place, of_block) for place in places]


def of_one_block(split: Split, slices: list[Slice]) -> list[BlockSlice]:
    """`slices_over` one machine's data, whose `slices` have been made already."""
    return [BlockSlice(split, each.place, lambda _block, _number: slices) for each in slices]


def _share_of_slices(
    split: Split, lists: int, n_users: int, seed: int, most: int | None, block: Interactions, _number: int
) -> list[Slice]:
    if not len(block):  # it has only guests, returns or a crawler
        return []
    return split.slices(block, math.ceil(lists * block.n_users / n_users), seed, most)


def _first(places: list[int], others: list[int]) -> list[int]:
    """The first places of both lists, as many as the longer one has."""
    return sorted({*places, *others})[: max(len(places), len(others))]
