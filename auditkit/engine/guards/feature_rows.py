"""Some of a block's features, for samples of several cohorts."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Floats
from auditkit.data.ids import match_features
from auditkit.modelling.features import positions
from auditkit.record.matrices import cells_at


def feature_rows(
    assembly: Assembly, rows: pl.DataFrame, name: str, features: Sequence[str]
) -> Floats:
    values = np.full((len(rows), len(features)), np.nan)
    for origin in rows["origin"].unique():
        if (block := assembly.members[origin].blocks.get(name)) is not None:
            own = (rows["origin"] == origin).to_numpy()
            at = positions(rows["sample"].filter(own), block.samples)
            values[own] = cells_at(
                block.values, at, match_features(features, block.features), np.nan
            )
    return values
