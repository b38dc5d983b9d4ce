"""Keeps rounding noise from deciding an order, a tie, a count or a verdict.

Processors and libraries add in different orders, so numbers that are equal on paper differ in
their last digits, and differently on each machine. These functions treat them as equal.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

T = TypeVar("T")

NOISE = 1e-11
"""Numbers that differ by less than this share of their size are equal."""


def gap(first: ArrayLike, second: ArrayLike, scale: ArrayLike = 0.0) -> NDArray[np.float64]:
    """`first - second`, or exactly 0 if that is noise. Write `gap(a, b) > 0` for `a > b`.

    Near zero a number's own size says nothing of its noise, so give the `scale` of what it was
    computed from: 1 for a correlation.
    """
    difference = np.subtract(first, second, dtype=np.float64)
    size = np.maximum(np.maximum(np.abs(first), np.abs(second)), scale)
    return np.where(np.abs(difference) < NOISE * size, 0.0, difference)


def tied(values: ArrayLike, scale: float = 0.0) -> NDArray[np.float64]:
    """`values`, with those of a column that differ only by noise made exactly equal."""
    numbers = gap(values, 0.0, scale) if scale else np.asarray(values, dtype=np.float64)
    rising = np.sort(numbers, axis=0)
    with np.errstate(invalid="ignore"):
        joined = gap(rising[1:], rising[:-1], scale) == 0
    if not (joined & (rising[1:] != rising[:-1])).any():
        return numbers
    first_of_tie = np.indices(numbers.shape)[0]
    first_of_tie[1:][joined] = 0
    rising = np.take_along_axis(rising, np.maximum.accumulate(first_of_tie), axis=0)
    result = np.empty_like(numbers)
    np.put_along_axis(result, np.argsort(numbers, axis=0), rising, axis=0)
    return result


def order(values: ArrayLike) -> NDArray[np.intp]:
    """The positions that put `values` in rising order. A tie goes to the earlier; NaN is last."""
    return np.argsort(_comparable(values), kind="stable")


def largest(items: Iterable[T], key: Callable[[T], float]) -> T:
    """As `max`, but a tie goes to the earlier item, and NaN never wins."""
    listed = list(items)
    return listed[order([-key(item) for item in listed])[0]]


def sorted_by(
    frame: pl.DataFrame, *columns: str, descending: bool | Sequence[bool] = False
) -> pl.DataFrame:
    """As `frame.sort`, but tied rows keep their order, and missing values are last."""
    keys = [
        pl.lit(pl.Series(name, _comparable(frame[name].to_numpy()), nan_to_null=True))
        if frame.schema[name].is_float()
        else pl.col(name)
        for name in columns
    ]
    return frame.sort(keys, descending=descending, nulls_last=True, maintain_order=True)


def _comparable(values: ArrayLike) -> NDArray[np.float64]:
    sizes = np.abs(np.asarray(values, dtype=np.float64))
    return tied(values, np.max(sizes, where=np.isfinite(sizes), initial=0.0))
