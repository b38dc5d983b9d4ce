"""The plan: every stage of a study with its key, and the facts that are sealed beside it."""

import platform
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib import metadata
from typing import Any

import polars as pl

from auditkit import DISTRIBUTION
from auditkit.catalog import Catalog
from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.loading import LoadedCohorts
from auditkit.cohorts.members import StudyCohort, included
from auditkit.cohorts.sealed import AbsentCohort
from auditkit.contracts.analysis import Analysis
from auditkit.contracts.citation import Citation
from auditkit.engine.planning.declared import Declared, declared
from auditkit.engine.planning.stage_keys import CarriedKeys, Outline, never_compared, plan_of
from auditkit.errors import PluginError
from auditkit.protocol.resolve import Protocol
from auditkit.record.study import Entry, Record

_LIBRARIES = (DISTRIBUTION, "numpy", "scipy", "scikit-learn", "numba", "polars", "pyarrow")
_version = cache(metadata.version)


def overrides(analysis: Analysis, step: str) -> bool:
    return getattr(type(analysis), step) is not getattr(Analysis, step)


def make_plan(assembly: Assembly, record: Record | None = None) -> dict[str, Any]:
    """What a register or amend entry holds. Stages that `record` planned alike keep their keys."""
    return plan_from(outline_now(assembly, record), record, assembly.protocol.catalog)


def plan_from(outline: Outline, record: Record | None, catalog: Catalog) -> dict[str, Any]:
    keys = CarriedKeys()
    if not record:
        return plan_of(outline, keys.key_of)
    for entry in record.entries:
        if entry["event"] in ("register", "amend"):
            keys.remember(_sealed_outline(record, entry, catalog, outline), entry["plan"])
    plan, history = plan_of(outline, keys.key_of), record.history
    if plan["stages"] != record.plan["stages"]:
        for seal in never_compared(plan, history):
            if history.current(seal["stage"]) is not seal:
                keys.forget(seal["stage"], seal["key"])
    return plan_of(outline, keys.key_of)


def outline_now(assembly: LoadedCohorts, record: Record | None) -> Outline:
    """The assembly's outline. An answer whose question is unchanged stays as `record` sealed it."""
    protocol = assembly.protocol
    plugins = environment(protocol)["plugins"]
    held = {name: member.scored for name, member in assembly.members.items()}
    held |= {name: one.facts.get("endpoints", []) for name, one in assembly.absent.items()}
    now = Outline(
        declared(protocol.as_json(), input_records(assembly), plugins, protocol.catalog, held),
        panel=protocol.panel,
        has_holdout=protocol.has_holdout,
        selects=bool(protocol.development) and selects(protocol),
        forecasts=any(overrides(one.plugin, "before_unlock") for one in protocol.analyses.values()),
        inner_folds=[name for name in protocol.schemes if assembly.inner_folds(name)],
        rank_only={name: assembly.rank_only(name) for name in protocol.external},
        targets=assembly.targets,
    )
    if not record:
        return now
    then = _sealed_outline(record, record.plan_entry, protocol.catalog, now)
    old, new = then.declared, now.declared
    if old.analyses == new.analyses:
        now = replace(now, forecasts=then.forecasts)
    if (old.models, old.split) == (new.models, new.split):
        now = replace(now, inner_folds=then.inner_folds)
    if _data(old, list(old.cohorts)) == _data(new, list(new.cohorts)):
        now = replace(now, targets=then.targets)
    for name in set(old.external) & set(new.external):
        if _data(old, [*old.development, name]) == _data(new, [*new.development, name]):
            now.rank_only[name] = then.rank_only[name]
    return now


def _data(declaration: Declared, names: list[str]) -> list[Any]:
    """All that decides which targets these cohorts hold, and on which scale."""
    cohorts = (declaration.cohorts[name] for name in names)
    own = [(cohort.reading, cohort.inputs, cohort.scale) for cohort in cohorts]
    return [declaration.shared, declaration.develop, own]


def _sealed_outline(record: Record, entry: Entry, catalog: Catalog, now: Outline) -> Outline:
    """The outline of a sealed plan. `now` answers what that plan never came to ask."""
    plan, facts = entry["plan"], record.json(entry, "cohorts.json")
    sealed = (record.json(entry, f"{name}.json") for name in ("protocol", "inputs", "environment"))
    protocol_json, inputs, installed = sealed
    held = {name: one.get("endpoints", ()) for name, one in facts.items()}
    declaration = declared(protocol_json, inputs, installed["plugins"], catalog, held)
    kinds = {stage.partition(":")[0] for stage in plan["stages"]}
    inner_folds = now.inner_folds
    if split := record.history.done.get(("split", plan["stages"].get("split"))):
        table = pl.scan_parquet(record.ledger.checked(split, "tables/splits.parquet"), glob=False)
        tuned = table.drop_nulls("inner_fold").select("split").unique(maintain_order=True)
        inner_folds = tuned.collect()["split"].to_list()
    return Outline(
        declaration,
        panel=plan["panel"],
        has_holdout="seal:holdout" in plan["stages"],
        selects="refit" in kinds,
        forecasts="forecast" in kinds if "open" in kinds else now.forecasts,
        inner_folds=inner_folds,
        rank_only={name: facts[name]["rank_only"] for name in declaration.external},
        targets=record.json(entry, "choice.json")["targets"],
    )


