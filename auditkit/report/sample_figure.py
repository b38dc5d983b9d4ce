"""Every sample's measured against its predicted value, for an export that shares the outcomes."""

from collections.abc import Sequence

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Figure, Panel
from auditkit.contracts.outcomes import CONTINUOUS
from auditkit.record.files import OUTCOMES
from auditkit.record.study import Record
from auditkit.report.evidence import LayerFacts
from auditkit.report.figures.models import model_title
from auditkit.report.target_scores import main_model

MOST_TARGETS = 100


def sample_figure(record: Record, layers: Sequence[LayerFacts]) -> Figure | None:
    """A panel for each cohort whose outcomes the record holds; None if it holds none."""
    continuous = [one for one in record.targets if record.protocol.type_of(one) == CONTINUOUS]
    targets, panels = continuous[:MOST_TARGETS], []
    for layer in layers:
        entry = record.stage("develop" if layer.role == "development" else f"open:{layer.cohort}")
        model = main_model(record, layer)
        if layer.part or not (entry and model and OUTCOMES in record.ledger.files(entry)):
            continue
        if not record.holds(entry, OUTCOMES):
            continue
        keys = ["origin", "sample", "target"]
        outcomes = pl.scan_parquet(record.outcomes_file(entry, OUTCOMES), glob=False)
        predicted = record.scan("predictions").filter(
            pl.col("split").eq_missing(layer.split),
            pl.col("target").is_in(targets),
            cohort=layer.cohort,
            model=model,
        )
        pairs = predicted.join(outcomes.with_columns(pl.col(keys).cast(pl.String)), on=keys)
        data = pairs.select(*keys, "predicted", measured="value").sort(keys).collect()
        if data.height:
            panels.append(_panel(layer, data, model_title(record, model)))
    first = f" The first {MOST_TARGETS} targets are shown." if continuous[MOST_TARGETS:] else ""
    caption = (
        "Each point is one sample and one target. With several targets, values are distances from "
        f"each target’s mean, in standard deviations (SD).{first}"
    )
    title = (
        f"Measured against predicted {words.measure(record.protocol.outcome.measure)}, by sample"
    )
    return Figure("every-sample", panels, title, caption) if panels else None


def _panel(layer: LayerFacts, data: pl.DataFrame, model: str) -> Panel:
    x, y, unit = pl.col("predicted"), pl.col("measured"), ""
    if data["target"].n_unique() > 1:
        scale, unit = x if layer.rank_only else y, " (SD)"
        x = ((x - scale.mean()) / scale.std()).over("target")
        y = ((y - y.mean()) / y.std()).over("target")
    data = data.with_columns(x=x, y=y, series=pl.lit(model))
    axes = f"Measured{unit}", f"Predicted{unit}"
    return Panel("scatter", data, layer.title, *axes, diagonal=not layer.rank_only)
