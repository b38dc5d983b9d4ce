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
    Interval,
    Ints,
    Layer,
    Method,
    StudyView,
    Table,
    derive_seed,
    development,
    forest,
    frame,
    rounding,
    say,
    size_note,
    stats,
    suggest,
)

from ..ranks import codes
from .signal import Signal, chance_error, signal


@dataclass(frozen=True)
class Control:
    """One negative control, as a row of the table `negative_controls`."""

    name: str
    against: str
    score: float
    """The mean Spearman correlation, averaged over the control's reruns."""
    mark: float
    """The score to expect from a pipeline that does not leak."""
    limit: float
    """The highest score that chance allows."""
    block: str | None = None
    """The block that was scrambled; None if the outcomes were shuffled."""
    within_strata: bool = False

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
    """A block with its rows permuted between samples.

    A sample that lacks the block still lacks it, and the rows of one sample stay equal.
    """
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
            yield Guardrail.from_rule("controls-not-run", model=model)
            return
        controls = [*self._shuffles(layer, study, model), *self._scrambles(layer, study, model)]
        yield Method(
            say("negative-controls-method", model=model, repeats=self.repeats, alpha=self.alpha)
        )
        yield from self._exhibits(layer, model, actual, controls)
        yield from _guardrails(layer, model, study.candidates[model], actual, controls)

    def _shuffles(self, layer: Layer, study: StudyView, model: str) -> Iterator[Control]:
        def control(name: str, against: str, strata: Ints) -> Control:
            within = bool(strata.any())

            def rerun(rng: np.random.Generator) -> Signal:
                observed = shuffled(stats.outcomes(layer), strata, rng)
                return signal(
                    study.redevelop([model], observed=observed), model, within_strata=within
                )

            found = self._average(rerun, study.seed, name)
            return Control(name, against, *self._judged(layer, found, within), within_strata=within)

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
                against = "the model without it"
                without = signal(study.redevelop([model], without=block), model)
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
        note = say(
            "negative-controls-note",
            size=size_note(layer),
            reruns=self.repeats,
            actual=actual,
            alpha=self.alpha,
        )
        rows = [
            {"control": one.name, "against": one.against, "score": one.score, "mark": one.mark}
            | {"limit": one.limit, "passed": not one.tripped}
            for one in controls
        ]
        title = say("negative-controls-title", model=model)
        headings = {"against": say("label-judged-against")}
        yield Table("negative_controls", frame(rows), title, note, "results", headings)
        score, mark = say("label-score"), say("label-mark")
        points: list[tuple[str, Interval, str]] = [
            (say("label-real-data"), Interval(actual), score)
        ]
        for one in controls:
            points.append((one.name, Interval(one.score), score))
            points.append((one.name, Interval(one.mark, one.mark, one.limit), mark))
        panel = forest(points, say("label-controls"), say("label-spearman-within-folds"), zero=True)
        yield Figure("negative_controls", [panel], title, note, place="supplement")


def _guardrails(
    layer: Layer, model: str, blocks: Sequence[str], actual: float, controls: Sequence[Control]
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
            actual=actual,
            block=one.block,
            within_strata=one.within_strata,
            only_block=len(blocks) == 1,
            score=one.score,
            mark=one.mark,
            limit=one.limit,
        )
    if not any(one.tripped for one in controls):
        yield Guardrail.from_rule("controls-pass", model=model, count=len(controls))
