"""The curves of a binary or survival endpoint, and its exact net benefit."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import polars as pl

from auditkit.sdk import (
    Analysis,
    Earlier,
    Figure,
    Finding,
    Layer,
    Method,
    Panel,
    StudyView,
    Survival,
    Table,
    frame,
    layer_name,
    rounding,
    say,
    sentences,
    size_note,
    stats,
)

from . import panels
from .scored import cut_groups
from .steps import STEP, Bands, observed_risk


class Curves(Analysis):
    """ROC, calibration, decision and Kaplan-Meier curves, and the table of net benefit."""

    by_default = True
    outcome_types = frozenset({"binary", "survival"})

    staircase: Annotated[bool, Earlier(True)] = False
    """Draw survival curves as staircases, which lie above the exact ones between steps."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if layer.repeated:
            return
        model = stats.main_model(layer, study)
        targets = np.flatnonzero(stats.evaluable(layer, model)).tolist()
        for target in targets:
            if layer.scored:
                drawn = _scored(layer, model, self.staircase)
            else:
                drawn = _learned(layer, model, target, self.staircase)
            if drawn:
                yield _figure(layer, model, target, drawn)
        if not targets:
            return
        survival = isinstance(layer.outcome_type, Survival)
        if not layer.rank_only:
            yield _net_benefit(layer)
            yield Method(say("curves-method", survival=survival))
        yield Method(say("curves-steps-method", step=STEP))


def _unrelated(layer: Layer) -> bool:
    """Whether each row is another patient, as the interval of a plain share assumes."""
    return bool(layer.samples["group"].is_unique().all())


def _learned(layer: Layer, model: str, target: int, staircase: bool) -> dict[str, Panel]:
    bands = Bands.of(layer, model, target)
    if len(bands.sizes) < 2:
        return {}
    drawn = {"roc": panels.roc_panel(bands)}
    if not layer.rank_only:
        drawn["calibration"] = panels.calibration_panel(bands, intervals=_unrelated(layer))
        drawn["decision"] = panels.decision_panel(bands, model)
    if isinstance(layer.outcome_type, Survival) and len(groups := bands.groups(3)) > 1:
        names = [say("risk-group-low"), say("risk-group-middle"), say("risk-group-high")]
        named = zip(names if len(groups) == 3 else names[::2], groups, strict=True)
        title = say("survival-by-risk-panel")
        drawn["survival"] = panels.survival_panel(bands, named, title, staircase)
    return drawn


def _scored(layer: Layer, model: str, staircase: bool) -> dict[str, Panel]:
    assert layer.scored is not None
    groups = cut_groups(layer, model)
    above = layer.scored.above_cut(layer.predicted[model][:, 0]) == 1
    bands = Bands.of(layer, model, 0, above == (layer.scored.sign > 0) if groups else None)
    groups = {name: rows[bands.rows] for name, rows in groups.items()}
    if isinstance(layer.outcome_type, Survival):
        if not groups:
            return {}
        title = say("survival-by-cut-panel")
        return {"survival": panels.survival_panel(bands, groups.items(), title, staircase)}
    drawn = {"roc": panels.roc_panel(bands)} if len(bands.sizes) > 1 else {}
    if groups:
        shares = frame(
            [
                {
                    "label": str(name),
                    **observed_risk(bands.outcome_type, bands.observed[rows]).columns(),
                }
                for name, rows in groups.items()
            ]
        ).drop([] if _unrelated(layer) else ["low", "high"])
        title, label = say("shares-panel"), say("shares-axis")
        data = shares.rename({"estimate": "value"})
        drawn["shares"] = Panel("bars", data, title, label, labels=list(groups))
    return drawn


def _figure(layer: Layer, model: str, target: int, drawn: dict[str, Panel]) -> Figure:
    name, kind = layer.targets[target], layer.outcome_type
    horizon = kind.horizon if isinstance(kind, Survival) else None
    facts = {"censored": horizon is not None, "horizon": horizon, "intervals": _unrelated(layer)}
    explained = {
        "roc": say("roc-caption", **facts),
        "calibration": say("calibration-caption", **facts),
        "decision": say("decision-caption"),
        "survival": say("survival-caption"),
        "shares": say("shares-caption", **facts),
    }
    parts = [
        say("panel-caption", letter=letter, lettered=len(drawn) > 1, text=explained[part])
        for letter, part in zip("abcd", drawn, strict=False)
    ]
    note = say("curves-caption", size=size_note(layer), step=STEP, folds=bool(layer.folds))
    return Figure(
        "curves" if target == 0 else f"curves_{target + 1}",
        list(drawn.values()),
        say("curves-title", model=model, target=name, where=layer_name(layer)),
        sentences(*parts, note),
        place="supplement" if layer.role == "development" else "results",
        models=[model],
    )


def _net_benefit(layer: Layer) -> Table:
    parts = []
    for model, predicted in layer.predicted.items():
        for target in np.flatnonzero(stats.evaluable(layer, model)).tolist():
            observed = stats.outcomes(layer)[:, target]
            rows = np.isfinite(observed) & np.isfinite(predicted[:, target])
            follow_up, risks = (
                stats.FollowUp(layer.outcome_type, observed[rows]),
                predicted[rows, target],
            )
            own = [
                panels.net_benefit(follow_up, rounding.gap(risks, threshold) >= 0, threshold)
                for threshold in panels.THRESHOLDS
            ]
            columns = {
                "model": model,
                "target": layer.targets[target],
                "threshold": panels.THRESHOLDS,
            }
            of_all = panels.net_benefit(follow_up, rows[rows], panels.THRESHOLDS)
            parts.append(frame(columns | {"net_benefit": np.array(own) + 0.0, "treat_all": of_all}))
    title, note = say("net-benefit-title"), say("net-benefit-note", size=size_note(layer))
    return Table(
        "net_benefit", pl.concat(parts), title, note, place="data", discloses_outcomes=True
    )
