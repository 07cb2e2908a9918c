"""What the `spark` commands share: the options for the cluster and for tables, and starting PySpark."""

import warnings
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

import typer

from alsoliked.cli.declaring import Group, misused
from alsoliked.cli.options import input_group
from alsoliked.io.options import ReadOptions
from alsoliked.spark import require_pyspark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    class TableOptions(Group): ...

else:
    TableOptions = input_group("TableOptions", (each.name for each in fields(ReadOptions)))


def _spark(metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Spark", **more)


Blocks = Annotated[int | None, _spark("N", "Parts to cut the users into. By default, by their size.", min=1)]
Scratch = Annotated[
    str | None,
    _spark(
        "FOLDER", "Where to keep a working copy, for all machines to reach. By default, beside the output."
    ),
]


@dataclass(frozen=True)
class SparkOptions(Group):
    """The options that say which cluster to use, and how."""

    master: Annotated[
        str | None, _spark("URL", "The cluster. By default, the settings in force, else local mode.")
    ] = None
    conf: Annotated[list[str] | None, _spark("KEY=VALUE", "A setting of Spark's own. Repeatable.")] = None
    spark_log: Annotated[bool, _spark(None, "Show Spark's own log.", "--spark-log")] = False

    def start(self) -> "SparkSession":
        """Start a session with these options."""
        settings = [setting.partition("=") for setting in self.conf or ()]
        for name, equals, _ in settings:
            if not (name and equals):
                misused(f"--conf must be KEY=VALUE, such as spark.executor.memory=8g, not {name!r}")
        from alsoliked.spark.runtime.sessions import session

        given = {"spark.ui.showConsoleProgress": "false"} | {name: value for name, _, value in settings}
        return session(self.master, given, show_log=self.spark_log)


def load_pyspark() -> None:
    """Make sure that PySpark is installed, and silence its warnings."""
    require_pyspark()
    warnings.filterwarnings("ignore", module="pyspark")  # about pandas, which is not used


def scratch_for(spark: "SparkSession", output: str, scratch: str | None) -> str | None:
    """The folder for working copies. On a cluster it defaults to the output's parent, which all can reach."""
    from alsoliked.spark.runtime.hadoop_fs import HadoopPath

    if scratch is not None or str(spark.sparkContext.master).startswith("local"):
        return scratch
    return str(HadoopPath.of(spark, output).path.getParent().toString())


def require_folder_name(output: str) -> None:
    """Refuse an `output` that is named like a file of text."""
    if output.lower().endswith((".csv", ".tsv", ".json", ".jsonl")):
        misused(f"Spark writes a folder of Parquet files, not {output}; give -o a folder's name.")
