"""Brings a source's list of samples into the one shape that the engine uses."""

from collections.abc import Mapping

import polars as pl

from auditkit.contracts.names import BATCH_COLUMNS
from auditkit.data.patients import known_patients, with_one_name_a_patient
from auditkit.data.readers.numbers import MISSING
from auditkit.data.readers.sheet import as_text
from auditkit.data.readers.spelling import fold, one_spelling, without_stray_stops
from auditkit.data.readers.spreadsheets import refuse_totals
from auditkit.data.unknowns import says_unknown
from auditkit.errors import InputError, PluginError, listing, suggest
from auditkit.resources import registry

_COLUMNS = ["sample", "group", "group_known", "stratum", "lineage", "xrefs", "excluded", "overlap"]
_ADDED_BY_THE_ENGINE = {"cohort", "origin", "part"}
_UNKNOWN = {fold(word) for word in MISSING} - {"none"}
_NOTHING = _UNKNOWN | {"none", "no", "false", "0", "-"}
"""What people write for no reason, or no other id."""


def standardise(
    listed: pl.DataFrame, renamed: Mapping[str, str] | None = None, *, loosely: bool = True
) -> pl.DataFrame:
    """Check a source's samples, and complete their columns. `renamed` maps names to lineages.

    Unless `loosely`, as in studies of 0.1.0, patients' ids are compared but for case and spacing.
    """
    if "sample" not in listed.columns:
        raise PluginError('The table from list_samples needs a column "sample".')
    if taken := sorted(_ADDED_BY_THE_ENGINE.intersection(listed.columns)):
        raise PluginError(f'A study has its own column "{taken[0]}". Rename it in list_samples.')
    table = pl.DataFrame([as_text(column) for column in listed])
    table = table.with_columns(
        pl.lit(None, pl.String).alias(name) for name in _COLUMNS if name not in table.columns
    )
    if table.is_empty():
        raise InputError("It lists no samples.")
    if len(blank := table["sample"].is_null().arg_true()):
        raise InputError(f"Sample number {blank[0] + 1} has no id. Name or remove its row.")
    ids = table["sample"]
    refuse_totals(ids.to_list(), "sample")
    if len(repeated := ids.filter(one_spelling(ids).is_duplicated()).unique().sort()):
        raise InputError(f"Samples are listed twice: {listing(repeated)}. Keep one row for each.")

    group = known_patients(table["group"]) if loosely else table["group"]
    group = _known(group, _UNKNOWN | {"unknown", "-", "?"})
    stratum = _known(without_stray_stops(table["stratum"]), _UNKNOWN).fill_null("")
    lineages = _lineages(renamed or {}, set(stratum.unique()) - {""})
    usual = {name: lineages.get(fold(name), name) for name in stratum.unique()}
    xrefs = pl.col("xrefs").fill_null("").str.replace_all(r"\s*;\s*", ";").str.split(";")
    table = table.with_columns(
        group=pl.coalesce(group, "sample"),
        group_known=group.is_not_null(),
        stratum=stratum,
        lineage=stratum.replace(usual),
        xrefs=xrefs.list.filter(~pl.element().str.to_lowercase().is_in(_NOTHING)).list.join(";"),
        excluded=_known(table["excluded"], _NOTHING),
        overlap=_known(table["overlap"], _NOTHING),
    )
    if loosely:
        table = with_one_name_a_patient(_without_unknowns(table))
    return table.select(*_COLUMNS, pl.exclude(_COLUMNS)).sort("sample")


def _without_unknowns(table: pl.DataFrame) -> pl.DataFrame:
    """Two samples whose batch or other id is "Unknown" have nothing in common."""
    xrefs = table["xrefs"].str.split(";")
    ids = xrefs.explode().drop_nulls().unique()
    unknown = ids.filter(says_unknown(ids)).to_list()
    batches = (column for column in table if column.name in BATCH_COLUMNS)
    return table.with_columns(
        *(column.set(says_unknown(column), None) for column in batches),
        xrefs.list.filter(~pl.element().is_in(unknown)).list.join(";"),
    )


def _known(column: pl.Series, unknown: set[str]) -> pl.Series:
    """The column with null for "unknown", and one spelling for `P1` and `p 1`, who are one."""
    return one_spelling(column.set(column.str.to_lowercase().is_in(unknown).fill_null(False), None))


def _lineages(renamed: Mapping[str, str], strata: set[str]) -> dict[str, str]:
    known = registry("lineages")["lineages"]
    usual = {fold(name): first for first, synonyms in known.items() for name in (first, *synonyms)}
    for name in renamed:
        if fold(name) not in map(fold, strata):
            raise InputError(
                f'`lineages` names "{name}", which no sample has. {suggest(name, strata)}'
            )
    return usual | {fold(old): usual.get(fold(new), new) for old, new in renamed.items()}
