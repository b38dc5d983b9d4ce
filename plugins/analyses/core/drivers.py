"""Names the features that the main model relies on, from the sealed table `features`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from auditkit.sdk import (
    EVERY_OUTCOME_TYPE,
    Analysis,
    Figure,
    Finding,
    Guardrail,
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    Text,
    rounding,
    say,
    selects,
    sentences,
    stats,
)

MOST_ROWS = 40
"""Of a printed table."""
_MOST_TARGETS = 6
_FEATURES_NAMED, _FEATURES_DRAWN, _FEATURES_ALONE = 2, 5, 10
_DEVELOPMENT = ["development"]


class Drivers(Analysis):
    """The leading features of the main model: a finding, a figure and a table."""

    by_default = True
    outcome_types = EVERY_OUTCOME_TYPE

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        features = study.table("features")
        layers = [one for one in study.layers if one.role == "development" and selects(one, study)]
        if features.is_empty() or not layers:
            return
        model = stats.main_model(layers[0], study)
        own = _best_targets_first(features.filter(model=model), layers, study, model)
        if own.is_empty():
            return
        several_blocks = len(study.candidates[model]) > 1
        bases = own["basis"].unique().sort().to_list()
        weights = sentences(*(say(f"drivers-weights-{basis}") for basis in bases))
        yield _finding(model, own, several_blocks)
        yield _figure(model, own, weights, several_blocks)
        yield _table(model, own, weights, several_blocks)
        yield Method(say("drivers-method", weights=weights, permuted="permutation" in bases))


def feature_name(row: Mapping[str, Any], several_blocks: bool) -> Text:
    facts = {"feature": row["feature"], "block": row["block"], "several_blocks": several_blocks}
    return say("drivers-feature", **facts)


def leaders_by_target(rows: pl.DataFrame, several_blocks: bool) -> list[Text]:
    """Such as "SLFN11 and BCL2L1 for SN38"."""
    return [
        say(
            "drivers-of-target",
            target=target or "",
            features=[feature_name(row, several_blocks) for row in own.iter_rows(named=True)],
        )
        for (target,), own in rows.group_by("target", maintain_order=True)
    ]


def _best_targets_first(
    features: pl.DataFrame, layers: Sequence[Layer], study: StudyView, model: str
) -> pl.DataFrame:
    """Adds each target's `place` by cross-validated score, and whether it is `unpredicted`."""
    metrics = study.table("metrics").filter(pl.col("fold").is_null(), model=model)
    parts = []
    for layer in layers:
        metric = stats.metric_of(layer)
        worst = pl.col("low" if metric.better > 0 else "high")
        lead = metric.better * (worst - pl.lit(metric.chance, pl.Float64))
        own = metrics.filter(cohort=layer.cohort, split=layer.split, metric=layer.metric)
        parts.append(
            own.select(
                "target",
                merit=metric.better * pl.col("estimate"),
                unpredicted=(lead <= rounding.NOISE).fill_null(False),
            )
        )
    scores = pl.concat(parts).unique("target", keep="first", maintain_order=True)
    targets = features.select("target").unique(maintain_order=True)
    targets = targets.join(scores, on="target", how="left", nulls_equal=True, maintain_order="left")
    targets = rounding.sorted_by(targets, "merit", descending=True).with_row_index("place")
    return features.join(targets, on="target", nulls_equal=True).sort("place", "rank")


def _first(own: pl.DataFrame, targets: int, features: int) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The first features of the first targets, and the counts that a sentence needs."""
    total = own["place"].n_unique()
    rows = own.filter(pl.col("place") < targets, pl.col("rank") <= features)
    return rows, {"total": total, "shown": min(targets, total), "some": total > targets}


def _finding(model: str, own: pl.DataFrame, several_blocks: bool) -> Guardrail:
    alone = own["place"].n_unique() == 1
    rows, counts = _first(own, _MOST_TARGETS, _FEATURES_NAMED + 1 if alone else _FEATURES_NAMED)
    first = rows.filter(rank=1).with_columns(pl.col("target").fill_null(""))
    return Guardrail.from_rule(
        "drivers-leading",
        cohorts=_DEVELOPMENT,
        model=model,
        leaders=leaders_by_target(rows, several_blocks),
        unsteady=first.filter(pl.col("fold_share") <= 0.5)["target"].to_list(),
        unpredicted=first.filter("unpredicted")["target"].to_list(),
        named=not alone,
        **counts,
    )


def _figure(model: str, own: pl.DataFrame, weights: str, several_blocks: bool) -> Figure:
    few = own["place"].n_unique() <= 2
    rows, counts = _first(own, _MOST_TARGETS, _FEATURES_ALONE if few else _FEATURES_DRAWN)
    panels = []
    for (target,), part in rows.group_by("target", maintain_order=True):
        labels = [
            say("drivers-bar", feature=feature_name(row, several_blocks))
            for row in part.iter_rows(named=True)
        ]
        panels.append(
            Panel(
                "bars",
                pl.DataFrame({"label": list(map(str, labels)), "value": part["weight"]}),
                say("drivers-panel", target=target) if target else say("drivers-all-targets"),
                say("drivers-axis", permuted=part["basis"][0] == "permutation"),
                marks={"": 0.0},
                labels=labels,
            )
        )
    caption = say("drivers-figure-caption", model=model, weights=weights, **counts)
    return Figure("drivers", panels, say("drivers-figure-title"), caption, cohorts=_DEVELOPMENT)


def _table(model: str, own: pl.DataFrame, weights: str, several_blocks: bool) -> Table:
    each = min(max(MOST_ROWS // own["place"].n_unique(), 1), _FEATURES_ALONE)
    rows, counts = _first(own, MOST_ROWS, each)
    names = [str(feature_name(row, several_blocks)) for row in rows.iter_rows(named=True)]
    rows = rows.with_columns(feature=pl.Series(names))
    rows = rows.select("target", "feature", "weight", "fold_share", "sign_agreement")
    return Table(
        "leading_features",
        rows if rows["target"].count() else rows.drop("target"),
        say("drivers-table-title"),
        say("drivers-table-note", model=model, weights=weights, **counts),
        headings={
            "feature": say("drivers-feature-heading"),
            "weight": say("drivers-weight-heading"),
            "fold_share": say("drivers-share-heading"),
            "sign_agreement": say("drivers-sign-heading"),
        },
        cohorts=_DEVELOPMENT,
    )
