"""Whether a model's lead was carried over from other outcomes of the same samples.

Genes that were picked to fit one outcome also fit any outcome that correlates with it, however
weakly. So the lead is measured again with the earlier outcomes held fixed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from auditkit import stats
from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.layer import Layer
from auditkit.contracts.names import MEAN
from auditkit.engine.exposure import Look, Reading, Shared
from auditkit.engine.looks.blends import (
    Blend,
    Columns,
    Screen,
    closest_blend,
    earlier_screens,
    followed_by,
    picked_blend,
)
from auditkit.engine.looks.design import Design
from auditkit.engine.same_order import ranks_of, unit_length
from auditkit.modelling.features import positions
from auditkit.protocol.schema import ProtocolKeys

CARRIED_OVER = "rests on those earlier outcomes"
"""How the reason ends, for a cross-validation whose lead was carried over."""
_CHOSEN = ("inputs", "candidate", "reference", "scoring", "hypotheses", "test")
_PROBES, _LEADERS, _FEWEST_SAMPLES = 32, 64, 10
_MISSES, _FEATURES, _GUIDES = 4, 256, 5  # for the search for picked means
# These are in standard errors.
_A_LEAD, _FOLLOWS, _STANDS_ALONE = 1.5, 2.0, 3.0
_BEYOND_SELECTION = 5.0  # what a blend leaves of its outcome was chosen for its luck too


def leaders_of(layers: Sequence[Layer], model: str | None, reading: Reading) -> list[int]:
    """For `Look.leaders`. Without `model`, it is the first one."""
    layer = layers[0]
    if layer.observed is None or not layer.predicted or len(layer.targets) < 2:
        return []
    leading = model if model and model in layer.predicted else next(iter(layer.predicted))
    metric = stats.metric_of(layer, layer.outcome_type.metrics[0])
    layer = layer if layer.metrics else replace(layer, metrics={metric.name: metric})
    scores = stats.estimate(layer, leading, metric.name, intervals=False).targets
    best = [layer.targets[at] for at in np.argsort(-scores)[:_LEADERS]]
    return positions(best, reading.targets).tolist()


def carrying_model(
    keys: ProtocolKeys,
    layers: Sequence[Layer],
    reading: Reading,
    design: Design,
    earlier: Sequence[tuple[Look, Shared]],
) -> str | None:
    """A model whose lead rests on what the `earlier` looks at these samples had shown, if any."""
    others = [(look, shared) for look, shared in earlier if _is_another(shared)]
    samples = len(reading.samples) + len(reading.unread)
    if not (screens := earlier_screens(others, samples)):
        return None
    features = np.zeros((0, samples), np.float32)
    if known := reading.features:
        features = unit_length(known.ranks(known.kept[:_FEATURES]))
    informed = any(shared.narrowed or _could_be_informed(design, look) for look, shared in others)
    for layer in layers:
        if layer.observed is None or not (models := [m for m in layer.predicted if m != MEAN]):
            continue
        rows = positions(layer.samples["sample"], reading.samples)
        rivals = [None, *(name for name in models if name in keys.references)]
        for targets in _claimed(keys, layer):
            tests = list(_tests(layer, targets, rows, screens, features))
            for model, rival in product(models, rivals):
                if tests and model != rival and _is_carried(tests, model, rival, informed):
                    return model
    return None


def _is_another(shared: Shared) -> bool:
    """A second measurement may repeat the first one's lead, unless its samples were picked."""
    return not shared.targets or (shared.narrowed and not shared.copied)


def _could_be_informed(design: Design, look: Look) -> bool:
    """Whether anything but the outcome was chosen anew, as imported predictions may have been."""
    now, then = (one.of_kind(*_CHOSEN) for one in (design, Design(frozenset(look.design or ()))))
    return not design.parts or now != then


