"""How often and how lately a user has had each of their candidates, and whether it is due again."""

import numpy as np

from alsoliked.kernels.runtime.jit import Array, float32, int64, kernel
from alsoliked.kernels.runtime.simd import at
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.two_stage.views import ViewedEvents

_MEMORIES, _HALF_LIVES = (2.5, 10.0, 40.0), (0.5, 2.0, 6.0, 20.0)

BY_STEPS = (
    *("times", "amount", "share of steps", "first", "nearness", "opened"),
    *(f"{steps} steps back" for steps in range(3)),
    *(f"steps {memory:g}" for memory in _MEMORIES),
)
BY_TIMES = (*(f"periods {life:g}" for life in _HALF_LIVES), "recency", "age", "gap", "due")

_TIMES, _AMOUNT, _SHARE, _FIRST, _NEARNESS, _OPENED, _STEPS_BACK = range(7)
_DECAYED, _AGED = _STEPS_BACK + 3, len(BY_STEPS)
_RECENCY, _AGE, _GAP, _DUE = range(_AGED + len(_HALF_LIVES), _AGED + len(BY_TIMES))


@kernel
def repeats(events: ViewedEvents, kinds: Array, candidates: Sparse, slots: Array, out: Array) -> None:
    """Write the features `BY_STEPS`, then `BY_TIMES` if `out` has room, and last a count for each kind.

    Args:
        events: The histories.
        kinds: A row for each kind, which marks the events of that kind.
        candidates: A row of items for each history.
        slots: Working memory with a 0 for each item.
        out: All 0: a row for each feature, and a column for each candidate.
    """
    first_kind = len(out) - len(kinds)
    is_timed = first_kind > _AGED
    for row in range(len(events.indptr) - 1):
        for entry in range(candidates.indptr[row], candidates.indptr[row + 1]):
            slots[at(candidates.indices, entry)] = entry + 1
        for event in range(events.indptr[row], events.indptr[row + 1]):
            slot = int64(at(slots, at(events.items, event)))
            if slot == 0:
                continue
            own, step, age = out[:, slot - 1], at(events.steps, event), at(events.ages, event)
            back = int64(at(events.steps, events.indptr[row + 1] - 1) - step)
            own[_TIMES] += 1
            own[_AMOUNT] += at(events.amounts, event)
            own[_FIRST], own[_NEARNESS] = max(own[_FIRST], back), max(own[_NEARNESS], 1 / (1 + back))
            own[_OPENED] += step == 0
            own[_STEPS_BACK + min(back, 2)] += back <= 2
            for place, memory in enumerate(_MEMORIES):
                own[_DECAYED + place] += np.exp(float32(back / -memory))
            if is_timed:
                for place, life in enumerate(_HALF_LIVES):
                    own[_AGED + place] += np.exp2(float32(age / -life))
                own[_RECENCY], own[_AGE] = max(own[_RECENCY], 1 / (1 + age)), max(own[_AGE], age)
            for kind in range(len(kinds)):
                own[first_kind + kind] += kinds[kind, event]
        for entry in range(candidates.indptr[row], candidates.indptr[row + 1]):
            own, slots[at(candidates.indices, entry)] = out[:, entry], 0
            own[_SHARE] = own[_TIMES] / (own[_FIRST] + 2)
            if is_timed and own[_TIMES] > 1:
                since = float32(1) / own[_RECENCY] - float32(1)
                own[_GAP] = max(own[_AGE] - since, 0) / (own[_TIMES] - 1)
                own[_DUE] = (since + 0.1) / (own[_GAP] + 0.1)
