"""How much a chosen panel's out-of-fold score overstates what new samples show."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from auditkit.sdk import (
    Analysis,
    Figure,
    Finding,
    Guardrail,
    Layer,
    Method,
    Panel,
    Register,
    StudyView,
    Table,
    hookimpl,
    stats,
    words,
)

from .common import (
    MANY_TARGETS,
    Interval,
    bootstrap_note,
    chosen_by_score,
    frame,
    metric_name,
    number,
    selects,
)
from .core.sensitivity import comparable_development, holdout_gap, on_common_targets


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
    values: dict[str, Any] = {"kept": words.count(len(kept), "target"), "pool": len(panel)}
    if not chosen_by_score(study):
        return Guardrail.from_rule("panel-chosen", **values)
    chosen, every = (stats.defined_mean(part["spearman"].to_numpy()) for part in (kept, panel))
    return Guardrail.from_rule(
        "panel-chosen-by-score",
        model=next(iter(study.candidates)),
        chosen=number(float(chosen)),
        every=number(float(every)),
        **values,
    )


def _optimism(holdout: Layer, study: StudyView) -> Iterator[Finding]:
    model = stats.main_model(holdout, study)
    folds = comparable_development(study, model)
    if folds is None or (gap := holdout_gap(holdout, folds, model)).low is None:
        yield Guardrail.from_rule("optimism-unknown")
        return
    assert gap.high is not None
    worse = -stats.METRICS[holdout.metric].better
    optimism = Interval(worse * gap.estimate, *sorted((worse * gap.low, worse * gap.high)))
    after, before = (
        stats.estimate(layer, model, holdout.metric)
        for layer in on_common_targets(holdout, folds, model)
    )
    title = metric_name(holdout)
    sizes = f"n = {len(folds.samples):,} development and {len(holdout.samples):,} holdout samples"
    row = {
        "model": model,
        **Interval.of(before).columns("development"),
        **Interval.of(after).columns("holdout"),
        **optimism.columns(),
    }
    yield Table(
        "panel_optimism",
        frame([row]),
        f"Optimism of the chosen panel's {title}",
        f"{sizes}; {bootstrap_note(holdout)} in each. Positive optimism means that the rows "
        "which chose the panel gave the better score.",
        place="results",
        headings={
            "model": "Model",
            "development": "Out of fold (95% CI)",
            "holdout": "Holdout (95% CI)",
            "estimate": "Optimism (95% CI)",
        },
    )
    points = frame({"x": before.targets, "y": after.targets, "label": holdout.targets}).drop_nulls()
    points = points.drop("label") if len(points) > MANY_TARGETS else points
    metric = stats.METRICS[holdout.metric].title
    yield Figure(
        "panel_optimism",
        [Panel("scatter", points, words.capital(metric), "Holdout", "Out of fold", diagonal=True)],
        "The chosen targets, on the rows that chose them and on new rows",
        f"Each point is a target's {metric} under {model}; on the line, both are equal. {sizes}; "
        "no intervals.",
        place="supplement",
    )
    yield Guardrail.from_rule(
        "optimism-shown" if optimism.side > 0 else "optimism-not-shown",
        metric=title,
        before=number(before.overall),
        after=number(after.overall),
        optimism=optimism.text(signed=True),
    )
    yield Method(
        "The optimism of the panel was the amount by which its out-of-fold score bettered its "
        "score in the holdout, which took no part in choosing it. The holdout's models train on "
        "more rows and its predictions are not pooled over folds; both make this an underestimate."
    )


@hookimpl
def register_analyses(register: Register[Analysis]) -> None:
    register("panel-optimism", PanelOptimism)
