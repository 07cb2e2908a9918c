"""Replacing a model file that others may be using or changing, and putting the previous one back."""

import os
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from alsoliked.data.interactions import Interactions
from alsoliked.data.origin.ledger import EventLedger
from alsoliked.data.origin.provenance import Provenance
from alsoliked.data.updates.additions import with_additions_of
from alsoliked.data.updates.merging import with_moved_variants
from alsoliked.data.updates.posted_items import with_posts
from alsoliked.data.updates.relisting import after_rollback
from alsoliked.data.variants import regrouped
from alsoliked.errors import AlsoLikedError, NotReplacedError
from alsoliked.files import is_model_file, previous_model, replacement
from alsoliked.forks import needs_polars_threads
from alsoliked.io.reading.reader import read_without_erased
from alsoliked.lifecycle.erasing import in_step_with, readable_databases
from alsoliked.locks import locked
from alsoliked.model.forgetting import with_erasures
from alsoliked.model.loading import erasures_in, known_files, load
from alsoliked.model.model import Model, load_as_saved
from alsoliked.model.updating import with_data

PathLike = str | os.PathLike[str]

_REFUSED_SHRINKAGE = 5  # `train` refuses to replace a model with one that is this many times smaller


class Destination:
    """The file that `train` writes, and the model that it may hold already."""

    def __init__(self, path: PathLike) -> None:
        self._path = Path(path).expanduser()
        self._size, self._erasures = self._present()

    def read(self, source: Any, *, force: bool, **options: Any) -> Interactions:
        """Read the data for the new model, without the users who have been erased from the present one.

        Unless `force` is set, data that is far smaller than that model's is refused as a broken export.
        """
        data = regrouped(with_posts(read_without_erased(source, self._erasures, **options)))
        if not force and len(data) * _REFUSED_SHRINKAGE <= self._size:
            raise NotReplacedError(
                f"{self._path} holds {self._size:,} interactions, and the new data only {len(data):,}, so it "
                "was left as it is; check the export, or give --force=True to replace the model anyway"
            )
        return data

    def save(self, model: Model) -> None:
        """Lock the file and write the model, without any users who were erased during training."""
        with _locked_if_file(self._path):
            contents = with_erasures(model.contents, self._present()[1])
            (model if contents is model.contents else Model(contents)).save(self._path)

    def _present(self) -> tuple[int, Mapping[int, float]]:
        """The size of the model that the file holds, and the erasures that it or its databases know."""
        size, ledger, provenance = 0, EventLedger(), Provenance()
        with suppress(AlsoLikedError):  # a damaged model may be replaced by anything
            if is_model_file(self._path):
                data = load_as_saved(self._path, mmap=True).data
                size, ledger, provenance = len(data), data.provenance.ledger, data.provenance
        posted = erasures_in(known_files(self._path, provenance))
        return size, ledger.merged(EventLedger(erasures=posted)).erasures


def update_file(model: PathLike, source: Any, output: PathLike, **options: Any) -> tuple[Model, Model]:
    """Load, update and save as one step, so that two at once both count. Gives the old and the new model."""
    with _locked_if_file(output):
        old = load_as_saved(model)
        new = old.update(source, **options)
        new = in_step_with(new, readable_databases(Path(model).expanduser(), new))
        new.save(output)
    return old, new


def _locked_if_file(path: PathLike) -> AbstractContextManager[None]:
    """A device or a pipe needs no lock, and has no folder for one."""
    target = Path(path).expanduser()
    return nullcontext() if target.exists() and not target.is_file() else locked(target)


def replace_keeping_previous(path: Path, model: Model) -> None:
    """Save the model, and keep the one that it replaces for `rollback`. The caller holds the file's lock."""
    allowed = model.data.provenance.permissions
    with path.open("rb") as present, replacement(previous_model(path), allowed, like=path) as copy:
        shutil.copyfileobj(present, copy)
    model.save(path)


@needs_polars_threads
def rollback(model: PathLike) -> Model:
    """Put back the model that `retrain` last replaced, and return it. Doing so again undoes that.

    It gets what `update` has added from files since, and the posted events that it has not learnt count as
    pending again. Users who were erased since stay erased.

    Args:
        model: The model file.
    """
    path = Path(model).expanduser()
    if not previous_model(path).exists():
        raise AlsoLikedError(f"there is no {previous_model(path)} to put back; only `retrain` keeps one")
    with locked(path):
        restored = load(previous_model(path))
        try:
            present = load(path, mmap=True).data
        except AlsoLikedError:  # a damaged model is not worth keeping
            restored.save(path)
            return restored
        if present.catalogue and restored.data.grouping is None:  # it has learnt each variant by itself
            present = replace(present, catalogue=present.catalogue.grouped(None))
        contents = with_erasures(restored.contents, present.provenance.ledger.erasures)
        data = (
            with_additions_of(present, contents.data)
            if present.feedback == restored.data.feedback
            else contents.data
        )
        data = replace(data, provenance=data.provenance.followed_by(present.provenance))
        data = with_posts(replace(data, listing=after_rollback(data, present)), present.listing.posts)
        restored = Model(with_data(contents, with_moved_variants(data)))
        replace_keeping_previous(path, restored)
    return restored
