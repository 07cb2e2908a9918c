import os
import pickle
import struct
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.model.file import container
from tests.reference.tables import catalogue, tastes


@pytest.fixture(scope="module")
def model():
    return al.fit(tastes(), "item-knn", items=catalogue())


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "films.model")
    return tmp_path / "films.model"


def refusal(path, content=None):
    path = path if content is None else path.with_suffix(".bad")
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(al.AlsoLikedError) as caught:
        al.load(path)
    assert path.name in str(caught.value) and "\n" not in str(caught.value)
    return str(caught.value)


@given(st.floats(0, 1, exclude_max=True))
def test_a_truncated_file(saved, share):
    content = saved.read_bytes()
    assert "truncated" in refusal(saved, content[: 1 + int(share**4 * (len(content) - 1))])


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_a_flipped_bit(saved, share, bit):
    content = bytearray(saved.read_bytes())
    content[12 + int(share**4 * (len(content) - 12))] ^= 1 << bit
    assert "checksum" in refusal(saved, content)


def test_a_flipped_bit_in_any_piece_of_a_large_file(tmp_path):
    container.write(
        tmp_path / "large", {}, {"a": np.zeros(5_000_000, np.float32), "b": np.zeros(3, np.int64)}
    )
    assert container.read(tmp_path / "large", False)[1]["b"].shape == (3,)
    for place in (9_000_000, -5, -1):
        content = bytearray((tmp_path / "large").read_bytes())
        content[place] ^= 1
        assert "checksum" in refusal(tmp_path / "large", content)


def test_foreign_files(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    assert "not an alsoliked model" in refusal(saved, pickle.dumps(Trap()))
    assert not (tmp_path / "ran").exists()
    assert "empty" in refusal(saved, b"")
    assert "did you mean" in refusal(tmp_path / "flims.model")


def test_a_newer_file(saved):
    content = bytearray(saved.read_bytes())
    content[12:16] = struct.pack("<I", container.FORMAT + 1)
    content[32:36] = struct.pack("<I", zlib.crc32(content[:32]))
    assert "newer" in refusal(saved, content)


@pytest.mark.parametrize("name", ["data/indices", "data/indptr", "state/indices", "state/indptr"])
def test_arrays_that_would_send_a_kernel_out_of_bounds(saved, name):
    header, arrays = container.read(saved, False)
    arrays[name][1] = 10**6
    container.write(saved, header, arrays)
    assert "do not fit together" in refusal(saved)


@pytest.mark.parametrize("name", ["log/items", "log/users", "log/kinds"])
def test_events_that_would_send_a_kernel_out_of_bounds(tmp_path, name):
    rows = {"user": [1, 1, 2], "item": [1, 2, 1], "event": ["view", "buy", "buy"]}
    al.fit(rows, "popular").save(path := tmp_path / "shop.model")
    header, arrays = container.read(path, False)
    arrays[name][1] = 1000
    container.write(path, header, arrays)
    assert "do not fit together" in refusal(path)


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8", "i1", "i4", "u2", "u8", "?", "c8", "M8[s]", "U3"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_what_save_writes_load_reads(model, tmp_path, dtype, shape):
    array = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape).T
    al.Model(replace(model.contents, state=model.contents.state | {"own": array})).save(tmp_path / "m.model")
    found = al.load(tmp_path / "m.model").contents.state["own"]
    assert (found.shape, found.dtype.name, found.tolist()) == (array.shape, array.dtype.name, array.tolist())


def test_what_load_could_not_read_is_not_saved(model, tmp_path):
    strange = al.Model(replace(model.contents, state=model.contents.state | {"own": np.array([{}])}))
    with pytest.raises(al.AlsoLikedError, match="cannot save 'state/own', an array of type object"):
        strange.save(tmp_path / "m.model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("change", [{"name": "from-the-future"}, {"parameters": {"sharpness": 3}}])
def test_a_file_that_needs_what_is_not_installed_is_not_called_damaged(saved, change):
    header, arrays = container.read(saved, False)
    header["values"]["model"]["algorithm"] |= change
    container.write(saved, header, arrays)
    message = refusal(saved)
    assert "damaged" not in message and ("from-the-future" in message or "sharpness" in message)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
@pytest.mark.parametrize(
    ("mishap", "code"),
    [
        ("os.fsync = lambda _: os.kill(os.getpid(), 9)", -9),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))", 1),
    ],
    ids=["killed", "disk full"],
)
def test_a_mishap_while_saving_leaves_the_old_file(saved, mishap, code):
    before = saved.read_bytes()
    program = f"import os, resource, sys, alsoliked as al; m = al.load(sys.argv[1]); m.engine.stats; {mishap}"
    program += "; m.save(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", program, saved], capture_output=True, text=True)
    assert (result.returncode, saved.read_bytes()) == (code, before)
    assert code < 0 or ("cannot write" in result.stderr and list(saved.parent.iterdir()) == [saved])


def test_files_of_each_released_format_still_open():
    """Each was written once, by the release that introduced its format, from made-up data."""
    for path in (stored := sorted(Path(__file__).parent.glob("formats/*.bin"))):
        expected = path.with_suffix(".txt").read_text().split()
        loaded = al.load(path)
        assert [str(record.item) for record in loaded.recommend(1, 5)] == expected[:5]
        assert loaded.predict(1, 2) == pytest.approx(float(expected[5]), abs=1e-4)
        assert len(loaded.update([(1, 2, 5)]).data) >= len(loaded.data)
    assert len(stored) == container.FORMAT
