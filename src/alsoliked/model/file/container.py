"""The bytes of a model file: a JSON header and named arrays, checksummed. No code is ever stored or run.

preamble   magic, format version, the file's size, the header's size, a CRC-32 of those
header     JSON; "arrays" gives each one's dtype, shape and offset from the first
arrays     little-endian, each on a 64-byte boundary, so that they can be used where they lie
checksum   a CRC-32 of the CRC-32s of each 8 MiB of header and arrays, which threads can check at once
"""

import json
import math
import mmap
import os
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from alsoliked.errors import AlsoLikedError, closest
from alsoliked.files import MODEL_MARK, atomic_write, is_spark_model
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import even_ranges, run
from alsoliked.machine import require_memory
from alsoliked.permissions import UNRESTRICTED, Permissions
from alsoliked.progress import task

FORMAT = 3
_PREAMBLE = struct.Struct("<12sIQQ")
_CRC = struct.Struct("<I")
_HEADER_AT = _PREAMBLE.size + _CRC.size
_ALIGN, _PIECE = 64, 8 << 20
_PLAIN_KINDS = "biufcmMSU"  # NumPy's letters for booleans, numbers, times and text of a fixed width


def write(
    path: str | os.PathLike[str],
    header: dict[str, Any],
    arrays: dict[str, Array],
    permissions: Permissions = UNRESTRICTED,
) -> None:
    """Write `header`, which is plain JSON, and `arrays` to `path`, atomically and within `permissions`."""
    for name, array in arrays.items():
        if array.dtype.kind not in _PLAIN_KINDS:
            raise AlsoLikedError(
                f"cannot save {name!r}, an array of type {array.dtype}; a model holds only arrays of "
                "numbers, booleans, times or text"
            )
    arrays = {name: np.asarray(a, a.dtype.newbyteorder("<"), order="C") for name, a in arrays.items()}
    index, size = {}, 0
    for name, array in arrays.items():
        index[name] = {"dtype": array.dtype.str, "shape": array.shape, "offset": size}
        size += array.nbytes + -array.nbytes % _ALIGN
    text = json.dumps(header | {"arrays": index}, allow_nan=False).encode()
    text += b" " * (-(_HEADER_AT + len(text)) % _ALIGN)
    preamble = _PREAMBLE.pack(MODEL_MARK, FORMAT, _HEADER_AT + len(text) + size + _CRC.size, len(text))
    parts = [np.frombuffer(text, np.uint8)]
    for array in arrays.values():
        parts += [array.reshape(-1).view(np.uint8), np.zeros(-array.nbytes % _ALIGN, np.uint8)]
    with atomic_write(path, permissions, is_model=True) as stream, task("Saving", size) as advance:
        stream.write(preamble + _CRC.pack(zlib.crc32(preamble)))
        for part in parts:
            for start, stop in even_ranges(len(part), _PIECE):
                stream.write(part[start:stop].data)
                advance(stop - start)
        stream.write(_checksum(parts))


def read(path: str | os.PathLike[str], memory_map: bool) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header of the file `path`, with "format" and "checksum" added, and its arrays, perhaps mapped."""
    file = Path(path).expanduser()
    if is_spark_model(file):
        raise AlsoLikedError(
            f"{path} is a Spark model; use `alsoliked spark recommend`, or `spark export` it first"
        )
    try:
        with file.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            version, header_size = _checked_preamble(path, stream.read(_HEADER_AT), size)
            if memory_map and os.name != "nt":  # Windows lets nobody replace a file that is mapped
                content = np.frombuffer(mmap.mmap(stream.fileno(), size, access=mmap.ACCESS_COPY), np.uint8)
            else:
                require_memory(size, f"loading {path}", "load it with mmap=True")
                content = np.empty(size + _ALIGN, np.uint8)
                content = content[-content.ctypes.data % _ALIGN :][:size]
                stream.seek(0)
                stream.readinto(content.data)
    except OSError as error:
        others = (
            [str(each) for each in file.parent.glob("*.model")]
            if isinstance(error, FileNotFoundError)
            else []
        )
        hint = (
            f"; did you mean {' or '.join(near)}?" if (near := closest(str(file), others, cutoff=0.4)) else ""
        )
        raise AlsoLikedError(f"cannot read {path}: {error.strerror or error}{hint}") from error
    body = content[_HEADER_AT : -_CRC.size]
    if (checksum := _checksum([body])) != content[-_CRC.size :].tobytes():
        raise damaged(path, "its checksum does not match")
    header = json.loads(body[:header_size].tobytes()) | {"format": version, "checksum": checksum.hex()}
    return header, {name: _array(body[header_size:], **entry) for name, entry in header.pop("arrays").items()}


def damaged(path: object, why: object) -> AlsoLikedError:
    return AlsoLikedError(f"{path} is damaged: {why}; copy it again, or train a new model")


def _checked_preamble(path: object, start: bytes, actual_size: int) -> tuple[int, int]:
    """Check the first bytes of a file, and return its format version and the size of its header."""
    if not start or not MODEL_MARK.startswith(start[: len(MODEL_MARK)]):
        what = "not an alsoliked model file" if start else "empty, not a model file"
        raise AlsoLikedError(f"{path} is {what}; make one with: alsoliked train FILE -o MODEL")
    if len(start) < _HEADER_AT:
        raise damaged(path, "it is truncated")
    if _CRC.pack(zlib.crc32(start[: _PREAMBLE.size])) != start[_PREAMBLE.size :]:
        raise damaged(path, "its checksum does not match")
    _, version, size, header_size = _PREAMBLE.unpack_from(start)
    if version > FORMAT:
        raise AlsoLikedError(
            f"{path} has format {version}, which is newer than this release's {FORMAT}; upgrade alsoliked"
        )
    if actual_size != size:
        how = "is truncated" if actual_size < size else "has been added to"
        raise damaged(path, f"it {how} ({actual_size:,} bytes in place of {size:,})")
    return version, header_size


def _checksum(parts: list[Array]) -> bytes:
    """Compute the checksum of the concatenated `parts`, without copying them."""
    offsets = np.cumsum([0, *map(len, parts)]).tolist()
    sums = np.zeros(-(-offsets[-1] // _PIECE), "<u4")

    def job(start: int, stop: int) -> None:
        crc = 0
        for part, offset in zip(parts, offsets, strict=False):
            crc = zlib.crc32(part[max(start - offset, 0) : max(stop - offset, 0)].data, crc)
        sums[start // _PIECE] = crc

    run(job, even_ranges(offsets[-1], _PIECE))
    return _CRC.pack(zlib.crc32(sums.tobytes()))


def _array(content: Array, dtype: str, shape: list[int], offset: int) -> Array:
    if np.dtype(dtype).kind not in _PLAIN_KINDS:
        raise ValueError(f"it holds an array of type {dtype}")
    return np.frombuffer(content, dtype, math.prod(shape), offset).reshape(shape)
