"""The sealed tables as a user asks for them, with compactly stored weights written out."""

import numpy as np
import polars as pl

from auditkit.modelling.joint_fits import from_bytes
from auditkit.modelling.weights import read_joint_weights
from auditkit.record.study import Entry, Record

MOST_WRITTEN_OUT = 10_000_000
"""A final fit with more coefficients stays as it is sealed: its rows would fill the memory."""


def scan_table(record: Record, name: str) -> pl.LazyFrame:
    sealed = record.scan(name)
    if name != "models":
        return sealed
    entries = (entry for entry in record.current if record.parts("models", entry))
    return pl.concat([_models_of(record, entry) for entry in entries], how="diagonal_relaxed")


def _models_of(record: Record, entry: Entry) -> pl.LazyFrame:
    """An entry's rows of `models`, with a row for each target and feature of a joint model."""
    models = pl.concat(record.parts("models", entry))
    if not (parts := record.parts("fits", entry)):  # an analysis may give a table this name too
        return models
    fits = parts[0].collect()
    small = fits.filter(pl.col("features").sum().over("model") <= MOST_WRITTEN_OUT)
    for model, dump in sorted(read_joint_weights(record, entry, small["model"].to_list()).items()):
        own, features = fits.filter(model=model), models.filter(model=model).collect()
        joint = from_bytes(dump, own["intercept"].to_numpy(), len(features))
        targets, columns = np.indices((len(own), len(features))).reshape(2, -1)
        in_full = features[columns].with_columns(
            target=own["target"].gather(targets), coefficient=joint.coefficients().ravel()
        )
        models = pl.concat([models.remove(model=model), in_full.lazy()])
    return models
