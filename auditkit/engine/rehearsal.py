"""Tries all that follows the holdout's unlock and needs no outcome, so that none is wasted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from auditkit.cohorts.hypotheses import prediction_refusals
from auditkit.cohorts.learnable import no_features
from auditkit.cohorts.members import included
from auditkit.engine.context import Context
from auditkit.engine.final_fit import fit_final
from auditkit.engine.gate import is_unlocked
from auditkit.engine.other_candidates import required_models
from auditkit.engine.sealed_layers import observed_of, rows_of, whole_layers
from auditkit.engine.stages.seal import predict_external
from auditkit.errors import COST_OF_A_CHANGE, RefusedError
from auditkit.modelling.features import positions
from auditkit.modelling.frozen import FrozenModels
from auditkit.modelling.workers import silent
from auditkit.record.matrices import cells_at
from auditkit.record.study import Record


def rehearse(context: Context, record: Record, *, with_refit: bool) -> None:
    """Raise now whatever the refit or an external cohort's seal would raise later."""
    problems = []
    for name in context.protocol.external:
        if not context.assembly.is_settled(name):
            try:
                predict_external(context, record, name)
            except RefusedError as error:
                problems.append(str(error))
    if with_refit and not problems:
        problems += _refit_problems(context, record)
    if problems:
        advice = "The holdout is still locked. Mend the protocol, and run again with --reason."
        raise RefusedError("\n".join([*problems, advice, COST_OF_A_CHANGE]))


def require_testable(context: Context, record: Record) -> None:
    """Refuse any unlock while the predictions for a locked cohort could not decide a hypothesis."""
    assembly, problems = context.assembly, list[str]()
    columns = positions(assembly.targets, record.targets)
    for cohort in dict.fromkeys(one.cohort for one in record.protocol.hypotheses.values()):
        if cohort == "development" or cohort in assembly.absent or is_unlocked(record, cohort):
            continue
        if record.stage(f"seal:{cohort}"):
            [layer] = whole_layers(record, cohort)
            rows, predicted = layer.samples, layer.predicted
            guesses = layer.guesses
        else:
            trial = predict_external(context, record, cohort)
            rows, predicted = included(trial.samples), trial.predicted
            guesses = pl.concat(trial.guesses) if trial.guesses else None
        at = np.arange(len(rows)), columns
        widened = {model: cells_at(values, *at, np.nan) for model, values in predicted.items()}
        problems += prediction_refusals(
            assembly, cohort, str(record.selected), rows, widened, guesses
        )
    if problems:
        advice = "Nothing more was unlocked. Mend the protocol, and run again with --reason."
        raise RefusedError("\n".join([*problems, advice, COST_OF_A_CHANGE]))


def require_features(context: Context, record: Record) -> None:
    """Refuse to seal a selected model or a reference whose screen never kept a feature."""
    fits = pl.concat(record.parts("fits", record.stage("develop")))
    widest = dict(fits.group_by("model").agg(pl.col("features").max()).collect().rows())
    for name in [str(record.selected), *context.protocol.references]:
        if (blocks := context.protocol.models[name].blocks) and widest.get(name) == 0:
            kind = "candidates" if name == record.selected else "references"
            raise RefusedError(no_features(name, kind, list(blocks)))


def _refit_problems(context: Context, record: Record) -> Iterator[str]:
    """Refits on the holdout's features, with outcomes borrowed from like development samples."""
    assembly, seal = context.assembly, record.stage("seal:holdout")
    known = observed_of(record, "development")
    assert seal is not None and known is not None
    keys, learners = context.protocol.keys, context.protocol.learners
    models = [
        name for name in required_models(record) if keys.learned or not learners[name].always_fits
    ]
    if not models:
        return
    frozen = FrozenModels.read(record, seal, learners, assembly.space)
    held, trained = rows_of(record, "holdout"), rows_of(record, "development")
    measured = assembly.measured_cells(held, record.targets)
    model = str(record.selected)
    new = frozen.predict(model, assembly.profiles(frozen.space, held), measured)
    old = frozen.predict(model, assembly.profiles(frozen.space, trained), ~np.isnan(known))
    borrowed = np.full(measured.shape, np.nan)
    for target in np.flatnonzero(~np.isnan(known).all(axis=0)):
        rows = np.flatnonzero(~np.isnan(known[:, target]))
        rows = rows[np.argsort(old[rows, target], kind="stable")]
        nearest = np.searchsorted(old[rows, target], new[:, target]).clip(max=len(rows) - 1)
        borrowed[:, target] = np.where(measured[:, target], known[rows[nearest], target], np.nan)
    try:
        fit_final(replace(context, progress=silent), record, frozen, models, stand_in=borrowed)
    except RefusedError as error:
        yield f"A trial of the refit on all samples failed. {error}"
