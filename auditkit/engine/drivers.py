"""Writes the table `features`: with the refit, or with development where no model is frozen."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from auditkit import stats
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.names import TARGET_BLOCK
from auditkit.engine.context import Context
from auditkit.engine.disclosure import lineage_models_apart, telling_features
from auditkit.engine.planning.plan import selects
from auditkit.engine.sealed_layers import observed_of, rows_of
from auditkit.modelling.cross_validation import FoldResult
from auditkit.modelling.dataset import Dataset
from auditkit.modelling.feature_ranking import ranked, tally
from auditkit.modelling.features import FeatureSpace
from auditkit.modelling.frozen import FrozenModels
from auditkit.record.files import APART
from auditkit.record.findings import write_table
from auditkit.record.matrices import coded, constants
from auditkit.record.study import Record

# So many signs of a wide model's weights could tell of its outcomes, so an export withholds them.
_TALLY = "outcomes/fold_features.parquet"


def write_fold_features(
    context: Context,
    record: Record,
    folder: Path,
    data: Dataset,
    rows: pl.DataFrame,
    folds: Sequence[FoldResult],
) -> None:
    """Keep what the folds chose for the refit. A benchmark has none, so it ranks them now."""
    tallies = {model: tally(folds, model) for model in context.protocol.models}
    if not selects(context.protocol):
        leaders = {model: ranked(one, {}) for model, one in tallies.items()}
        _write_features(context, record, folder, leaders, rows, data.targets, data.observed)
        return
    labels, models = _labels(context), list(tallies)
    parts = (
        one.drop("number").hstack(
            labels[one["number"]].with_columns(model=coded(models, np.full(len(one), place)))
        )
        for place, one in enumerate(tallies.values())
    )
    (folder / _TALLY).parent.mkdir(exist_ok=True)
    pl.concat(parts).write_parquet(folder / _TALLY)


def write_final_features(
    context: Context, record: Record, folder: Path, frozen: FrozenModels
) -> None:
    """A study that version 0.1.0 developed did not keep its folds' choices, and gets no table."""
    develop = record.stage("develop")
    if develop is None or _TALLY not in record.ledger.files(develop):
        return
    parts = {
        part: observed
        for part in ("development", "holdout")
        if (part == "development" or record.stage("open:holdout"))
        and (observed := observed_of(record, part)) is not None
    }
    rows = pl.concat(rows_of(record, part) for part in parts)
    stored = pl.read_parquet(record.outcomes_file(develop, _TALLY).read_bytes())
    numbers = _labels(context).cast(pl.String).with_row_index("number").cast({"number": pl.Int32})
    numbers = numbers.with_columns(
        pl.col(name).cast(stored.schema[name], strict=False) for name in ("block", "feature")
    )
    stored = stored.join(numbers, on=["block", "feature"], maintain_order="left")
    leaders = {
        model: ranked(
            stored.filter(model=model), {max(one.target, 0): one for one in frozen.of(model)}
        )
        for model in context.protocol.models
    }
    _write_features(
        context, record, folder, leaders, rows, record.targets, np.vstack([*parts.values()])
    )


def _labels(context: Context) -> pl.DataFrame:
    """Each feature's block and label, in the row of its number."""
    assembly = context.assembly
    blocks = {**assembly.space.blocks, TARGET_BLOCK: assembly.target_features.features}
    owners = np.repeat(np.arange(len(blocks)), [len(labels) for labels in blocks.values()])
    features = coded([one for labels in blocks.values() for one in labels], np.arange(len(owners)))
    return pl.DataFrame({"block": coded(list(blocks), owners), "feature": features})


def _write_features(
    context: Context,
    record: Record,
    folder: Path,
    leaders: Mapping[str, pl.DataFrame],
    rows: pl.DataFrame,
    targets: Sequence[str],
    observed: Floats,
) -> None:
    """Adds each feature's own `correlation` with the outcome, which a later cohort may repeat."""
    table = pl.concat(one.select(*constants(model=name), pl.all()) for name, one in leaders.items())
    listed = table["slot"].to_numpy(), table["number"].to_numpy()
    # The report prints these weights, and an export cannot withhold the report.
    if (told := telling_features(context.assembly, rows, ~np.isnan(observed), *listed)).any():
        places = pl.int_range(1, pl.len() + 1).over("model", "slot")
        table = table.filter(~told).with_columns(rank=places)
    numbers, slots = table["number"].to_numpy(), table["slot"].to_numpy()
    of_samples, correlations = numbers < len(context.assembly.space), np.full(len(table), np.nan)
    used, columns = np.unique(numbers[of_samples], return_inverse=True)
    values, scores = _values(context, rows, used), _outcome_scores(context, targets, observed)
    pairs = columns, slots[of_samples]
    found = stats.associations(values, scores, pairs, rows["group"], rows["origin"])
    correlations[of_samples] = found.correlation
    table = table.hstack(_labels(context)[numbers].cast(pl.String)).with_columns(
        target=pl.Series(context.model_targets(targets), dtype=pl.String).gather(slots),
        correlation=correlations,
    )
    first = ("model", "target", "block", "feature")
    table = table.select(*first, pl.exclude(*first, "slot", "number"))
    apart = pl.col("model").is_in(lineage_models_apart(context.assembly, record))
    write_table(folder, "features", table.remove(apart))
    if len(own := table.filter(apart)):
        write_table(folder / APART, "features", own)


def _values(context: Context, rows: pl.DataFrame, numbers: Ints) -> Floats:
    """Rows by the features of these `numbers`, which are in rising order."""
    by_block = _labels(context)[numbers].group_by("block", maintain_order=True)
    space = FeatureSpace({str(block): own["feature"].to_list() for (block,), own in by_block})
    data = context.assembly.profiles(space, rows)
    return data.values.T[data.column]


def _outcome_scores(context: Context, targets: Sequence[str], observed: Floats) -> Floats:
    keys = context.protocol.keys
    if not keys.learned:
        return stats.outcome_scores(keys.outcome_type, observed, pooled=context.protocol.pooled)
    columns = zip(map(keys.type_of, targets), observed.T, strict=True)
    return np.hstack([stats.outcome_scores(kind, one[:, None]) for kind, one in columns])
