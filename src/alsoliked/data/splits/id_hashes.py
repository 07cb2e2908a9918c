"""Random numbers that follow from the ids and the seed, so that no order or numbering can steer a split."""

import zlib

import numpy as np
import polars as pl

from alsoliked.data.ids import Ids
from alsoliked.data.interactions import Interactions
from alsoliked.data.slices import in_slices
from alsoliked.kernels.runtime.jit import Array


def pair_draws(data: Interactions, seed: int) -> Array:
    """A uniform uint32 for each pair."""
    salts = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    user_keys, item_keys = id_draws(data.users, salts[0]), id_draws(data.items, salts[1])
    users, draws = data.pair_users(), np.empty(len(data), np.uint32)

    def draw(part: slice) -> None:
        draws[part] = _mixed(user_keys[users[part]] ^ item_keys[data.indices[part]]) >> 32

    in_slices(len(data), draw)
    return draws


def id_draws(ids: Ids, salt: np.uint64) -> Array:
    """A uniform uint64 for each of `ids`, which follows from its spelling and the `salt`."""
    # Polars' own hash may change from one version to the next.
    spellings = ids.values.cast(pl.String).cast(pl.Binary).to_list()
    return _mixed(np.fromiter(map(zlib.crc32, spellings), np.uint64, len(ids)) ^ salt)


def _mixed(keys: Array) -> Array:
    """SplitMix64's finaliser, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> shift
        keys *= np.uint64(factor)
    keys ^= keys >> 31
    return keys
