"""Compounds that several development cohorts measured: do the assays agree, and do models carry?

Holding out a dataset usually changes the compounds too. On a common compound it does not, but the
same samples may then stand in training with that compound, so those are scored apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from auditkit.sdk import (
    MANY_TARGETS,
    Analysis,
    Bools,
    Figure,
    Finding,
    Floats,
    Guardrail,
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    frame,
    histogram,
    present,
    rounding,
    say,
    selects,
    size_note,
    stats,
)

from ..fusion.design import datasets
from ..ranks import codes

NEW, SEEN, OTHER = "Common, new donors", "Common, donors in training", "Not common"


@dataclass(frozen=True)
class Compounds:
    """A layer's targets, with those that name one compound taken together."""

    names: list[str]
    of_target: np.ndarray

    def means(self, values: Floats, units: np.ndarray, count: int) -> Floats:
        """Average a matrix of rows by targets into one of `count` units by compounds.

        `units` gives each row's unit, which is its sample or its donor.
        """
        rows, targets = np.nonzero(np.isfinite(values))
        cells, size = units[rows] * len(self.names) + self.of_target[targets], len(self.names)
        sums, counts = (
            np.bincount(cells, weights, count * size) for weights in (values[rows, targets], None)
        )
        return (sums / np.where(counts, counts, np.nan)).reshape(count, size)


class CommonTargets(Analysis):
    """Agreement between datasets on the targets that they share, and transfer on those alone."""

    roles = frozenset({"development"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        table = study.table("compounds")
        own = layer.targets if table.is_empty() else table["compound"].to_list()
        names, of_target = np.unique(own, return_inverse=True)
        compounds = Compounds(names.tolist(), of_target)
        pairs = agreement(layer, compounds)
        if selects(layer, study):
            yield from _agreement_findings(layer, pairs)
        if layer.by == "cohort" and not pairs.is_empty():
            yield from _transfer_findings(layer, study, compounds)


def agreement(layer: Layer, compounds: Compounds) -> pl.DataFrame:
    """For each pair of datasets, a row for each compound that both measured."""
    samples, observed = codes(layer.samples["sample"]), stats.outcomes(layer)
    values = {
        name: compounds.means(observed[rows], samples[rows], samples.max() + 1)
        for name, rows in datasets(layer).items()
    }
    found = []
    for (first, x), (second, y) in combinations(values.items(), 2):
        common = np.isfinite(x).any(axis=0) & np.isfinite(y).any(axis=0)
        x, y = x[:, common], y[:, common]
        shared = np.isfinite(x + y).sum(axis=0)
        enough = np.where(shared >= layer.min_outcomes, 1, np.nan)
        if common.any():
            columns = {
                "target": np.array(compounds.names)[common],
                "first": first,
                "second": second,
                "samples": shared,
                "spearman": stats.score("spearman", x, y) * enough,
                "offset": stats.defined_mean(y - x) * enough,
            }
            found.append(frame(columns))
    return pl.concat(found) if found else pl.DataFrame()


def _agreement_findings(layer: Layer, pairs: pl.DataFrame) -> Iterator[Finding]:
    if pairs.is_empty():
        yield Guardrail.from_rule("common-none")
        return
    note = say("common-targets-note", size=size_note(layer), min_outcomes=layer.min_outcomes)
    title = say("common-targets-title")
    yield Table(
        "common_targets",
        pairs,
        title,
        note,
        place="data" if len(pairs) > MANY_TARGETS else "supplement",
        headings={
            "target": say("label-target"),
            "first": say("label-first-dataset"),
            "second": say("label-second-dataset"),
            "samples": say("label-shared-samples"),
            "spearman": say("label-spearman-correlation"),
            "offset": say("label-mean-second-minus-first"),
        },
    )
    yield Method(say("common-targets-method"))
    scored = pairs.drop_nulls("spearman")
    if scored.is_empty():
        yield Guardrail.from_rule("common-unpaired", targets=pairs["target"].n_unique())
        return
    values, axis = scored["spearman"].to_numpy(), say("label-spearman-between-datasets")
    bars = rounding.sorted_by(scored, "spearman", descending=True).select(
        label="target", value="spearman", series=pl.format("{} and {}", "first", "second")
    )
    panel = (
        Panel(
            "histogram", histogram(values), say("label-common-targets"), axis, say("label-targets")
        )
        if len(scored) > MANY_TARGETS
        else Panel("bars", bars, say("label-common-targets"), axis, marks={"": 0.0})
    )
    yield Figure("common_targets", [panel], title, note)
    low, median, high = np.quantile(values, [0, 0.5, 1])
    yield Guardrail.from_rule(
        "common-agreement", targets=scored["target"].n_unique(), low=low, median=median, high=high
    )


def kinds_of_cell(
    layer: Layer, compounds: Compounds, train: Bools, test: Bools
) -> dict[str, Bools]:
    """Masks of test rows by targets, by whether training had the compound, and with this donor."""
    donors = codes(layer.samples["group"])
    means = compounds.means(stats.outcomes(layer)[train], donors[train], donors.max() + 1)
    known = np.isfinite(means)[:, compounds.of_target]
    seen, common = known[donors[test]], known.any(axis=0)
    return {NEW: common & ~seen, SEEN: seen, OTHER: ~common & ~seen}


def _transfer_rows(layer: Layer, models: list[str], compounds: Compounds) -> list[dict[str, Any]]:
    rows = []
    for fold in layer.folds:
        observed = stats.outcomes(layer)[fold.test_rows]
        predicted = stats.fold_layer(layer, fold).predicted
        made = np.all([np.isfinite(observed + predicted[model]) for model in models], axis=0)
        for kind, cells in kinds_of_cell(layer, compounds, fold.train_rows, fold.test_rows).items():
            cells = cells & made
            if not (kept := cells.sum(axis=0) >= layer.min_outcomes).any():
                continue
            y = np.where(cells, observed, np.nan)[:, kept]
            place = {"fold": fold.name, "cells": kind, "targets": int(kept.sum())}
            rows += [
                place
                | {"rows": int(cells[:, kept].sum()), "model": model}
                | {
                    metric: float(stats.score(metric, y, predicted[model][:, kept]).mean())
                    for metric in ("spearman", "rmse")
                }
                for model in models
            ]
    return rows


def _transfer_findings(layer: Layer, study: StudyView, compounds: Compounds) -> Iterator[Finding]:
    rows = _transfer_rows(
        layer, present(layer, {**study.candidates, **study.references}), compounds
    )
    if not rows:
        return
    table = frame(rows)
    yield Table(
        "common_transfer",
        table,
        say("common-transfer-title"),
        say("common-transfer-note", size=size_note(layer), min_outcomes=layer.min_outcomes),
        place="supplement" if len(table) > MANY_TARGETS else "results",
        headings={
            "fold": say("label-held-out-dataset"),
            "cells": say("label-outcomes"),
            "targets": say("label-targets"),
            "rows": say("label-rows"),
            "model": say("label-model"),
            "spearman": say("label-spearman-correlation"),
            "rmse": say("label-rmse"),
        },
    )
    model = stats.main_model(layer, study)
    own = table.filter(model=model)
    means = dict(own.group_by("cells").agg(pl.mean("spearman")).rows())
    if NEW in means or SEEN in means:
        new, seen = means.get(NEW), means.get(SEEN)
        rule = "common-transfer" if NEW in means else "common-transfer-seen-only"
        yield Guardrail.from_rule(
            rule, split=layer.split, model=model, new=new, seen=seen, any_seen=SEEN in means
        )
