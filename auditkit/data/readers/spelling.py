"""Compares names without regard to case, spacing or the marks that pasted text gains."""

import unicodedata

import polars as pl

_PASTED = dict.fromkeys(map(ord, "\u2010\u2012\u2013\u2014\u2212"), "-") | dict.fromkeys(
    map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"), ""
)
"""The dashes and invisible marks that text gains in a word processor or on a web page."""


def fold(text: str) -> str:
    """The text in lower case and without spaces, for comparing."""
    return "".join(as_typed(text).split()).casefold()


def as_typed(text: str) -> str:
    """The text with plain hyphens and spaces, and no invisible marks."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PASTED)


def one_spelling(column: pl.Series) -> pl.Series:
    """Give names that differ only in case or spacing the commonest of their spellings."""
    distinct = column.drop_nulls().unique()
    if distinct.str.contains(r"^[!-~]*$").all() and distinct.str.to_lowercase().is_unique().all():
        return column
    counts = column.drop_nulls().rename("name").value_counts()
    names = counts.sort("count", "name", descending=[True, False])["name"]
    usual: dict[str, str] = {}
    spelling = {name: usual.setdefault(fold(name), name) for name in names}
    return column.replace(spelling) if len(usual) < len(spelling) else column


def without_stray_stops(column: pl.Series) -> pl.Series:
    """The names of classes, with "Lung." as "Lung" if that is among them."""
    bare = column.str.strip_suffix(".")
    is_known = bare.str.to_lowercase().is_in(column.str.to_lowercase().implode())
    return bare.zip_with(is_known.fill_null(False), column)


def column_key(name: str) -> str:
    """A key that is equal for column names that differ only in case, spacing or underscores."""
    return fold(name).replace("_", "")
