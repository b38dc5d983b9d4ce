"""Every built-in plugin passes the kit."""

import pytest

from auditkit.catalog import KINDS, Catalog
from auditkit.testing import check_plugin, write_example
from auditkit_plugins import demo

OFFERS = [one for one in Catalog().offers if one.built_in and KINDS[one.kind][1] is not object]
FOLDERS = {"depmap": "depmap", "broad-nextgen": "broad", "sanger": "sanger", "gdc": "gdc"}
OPTIONS = {
    "table": {
        "samples": "models.csv",
        "features": {"expression": "tpm.csv"},
        "units": {"expression": "tpm"},
        "outcomes": "lfc.csv",
    },
    "sklearn": {"estimator": "sklearn.tree.ExtraTreeRegressor", "grid": {"max_depth": [2, 3]}},
    "random-forest": {"n_estimators": [3, 6]},
    "gradient-boosting": {"n_estimators": [3, 6]},
    "late-fusion": {"alpha": [1, 30], "steps": 2},
    "group-shuffle": {"seeds": [1, 2]},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    demo.write(folder)
    write_example(folder / "data/table")
    return folder / "data"


@pytest.mark.parametrize("offer", OFFERS, ids=lambda offer: f"{offer.kind}-{offer.name}")
def test_it_keeps_its_contract(offer, request):
    options = OPTIONS.get(offer.name, {})
    if offer.kind == "source":
        folder = request.getfixturevalue("data") / FOLDERS.get(offer.name, offer.name)
        options = options | {"path": folder}
    check_plugin(offer.value(**options))
