"""Reruns development on data from which the signal has been removed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from pydantic import Field, PositiveInt

from auditkit.sdk import (
    TARGET_BLOCK,
    Analysis,
    Figure,
    Finding,
    Floats,
    Guardrail,
    InputError,
    Ints,
    Layer,
    Method,
    StudyView,
    Table,
    derive_seed,
    rounding,
    stats,
    suggest,
    words,
)

from ..common import Interval, development, forest, frame, number, size_note
from ..ranks import codes
from .signal import Signal, chance_error, signal


@dataclass(frozen=True)
class Control:
    """One control's score, averaged over its reruns, and the most that chance allows."""

    name: str
    against: str
    score: float
    mark: float
    limit: float
    block: str | None = None

    @property
    def tripped(self) -> bool:
        return bool(rounding.gap(self.score, self.limit, 1) > 0)


def shuffled(observed: Floats, strata: Ints, rng: np.random.Generator) -> Floats:
    """Each target's measured values, permuted on their own within strata. Gaps stay in place."""
    result = np.empty_like(observed)
    for stratum in np.unique(strata):
        values = observed[strata == stratum]
        gaps = np.isnan(values)
        drawn = np.take_along_axis(values, np.argsort(rng.random(values.shape) + gaps, 0), 0)
        np.put_along_axis(values, np.argsort(gaps, 0, kind="stable"), drawn, 0)
        result[strata == stratum] = values
    return result


def scrambled(values: Floats, samples: Ints, rng: np.random.Generator) -> Floats:
    """Rows dealt to other samples. Who lacks the block still does, and equal samples stay equal."""
    _, source = np.unique(samples, return_index=True)
    measured = np.isfinite(values).sum(axis=1)[source] > 0
    source[measured] = rng.permutation(source[measured])
    return values[source[samples]]


