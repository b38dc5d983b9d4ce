"""How long development will take on this machine."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.splits import folds_of
from auditkit.engine.context import Context
from auditkit.engine.runner import computing
from auditkit.modelling.dataset import ModelRecipe
from auditkit.modelling.joint import batches, is_joint
from auditkit.modelling.workers import Workers, silent

_MOST_TRIED = 300


def development_seconds(assembly: Assembly, workers: Workers) -> float:
    """Times a few tasks on outcomes that are made up from the features, and scales them up.

    They run side by side, because threads slow each other down.
    """
    protocol, rows = assembly.protocol, assembly.rows("development")
    context = Context(assembly, workers, silent, None)
    data = context.dataset(rows, np.empty((len(rows), len(assembly.targets))), assembly.targets)
    name, threads = next(iter(protocol.schemes)), workers.threads
    by, rng = protocol.keys.splits[name].by, np.random.default_rng(0)
    every_fold = sum(table["fold"].n_unique() for table in assembly.splits)

    def seconds(recipes: Sequence[ModelRecipe], width: int, count: int) -> float:
        """For `count` folds of `width` targets."""
        picked = data.values[rng.integers(len(data.values), size=width)]
        signal = np.nan_to_num(picked.T[data.column])
        spread = signal.std(axis=0)
        observed = signal / np.where(spread > 0, spread, 1) + 2 * rng.normal(size=signal.shape)
        targets = assembly.targets[:width]
        folds = folds_of(assembly.splits[0], by, rows, targets)[:count]
        started = time.perf_counter()
        made_up = replace(data, observed=0.1 * observed)
        context.cross_validation().run("", made_up, targets, folds, recipes)
        return time.perf_counter() - started

    total = 0.0
    with computing(workers):
        for recipes, chunks in batches(data, context.recipes(protocol.models)):
            width, tasks = len(chunks[0]), every_fold * len(chunks)
            if not protocol.pooled:  # so that compiling is not timed
                seconds(recipes, 1, 1)
            if is_joint(data, recipes[0]):  # a task has a fixed cost, and one for each target
                tried = min(width, _MOST_TRIED)
                busy = seconds(recipes, tried, 1)
                if tried < width:
                    busy += max(busy - seconds(recipes, 1, 1), 0) * (width / tried - 1)
            else:
                count = min(max(2, threads // len(chunks)), assembly.splits[0]["fold"].n_unique())
                busy = seconds(recipes, len(assembly.targets) if protocol.pooled else width, count)
                busy *= min(threads, count * len(chunks)) / count
            total += busy * tasks / min(threads, tasks)
    return total
