"""Final models as data: written as tables, read back, and applied to any cohort by feature id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.contracts.analysis import Fill
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.learner import Learner, LinearFit
from auditkit.contracts.names import STRATUM_BLOCK, TARGET_BLOCK
from auditkit.data.ids import match_features
from auditkit.errors import RefusedError, listing
from auditkit.modelling.coverage import covered_share
from auditkit.modelling.dataset import POOLED, Cells, Profiles
from auditkit.modelling.features import FeatureSpace, positions
from auditkit.modelling.preprocessing import Scaling, predict
from auditkit.modelling.tuning import FittedModel, finite
from auditkit.modelling.weights import read_weights, withheld_weights, write_weights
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

    def target_name(self, one: FittedModel) -> str | None:
        return None if one.target == POOLED else self.targets[one.target]

    def predict(self, model: str, data: Profiles, measured: Bools, fill: Fill = "median") -> Floats:
        """Predictions, rows by targets. A pooled model predicts only the `measured` cells."""
        predicted = np.full(measured.shape, np.nan)
        for one in self.of(model):
            if one.target == POOLED:
                cells = Cells(*np.nonzero(measured))
            else:
                cells = Cells(np.arange(len(measured)), np.full(len(measured), one.target))
            fills = {"mean": one.scaling.centres, "zero": np.zeros_like(one.scaling.centres)}
            scaling = replace(one.scaling, medians=fills.get(fill, one.scaling.medians))
            values = predict(data, scaling, [one.fit], cells)[:, 0]
            predicted[cells.rows, cells.targets] = finite(values, model)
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

    def gaps(self, one: FittedModel, data: Profiles) -> tuple[Bools, Bools]:
        """The gaps in a fit's features, for each profile; and which features could have any."""
        measurable = self.measurable[one.scaling.features]
        gaps = np.zeros((data.values.shape[1], len(measurable)), dtype=bool)
        gaps[:, measurable] = np.isnan(data.values[one.scaling.features[measurable]]).T
        return gaps, measurable

    def coverage(self, model: str, data: Profiles, minimum: float) -> pl.DataFrame:
        """For each fit, how much of what it needs from a cohort's files is there."""
        rows = []
        for one in self.of(model):
            gaps, measurable = self.gaps(one, data)
            there = ~gaps[:, measurable]
            weighted = float(covered_share(one.fit, gaps, measurable).mean())
            counts = there.shape[1], int(there.any(axis=0).sum())
            shares = float(there.mean()) if there.size else 1.0, weighted
            passed = weighted >= minimum - 1e-12
            rows.append((model, self.target_name(one), *counts, *shares, passed))
        schema = {"model": str, "target": str, "features": int, "present": int, "finite": float}
        return pl.DataFrame(rows, schema=schema | {"weighted": float, "passed": bool}, orient="row")

    def most_missed(self, model: str, data: Profiles) -> list[str]:
        """The model's features that have gaps; first those that weigh most, where it is linear."""
        missed = np.zeros(len(self.measurable))
        for one in self.of(model):
            weights = np.square(one.fit.coefficients) if type(one.fit) is LinearFit else np.ones(1)
            share = weights / (weights.sum() or 1.0)
            missed[one.scaling.features] += self.gaps(one, data)[0].mean(axis=0) * share
        labels = [label for labels in self.space.blocks.values() for label in labels]
        return [labels[at] for at in np.argsort(-missed, kind="stable") if missed[at] > 0]

    def write(self, folder: Path, cohort: str, learners: Mapping[str, Learner]) -> None:
        """Write the tables `models` and `fits`, and a file of the fits that are not linear."""
        blocks = {**self.space.blocks, TARGET_BLOCK: self.target_features}
        block_names = [name for name, labels in blocks.items() for _ in labels]
        labels = [label for labels in blocks.values() for label in labels]
        linear = [one.fit if type(one.fit) is LinearFit else None for one in self.fitted]
        widths = [len(one.scaling.features) for one in self.fitted]
        fits = pl.DataFrame(
            {
                "model": [one.model for one in self.fitted],
                "target": pl.Series(map(self.target_name, self.fitted), dtype=pl.String),
                "rows": [one.rows for one in self.fitted],
                "features": widths,
                "converged": [bool(one.fit.converged) for one in self.fitted],
                "intercept": pl.Series(
                    [fit and float(fit.intercept) for fit in linear], dtype=pl.Float64
                ),
            }
        )
        links = [fit and fit.link for fit in linear]
        if set(links) - {None, "identity"}:
            fits = fits.with_columns(link=pl.Series(links, dtype=pl.String))

        def joined(name: str) -> np.ndarray:
            parts = (getattr(one.scaling, name) for one in self.fitted)
            return np.concatenate([part for part in parts if part is not None])

        coefficients = [
            fit.coefficients if fit else np.full(width, np.nan)
            for fit, width in zip(linear, widths, strict=True)
        ]
        owner = np.repeat(np.arange(len(fits)), widths)
        models = fits.select(pl.col("model", "target").cast(pl.Categorical))[owner].with_columns(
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
            None if fit else learners[one.model].dump(one.fit)
            for one, fit in zip(self.fitted, linear, strict=True)
        ]
        write_table(folder, "fits", fits)  # nothing is written until every fit could be frozen
        write_weights(folder, fits, models, dumps)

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
        used = stored.select("block", "feature").unique(maintain_order=True).collect()
        blocks = {str(name): own["feature"].to_list() for (name,), own in used.group_by("block")}
        target_features = blocks.pop(TARGET_BLOCK, [])
        space = space or FeatureSpace(dict(sorted(blocks.items())))
        numbering = _numbering(blocks, target_features, space)
        models = (
            stored.join(numbering.lazy(), on=["block", "feature"], maintain_order="left")
            .drop("cohort", "model", "target", "block", "feature")
            .collect()
        )
        ends = np.cumsum(fits["features"].to_numpy())[:-1]
        numbers = np.split(models["number"].to_numpy().astype(np.intp), ends)
        medians, centres, scales, coefficients = (
            np.split(models[name].to_numpy(writable=True), ends)
            for name in ("median", "centre", "scale", "coefficient")
        )
        limits = [
            np.split(models[name].to_numpy(writable=True), ends)
            for name in ("low", "high")
            if name in models.columns
        ]
        columns = positions(fits["target"], record.targets)
        fitted = [
            FittedModel(
                row["model"],
                POOLED if row["target"] is None else int(columns[i]),
                Scaling(numbers[i], medians[i], centres[i], scales[i], *(one[i] for one in limits)),
                LinearFit(coefficients[i], row["intercept"], link=row.get("link", "identity"))
                if row["frozen"] is None
                else learners[row["model"]].load(row["frozen"]),
                row["rows"],
            )
            for i, row in enumerate(fits.iter_rows(named=True))
        ]
        return cls(space, target_features, record.targets, fitted, withheld)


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
