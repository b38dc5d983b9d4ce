"""Final models as data: written as tables, read back, and applied to any cohort by feature id."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.contracts.analysis import Fill
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.learner import Fit, Learner, LinearFit
from auditkit.contracts.names import STRATUM_BLOCK, TARGET_BLOCK
from auditkit.data.ids import match_features
from auditkit.errors import RefusedError, listing
from auditkit.modelling.dataset import POOLED, Cells, Profiles
from auditkit.modelling.features import FeatureSpace, positions
from auditkit.modelling.fit_groups import FitGroup, grouped
from auditkit.modelling.joint_fits import JointFit, from_bytes, to_bytes
from auditkit.modelling.preprocessing import Scaling
from auditkit.modelling.tuning import FittedModel, finite
from auditkit.modelling.weights import (
    kept_apart,
    read_joint_weights,
    read_weights,
    withheld_weights,
    write_joint_weights,
    write_weights,
)
from auditkit.record.findings import write_table
from auditkit.record.matrices import coded, constants
from auditkit.record.study import Entry, Record


@dataclass(frozen=True)
class FrozenModels:
    """Every model's final fits. Their features are numbered in `space`."""

    space: FeatureSpace
    target_features: Sequence[str]
    targets: Sequence[str]
    fitted: Sequence[FittedModel]
    withheld: Sequence[str] = ()
    """The models whose weights an export left out. Using one is refused."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*(one.model for one in self.fitted), *self.withheld]))

    def of(self, model: str) -> list[FittedModel]:
        if model in self.withheld:
            raise withheld_weights(model)
        return [one for one in self.fitted if one.model == model]

    def groups(self, model: str) -> list[FitGroup]:
        """The model's fits, with those together that share their features and scaling."""
        return grouped(self.of(model))

    def target_name(self, one: FittedModel) -> str | None:
        return None if one.target == POOLED else self.targets[one.target]

    def predict(self, model: str, data: Profiles, measured: Bools, fill: Fill = "median") -> Floats:
        """Predictions, rows by targets. A pooled model predicts only the `measured` cells."""
        predicted = np.full(measured.shape, np.nan)
        for group in self.groups(model):
            targets, scaling = [one.target for one in group.members], group.scaling
            fills = {"mean": scaling.centres, "zero": np.zeros_like(scaling.centres)}
            medians, rows = fills.get(fill, scaling.medians), np.arange(len(measured))
            if targets == [POOLED]:
                values = group.predict(data, Cells(*np.nonzero(measured)), medians)
                predicted[measured] = finite(values[:, 0], model)
            else:
                values = group.predict(data, Cells(rows, np.full(len(rows), targets[0])), medians)
                predicted[:, targets] = finite(values, model)
        return predicted

    def untrained(self, model: str, least: int) -> list[str]:
        """The targets for which the model has no fit on at least `least` samples."""
        trained = {one.target for one in self.of(model) if one.rows >= least}
        if POOLED in trained:
            return []
        return [name for at, name in enumerate(self.targets) if at not in trained]

    @cached_property
    def measurable(self) -> Bools:
        """Which features come from a cohort's matrices, by their numbers."""
        marks = np.arange(len(self.space) + len(self.target_features)) < len(self.space)
        marks[list(self.space.spans.get(STRATUM_BLOCK, ()))] = False
        return marks

    def gaps(self, one: FitGroup, data: Profiles) -> tuple[Bools, Bools]:
        """The gaps in a group's features, for each profile; and which features could have any."""
        measurable = self.measurable[one.scaling.features]
        gaps = np.zeros((data.values.shape[1], len(measurable)), dtype=bool)
        gaps[:, measurable] = np.isnan(data.values[one.scaling.features[measurable]]).T
        return gaps, measurable

    def coverage(self, model: str, data: Profiles, minimum: float) -> pl.DataFrame:
        """For each fit, how much of what it needs from a cohort's files is there."""
        rows = []
        for group in self.groups(model):
            gaps, measurable = self.gaps(group, data)
            there = ~gaps[:, measurable]
            counts = there.shape[1], int(there.any(axis=0).sum())
            share = float(there.mean()) if there.size else 1.0
            covered = group.covered_shares(gaps, measurable).mean(axis=0).tolist()
            rows += [
                (
                    model,
                    self.target_name(one),
                    *counts,
                    share,
                    weighted,
                    weighted >= minimum - 1e-12,
                )
                for one, weighted in zip(group.members, covered, strict=True)
            ]
        schema = {"model": str, "target": str, "features": int, "present": int, "finite": float}
        return pl.DataFrame(rows, schema=schema | {"weighted": float, "passed": bool}, orient="row")

    def most_missed(self, model: str, data: Profiles) -> list[str]:
        """The model's features that have gaps; first those that weigh most, where it is linear."""
        missed = np.zeros(len(self.measurable))
        for group in self.groups(model):
            lacking = self.gaps(group, data)[0].mean(axis=0)
            some = lacking > 0
            missed[group.scaling.features[some]] += lacking[some] * group.reliance(some)
        labels = [label for labels in self.space.blocks.values() for label in labels]
        return [labels[at] for at in np.argsort(-missed, kind="stable") if missed[at] > 0]

    def write(
        self, folder: Path, cohort: str, learners: Mapping[str, Learner], disclosing: Sequence[str]
    ) -> None:
        """Write the tables `models` and `fits`, and a file of the fits that are not linear.

        A joint model's features stand in `models` once, with no target and no coefficient.
        """
        blocks = {**self.space.blocks, TARGET_BLOCK: self.target_features}
        block_names = [name for name, labels in blocks.items() for _ in labels]
        labels = [label for labels in blocks.values() for label in labels]
        linear = [one.fit if type(one.fit) is LinearFit else None for one in self.fitted]
        joint = [one.fit if isinstance(one.fit, JointFit) else None for one in self.fitted]
        widths = [len(one.scaling.features) for one in self.fitted]
        fits = pl.DataFrame(
            {
                "model": [one.model for one in self.fitted],
                "target": pl.Series(map(self.target_name, self.fitted), dtype=pl.String),
                "rows": [one.rows for one in self.fitted],
                "features": widths,
                "converged": [bool(one.fit.converged) for one in self.fitted],
                "intercept": pl.Series(
                    [
                        (fit := a or b) and float(fit.intercept)
                        for a, b in zip(linear, joint, strict=True)
                    ],
                    dtype=pl.Float64,
                ),
            }
        )
        links = [fit and fit.link for fit in linear]
        if set(links) - {None, "identity"}:
            fits = fits.with_columns(link=pl.Series(links, dtype=pl.String))

        tabulated = [at for at, fit in enumerate(joint) if not fit or fit.place == 0]

        def joined(name: str) -> np.ndarray:
            parts = (getattr(self.fitted[at].scaling, name) for at in tabulated)
            return np.concatenate([part for part in parts if part is not None])

        coefficients = [
            own.coefficients if (own := linear[at]) else np.full(widths[at], np.nan)
            for at in tabulated
        ]
        owner = np.repeat(tabulated, np.take(widths, tabulated))
        has_own = pl.Series([fit is None for fit in joint])
        owners = fits.select("model", target=pl.when(has_own).then("target")).cast(pl.Categorical)
        models = owners[owner].with_columns(
            block=coded(block_names, joined("features")),
            feature=coded(labels, joined("features")),
            median=joined("medians"),
            centre=joined("centres"),
            scale=joined("scales"),
            coefficient=np.concatenate(coefficients),
        )
        if any(one.scaling.lows is not None for one in self.fitted):
            models = models.with_columns(low=joined("lows"), high=joined("highs"))
        fits, models = (one.select(*constants(cohort=cohort), pl.all()) for one in (fits, models))
        dumps = [
            None if fit or shared else learners[one.model].dump(one.fit)
            for one, fit, shared in zip(self.fitted, linear, joint, strict=True)
        ]
        write_table(folder, "fits", fits)  # nothing is written until every fit could be frozen
        apart = kept_apart(fits, disclosing)
        write_weights(folder, fits, models, dumps, apart)
        together = {one.model: fit.fits for one, fit in zip(self.fitted, joint, strict=True) if fit}
        write_joint_weights(folder, {name: to_bytes(one) for name, one in together.items()}, apart)

    @classmethod
    def read(
        cls,
        record: Record,
        entry: Entry,
        learners: Mapping[str, Learner],
        space: FeatureSpace | None = None,
        only: Sequence[str] | None = None,
    ) -> "FrozenModels":
        """The models that `entry` sealed, or `only` those of them that are named. Without a
        `space`, they are on just the features that they use."""
        fits, stored, withheld = read_weights(record, entry)
        if only is not None:
            wanted = pl.col("model").is_in(list(only))
            fits, stored = fits.filter(wanted), stored.filter(wanted)
            withheld = [name for name in withheld if name in only]
        if record.selected in withheld:
            raise withheld_weights(str(record.selected))
        models = stored.drop("cohort", "model", "target").collect()
        used = models.select("block", "feature").unique(maintain_order=True)
        blocks = {str(name): own["feature"].to_list() for (name,), own in used.group_by("block")}
        target_features = blocks.pop(TARGET_BLOCK, [])
        space = space or FeatureSpace(dict(sorted(blocks.items())))
        numbering = _numbering(blocks, target_features, space)
        models = models.join(numbering, on=["block", "feature"], maintain_order="left")
        joint = read_joint_weights(record, entry, fits["model"].unique().to_list())
        fitted = list(_fitted(fits, models, joint, learners, record.targets))
        return cls(space, target_features, record.targets, fitted, withheld)


