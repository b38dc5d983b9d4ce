"""Builders of layers and of a stand-in study, for testing statistics and analyses."""

from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
import polars as pl

from auditkit.sdk import Figure, Fold, Guardrail, Layer, Resampling, Table


def make_samples(rows, *, groups=None, strata=None, origin="cohort", **columns):
    ids = [f"S{row:05}" for row in range(rows)]
    strata = [""] * rows if strata is None else [str(stratum) for stratum in strata]
    return pl.DataFrame(
        {
            "origin": pl.Series(np.broadcast_to(origin, rows)),
            "sample": ids,
            "group": ids if groups is None else [str(group) for group in groups],
            "group_known": [True] * rows,
            "stratum": strata,
            "lineage": strata,
        }
        | columns
    )


def make_layer(observed, predicted, *, groups=None, strata=None, columns=None, **fields):
    """A holdout layer unless `fields` say otherwise. `columns` add to or replace sample columns."""
    rows, width = (next(iter(predicted.values())) if observed is None else observed).shape
    defaults = {
        "cohort": "holdout",
        "role": "holdout",
        "samples": make_samples(rows, groups=groups, strata=strata, **(columns or {})),
        "targets": [f"T{column}" for column in range(width)],
        "resampling": Resampling(seed=1, resamples=200, permutations=199),
        "label": "internal confirmation",
    }
    return Layer(observed=observed, predicted=predicted, **defaults | fields)


def simulate(rows=80, targets=4, *, signal=1.0, seed=0, repeats=1, gaps=0.0, digits=None, **fields):
    """Synthetic outcomes in three lineages, predicted by "model", "lineage" and "mean".

    Each donor has `repeats` similar samples. Rounding to `digits` makes ties.
    """
    random = np.random.default_rng(seed)
    donors = np.arange(rows) // repeats
    strata = donors % 3

    def by_donor():
        shared = random.normal(size=(donors[-1] + 1, targets))[donors]
        return shared + 0.3 * random.normal(size=(rows, targets))

    lineage, feature = 0.5 * random.normal(size=(3, targets))[strata], by_donor()
    observed, model = lineage + signal * feature + by_donor(), lineage + feature
    if digits is not None:
        observed, model = observed.round(digits), model.round(digits)
    observed[random.random(observed.shape) < gaps] = np.nan
    return make_layer(
        observed,
        {"model": model, "lineage": lineage, "mean": np.full(model.shape, 0.1)},
        groups=[f"D{donor:05}" for donor in donors],
        strata=[f"L{stratum}" for stratum in strata],
        **fields,
    )


def with_folds(layer, *, rows=None, targets=None, **fields):
    """A development layer whose folds test the rows, or the targets, that share a label."""
    labels = np.asarray(targets if rows is None else rows)
    every_row, every_target = np.ones(len(layer.samples), bool), np.ones(len(layer.targets), bool)
    folds = []
    for label in np.unique(labels):
        test = labels == label
        masks = (
            (every_row, every_row, ~test, test)
            if rows is None
            else (~test, test, every_target, every_target)
        )
        cells = np.ix_(masks[1], masks[3])
        predicted = {model: values[cells] for model, values in layer.predicted.items()}
        folds.append(Fold(str(label), *masks, predicted))
    defaults = {
        "cohort": "development",
        "role": "development",
        "split": "nested",
        "by": "target" if rows is None else "group",
        "label": "cross-validated",
        "predicted": {} if fields.get("repeated") else layer.predicted,
    }
    return replace(layer, folds=folds, **defaults | fields)


@dataclass
class FakeStudy:
    """A `StudyView`. `blocks` is keyed by (cohort, block), `fills` by (cohort, fill)."""

    layers: list = field(default_factory=list)
    candidates: dict = field(default_factory=lambda: {"model": ["expression"]})
    references: dict = field(default_factory=lambda: {"lineage": ["stratum"], "mean": []})
    selected: str | None = "model"
    protocol: dict = field(default_factory=dict)
    seed: int = 1
    measure: str = "gene_effect"
    higher_is_sensitive: bool = False
    panel: str = "preselected"
    tables: dict = field(default_factory=dict)
    blocks: dict = field(default_factory=dict)
    fills: dict = field(default_factory=dict)

    @property
    def keys(self):
        return SimpleNamespace(analyses={"references": SimpleNamespace(options={})}, signatures={})

    def table(self, name):
        return self.tables.get(name, pl.DataFrame())

    def features(self, layer, block):
        return self.blocks[layer.cohort, block]

    def predict(self, layer, fill):
        return self.fills[layer.cohort, fill]


def tables(findings):
    return {finding.name: finding.frame for finding in findings if isinstance(finding, Table)}


def figures(findings):
    return {finding.name: finding for finding in findings if isinstance(finding, Figure)}


def guardrails(findings):
    return {finding.rule: finding for finding in findings if isinstance(finding, Guardrail)}


def run_analyses(plugin, study, layer=None):
    """What a plugin package's analyses find on `layer`, or else on the whole study."""
    analyses = {}
    plugin.register_analyses(analyses.__setitem__)
    if layer is None:
        return [found for analysis in analyses.values() for found in analysis().on_study(study)]
    unmet = {"per-target" if layer.pooled else "pooled"}
    return [
        found
        for analysis in analyses.values()
        if layer.role in analysis.roles and not analysis.needs & unmet
        for found in analysis().on_layer(layer, study)
    ]
