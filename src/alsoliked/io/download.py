"""Fetching the MovieLens data sets from GroupLens."""

import os
import shutil
import tempfile
import zipfile
import zlib
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError
from urllib.request import urlopen

from alsoliked.errors import AlsoLikedError, unknown
from alsoliked.progress import log, task

GROUPLENS = "https://files.grouplens.org/datasets/movielens"
DATA_SETS = {
    "ml-latest-small": "about 100,000 ratings, for trying things out",
    "ml-100k": "100,000 ratings, from 1998",
    "ml-1m": "1 million ratings",
    "ml-10m": "10 million ratings",
    "ml-20m": "20 million ratings",
    "ml-25m": "25 million ratings",
    "ml-32m": "32 million ratings, from 2023",
}
TERMS = (
    "MovieLens belongs to GroupLens Research at the University of Minnesota. Its terms of use, in short: "
    "it is for research; commercial use needs their permission; passing it on is restricted; do not imply "
    "that they endorse you; and cite Harper and Konstan 2015, https://doi.org/10.1145/2827872. "
    "The README in the download has the terms that bind you."
)

_RATINGS_FILES = ("ratings.csv", "ratings.dat", "u.data")
_MOST_BYTES = 8 << 30  # packed or unpacked; several times the largest set
_BLOCK = 1 << 18
_TIMEOUT = 30  # seconds of silence


def download(name: str, folder: str | os.PathLike[str] = ".", *, mirror: str = GROUPLENS) -> Path:
    """Fetch and unpack a data set as `folder`/`name`, which appears whole or not at all."""
    if (known := name.strip().lower()) not in DATA_SETS:
        raise unknown("data set", name, DATA_SETS)
    if not mirror.lower().startswith(("https://", "http://")):
        raise AlsoLikedError(f"the mirror must be an https:// or http:// address, not {mirror!r}")
    target, address = Path(folder).expanduser() / known, f"{mirror.rstrip('/')}/{known}.zip"
    log.warning(TERMS)
    try:
        if _holds_ratings(target):
            log.info(f"{target} is already there, and is left as it is.")
            return target
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise AlsoLikedError(f"{target} exists, and holds something else; choose another folder")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{known}-", dir=target.parent) as scratch:
            archive, unpacked = Path(scratch, "archive.zip"), Path(scratch, known)
            _fetch(address, archive)
            _unpack(archive, unpacked, address)
            if not _holds_ratings(unpacked):
                raise AlsoLikedError(f"{address} holds no MovieLens ratings; check the address")
            unpacked.replace(target)
    except OSError as error:
        raise AlsoLikedError(f"cannot write {target}: {error.strerror or error}") from error
    return target


def _holds_ratings(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _RATINGS_FILES)


def _fetch(address: str, archive: Path) -> None:
    try:
        with urlopen(address, timeout=_TIMEOUT) as response, archive.open("wb") as copy:
            with task(f"Downloading {PurePosixPath(address).name}", size := response.length) as advance:
                while block := response.read1(_BLOCK):
                    _check_size(max(size or 0, copy.tell()), address)
                    advance(copy.write(block))
            if size and copy.tell() < size:
                raise OSError(f"the connection closed after {copy.tell():,} of {size:,} bytes")
    except AlsoLikedError:
        raise
    except (OSError, HTTPException, ValueError) as error:
        cause = error if isinstance(error, HTTPError) else getattr(error, "reason", error)
        raise AlsoLikedError(
            f"cannot download {address}: {getattr(cause, 'strerror', None) or cause}; try again, "
            "or fetch the zip in a browser and give it to train as it is"
        ) from error


def _unpack(archive: Path, folder: Path, address: str) -> None:
    """Regular files only, without the one folder that the zips wrap them in."""
    try:
        with zipfile.ZipFile(archive) as packed:
            members = {
                _parts(member.filename, address): member
                for member in packed.infolist()
                if not member.is_dir() and not member.filename.startswith("__MACOSX/")
            }
            is_wrapped = len({parts[0] for parts in members}) == 1 and all(
                len(parts) > 1 for parts in members
            )
            # zipfile never gives more than a member's stated size.
            _check_size(total := sum(member.file_size for member in members.values()), address)
            with task("Unpacking", total) as advance:
                for parts, member in members.items():
                    file = folder.joinpath(*parts[is_wrapped:])
                    file.parent.mkdir(parents=True, exist_ok=True)
                    with packed.open(member) as source, file.open("xb") as copy:
                        shutil.copyfileobj(source, copy, _BLOCK)
                    advance(member.file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise AlsoLikedError(f"{address} is damaged or is not a zip ({error}); try again") from error


def _parts(name: str, address: str) -> tuple[str, ...]:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or not path.parts or ".." in path.parts or ":" in name:
        raise AlsoLikedError(f"{address} would write outside its folder ({name!r}); do not trust this source")
    return path.parts


def _check_size(size: int, address: str) -> None:
    if size > _MOST_BYTES:
        raise AlsoLikedError(f"{address} holds over {_MOST_BYTES >> 30} GiB, so it is not MovieLens")
