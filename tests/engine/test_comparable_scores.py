"""What is tuned, drawn, captioned or predicted again agrees with the score that is reported."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from support_clinic import RESPONSE, Clinic, clinical_table
from support_layers import make_layer, with_folds
from support_metrics import MedianError
from support_study import Lab, guardrail_rows

import auditkit
from auditkit import sdk
from auditkit.modelling.dataset import Cells
from auditkit.modelling.tuning import _inner_scores
from auditkit.sdk import BINARY, CONTINUOUS, MEAN, stats
from auditkit_plugins.analyses.core.events.panels import roc_panel
from auditkit_plugins.analyses.core.events.steps import Bands


def fold_means(y, folds):
    return np.array([y[folds != fold].mean(axis=0) for fold in range(folds.max() + 1)])


def test_the_cross_validated_r2_of_a_constant_model_covers_its_truth():
    random, folds, hits = np.random.default_rng(0), np.arange(60) % 5, []
    for y in random.normal(size=(200, 60, 1)):
        means = fold_means(y, folds)
        layer = with_folds(make_layer(y, {MEAN: means[folds]}), rows=folds)
        found = stats.estimate(layer, MEAN, "r2")
        hits.append(found.low <= -np.mean(means**2) <= found.high)
    assert 0.93 <= np.mean(hits) < 1


def test_a_pooled_task_is_tuned_within_the_targets_that_it_was_trained_on():
    class Pooled:
        own_means = True

        def outcomes(self, cells):
            return y[cells.rows, cells.targets]

    x, noise = np.random.default_rng(0).normal(size=(2, 30, 3))
    y, test = x + noise + [-6, 0, 6], Cells(*np.nonzero(np.ones((30, 3))))
    # The first setting knows the targets' means alone, and the second the samples alone.
    predicted = np.column_stack([np.tile([-6.0, 0, 6], 30), x.ravel()])
    metric = stats.metric_of(make_layer(y, {"m": x}), "spearman")
    within = np.mean([spearmanr(y[:, at], x[:, at])[0] for at in range(3)])
    assert _inner_scores(Pooled(), metric, test, test, predicted) == pytest.approx([0, within])
    others = replace(test, targets=test.targets + 3)
    together = [spearmanr(y.ravel(), own)[0] for own in predicted.T]
    assert _inner_scores(Pooled(), metric, others, test, predicted) == pytest.approx(together)


def test_the_roc_curve_of_development_encloses_its_auroc():
    random, folds = np.random.default_rng(1), np.arange(250) % 5
    y = (random.random((250, 1)) < 0.2 + 0.1 * folds[:, None]).astype(float)
    means = fold_means(y, folds)[folds]
    predicted = {"m": means + random.normal(0, 1e-3, y.shape), MEAN: means}
    layer = with_folds(make_layer(y, predicted, outcome_type=BINARY, metric="auroc"), rows=folds)
    curve = roc_panel(Bands.of(layer, "m", 0)).data
    area = np.trapezoid(curve["y"], curve["x"])
    assert area == pytest.approx(stats.estimate(layer, "m", "auroc").overall, abs=0.01)
    assert area - roc_auc_score(y, predicted["m"]) > 0.1


def test_a_caption_names_the_bootstrap_only_beside_a_bootstrapped_metric():
    y = np.random.default_rng(0).normal(size=(20, 1))
    layer = make_layer(y, {"m": y})
    assert "bootstrap" not in sdk.caption(layer)
    median = {"medae": stats.NamedMetric.of("medae", MedianError(), CONTINUOUS)}
    assert "bootstrap" in sdk.caption(replace(layer, metrics=stats.metrics_of(layer) | median))


def test_an_endpoint_with_three_training_events_is_not_predicted(tmp_path):
    table = clinical_table()
    rare = pl.when(site="lab").then(pl.int_range(pl.len()) < 3).otherwise(pl.col("age") > 60)
    endpoints = {"response": RESPONSE, "rare": {"type": "binary"}}
    clinic = Clinic(tmp_path, endpoints, table=table.with_columns(rare=rare.cast(int)))
    clinic.keys["model"]["learner"] = {"name": "logistic", "alpha": 0.1, "l1_ratio": 0}
    study = clinic.run()
    scores = study.table("metrics").filter(cohort="north", model="clinical", metric="auroc")
    by_target = dict(scores["target", "estimate"].rows())
    assert by_target["rare"] is None
    assert by_target[None] == by_target["response"] > 0.5


class PredictsAPart(sdk.Analysis):
    """Predicts some of a cohort's samples again."""

    roles = frozenset({"validation"})
    reads_inputs = True

    def on_layer(self, layer, study):
        part = stats.subset(layer, np.arange(25, 5, -1))
        gap = study.predict(part, "median") - part.predicted[study.selected]
        yield sdk.Table("part", pl.DataFrame({"gap": gap.ravel()}), "A part", place="data")


class Plugin:
    @sdk.hookimpl
    def register_analyses(self, register):
        register("part", PredictsAPart)


def test_held_out_lineages_and_an_aligned_cohort(tmp_path):
    lab = Lab(tmp_path, targets=2)
    lab.external.x = 2 * lab.external.x + 3
    lab.external.write()
    del lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 10}}
    lab.keys["references"]["lineage"]["learner"]["alpha"] = 1
    lab.keys["splits"] = {"tissues": {"name": "leave-one-out", "by": "stratum"}}
    lab.keys["cohorts"]["other"]["align"] = "standardise"
    lab.keys["hypotheses"] = {"beats": {"cohort": "development", "versus": "lineage"}}
    assert any("holds lineages out" in one for one in auditkit.check(lab.protocol).refusals)
    del lab.keys["hypotheses"]
    lab.keys["analyses"] |= {"part": True, "references": True, "domain-shift": True}
    study = lab.run(plugins=[Plugin()])
    scored = study.table("metrics")
    assert set(scored.filter(cohort="development")["model"]) == {"expression", MEAN}
    assert "lineage" in scored.filter(cohort="other")["model"]
    assert len(guardrail_rows(study, "reference-unlearned")) == 1
    assert study.table("part")["gap"].to_numpy() == pytest.approx(0, abs=1e-8)
    assert study.table("domain_shift")["median"].item() > 1
    assert not guardrail_rows(study, "domain-shifted")
