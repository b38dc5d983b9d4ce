"""Gives each stage a key that changes only when something declared for it changes.

A stage's signature digests its declared inputs and the keys of the stages before it. The same
code works out the signatures of every sealed plan, and a stage whose signature is among them
keeps the key that was sealed. So a key need not be computable by any later version.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from auditkit.engine.planning.declared import Declared
from auditkit.ledger import verifier

KeyOf = Callable[[str, str], str]
"""From the name of a part of the plan and its signature, to its key."""


def digest(*parts: Any) -> str:
    """The SHA-256 of JSON's types and data frames."""

    def as_rows(frame: pl.DataFrame) -> list[Any]:
        return [frame.columns, frame.rows()]

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=as_rows).encode()).hexdigest()


@dataclass(frozen=True)
class Outline:
    """A declaration, and the few answers of plugins and files that shape its plan."""

    declared: Declared
    panel: str
    has_holdout: bool
    selects: bool
    forecasts: bool
    inner_folds: list[str]
    """The splits that have inner folds."""
    rank_only: dict[str, bool]
    """For each external cohort."""
    targets: list[str]
    """Those found in the files. They shape only a plan without development."""


def plan_of(outline: Outline, key_of: KeyOf) -> dict[str, Any]:
    """What a register or amend entry holds. `stages` is in the order of running."""
    declared, stages = outline.declared, dict[str, str]()
    analyses = {
        name: key_of(f"analysis of {name}", digest(keys))
        for name, keys in declared.analyses.items()
    }
    cohorts = dict(_layers(outline, key_of))
    judged = {name: digest(facts, analyses, outline.panel) for name, facts in cohorts.items()}

    hypotheses = list(_hypotheses(declared, key_of))

    def add(stage: str, *inputs: Any) -> None:
        stages[stage] = key_of(stage, digest(stage, *inputs))

    def follow(kind: str, name: str) -> None:
        scoring = judged[name], stages.get("evaluate:development"), *tested_on(name)
        add(f"{kind}:{name}", stages[f"seal:{name}"], *(() if kind == "open" else scoring))

    def tested_on(name: str) -> tuple[str, ...]:
        return tuple(sorted(one["key"] for one in hypotheses if one["cohort"] == name))

    def data(name: str) -> list[Any]:
        return [name, declared.cohorts[name].reading, declared.cohorts[name].inputs]

    if declared.development:
        development = [data(name) for name in declared.development]
        add("split", declared.shared, development, declared.split, outline.inner_folds)
        models = list(declared.models.items()), declared.candidates, outline.selects
        add("develop", stages["split"], cohorts["development"], declared.develop, models)
        add(
            "evaluate:development",
            stages["develop"],
            judged["development"],
            *tested_on("development"),
        )
    if outline.has_holdout:
        add("seal:holdout", stages["develop"])
        if outline.forecasts:
            follow("forecast", "holdout")
        follow("open", "holdout")
        follow("evaluate", "holdout")
    if declared.development and outline.selects:
        add("refit", stages["develop"])
    predictor = stages.get("refit") or (declared.shared, declared.develop, outline.targets)
    for name in declared.external:
        add(f"seal:{name}", predictor, data(name))
    locked = [name for name in declared.external if cohorts[name]["role"] != "projection"]
    for name in declared.external:
        if name not in locked:
            follow("evaluate", name)
        elif outline.forecasts:
            follow("forecast", name)
    for name in locked:
        follow("open", name)
        follow("evaluate", name)
    add("synthesise", list(stages.items()), analyses)
    plan = {"stages": stages, "panel": outline.panel, "analyses": analyses, "cohorts": cohorts}
    return plan | {"hypotheses": hypotheses} if hypotheses else plan


def _hypotheses(declared: Declared, key_of: KeyOf) -> Iterator[dict[str, Any]]:
    """Each hypothesis as the verifier reads it."""
    for name, stated in declared.hypotheses.items():
        versus, design = stated["versus"], None
        if stated["cohort"] == "development":  # no seal shows when its folds or scoring change
            first = declared.cohorts[declared.development[0]]
            design = declared.evaluation, declared.split["splits"][0], first.resampling
        yield {
            "name": name,
            "key": key_of(f"hypothesis {name}", digest(name, stated, design)),
            "cohort": stated["cohort"],
            "model": stated.get("model"),
            "versus": versus if isinstance(versus, str) else None,
        }


def _layers(outline: Outline, key_of: KeyOf) -> Iterator[tuple[str, dict[str, Any]]]:
    """What labels are judged by. Development and the holdout resample as the first cohort says."""
    declared = outline.declared

    def layer(name: str, role: str, exposed: bool, cohort: str) -> tuple[str, dict[str, Any]]:
        own = declared.cohorts[cohort].resampling, outline.rank_only.get(cohort, False)
        evaluation = key_of(f"evaluation of {name}", digest(declared.evaluation, own))
        return name, {"role": role, "exposed": exposed, "evaluation": evaluation}

    if declared.development:
        yield layer("development", "development", False, declared.development[0])
    if outline.has_holdout:
        exposed = any(declared.cohorts[name].exposed for name in declared.development)
        yield layer("holdout", "holdout", exposed, declared.development[0])
    for name in declared.external:
        yield layer(name, declared.cohorts[name].role, declared.cohorts[name].exposed, name)


class CarriedKeys:
    """The keys of a study's sealed plans, by their signatures. The latest plan has the say."""

    def __init__(self) -> None:
        self._keys: dict[tuple[str, str], str] = {}
        self._used: set[tuple[str, str]] = set()

    def remember(self, outline: Outline, plan: dict[str, Any]) -> None:
        sealed = plan["stages"] | {
            **{f"analysis of {name}": key for name, key in plan["analyses"].items()},
            **{f"evaluation of {name}": one["evaluation"] for name, one in plan["cohorts"].items()},
            **{f"hypothesis {one['name']}": one["key"] for one in plan.get("hypotheses", ())},
        }

        def sealed_key(name: str, signature: str) -> str:
            return self._keys.setdefault((name, signature), sealed.get(name, signature))

        self._used |= sealed.items()
        earlier, self._keys = self._keys, {}
        plan_of(outline, sealed_key)
        self._keys = earlier | self._keys

    def forget(self, name: str, key: str) -> None:
        """Have this stage done again, although it was sealed with the same declaration."""
        self._keys = {at: one for at, one in self._keys.items() if (at[0], one) != (name, key)}

    def key_of(self, name: str, signature: str) -> str:
        if carried := self._keys.get((name, signature)):
            return carried
        # Under a changed default, a signature can equal a key that once meant something else.
        while (name, signature) in self._used:
            signature = digest(signature)
        return signature


def never_compared(plan: dict[str, Any], history: verifier.History) -> Iterator[verifier.Entry]:
    """The seals that `plan` would bring back beside a cohort that was sealed in their absence."""
    stages = [stage for stage in plan["stages"] if stage.startswith("seal:")]
    done = (history.done.get((stage, plan["stages"][stage])) for stage in stages)
    seals = sorted(filter(None, done), key=lambda seal: seal["seq"])
    for at, later in enumerate(seals):
        beside = history.plans[later["seq"]]["plan"]["stages"]
        yield from (seal for seal in seals[:at] if beside.get(seal["stage"]) != seal["key"])
