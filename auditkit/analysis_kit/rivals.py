"""Finds a rival that is the training mean under another name."""

import numpy as np

from auditkit import stats
from auditkit.contracts.base import Floats
from auditkit.contracts.layer import Layer
from auditkit.contracts.names import MEAN, measured_blocks
from auditkit.protocol.schema import ProtocolKeys


def claims_features(keys: ProtocolKeys, model: str) -> bool:
    """Whether a win over it would be read as one over its features. A lineage or a target is
    rightly the same for all, wherever a cohort has only one."""
    declared = keys.references.get(model) or keys.candidates.get(model)
    return bool(measured_blocks(declared.blocks)) if declared else model != MEAN


def is_flat(predicted: Floats) -> bool:
    """Whether no target has two different predictions."""
    return not (np.fmax.reduce(predicted) > np.fmin.reduce(predicted)).any()


def is_constant(layer: Layer, model: str, target: str | None = None) -> bool:
    """Whether the model tells no samples apart, for `target` or else for any."""
    scored = stats.evaluable(layer, model)
    if target in layer.targets:
        scored = scored & (np.array(layer.targets) == target)
    if layer.folds:
        return bool(stats.flat_in_folds(layer, model, False)[scored].all())
    return is_flat(layer.predicted[model][:, scored])
