"""How long development will take on this machine."""

import time
from dataclasses import replace

import numpy as np

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.splits import folds_of
from auditkit.engine.context import Context
from auditkit.engine.runner import computing
from auditkit.modelling.workers import Workers, silent


def development_seconds(assembly: Assembly, workers: Workers) -> float:
    """Times a few tasks on outcomes that are made up from the features, and scales them up.

    They run side by side, because threads slow each other down.
    """
    protocol, rows = assembly.protocol, assembly.rows("development")
    context = Context(assembly, workers, silent, None)
    data = context.dataset(rows, np.empty((len(rows), len(assembly.targets))), assembly.targets)
    chunks, rng = data.chunks(), np.random.default_rng(0)
    width = len(assembly.targets) if protocol.pooled else len(chunks[0])
    signal = np.nan_to_num(data.values[rng.integers(len(data.values), size=width)].T[data.column])
    noise = rng.normal(size=signal.shape)
    data = replace(data, observed=0.1 * (signal / (signal.std(axis=0) + 1e-9) + 2 * noise))
    name, targets = next(iter(protocol.schemes)), assembly.targets[:width]
    by, threads = protocol.keys.splits[name].by, workers.threads
    tasks_in_a_fold = len(data.chunks())
    folds = folds_of(assembly.splits[0], by, rows, targets)[: max(2, threads // tasks_in_a_fold)]
    recipes, validation = context.recipes(protocol.models), context.cross_validation()
    with computing(workers):
        if not protocol.pooled:  # so that compiling is not timed
            first = folds_of(assembly.splits[0], by, rows, targets[:1])[:1]
            validation.run(
                "", replace(data, observed=data.observed[:, :1].copy()), targets, first, recipes
            )
        started = time.perf_counter()
        validation.run("", data, targets, folds, recipes)
    busy = (time.perf_counter() - started) * min(threads, len(folds) * tasks_in_a_fold)
    tasks = sum(table["fold"].n_unique() for table in assembly.splits) * len(chunks)
    return busy / len(folds) * tasks / min(threads, tasks)
