"""Finds the labels that say "not known", which name no patient, arm, batch or class."""

from collections.abc import Iterable

import polars as pl

from auditkit.resources import registry

_MARKS = r"^\s*(\?+|\.|'?--)\s*$"  # a single "-" may mean negative


def says_unknown(labels: pl.Series, also: Iterable[str] = ()) -> pl.Series:
    """True for "Unknown", "[Not Evaluated]", GDC's `'--` and the like, and for the words `also`."""
    letters = labels.str.to_lowercase().str.replace_all(r"[^\p{L}\p{N}]", "")
    words = [*registry("identifiers")["unknown"], *also]
    return (letters.is_in(words) | labels.str.contains(_MARKS)).fill_null(False)
