"""The holdout and the folds. They follow from the seed and from ids, groups and strata alone."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools, Ints, derive_seed
from auditkit.contracts.layer import Fold
from auditkit.contracts.split import SplitScheme, Units, tests_in_turn
from auditkit.errors import InputError, PluginError
from auditkit.grouping import deal_groups, grouped_folds
from auditkit.modelling.dataset import Part
from auditkit.modelling.features import positions
from auditkit.modelling.folds import OuterFold
from auditkit.protocol.schema import BY_TARGET

_SCHEMA = {
    "split": pl.String,
    "fold": pl.String,
    "inner_fold": pl.Int64,
    "unit": pl.String,
    "part": pl.String,
}


def holdout_groups(samples: pl.DataFrame, share: float, seed: int) -> list[str]:
    units = _sample_units(samples, "group")
    parts = deal_groups(units, [1 - share, share], derive_seed(seed, "holdout"))
    return [group for group, part in zip(units.groups, parts, strict=True) if part]


def split_table(
    name: str,
    scheme: SplitScheme,
    by: str,
    inner_folds: int | None,
    samples: pl.DataFrame,
    target_groups: Mapping[str, str],
    seed: int,
) -> pl.DataFrame:
    """One split's rows of the table `splits`. Without `inner_folds`, nothing needs tuning."""
    units = _units(by, samples, target_groups)
    if len(set(units.groups)) < 2:
        raise InputError(f'The development rows have one {by} only, so "{by}" cannot split them.')
    ids, groups, frames = np.array(units.ids), np.array(units.groups), []
    folds = scheme.split(units, derive_seed(seed, "outer"))
    _check_folds(folds, groups, scheme)
    for fold, test in folds.items():
        train = ids[~test]
        if by == "stratum":
            # A patient with samples of two lineages must not stand on both sides.
            patients = samples.filter(pl.col("sample").is_in(ids[test].tolist()))["group"]
            kept = samples.filter(~pl.col("group").is_in(patients.to_list()))["sample"]
            train = kept.unique().sort().to_numpy().astype(str)
        frames.append(_rows(name, fold, None, train, ids[test]))
        if inner_folds:
            inner = _inner_units(by, samples, target_groups, train.tolist())
            count, inner_ids = min(inner_folds, len(set(inner.groups))), np.array(inner.ids)
            if count < 2:
                raise InputError(f"Fold {fold} trains on one group, too few to tune settings on.")
            tests = grouped_folds(inner, count, derive_seed(seed, "inner", fold))
            frames += [
                _rows(name, fold, int(number), inner_ids[~tested], inner_ids[tested])
                for number, tested in tests.items()
            ]
    return pl.concat(frames)


def folds_of(
    table: pl.DataFrame, by: str, samples: pl.DataFrame, targets: Sequence[str]
) -> list[OuterFold]:
    """Read one split's rows of `splits` back, against these rows and targets."""
    every_row, every_target = np.ones(len(samples), bool), np.ones(len(targets), bool)

    def masks(rows: pl.DataFrame, part: str, by: str) -> tuple[Bools, Bools]:
        units = rows["unit"].filter(rows["part"] == part).to_list()
        if by in BY_TARGET:
            return every_row, positions(targets, units) >= 0
        names = samples["origin" if by == "cohort" else "sample"].to_list()
        return positions(names, units) >= 0, every_target

    folds = []
    for (name,), rows in table.group_by("fold", maintain_order=True):
        outer = rows.filter(pl.col("inner_fold").is_null())
        train_rows, train_targets = masks(outer, "train", by)
        test_rows, test_targets = masks(outer, "test", by)
        inner = []
        for _, part in rows.drop_nulls("inner_fold").group_by("inner_fold", maintain_order=True):
            tested_rows, tested = masks(part, "test", by if by in BY_TARGET else "group")
            inner.append(Part(np.flatnonzero(tested_rows & train_rows), tested))
        fold = Fold(str(name), train_rows, test_rows, train_targets, test_targets)
        folds.append(OuterFold(fold, inner))
    return folds


def group_codes(samples: pl.DataFrame) -> Ints:
    return (samples["group"].rank("dense") - 1).to_numpy().astype(np.intp)


def _sample_units(samples: pl.DataFrame, grouped_by: str) -> Units:
    distinct = samples.unique("sample", keep="first", maintain_order=True).sort("sample")
    strata = distinct["stratum"].to_list() if grouped_by == "group" else [""] * len(distinct)
    return Units(distinct["sample"].to_list(), distinct[grouped_by].to_list(), strata)


def _units(by: str, samples: pl.DataFrame, target_groups: Mapping[str, str]) -> Units:
    if by in BY_TARGET:
        ids = sorted(target_groups)
        return Units(ids, [target_groups[target] for target in ids], [""] * len(ids))
    if by == "cohort":
        ids = sorted(samples["origin"].unique())
        return Units(ids, ids, [""] * len(ids))
    return _sample_units(samples, by)


def _inner_units(
    by: str, samples: pl.DataFrame, target_groups: Mapping[str, str], train: list[str]
) -> Units:
    """Targets within a split of targets; patients within any other."""
    if by in BY_TARGET:
        return _units(by, samples, {target: target_groups[target] for target in train})
    column = "origin" if by == "cohort" else "sample"
    return _sample_units(samples.filter(pl.col(column).is_in(train)), "group")


def _check_folds(folds: Mapping[str, Bools], groups: np.ndarray, scheme: SplitScheme) -> None:
    culprit = f"The split scheme {type(scheme).__name__}"
    for name, test in folds.items():
        if test.dtype != bool or test.shape != groups.shape or test.all() or not test.any():
            raise PluginError(f"{culprit} must mark some units, not all, as tested in fold {name}.")
        if crossing := set(groups[test]) & set(groups[~test]):
            raise PluginError(f"{culprit} puts {min(crossing)} on both sides of fold {name}.")
    if not folds or not (scheme.repeated or tests_in_turn(folds)):
        raise PluginError(f"{culprit} must test each unit once, or set `repeated = True`.")


def _rows(
    split: str, fold: str, inner: int | None, train: np.ndarray, test: np.ndarray
) -> pl.DataFrame:
    units, parts = [*train.tolist(), *test.tolist()], ["train"] * len(train) + ["test"] * len(test)
    columns = [[value] * len(units) for value in (split, str(fold), inner)]
    return pl.DataFrame([*columns, units, parts], schema=_SCHEMA, orient="col")
