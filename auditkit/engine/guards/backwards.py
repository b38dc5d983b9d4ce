"""Finds a model that learned to predict its own training outcomes backwards.

Such a model can win only where tested outcomes run against the training ones, as they do within a
site whose outcomes were centred. That is no skill, whichever column names the sites.
"""

import numpy as np
import polars as pl

from auditkit import stats
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.layer import Layer
from auditkit.data.likeness import z_scores
from auditkit.engine.sealed_layers import TRAINING_FITS, layers_of
from auditkit.record.study import Record

RAN_BACKWARDS = "the model ran backwards in its training rows"
_LEARNED = 0.1  # a signature that learns nothing scores the same in training and tested rows


def backwards_alerts(record: Record, cohort: str) -> list[Guardrail]:
    """An alert if the selected model, or one that a hypothesis tests in `cohort`, did so."""
    if record.selected is None or not (developed := record.stage("develop")):
        return []
    named = (one.model for one in record.protocol.hypotheses.values() if one.cohort == cohort)
    claimed = dict.fromkeys([record.selected, *filter(None, named)])
    # The training fits are small, and seldom give cause to read every fold's predictions again.
    suspect = pl.col("model").is_in(list(claimed)) & (pl.col("correlation") < 0)
    if not any(
        len(one.filter(suspect).collect()) for one in record.parts(TRAINING_FITS, developed)
    ):
        return []
    found = (
        model
        for layer in layers_of(record, "development")
        for model in claimed
        if model in layer.predicted and _ran_backwards(layer, model)
    )
    if (model := next(found, None)) is None:
        return []
    return [Guardrail.from_rule("ran-backwards", name=cohort, model=model)]


def _ran_backwards(layer: Layer, model: str) -> bool:
    trained = stats.defined_mean(stats.pooling.training_fits_of(layer, model).correlation)
    if layer.observed is None or not len(at := np.flatnonzero(trained < 0)):
        return False
    observed = layer.outcome_type.as_numbers(layer.observed[:, at])
    products = z_scores(observed) * z_scores(stats.centred(layer, model, at))
    tested = products.sum(axis=0) / np.isfinite(observed).sum(axis=0).clip(1)
    return bool(2 * (tested - trained[at] > _LEARNED).sum() > np.isfinite(trained).sum())
