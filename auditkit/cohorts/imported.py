"""Out-of-fold predictions that were made elsewhere, on a study's exported folds."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from auditkit.cohorts.endpoints import require_probabilities
from auditkit.cohorts.loading import LoadedCohorts
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.block import Block
from auditkit.contracts.layer import Fold
from auditkit.data.readers.tables import read_table
from auditkit.errors import InputError, listing, suggest
from auditkit.modelling.features import positions
from auditkit.record.matrices import cells_at

ByFold: TypeAlias = dict[str, Floats]
"""One model's predictions: for each fold by name, its test rows by all the targets."""

_EXPORT = "Make them on the folds that `auditkit table STUDY splits` prints."


def imported_predictions(table: Block, rows: pl.DataFrame, targets: Sequence[str]) -> Floats:
    """An imported table's values for these rows and targets, with NaN where it has none."""
    at = positions(rows["sample"], table.samples), positions(targets, table.features)
    return cells_at(table.values, *at, np.nan)


def out_of_fold(
    cohorts: LoadedCohorts, model: str, rows: pl.DataFrame, measured: Bools, folds: Sequence[Fold]
) -> ByFold:
    """A model's predictions for the development `rows`, refused unless they fit the `folds`.

    Each fold must predict just what it tests: every `measured` cell of the model's targets.
    """
    targets, keys = cohorts.targets, cohorts.keys
    found = {fold.name: np.full((fold.test_rows.sum(), len(targets)), np.nan) for fold in folds}
    for name in cohorts.protocol.development:
        member, own = cohorts.members[name], (rows["origin"] == name).to_numpy()
        if (file := member.keys.imported.get(model)) is None:
            continue
        parts, blocks = _rows_by_fold(file, read_table(member.files.note(file)), folds), {}
        for label, part in parts.items():
            try:
                blocks[label] = block = member.files.predictions(
                    file, member.cohort.samples["sample"], targets, member.keys, part
                )
            except InputError as error:
                raise InputError(f"In fold {label} of {file}: {error}") from None
            require_probabilities(keys, block, file)
        named = positions(targets, list({t for one in blocks.values() for t in one.features})) >= 0
        for fold in folds:
            tested = rows.filter(fold.test_rows & own)
            values = np.full((len(tested), len(targets)), np.nan)
            if fold.name in blocks:
                _refuse_untested(file, fold, blocks[fold.name], tested, targets)
                values = imported_predictions(blocks[fold.name], tested, targets)
            lacking = np.isnan(values) & measured[fold.test_rows & own] & named & fold.test_targets
            if lacking.any():
                row, column = np.argwhere(lacking)[0].tolist()
                raise InputError(
                    f"{file} lacks {lacking.sum():,} of the predictions of fold {fold.name}, such "
                    f"as {targets[column]} for {tested['sample'][row]}. {_EXPORT}"
                )
            found[fold.name][own[fold.test_rows]] = values
    return found


def _rows_by_fold(file: str, table: pl.DataFrame, folds: Sequence[Fold]) -> dict[str, pl.DataFrame]:
    column = next((name for name in table.columns if name.casefold() == "fold"), None)
    if column is None:
        raise InputError(
            f"{file} has no column `fold`. Predictions for a development cohort are out-of-fold, "
            f"and each row names the fold that tested it. {_EXPORT}"
        )
    table, names = table.remove(pl.all_horizontal(pl.all().is_null())), [f.name for f in folds]
    # A column of whole numbers may have been saved as 1.0, 2.0 and so on.
    spellings = {f"{name}.0": name for name in names} | {name: name for name in names}
    parts = table.with_columns(pl.col(column).replace(spellings).fill_null("")).partition_by(
        column, as_dict=True, include_key=False
    )
    if unknown := [str(fold) for (fold,) in parts if fold not in names]:
        raise InputError(
            f'{file} names a fold "{unknown[0]}", which the first split does not have. '
            f"{suggest(unknown[0], names)} {_EXPORT}"
        )
    if not parts:
        raise InputError(f"{file} has no rows. {_EXPORT}")
    return {str(fold): part for (fold,), part in parts.items()}


def _refuse_untested(
    file: str, fold: Fold, block: Block, tested: pl.DataFrame, targets: Sequence[str]
) -> None:
    given = ~np.isnan(block.values)
    samples = given.any(axis=1) & (positions(block.samples, tested["sample"].to_list()) < 0)
    columns = given.any(axis=0) & ~fold.test_targets[positions(block.features, targets)]
    strays = [*np.array(block.samples)[samples], *np.array(block.features)[columns]]
    if strays:
        raise InputError(
            f"{file} predicts {listing(map(str, strays), 3)} in fold {fold.name}, which does not "
            f"test them. These predictions were made on other folds. {_EXPORT}"
        )
