"""Scores fold by fold, with signed differences and the baselines."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from auditkit.sdk import (
    Analysis,
    Figure,
    Finding,
    Fold,
    Guardrail,
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    Text,
    descriptive,
    favourable_sign,
    frame,
    histogram,
    present,
    say,
    size_note,
    stats,
)

from . import rules
from .design import applies, benchmark_layers, fullest, split_of

MANY_FOLDS = 12
MOST_MODEL_COLUMNS = 6


class FoldScores(Analysis):
    """Each fold's errors, sizes and differences from the first candidate, and the baselines."""

    by_default = True
    roles = frozenset({"development"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if not applies(layer):
            return
        split, scores = split_of(layer), fold_scores(layer, study)
        sizes = frame([fold_size(layer, fold) for fold in layer.folds])
        yield _size_table(layer, sizes)
        yield from rules.shared_samples(
            split, int(sizes["also_in_training"].sum()), int(sizes["test_samples"].sum())
        )
        names = [name for name in study.candidates if name in scores]
        if not names:
            if descriptive(layer):
                yield Guardrail.from_rule("folds-not-evaluable", split=split.name)
            return
        main = fullest(layer, study) if len(names) > 1 else None
        yield from _score_tables(layer, study, scores, main)
        yield _figure(layer, scores, names)
        if not descriptive(layer):
            return  # intervals apply, and the references analysis draws the conclusions
        if main is None:
            yield rules.alone(split, stats.metric_of(layer), scores, names[0])
        for name in sorted(names[1:], key=lambda name: name != main):
            yield rules.against_first(
                split, stats.metric_of(layer), scores, name, names[0], headline=name == main
            )
        yield Method(say("fold-scores-method"))

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        layers = [layer for layer in benchmark_layers(study) if descriptive(layer)]
        # Failing on a new dataset is the gravest alert, so it comes first.
        for layer in sorted(layers, key=lambda layer: layer.by != "cohort"):
            scores = fold_scores(layer, study)
            if names := [name for name in study.candidates if name in scores]:
                for reference in (name for name in study.references if name in scores):
                    yield rules.baseline(
                        split_of(layer), stats.metric_of(layer), scores, reference, names
                    )
        rows = ["folds-not-independent"] if layers else []
        if benchmark_layers(study):
            rows.append("learner-fixed")
        if any(layer.by == "cohort" for layer in layers):
            rows.append("datasets-differ")
        yield from (Guardrail.from_rule(rule, cohorts=rules.DEVELOPMENT) for rule in rows)


def fold_scores(layer: Layer, study: StudyView) -> rules.Scores:
    """The primary metric in the folds where every model has one; empty if there are none."""
    names = present(layer, {**study.candidates, **study.references})
    by_fold = {
        fold.name: [_score(layer, fold.name, name, layer.metric) for name in names]
        for fold in layer.folds
    }
    kept = {fold: values for fold, values in by_fold.items() if not any(map(math.isnan, values))}
    return {
        name: {fold: values[position] for fold, values in kept.items()}
        for position, name in enumerate(names)
        if kept
    }


def _score(layer: Layer, fold: str, model: str, metric: str) -> float:
    return stats.estimate(stats.fold_layer(layer, fold), model, metric, intervals=False).overall


def fold_size(layer: Layer, fold: Fold) -> dict[str, str | int]:
    """A fold's measured rows, and its test samples that also have a training outcome."""
    measured = np.isfinite(stats.outcomes(layer))
    train = measured[:, fold.train_targets].sum(axis=1) * fold.train_rows
    test = measured[:, fold.test_targets].sum(axis=1) * fold.test_rows
    trained, tested = (set(layer.samples["sample"].filter(rows > 0)) for rows in (train, test))
    return {
        "fold": fold.name,
        "train_rows": int(train.sum()),
        "test_rows": int(test.sum()),
        "test_targets": int((measured[fold.test_rows].any(axis=0) & fold.test_targets).sum()),
        "test_samples": len(tested),
        "also_in_training": len(tested & trained),
    }


def _fold_heading(layer: Layer) -> Text:
    if layer.repeated:
        return say("label-seed")
    return say("label-held-out-dataset" if layer.by == "cohort" else "label-fold")


def _size_table(layer: Layer, sizes: pl.DataFrame) -> Table:
    return Table(
        "fold_sizes",
        sizes,
        say("fold-sizes-title"),
        say("fold-sizes-note"),
        headings={
            "fold": _fold_heading(layer),
            "train_rows": say("label-training-rows"),
            "test_rows": say("label-test-rows"),
            "test_targets": say("label-test-targets"),
            "test_samples": say("label-test-samples"),
            "also_in_training": say("label-test-samples-trained-on"),
        },
    )


def _score_tables(
    layer: Layer, study: StudyView, scores: rules.Scores, main: str | None
) -> Iterator[Table]:
    first, metric = next(iter(scores)), layer.metric
    folds = list(scores[first])
    sign = favourable_sign(layer)
    note = say("fold-scores-note", size=size_note(layer), sign=sign, first=first)
    shown = [] if layer.rank_only else ["mae", "rmse"]
    if metric not in shown:
        shown.append(metric)
    rows = frame(
        [
            {
                "fold": fold,
                "model": model,
                **{name: _score(layer, fold, model, name) for name in shown},
                "difference": math.nan if model == first else values[fold] - scores[first][fold],
            }
            for fold in folds
            for model, values in scores.items()
        ]
    )
    headings = {"fold": _fold_heading(layer), "model": say("label-model")}
    wide = len(scores) <= MOST_MODEL_COLUMNS
    if wide:
        columns = {f"{model}_score": list(values.values()) for model, values in scores.items()}
        if main is not None:
            columns["difference"] = rows.filter(model=main)["difference"].to_list()
        yield Table(
            "fold_scores",
            frame({"fold": folds, **columns}),
            say("fold-scores-title", metric=metric),
            note,
            place="results",
            headings=headings
            | {f"{model}_score": say("model-label", model=model) for model in scores}
            | {"difference": say("label-model-minus-other", model=main or "", other=first)},
        )
    yield Table(
        "fold_errors",
        _with_features(rows, layer, study),
        say("fold-errors-title"),
        note,
        place="supplement" if wide else "results",
        headings=headings
        | {name: say("label-metric", metric=name) for name in shown}
        | {"difference": say("fold-errors-difference", metric=metric, first=first)}
        | {"features": say("label-features")},
    )


def _with_features(rows: pl.DataFrame, layer: Layer, study: StudyView) -> pl.DataFrame:
    fits = study.table("fits")
    if fits.is_empty() or not layer.pooled_task:
        return rows
    counts = fits.filter(split=layer.split).select("fold", "model", "features")
    return rows.join(counts, on=["fold", "model"], how="left", maintain_order="left")


def _figure(layer: Layer, scores: rules.Scores, candidates: list[str]) -> Figure:
    split, first = split_of(layer), candidates[0]
    metric, folds = layer.metric, list(scores[first])

    def panel(by_model: dict[str, list[float]], heading: str, axis: str, zero: bool) -> Panel:
        labels = [say("model-label", model=model) for model in by_model]
        series = dict(zip(map(str, labels), by_model.values(), strict=True))
        marks = {"": 0.0} if zero else {}
        if len(folds) > MANY_FOLDS:
            span = np.concatenate(list(series.values()))
            data = pl.concat(
                histogram(np.array(values), 15, span).with_columns(series=pl.lit(name))
                for name, values in series.items()
            )
            return Panel(
                "histogram", data, heading, axis, say("label-folds"), marks=marks, labels=labels
            )
        data = pl.concat(
            frame({"label": folds, "value": values, "series": name})
            for name, values in series.items()
        )
        return Panel("bars", data, heading, axis, _fold_heading(layer), marks=marks, labels=labels)

    values = {model: list(by_fold.values()) for model, by_fold in scores.items()}
    panels = [panel(values, say("label-scores"), say("label-metric", metric=metric), False)]
    text = say("fold-scores-shown", metric=metric, folds=split.count(len(folds)))
    if len(candidates) > 1:
        differences = {
            name: np.subtract(values[name], values[first]).tolist() for name in candidates[1:]
        }
        heading = say("label-differences-from", model=first)
        panels.append(
            panel(
                differences,
                heading,
                say("label-difference-in", metric=say("metric-title", metric=metric)),
                True,
            )
        )
        text = say("fold-differences-shown", scores=text, first=first, sign=favourable_sign(layer))
    return Figure(
        "fold_scores",
        panels,
        say("fold-scores-figure-title", held_out=split.held_out),
        say("fold-scores-caption", text=text, size=size_note(layer)),
    )
