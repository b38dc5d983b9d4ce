"""Compiled kernels go to the user's cache folder, and never beside the installed source."""

import importlib
import runpy

import numpy as np
import pytest
from support_study import Lab

from auditkit.cli.precompile import listed_kernels

SOURCE = "from auditkit.sdk import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.mark.parametrize("has_cache_folder", [True, False])
def test_nothing_is_written_beside_the_source(tmp_path, monkeypatch, has_cache_folder):
    (installed := tmp_path / "installed").mkdir()
    (installed / "module.py").write_text(SOURCE)
    cache = tmp_path / "cache"
    cache.mkdir() if has_cache_folder else cache.touch()  # a file in its place stops even root
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    assert runpy.run_path(str(installed / "module.py"))["double"](21) == 42
    assert [path.name for path in installed.iterdir()] == ["module.py"]
    assert bool(list(tmp_path.rglob("*.nbc"))) == has_cache_folder


NESTED = """
from auditkit.sdk import kernel
@kernel
def total(x):
    found = 0.0
    for i in range(len(x)):
        found += x[i] * x[i]
    return found
@kernel
def share(x):
    return total(x[1:]) / total(x)
"""


def test_a_cached_kernel_gives_the_same_bits_as_a_fresh_one(tmp_path, monkeypatch):
    (tmp_path / "nested_kernels.py").write_text(NESTED)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("nested_kernels")
    x = np.random.default_rng(0).normal(size=1001)
    fresh = module.share(x)
    assert fresh == pytest.approx(x[1:] @ x[1:] / (x @ x))
    assert not module.share.dispatcher().stats.cache_hits
    again = importlib.reload(module).share
    assert again(x) == fresh and again.dispatcher().stats.cache_hits


def test_the_kernels_compiled_ahead_are_those_that_a_study_calls(tmp_path):
    lab = Lab(tmp_path)
    lab.keys["analyses"]["permutation"] = True
    lab.run()
    for kernel, types in listed_kernels():
        assert types in kernel.dispatcher().signatures, kernel.__name__
