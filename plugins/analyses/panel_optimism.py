"""How much a chosen panel's out-of-fold score overstates what new samples show."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from auditkit.sdk import (
    MANY_TARGETS,
    Analysis,
    Figure,
    Finding,
    Guardrail,
    Interval,
    Layer,
    Method,
    Panel,
    Register,
    StudyView,
    Table,
    bootstrap_note,
    chosen_by_score,
    frame,
    hookimpl,
    metric_name,
    say,
    selects,
    stats,
)

from .core.sensitivity import comparable_development


class PanelOptimism(Analysis):
    """The out-of-fold score of a chosen panel, against its score in the holdout."""

    by_default = True
    roles = frozenset({"development", "holdout"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if (panel := study.table("panel")).is_empty():
            return
        if layer.role == "holdout":
            yield from _optimism(layer, study)
        elif selects(layer, study):
            yield _choice(panel, study)


def _choice(panel: pl.DataFrame, study: StudyView) -> Guardrail:
    kept = panel.drop_nulls("rank")
    values: dict[str, Any] = {"kept": len(kept), "pool": len(panel)}
    if not chosen_by_score(study):
        return Guardrail.from_rule("panel-chosen", **values)
    chosen, every = (stats.defined_mean(part["spearman"].to_numpy()) for part in (kept, panel))
    return Guardrail.from_rule(
        "panel-chosen-by-score",
        model=next(iter(study.candidates)),
        chosen=chosen,
        every=every,
        **values,
    )


def _optimism(holdout: Layer, study: StudyView) -> Iterator[Finding]:
    model = stats.main_model(holdout, study)
    folds = comparable_development(study, model, holdout)
    compared = stats.compare_layers(folds, holdout, model, holdout.metric) if folds else None
    if folds is None or compared is None or compared.gain.low is None:
        yield Guardrail.from_rule("optimism-unknown")
        return
    optimism = compared.gain
    after, before = (
        stats.estimate(layer, model, holdout.metric)
        for layer in stats.on_common_targets(holdout, folds, model)
    )
    title = metric_name(holdout)
    sizes = say(
        "panel-optimism-sizes", development=len(folds.samples), holdout=len(holdout.samples)
    )
    row = {
        "model": model,
        **Interval.of(before).columns("development"),
        **Interval.of(after).columns("holdout"),
        **optimism.columns(),
    }
    yield Table(
        "panel_optimism",
        frame([row]),
        say("panel-optimism-title", metric=title),
        say("panel-optimism-note", sizes=sizes, intervals=bootstrap_note(holdout)),
        place="results",
        headings={
            "model": say("label-model"),
            "development": say("label-out-of-fold-interval"),
            "holdout": say("label-holdout-interval"),
            "estimate": say("label-optimism-interval"),
        },
    )
    points = frame({"x": before.targets, "y": after.targets, "label": holdout.targets}).drop_nulls()
    points = points.drop("label") if len(points) > MANY_TARGETS else points
    metric = say("label-metric", metric=holdout.metric)
    yield Figure(
        "panel_optimism",
        [
            Panel(
                "scatter",
                points,
                metric,
                say("label-holdout"),
                say("label-out-of-fold"),
                diagonal=True,
            )
        ],
        say("panel-optimism-figure-title"),
        say("panel-optimism-caption", metric=holdout.metric, model=model, sizes=sizes),
        place="supplement",
    )
    yield Guardrail.from_rule(
        "optimism-shown" if compared.side > 0 else "optimism-not-shown",
        metric=title,
        before=before.overall,
        after=after.overall,
        optimism=optimism,
    )
    yield Method(say("panel-optimism-method"))


@hookimpl
def register_analyses(register: Register[Analysis]) -> None:
    register("panel-optimism", PanelOptimism)
