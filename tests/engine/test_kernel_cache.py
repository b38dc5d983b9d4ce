"""Kernels run, and are kept where they can be, when the installation cannot be written to."""

import runpy

import pytest

SOURCE = "from auditkit.sdk import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.mark.parametrize("has_cache_folder", [True, False])
def test_beside_a_read_only_install(tmp_path, monkeypatch, has_cache_folder):
    (tmp_path / "module.py").write_text(SOURCE)
    (tmp_path / "__pycache__").touch()  # a file in the folder's place stops even root
    cache = tmp_path / "cache"
    cache.mkdir() if has_cache_folder else cache.touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    assert runpy.run_path(str(tmp_path / "module.py"))["double"](21) == 42
    assert bool(list(tmp_path.rglob("*.nbc"))) == has_cache_folder
