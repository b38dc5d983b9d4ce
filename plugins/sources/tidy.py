"""Steps on tables of text that several providers' sources share."""

from collections.abc import Mapping

import polars as pl

from auditkit import sdk

# A case of the Human Cancer Models Initiative, without the suffix that tells its models apart.
HCMI_ID = r"(?i)HCM\p{Pd}[A-Z]+\p{Pd}\d+\p{Pd}[A-Z]\d+"


def has_column(files: sdk.Files, file: sdk.File, name: str) -> bool:
    """Whether the file has the column, whatever its case, spaces and underscores."""
    return sdk.column_key(name) in map(sdk.column_key, files.header(file))


def id_key(ids: pl.Expr) -> pl.Expr:
    """A key to join and group by, which is equal for two spellings of one id."""
    return ids.map_elements(sdk.column_key, return_dtype=pl.String)


def look_up(ids: pl.Expr, table: Mapping[str, str]) -> pl.Expr:
    """What `table` holds for each id, however it is spelled; null if nothing."""
    keyed = {sdk.column_key(key): value for key, value in table.items()}
    return id_key(ids).replace_strict(keyed, default=None, return_dtype=pl.String)


def flag(table: pl.DataFrame, column: str, *, key: str, file: str | None) -> pl.Series:
    """A Yes/No column as booleans. A blank is refused, as the cohort depends on the answer."""
    require_filled(table, column, key=key, file=file)
    try:
        return sdk.as_flag(table[column])
    except sdk.InputError as error:
        raise sdk.InputError(f"{file}: {error}" if file else str(error)) from error


def require_filled(table: pl.DataFrame, column: str, *, key: str, file: str | None) -> None:
    """Refuse a blank in the column. `file` is None where the host will name it, in a matrix."""
    blank = table.filter(pl.col(column).is_null())[key].fill_null("a row")
    if len(blank):
        message = f'"{column}" is blank for {sdk.listing(blank)}. Fill it in.'
        raise sdk.InputError(f"{file}: {message}" if file else message)


def require_unique(ids: pl.Series, file: str | None) -> None:
    known = ids.drop_nulls()
    repeated = known.filter(known.str.to_lowercase().is_duplicated())
    if len(repeated):
        names = sdk.listing(repeated.unique(maintain_order=True))
        raise sdk.InputError(f"{file} lists {names} more than once. Keep one row for each.")


def joined_ids(*columns: str | pl.Expr) -> pl.Expr:
    """The distinct ids in columns that may each hold several, joined by `;`."""
    text = pl.concat_str(columns, separator=";", ignore_nulls=True)
    return text.str.extract_all(r"[^;|,\s]+").list.unique(maintain_order=True).list.join(";")


def ensembl_gene(column: str) -> pl.Expr:
    """The Ensembl gene id without its version."""
    return pl.col(column).str.to_uppercase().str.extract(r"^(ENSG\d+)")


def label_by_symbol(symbol: str | pl.Expr, ensembl: pl.Expr) -> pl.Expr:
    """One label for all rows of a symbol, so that they add up. A lone row keeps its Ensembl id."""
    name = pl.col(symbol) if isinstance(symbol, str) else symbol
    name = name.first().over(name.str.to_uppercase())
    return sdk.labelled(name, pl.when(name.is_unique() | name.is_null()).then(ensembl))


def reconcile(files: sdk.Files, counts: Mapping[str, int]) -> None:
    """Report, step by step, how the cohort's size came about."""
    files.note("reconciliation", pl.DataFrame({"step": [*counts], "count": [*counts.values()]}))
