"""Each model against each other one, overall and for each target."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import polars as pl
from pydantic import Field

from auditkit.sdk import (
    EVERY_OUTCOME_TYPE,
    LEVEL,
    MEAN,
    Analysis,
    Finding,
    Layer,
    StudyView,
    Table,
    caption,
    descriptive,
    favourable_sign,
    frame,
    metric_name,
    say,
    stats,
)

from .references import unlearned_references

Pair = tuple[str, str]


class Pairs(Analysis):
    """The difference between each pair of models, overall and for each target."""

    by_default = True
    outcome_types = EVERY_OUTCOME_TYPE

    most_models: int = Field(12, ge=2)
    """With more models than this, only the leading one is set against each other one."""
    most_intervals: int = Field(5000, ge=0)
    """How many differences for single targets get an interval, whole pairs at a time."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        models = _models(layer, study)
        leading = len(models) > self.most_models
        pairs = [(models[0], one) for one in models[1:]] if leading else combinations(models, 2)
        optimism = {name: stats.selection_optimism(layer, study, name) for name in models}
        compared = {
            pair: found
            for pair in pairs
            for found in [stats.compare(layer, *pair, optimism=optimism[pair[0]])]
            if not math.isnan(found.difference.estimate)
        }
        if not compared:
            return
        overall = _overall(compared, layer)
        affordable = max(self.most_intervals // len(layer.targets), int(len(layer.targets) == 1))
        by_target = (_by_target(layer, pair, at < affordable) for at, pair in enumerate(compared))
        rows = pl.concat([overall, *by_target], how="diagonal").select(
            "model", "versus", "target", pl.lit(layer.metric).alias("metric"), *overall.columns[2:]
        )
        facts = {
            "caption": caption(layer),
            "pairs": len(compared),
            "corrected": any(optimism.values()),
        }
        partly = affordable < len(compared)
        note = say(
            "pairs-note", metric=layer.metric, partly=partly, with_intervals=affordable, **facts
        )
        yield Table("pairs", rows, say("pairs-title"), note, place="data")
        # With one model and its references, the table `references` has said all this.
        if len(set(models) - set(study.references)) > 1 and not descriptive(layer):
            yield Table(
                "head_to_head",
                overall,
                say("pairs-summary-title"),
                say("pairs-summary-note", sign=favourable_sign(layer), leading=leading, **facts),
                headings={
                    "model": say("core-model"),
                    "versus": say("pairs-versus-heading"),
                    "estimate": say(
                        "with-interval", text=say("core-difference-in", metric=metric_name(layer))
                    ),
                    "p_adjusted": say("candidates-p-heading"),
                    "verdict": say("pairs-verdict-heading"),
                },
            )


def _models(layer: Layer, study: StudyView) -> list[str]:
    """The leading model, the other candidates, the rest, and last the references."""
    # The constant reference predicts another target than a scored endpoint.
    unfit = [*unlearned_references(layer, study), *([MEAN] if layer.scored else [])]
    present = [name for name in stats.models(layer) if name not in unfit]
    others = (name for name in present if name not in study.references)
    order = (stats.main_model(layer, study), *study.candidates, *others, *study.references)
    return [name for name in dict.fromkeys(order) if name in present]


def _overall(compared: dict[Pair, stats.Comparison], layer: Layer) -> pl.DataFrame:
    in_layer = stats.holm([found.p for found in compared.values()]).tolist()
    adjusted = [stats.after_tries(p, layer.tries) for p in in_layer]
    judged = not descriptive(layer)
    verdicts = {1: "better", -1: "worse", 0: "unclear"}
    rows = [
        {
            "model": model,
            "versus": versus,
            **found.difference.columns(),
            "p_adjusted": p,
            "verdict": verdicts[found.side if p < LEVEL else 0] if judged else None,
        }
        for ((model, versus), found), p in zip(compared.items(), adjusted, strict=True)
    ]
    numbers = pl.col("estimate", "low", "high", "p_adjusted").cast(pl.Float64)
    return frame(rows).with_columns(numbers, pl.col("verdict").cast(pl.String))


def _by_target(layer: Layer, pair: Pair, intervals: bool) -> pl.DataFrame:
    """What `stats.compare` gives for each target, but from one pass over them all."""

    def difference(part: Layer, intervals: bool = False) -> stats.Estimate:
        return stats.difference(part, *pair, layer.metric, intervals=intervals)

    found = (
        stats.within_folds(layer, difference)
        if descriptive(layer)
        else difference(layer, intervals)
    )
    columns = {"estimate": found.targets, "low": found.target_low, "high": found.target_high}
    table = pl.DataFrame({"model": pair[0], "versus": pair[1], "target": layer.targets} | columns)
    return table.filter(~np.isnan(found.targets)).fill_nan(None)
