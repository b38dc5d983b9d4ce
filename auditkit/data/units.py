"""Checks values against their declared unit, and converts them once."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from auditkit.contracts.base import Floats
from auditkit.data.readers.spelling import column_key
from auditkit.errors import InputError
from auditkit.resources import registry

_GENOME_WIDE = 5000
_ROUNDING = 1e-6


def _log2_per_million(counts: Floats) -> Floats:
    """Each sample is divided by its own library's size, so no other sample plays a part."""
    library = np.nansum(counts, axis=1, keepdims=True)
    return np.log2(counts * (1e6 / np.where(library > 0, library, np.nan)) + 1)


STEPS: dict[str, Callable[[Floats], Floats]] = {
    "log2p1": lambda values: np.log2(values + 1),
    "exp2m1": lambda values: np.exp2(values) - 1,
    "log2_per_million": _log2_per_million,
    "above_zero": np.sign,
}


def definition(unit: str | None) -> dict[str, Any]:
    """The unit's entry in the registry; empty for a unit that only names a scale."""
    return registry("units").get(unit or "", {})


def summary_rows(labels: Iterable[str], unit: str | None) -> list[str]:
    """Those labels that tally a counter's unassigned reads, as `__no_feature` does."""
    if not (names := set(map(column_key, definition(unit).get("summary_rows", ())))):
        return []
    # R writes `X__no_feature`.
    return [label for label in labels if column_key(label.removeprefix("X_")) in names]


def check(values: Floats, unit: str | None, place: Callable[[int, int], str]) -> None:
    if not (known := definition(unit)):
        return
    low, high = known.get("low", -np.inf) - _ROUNDING, known.get("high", np.inf) + _ROUNDING
    highest = np.fmax.reduce(values, axis=None)
    if np.fmin.reduce(values, axis=None) < low or highest > high:
        row, column = np.argwhere((values < low) | (values > high))[0]
        raise InputError(
            f"{place(row, column)} is out of range for {known['title']}. "
            "The file is on another scale: use the provider's own file, or declare the right unit."
        )
    if values.shape[1] >= _GENOME_WIDE and highest < known.get("peak", -np.inf):
        raise InputError(
            f"No value reaches {known['peak']}, so it is not {known['title']} but a logarithm, "
            "which must not be taken twice. Declare the right unit."
        )


def convert(values: Floats, unit: str | None) -> tuple[Floats, str | None, str]:
    """The values, their unit afterwards, and a sentence on what was done."""
    if unit is None:
        return values, None, "No unit was declared; values are used as given."
    known = definition(unit)
    if "to" not in known:
        return values, unit, f"Read as {known.get('title', unit)}."
    sentence = f"Read as {known['title']} and converted to {definition(known['to'])['title']}."
    return STEPS[known["by"]](values), known["to"], sentence
