"""A model folder. Like a model file, it holds no code.

model.json    the format, and how the users are cut into blocks
items.model   an ordinary model file that holds no users
users/        Parquet, a block to a row: each a zip of NumPy arrays, with their checksums
"""

import io
import json
import zipfile
from collections.abc import Iterable
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from alsoliked import __version__
from alsoliked.algorithms.algorithm import check_state
from alsoliked.data.events import Events
from alsoliked.data.item_side import ItemSide
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.sparse import Sparse
from alsoliked.model.file.container import damaged
from alsoliked.model.model import Model, load_as_saved
from alsoliked.progress import task
from alsoliked.spark.input.blocks import Block, BlockSize
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.runtime.cluster import Cluster, write_blobs
from alsoliked.spark.runtime.dataframes import frame_of_blobs, values_of_frame
from alsoliked.spark.runtime.hadoop_fs import HadoopPath, replacing

FORMAT = 2
"""Format 1 has no events in its blocks, and is otherwise the same."""
_EVENTS = "events/"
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
    blocks = values_of_frame(cluster.read(users), partial(unpacked, folder.name, data.n_items))
    block_sizes = [BlockSize(**each) for each in manifest["blocks"]]
    bounds = pl.Series(manifest["bounds"]["ids"], dtype=_ID_TYPES[manifest["bounds"]["type"]])
    user_type = _ID_TYPES[manifest["user_type"]]
    return Model(saved), Dataset(cluster, blocks, block_sizes, bounds, user_type, data, saved.baseline)


def packed(block: Block) -> bytes:
    """`block` as the bytes of a zip of NumPy arrays."""
    users, content = io.BytesIO(), io.BytesIO()
    block.users.to_frame("user").write_parquet(users)
    indptr, indices, values, _ = block.table
    arrays: dict[str, Any] = {"indptr": indptr, "indices": indices, "values": values}
    arrays |= {
        "place": np.array([block.number, block.first]),
        "users": np.frombuffer(users.getvalue(), np.uint8),
    }
    arrays |= {name: getattr(block, name) for name in ("times", "repeats", "vectors")}
    if block.events:
        arrays |= {_EVENTS + each.name: getattr(block.events, each.name) for each in fields(Events)}
    np.savez(content, **{name: array for name, array in arrays.items() if array is not None})
    return content.getvalue()


def unpacked(folder: str, n_items: int, content: bytes) -> Block:
    """The block whose bytes are `content`, checked against `n_items`. `folder` is named in errors."""
    try:
        return _checked(content, n_items)
    except (
        zipfile.BadZipFile,
        LookupError,
        TypeError,
        ValueError,
        EOFError,
        pl.exceptions.PolarsError,
    ) as error:
        raise damaged(folder, "a block of its users cannot be read") from error


def _checked(content: bytes, n_items: int) -> Block:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        table = Sparse.of(arrays["indptr"], arrays["indices"], arrays["values"], n_items)
        users = pl.read_parquet(arrays["users"].tobytes())["user"]
        times, repeats, vectors = (arrays.get(name) for name in ("times", "repeats", "vectors"))
        in_order = {name.removeprefix(_EVENTS): arrays[name] for name in arrays if name.startswith(_EVENTS)}
        number, first = arrays["place"].tolist()
    check_state(
        table.is_sound() and table.n_rows == len(users) and (vectors is None or len(vectors) == len(users))
    )
    check_state(all(array is None or array.shape == table.values.shape for array in (times, repeats)))
    events = Events(**in_order) if in_order else None
    if events is not None:
        check_state(all(len(array) == len(events) for name, array in in_order.items() if name != "indptr"))
        check_state(Sparse.of(events.indptr, events.items, events.values, n_items).is_sound())
        check_state(events.n_rows == len(users))
    return Block(number, first, users, table, times, repeats, events, vectors)
