"""How often the 95% intervals of binary and survival endpoints hold the true value.

Run `python -m benchmarks.event_coverage [STUDIES]`. The cohorts are synthetic and seeded. The truth
is each metric in 200,000 patients. Predicted risks are miscalibrated, ratios are adjusted for three
covariates, and up to two fifths of the patients are censored before the horizon.
"""

import sys
from collections import defaultdict
from itertools import product

import numpy as np
import polars as pl

from auditkit.sdk import BINARY, Layer, OutcomeType, Resampling, Scored, Survival, stats

EVENTS = (12, 20, 50)
"""The expected number in a cohort. One with fewer than ten is not evaluated."""
SCENARIOS = {"no signal": (0.0, -1.1), "rare": (1.0, -2.2), "strong": (2.0, -1.0)}
"""The marker's effect and the intercept, as log odds or log hazards."""


def cohort(kind: OutcomeType, scenario: str, rows: int, seed: int) -> Layer:
    random, (effect, intercept) = np.random.default_rng(seed), SCENARIOS[scenario]
    marker = random.normal(size=rows).round(1)
    covariates = random.normal(size=(rows, 3))
    covariates[:, 0] = covariates[:, 0] + marker > 0
    score = intercept + effect * marker
    if kind == BINARY:
        observed = (random.logistic(size=rows) < score).astype(np.float64)
    else:
        times = random.exponential(np.exp(-score)).round(2)
        leaving = random.uniform(0, 2.5, rows).round(2)
        observed = Survival.pack(np.minimum(times, leaving), times <= leaving)
    risks = 1 / (1 + np.exp(-intercept - 0.2 - 1.2 * max(effect, 0.5) * marker))
    ids = np.arange(rows)
    return Layer(
        cohort="synthetic",
        role="validation",
        samples=pl.DataFrame({"sample": ids, "group": ids, "stratum": ""}).cast(pl.String),
        targets=["endpoint"],
        predicted={"model": risks[:, None]},
        observed=observed[:, None],
        resampling=Resampling(seed=seed),
        outcome_type=kind,
        scored=Scored(score="x", expect="higher", adjust=("z",), covariates=covariates),
    )


def coverage(kind: OutcomeType, scenario: str, studies: int) -> dict[tuple[str, int], list[bool]]:
    """For each metric and number of events, whether each printed interval held the truth."""
    names = dict.fromkeys([*kind.metrics, *kind.scored_metrics])
    everyone = cohort(kind, scenario, 200_000, 0)
    truth = {n: stats.estimate(everyone, "model", n, intervals=False).overall for n in names}
    share = kind.information(stats.outcomes(everyone))[0] / len(everyone.samples)
    held = defaultdict(list)
    for events, seed in product(EVENTS, range(1, studies + 1)):
        layer = cohort(kind, scenario, round(events / share), seed)
        for name in names:
            found = stats.estimate(layer, "model", name)
            if found.low is not None and found.high is not None:
                held[name, events].append(found.low <= truth[name] <= found.high)
    return held


def main(studies: int = 700) -> None:
    print(f"| Outcome | Metric | {' | '.join(f'{events} events' for events in EVENTS)} |")
    print("|---" * (2 + len(EVENTS)) + "|")
    for kind in (BINARY, Survival(horizon=1.0)):
        runs = [coverage(kind, scenario, studies) for scenario in SCENARIOS]
        for name in dict.fromkeys(name for name, _ in runs[0]):
            shares = (
                [100 * np.mean(held) for run in runs if len(held := run[name, events]) >= 100]
                for events in EVENTS
            )
            cells = (f"{min(s):.1f}–{max(s):.1f}" if s else "seldom given" for s in shares)
            print(f"| {kind.name} | `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
