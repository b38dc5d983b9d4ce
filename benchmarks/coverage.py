"""How often intervals hold the truth, and noise is called a win, in whole synthetic studies."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from benchmarks.coverage_studies import Hits, Random, cross_validation, external_cohorts

COHORTS_IN_A_STUDY = 10
NOMINAL, AT_LEAST_90, ON_NOISE, WITH_SIGNAL = (93, 97), (90, 100), (93, 99), (90, 99)


@dataclass(frozen=True)
class Rate:
    """How often something happened, in percent, and the range in which it should lie."""

    header = "| Setting | Counted | Cases | Rate | Simulation error | Goal |"

    setting: str
    counted: str
    hits: list[bool]
    goal: tuple[float, float]

    @property
    def percent(self) -> float:
        return 100 * fmean(self.hits)

    @property
    def error(self) -> float:
        """The binomial standard error. One hit and one miss are added, so it is never 0."""
        share = (sum(self.hits) + 1) / (len(self.hits) + 2)
        return 100 * math.sqrt(share * (1 - share) / len(self.hits))

    def as_row(self) -> str:
        low, high = self.goal
        goal = f"{low}–{high}%" + ("" if low <= self.percent <= high else " (missed)")
        figures = f"{len(self.hits):,} | {self.percent:.1f}% | {self.error:.1f} | {goal}"
        return f"| {self.setting} | {self.counted} | {figures} |"


def rates(
    setting: str,
    study: Callable[[Random], Hits],
    studies: int,
    goals: Mapping[str, tuple[float, float]],
) -> Iterator[Rate]:
    random, hits = np.random.default_rng(list(setting.encode())), defaultdict(list)
    for _ in range(studies):
        for counted, found in study(random).items():
            hits[counted] += found
    return (Rate(setting, counted, hits[counted], goal) for counted, goal in goals.items())


def run(quick: bool) -> Iterator[Rate]:
    scale = 10 if quick else 1
    verdicts = {"one beats the mean": (0, 3.5), "selected beats the mean": (0, 3.5)}
    for targets, signal, candidates, default_model, studies in (
        (1, 0.0, 5, False, 400),
        (3, 0.6, 2, False, 300),
        (300, 0.0, 2, False, 100),
        (300, 0.6, 2, False, 300),
        (3, 0.0, 5, True, 300),
        (1, 0.6, 2, True, 900),
        (100, 0.0, 2, True, 100),
        (100, 0.6, 2, True, 100),
    ):
        goal = WITH_SIGNAL if signal else ON_NOISE
        goals: dict[str, tuple[float, float]] = dict.fromkeys(
            ["first" if signal else "spearman", "difference"], goal
        )
        if candidates == 5:
            goals |= verdicts | {"some beat the first": (0, 6)}
        design = {"targets": targets, "signal": signal, "candidates": candidates}
        yield from rates(
            f"Cross-validation of {'the default model' if default_model else 'ridge'}, "
            f"{targets} targets, {'signal' if signal else 'noise'}",
            partial(cross_validation, **design, default_model=default_model),
            studies // scale,
            goals | ({"one target": goal} if targets >= 100 else {}),
        )
    for groups, targets, messy, studies in (
        (40, 20, False, 40),
        (40, 100, False, 40),
        (40, 300, False, 100),
        (15, 20, True, 40),
        (15, 300, True, 40),
    ):
        shape = {"groups": groups, "targets": targets, "messy": messy}
        yield from rates(
            f"{groups} groups, {targets} targets{', repeats and gaps' if messy else ''}",
            partial(external_cohorts, **shape, cohorts=COHORTS_IN_A_STUDY),
            studies // scale,
            dict.fromkeys(["spearman", "pearson", "difference", "one target"], NOMINAL)
            | dict.fromkeys(["rmse", "mae", "r2"], AT_LEAST_90),
        )
