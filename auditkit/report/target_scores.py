"""Each target's scores and leading features, from the tables that every export holds."""

from collections.abc import Sequence

import polars as pl
import polars.selectors as cs

from auditkit.contracts.names import adapted_model
from auditkit.record.study import Record
from auditkit.report.evidence import LayerFacts


def public_table(record: Record, name: str) -> pl.LazyFrame | None:
    """A sealed table without the parts that an export withholds; None if nothing is left."""
    parts = [
        pl.scan_parquet(record.ledger.checked(entry, file), glob=False, hive_partitioning=False)
        for entry in record.current
        for file in sorted(record.ledger.files(entry))
        if file.startswith(f"tables/{name}.")
    ]
    as_text = (cs.enum() | cs.categorical()).cast(pl.String)
    plain = [part.with_columns(as_text) for part in parts]
    return pl.concat(plain, how="diagonal_relaxed") if plain else None


def main_model(record: Record, layer: LayerFacts) -> str | None:
    """The model that a layer is about: the selected one or else, say, the first imported one."""
    scored = layer.scores["model"].unique(maintain_order=True).to_list()
    references = record.protocol.references
    return min(scored, key=lambda one: (one != record.selected, one in references), default=None)


def shown_models(record: Record, layer: LayerFacts, *, candidates: bool) -> list[str]:
    """The main model, the references from the best down, and the rest in the protocol's order,
    since the best of many would flatter. Other `candidates` are left out unless wanted.

    Adapted predictions are exploratory, so they cannot stand under their layer's label.
    """
    keys, main = record.protocol, main_model(record, layer)
    overall = layer.scores.filter(fold="")
    worth = pl.col("estimate") * layer.metric.better
    best_first = overall.sort(worth, descending=True, nulls_last=True, maintain_order=True)
    adapters = (adapter.name for cohort in keys.cohorts.values() for adapter in cohort.adapt)
    adapted = {adapted_model(str(main), name) for name in adapters}
    models = [
        model
        for model in best_first["model"]
        if model not in adapted and (model == main or candidates or model not in keys.candidates)
    ]
    places = {name: at for at, name in enumerate(overall["model"]) if name not in keys.references}
    return sorted(models, key=lambda model: (model != main, places.get(model, -1)))


def target_scores(record: Record, layers: Sequence[LayerFacts]) -> pl.DataFrame:
    """By each layer's metric: layer (its place in the list), model, target, estimate, low, high."""
    schema = {"layer": pl.Int32, "model": pl.String, "target": pl.String}
    empty = pl.DataFrame(schema=schema | dict.fromkeys(("estimate", "low", "high"), pl.Float64))
    if (metrics := public_table(record, "metrics")) is None:
        return empty
    wanted = pl.col("metric").is_in([layer.metric.name for layer in layers])
    rows = metrics.filter(wanted, pl.col("fold").is_null()).drop_nulls("target").collect()
    parts = [empty]
    for place, layer in enumerate(layers):
        divided = record.layer_targets(layer.cohort)
        own = next((targets for targets in divided if targets[0] == layer.part), divided[0])
        found = rows.filter(
            pl.col("split").cast(pl.String).fill_null("") == (layer.split or ""),
            pl.col("target").is_in(own),
            cohort=layer.cohort,
            metric=layer.metric.name,
        )
        parts.append(found.with_columns(layer=place).select(empty.columns))
    return pl.concat(parts, how="vertical_relaxed")
