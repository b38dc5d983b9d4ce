"""Checks of the plugins that choose: folds, features, targets, and adapted values."""

from collections.abc import Iterator

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.learner import BlockStatistics, Screen
from auditkit.contracts.split import SplitScheme, Units, tests_in_turn
from auditkit.contracts.transfer import Adapter, PanelRule
from auditkit.errors import listing
from auditkit.testing.trial import Trial, TypedTrial, require


def _gappy(seed: int, rows: int, columns: int) -> Floats:
    rng = np.random.default_rng(seed)
    values = rng.normal(seed, 1 + seed, (rows, columns))
    return np.where(rng.random(values.shape) < 0.1, np.nan, values)


def _are_positions(chosen: Ints, count: int) -> bool:
    return (
        isinstance(chosen, np.ndarray)
        and chosen.dtype.kind in "iu"
        and chosen.ndim == 1
        and len(set(chosen.tolist()) & set(range(count))) == len(chosen)
    )


class SplitTrial(Trial[SplitScheme]):
    def inputs(self) -> list[Units]:
        """Two cohorts to split: one with repeated patients and strata, and one with neither."""
        ids = [f"S{at:03}" for at in range(120)]
        patients = np.random.default_rng(0).integers(50, size=len(ids))
        strata = [("Bowel", "Lung", "Skin")[patient % 3] for patient in patients]
        strata[::40] = ["Rare"] * 3
        return [
            Units(ids, [f"P{patient:02}" for patient in patients], strata),
            Units(ids[:24], ids[:24], [""] * 24),
        ]

    def output(self, inputs: list[Units]) -> list[dict[str, Bools]]:
        return [self.plugin.split(units, 1) for units in inputs]

    def _splits(self) -> Iterator[tuple[np.ndarray, dict[str, Bools]]]:
        for units, folds in zip(self.inputs(), self.first.output, strict=True):
            yield np.array(units.groups), folds

    def check_folds_train_and_test(self) -> None:
        for groups, folds in self._splits():
            require(folds, "It makes no fold.")
            for name, test in folds.items():
                require(isinstance(name, str) and name, f"Name each fold with text, not {name!r}.")
                require(
                    test.dtype == bool and test.shape == groups.shape and 0 < test.mean() < 1,
                    f"Fold {name} needs a boolean for each unit, some true and some false.",
                )

    def check_no_group_across_a_split(self) -> None:
        for groups, folds in self._splits():
            for name, test in folds.items():
                crossing = np.intersect1d(groups[test], groups[~test]).tolist()
                require(not crossing, f"Fold {name} trains and tests on {listing(crossing)}.")

    def check_each_unit_tested_once(self) -> None:
        for _, folds in self._splits():
            require(
                self.plugin.repeated or tests_in_turn(folds),
                "Test each unit exactly once, or set `repeated = True`.",
            )


class ScreenTrial(TypedTrial[Screen]):
    def inputs(self) -> list[BlockStatistics]:
        rng = np.random.default_rng(0)
        return [
            BlockStatistics(
                name,
                missing=rng.choice([0, 0, 0.1, 0.9], width),
                variance=rng.integers(4, size=width) / 2,
                correlation=rng.uniform(-1, 1, width).round(1),
                feature_names=[f"G{column}" for column in range(width)],
                target="G0",
                outcome_type=self.outcome_type,
            )
            for name, width in (("expression", 4000), ("mutation", 30), ("stratum", 1))
        ]

    def output(self, inputs: list[BlockStatistics]) -> list[Ints]:
        return self.plugin.select(inputs)

    def check_ascending_positions(self) -> None:
        blocks, advice = self.inputs(), "Give each block distinct positions, in ascending order."
        require(len(self.first.output) == len(blocks), advice)
        for block, kept in zip(blocks, self.first.output, strict=True):
            require(_are_positions(kept, len(block.variance)), advice)
            require((kept == np.sort(kept)).all(), advice)


class PanelTrial(Trial[PanelRule]):
    TARGETS = 60

    def inputs(self) -> tuple[Floats, Floats | None]:
        predicted = _gappy(1, 50, self.TARGETS) if self.plugin.uses_predictions else None
        return _gappy(0, 50, self.TARGETS), predicted

    def output(self, inputs: tuple[Floats, Floats | None]) -> Ints:
        return self.plugin.choose(*inputs)

    def check_distinct_targets(self) -> None:
        chosen = self.first.output
        require(
            _are_positions(chosen, self.TARGETS) and len(chosen),
            "Give the positions of one or more targets, each once.",
        )


class AdapterTrial(Trial[Adapter]):
    def inputs(self) -> tuple[Floats, Floats]:
        external, training = _gappy(1, 30, 8), _gappy(0, 50, 8)
        external[:, 0], external[:, 1], training[:, 2] = np.nan, 1.0, 1.0
        return external, training

    def output(self, inputs: tuple[Floats, Floats]) -> Floats:
        return self.plugin.adapt(*inputs)

    def check_measurements_kept(self) -> None:
        external, adapted = self.inputs()[0], self.first.output
        require(adapted.shape == external.shape, "Keep the shape of the features.")
        require(
            np.array_equal(np.isfinite(adapted), np.isfinite(external)),
            "A measured value must stay a finite number, and a gap must stay a gap.",
        )
