"""Compares numbers, JSON values and printed numbers. Bytes vary with the machine; values do not."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from auditkit.contracts.base import Bools, Floats

RELATIVE_TOLERANCE = 1e-6
_SHARE_OF_SIZE = 1e-9
"""A number near 0 carries the rounding of the larger ones from which it was computed."""
_ZERO = 1e-12
"""A report prints anything smaller as 0."""
_DECIMAL = re.compile(r"(?<![\w.])[-−+]?\d[\d,]*\.\d+(?!\.?\d)")


def near(first: ArrayLike, second: ArrayLike, size: Floats | None = None) -> Bools:
    """Which numbers agree to within the tolerance. NaN agrees with NaN.

    Give the `size` of numbers that have a unit, such as a target's largest prediction. By
    default it is the largest of `second`, up to 1, so that a tiny unit hides no difference.
    """
    if size is None:
        size = bounded_size(np.fmax.reduce(np.abs(np.asarray(second, float)), None, initial=0.0))
    return np.isclose(first, second, RELATIVE_TOLERANCE, _SHARE_OF_SIZE * size, equal_nan=True)


def bounded_size(largest: ArrayLike) -> Floats:
    """The `size` of numbers of an unknown unit, given the largest of their kind."""
    return np.clip(np.nan_to_num(largest), _ZERO / _SHARE_OF_SIZE, 1.0)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def value_differences(sealed: Any, fresh: Any, place: str = "") -> Iterator[str]:
    """A sentence for each place at which two JSON values differ."""
    for where, old, new in paired_leaves(sealed, fresh, place):
        if old != new and not (is_number(old) and is_number(new) and near(old, new)):
            yield f"{where} is sealed as {str(old)[:200]} but computed as {str(new)[:200]}".strip()


def paired_leaves(sealed: Any, fresh: Any, place: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each place in two JSON values, as far down as their shapes agree, with what both hold."""
    if isinstance(sealed, dict) and isinstance(fresh, dict):
        for key in dict.fromkeys([*sealed, *fresh]):
            yield from paired_leaves(sealed.get(key), fresh.get(key), f"{place}/{key}")
    elif isinstance(sealed, list) and isinstance(fresh, list) and len(sealed) == len(fresh):
        for index, pair in enumerate(zip(sealed, fresh, strict=True)):
            yield from paired_leaves(*pair, f"{place}/{index}")
    else:
        yield place, sealed, fresh


def decimals(text: str) -> list[str]:
    """The numbers in `text` that have a decimal point, as they are printed."""
    return _DECIMAL.findall(text)


def without_decimals(text: str) -> str:
    return _DECIMAL.sub("#", text)


def as_number(printed: str) -> float:
    return float(printed.replace("−", "-").replace(",", ""))


def is_rounding_of(printed: str, values: Iterable[float]) -> bool:
    """Whether any of `values` could be printed so."""
    number = as_number(printed)
    reach = 0.5 * _last_place(printed) + RELATIVE_TOLERANCE * abs(number) + _ZERO
    return any(abs(number - value) <= reach for value in values)


def same_decimals(first: str, second: str) -> bool:
    """Whether two texts print the same numbers. A last digit may have been rounded either way."""
    pairs = zip(decimals(first), decimals(second), strict=True)
    return all(
        abs(as_number(a) - as_number(b)) < 1.001 * (_last_place(a) + _last_place(b)) / 2
        for a, b in pairs
    )


def _last_place(printed: str) -> float:
    return 10.0 ** -len(printed.partition(".")[2])
