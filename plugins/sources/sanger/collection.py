"""What the biobank and Cell Model Passports have in common."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import polars as pl

from auditkit import sdk

from .. import tidy
from .options import SangerOptions


@dataclass(frozen=True)
class Collection:
    """One of the two file sets, read with a cohort's options."""

    registry: ClassVar[dict[str, Any]]

    options: SangerOptions
    files: sdk.Files

    def file(self, role: str, named: str | None = None) -> sdk.File:
        """The registry's file for `role`, or the one that the protocol names in its place."""
        file = sdk.File(**self.registry["files"][role])
        return replace(file, names=named) if named else file

    def mark_overlap(self, models: pl.DataFrame, noun: str, counts: dict[str, int]) -> pl.DataFrame:
        """Turn `linked` into `overlap` for the linked models and their donors' other models.

        `models` must be the whole list: a donor may be linked through a model outside the cohort.
        """
        linked, donor = pl.col("linked"), pl.col("donor")
        models = models.with_columns(donor=tidy.id_key(pl.col("group"))).with_columns(
            overlap=pl.when(linked)
            .then(pl.lit("linked to a Broad model"))
            .when(donor.is_not_null() & linked.any().over(donor))
            .then(pl.lit("same donor as a model linked to Broad"))
        )
        eligible = models.filter(pl.col("excluded").is_null())
        free = eligible.filter(pl.col("overlap").is_null())
        direct = len(eligible.filter(linked))
        tidy.reconcile(
            self.files,
            {
                **counts,
                f"Eligible {noun}": len(eligible),
                "Their donors": _count_donors(eligible),
                "Linked to a Broad model": direct,
                "Not linked, but of a linked donor": len(eligible) - len(free) - direct,
                f"Eligible {noun} with no link to Broad": len(free),
                "Donors with no link to Broad": _count_donors(free),
            },
        )
        return models.drop("linked", "donor")


def _count_donors(models: pl.DataFrame) -> int:
    return models["donor"].fill_null(models["sample"]).n_unique()
