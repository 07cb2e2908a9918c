"""A model folder. Like a model file, it holds no code.

model.json    the format, and how the users are cut into blocks
items.model   an ordinary model file that holds no users
users/        Parquet, a block to a row: each a zip of NumPy arrays, with their checksums
"""

import io
import json
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from alsoliked import __version__
from alsoliked.algorithms.algorithm import check_state
from alsoliked.data.event_table import EventTable
from alsoliked.data.events import Events
from alsoliked.data.ids import Ids, Positions, no_ids, normalise
from alsoliked.data.interactions import Feedback, Interactions
from alsoliked.data.item_side import ItemSide
from alsoliked.data.rows import Rows
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.sparse import Sparse
from alsoliked.model.file.container import damaged
from alsoliked.model.file.data_sections import check_log
from alsoliked.model.file.sections import as_parquet
from alsoliked.model.model import Model, load_as_saved
from alsoliked.progress import task
from alsoliked.spark.input.blocks import Block, BlockSize
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.runtime.cluster import Cluster, write_blobs
from alsoliked.spark.runtime.dataframes import frame_of_blobs, values_of_frame
from alsoliked.spark.runtime.hadoop_fs import HadoopPath, replacing

FORMAT = 3
"""In place of a log, a block of format 2 may have its events, and one of format 1 has neither."""
_EVENTS, _LOG = "events/", "log/"
_LOG_IDS = ("users", "kinds", "baskets")
_ID_TYPES = {str(kind): kind for kind in (pl.Int64, pl.UInt64, pl.String)}


def write_folder(model: Model, dataset: Dataset, target: HadoopPath, inputs: Iterable[HadoopPath]) -> None:
    """Write the item side `model` and the users of `dataset` to `target`, which may not hold `inputs`."""
    with replacing(target, "model", inputs) as folder, task("Saving"):
        files = write_blobs(
            frame_of_blobs(dataset.cluster.spark, dataset.blocks.map(packed)), folder / "users"
        )
        with (folder / "items.model").uploaded() as path:
            model.save(path)
        manifest = {
            "format": FORMAT,
            "written_by": __version__,
            "algorithm": model.spec,
            "user_type": str(dataset.user_type),
            "bounds": {"type": str(dataset.bounds.dtype), "ids": dataset.bounds.to_list()},
            "blocks": [size._asdict() for size in dataset.block_sizes],
            "guest_items": dataset.data.absent_guest_items.spellings(),
            "has_all_rows": dataset.has_all_rows,
            "files": files,
        }
        (folder / "model.json").write(json.dumps(manifest, indent=1).encode())


def read_folder(cluster: Cluster, folder: HadoopPath) -> tuple[Model, Dataset]:
    """The item side of the model in `folder`, and its users as a lazy dataset on `cluster`."""
    if not folder.exists():
        raise AlsoLikedError(f"cannot read {folder.name}: there is no such file or folder")
    if not folder.is_folder():
        raise AlsoLikedError(
            f"{folder.name} is a file, not a model folder; a model file needs a table of histories too"
        )
    if not (folder / "model.json").exists():
        raise AlsoLikedError(
            f"{folder.name} is not a model folder; make one with: alsoliked spark train FILE -o FOLDER"
        )
    try:
        manifest = json.loads((folder / "model.json").head(1 << 28))
        if manifest["format"] > FORMAT:
            raise AlsoLikedError(
                f"{folder.name} has format {manifest['format']}, which is newer than this release's "
                f"{FORMAT}; upgrade alsoliked"
            )
        return _opened(cluster, folder, manifest)
    except (LookupError, TypeError, ValueError) as error:
        if isinstance(error, AlsoLikedError):
            raise
        raise damaged(folder.name, "its model.json cannot be read") from error


