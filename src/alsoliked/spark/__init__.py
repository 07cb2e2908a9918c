"""The same fits on Apache Spark: Spark moves the data, and the ordinary kernels do the arithmetic.

`input/` reads the data once and cuts it into blocks, each the histories of a range of users. A fit
(`training/`) maps and shuffles the blocks, and brings only item-sized results back to the driver, where they
make an ordinary model without users: the item side. That is broadcast to answer for each block (`lists`).
`runtime/` wraps Spark itself, and knows nothing of recommending.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from alsoliked.errors import AlsoLikedError

if TYPE_CHECKING:
    from alsoliked.spark.model import SparkModel, load
    from alsoliked.spark.runtime.sessions import session
    from alsoliked.spark.scoring import recommend
    from alsoliked.spark.training.fitting import fit

__all__ = ["SparkModel", "fit", "load", "recommend", "session"]

# These load on first use, so that a missing PySpark is one clear error, and only for whoever needs it.
_MODULE_OF = {
    "fit": "training.fitting",
    "SparkModel": "model",
    "load": "model",
    "recommend": "scoring",
    "session": "runtime.sessions",
}


def require_pyspark() -> None:
    """Raise an error that says what to install, if PySpark, a part of it or a companion is missing."""
    # PySpark asks for pandas before it hands out Arrow batches, though none of them passes through it.
    if missing := [name for name in ("pyspark", "pyarrow", "pandas") if not find_spec(name)]:
        raise AlsoLikedError(
            f"Spark support is not installed (missing: {', '.join(missing)}); "
            "install it with pip install 'alsoliked[spark]', and Java 17"
        )
    if not find_spec("pyspark.core"):
        raise AlsoLikedError(
            "only the client of Spark Connect is installed, and alsoliked needs all of PySpark; "
            "run pip uninstall pyspark-client, then pip install 'alsoliked[spark]', and install Java 17"
        )


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_pyspark()
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
