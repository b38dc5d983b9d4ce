"""Adapters on synthetic cohorts whose shift is known."""

import numpy as np
import pytest
from scipy.stats import rankdata, zscore
from support_study import Lab, overall

from auditkit.record.study import Record
from auditkit.report.exhibits import list_exhibits
from auditkit.sdk import InputError
from auditkit_plugins.adapters import QuantileMap, Standardise

BOTH = ["standardise", "quantile-map"]


def adapting(folder):
    lab = Lab(folder)
    del lab.keys["cohorts"]["discovery"]["holdout"], lab.keys["references"]
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": 1}
    lab.keys["cohorts"]["other"] |= {"adapt": BOTH, "allow_shift": True}
    lab.keys["analyses"]["adaptation"] = True
    return lab


def test_adapting_undoes_a_change_of_each_features_scale(tmp_path):
    lab = adapting(tmp_path)
    unshifted = overall(lab.run("unshifted"), "other")["estimate"]
    lab.external.x[:, ::2] *= 20
    lab.external.write()
    study = lab.run()
    rows = {row["model"]: row for row in study.table("adaptation").to_dicts()}
    assert rows["expression"]["estimate"] < unshifted - 0.15
    for name in BOTH:
        row = rows[f"expression+{name}"]
        assert row["estimate"] == pytest.approx(unshifted, abs=0.04)
        assert row["difference_low"] > 0
    assert study.table("guardrails").filter(rule="adaptation-better").height == 2


def test_adapting_does_harm_where_the_shift_is_real_and_stays_exploratory(tmp_path):
    lab = adapting(tmp_path)
    lab.keys["outcome"]["primary_metric"] = "rmse"
    for cohort in lab.keys["cohorts"].values():
        cohort["scale"] = "one assay"
    lab.external.x[:, 0] += 4
    lab.external.y[:, 0] += 4
    lab.external.write()
    study = lab.run()
    rows = study.table("guardrails").filter(rule="adaptation-worse")
    assert rows["evidence"].to_list() == ["exploratory"] * 2
    assert overall(study, "other")["evidence"] == "blinded validation"
    assert overall(study, "other", "expression+standardise")["evidence"] == "exploratory"
    first_page, *others = list_exhibits(Record(study.folder)).tables
    assert not any("+" in heading for heading in first_page.headings.values())
    assert "adaptation" in [table.name for table in others]


def test_a_projection_is_adapted_with_no_claim_of_accuracy(tmp_path):
    lab = adapting(tmp_path)
    lab.keys["cohorts"]["other"]["role"] = "projection"
    del lab.keys["cohorts"]["other"]["outcomes"]
    rows = lab.run().table("guardrails").filter(rule="adaptation-unscored")
    assert rows["evidence"].to_list() == ["projection"] * 2


def test_an_adapter_listed_twice_is_refused(tmp_path):
    lab = adapting(tmp_path)
    lab.keys["cohorts"]["other"]["adapt"] = ["standardise", "standardise"]
    with pytest.raises(InputError, match="listed twice"):
        lab.run()


def test_the_maps_equal_scipys_and_leave_gaps_and_calls_alone():
    rng = np.random.default_rng(0)
    training, external = rng.gamma(2, size=(50, 3)), rng.normal(size=(30, 3)).round(1)
    training[:, 1], external[:, 1] = np.arange(50) == 0, np.arange(30) < 9
    external[0, 0], external[5:, 2] = np.nan, np.nan
    new, known = external[1:, 0], training[:, 0]
    expected = {
        Standardise(): zscore(new) * known.std() + known.mean(),
        QuantileMap(): np.quantile(known, (rankdata(new) - 0.5) / len(new), method="hazen"),
    }
    for adapter, values in expected.items():
        adapted = adapter.adapt(external, training)
        np.testing.assert_allclose(adapted[:, 0], [np.nan, *values])
        np.testing.assert_array_equal(adapted[:, 1:], external[:, 1:])