def _claimed(keys: ProtocolKeys, layer: Layer) -> Iterator[Ints]:
    """Targets that stand for the layer's mean, and then each one that a hypothesis names."""
    count = len(layer.targets)
    yield np.arange(0, count, (count - 1) // _PROBES + 1)
    named = {str(one.target).casefold() for one in keys.hypotheses.values()}
    if count > 1:
        yield from (np.array([at]) for at, t in enumerate(layer.targets) if t.casefold() in named)


@dataclass(frozen=True)
class _Test:
    """One target, as centred ranks on the samples that measure it."""

    measured: Bools
    outcome: Floats
    predicted: dict[str, Floats]
    blend: Blend

    def terms(self, model: str, other: Floats, given: Sequence[Floats]) -> tuple[float, Floats]:
        """The partial correlation of a model with `other` in standard errors, and by sample."""
        pair = np.column_stack([self.predicted[model], other])
        fixed = np.column_stack([np.ones(len(pair)), *given])
        pair -= fixed @ np.linalg.lstsq(fixed, pair, rcond=None)[0]
        pair /= np.linalg.norm(pair, axis=0).clip(1e-3)
        by_sample = np.zeros(len(self.measured))
        by_sample[self.measured] = pair[:, 0] * pair[:, 1]
        size = np.arctanh(by_sample.sum().clip(-0.999, 0.999))
        freedom = len(pair) - fixed.shape[1] - 2
        return size * np.sqrt(freedom), by_sample / np.linalg.norm(by_sample).clip(1e-9)


def _tests(
    layer: Layer, targets: Ints, rows: Ints, screens: Sequence[Screen], features: Columns
) -> Iterator[_Test]:
    """`screens` and `features` cover the whole cohort, of which the layer has these `rows`."""

    def ranked(values: Floats) -> Floats:
        return unit_length(ranks_of(values.T)).astype(float)

    assert layer.observed is not None
    observed = layer.outcome_type.as_numbers(layer.observed[:, targets])
    outcomes, columns = ranked(observed), np.vstack([one.with_means(rows) for one in screens])
    predicted = {model: ranked(stats.centred(layer, model, targets)) for model in layer.predicted}
    marginals, misses = outcomes.astype(np.float32) @ columns.T, 0
    fits = np.max([np.sum(one * outcomes, axis=1) for one in predicted.values()], axis=0)
    for at in np.argsort(-fits, kind="stable"):  # a picked mean is among the best predicted
        measured = np.isfinite(observed[:, at])
        if measured.sum() < _FEWEST_SAMPLES or not outcomes[at].any():
            continue
        outcome, blend = np.where(measured, outcomes[at], np.nan), None
        guesses = np.array([one[at] for one in predicted.values()], np.float32)
        if misses < _MISSES:
            strongest = np.argsort(-np.abs(features[:, rows] @ outcomes[at]))[:_GUIDES]
            guides = np.pad(features[strongest], [(len(guesses), 0), (0, 0)])
            guides[: len(guesses), rows] = guesses
            misses += not (blend := picked_blend(outcome, rows, screens, guides))
        blend = blend or closest_blend(
            outcome, columns, marginals[at], followed_by(guesses, columns)
        )
        own = {model: values[at, measured] for model, values in predicted.items()}
        yield _Test(measured, outcomes[at, measured], own, blend)


def _is_carried(tests: Sequence[_Test], model: str, rival: str | None, informed: bool) -> bool:
    """It is if the model leads `rival`, or chance, largely by what it shares with the blend."""
    leads, alone, follows, rebuilt = [], [], [], False
    for one in tests:
        fixed = [one.predicted[rival]] if rival else []
        leads.append(one.terms(model, one.outcome, fixed))
        size, by_sample = one.terms(model, one.outcome, [*fixed, one.blend.terms])
        if one.blend.stands_in and size < _BEYOND_SELECTION:
            size, rebuilt = min(size, 0), True
        alone.append((size, by_sample))
        follows.append(one.terms(model, one.blend.values, [*fixed, one.outcome]))
    lead, left = _together(leads), _together(alone)
    explained = lead >= _A_LEAD and left < min(_STANDS_ALONE, lead - stats.comparison.LIFT)
    return explained and (rebuilt or (informed and _together(follows) > _FOLLOWS))


def _together(found: Sequence[tuple[float, Floats]]) -> float:
    """The sum over targets in its own standard errors, which grow if the targets are alike."""
    sizes, by_sample = zip(*found, strict=True)
    return float(sum(sizes) / np.linalg.norm(np.sum(by_sample, axis=0)).clip(1))
