"""Why a hypothesis could not be tested, found without any outcome."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

import numpy as np
import polars as pl

from auditkit import stats
from auditkit.analysis_kit.rivals import claims_features, is_flat
from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.linking import replicates_advice
from auditkit.cohorts.members import included
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.names import IMPORTED, STRATUM_BLOCK, adapted_model
from auditkit.errors import listing, suggest
from auditkit.modelling.features import positions
from auditkit.protocol.endpoints import Fault
from auditkit.protocol.hypotheses import metric_faults
from auditkit.protocol.schema import HypothesisKeys

_INTERNAL = ("development", "holdout")


def hypothesis_refusals(assembly: Assembly) -> Iterator[str]:
    """What the protocol and the files show to be wrong with each hypothesis."""
    rows_of = cache(partial(_rows, assembly))
    for name, one in assembly.keys.hypotheses.items():
        faults = list(_model_faults(assembly, one))
        holders = assembly.protocol.development if one.cohort in _INTERNAL else [one.cohort]
        if not faults and not assembly.absent.keys() & holders:
            faults += _question_faults(assembly, one, rows_of(one.cohort))
        yield from (_said(name, fault) for fault in faults)


def prediction_refusals(
    assembly: Assembly,
    cohort: str,
    selected: str,
    rows: pl.DataFrame,
    predicted: Mapping[str, Floats],
    guesses: pl.DataFrame | None,
) -> Iterator[str]:
    """The hypotheses that a cohort's predictions could not decide. The matrices' columns are
    `assembly.targets`, with NaN for any that a panel left out."""
    for name, one in assembly.keys.hypotheses.items():
        if one.cohort != cohort:
            continue
        models = [one.model or selected, *([one.versus] if isinstance(one.versus, str) else [])]
        if len(set(models)) < len(models):
            advice = f'"{selected}" was selected, and cannot beat itself. Name the other `model`.'
            yield _said(name, (("versus",), advice))
        elif lacking := [model for model in models if model not in predicted]:
            advice = (
                f"{cohort} cannot serve {listing(lacking)}: too few of its features or lineages "
                "are there, or they are on another scale. Name another model, or add the data."
            )
            yield _said(name, ((), advice))
        else:
            both = np.isfinite(predicted[models[0]] + predicted[models[-1]])
            faults = list(_size_faults(assembly, one, rows, both))
            if not faults and guesses is not None and isinstance(one.versus, str):
                faults += _guess_faults(assembly, one, rows, both, guesses.filter(model=one.versus))
            if not faults and isinstance(one.versus, str):
                faults += _constant_faults(assembly, one, one.versus, predicted[one.versus])
            yield from (_said(name, fault) for fault in faults)


def _constant_faults(
    assembly: Assembly, one: HypothesisKeys, rival: str, predicted: Floats
) -> Iterator[Fault]:
    columns = _columns(assembly, _targets(assembly, one))
    if claims_features(assembly.keys, rival) and is_flat(predicted[:, columns]):
        yield (
            ("versus",),
            f'"{rival}" gives every sample of {one.cohort} the same prediction, so beating it '
            "would show nothing about its features. Either they do not vary there, or its penalty "
            'removed them all. Give it `learner = "ridge"`, which keeps every feature, or write '
            '`versus = "mean"`.',
        )


def _guess_faults(
    assembly: Assembly, one: HypothesisKeys, rows: pl.DataFrame, both: Bools, guesses: pl.DataFrame
) -> Iterator[Fault]:
    """A win must hold without the reference's guesses, so enough other samples must be left."""
    numbered = rows.select("origin", "sample").with_row_index("row")
    guessed, known = guesses.join(numbered, on=["origin", "sample"]), both.copy()
    at, columns = guessed["row"].to_numpy(), positions(guessed["target"], assembly.targets)
    known[at[columns < 0]] = False
    known[at[columns >= 0], columns[columns >= 0]] = False
    if any(_size_faults(assembly, one, rows, known)):
        yield (
            ("versus",),
            f'"{one.versus}" could only guess for {len(set(at)):,} of the {len(rows):,} samples of '
            f"{one.cohort}: a covariate, lineage or feature that it relies on is blank, or has a "
            "level that development lacks. Too few are left to show a win. Add the data, or name "
            "another model.",
        )


def _said(name: str, fault: Fault) -> str:
    return f"{'.'.join(('hypotheses', name, *fault[0]))}: {fault[1]}"


def _models_of(assembly: Assembly, cohort: str) -> list[str]:
    protocol = assembly.protocol
    names = list(protocol.models)
    if keys := assembly.keys.cohorts.get(cohort):
        names += (adapted_model(m, one.name) for m in protocol.candidates for one in keys.adapt)
        names += keys.imported or ([] if protocol.candidates else [IMPORTED])
    return names


def _learns_nothing(assembly: Assembly, model: str) -> bool:
    by = next(iter(assembly.keys.splits.values())).by
    return by == "stratum" and list(assembly.protocol.models[model].blocks) == [STRATUM_BLOCK]


