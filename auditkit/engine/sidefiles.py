"""Inputs that the protocol names itself, rather than through a source."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.contracts.block import Block
from auditkit.data.cohort import InputFile
from auditkit.data.ids import match_features
from auditkit.data.tables import read_table
from auditkit.errors import InputError, listing


def file_sha256(path: Path) -> str | None:
    """None if the file cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


@dataclass
class SideFiles:
    """Reads them, and remembers each for the seal."""

    base: Path
    inputs: list[InputFile] = field(default_factory=list)

    def note(self, name: str) -> Path:
        path = self.base / Path(name).expanduser()
        if (digest := file_sha256(path)) is None:
            raise InputError(f"Cannot read {path}. Paths are relative to the protocol file.")
        self.inputs.append(InputFile(path.name, path, digest, path.stat().st_size))
        return path

    def by_target(self, name: str, targets: Sequence[str]) -> pl.DataFrame:
        """The rows of `targets`, less the first column, which names them."""
        table = read_table(path := self.note(name)).drop_nulls(pl.first())
        if table.width < 2 or table[:, 0].is_duplicated().any():
            raise InputError(f"{path} must name each target once, beside one column or more.")
        rows = match_features(targets, table[:, 0].to_list())
        if lacking := [target for target, row in zip(targets, rows, strict=True) if row < 0]:
            raise InputError(f"{path} has no row for {listing(lacking)}. Add one for each target.")
        return table[rows, 1:]

    def target_features(self, name: str, targets: Sequence[str]) -> Block:
        table = self.by_target(name, targets)
        return Block(targets, table.columns, _numbers(table, name))

    def classes(self, name: str, targets: Sequence[str]) -> list[str]:
        classes = self.by_target(name, targets)[:, 0]
        if lacking := [target for target, kind in zip(targets, classes, strict=True) if not kind]:
            raise InputError(f"{name} gives no class for {listing(lacking)}. Fill it in.")
        return classes.to_list()

    def predictions(self, name: str) -> Block:
        """Samples by targets, from a table of that shape or of sample, target, predicted."""
        table = read_table(path := self.note(name))
        long = table.rename(str.lower, strict=False)
        if {"sample", "target", "predicted"} <= set(long.columns):
            twice = long.filter(pl.struct("sample", "target").is_duplicated())
            if len(twice):
                sample, target = twice.select("sample", "target").row(0)
                raise InputError(f"{path} predicts {target} twice for {sample}. Keep one row.")
            table = long.pivot("target", index="sample", values="predicted")
        samples = table[:, 0]
        if table.width < 2 or samples.has_nulls() or samples.is_duplicated().any():
            raise InputError(
                f"{path} must have a row for each sample, with its id first and a column for each "
                "target; or the columns sample, target and predicted."
            )
        return Block(samples.to_list(), table.columns[1:], _numbers(table[:, 1:], name))


def _numbers(table: pl.DataFrame, name: str) -> Floats:
    blank = pl.all().str.to_lowercase().is_in(["na", "nan", ""])
    table = table.select(pl.when(~blank).then(pl.all()))
    numbers = table.cast(pl.Float64, strict=False).to_numpy()
    wrong = table.select(pl.all().is_not_null()).to_numpy() & ~np.isfinite(numbers)
    for row, column in np.argwhere(wrong)[:1].tolist():
        raise InputError(
            f'{name}: column "{table.columns[column]}" holds "{table[row, column]}". '
            "Write a number with a decimal point there, or leave it blank."
        )
    return numbers
