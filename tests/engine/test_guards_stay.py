"""No option takes a correction or an alert away, and no sealed score leads where it flatters."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from support_clinic import RESPONSE, SURVIVAL, Clinic
from support_study import ONLY_METRICS, Lab, guardrail_rows, overall, write_matrix

from auditkit.engine import view
from auditkit.errors import InputError
from auditkit.protocol.problems import Problems
from auditkit.record.study import Record
from auditkit.report import overview, own_figures
from auditkit.report.authors import Authors
from auditkit.report.evidence import list_layers
from auditkit.report.exhibits import list_exhibits
from auditkit.report.rivals import rival_findings
from auditkit.report.vocabulary import worded
from auditkit.sdk import Analysis, Guardrail, hookimpl

RIDGE = {"screen": "none", "learner": {"name": "ridge", "alpha": 10.0}}
KFOLD = {"name": "group-kfold", "folds": 3}


def small_lab(folder, **shape):
    lab = Lab(folder, **shape)
    del lab.keys["references"], lab.keys["cohorts"]["other"]
    del lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys |= {"model": RIDGE, "splits": {"first": KFOLD}}
    return lab


def leading(study):
    """The scores in Figure 1 and in the table of results."""
    record = Record(study.folder)
    layers = list_layers(record)
    figure = own_figures.result_figure(record, layers)
    return figure.panels[0].data, overview.headline(record, layers).frame


def test_the_best_of_many_leads_without_its_optimism_in_every_split(tmp_path):
    lab = small_lab(tmp_path, signal=0, targets=1, genes=16)
    genes = lab.discovery.genes
    lab.keys["candidates"] = {g.lower(): {"blocks": ["expression"], "features": [g]} for g in genes}
    lab.keys["splits"] = {"first": KFOLD, "second": {"name": "group-shuffle", "seeds": [1, 2, 3]}}
    study = lab.run()
    selected = Record(study.folder).selected
    rows = study.summary().filter(model=selected)
    assert (rows["corrected"] < rows["estimate"] - 0.05).all() and rows["corrected"].count() == 2
    assert rows["low"].max() < 0 and study.summary()["corrected"].count() == 2
    figure, table = leading(study)
    own = figure.filter(pl.col("series").str.to_lowercase() == selected)
    assert own["estimate"].to_list() == rows["corrected"].to_list()
    assert rows["corrected"][0] in table.row(0) and rows["estimate"][0] not in table.row(0)


def test_a_fall_from_development_is_measured_from_the_corrected_score(tmp_path):
    lab = Lab(tmp_path, signal=0, targets=1, genes=8)
    del lab.keys["references"], lab.keys["cohorts"]["discovery"]["holdout"]
    genes = lab.discovery.genes
    lab.keys["candidates"] = {g.lower(): {"blocks": ["expression"], "features": [g]} for g in genes}
    lab.keys |= {"model": RIDGE, "analyses": ONLY_METRICS | {"attenuation": True}}
    study = lab.run()
    inside, outside = study.summary().filter(model=Record(study.folder).selected).to_dicts()
    assert inside["corrected"] < inside["estimate"] - 0.05
    change = study.table("attenuation")["estimate"].item()
    assert change == pytest.approx(outside["estimate"] - inside["corrected"])


def test_a_clear_winner_keeps_its_score(tmp_path):
    lab = small_lab(tmp_path, signal=3, targets=1, genes=8)
    one = {"blocks": ["expression"], "features": [lab.discovery.genes[-1]]}
    lab.keys["candidates"] = {"one": one, "expression": {"blocks": ["expression"]}}
    row = lab.run().summary().filter(model="expression").row(0, named=True)
    assert row.get("corrected", row["estimate"]) == pytest.approx(row["estimate"], abs=0.005)
    assert row["low"] > 0.5


def test_a_reference_that_wins_is_an_alert_without_the_analysis_of_references(tmp_path):
    lab = small_lab(tmp_path, signal=3, targets=1, genes=8)
    lab.keys["candidates"]["expression"]["features"] = [lab.discovery.genes[-1]]
    lab.keys["references"] = {"rival": {"blocks": ["expression"]}}
    assert [row.kind for row in guardrail_rows(lab.run(), "reference-worse")] == ["alert"]


class Alarm(Analysis):
    def on_layer(self, layer, study):
        yield Guardrail("A control failed.", "Nothing.", "Any claim.", kind="alert")


class Plugins:
    @hookimpl
    def register_analyses(self, register):
        register("alarm", Alarm)


def test_an_alert_outlives_its_analysis_and_a_lax_level_raises_one(tmp_path):
    lab = small_lab(tmp_path, genes=5)
    lab.keys["analyses"] |= {"alarm": True, "synthesis": {"fdr": 0.1}}
    study = lab.run(plugins=[Plugins()])
    assert not guardrail_rows(study, "alert-switched-off") + guardrail_rows(study, "level-loosened")
    lab.keys["analyses"] |= {"alarm": False, "synthesis": {"fdr": 0.5}}
    study = lab.run(plugins=[Plugins()], reason="Fewer analyses.")
    assert sum("A control failed." in alert for alert in study.alerts()) == 1
    assert [row.values["level"] for row in guardrail_rows(study, "level-loosened")] == [0.5]


def test_a_score_that_0_1_0_pooled_leads_as_the_mean_within_targets(tmp_path, monkeypatch):
    lab = small_lab(tmp_path, signal=0, genes=5)
    made = lab.discovery
    made.y += np.array([-6, 0, 6])
    made.write()
    write_matrix(tmp_path / "drugs.csv", made.targets, "abc", np.eye(3))
    lab.keys["outcome"] |= {"task": "pooled", "target_features": "drugs.csv"}
    lab.keys["candidates"]["expression"]["blocks"].append("target_features")
    lab.keys["analyses"]["references"] = True
    # As version 0.1.0 planned and scored it.
    lab.keys["outcome"]["within_targets"] = False
    add = Problems.add
    monkeypatch.setattr(Problems, "add", lambda s, at, *a: "within_targets" in at or add(s, at, *a))
    monkeypatch.setattr(view, "within_targets", lambda record, layer: layer)
    study = lab.run()
    assert overall(study, "development")["low"] > 0.8 and guardrail_rows(study, "finding-better")

    cells = study.table("predictions").filter(model="expression").group_by("fold", "target")
    expected = np.mean(
        [
            spearmanr(own["predicted"], made.y[made.rows(own["sample"]), made.targets.index(t)])[0]
            for (_, t), own in cells
        ]
    )
    figure, table = leading(study)
    for found in (study.summary()["estimate"], figure["estimate"], table["model_1"]):
        assert found.to_list() == pytest.approx([expected])
    printed = list_exhibits(worded(Record(study.folder), Authors())).statements
    told = {one.rule.rule for one in printed}
    assert "finding-better" not in told and "pooled-score-replaced" in told


def test_a_difference_between_candidates_is_told_of_the_endpoint_that_had_it(tmp_path):
    clinic = Clinic(tmp_path, {"response": RESPONSE, "survival": SURVIVAL})
    clinic.keys["candidates"]["useless"] = {"blocks": ["covariates"], "features": ["age"]}
    clinic.keys["analyses"] = ONLY_METRICS | {"pairs": True}
    record = Record(clinic.run().folder)
    pairs = record.table("pairs").filter(pl.col("target").is_null(), cohort="north")
    decided = pairs.filter(versus="useless", verdict="better")
    assert set(decided["part", "metric"].rows()) == {(None, "auroc"), ("survival", "c_index")}
    told = {(one.part, one.finding.observed) for one in rival_findings(record, list_layers(record))}
    assert {(part, "C-index" in said) for part, said in told} == {(None, False), ("survival", True)}


def test_targets_that_a_cohort_leaves_out_are_not_called_missing(tmp_path):
    lab = small_lab(tmp_path, genes=5)
    lab.keys["cohorts"]["discovery"]["targets"] = lab.discovery.targets[1:]
    with pytest.raises(InputError, match=r"\[cohorts.discovery\] leaves out") as refusal:
        lab.run()
    assert lab.discovery.targets[0] in str(refusal.value)
