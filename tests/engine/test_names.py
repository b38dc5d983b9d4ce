"""Screens and learners are told the names of their target and of their features."""

import numpy as np
import pytest
from support_study import Lab

from auditkit.errors import RefusedError
from auditkit.modelling.features import FeatureSpace
from auditkit.modelling.frozen import _numbering
from auditkit_plugins.learners import Ridge
from auditkit_plugins.screens import Correlation


def test_names_go_with_the_values_that_they_name(tmp_path, monkeypatch):
    lab, seen = Lab(tmp_path, genes=6), set()
    made, fit = lab.discovery, Ridge.fit

    def own_gene_and_last(self, blocks):
        [block] = blocks
        return [np.array([block.feature_names.index(block.target.replace("T", "G")), 5])]

    def checking(self, training, settings):
        names = training.feature_names
        assert names == [training.target.replace("T", "G"), "G5"] and names[1:] == ["G5"]
        assert np.isin(training.y, made.y[:, made.targets.index(training.target)]).all()
        for name, values in zip(
            names, (training.x * training.scales + training.centres).T, strict=True
        ):
            assert np.isclose(values[:, None], made.x[:, made.genes.index(name)]).any(axis=1).all()
        seen.add(training.target)
        return fit(self, training, settings)

    monkeypatch.setattr(Correlation, "select", own_gene_and_last)
    monkeypatch.setattr(Ridge, "fit", checking)
    lab.keys["outcome"]["targets"] = ["T2", "T0"]
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": [1, 10]}
    del lab.keys["references"]
    lab.run()
    assert seen == {"T0", "T2"}


def test_a_sealed_feature_is_found_after_its_label_has_gained_an_id():
    space = FeatureSpace({"a": ["X"], "b": ["EGFR (1956)", "KRAS (3845)"]})
    numbers = _numbering({"b": ["KRAS", "EGFR"]}, ["mass"], space)
    assert dict(numbers.select("feature", "number").rows()) == {"EGFR": 1, "KRAS": 2, "mass": 3}
    with pytest.raises(RefusedError, match="TP53"):
        _numbering({"b": ["TP53"]}, [], space)
