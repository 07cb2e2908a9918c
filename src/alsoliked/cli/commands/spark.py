"""`spark train`, `spark recommend` and `spark export`: the same jobs on a cluster."""

from typing import Annotated

import typer

from alsoliked.cli.commands.spark_shelves import due, together, trending
from alsoliked.cli.commands.train import TrainingSplit
from alsoliked.cli.declaring import add_command, misused, new_app
from alsoliked.cli.display.model_card import show_choice
from alsoliked.cli.model_queries import with_chosen_filters
from alsoliked.cli.options import Count, FilterOptions, ListFilters, ModelOutput, Seed
from alsoliked.cli.output_checks import check_output
from alsoliked.cli.spark_options import (
    Blocks,
    Scratch,
    SparkOptions,
    TableOptions,
    load_pyspark,
    require_folder_name,
    scratch_for,
)
from alsoliked.io.options import flag
from alsoliked.progress import log

app = new_app(
    """Train and recommend on Apache Spark, for data that outgrows one machine.

    Examples:
        alsoliked spark train events.parquet -o model_dir
        alsoliked spark recommend model_dir --all -n 10 -o lists_dir
        alsoliked spark export model_dir -o items.model
    """
)


def train(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...", help="CSV or Parquet: files, folders or globs that Spark can read."
        ),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FOLDER", help="The model folder to write.")
    ],
    reading: TableOptions,
    filters: FilterOptions,
    cluster: SparkOptions,
    algorithm: Annotated[
        str,
        typer.Option(
            "--algorithm",
            "-a",
            metavar="SPEC",
            help="name, or name:param=value,... of an algorithm that runs on Spark, such as item-knn or als.",
        ),
    ] = "auto",
    split: TrainingSplit = None,
    seed: Seed = None,
    blocks: Blocks = None,
    scratch: Scratch = None,
) -> None:
    """Fit a model to tables of ratings, plays or purchases.

    By default, the method is chosen on a sample of the users, and then fitted to all of them.
    An earlier model folder of the same name is replaced only once the new one is whole.

    Examples:
        alsoliked spark train ratings.csv --items movies.csv -o model_dir
        alsoliked spark train hdfs:///events -a ials:factors=128 --master yarn -o hdfs:///models/ials
    """
    load_pyspark()
    from alsoliked.spark.input.sources import input_paths
    from alsoliked.spark.runtime.failures import one_line_errors
    from alsoliked.spark.runtime.hadoop_fs import HadoopPath, check_replaceable
    from alsoliked.spark.training.fitting import fit, split_options, supported

    # Whatever can be refused without Spark, which is slow to start.
    chosen, options = supported(algorithm, seed, split), reading.given() | filters.given()
    split_options(options)
    spark = cluster.start()
    with one_line_errors():
        check_replaceable(HadoopPath.of(spark, output), "model", input_paths(spark, files))
        with fit(
            files, chosen, blocks=blocks, scratch=scratch_for(spark, output, scratch), **options
        ) as model:
            model.save(output)
    if model.notes:
        show_choice(model.item_side)
    log.info(f"Saved {output}: {model.spec}. It holds users' histories: guard it as you guard the data.")


def recommend(
    model_path: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A model folder; with histories, also an ordinary model file."),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FOLDER", help="The folder of Parquet files to write.")
    ],
    reading: TableOptions,
    filters: ListFilters,
    cluster: SparkOptions,
    tables: Annotated[
        list[str] | None,
        typer.Argument(metavar="[HISTORIES]...", help="CSV or Parquet: a list for each user in them."),
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="A list for each user of a model folder.")] = False,
    n: Count = 10,
    blocks: Blocks = None,
    scratch: Scratch = None,
) -> None:
    """Write a list for each user of a model folder, or of a table of histories.

    An earlier folder of lists of the same name is replaced only once the new one is whole.

    Examples:
        alsoliked spark recommend model_dir --all -n 10 -o lists_dir
        alsoliked spark recommend movies.model ratings.csv -o lists_dir
    """
    if not (tables or everyone):
        misused("Give --all for the users of a model folder, or tables of histories after the model.")
    if not tables and (unused := [*reading.given(), *["blocks"] * (blocks is not None)]):
        misused(f"{flag(unused[0])} is for tables of histories, and none is given.")
    require_folder_name(output)
    load_pyspark()
    from alsoliked.spark import scoring
    from alsoliked.spark.model import load
    from alsoliked.spark.runtime.cluster import Cluster
    from alsoliked.spark.runtime.failures import one_line_errors
    from alsoliked.spark.runtime.hadoop_fs import HadoopPath, check_replaceable

    spark = cluster.start()
    with one_line_errors():
        check_replaceable(HadoopPath.of(spark, output), "lists", [HadoopPath.of(spark, model_path)])
        if tables:
            model = with_chosen_filters(scoring.open_model(Cluster(spark), model_path)[0], filters)
            options = reading.given() | filters.given() | {"scratch": scratch_for(spark, output, scratch)}
            scoring.recommend(model, tables, n, output=output, blocks=blocks, **options)
        else:
            with load(model_path, spark) as fitted:
                defaults = with_chosen_filters(fitted.item_side, filters).filters
                fitted.with_filters(defaults).recommend_all(n, output=output, **filters.given())
    log.info(f"Wrote {output}")


def export(
    folder: Annotated[
        str, typer.Argument(metavar="FOLDER", help="A model folder, as written by spark train.")
    ],
    output: ModelOutput,
    cluster: SparkOptions,
) -> None:
    """Write a model folder's item side as an ordinary model file.

    It holds no users, and answers for histories: recommend --like, similar and serve all take it.

    Examples:
        alsoliked spark export model_dir -o items.model
    """
    check_output(output, is_model=True)
    load_pyspark()
    from alsoliked.spark.model import load

    load(folder, cluster.start()).export(output)
    log.info(f"Saved {output}. It holds no users; ask it with recommend --like.")


for _command in (train, recommend, together, trending, due, export):
    add_command(app, _command, threads=False)
