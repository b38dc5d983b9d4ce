"""Refuses the names that a spreadsheet leaves behind: dates for genes, and totals."""

import re
from collections.abc import Iterable, Sequence

from auditkit.errors import InputError, listing

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mrz|mär|okt|dez)"
DATE = re.compile(
    rf"\d\d?[-. /]+{_MONTH}([-. /]+\d+)?|{_MONTH}[- /]\d\d"
    r"|\d{4}-\d\d-\d\d([ T][\d:.]+)?|\d\d?[/.]\d\d?[/.](\d\d){1,2}",
    re.IGNORECASE,
)
_DAY_NUMBERS = range(36_526, 49_310)
"""The years 2000 to 2034, as a spreadsheet counts days."""
_TOTALS = {"total", "totals", "subtotal", "grand total"}
_SUMMARIES = {"sum", "mean", "average"}


def refuse_dates(labels: Iterable[str]) -> None:
    names = [label.partition(" (")[0] for label in labels]
    dates = [name for name in names if DATE.fullmatch(name)]
    # A few such numbers among symbols are no Entrez ids.
    numbers = [name for name in names if name.isdecimal() and len(name) < 12]
    if len(numbers) <= len(names) / 2 and all(int(name) in _DAY_NUMBERS for name in numbers):
        dates += numbers
    if dates:
        raise InputError(
            f"The labels {listing(dates)} are dates: a spreadsheet has changed gene names such as "
            "MARCH1 or SEPT2. Use the original file, or restore the names as text."
        )


def refuse_totals(names: Sequence[str], kind: str) -> None:
    """Refuse a total. A feature may be called "mean", so that name counts only when it is last."""
    found = [name for name in names if name.lower().rstrip(":") in _TOTALS]
    found += [name for name in names[-1:] if name.lower().rstrip(":") in _SUMMARIES]
    if found:
        raise InputError(
            f'"{found[0]}" looks like a summary of the other {kind}s. Remove it, or give it '
            f"another name if it is a {kind}."
        )
