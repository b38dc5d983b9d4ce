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


def with_imported(
    assembly: Assembly, results: Sequence[FoldResult], targets: Sequence[str]
) -> list[FoldResult]:
    """The first split's `results`, with each imported model's predictions."""
    results, columns = list(results), positions(targets, assembly.targets)
    for model, by_fold in assembly.imported_folds.items():
        parts = [by_fold[one.fold.name][:, columns] for one in results]
        results = [
            replace(
                one,
                fold=replace(
                    one.fold,
                    predicted={**one.fold.predicted, model: part[:, one.fold.test_targets]},
                ),
                training={**one.training, model: _unknown_fit(part)},
            )
            for one, part in zip(results, parts, strict=True)
        ]
    return results


def _unknown_fit(predicted: Floats) -> Floats:
    """What stands in for `training_fit`: a spread alone, as the model may not be linear."""
    spread = np.sqrt(stats.defined_mean(np.square(predicted - stats.defined_mean(predicted))))
    unknown = np.full_like(spread, np.nan)
    return np.array([unknown, spread, unknown])


def imported_guardrails(assembly: Assembly) -> Iterator[Guardrail]:
    for model in assembly.imported_folds:
        yield Guardrail.from_rule("imported-out-of-fold", models=[model], model=model)
