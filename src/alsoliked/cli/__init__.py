"""The command line. Its modules import NumPy, Polars and Numba only inside the commands that need them.

A command is a function that `app` registers with `declaring.add_command`. It takes the shared `options` by
annotation, raises `AlsoLikedError` for bad input, and hands its results to `output.Output`.
"""

from alsoliked.cli.running import main, run

__all__ = ["main", "run"]
