"""Finds the samples whose level of a covariate, or whose lineage, no training patient has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.learnable import offered_labels
from auditkit.cohorts.sketch import SKETCH_FEATURES
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.names import COVARIATE_BLOCK
from auditkit.data.covariates import covariate_of, levels_by_covariate
from auditkit.errors import RefusedError, listing
from auditkit.modelling.features import FeatureSpace


@dataclass(frozen=True)
class Covariate:
    """A covariate that some model reads, in the rows of one cohort."""

    name: str
    known: Sequence[str]
    """The levels that training has. There are none if it holds numbers."""
    blank: Bools
    new: Bools
    """The rows that have another level, and so get 0 in every indicator."""


def covariates_in(assembly: Assembly, cohort: str, rows: pl.DataFrame) -> list[Covariate]:
    """`cohort` is "development", "holdout" or an external cohort's name, and `rows` are its own."""
    if rows.is_empty() or not (read := levels_by_covariate(_labels_read(assembly))):
        return []
    labels, found = _trained_labels(assembly, cohort), []
    values = _values(assembly, labels, rows)
    for key, levels in levels_by_covariate(labels).items():
        if key in read:
            at = list(levels.values())
            known = [] if "" in levels else [labels[one].partition("=")[2] for one in at]
            blank = np.isnan(values[at[0]])
            new = ~blank & ~(values[at] == 1).any(axis=0) & bool(known)
            found.append(Covariate(covariate_of(labels[at[0]]), known, blank, new))
    return found


def has_known_lineage(assembly: Assembly, cohort: str, rows: pl.DataFrame) -> Bools:
    known = assembly.lineages
    if known:
        training, least = _training(assembly, cohort)
        patients = training.group_by("lineage").agg(pl.col("group").n_unique())
        known = known & set(patients.filter(pl.col("group") >= least)["lineage"])
    return rows["lineage"].is_in(list(known)).to_numpy()


def refuse_blanks(
    assembly: Assembly, name: str, rows: pl.DataFrame, reference: str, missed: str, covered: float
) -> None:
    """Stops a reference from being dropped for blanks in the covariate of the feature `missed`.

    A cohort that lacks the covariate altogether could never serve it, and goes on.
    """
    for one in covariates_in(assembly, name, rows):
        if one.name == covariate_of(missed) and one.blank.any() and not one.blank.all():
            raise RefusedError(
                f'In {name}, the covariate "{one.name}" is blank in {one.blank.sum():,} of '
                f'{len(rows):,} samples, so the reference "{reference}" has only {covered:.0%} of '
                "what it relies on. Nothing was sealed for it. Fill in the blanks, or lower "
                f"`min_coverage` under [cohorts.{name}] below {covered:.2f}; a win over it must "
                "then also hold without those samples."
            )


def level_notes(assembly: Assembly, name: str, rows: pl.DataFrame) -> Iterator[str]:
    """For `check`: the new levels, and the covariates that are often blank."""
    for one in covariates_in(assembly, name, rows):
        if one.new.any():
            yield f"{_described(assembly, name, one, rows)} If they are the same, spell them alike."
        if one.blank.mean() > 0.2 and not one.blank.all():
            yield (
                f'{name}: the covariate "{one.name}" is blank in {one.blank.sum():,} of '
                f"{len(rows):,} samples. A model that relies on it may fail `min_coverage`, and a "
                "win over a reference that does must also hold without those samples."
            )


def level_guardrails(assembly: Assembly, name: str, rows: pl.DataFrame) -> Iterator[Guardrail]:
    for one in covariates_in(assembly, name, rows):
        if one.new.any():
            yield Guardrail.from_rule(
                "levels-unmatched",
                name=name,
                covariate=one.name,
                count=int(one.new.sum()),
                total=len(rows),
                levels=_new_levels(assembly, name, one, rows),
            )


def _described(assembly: Assembly, name: str, one: Covariate, rows: pl.DataFrame) -> str:
    return (
        f'In {name}, {one.new.sum():,} of {len(rows):,} samples have a level of the covariate "'
        f'{one.name}" that no model has learned ({listing(_new_levels(assembly, name, one, rows))})'
        f". Development has {listing(one.known, 10)}."
    )


def _new_levels(assembly: Assembly, name: str, one: Covariate, rows: pl.DataFrame) -> list[str]:
    own = assembly.members[name].blocks[COVARIATE_BLOCK].features
    [key] = levels_by_covariate([one.name])
    labels = [own[at] for at in levels_by_covariate(own)[key].values()]
    values = _values(assembly, labels, rows.filter(one.new))
    if "=" not in labels[0]:  # all of this cohort's levels are numbers
        return [f"{number:g}" for number in np.unique(values)]
    return [label.partition("=")[2] for label in compress(labels, (values == 1).any(axis=1))]


def _labels_read(assembly: Assembly) -> list[str]:
    """The covariates' features that a model may use, itself or through a signature."""
    development = assembly.protocol.development
    labels = [
        label for one in assembly.derived.values() for label in one.inputs.get(COVARIATE_BLOCK, ())
    ]
    if absent := [assembly.absent[name] for name in development if name in assembly.absent]:
        frozen = absent[0].typical.get(COVARIATE_BLOCK)
        return [*labels, *(frozen.features if frozen else ())]
    for model in assembly.protocol.models.values():
        if COVARIATE_BLOCK in model.blocks:
            labels += offered_labels(assembly, model).get(COVARIATE_BLOCK, ())
    return labels if development else []


def _training(assembly: Assembly, cohort: str) -> tuple[pl.DataFrame, int]:
    """The rows that a cohort's models learn from, and how many of their patients a level needs.

    In cross-validation it needs two, since a patient is never among their own training rows.
    """
    if cohort in ("development", "holdout"):
        return assembly.rows("development"), 2 if cohort == "development" else 1
    return assembly.rows("development", "holdout"), 1


def _trained_labels(assembly: Assembly, cohort: str) -> list[str]:
    """The covariates that hold numbers, and the levels that the cohort's models could learn."""
    development = assembly.protocol.development
    if not assembly.absent.keys() & development:
        labels, (rows, least) = assembly.space.blocks[COVARIATE_BLOCK], _training(assembly, cohort)
        groups = rows["group"].rank("dense").to_numpy()
        patients = (len(np.unique(groups[one == 1])) for one in _values(assembly, labels, rows))
        pairs = zip(labels, patients, strict=True)
        return [label for label, count in pairs if count >= least or "=" not in label]
    found: list[str] = []
    for name in development:
        if absent := assembly.absent.get(name):
            block = absent.sketch.get(COVARIATE_BLOCK)
            if (
                block is None
                or absent.facts["blocks"][COVARIATE_BLOCK]["features"] > SKETCH_FEATURES
            ):
                return []  # some levels were not sealed, so none can be called new
        else:
            block = assembly.members[name].blocks[COVARIATE_BLOCK]
        found += block.features
    return list(dict.fromkeys(found))


def _values(assembly: Assembly, labels: Sequence[str], rows: pl.DataFrame) -> Floats:
    """Labels by rows."""
    data = assembly.profiles(FeatureSpace({COVARIATE_BLOCK: labels}), rows)
    return data.values[:, data.column]