def _model_faults(assembly: Assembly, one: HypothesisKeys) -> Iterator[Fault]:
    known = _models_of(assembly, one.cohort)
    served = one.cohort in _INTERNAL or one.cohort in assembly.absent
    unserved = {} if served else assembly.unserved(one.cohort)
    for key, model in (("model", one.model), ("versus", one.versus)):
        if not isinstance(model, str):
            continue
        if model not in known:
            number = " Write a number without quotes." if key == "versus" else ""
            yield (key,), f'{one.cohort} has no model "{model}". {suggest(model, known)}{number}'
        elif one.cohort == "development" and _learns_nothing(assembly, model):
            yield (
                (key,),
                f'the first split holds lineages out, so "{model}" has nothing to learn from. Name '
                "another model, or put another split first.",
            )
        elif model in unserved:
            yield (
                (key,),
                f'{one.cohort} has no {listing(unserved[model])}, which "{model}" needs. Add the '
                "data, or name another model.",
            )
    if not one.model and known == [one.versus]:
        yield ("versus",), "a model cannot beat itself. Give a number."


def _question_faults(
    assembly: Assembly, one: HypothesisKeys, rows: pl.DataFrame
) -> Iterator[Fault]:
    keys = assembly.keys
    held, targets = _held(assembly, one.cohort), _targets(assembly, one)
    if not targets:
        yield (
            ("target",),
            f'{one.cohort} has no target "{one.target}". {suggest(str(one.target), held)}',
        )
        return
    if len({(keys.type_of(t), t if t in keys.scored else None) for t in targets}) > 1:
        yield (), f"name the `target`, because {listing(targets)} cannot be averaged."
        return
    metrics = assembly.protocol.metrics_for(targets[0])
    if faults := list(metric_faults(one, keys, targets[0], metrics)):
        yield from faults
        return
    rescaled = one.cohort not in _INTERNAL and assembly.rank_only(one.cohort)
    named = metrics[one.metric] if one.metric else None
    meant = named or (
        None if isinstance(one.versus, str) and not one.margin else assembly.protocol.primary_metric
    )
    if rescaled and targets[0] not in keys.endpoints and meant and not meant.scale_free:
        yield (
            ("metric",),
            f"{one.cohort} is not on the training outcomes' scale, so its {meant.title} has no "
            'meaning. Write `metric = "spearman"`, or give both cohorts the same `scale`.',
        )
    if one.cohort == "development":
        name, scheme = next(iter(assembly.protocol.schemes.items()))
        if scheme.plugin.repeated or keys.splits[name].by not in ("group", "stratum"):
            yield (
                ("cohort",),
                f'the first split, "{name}", gives no interval, so it can decide nothing. Put a '
                "k-fold split by patients first, or test this in a holdout or another cohort.",
            )
    yield from _size_faults(assembly, one, rows, np.ones((len(rows), len(assembly.targets)), bool))


def _rows(assembly: Assembly, cohort: str) -> pl.DataFrame:
    if cohort in _INTERNAL:
        return assembly.rows(cohort)
    return included(assembly.external_samples(cohort, ()))


def _held(assembly: Assembly, cohort: str) -> list[str]:
    """The targets, and then the scored endpoints, of which a cohort has outcomes."""
    if cohort in _INTERNAL:
        return list(assembly.targets)
    member = assembly.members[cohort]
    measured = set(member.measured.targets if member.measured else ())
    return [*(target for target in assembly.targets if target in measured), *member.scored]


def _targets(assembly: Assembly, one: HypothesisKeys) -> list[str]:
    """Those that the hypothesis is about. Scored endpoints count only if there is no other."""
    held = _held(assembly, one.cohort)
    if one.target:
        alike = [target for target in held if target.casefold() == one.target.casefold()]
        return [one.target] if one.target in alike else alike[-1:]
    return [target for target in held if target not in assembly.keys.scored] or held


def _columns(assembly: Assembly, targets: list[str]) -> list[int]:
    """The column of the predictions by which each target or scored endpoint is judged."""
    column, scored = (
        {target: at for at, target in enumerate(assembly.targets)},
        assembly.keys.scored,
    )
    return [column[str(scored[t].score) if t in scored else t] for t in targets]


def _size_faults(
    assembly: Assembly, one: HypothesisKeys, rows: pl.DataFrame, predicted: np.ndarray
) -> Iterator[Fault]:
    """Whether enough samples have both an outcome and a prediction, to give an interval."""
    keys, targets = assembly.keys, _targets(assembly, one)
    if one.cohort in _INTERNAL:
        measured = assembly.measured_cells(rows, targets)
    else:
        measured = assembly.members[one.cohort].measured_cells(rows["sample"].to_list(), targets)
    cells = measured & predicted[:, _columns(assembly, targets)]
    most, least = int(cells.sum(axis=0).max()), keys.outcome.min_outcomes
    groups = rows["group"].filter(cells.any(axis=1)).n_unique()
    about = one.target or "any target"
    if most < least:
        yield (
            (),
            f"only {most} samples of {one.cohort} have both an outcome and predictions for "
            f"{about}, and `min_outcomes` is {least}. Choose another target or cohort.",
        )
    elif groups < stats.MIN_GROUPS:
        yield (
            (),
            f"only {groups} patients of {one.cohort} have an outcome for {about}, and an interval "
            f"needs {stats.MIN_GROUPS}. "
            + (replicates_advice(one.cohort, rows) or "Choose another target or cohort."),
        )
