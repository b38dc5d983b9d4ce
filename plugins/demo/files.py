"""Writing matrices as text."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

ROWS_AT_ONCE = 64


def write_matrix(
    path: Path,
    ids: Mapping[str, Sequence[str]],
    labels: Sequence[str],
    values: NDArray[np.number],
) -> None:
    """A CSV of id columns and then numbers, with blanks for NaN.

    The numbers are formatted as one long column, as a frame 19,000 columns wide is slow.
    """
    starts = [",".join(cells) for cells in zip(*ids.values(), strict=True)]
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join([*ids, *labels]) + "\n")
        for first in range(0, len(starts), ROWS_AT_ONCE):
            chunk = slice(first, first + ROWS_AT_ONCE)
            cells = pl.Series(values[chunk].round(4).ravel(), nan_to_null=True)
            rows = cells.cast(pl.String).fill_null("").reshape((-1, len(labels))).arr.join(",")
            file.writelines(f"{a},{b}\n" for a, b in zip(starts[chunk], rows, strict=True))
