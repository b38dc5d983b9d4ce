"""Cluster bootstraps and within-stratum permutations, against vectorised scipy.

The data are synthetic, with ties, gaps and repeated donors. The peer ranks all resamples of one
target in a single call, and is handed its resamples; auditkit's time includes drawing them.
The AUROC and the C-index are timed against a loop over scikit-learn and scikit-survival.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score
from sksurv.metrics import concordance_index_censored

from auditkit.sdk import BINARY, Floats, Ints, Layer, Resampling, Survival, stats

from .event_coverage import cohort
from .harness import Result, timed

GOAL = 50
SHAPES = {"quick": [(148, 20, 5000)], "full": [(148, 20, 5000), (681, 20, 2000), (880, 200, 2000)]}
PATIENTS = {"quick": [500], "full": [100, 500, 5000]}
PEER_RESAMPLES = 20
"""The loops are timed on this many resamples, and their time is scaled up."""
SURVIVAL = Survival(horizon=1.0)


def synthetic_layer(rows: int, targets: int, resamples: int) -> Layer:
    random = np.random.default_rng(0)
    donors = np.arange(rows) * 29 // 30
    predicted = random.normal(size=(rows, targets)).round(2)
    observed = (0.3 * predicted + random.normal(size=predicted.shape)).round(2)
    observed[random.random(observed.shape) < 0.05] = np.nan
    samples = pl.DataFrame({"sample": np.arange(rows), "group": donors, "stratum": donors % 5})
    return Layer(
        cohort="synthetic",
        role="validation",
        samples=samples.cast(pl.String),
        targets=[str(target) for target in range(targets)],
        predicted={"model": predicted},
        observed=observed,
        resampling=Resampling(0, "groups", resamples, resamples, intervals="percentile"),
    )


def scipy_spearman(x: Floats, y: Floats) -> Floats:
    """Row by row. Gaps are ranked last and then masked: `nan_policy="omit"` is far slower."""
    kept = np.isfinite(x) & np.isfinite(y)
    centre = (kept.sum(axis=1, keepdims=True) + 1) / 2
    a, b = ((rankdata(np.where(kept, side, np.inf), axis=1) - centre) * kept for side in (x, y))
    return np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))


def scipy_macro(layer: Layer, x_rows: Ints, y_rows: Ints) -> Floats:
    """The macro correlation in each resample of rows; -1 pads a short resample."""
    sides = (layer.predicted["model"], stats.outcomes(layer))
    x, y = (np.pad(side, ((0, 1), (0, 0)), constant_values=np.nan).T for side in sides)
    return np.mean([scipy_spearman(a[x_rows], b[y_rows]) for a, b in zip(x, y, strict=True)], 0)


def drawn_rows(counts: Ints) -> Ints:
    rows = np.full((len(counts), counts.sum(axis=1).max()), -1)
    for resample, drawn in zip(rows, counts, strict=True):
        resample[: drawn.sum()] = np.repeat(np.arange(len(drawn)), drawn)
    return rows


def compare(rows: int, targets: int, resamples: int) -> Iterator[Result]:
    layer = synthetic_layer(rows, targets, resamples)
    drawn, means = drawn_rows(stats.bootstrap_counts(layer)), stats.group_means(layer)
    sources = stats.permutation_sources(means, resamples).astype(np.intp)
    fixed = np.arange(sources.shape[1])[None]
    # `replace` makes a new layer, which remembers no earlier result.
    jobs = {
        "Cluster bootstrap": (
            lambda: stats.estimate(replace(layer), "model", "spearman").draws,
            lambda: scipy_macro(layer, drawn, drawn),
        ),
        "Permutation test": (
            lambda: stats.permutation_test(replace(layer), "model").null,
            lambda: scipy_macro(means, fixed, sources),
        ),
    }
    for name, (ours, peer) in jobs.items():
        (seconds, found), (peer_seconds, expected) = timed(ours, 5), timed(peer, 1)
        yield Result(
            f"{name}, {resamples:,} × {rows} samples × {targets} targets",
            "vectorised scipy",
            seconds,
            peer_seconds,
            GOAL,
            f"every resample within {np.abs(found - expected).max():.0e}",
        )


def sksurv_c_index(observed: Floats, predicted: Floats) -> float:
    times, events = Survival.unpack(SURVIVAL.censored(observed))
    return concordance_index_censored(events, times, predicted)[0]


CONCORDANCES = (
    ("AUROC", BINARY, "scikit-learn", roc_auc_score),
    ("C-index", SURVIVAL, "scikit-survival", sksurv_c_index),
)


def compare_concordance(rows: int, resamples: int = 2000) -> Iterator[Result]:
    resampling = Resampling(0, "groups", resamples, intervals="percentile")
    for title, kind, library, peer in CONCORDANCES:
        layer = replace(cohort(kind, "strong", rows, 0), resampling=resampling)
        y, x = stats.outcomes(layer)[:, 0], layer.predicted["model"][:, 0]
        drawn = drawn_rows(stats.bootstrap_counts(layer)[:PEER_RESAMPLES])
        seconds, found = timed(partial(_first_metric, layer), 5)
        peer_seconds, expected = timed(lambda: [peer(y[r], x[r]) for r in drawn], 1)  # noqa: B023
        yield Result(
            f"Bootstrap of the {title}, {resamples:,} × {rows:,} patients",
            f"a loop over {library}",
            seconds,
            peer_seconds * resamples / PEER_RESAMPLES,
            GOAL,
            f"within {np.abs(found.draws[:PEER_RESAMPLES] - expected).max():.0e}",
        )


def _first_metric(layer: Layer) -> stats.Estimate:
    return stats.estimate(replace(layer), "model", layer.outcome_type.metrics[0])


def growth() -> Iterator[Result]:
    """The default interval at two sizes, to show that its time follows the rows."""
    for (title, kind, *_), rows in product(CONCORDANCES, (10_000, 100_000)):
        layer = cohort(kind, "strong", rows, 0)
        # Without ties, the C-index's tree is as deep as it can be.
        untied = layer.predicted["model"] + np.linspace(0, 1e-6, rows)[:, None]
        seconds, _ = timed(partial(_first_metric, replace(layer, predicted={"model": untied})))
        yield Result(f"Jackknife of the {title}, {rows:,} patients", "", seconds)


def run(quick: bool) -> Iterator[Result]:
    for shape in SHAPES["quick" if quick else "full"]:
        yield from compare(*shape)
    for rows in PATIENTS["quick" if quick else "full"]:
        yield from compare_concordance(rows)
    if not quick:
        yield from growth()
