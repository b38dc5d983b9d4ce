"""The matrices of a DepMap release, in each of its layouts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from auditkit.sdk import File, Files, Floats, InputError, Matrix, Wide, as_flag, registry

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
    file = release_file([names["wgs"], names["either_scale"], names["portal_log2"], names["wes"]])
    found = (files.find(file) or names["wgs"]).removesuffix(".gz")
    if found == names["portal_log2"]:
        return [release_matrix(file, "log2_copy_ratio")]
    if found != names["either_scale"]:
        extra = [release_matrix(release_file(names["wes"]), "copy_ratio")] if wes else []
        return [release_matrix(file, "copy_ratio"), *extra]
    if scale:
        linear, basis = scale == "linear", "is as declared"
    elif release:
        linear, basis = release >= names["linear_from"], f"follows from the release, {release}"
    else:
        return [release_matrix(file, _scale_of, note="The scale was told from the highest value.")]
    unit = "copy_ratio" if linear else "log2_copy_ratio"
    return [release_matrix(file, unit, note=f"The scale {basis}.")]


def _scale_of(values: Floats) -> str:
    """Neutral is 1 on both scales, so only the highest amplification tells them apart."""
    if np.fmax.reduce(values, axis=None) > _LOG2_CEILING:
        return "copy_ratio"
    if all(size >= least for size, least in zip(values.shape, _FULL_MATRIX, strict=True)):
        return "log2_copy_ratio"
    raise InputError(
        "Its values could be log2(x + 1), as up to 23Q4, or linear, as from 24Q2. Give the "
        'cohort its release, such as release = "24Q4", or copy_number_scale = "linear" or "log2".'
    )
