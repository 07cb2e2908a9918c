"""`train` and `update`: from interactions to a model file."""

from typing import TYPE_CHECKING

from alsoliked.cli.card import show_choice
from alsoliked.cli.guards import check_output
from alsoliked.cli.options import (
    Files,
    FilterOptions,
    InputOptions,
    ModelFile,
    ModelOutput,
    MoreFiles,
    Seed,
    Spec,
)
from alsoliked.progress import log

if TYPE_CHECKING:
    from alsoliked.model.model import Model


def train(
    files: Files,
    output: ModelOutput,
    reading: InputOptions,
    filters: FilterOptions,
    algorithm: Spec = "auto",
    seed: Seed = None,
) -> None:
    """Fit a model to a file of ratings, plays or purchases.

    By default it tries several methods on held-out data and keeps the best. The filters count in that
    choice, and stay in the model as its defaults.

    Examples:
        alsoliked train ratings.csv --items movies.csv -o movies.model
        alsoliked train ratings.csv -a item-knn:similarity=pearson,k=50 -o knn.model
        alsoliked train ratings.csv --min-ratings 11 --active-within 1y -o recent.model
    """
    check_output(output, files, reading.items, reading.users, filters.files, is_model=True)
    from alsoliked.api import fit

    model = fit(files, algorithm, seed=seed, **reading.given(), **filters.given())
    _save(model, output)
    show_choice(model)


def update(
    model_file: ModelFile, output: ModelOutput, reading: InputOptions, files: MoreFiles = None
) -> None:
    """Add new interactions, users or catalogue rows to a model, without a refit.

    The output may be the model itself: it is replaced only once the new one is whole.

    Examples:
        alsoliked update movies.model ratings.csv -o movies.model
        alsoliked update movies.model --items movies.csv -o movies.model
    """
    check_output(output, files, reading.items, reading.users, is_model=True)
    from alsoliked.model.model import load

    old = load(model_file)
    new = old.update(files or None, **reading.given())
    sizes = [(len(data), data.n_users, data.n_items) for data in (old.data, new.data)]
    changes = [
        f"{after:,} {name} ({after - before:+,})"
        for name, before, after in zip(("interactions", "users", "items"), *sizes, strict=True)
    ]
    log.info(f"The model now has {', '.join(changes)}")
    if new.data.n_items > old.data.n_items:
        log.info("New items count as seen at once; train again for the model to learn what they are like.")
    _save(new, output)


def _save(model: "Model", path: str) -> None:
    model.save(path)
    log.info(f"Saved {path}. It holds users' histories: guard it as you guard the data.")
