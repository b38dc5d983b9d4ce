"""Synthetic figures that strain the layout."""

import numpy as np
import polars as pl

from auditkit.contracts.findings import Figure, Panel

LONG = "Expression, copy number and damaging mutations of every protein-coding gene, fused early"
MODELS = ("mean", "expression", "fusion")


def figure(*panels, name="figure"):
    return Figure(name, panels, "A title", "A caption")


def rows(kind, count, series=("",), label="GENE{}", title="By target", **options):
    values = np.random.default_rng(count).normal(0.3, 0.2, count * len(series))
    data = pl.DataFrame(
        {
            "label": [label.format(i) for i in range(count) for _ in series],
            "series": list(series) * count,
            "estimate" if kind == "forest" else "value": values,
            "low": values - 0.1,
            "high": values + 0.1,
        }
    )
    return Panel(kind, data, title, "Spearman ρ (95% interval)", **options)


def points(kind, count, series=("",), scale=1.0, named=False, **options):
    random = np.random.default_rng(count)
    x = np.sort(random.normal(size=count)) * scale
    data = pl.DataFrame(
        {"x": x, "y": x + random.normal(size=count) * scale, "series": np.resize(series, count)}
    )
    if named:
        data = data.with_columns(label=pl.format("GENE{}", pl.int_range(count)))
    return Panel(kind, data, "Against each other", "Predicted gene effect", "Observed", **options)


def histogram(series=("",), **options):
    edges = np.linspace(-3, 4, 29)
    frames = []
    for shift, name in enumerate(series):
        counts, _ = np.histogram(np.random.default_rng(0).normal(shift, 1, 5000), edges)
        frames.append(
            pl.DataFrame({"start": edges[:-1], "end": edges[1:], "count": counts, "series": name})
        )
    return Panel("histogram", pl.concat(frames), "Null distribution", "Statistic", **options)


def heatmap(height, width, label="block {}"):
    values = np.random.default_rng(0).normal(0.2, 0.3, height * width)
    values[1] = np.nan
    data = pl.DataFrame(
        {
            "row": [label.format(i) for i in range(height) for _ in range(width)],
            "column": [label.format(i) for i in range(width)] * height,
            "value": values,
        }
    )
    return Panel("heatmap", data, "Correlation", "Pearson r")


def gallery():
    gaps = pl.DataFrame({"label": ["a", "b", None], "estimate": [1e-7, None, float("inf")]})
    return {
        "mixed": figure(
            rows("forest", 5, MODELS, marks={"": 0}),
            rows("bars", 4, MODELS[::-1]),
            points("scatter", 20, named=True, diagonal=True),
            points("lines", 30, MODELS, marks={"chosen": 0.5}),
            histogram(marks={"observed": 5}),
            heatmap(3, 3),
        ),
        "sixty": figure(rows("forest", 60, MODELS[1:], marks={"": 0}), rows("bars", 60)),
        "long": figure(
            rows("forest", 4, (LONG + " 1", LONG + " 2"), LONG + " {}", LONG * 2),
            heatmap(4, 12, LONG + " {}"),
            rows("bars", 1),
        ),
        "dense": figure(
            points("scatter", 18_000, MODELS[:2], named=True, diagonal=True),
            points("lines", 18_000, scale=1e6),
            rows("forest", 18_000),
            heatmap(200, 100, "{}"),
        ),
        "odd": figure(
            Panel("forest", gaps, "Gaps"),
            Panel("forest", gaps.clear(), "Nothing"),
            histogram(MODELS),
            points("scatter", 1),
        ),
    }
