"""Final fits: on the development rows for the holdout, then on all rows for external cohorts."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.contracts.names import MEAN
from auditkit.engine.context import Context
from auditkit.engine.sealed_layers import observed_of, rows_of
from auditkit.errors import COST_OF_A_CHANGE, RefusedError, listing
from auditkit.modelling.cross_validation import progress_steps, seeds_for
from auditkit.modelling.fit_groups import for_freezing
from auditkit.modelling.frozen import FrozenModels
from auditkit.modelling.joint import batches, run_any_final
from auditkit.modelling.target_means import own_mean_fits
from auditkit.modelling.tuning import FinalTask
from auditkit.record.study import Record


def fit_final(
    context: Context,
    record: Record,
    earlier: FrozenModels | None = None,
    models: Sequence[str] = (),
    stand_in: Floats | None = None,
) -> FrozenModels:
    """Fits `models`, by default the selected candidate and the references.

    Given the holdout's `earlier` models, it keeps their features and fits on the holdout too.
    While the holdout is locked, `stand_in` takes the place of its outcomes.
    """
    parts = ["development", "holdout"] if earlier else ["development"]
    rows = pl.concat([rows_of(record, part) for part in parts])
    outcomes = [values for part in parts if (values := observed_of(record, part)) is not None]
    if stand_in is not None:
        outcomes = [outcomes[0], stand_in]
    targets = record.targets
    data = context.dataset(rows, np.vstack(outcomes), targets)
    assert record.selected is not None
    recipes = context.recipes(models or [record.selected, *context.protocol.references])
    settings = record.choice["settings"]
    if unlearnable := _with_too_few_events(context, targets, outcomes[0]):
        settings = {
            model: [-1 if at in unlearnable else setting for at, setting in enumerate(own)]
            for model, own in settings.items()
        }
    fixed = (
        {(one.model, one.target): one.scaling.features for one in earlier.fitted} if earlier else {}
    )
    tasks = [
        FinalTask(
            chunk,
            own,
            {recipe.name: [settings[recipe.name][at] for at in chunk] for recipe in own},
            {key: fixed[key] for r in own for at in chunk if (key := (r.name, at)) in fixed},
            seeds_for(context.protocol.keys.seed, "final", chunk, targets),
        )
        for own, chunks in batches(data, recipes)
        for chunk in chunks
    ]
    title = "Refitting on all rows" if earlier else "Fitting the final models"
    fitted, steps = [], [0, *accumulate(progress_steps(tasks))]
    context.progress(title, 0, steps[-1])
    for done, result in enumerate(context.workers.map(run_any_final, data, tasks), 1):
        fitted += result
        context.progress(title, steps[done], steps[-1])
    order = [recipe.name for recipe in recipes]
    if data.own_means and MEAN in order:
        fitted += own_mean_fits(data)
    fitted.sort(key=lambda one: order.index(one.model))
    fitted = list(for_freezing(fitted))
    frozen = FrozenModels(data.space, context.assembly.target_features.features, targets, fitted)
    if failed := [one for one in fitted if not one.fit.converged]:
        which = listing(
            f"{one.model} for {frozen.target_name(one) or 'all targets'}" for one in failed
        )
        stuck = {one.model for one in failed}
        remedies = dict.fromkeys(r.learner.if_not_converged for r in recipes if r.name in stuck)
        raise RefusedError(
            f"The final fit did not converge: {which}. Nothing was sealed from it. "
            f"{' '.join(remedies)} Then amend the study with --reason. {COST_OF_A_CHANGE}"
        )
    return frozen


def _with_too_few_events(context: Context, targets: Sequence[str], developed: Floats) -> set[int]:
    """The endpoints that get no final model: samples without events teach it nothing."""
    keys = context.protocol.keys
    return {
        at
        for at, target in enumerate(targets)
        if target in keys.learned
        and not keys.pooled
        and keys.type_of(target).information(developed[:, [at]])[0] < keys.outcome.min_outcomes
    }
