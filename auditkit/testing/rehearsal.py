"""A study that takes a source's own files as far as their seal, whatever genes they hold."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from auditkit.catalog import Catalog
from auditkit.contracts.base import derive_seed
from auditkit.contracts.block import Block
from auditkit.data.cohort import CohortReader
from auditkit.study import Study, run
from auditkit.testing.trial import require, scratch_home

_SAMPLES, _FEATURES, _TARGETS = 40, 200, 5


def rehearse(
    source: str, path: str | Path, out: str | Path, *, measure: str = "gene_effect", **options: Any
) -> Study:
    """Seal predictions for the files in `path`, as the cohort "rehearsed" of a study in `out`.

    The models learn from a synthetic cohort that is made to match the files' features and targets.
    The files' outcomes stay locked, so a later study of them is still blind.
    """
    catalog, path = Catalog(), Path(path).resolve()
    plugin = catalog.find("source", source).value(path=path, **options)
    rng = np.random.default_rng(derive_seed("rehearsal"))
    ids = [f"synthetic-{at}" for at in range(_SAMPLES)]
    with scratch_home():
        cohort = CohortReader("rehearsed", plugin, base=path, measure=measure, plugin=source)
        blocks = {name: _like(cohort.block(name), ids, rng) for name in cohort.block_names}
        require(blocks, f"None of the files that describe_features names is in {path}.")
        targets = ["synthetic"]
        if cohort.has_outcomes:
            index = cohort.outcome_index(None)
            targets = [index.targets[at] for at in _fullest(index.measured, _TARGETS)]
        made_up = {
            "role": "development",
            "source": "table",
            "samples": pl.DataFrame({"sample": ids}),
            "features": blocks,
            "outcomes": Block(ids, targets, rng.normal(size=(_SAMPLES, len(targets)))),
        }
        role = "exploratory" if cohort.has_outcomes else "projection"
        protocol = {
            "title": f"Synthetic rehearsal of {source}",
            "seed": 1,
            "synthetic": True,
            "require_blocks": "any",
            "outcome": {"measure": measure, "min_outcomes": 3},
            "cohorts": {
                "made_up": made_up,
                "rehearsed": {"role": role, "source": source, "path": str(path), **options},
            },
            "model": {"screen": "none", "learner": {"name": "ridge", "alpha": 100}},
            "candidates": {"features": {"blocks": list(blocks)}},
            "analyses": {name: name == "metrics" for name in catalog.names("analysis")},
        }
        return run(protocol, out, report=False)


def _fullest(measured: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.argsort(-measured.sum(axis=0), kind="stable")[:most])


def _like(block: Block, ids: list[str], rng: np.random.Generator) -> Block:
    """A synthetic block for `ids`, resampled from `block` to have the same scale and unit."""
    columns = _fullest(~np.isnan(block.values), _FEATURES)
    rows = rng.integers(len(block.samples), size=(len(ids), len(columns)))
    features = [block.features[at] for at in columns]
    return Block(ids, features, block.values[rows, columns], block.unit)
