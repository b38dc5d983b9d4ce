"""Puts fresh tables where an entry has them, as older ones kept less among the outcomes."""

from pathlib import Path

import polars as pl

from auditkit.ledger import verifier
from auditkit.ledger.writer import Ledger
from auditkit.modelling.weights import store_as_sealed
from auditkit.record.files import MODELS, WIDE_MODELS, is_telling_table
from auditkit.record.study import Entry


def match_layout(ledger: Ledger, entry: Entry, folder: Path) -> None:
    """`folder` holds the entry as this version would seal it. No row is lost or changed."""
    sealed = ledger.files(entry)
    if MODELS in sealed and (folder / MODELS).exists():
        public = _models_in(ledger.checked(entry, MODELS))
        if WIDE_MODELS not in sealed and (folder / WIDE_MODELS).exists():
            store_as_sealed(folder, pl.lit(True))
        elif WIDE_MODELS in sealed and public != _models_in(folder / MODELS):
            store_as_sealed(folder, pl.col("model").is_in(public))
    for name in set(filter(is_telling_table, verifier.list_files(folder))).difference(sealed):
        apart, in_the_open = folder / name, folder / "tables" / Path(name).name
        if in_the_open.exists():
            both = (pl.read_parquet(path.read_bytes()) for path in (in_the_open, apart))
            pl.concat(both).write_parquet(apart)
        apart.replace(in_the_open)


def _models_in(path: Path) -> set[str]:
    return set(pl.read_parquet(path.read_bytes(), columns=["model"])["model"].unique())
