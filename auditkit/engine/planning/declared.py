"""What a study declares, sorted by the earliest stage that each key can change.

A key that no list below names belongs to the earliest stage that could read it: an external
cohort's key to its seal, a model's to `develop`, and any other to `split`. So a new key is covered
without being listed. Listing it only spares work, and labels, when it is amended.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from auditkit import DISTRIBUTION
from auditkit.catalog import Catalog
from auditkit.contracts.names import measured_blocks
from auditkit.contracts.outcomes import Binary, Survival
from auditkit.protocol.choosing import ALWAYS_RUN
from auditkit.protocol.document import last_name, plain
from auditkit.protocol.essentials import essentials
from auditkit.protocol.schema import CohortKeys

Table = Mapping[str, Any]

_CHANGE_NO_RESULT = {"title", "synthetic"}
_SORTED_APART = {
    "endpoints",
    "outcome",
    "cohorts",
    "candidates",
    "references",
    "splits",
    "hypotheses",
    "analyses",
    "metrics",
}
# The plan states `panel` itself, and `metrics` counts through the metrics that it chose.
# `continuous` only lifts a refusal.
_OUTCOME_APART = {"continuous", "panel", "metrics"}
_OUTCOME_FOR_DEVELOP = {"task", "scales", "choose", "target_features"}
_OUTCOME_FOR_EVALUATION = {"primary_metric", "min_outcomes"}
_COHORT_FOR_EVALUATION = {"intervals", "bootstrap", "resamples", "permutations", "alternative"}
# The plan states `exposed` itself, `scale` counts through `rank_only`, and `path` through digests.
_COHORT_APART = {"exposed", "scale", "path"}
_HOST_PATHS = {"aliases", "predictions", "commitment", "target_features", "classes"}
_KINDS_APART = {"source", "adapter", "screen", "learner", "split", "panel", "analysis", "metric"}
_DIGEST_IN_NAME = re.compile(r"(?<=^in-memory)-[0-9a-f]+$| \([0-9a-f]{8}\)$")


@dataclass(frozen=True)
class DeclaredCohort:
    """One cohort's part of a declaration."""

    role: str
    exposed: bool
    scale: str | None
    reading: Table
    """The keys and code that say how its files are read, predicted and sealed."""
    inputs: list[tuple[str, str]]
    """The name and digest of each file."""
    resampling: Table


@dataclass(frozen=True)
class Declared:
    """A protocol's keys, its inputs' digests and its outside plugins' code. Nothing is derived."""

    shared: Table
    """What every stage depends on."""
    cohorts: dict[str, DeclaredCohort]
    split: Table
    develop: Table
    models: dict[str, Table]
    candidates: list[str]
    evaluation: Table
    analyses: dict[str, Table]
    hypotheses: dict[str, Table]
    """In order. Each also holds the options and code of any metric that it names."""

    @property
    def development(self) -> list[str]:
        return [name for name, cohort in self.cohorts.items() if cohort.role == "development"]

    @property
    def external(self) -> list[str]:
        return [name for name, cohort in self.cohorts.items() if cohort.role != "development"]