def selects(protocol: Protocol) -> bool:
    """A benchmark across targets, cohorts or seeds compares its candidates and selects none."""
    return not _is_benchmark(protocol) or protocol.has_holdout or bool(protocol.external)


def _is_benchmark(protocol: Protocol) -> bool:
    name, first = next(iter(protocol.schemes.items()))
    return protocol.keys.splits[name].by != "group" or first.plugin.repeated


def input_records(assembly: LoadedCohorts) -> list[dict[str, Any]]:
    """Every input by name and digest. Its `path` is for the unsealed file of locations only."""
    cohorts: dict[str, StudyCohort | AbsentCohort] = {**assembly.members, **assembly.absent}
    names = [*assembly.protocol.development, *assembly.protocol.external]
    owners = [(name, cohorts[name].inputs, cohorts[name].outcome_digests) for name in names]
    return [
        {
            "cohort": name,
            "name": file.name,
            "sha256": file.sha256,
            "size": file.size,
            "outcomes": file.sha256 in outcome_digests,
            "path": file.path and str(file.path.resolve()),
        }
        for name, files, outcome_digests in [*owners, ("development", assembly.files.inputs, ())]
        for file in files
    ]


def sample_counts(samples: pl.DataFrame) -> dict[str, int]:
    kept = included(samples).unique("sample")
    return {
        "samples": len(kept),
        "groups": kept["group"].n_unique(),
        "groups_unknown": int((~kept["group_known"]).sum()),
    }


def cohort_facts(assembly: Assembly) -> dict[str, dict[str, Any]]:
    """The contents of cohorts.json: each cohort, then the development rows and the holdout."""
    protocol = assembly.protocol
    facts: dict[str, dict[str, Any]] = {}
    for name in (*protocol.development, *protocol.external):
        absent = assembly.absent.get(name)
        facts[name] = {**absent.facts} if absent else _member_facts(assembly, name)
        facts[name] |= {
            "synthetic": facts[name]["synthetic"] or protocol.keys.synthetic,
            "scale": assembly.scale(name),
            "rank_only": name in protocol.external and assembly.rank_only(name),
            **assembly.settled.facts.get(name, {}),
        }
    parts = {"development": bool(protocol.development), "holdout": protocol.has_holdout}
    for part in (part for part, planned in parts.items() if planned and part not in facts):
        own = {"role": part, "targets": len(assembly.targets)}
        facts[part] = facts[protocol.development[0]] | sample_counts(assembly.rows(part)) | own
    return facts


def _member_facts(assembly: Assembly, name: str) -> dict[str, Any]:
    member, external = assembly.members[name], name in assembly.protocol.external
    held = set(member.measured.targets if member.measured else assembly.targets)
    wanted = member.keys.targets or (assembly.targets if external else ())
    samples = (
        assembly.external_samples(name, ()) if external else assembly.internal.filter(origin=name)
    )
    facts: dict[str, Any] = sample_counts(samples) | {
        "role": member.keys.role,
        "provider": {k: v for k, v in vars(member.cohort.provider).items() if v or k != "sample"},
        "synthetic": member.cohort.synthetic,
        "blocks": {
            block: {
                "features": len(values.features),
                "unit": values.unit,
                "note": member.cohort.units.get(block, ""),
            }
            for block, values in member.blocks.items()
        },
        "targets": len(held.difference(member.scored)),
        "absent_targets": [target for target in wanted if target not in held],
    }
    if endpoints := [name for name in assembly.keys.endpoints if name in held]:
        facts["endpoints"] = endpoints
    if member.index and member.index.note:
        facts["outcomes_note"] = member.index.note
    return facts


def environment(protocol: Protocol) -> dict[str, Any]:
    offers = {(one.offer.kind, one.offer.name): one.offer for one in protocol.chosen()}
    fields = ("kind", "name", "distribution", "version", "sha256")
    return {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "libraries": {name: _version(name) for name in _LIBRARIES},
        "plugins": [{key: getattr(offer, key) for key in fields} for offer in offers.values()],
        "citations": _citations(protocol),
    }


def _citations(protocol: Protocol) -> list[dict[str, Any]]:
    """What the plugins cite. It is sealed so that a report can be made without them."""
    cohort_of = {id(source): name for name, source in protocol.sources.items()}
    found = []
    for chosen in protocol.chosen():
        kind, name, works = chosen.offer.kind, chosen.offer.name, chosen.plugin.cite()
        if not isinstance(works, Mapping) or not all(
            isinstance(key, str) and isinstance(work, Citation) for key, work in works.items()
        ):
            raise PluginError(
                f'The {kind} "{name}" has a `cite` that does not return {{"key": sdk.Citation}}.'
            )
        user = {"kind": kind, "name": name, "cohort": cohort_of.get(id(chosen))}
        for key, work in works.items():
            cited = user | {"key": key, "work": work.model_dump(mode="json", exclude_defaults=True)}
            if cited not in found:
                found.append(cited)
    return found
