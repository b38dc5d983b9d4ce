"""Small synthetic studies that are run one after another, from files in the current folder."""

from pathlib import Path

import numpy as np
import polars as pl
import tomlkit
from support_study import ONLY_METRICS, write_matrix

import auditkit

BLINDED, EXPLORATORY, CROSS_VALIDATED = "blinded validation", "exploratory", "cross-validated"
SCORED = {"type": "binary", "score": "D0", "expect": "lower"}
RIDGE = {
    "model": {"screen": "none", "learner": {"name": "ridge", "alpha": [30]}},
    "candidates": {"expression": {"blocks": ["expression"]}},
}


def cohort(name, role, outcomes, site="a", **matrices):
    """Writes synthetic tables. `outcomes` is by target; a matrix's columns are G0, G1 and so on."""
    ids = [f"{site}-{at}x{at % 7}" for at in range(len(next(iter(outcomes.values()))))]
    pl.DataFrame({"id": ids}).write_csv(f"{site}.csv")
    keys = {"role": role, "source": "table", "samples": f"{site}.csv", "outcomes": f"{name}.csv"}
    write_matrix(keys["outcomes"], ids, outcomes, np.column_stack(list(outcomes.values())))
    if (x := matrices.get("expression")) is not None:
        write_matrix(f"{site}-x.csv", ids, [f"G{at}" for at in range(x.shape[1])], x)
        keys["features"] = {"expression": f"{site}-x.csv"}
    if (predicted := matrices.get("predicted")) is not None:
        write_matrix(f"{name}-p.csv", ids, outcomes, predicted[:, None])
        keys["predictions"] = f"{name}-p.csv"
    return keys


def with_columns(path, **columns):
    pl.read_csv(path).with_columns(**columns).write_csv(path)


def run(out, cohorts, *, unlock=True, reason=None, **more):
    keys = {
        "title": "A synthetic question",
        "seed": 1,
        "synthetic": True,
        "outcome": {"measure": "response"},
        "cohorts": cohorts,
        "analyses": {name: False for name in ONLY_METRICS if name != "references"},
    } | more
    Path(f"{out}.toml").write_text(tomlkit.dumps(keys), encoding="utf-8")
    return auditkit.run(f"{out}.toml", out, unlock=unlock, report=False, reason=reason)


def claim_of(study):
    [row] = study.table("hypotheses").to_dicts()
    [verified] = (verdict := study.verify()).hypotheses
    assert verdict.ok and verified["label"] == row["evidence"]
    return row["verdict"], row["evidence"]


def develop(out, outcomes, x, features=None, **more):
    model = {"screen": "none", "learner": {"name": "ridge", "alpha": [30]}}
    return run(
        out,
        {"lines": cohort(f"y-{out}", "development", outcomes, expression=x)},
        model=model | ({"features": features} if features else {}),
        candidates={"expression": {"blocks": ["expression"]}},
        **more,
    )