def declared(
    protocol_json: Table,
    inputs: Sequence[Table],
    plugins: Sequence[Table],
    catalog: Catalog,
    held: Mapping[str, Collection[str]],
) -> Declared:
    """From the contents of protocol.json, inputs.json and environment.json, of any version.

    `held` has each cohort's endpoints. A scored one bears on the cohorts that hold it alone.
    """
    keys = essentials(protocol_json, catalog)
    outcome = _with_short_paths(keys["outcome"])
    endpoints = keys.get("endpoints", {})
    scored = {name: table for name, table in endpoints.items() if table.get("score")}
    learned = {"endpoints": own} if (own := _without(endpoints, scored)) else {}
    outside = [one for one in plugins if one["distribution"] != DISTRIBUTION]
    code = {(one["kind"], one["name"]): one["sha256"] for one in outside}

    def with_code(kind: str, table: Table) -> Table:
        return {"keys": table, "code": code.get((kind, table["name"]))}

    def cohort(name: str, table: Table) -> DeclaredCohort:
        own = _without(table, _COHORT_FOR_EVALUATION | _COHORT_APART)
        own |= plain(_without(own, CohortKeys.model_fields), last_name, keep_none=True)
        own["adapt"] = [with_code("adapter", adapter) for adapter in table["adapt"]]
        if isinstance(imported := own.get("predictions"), dict):  # in order: the first may lead
            own["predictions"] = list(imported.items())
        if judging := [one for one in scored.items() if one[0] in held.get(name, ())]:
            own["endpoints"] = judging  # in order: the first may be the primary test
        return DeclaredCohort(
            role=table["role"],
            exposed=protocol_json["cohorts"][name]["exposed"],
            scale=table.get("scale"),
            reading=with_code("source", _with_short_paths(own)),
            inputs=_files(inputs, name),
            resampling=_only(table, _COHORT_FOR_EVALUATION),
        )

    def model(table: Table) -> Table:
        return {**table, **{kind: with_code(kind, table[kind]) for kind in ("screen", "learner")}}

    other_code = sorted((*at, sha) for at, sha in code.items() if at[0] not in _KINDS_APART)
    later = _OUTCOME_APART | _OUTCOME_FOR_DEVELOP | _OUTCOME_FOR_EVALUATION
    blocks = (block for table in keys["candidates"].values() for block in table["blocks"])
    rule = outcome.get("choose")
    metrics = {name: with_code("metric", table) for name, table in keys.get("metrics", {}).items()}
    primary = metrics.pop(protocol_json["outcome"]["primary_metric"], None)
    if endpoints:  # an endpoint's usual metrics come with it, and change no other cohort's
        usual = {name for kind in (Binary, Survival) for name in kind.scored_metrics}
        metrics = {n: m for n, m in metrics.items() if n not in usual or len(m["keys"]) > 2}
    analyses = {name: with_code("analysis", table) for name, table in keys["analyses"].items()}
    analyses[ALWAYS_RUN] = {**analyses[ALWAYS_RUN], "metrics": metrics}
    return Declared(
        shared={
            "keys": _without(keys, _CHANGE_NO_RESULT | _SORTED_APART) | learned,
            "outcome": _without(outcome, later),
            "code": other_code,
        },
        cohorts={name: cohort(name, table) for name, table in keys["cohorts"].items()},
        split={
            "splits": [
                (name, with_code("split", _with_short_paths(table)))
                for name, table in keys["splits"].items()
            ],
            "blocks": sorted(measured_blocks(blocks)),
            "side_files": _files(inputs, "development"),
        },
        develop=_only(outcome, _OUTCOME_FOR_DEVELOP)
        | {"choose": rule and with_code("panel", rule)},
        models={
            name: model(table) for name, table in (keys["candidates"] | keys["references"]).items()
        },
        candidates=list(keys["candidates"]),
        evaluation={
            "outcome": _only(outcome, _OUTCOME_FOR_EVALUATION),
            "seed": keys["seed"],
            "metric": primary,
        },
        analyses=analyses,
        hypotheses={
            name: {**table, "metric_keys": metrics.get(table.get("metric"))}
            for name, table in keys.get("hypotheses", {}).items()
        },
    )


def _files(inputs: Sequence[Table], cohort: str) -> list[tuple[str, str]]:
    """By name, without the folder. Files of one name, and frames, stay in the order of reading."""
    own = (file for file in inputs if file["cohort"] == cohort)
    named = ((_DIGEST_IN_NAME.sub("", last_name(file["name"])), file["sha256"]) for file in own)
    return sorted(dict.fromkeys(named), key=lambda file: file[0])


def _with_short_paths(table: Table) -> dict[str, Any]:
    return {**table, **plain(_only(table, _HOST_PATHS), last_name)}


def _only(table: Table, keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key in keys}


def _without(table: Table, keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in keys}
