"""Compiled kernels go to the user's cache folder, and never beside the installed source."""

import runpy

import pytest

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
