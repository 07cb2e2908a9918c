"""Compiled loops: arrays in, arrays out. Nothing here checks bounds, so callers validate first.

Some words recur. A table is a `Sparse` matrix, and an entry is one of its stored values. A padded matrix is
a dense one whose rows are whole cache lines (see `dense`). A lane is one number in a SIMD register. To offer
a score is to push it at a top-k heap, which keeps it only if it beats the worst there, the heap's floor.
"""
