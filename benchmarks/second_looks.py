"""How often noise is confirmed in the end, when an author runs one study after another.

Each case is a series of whole synthetic studies of the same samples, with one exposure log.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import polars as pl

import auditkit
from auditkit.catalog import Catalog
from auditkit.sdk import Floats
from benchmarks.coverage import Rate, rates
from benchmarks.coverage_studies import Hits, Random, cohort_of

SAMPLES, GENES, PICKED = 80, 1000, 30
_ANALYSES = {name: name in ("metrics", "references") for name in Catalog().names("analysis")}


@contextmanager
def author(expression: Floats) -> Iterator[Callable[..., auditkit.Study]]:
    """Gives a function that cross-validates outcomes of these samples, each time as a new study."""
    cohort = cohort_of("development", range(SAMPLES), expression[:, :1], gene=expression)
    numbers = count()

    def run(outcomes: Floats, genes: np.ndarray | None = None) -> auditkit.Study:
        number = next(numbers)
        names = [f"drug {number}-{at}" for at in range(outcomes.size // SAMPLES)]
        table = pl.DataFrame(outcomes.reshape(SAMPLES, -1), names, orient="row")
        model: dict[str, object] = {"screen": "none", "learner": {"name": "ridge", "alpha": 100}}
        if genes is not None:
            model["features"] = [f"gene{at:03}" for at in genes]
        protocol = {
            "title": f"Synthetic study {number}",
            "seed": 1,
            "synthetic": True,
            "outcome": {"measure": f"measure {number}"},
            "cohorts": {"lines": cohort | {"outcomes": table.insert_column(0, ids)}},
            "model": model,
            "candidates": {"model": {"blocks": ["gene"]}},
            "analyses": _ANALYSES,
        }
        return auditkit.run(protocol, Path(folder, str(number)), report=False, workers=1)

    ids = cohort["samples"]["id"]
    with TemporaryDirectory() as folder, mock.patch.dict(os.environ, AUDITKIT_HOME=folder):
        yield run


def judged(study: auditkit.Study) -> Hits:
    rows = study.table("guardrails").filter(cohort="development")
    score = study.summary().filter(model="model").row(0, named=True)
    keeps = score["evidence"] == "cross-validated"
    return {
        "confirmed": [keeps and "finding-better" in rows["rule"]],
        "the interval lies above chance": [score["low"] > 0],
        "keeps its label": [keeps],
    }


def one_outcome_after_another(random: Random, tries: int) -> Hits:
    with author(random.normal(size=(SAMPLES, 10))) as run:
        each = [judged(run(random.normal(size=SAMPLES))) for _ in range(tries)]
    return {counted: [any(one[counted][0] for one in each)] for counted in each[0]}


def genes_picked_on_another_outcome(random: Random, correlation: float, signal: float) -> Hits:
    """`signal` is how far the second outcome truly follows five of the picked genes."""
    expression = random.normal(size=(SAMPLES, GENES))
    first, noise = random.normal(size=(2, SAMPLES))
    picked = np.argsort(-np.abs(first @ expression))[:PICKED]
    second = correlation * first + np.sqrt(1 - correlation**2) * noise
    with author(expression) as run:
        run(first)
        return judged(run(second + signal * expression[:, picked[:5]].sum(axis=1), picked))


def mean_of_the_best_targets(random: Random, best: int) -> Hits:
    """With `best` at 0, the second outcome is another one, which truly follows a gene."""
    expression, screen = random.normal(size=(SAMPLES, 10)), random.normal(size=(SAMPLES, 200))
    with author(expression) as run:
        scores = run(screen).table("metrics").filter(model="model", metric="spearman")
        scores = scores.filter(pl.col("fold").is_null()).drop_nulls("target")
        columns = [int(name.split("-")[1]) for name in scores.top_k(best, by="estimate")["target"]]
        other = expression[:, 0] + random.normal(size=SAMPLES)
        return judged(run(screen[:, columns].mean(axis=1) if best else other))


def centred_on_plates(random: Random, size: int, honest: bool) -> Hits:
    """An honest author centres the features alone, and has an outcome that follows them."""

    def centred(values: Floats) -> Floats:
        plates = values.reshape(-1, size, values.shape[1])
        return (plates - plates.mean(axis=1, keepdims=True)).reshape(values.shape)

    expression, outcome = random.normal(size=(SAMPLES, GENES)), random.normal(size=(SAMPLES, 1))
    if honest:
        expression[:, :100] += outcome
    with author(centred(expression)) as run:
        return judged(run(outcome if honest else centred(outcome)))


def run(quick: bool) -> Iterator[Rate]:
    cases = 10 if quick else 100
    on_noise = {"confirmed": (0, 5), "the interval lies above chance": (0, 100)}
    honest = {"keeps its label": (90, 100), "confirmed": (0, 100)}
    yield from rates(
        "Ten unrelated outcomes in turn",
        partial(one_outcome_after_another, tries=10),
        cases,
        on_noise,
    )
    for correlation, signal in ((0.2, 0), (0.45, 0), (0, 0.5)):
        yield from rates(
            f"Genes picked on an outcome that correlates at {correlation}, signal {signal}",
            partial(genes_picked_on_another_outcome, correlation=correlation, signal=signal),
            cases,
            honest if signal else on_noise,
        )
    for best in (5, 20, 0):
        yield from rates(
            f"The mean of the best {best} of 200 targets" if best else "A real outcome, after 200",
            partial(mean_of_the_best_targets, best=best),
            cases,
            on_noise if best else honest,
        )
    for size, is_honest in ((10, False), (20, False), (40, False), (10, True)):
        yield from rates(
            f"{'Features' if is_honest else 'Features and outcome'} centred on plates of {size}",
            partial(centred_on_plates, size=size, honest=is_honest),
            cases,
            honest if is_honest else on_noise,
        )
