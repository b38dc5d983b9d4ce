"""The matrices of a DepMap release, in each of its layouts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from auditkit.sdk import (
    File,
    Files,
    Floats,
    InputError,
    Matrix,
    Wide,
    as_flag,
    column_key,
    registry,
)

from .. import tidy

_DEFAULT_FLAGS = ("IsDefaultEntryForModel", "is_default_entry")
# No log2(x + 1) copy number reaches this, and a genome-wide linear matrix always passes it.
_LOG2_CEILING = 15
_FULL_MATRIX = (500, 15_000)


def release_file(names: str | Sequence[str]) -> File:
    return File(names, hint=registry("depmap")["hint"])


def release_matrix(file: File, unit: Any, **options: Any) -> Matrix:
    """A matrix with a row for each model, or for each profile with a default among them."""
    layout = Wide(registry("depmap")["annotations"], id="ModelID")
    return Matrix(file, unit=unit, layout=layout, samples=_default_entries, **options)


def _default_entries(records: pl.DataFrame) -> pl.Expr:
    flag = next((name for name in _DEFAULT_FLAGS if name in records.columns), None)
    if flag is None:
        return pl.col("id")
    default = as_flag(records[flag])
    if len(blank := records.filter(default.is_null())["id"].drop_nulls()):
        raise InputError(f'Column "{flag}" is blank for {blank[0]}. Write Yes or No there.')
    return pl.when(default).then("id")


def copy_number(files: Files, release: str | None, scale: str | None, wes: bool) -> list[Matrix]:
    names = registry("depmap")["copy_number"]
    file = release_file([names["wgs"], names["either_scale"], names["portal_log2"]])
    found = (files.find(file) or names["wgs"]).removesuffix(".gz")
    if not files.find(file) and files.find(release_file(names["wes"])):
        return [_exomes(files)]
    if found != names["either_scale"]:  # which holds the exomes already
        unit = "log2_copy_ratio" if found == names["portal_log2"] else "copy_ratio"
        return [release_matrix(file, unit), *([_exomes(files)] if wes else [])]
    if scale:
        linear, basis = scale == "linear", "is as declared"
    elif release:
        linear, basis = release >= names["linear_from"], f"follows from the release, {release}"
    else:
        return [release_matrix(file, _scale_of, note="The scale was told from the highest value.")]
    unit = "copy_ratio" if linear else "log2_copy_ratio"
    return [release_matrix(file, unit, note=f"The scale {basis}.")]


def _exomes(files: Files) -> Matrix:
    """Copy number from exomes, with a row for each model or for each model condition."""
    hint = f"copy_number_wes = true needs it. {registry('depmap')['hint']}"
    file = File(registry("depmap")["copy_number"]["wes"], hint=hint)
    matrix = release_matrix(file, "copy_ratio", required=True)
    header = set(map(column_key, files.header(file))) if files.find(file) else set()
    if column_key("ModelID") in header or column_key("ModelConditionID") not in header:
        return matrix
    return replace(
        matrix,
        layout=Wide(registry("depmap")["annotations"], id="ModelConditionID"),
        samples=lambda records: _models_of_conditions(files, records),
        repeated_samples="mean",
    )


def _models_of_conditions(files: Files, records: pl.DataFrame) -> pl.Expr:
    """The model of each condition's default entry. An unknown condition stays, as unlisted."""
    conditions = files.table(
        release_file(registry("depmap")["conditions"]), "ModelConditionID", "ModelID"
    )
    model = tidy.look_up(pl.col("id"), dict(conditions.drop_nulls().rows()))
    # Another entry is marked "No_" and the id of the profile that was preferred to it.
    flags = records.select(pl.col("IsDefaultEntryForMC").str.replace(r"(?i)^no_.*", "No"), "id")
    default = tidy.flag(flags, "IsDefaultEntryForMC", key="id", file=None)
    return pl.when(default).then(pl.coalesce(model, "id"))


def _scale_of(values: Floats) -> str:
    """Tell linear from log2 copy number by the highest value, since neutral is 1 on both."""
    if np.fmax.reduce(values, axis=None) > _LOG2_CEILING:
        return "copy_ratio"
    if all(size >= least for size, least in zip(values.shape, _FULL_MATRIX, strict=True)):
        return "log2_copy_ratio"
    raise InputError(
        "Its values could be log2(x + 1), as up to 23Q4, or linear, as from 24Q2. Give the "
        'cohort its release, such as release = "24Q4", or copy_number_scale = "linear" or "log2".'
    )
