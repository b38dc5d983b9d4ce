"""Page 1, `check` and the short lists agree on which way the outcome runs."""

from dataclasses import replace

import numpy as np
import pytest
from support_layers import FakeStudy, make_layer, tables
from support_study import Lab, guardrail_rows

import auditkit
from auditkit.record.direction import higher_is_sensitive
from auditkit.record.study import Record
from auditkit.report.vocabulary import WordedRecord, WordKeys
from auditkit_plugins.analyses.transfer import Projection, WithinSample


@pytest.mark.parametrize(
    ("measure", "flip", "in_file", "in_report"),
    [
        ("auc", False, "lower", "lower"),
        ("AAC", False, "higher", "higher"),
        ("aac", True, "higher", "lower"),
        ("auc", True, "higher", "lower"),
    ],
)
def test_every_statement_of_the_direction_agrees(tmp_path, measure, flip, in_file, in_report):
    lab = Lab(tmp_path, n=40, genes=6, targets=5)
    lab.keys["outcome"]["measure"] = measure
    lab.keys["cohorts"] = {
        "discovery": lab.discovery.keys("development", flip_outcomes=flip),
        "other": lab.external.keys("validation", flip_outcomes=flip),
    }
    lab.keys |= {"model": {"screen": "none", "learner": "ridge"}, "references": {}}
    del lab.keys["analyses"]["within-sample"]
    notes = " ".join(auditkit.check(lab.protocol).notes)
    assert f"a {in_file} {measure} in its file is taken to mean more sensitive" in notes
    study = lab.run()
    meaning = WordedRecord(Record(study.folder), WordKeys()).meaning
    assert {side for side in ("lower", "higher") if side in meaning} == {in_report}
    assert ("sign was changed" in meaning) == flip
    own = WordedRecord(Record(study.folder), WordKeys(meaning="It was confirmed")).meaning
    assert own.startswith("The authors state: “It was confirmed.”")
    rules = (f"within-sample-overlap-{verdict}" for verdict in ("gain", "no-gain", "loss"))
    [row] = (row for rule in rules for row in guardrail_rows(study, rule))
    assert in_report.removesuffix("r") + "st" in row.observed


@pytest.mark.parametrize("higher", [False, True])
def test_short_lists_hold_the_most_sensitive_targets(higher):
    """The model orders the three highest targets rightly, and mixes up the rest."""
    observed = np.arange(9.0) + np.random.default_rng(0).normal(0, 0.01, (20, 9))
    predicted = observed[:, [3, 4, 5, 0, 1, 2, 6, 7, 8]]
    layer = make_layer(observed, {"model": predicted}, cohort="other", role="validation")
    study = FakeStudy([layer], higher_is_sensitive=higher)
    assert (
        tables(list(WithinSample().on_layer(layer, study)))["within_sample"]["overlap"][0] == higher
    )
    layer = replace(layer, role="projection", observed=None)
    listed = tables(list(Projection().on_layer(layer, study)))["projection"]
    assert listed["in_top"].to_list() == [20] * 3 + [0] * 6
    assert listed["target"][0] == layer.targets[8 if higher else 3]


def test_an_inhibition_runs_upwards_however_it_is_named():
    upwards = ["percent_inhibition", "Growth inhibition (%)", "% killing", "mean_aac"]
    assert all(higher_is_sensitive(one, [False]) for one in upwards)
    others = ["percent_viability", "inhibitory concentration", "one_minus_inhibition", "mean_auc"]
    assert not any(higher_is_sensitive(one, [False]) for one in others)
