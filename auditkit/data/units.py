"""Checks values against their declared unit, and converts them once."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from auditkit.contracts.base import Floats
from auditkit.errors import InputError
from auditkit.resources import registry

_GENOME_WIDE = 5000
_ROUNDING = 1e-6
_SAMPLES_PROBED = 50
_ENOUGH_FEATURES, _ENOUGH_VALUES = 20, 400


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
    names = {name.replace("_", "").lower() for name in definition("counts")["summary_rows"]}
    # R writes `X__no_feature`.
    bare = {label: re.sub(r"^x_|[\W_]", "", label.lower()) for label in labels if len(label) > 8}
    found = [label for label, key in bare.items() if key in names or key.startswith("unassigned")]
    alone = len(found) == 1 and found[0].isalpha()  # "ambiguous" could be any feature's name
    return [] if alone and unit != "counts" else found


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


def check_kind(values: Floats, unit: str | None) -> None:
    """Refuse expression whose totals or shape belong to another unit than the one declared."""
    known = definition(unit)
    if "peak" not in known and "total" not in known:
        return
    some = values[:: len(values) // _SAMPLES_PROBED + 1]
    positive = some[some > 0]
    if not positive.size:
        return
    logged, title = known.get("logged"), known["title"]
    totals = np.nansum(STEPS["exp2m1"](some) if logged else values, axis=1)
    totals = totals[totals > 0]
    per_million = np.allclose(totals, 1e6, rtol=0.02)
    whole = not (positive % 1).any()
    counts = 'If they are read counts, declare the unit "counts"'
    if totals.max() > known.get("total", np.inf):
        why = f"{'Unlogged, a' if logged else 'A'} sample sums to {totals.max():,.0f}, where TPM "
        why += "and counts per million sum to a million."
        remedy = "If they are logged counts, give the counts" if logged else counts
    elif logged:
        return
    elif unit == "counts" and (
        np.allclose(totals, 1e6, rtol=1e-4)
        or (not whole and (per_million or (values.shape[1] >= _GENOME_WIDE and totals.max() < 1e6)))
    ):
        why = "No sample sums to more than about a million, as in TPM."
        remedy = 'If they are TPM or counts per million, declare the unit "tpm"'
    elif values.shape[1] < _ENOUGH_FEATURES or positive.size < _ENOUGH_VALUES:
        return
    elif unit != "counts" and whole and not per_million:
        why, remedy = "All values are whole numbers.", counts
    elif not whole and np.fmax.reduce(values, axis=None) < min(30, 8 * np.median(positive)):
        why = "The values are small and evenly spread, like logarithms."
        remedy = 'If they are log2(TPM + 1), declare the unit "log2_tpm"'
    else:
        return
    raise InputError(
        f"It does not hold {title}. {why} {remedy}; otherwise remove the block from `units`, and "
        "its values are used as given."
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