class NegativeControls(Analysis):
    """Development rerun on shuffled outcomes and scrambled blocks, to catch leakage."""

    roles = frozenset({"development"})
    reads_inputs = True

    model: str | None = None
    """The candidate to rerun; the selected one by default."""
    repeats: PositiveInt = 3
    """How many times each control is rerun, each time with a new shuffle."""
    alpha: float = Field(0.001, gt=0, lt=0.5)
    """The one-sided chance that a control raises a false alarm."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        first = development(study)
        if first is None or layer.split != first.split:
            return
        model = self.model or stats.main_model(layer, study)
        if model not in study.candidates:
            raise InputError(
                f'analyses.negative-controls.model: no candidate is named "{model}". '
                f"{suggest(model, study.candidates)}"
            )
        actual = signal(layer, model).score
        if np.isnan(actual):
            return
        controls = [*self._shuffles(layer, study, model), *self._scrambles(layer, study, model)]
        times = "once" if self.repeats == 1 else f"{self.repeats} times"
        yield Method(
            f"As negative controls, development of {model} was rerun "
            f"{times} each on outcomes shuffled target by target, on "
            "outcomes shuffled within strata, and with each block's rows scrambled. The score was "
            "the mean over folds and targets of Spearman's correlation. The marks were zero, the "
            "score's exact mean under permutation within folds and strata, and the model without "
            "the block. A control failed if it exceeded its mark in a one-sided test at "
            f"{self.alpha:g}, with the variance doubled for the dependence between folds."
        )
        yield from self._exhibits(layer, model, actual, controls)
        yield from _guardrails(layer, model, actual, controls)

    def _shuffles(self, layer: Layer, study: StudyView, model: str) -> Iterator[Control]:
        def control(name: str, against: str, strata: Ints) -> Control:
            within = bool(strata.any())

            def rerun(rng: np.random.Generator) -> Signal:
                observed = shuffled(stats.outcomes(layer), strata, rng)
                return signal(
                    study.redevelop([model], observed=observed), model, within_strata=within
                )

            found = self._average(rerun, study.seed, name)
            return Control(name, against, *self._judged(layer, found, within))

        strata = codes(layer.samples["stratum"])
        yield control("Outcomes shuffled", "zero", np.zeros_like(strata))
        if strata.any():
            yield control("Outcomes shuffled within strata", "the lineage signal kept", strata)

    def _scrambles(self, layer: Layer, study: StudyView, model: str) -> Iterator[Control]:
        blocks, samples = study.candidates[model], codes(layer.samples["sample"])

        def control(block: str) -> Control:
            values = study.features(layer, block).values

            def rerun(rng: np.random.Generator) -> Signal:
                changed = {block: scrambled(values, samples, rng)}
                return signal(study.redevelop([model], blocks=changed), model)

            name, against = f"Block {block} scrambled", "zero"
            found = self._average(rerun, study.seed, name)
            if len(blocks) > 1:
                reduced, against = f"{model}-without-{block}", "the model without it"
                without = signal(study.redevelop([reduced]), reduced)
                found = Signal(found.score, found.excess - without.excess)
            return Control(name, against, *self._judged(layer, found, False), block)

        return (control(block) for block in blocks if block != TARGET_BLOCK)

    def _average(
        self, rerun: Callable[[np.random.Generator], Signal], seed: int, name: str
    ) -> Signal:
        seeds = (derive_seed(seed, name, repeat) for repeat in range(self.repeats))
        found = [rerun(np.random.default_rng(one)) for one in seeds]
        score = float(np.mean([one.score for one in found]))
        return Signal(score, np.mean([one.excess for one in found], axis=0))

    def _judged(self, layer: Layer, found: Signal, within: bool) -> tuple[float, float, float]:
        error = chance_error(layer, found.excess, within_strata=within)
        mark = round(found.mark, 12) + 0.0
        return found.score, mark, mark + NormalDist().inv_cdf(1 - self.alpha) * error

    def _exhibits(
        self, layer: Layer, model: str, actual: float, controls: Sequence[Control]
    ) -> Iterator[Finding]:
        note = (
            f"{size_note(layer)}. Scores are means over folds, targets and "
            f"{words.count(self.repeats, 'rerun')} of Spearman's correlation; on the real data "
            f"it is {number(actual)}. Chance exceeds a limit with probability {self.alpha:g}, with "
            "groups as clusters."
        )
        rows = [
            {"control": one.name, "against": one.against, "score": one.score, "mark": one.mark}
            | {"limit": one.limit, "passed": not one.tripped}
            for one in controls
        ]
        title = f"Negative controls of {model}"
        headings = {"against": "Judged against"}
        yield Table("negative_controls", frame(rows), title, note, "results", headings)
        points = [("Real data", Interval(actual), "Score")]
        for one in controls:
            points.append((one.name, Interval(one.score), "Score"))
            points.append((one.name, Interval(one.mark, one.mark, one.limit), "Mark and its limit"))
        panel = forest(points, "Controls", "mean Spearman correlation within folds", zero=True)
        yield Figure("negative_controls", [panel], title, note, place="supplement")


def _guardrails(
    layer: Layer, model: str, actual: float, controls: Sequence[Control]
) -> Iterator[Guardrail]:
    samples = layer.samples["sample"]
    reused = any(
        not set(samples.filter(fold.train_rows)).isdisjoint(samples.filter(fold.test_rows))
        for fold in layer.folds
    )
    for one in (one for one in controls if one.tripped):
        rule = "scramble-beats-mark" if one.block else "shuffle-beats-mark"
        yield Guardrail.from_rule(
            "scramble-identifies-samples" if one.block and reused else rule,
            model=model,
            actual=number(actual),
            block=one.block,
            control=one.name.lower(),
            against=one.against,
            score=number(one.score),
            mark=number(one.mark),
            limit=number(one.limit),
        )
    if not any(one.tripped for one in controls):
        yield Guardrail.from_rule("controls-pass", model=model, count=len(controls))
