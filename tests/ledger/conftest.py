import shutil

import pytest
from support_ledger import Author, make_key


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    return Author(tmp_path_factory.mktemp("finished")).run().report().folder


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    if not shutil.which("ssh-keygen"):
        pytest.skip("needs ssh-keygen")
    folder = tmp_path_factory.mktemp("keys")
    for name in ("author", "custodian", "stranger"):
        make_key(folder / name)
    return folder
