"""Where the weights of frozen models are stored.

With more features than training rows, a model's weights and its training features can give every
training outcome away, and the weight of a rare lineage or level gives away those of its few
patients. Such a model is stored among the outcomes, which an export withholds.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from auditkit.record.files import (
    APART,
    ESTIMATORS,
    JOINT,
    MODELS,
    WIDE_ESTIMATORS,
    WIDE_JOINT,
    WIDE_MODELS,
    WithheldError,
)
from auditkit.record.findings import write_table
from auditkit.record.study import Entry, Record

_PIECE = 2**24
"""Bytes in a cell of a joint model's file, as a Parquet page has a limit."""


def kept_apart(fits: pl.DataFrame, disclosing: Sequence[str]) -> pl.Expr:
    """Selects the rows of the models whose weights can give outcomes away."""
    wide = fits.filter(pl.col("features") > pl.col("rows"))["model"].unique().to_list()
    return pl.col("model").is_in([*wide, *disclosing])


def write_weights(
    folder: Path,
    fits: pl.DataFrame,
    models: pl.DataFrame,
    dumps: Sequence[bytes | None],
    apart: pl.Expr,
) -> None:
    """Store the table `models`, and the `dumps` of the fits that are not linear."""
    frozen = fits.select("model", frozen=pl.Series(dumps, dtype=pl.Binary))
    _write_models(folder, models, apart)
    frozen.select(pl.when(~apart).then("frozen")).write_parquet(folder / ESTIMATORS)
    if (own := frozen.select(pl.when(apart).then("frozen")))["frozen"].count():
        own.write_parquet(folder / WIDE_ESTIMATORS)


def write_joint_weights(folder: Path, dumps: Mapping[str, bytes], apart: pl.Expr) -> None:
    """Store the models whose targets' weights are held together, if there are any."""
    if not dumps:
        return
    rows = [
        (model, dump[start : start + _PIECE])
        for model, dump in dumps.items()
        for start in range(0, len(dump), _PIECE)
    ]
    pieces = pl.DataFrame(rows, schema={"model": pl.String, "piece": pl.Binary}, orient="row")
    for name, own in ((JOINT, ~apart), (WIDE_JOINT, apart)):
        if len(kept := pieces.filter(own)):
            kept.write_parquet(
                folder / name, compression="uncompressed", statistics=False, row_group_size=1
            )


def read_joint_weights(record: Record, entry: Entry, models: Sequence[str]) -> dict[str, bytes]:
    """The dumps of those `models` that `write_joint_weights` stored."""
    found: dict[str, bytes] = {}
    for name in (JOINT, WIDE_JOINT):
        if name in record.ledger.files(entry) and record.holds(entry, name):
            pieces = pl.scan_parquet(record.ledger.checked(entry, name), glob=False)
            wanted = pieces.filter(pl.col("model").is_in(list(models))).collect()
            found |= {model: b"".join(own["piece"]) for (model,), own in wanted.group_by("model")}
    return found


def read_weights(record: Record, entry: Entry) -> tuple[pl.DataFrame, pl.LazyFrame, list[str]]:
    """An entry's `fits` with their dumps as `frozen`, its table `models` in the same order, and
    the names of the models that an export withholds, which are in neither."""
    fits, files = record.parts("fits", entry)[0].collect(), record.ledger.files(entry)
    apart = [name for name in (WIDE_MODELS, WIDE_ESTIMATORS, WIDE_JOINT) if name in files]
    dumps = (
        pl.read_parquet(record.ledger.checked(entry, name).read_bytes())["frozen"]
        for name in (ESTIMATORS, WIDE_ESTIMATORS)
        if name in files and record.holds(entry, name)
    )
    fits, withheld = fits.with_columns(frozen=pl.coalesce(*map(pl.lit, dumps))), []
    if not all(record.holds(entry, name) for name in apart):
        public = pl.read_parquet(record.ledger.checked(entry, MODELS).read_bytes())["model"]
        weighted = fits.filter(pl.col("features") > 0)["model"].unique(maintain_order=True)
        withheld = weighted.filter(~weighted.is_in(public.unique().to_list())).to_list()
    kept = ~pl.col("model").is_in(withheld)
    models = _in_order(pl.concat(record.parts("models", entry)).filter(kept), fits)
    return fits.filter(kept), models, withheld


def _in_order(models: pl.LazyFrame, fits: pl.DataFrame) -> pl.LazyFrame:
    return pl.concat(models.filter(model=one) for one in fits["model"].unique(maintain_order=True))


def store_as_sealed(folder: Path, public: pl.Expr) -> None:
    """Divide freshly written weights as an entry did, which has the `public` rows in the open."""
    paths = [path for name in (MODELS, WIDE_MODELS) if (path := folder / name).exists()]
    both = pl.concat(pl.read_parquet(path.read_bytes()) for path in paths)
    fits = pl.read_parquet((folder / "tables/fits.parquet").read_bytes())
    models = _in_order(both.lazy(), fits).collect()
    (folder / WIDE_MODELS).unlink(missing_ok=True)
    _write_models(folder, models, ~public)


def _write_models(folder: Path, models: pl.DataFrame, apart: pl.Expr) -> None:
    write_table(folder, "models", models.remove(apart))
    if len(own := models.filter(apart)):
        write_table(folder / APART, "models", own)


def withheld_weights(model: str) -> WithheldError:
    return WithheldError(
        f'This export withholds the weights of "{model}". They could give training outcomes '
        "away, as the model has more features than training samples, or rests on a lineage, level "
        "or other 0/1 feature that can single patients out. "
        "Ask the author for an export made with --with-predictions."
    )
