"""Checks an entry's outcomes and predictions alone, taking every choice that led to them as sealed.

Members, groups, folds, targets, the selected candidate and each model's settings are read from the
study. Nothing is tuned, selected or refused, so a release may change how it does any of those.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.cohorts.imported import imported_predictions
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.layer import Fold, Layer
from auditkit.contracts.names import adapted_model
from auditkit.engine.alignment import model_inputs
from auditkit.engine.context import Context
from auditkit.engine.final_fit import fit_final
from auditkit.engine.gate import Gate
from auditkit.engine.imported_folds import with_imported
from auditkit.engine.other_candidates import other_candidates, served_rows
from auditkit.engine.sealed_layers import outcome_names, outer_folds, rows_of, whole_layers
from auditkit.engine.stages.seal import adapted_profiles
from auditkit.engine.tables import settings_table, write_outcomes
from auditkit.errors import RefusedError
from auditkit.modelling.features import positions
from auditkit.modelling.frozen import FrozenModels
from auditkit.operations.replay.result import Difference
from auditkit.operations.replay.values import near
from auditkit.record.matrices import cells_at
from auditkit.record.study import Entry, Record


def write_fresh_outcomes(context: Context, record: Record, entry: Entry, folder: Path) -> None:
    """Read the outcomes of the sealed samples and targets from the inputs again."""
    cohort, gate = entry.get("cohort") or "development", Gate(context.assembly)
    rows, names = rows_of(record, cohort), outcome_names(record, cohort)
    if cohort == "development":
        columns = positions(record.targets, context.assembly.targets)
        values = cells_at(gate.development(), np.arange(len(rows)), columns, np.nan)
    else:
        values = gate.open(record, cohort, rows, names)
    write_outcomes(folder, values, rows, names)


def fold_differences(context: Context, record: Record, entry: Entry) -> Iterator[Difference]:
    """Fit every fold of development again, with the settings that it sealed."""
    settings = pl.concat(record.parts("settings", entry)).collect()
    for layer in whole_layers(record, "development"):
        assert layer.split is not None and layer.observed is not None
        models = list(dict.fromkeys(name for fold in layer.every_fold for name in fold.predicted))
        models = [name for name in models if name not in context.assembly.imported_folds]
        if unknown := set(models) - set(context.protocol.models):
            raise RefusedError(f'The protocol has no model "{min(unknown)}".')
        chosen = [
            {
                model: _grid_places(
                    context,
                    layer,
                    model,
                    settings.filter(split=layer.split, fold=fold.name, model=model),
                )
                for model in models
            }
            for fold in layer.every_fold
        ]
        results = context.cross_validation().run(
            f"Refitting the sealed folds ({layer.split})",
            context.dataset(layer.samples, layer.observed, layer.targets),
            layer.targets,
            outer_folds(record, layer.split, layer.samples, list(layer.targets)),
            context.recipes(models),
            chosen,
        )
        if layer.split == next(iter(record.protocol.splits)):
            results = with_imported(context.assembly, results, layer.targets)
        for fold, result in zip(layer.every_fold, results, strict=True):
            where = f"fold {fold.name} of {layer.split}"
            yield from _differences(where, fold.predicted, result.fold.predicted)


def leaking_folds(record: Record) -> Iterator[Difference]:
    """No version puts a group on both sides of a fold of groups, or trains on a cell it tests."""
    rows = rows_of(record, "development")
    for split, keys in record.protocol.splits.items():
        for outer in outer_folds(record, split, rows, record.targets):
            if _leaks(outer.fold, rows["group"] if keys.by == "group" else None):
                yield Difference(
                    "the table splits", f"fold {outer.fold.name} of {split} trains on what it tests"
                )


def _leaks(fold: Fold, groups: pl.Series | None) -> bool:
    if groups is not None:
        return bool(set(groups.filter(fold.train_rows)) & set(groups.filter(fold.test_rows)))
    rows, targets = fold.train_rows & fold.test_rows, fold.train_targets & fold.test_targets
    return bool(rows.any() and targets.any())


def _grid_places(context: Context, layer: Layer, model: str, sealed: pl.DataFrame) -> Ints:
    """Each target's place in the model's grid. A target that was not fitted gets the first."""

    def by_target(table: pl.DataFrame) -> dict[str | None, set[tuple[str, str]]]:
        found: dict[str | None, set[tuple[str, str]]] = {}
        for target, parameter, value in table.select("target", "parameter", "value").rows():
            found.setdefault(target, set()).add((parameter, value))
        return found

    grid = context.protocol.learners[model].settings()
    names = [str(place) for place in range(len(grid))]
    offered = by_target(settings_table(grid, range(len(grid)), names, cohort="", model=model))
    chosen, places = by_target(sealed), []
    for target in context.model_targets(layer.targets):
        wanted = chosen.get(target, set())
        fitting = (at for at, name in enumerate(names) if wanted <= offered.get(name, set()))
        if (place := next(fitting, None)) is None:
            raise RefusedError(f'A sealed setting of "{model}" is not in the protocol\'s grid.')
        places.append(place)
    return np.array(places, dtype=np.intp)


@dataclass
class FinalModels:
    """Fits a study's frozen models again, and checks sealed predictions against those fits."""

    refitted: FrozenModels | None = None
    """Set where the sealed refit could not be confirmed as it stands."""

    def differences(self, context: Context, record: Record, entry: Entry) -> Iterator[Difference]:
        """For a seal or the refit. `record` ends with `entry`."""
        learners, cohort = context.protocol.learners, entry.get("cohort")
        if cohort in (None, "holdout"):
            space = context.assembly.space
            sealed = FrozenModels.read(record, entry, learners, space)
            seal = None if cohort else record.stage("seal:holdout")
            earlier = FrozenModels.read(record, seal, learners, space) if seal else None
            frozen: FrozenModels | None = fit_final(context, record, earlier, sealed.names)
            rows = rows_of(record, "development")
            both = (
                _predicted(context, one, rows, record, sealed.names) for one in (sealed, frozen)
            )
            yield from _differences("the frozen models, on the development samples", *both)
            if cohort is None:
                self.refitted = frozen
                return
        else:
            refit = record.stage("refit")
            frozen = self.refitted or (
                FrozenModels.read(record, refit, learners) if refit else None
            )
        [layer] = whole_layers(record, cohort)
        fresh = _predicted(context, frozen, layer.samples, record, list(layer.predicted), cohort)
        yield from _differences(cohort, layer.predicted, fresh, gated=cohort != "holdout")