def _fitted(
    fits: pl.DataFrame,
    models: pl.DataFrame,
    joint: Mapping[str, bytes],
    learners: Mapping[str, Learner],
    targets: Sequence[str],
) -> Iterator[FittedModel]:
    """Each row of `fits`, with its run of rows in `models`."""
    names = [name for name in ("median", "centre", "scale", "low", "high") if name in models]
    columns: list[np.ndarray] = [models["number"].to_numpy().astype(np.intp)]
    columns += [models[name].to_numpy(writable=True) for name in names]
    coefficients, end = models["coefficient"].to_numpy(writable=True), 0
    fits = fits.with_columns(column=positions(fits["target"], targets))
    for (model,), own in fits.group_by("model", maintain_order=True):
        together = None
        if model in joint:
            intercepts = own["intercept"].to_numpy(writable=True)
            together = from_bytes(joint[model], intercepts, own["features"][0])
        for place, row in enumerate(own.iter_rows(named=True)):
            if not (together and place):
                run, end = slice(end, end + row["features"]), end + row["features"]
                scaling = Scaling(*(column[run] for column in columns))
            fit: Fit
            if together:
                fit = JointFit(together, place)
            elif row["frozen"] is None:
                fit = LinearFit(
                    coefficients[run], row["intercept"], link=row.get("link", "identity")
                )
            else:
                fit = learners[model].load(row["frozen"])
            target = POOLED if row["target"] is None else row["column"]
            yield FittedModel(model, target, scaling, fit, row["rows"])


def _numbering(
    used: Mapping[str, Sequence[str]], target_features: Sequence[str], space: FeatureSpace
) -> pl.DataFrame:
    """Each sealed feature's number. It is found by id, as a later reader may add to its label."""
    rows = [(TARGET_BLOCK, label, len(space) + at) for at, label in enumerate(target_features)]
    for block, labels in used.items():
        found = dict(zip(labels, match_features(labels, space.blocks[block]).tolist(), strict=True))
        if lost := [label for label, at in found.items() if at < 0]:
            raise RefusedError(
                f'The block "{block}" no longer gives the sealed features {listing(lost)}. '
                "Continue with the version of auditkit that began this study."
            )
        rows += [(block, label, space.spans[block][at]) for label, at in found.items()]
    return pl.DataFrame(rows, schema={"block": str, "feature": str, "number": int}, orient="row")
