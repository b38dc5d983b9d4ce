"""Three synthetic studies, run once, and every view of them that the engine gave an analysis."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import polars as pl

from auditkit.catalog import Catalog
from auditkit.contracts.analysis import Analysis, StudyView
from auditkit.contracts.base import Register
from auditkit.contracts.findings import Finding
from auditkit.contracts.layer import Layer
from auditkit.contracts.outcomes import EVERY_OUTCOME_TYPE
from auditkit.hookspecs import hookimpl
from auditkit.record.study import Record
from auditkit.study import run
from auditkit.testing.example import write_example


@dataclass(frozen=True)
class Moment:
    """A stage of a study at which analyses run."""

    stage: str
    view: Any
    record: Record


@cache
def _scratch() -> TemporaryDirectory[str]:
    """The folder of the kit's studies. It lasts until Python exits, since views read from it."""
    return TemporaryDirectory(ignore_cleanup_errors=True)


@cache
def moments() -> list[Moment]:
    folder = Path(_scratch().name)
    return [
        moment
        for design in (_per_target, _pooled, _endpoints)
        for moment in _watch(design(folder), folder / design.__name__)
    ]


def _watch(keys: dict[str, Any], out: Path) -> list[Moment]:
    views: dict[str, StudyView] = {}

    class Watcher(Analysis):
        """Records the view of the study that it is given at each stage."""

        roles = Analysis.roles | {"projection"}
        needs = frozenset()
        reads_inputs = True
        outcome_types = EVERY_OUTCOME_TYPE

        def before_unlock(self, layer: Layer, study: StudyView) -> Iterable[Finding]:
            views[f"forecast:{layer.cohort}"] = study
            return ()

        def on_layer(self, layer: Layer, study: StudyView) -> Iterable[Finding]:
            views[f"evaluate:{layer.cohort}"] = study
            return ()

        def on_study(self, study: StudyView) -> Iterable[Finding]:
            views["synthesise"] = study
            return ()

    @hookimpl
    def register_analyses(register: Register[Analysis]) -> None:
        register("conformance-kit", Watcher)

    analyses = {name: name == "metrics" for name in Catalog().names("analysis")}
    keys = keys | {"title": "Synthetic", "seed": 1, "analyses": analyses | {"conformance-kit": {}}}
    plugin = SimpleNamespace(register_analyses=register_analyses)
    run(keys, out, unlock=True, report=False, workers=1, plugins=[plugin])
    record = Record(out)
    return [Moment(stage, view, record) for stage, view in views.items()]


def _cohort(folder: Path, role: str, samples: int, **keys: Any) -> dict[str, Any]:
    return {
        "role": role,
        "source": "table",
        "path": str(write_example(folder, samples)),
        "samples": "models.csv",
        "features": {"expression": "tpm.csv", "copy_number": "copy_number.csv"},
        "units": {"expression": "tpm"},
        "resamples": 50,
        "permutations": 50,
        **({} if role == "projection" else {"outcomes": "lfc.csv"}),
        **keys,
    }


def _models() -> dict[str, Any]:
    return {
        "model": {"screen": {"name": "correlation", "top": 8}, "learner": "ridge"},
        "candidates": {
            "expression": {"blocks": ["expression"]},
            "both": {"blocks": ["expression", "copy_number"]},
        },
    }


def _per_target(folder: Path) -> dict[str, Any]:
    """A protocol with a chosen panel, a holdout, a hypothesis, and adapted or gappy cohorts."""
    adapted = {"adapt": ["standardise"]}
    cohorts = {
        "lines": _cohort(folder / "lines", "development", 100, holdout=0.3, scale="one"),
        "pilot": _cohort(folder / "pilot", "exploratory", 36, scale="one", **adapted),
        "blinded": _cohort(folder / "blinded", "validation", 48),
        "tumours": _cohort(folder / "tumours", "projection", 24, **adapted),
    }
    for file in (folder / "pilot/tpm.csv", folder / "tumours/tpm.csv"):
        pl.read_csv(file).drop(pl.selectors.by_index(2)).write_csv(file)
    return _models() | {
        "outcome": {"measure": "gene_effect", "choose": {"name": "most-variable", "top": 5}},
        "cohorts": cohorts,
        "references": {"lineage": {"blocks": ["stratum"], "screen": "none"}},
        "splits": {"nested": {"name": "group-kfold", "folds": 3}},
        "hypotheses": {"transfers": {"cohort": "blinded", "versus": "lineage"}},
    }


def _pooled(folder: Path) -> dict[str, Any]:
    """A pooled protocol of two datasets, which holds out targets, classes and datasets in turn."""
    cohorts = {name: _cohort(folder / name, "development", 30) for name in ("one", "two")}
    targets = pl.DataFrame({"target": pl.read_csv(folder / "one/lfc.csv").columns[1:]})
    features, classes = folder / "target_features.csv", folder / "classes.csv"
    targets.with_columns(size=pl.row_index()).write_csv(features)
    targets.with_columns(kind=pl.format("class{}", pl.row_index() % 3)).write_csv(classes)
    keys = _models()
    keys["candidates"]["with_targets"] = {"blocks": ["expression", "target_features"]}
    pooling = {"task": "pooled", "scales": "keep", "target_features": str(features)}
    return keys | {
        "outcome": {"measure": "auc", "primary_metric": "rmse", **pooling},
        "cohorts": cohorts,
        "splits": {
            "unseen_targets": {"name": "group-shuffle", "by": "target", "seeds": [1, 2, 3]},
            "unseen_cohort": {"name": "leave-one-out", "by": "cohort"},
            "unseen_class": {"name": "leave-one-out", "by": "class", "classes": str(classes)},
        },
    }


def _endpoints(folder: Path) -> dict[str, Any]:
    """A protocol that learns a binary and a survival endpoint, and scores one against a third."""
    roles = {"trial": "development", "clinic": "validation"}
    cohorts = {name: _cohort(folder / name, role, 60) for name, role in roles.items()}
    for file in (folder / name / "lfc.csv" for name in roles):
        pl.read_csv(file).select(
            "model_id",
            response=(pl.col("GENE1") > -0.4).cast(pl.Int8),
            remission=(pl.col("GENE1") + pl.col("GENE3") > -0.8).cast(pl.Int8),
            years=pl.col("GENE2").exp(),
            relapsed=(pl.col("GENE4").fill_null(0) < 0).cast(pl.Int8),
        ).write_csv(file)
    return {
        "outcome": {"measure": "events", "targets": ["response", "relapse"]},
        "endpoints": {
            "response": {"type": "binary"},
            "relapse": {"type": "survival", "time": "years", "status": "relapsed", "horizon": 1},
            "remission": {"type": "binary", "score": "response", "expect": "higher"},
        },
        "cohorts": cohorts,
        "model": {"screen": {"name": "correlation", "top": 3}},
        "candidates": {"expression": {"blocks": ["expression"]}},
        "splits": {"nested": {"name": "group-kfold", "folds": 3, "inner_folds": 2}},
    }
