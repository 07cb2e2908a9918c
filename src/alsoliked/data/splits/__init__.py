"""Holding data out, to test a model on it or to train the second stage.

`split.Split` is the one type that callers use, and `choosing.choose_split` picks the one that suits the data.
Each strategy has a file: `by_time`, `by_last_step`, `by_latest_share`, `at_random` and `cold_start`.
"""
