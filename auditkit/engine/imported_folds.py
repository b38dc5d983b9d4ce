"""Adds the out-of-fold predictions that were made elsewhere to development's own folds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from auditkit import stats
from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Floats
from auditkit.contracts.findings import Guardrail
from auditkit.modelling.cross_validation import FoldResult
from auditkit.modelling.features import positions

_LEAST_ROWS = 5
"""A smaller fold's own mean would take away too much of what its predictions say."""


def with_imported(
    assembly: Assembly, results: Sequence[FoldResult], targets: Sequence[str]
) -> list[FoldResult]:
    """The first split's `results`, with each imported model's predictions."""
    results, columns = list(results), positions(targets, assembly.targets)
    by_group = next(iter(assembly.keys.splits.values())).by == "group"
    for model, by_fold in assembly.imported_folds.items():
        parts = [by_fold[one.fold.name][:, columns] for one in results]
        # Its training predictions are unknown. The training outcomes' mean cannot stand in, since
        # for a model that ignores their level it would make noise look like signal.
        is_centred = by_group and min(map(len, parts)) >= _LEAST_ROWS
        together = _level(np.vstack(parts))
        results = [
            replace(
                one,
                fold=replace(
                    one.fold,
                    predicted={**one.fold.predicted, model: part[:, one.fold.test_targets]},
                ),
                training={**one.training, model: _level(part) if is_centred else together},
            )
            for one, part in zip(results, parts, strict=True)
        ]
    return results


def _level(predicted: Floats) -> Floats:
    """What stands in for `training_fit`: each target's mean and spread, and no correlation."""
    mean = stats.defined_mean(predicted)
    spread = np.sqrt(stats.defined_mean(np.square(predicted - mean)))
    return np.array([mean, spread, np.full_like(mean, np.nan)])


def imported_guardrails(assembly: Assembly) -> Iterator[Guardrail]:
    for model in assembly.imported_folds:
        yield Guardrail.from_rule("imported-out-of-fold", models=[model], model=model)
