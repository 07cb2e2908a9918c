"""Fetching the MovieLens data sets from GroupLens."""

import os
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from alsoliked.errors import AlsoLikedError, unknown
from alsoliked.progress import log, task

GROUPLENS = "https://files.grouplens.org/datasets/movielens"


class DataSet(NamedTuple):
    """One of the MovieLens data sets that `download` can fetch."""

    description: str
    md5: str | None
    """The checksum that GroupLens publishes. None for the "latest" set, which they keep replacing."""


DATA_SETS = {
    "ml-latest-small": DataSet("about 100,000 ratings, for trying things out", None),
    "ml-100k": DataSet("100,000 ratings, from 1998", "0e33842e24a9c977be4e0107933c0723"),
    "ml-1m": DataSet("1 million ratings", "c4d9eecfca2ab87c1945afe126590906"),
    "ml-10m": DataSet("10 million ratings", "ce571fd55effeba0271552578f2648bd"),
    "ml-20m": DataSet("20 million ratings", "cd245b17a1ae2cc31bb14903e1204af3"),
    "ml-25m": DataSet("25 million ratings", "6b51fb2759a8657d3bfcbfc42b592ada"),
    "ml-32m": DataSet("32 million ratings, from 2023", "d472be332d4daa821edc399621853b57"),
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
    """Fetch and unpack a data set as `folder`/`name`, which appears whole or not at all.

    Args:
        name: One of `DATA_SETS`.
        folder: Where to make the set's own folder.
        mirror: The address under which `name`.zip lies. Its file must have GroupLens's checksum.
    """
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
            _unpack(_fetch_zip(address, DATA_SETS[known].md5, scratch), address).replace(target)
    except OSError as error:
        raise AlsoLikedError(f"cannot write {target}: {error.strerror or error}") from error
    return target


def _holds_ratings(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _RATINGS_FILES)


class _Progress(ExitStack):
    """The progress bar that pooch expects, shown as one of our tasks."""

    total = 0

    def __init__(self, address: str) -> None:
        super().__init__()
        self._address, self._received = address, 0

    def update(self, size: int) -> None:
        if not self._received:
            self._advance = self.enter_context(task("Downloading", self.total or None))
        self._received += size
        _check_size(max(self.total, self._received), self._address)
        self._advance(size)

    def reset(self) -> None:
        """Stop counting. pooch calls this when the download ends, and then reports the whole size again."""
        self._received, self._advance = 1, lambda _size: None


def _fetch_zip(address: str, md5: str | None, folder: str) -> Path:
    """Download `address` into `folder`, check it against `md5`, and return the path of the zip."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        with _Progress(address) as bar:
            downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=_BLOCK, timeout=_TIMEOUT)
            return Path(
                pooch.retrieve(address, md5 and f"md5:{md5}", "set.zip", folder, downloader=downloader)
            )
    except AlsoLikedError:
        raise
    except OSError as error:  # the errors of `requests` among them
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        raise AlsoLikedError(
            f"cannot download {address}: {getattr(cause, 'strerror', None) or cause}; try again, "
            "or fetch the zip in a browser and give it to train as it is"
        ) from error
    except ValueError as error:
        raise AlsoLikedError(
            f"{address} does not have the checksum that GroupLens publishes ({md5}), so it was damaged or "
            "changed on its way; try again, or from another network"
        ) from error


def _unpack(archive: Path, address: str) -> Path:
    """Unpack beside the archive, and give the folder that holds the ratings."""
    folder = archive.with_name("unpacked")
    try:
        with zipfile.ZipFile(archive) as packed, task("Unpacking"):
            _check_size(sum(member.file_size for member in packed.infolist()), address)
            packed.extractall(folder)  # which keeps every name inside the folder, and makes no links
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise AlsoLikedError(f"{address} is damaged or is not a zip ({error}); try again") from error
    if (found := next(filter(_holds_ratings, [folder, *folder.glob("*")]), None)) is None:
        raise AlsoLikedError(f"{address} holds no MovieLens ratings; check the address")
    return found


def _check_size(size: int, address: str) -> None:
    if size > _MOST_BYTES:
        raise AlsoLikedError(f"{address} holds over {_MOST_BYTES >> 30} GiB, so it is not MovieLens")