def _opened(cluster: Cluster, folder: HadoopPath, manifest: dict[str, Any]) -> tuple[Model, Dataset]:
    users = folder / "users"
    present = users.entries() if users.exists() else {}
    if {name: size for name, size in present.items() if name[0] not in "._"} != manifest["files"]:
        raise damaged(folder.name, "files of its users are missing, added or cut short")
    with (folder / "items.model").downloaded() as path:
        saved = load_as_saved(path).contents
    if not isinstance(data := saved.data, ItemSide):
        raise damaged(folder.name, "its items.model has been replaced by another model")
    guest_items = Ids(normalise(pl.Series(manifest.get("guest_items", []), dtype=pl.String)))
    data = replace(data, absent_guest_items=guest_items)
    decode = partial(unpacked, folder.name, data.n_items, data.feedback, data.ordered)
    blocks = values_of_frame(cluster.read(users), decode)
    block_sizes = [BlockSize(**each) for each in manifest["blocks"]]
    bounds = pl.Series(manifest["bounds"]["ids"], dtype=_ID_TYPES[manifest["bounds"]["type"]])
    user_type = _ID_TYPES[manifest["user_type"]]
    has_all_rows = manifest.get("has_all_rows", False)
    dataset = Dataset(cluster, blocks, block_sizes, bounds, user_type, data, saved.baseline, has_all_rows)
    return Model(replace(saved, data=data)), dataset


def packed(block: Block) -> bytes:
    """`block` as the bytes of a zip of NumPy arrays."""
    data, content = block.data, io.BytesIO()
    arrays: dict[str, Any] = {
        name: getattr(data, name) for name in ("indptr", "indices", "values", "times", "repeats")
    }
    arrays |= {"place": np.array([block.number, block.first]), "vectors": block.vectors}
    ids = {"users": block.users}
    if data.log is not None:
        arrays |= {_LOG + name: array for name, array in data.log.rows.arrays().items()}
        ids |= {f"ids/{name}": getattr(data.log, name).values for name in _LOG_IDS}
        ids["ids/items"] = block.other_items
    arrays |= {name: as_parquet(values.to_frame()) for name, values in ids.items()}
    np.savez(content, **{name: array for name, array in arrays.items() if array is not None})
    return content.getvalue()


def unpacked(folder: str, n_items: int, feedback: Feedback, ordered: bool, content: bytes) -> Block:
    """The block whose bytes are `content`, of a model with these settings. `folder` is named in errors."""
    try:
        return _checked(content, n_items, feedback, ordered)
    except (
        zipfile.BadZipFile,
        LookupError,
        TypeError,
        ValueError,
        EOFError,
        pl.exceptions.PolarsError,
    ) as error:
        raise damaged(folder, "a block of its users cannot be read") from error


def _checked(content: bytes, n_items: int, feedback: Feedback, ordered: bool) -> Block:
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        arrays = dict(stored)

    def ids(name: str) -> pl.Series:
        return pl.read_parquet(arrays[name].tobytes()).to_series()

    def section(prefix: str) -> dict[str, Any]:
        return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}

    table = Sparse.of(arrays["indptr"], arrays["indices"], arrays["values"], n_items)
    users, items = Ids(ids("users")), Positions(n_items)
    times, repeats, vectors = (arrays.get(name) for name in ("times", "repeats", "vectors"))
    check_state(
        table.is_sound() and table.n_rows == len(users) and (vectors is None or len(vectors) == len(users))
    )
    check_state(all(array is None or array.shape == table.values.shape for array in (times, repeats)))
    log, others = None, no_ids().values
    if rows := section(_LOG):
        others, own_ids = ids("ids/items"), {name: Ids(ids(f"ids/{name}")) for name in _LOG_IDS}
        log = EventTable(
            items=Positions(n_items + len(others)), rows=Rows(**rows), ordered=ordered, **own_ids
        )
    elif in_order := section(_EVENTS):
        events = Events(**in_order)
        baskets = Positions(0 if events.baskets is None else events.baskets.max(initial=-1) + 1)
        log = EventTable(users, items, events.to_rows(), baskets=baskets, ordered=ordered)
    data = Interactions(users, items, *table[:3], feedback, times=times, repeats=repeats, log=log)
    if log is not None:
        check_log(log, data)
    number, first = arrays["place"].tolist()
    return Block(number, first, data, others, vectors)