def _predicted(
    context: Context,
    frozen: FrozenModels | None,
    rows: pl.DataFrame,
    record: Record,
    models: Sequence[str],
    cohort: str | None = None,
) -> dict[str, Floats]:
    """The predictions of those `models` that the protocol can give for the cohort."""
    assembly, predicted = context.assembly, {}
    external = cohort in context.protocol.external
    for model, table in assembly.members[str(cohort)].imported.items() if external else ():
        predicted[model] = imported_predictions(table, rows, record.targets)
    if frozen is None:
        return predicted
    data = model_inputs(assembly, record, frozen.space, rows)
    measured = assembly.measured_cells(rows, record.targets)
    for model in set(models) & set(frozen.names):
        predicted[model] = frozen.predict(model, data, measured)
        if external and model in other_candidates(record):
            predicted[model][~served_rows(assembly, str(cohort), model, rows)] = np.nan
    for adapter in context.protocol.adapters[str(cohort)] if external else ():
        adapted = adapted_profiles(context, data, adapter)
        name = adapted_model(str(record.selected), adapter.offer.name)
        predicted[name] = frozen.predict(str(record.selected), adapted, measured)
    return predicted


def _differences(
    where: str, sealed: Mapping[str, Floats], fresh: Mapping[str, Floats], *, gated: bool = False
) -> Iterator[Difference]:
    """In a `gated` cohort a target may have no predictions, but none may lack just some."""
    for model, old in sealed.items():
        subject = f"the predictions of {model} ({where})"
        if (new := fresh.get(model)) is None:
            yield Difference(subject, "they are sealed, but the protocol gives none")
            continue
        judged = np.isfinite(old).any(axis=0) | (not gated)
        if (wrong := ~near(old, new, np.fmax.reduce(np.abs(old), initial=0.0)) & judged).any():
            yield Difference(
                subject,
                f"{wrong.sum():,} of {old.size:,} differ; the first is sealed as "
                f"{old[wrong][0]} but computed as {new[wrong][0]}",
            )
