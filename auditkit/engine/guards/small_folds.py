"""Refuses a split whose folds are too small to give some model an unbiased score.

A model that is not linear is scored within each fold. Leaving one out gives no pair of rows to
compare, and pooling such folds can put a weak model far below chance.
"""

from collections.abc import Iterator

import numpy as np

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.splits import folds_of
from auditkit.contracts.joint import JointLearner
from auditkit.engine.context import Context
from auditkit.engine.gate import Gate
from auditkit.modelling.dataset import POOLED
from auditkit.modelling.folds import OuterFold
from auditkit.modelling.tuning import FoldTask, run_fold
from auditkit.modelling.workers import Workers, silent
from auditkit.protocol.schema import BY_TARGET
from auditkit.stats.pooling import LEAST_GROUPS_IN_A_FOLD, can_score_folds_apart


def small_fold_refusals(assembly: Assembly) -> list[str]:
    """A refusal for each such split and model, unless development is already sealed."""
    protocol, found = assembly.protocol, list[str]()
    if not protocol.development or assembly.settled.developed:
        return found
    rows = assembly.rows("development")
    groups = rows["group"].n_unique()
    for (name, scheme), table in zip(protocol.schemes.items(), assembly.splits, strict=True):
        keys = assembly.keys.splits[name]
        if scheme.plugin.repeated or keys.by in BY_TARGET or keys.pooling == "plain":
            continue
        tested = table.filter(table["inner_fold"].is_null(), part="test")["unit"]
        count = table["fold"].n_unique() * tested.n_unique() // len(tested)  # in one repeat
        if can_score_folds_apart(groups, count):
            continue
        first = table.filter(fold=table["fold"][0])
        [fold] = folds_of(first, keys.by, rows, assembly.targets)
        imported = list(assembly.imported_folds) if table is assembly.splits[0] else []
        most = min(5, groups // LEAST_GROUPS_IN_A_FOLD)
        remedy = f'Write `name = "group-kfold"` and `folds = {most}` under [splits.{name}]'
        found += (
            f'The split "{name}" cannot give "{model}" a fair score. A model that is not known to '
            f"be linear is scored within each fold, which takes {LEAST_GROUPS_IN_A_FOLD} groups a "
            f"fold, and {groups} groups are split into {count} folds. "
            f"{remedy if most > 1 else 'Add samples, or choose a linear learner'}. "
            'Only to reproduce a paper, write `pooling = "plain"` in the split.'
            for model in [*_not_linear(assembly, fold), *imported]
        )
    return found


def _not_linear(assembly: Assembly, fold: OuterFold) -> Iterator[str]:
    """Tries each model on one fold of the best measured target, at both ends of its grid."""
    context, observed = Context(assembly, Workers(1), silent), Gate(assembly).development()
    data = context.dataset(assembly.rows("development"), observed, assembly.targets)
    varies = np.fmax.reduce(observed) > np.fmin.reduce(observed)
    target = POOLED if data.pooled else int((varies * np.isfinite(observed).sum(axis=0)).argmax())
    metric = assembly.protocol.primary_metric
    for recipe in context.recipes(assembly.protocol.models):
        if isinstance(recipe.learner, JointLearner):
            continue
        for place in {0, len(recipe.learner.settings()) - 1}:
            settings = {recipe.name: [place]}
            task = FoldTask(
                "", fold.train, fold.test, (), [target], [recipe], metric, [0], settings
            )
            mean, spread, _ = run_fold(data, task)["training0"]
            if (np.isnan(mean) & (spread > 0)).any():
                yield recipe.name
                break
