"""A damaged cache of compiled code costs a compilation, and nothing else."""

import runpy

import numba
import pytest

KERNEL = """
from alsoliked.kernels.runtime.jit import kernel

@kernel
def doubled(number):
    return 2 * number
"""


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file_is_compiled_again_and_replaced(tmp_path, monkeypatch, suffix, kept):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (tmp_path / "loops.py").write_text(KERNEL)

    def cache_hits():
        doubled = runpy.run_path(str(tmp_path / "loops.py"), run_name="__main__")["doubled"]
        assert doubled(21) == 42
        return sum(doubled.stats.cache_hits.values())

    assert [cache_hits(), cache_hits()] == [0, 1]
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * kept)])
    assert [cache_hits(), cache_hits()] == [0, 1]
