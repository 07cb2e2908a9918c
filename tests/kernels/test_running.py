import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

import alsoliked as al
from alsoliked.kernels.factorisation.normals import standard_normals
from alsoliked.kernels.runtime.threads import balanced_ranges, even_ranges, run, single_threaded_blas
from alsoliked.kernels.sparse import starts
from tests.hangs import HANG_SECONDS


@given(st.lists(st.integers(0, 10**7), max_size=50))
def test_ranges_cover_each_row_once(work):
    ranges = balanced_ranges(starts(np.array(work, np.int64)))
    assert [row for start, stop in ranges for row in range(start, stop)] == list(range(len(work)))


def test_the_threads_asked_for_work_at_once():
    meeting = threading.Barrier(3, timeout=HANG_SECONDS)
    with al.use_threads(3):
        run(lambda *_: meeting.wait(), even_ranges(3, 1))
    assert not meeting.broken


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_a_failure_stops_the_rest(failure):
    begun = []

    def job(start, _):
        begun.append(start)
        if start >= 5:
            raise failure

    with al.use_threads(2), pytest.raises(failure):
        run(job, even_ranges(1000, 1))
    assert len(begun) <= 7


@given(st.integers(0, 2**32 - 1), st.integers(1, 5000), st.sampled_from([1, 33, 64]), st.integers(1, 7))
def test_normal_numbers_are_numpys_on_any_number_of_threads(seed, rows, columns, threads):
    with al.use_threads(threads):
        found = standard_normals(seed, rows, columns)
    assert np.array_equal(found, np.random.default_rng(seed).standard_normal((rows, columns), np.float32))


def test_blas_gets_its_threads_back_after_overlapping_fits():
    def counts():
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

    before, first, second = counts(), single_threaded_blas(), single_threaded_blas()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert set(counts()) <= {1}
    second.__exit__(None, None, None)
    assert counts() == before


def test_kernels_are_right_with_the_narrowest_vectors_and_no_cache_folder(tmp_path):
    """A CPU without AVX takes the 8-lane code; a read-only install has nowhere to keep it."""
    settings = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator",
    }
    chosen = "panels or half_steps_reach or (pruning_early and cosine and not adjusted) or test_products"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/kernels", "-k", chosen]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "6 passed" in result.stdout
