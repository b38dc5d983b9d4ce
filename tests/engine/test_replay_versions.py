"""A study of an earlier version replays while its predictions and point estimates agree."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support_forgery import forged
from support_stored import AMENDED, STORED, WAITING, WITHOUT_INPUTS, copy_stored
from support_study import Lab, overall

import auditkit
from auditkit import stats
from auditkit.cohorts import assembly
from auditkit.resources import registry
from auditkit.sdk import Analysis, Table, hookimpl
from auditkit.stats import estimates, layer_scores, subsets, uncertainty


@pytest.fixture
def reworded(monkeypatch):
    for rule, wording in registry("guardrails").items():
        monkeypatch.setitem(
            registry("guardrails"), rule, wording | {"observed": f"Note: {wording['observed']}"}
        )


class Tally(Analysis):
    """Counts the samples."""

    by_default = True

    def on_layer(self, layer, study):
        yield Table("tally", pl.DataFrame({"samples": [len(layer.samples)]}), "Samples")


class TallyPlugin:
    @hookimpl
    def register_analyses(self, register):
        register("tally", Tally)


@pytest.fixture
def later_release(monkeypatch):
    """Changes how targets, folds, intervals, groups and settings are worked out."""
    evaluable, target_scores = subsets.evaluable, layer_scores._scorer
    interval, linked = uncertainty._t_quantile, assembly.linked_samples

    def not_constant(layer, model=None):
        spread = np.fmax.reduce(layer.observed) - np.fmin.reduce(layer.observed)
        return evaluable(layer, model) & (spread > 0)

    def centred_in_folds(layer, model, *rest, **options):
        values = layer.predicted[model].copy()
        for fold in layer.folds:
            values[fold.test_rows] -= values[fold.test_rows].mean(axis=0)
        return target_scores(replace(layer, predicted={model: values}), model, *rest, **options)

    def merged(samples):
        samples = linked(samples)
        return samples.with_columns(pl.col("group").replace(*samples["group"].gather([0, -1])))

    for module in (stats, estimates, layer_scores, subsets):
        monkeypatch.setattr(module, "evaluable", not_constant)
    monkeypatch.setattr(layer_scores, "_scorer", centred_in_folds)
    monkeypatch.setattr(uncertainty, "_t_quantile", lambda freedom: interval(freedom) * 1.2)
    monkeypatch.setattr(assembly, "linked_samples", merged)
    monkeypatch.setattr("auditkit.modelling.tuning.best_setting", lambda *_: 0)
    monkeypatch.setattr("auditkit.engine.stages.seal.too_few", lambda *_: "A new refusal.")


@pytest.mark.parametrize("name", [AMENDED, WAITING, WITHOUT_INPUTS])
def test_a_stored_study_replays_after_its_guardrails_are_reworded(name, tmp_path, reworded):
    result = copy_stored(name, tmp_path).study.replay()
    assert not result.differences and result.from_inputs == (name != WITHOUT_INPUTS)
    assert list(result.otherwise) == ["0.1.0"] and any(
        "==0.1.0" in said for said in result.unchecked
    )


def test_a_later_release_lists_what_it_computes_otherwise(tmp_path, later_release):
    study = auditkit.Study(copy_stored(AMENDED, tmp_path).out, plugins=[TallyPlugin()])
    result = study.replay()
    assert result.from_inputs and not result.differences
    listed = {(stage, one.subject) for stage, one in result.otherwise["0.1.0"]}
    assert listed >= {
        ("develop", "the table predictions"),
        ("seal:organoids", "the whole stage"),
        ("evaluate:development", "the table candidates"),
        ("evaluate:organoids", "the table metrics"),
    }


def test_a_study_that_two_versions_sealed_is_judged_entry_by_entry(tmp_path):
    stored = copy_stored(WAITING, tmp_path)
    result = stored.run(unlock=True).replay()
    assert not result.differences
    assert not {stage for stage, _ in result.otherwise["0.1.0"]} & {"evaluate:holdout", "refit"}
    wider = pl.col("high") + 0.01
    study = forged(stored.out, tmp_path / "new", "evaluate:holdout", "tables/metrics*", wider)
    assert study.replay().differences[0].startswith("evaluate:holdout")


OVERALL = pl.col("target").is_null() & pl.col("fold").is_null()
RAISED = pl.col("estimate") + 0.01


def without_its_first_target(table):
    return table.filter(pl.col("target") != table["target"][0])


def averaged_without_a_target(table):
    """Leaves a target out, and gives the true mean of the others."""
    kept = pl.when(pl.col("target") != table["target"][1]).then("estimate")
    mean = kept.mean().over("fold", "model", "metric")
    return table.with_columns(
        estimate=pl.when(pl.col("target").is_null()).then(mean).otherwise(kept)
    )


@pytest.mark.parametrize(
    ("name", "stage", "file", "change"),
    [
        (WAITING, "develop", "tables/predictions*", pl.col("predicted") + 1e-4),
        (WAITING, "seal:holdout", "tables/predictions*", pl.col("predicted") * 1.001),
        (WAITING, "seal:holdout", "tables/predictions*", lambda table: table[1:]),
        (WAITING, "seal:holdout", "tables/predictions*", without_its_first_target),
        (AMENDED, "open:organoids", "outcomes/values*", pl.col("value") + 1e-4),
    ],
)
def test_a_stored_study_with_a_doctored_value_fails(name, stage, file, change, tmp_path):
    study = forged(STORED / name / "study", tmp_path / "forged", stage, file, change)
    assert study.replay(inputs=STORED / name).differences[0].startswith(stage)


def test_a_stored_study_with_a_doctored_headline_fails(tmp_path):
    original = STORED / WITHOUT_INPUTS / "study"
    for number, (stage, file, change) in enumerate(
        [
            ("evaluate:other", "tables/metrics*", RAISED),
            ("report", "report.html", (">0.734", ">0.834")),
        ]
    ):
        study = forged(original, tmp_path / str(number), stage, file, change)
        assert study.replay().differences[0].startswith(stage)


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("tables/metrics*", pl.when(OVERALL).then(RAISED).otherwise("estimate")),
        ("tables/metrics*", averaged_without_a_target),
        ("tables/references*", pl.col("difference") + 0.01),
        ("tables/candidates*", RAISED),
        ("tables/target_results*", pl.col("estimate").reverse()),
    ],
)
def test_a_later_release_still_catches_a_doctored_estimate(file, change, tmp_path, later_release):
    stage = "evaluate:development"
    study = forged(STORED / WAITING / "study", tmp_path / "forged", stage, file, change)
    assert study.replay().differences[0].startswith(stage)


def test_a_doctored_sentence_fails_even_in_other_words(tmp_path, reworded):
    original = STORED / WAITING / "study"
    true = f"{overall(auditkit.Study(original), 'development')['estimate']:.3f}"
    edit = "evaluate:development", "findings.json", (f"of {true}", "of 0.987")
    said = forged(original, tmp_path / "forged", *edit).replay().differences
    assert any("the guardrail finding" in one and "0.987" in one for one in said)


def test_claiming_an_earlier_version_excuses_no_prediction(tmp_path):
    lab = Lab(tmp_path, n=50, genes=8, targets=2)
    lab.run()
    wider = "evaluate:other", "tables/metrics*", pl.col("high") + 0.01
    result = forged(lab.out, tmp_path / "interval", *wider, claiming="0.1.0").replay()
    assert result.ok and [stage for stage, _ in result.otherwise["0.1.0"]] == ["evaluate:other"]
    scaled = "seal:other", "tables/predictions*", pl.col("predicted") * 1.001
    study = forged(lab.out, tmp_path / "prediction", *scaled, claiming="0.1.0")
    assert study.replay(inputs=lab.folder).differences[0].startswith("seal:other")
