"""Inputs past the limits are refused before they use the memory that they ask for."""

import gzip
import subprocess
import sys
import zipfile

import pytest
import xlsxwriter

from alsoliked.io.limits import MAX_CELL, MAX_COLUMNS

UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from alsoliked import AlsoLikedError, read
for path in sys.argv[1:]:
    try:
        print(read(path))
    except AlsoLikedError as error:
        print(error)
"""


def bomb(start, filler):
    """8 GB of `filler`, as a gzip file of many members."""
    return gzip.compress(start) + gzip.compress(filler * ((8 << 20) // len(filler))) * 1000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_refusals_under_a_memory_cap(saved, tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "corner.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["user", "item"])
        sheet.write(1_000_000, 16_000, 1)
    with zipfile.ZipFile(tmp_path / "large.zip", "w") as archive:
        archive.writestr("ratings.csv", "1,2\n")
        archive.filelist[0].file_size = 1 << 40
    expected = {
        saved(bomb(b"user,item\n", b"1,2\n")): "unpacks to more than",
        saved(bomb(b"user,item\n1,2\n", b"\n")): "unpacks to more than",
        saved(bomb(b'[{"user":', b" ")): "save it as JSON Lines",
        saved(gzip.compress(b"user,item\n") + gzip.compress(b"1,2\n" * 2_000_000) * 50): "or so rows",
        saved(b"user,item\n1,2\n1," + b"x" * (40 << 20)): "line 3: longer than the limit",
        saved("user,item" + ",x" * MAX_COLUMNS + "\n1,2\n"): "the limit is 50,000",
        saved(f"user,item\n1,{'x' * (MAX_CELL + 1)}\n"): "limit of 10,000 characters",
        saved("user,item" + ",x" * 2000 + "\n" + "1,2\n" * 100_000): "1 implicit interactions",
        tmp_path / "corner.xlsx": "save the sheet as CSV",
        tmp_path / "large.zip": "unpacks to more than",
    }
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")  # each thread's stack counts against the cap
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *expected], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    for words, line in zip(expected.values(), done.stdout.splitlines(), strict=True):
        assert words in line
