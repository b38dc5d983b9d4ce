"""How long development will take on this machine."""

import time
from dataclasses import replace

import numpy as np

from auditkit.engine.assembly import Assembly
from auditkit.engine.context import Context
from auditkit.engine.runner import computing
from auditkit.engine.splitting import folds_of
from auditkit.engine.workers import Workers, silent


def development_seconds(assembly: Assembly, workers: Workers) -> float:
    """Times one task on outcomes that are made up from the features, and scales it up."""
    protocol, rows = assembly.protocol, assembly.rows("development")
    context = Context(assembly, Workers(1), silent, None)
    data = context.dataset(rows, np.empty((len(rows), len(assembly.targets))))
    chunks, rng = data.chunks(), np.random.default_rng(0)
    width = len(assembly.targets) if protocol.pooled else len(chunks[0])
    signal = np.nan_to_num(data.values[rng.integers(len(data.values), size=width)].T[data.column])
    noise = rng.normal(size=signal.shape)
    data = replace(data, observed=0.1 * (signal / (signal.std(axis=0) + 1e-9) + 2 * noise))
    name, targets = next(iter(protocol.schemes)), assembly.targets[:width]
    fold = folds_of(assembly.splits[0], protocol.keys.splits[name].by, rows, targets)[:1]
    recipes, validation = context.recipes(protocol.models), context.cross_validation()
    with computing(workers):
        if not protocol.pooled:  # so that compiling is not timed
            first = folds_of(assembly.splits[0], protocol.keys.splits[name].by, rows, targets[:1])
            validation.run(
                "", replace(data, observed=data.observed[:, :1].copy()), targets, first[:1], recipes
            )
        started = time.perf_counter()
        validation.run("", data, targets, fold, recipes)
    outer = sum(table["fold"].n_unique() for table in assembly.splits)
    return (time.perf_counter() - started) * outer * len(chunks) / workers.threads
