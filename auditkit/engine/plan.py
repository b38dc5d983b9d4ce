"""The plan: every stage of a study, with a key that changes whenever its result could."""

import hashlib
import json
import platform
from importlib import metadata
from typing import Any

import polars as pl

from auditkit import DISTRIBUTION
from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.members import included
from auditkit.contracts.analysis import Analysis
from auditkit.protocol.document import last_name
from auditkit.protocol.resolve import ALWAYS_RUN, Chosen, Protocol
from auditkit.protocol.schema import CohortKeys

_LIBRARIES = (DISTRIBUTION, "numpy", "scipy", "scikit-learn", "numba", "polars", "pyarrow")
_RESAMPLING = {"bootstrap", "resamples", "permutations", "alternative"}


def digest(*parts: Any) -> str:
    def as_rows(frame: pl.DataFrame) -> list[Any]:
        return [frame.columns, frame.rows()]

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=as_rows).encode()).hexdigest()


def overrides(analysis: Analysis, step: str) -> bool:
    return getattr(type(analysis), step) is not getattr(Analysis, step)


def layer_keys(protocol: Protocol) -> dict[str, CohortKeys]:
    """The protocol's keys for each layer; the internal ones follow the first development cohort."""
    cohorts = protocol.keys.cohorts
    internal = ["development"] * bool(protocol.development) + ["holdout"] * protocol.has_holdout
    layers = dict.fromkeys(internal, cohorts[(protocol.development or protocol.external)[0]])
    return layers | {name: cohorts[name] for name in protocol.external}


def make_plan(assembly: Assembly) -> dict[str, Any]:
    """What a register or amend entry holds. `stages` is in the order of running."""
    protocol, outcome = assembly.protocol, assembly.keys.outcome
    analyses = {name: digest(chosen.identity()) for name, chosen in protocol.analyses.items()}
    further = protocol.metric_identities(primary=False)
    analyses[ALWAYS_RUN] = digest(protocol.analyses[ALWAYS_RUN].identity(), *further)
    exposed = any(protocol.keys.cohorts[name].exposed for name in protocol.development)
    cohorts = {
        name: {
            "role": keys.role if name in protocol.external else name,
            "exposed": keys.exposed if name in protocol.external else exposed and name == "holdout",
            "evaluation": digest(
                keys.model_dump(include=_RESAMPLING),
                outcome.model_dump(include={"primary_metric", "min_outcomes"}),
                protocol.keys.seed,
                name in protocol.external and assembly.rank_only(name),
                *protocol.metric_identities(primary=True),
            ),
        }
        for name, keys in layer_keys(protocol).items()
    }
    stages: dict[str, str] = {}
    judged = {name: digest(facts, analyses, protocol.panel) for name, facts in cohorts.items()}
    forecasts = any(overrides(one.plugin, "before_unlock") for one in protocol.analyses.values())

    def seal(name: str, *inputs: Any) -> None:
        stages[f"seal:{name}"] = digest(name, assembly.overlap[name], *inputs)

    def follow(kind: str, name: str) -> None:
        extra = () if kind == "open" else (judged[name], stages.get("evaluate:development"))
        stages[f"{kind}:{name}"] = digest(kind, stages[f"seal:{name}"], *extra)

    if protocol.development:
        stages["split"] = digest(assembly.internal, assembly.splits)
        stages["develop"] = digest(stages["split"], cohorts["development"], _models(assembly))
        stages["evaluate:development"] = digest(stages["develop"], judged["development"])
    if protocol.has_holdout:
        seal("holdout", stages["develop"])
        for kind in ["forecast"] * forecasts + ["open", "evaluate"]:
            follow(kind, "holdout")
    if protocol.development and selects(protocol):
        stages["refit"] = digest("refit", stages["develop"])
    for name in protocol.external:
        own = protocol.keys.cohorts[name]
        gate = own.model_dump(include={"targets", "min_coverage", "allow_shift"})
        gate |= protocol.keys.model_dump(include={"require_blocks"}, exclude_defaults=True)
        adapters = [adapter.identity() for adapter in protocol.adapters[name]]
        roster = assembly.external_samples(name, ())
        seal(name, stages.get("refit"), _inputs(assembly, name), roster, gate, adapters)
    locked = [name for name in protocol.external if cohorts[name]["role"] != "projection"]
    for name in protocol.external:
        if name not in locked or forecasts:
            follow("forecast" if name in locked else "evaluate", name)
    for name in locked:
        follow("open", name)
        follow("evaluate", name)
    stages["synthesise"] = digest(list(stages.items()), analyses)
    return {"stages": stages, "panel": protocol.panel, "analyses": analyses, "cohorts": cohorts}


def selects(protocol: Protocol) -> bool:
    """A benchmark across targets, cohorts or seeds compares its candidates and selects none."""
    return not _is_benchmark(protocol) or protocol.has_holdout or bool(protocol.external)


def _is_benchmark(protocol: Protocol) -> bool:
    name, first = next(iter(protocol.schemes.items()))
    return protocol.keys.splits[name].by != "group" or first.plugin.repeated


def _inputs(assembly: Assembly, name: str) -> list[Any]:
    """A cohort's files, wherever they lie, and the options and code that say how to read them."""
    source = assembly.protocol.sources[name].identity(last_name)
    return [source, [file.sha256 for file in assembly.members[name].inputs], assembly.targets]


def _models(assembly: Assembly) -> list[Any]:
    protocol = assembly.protocol
    return [
        [_inputs(assembly, name) for name in protocol.development],
        [file.sha256 for file in assembly.files.inputs],
        [[name, model.as_json(Chosen.identity)] for name, model in protocol.models.items()],
        list(protocol.candidates),
        [[name, keys.by] for name, keys in protocol.keys.splits.items()],
        protocol.keys.outcome.model_dump(include={"measure", "task", "scales"}),
        protocol.panel_rule and protocol.panel_rule.identity(),
        # A benchmark that gains a cohort has yet to select its candidate.
        *["selects"] * (_is_benchmark(protocol) and selects(protocol)),
    ]


def input_records(assembly: Assembly) -> list[dict[str, Any]]:
    """Every input by name and digest. Its `path` is for the unsealed file of locations only."""
    owners = [(name, member.inputs, member.measured) for name, member in assembly.members.items()]
    return [
        {
            "cohort": name,
            "name": file.name,
            "sha256": file.sha256,
            "size": file.size,
            "outcomes": bool(measured and file.sha256 in measured.digests),
            "path": file.path and str(file.path.resolve()),
        }
        for name, files, measured in [*owners, ("development", assembly.files.inputs, None)]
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
    protocol = assembly.protocol
    facts: dict[str, dict[str, Any]] = {}
    for name, member in assembly.members.items():
        external = name in protocol.external
        held = set(member.measured.targets if member.measured else assembly.targets)
        wanted = member.keys.targets or (assembly.targets if external else ())
        samples = (
            assembly.external_samples(name, ())
            if external
            else assembly.internal.filter(origin=name)
        )
        facts[name] = sample_counts(samples) | {
            "role": member.keys.role,
            "provider": vars(member.cohort.provider),
            "synthetic": member.cohort.synthetic or protocol.keys.synthetic,
            "scale": member.scale,
            "rank_only": external and assembly.rank_only(name),
            "blocks": {
                block: {
                    "features": len(values.features),
                    "unit": values.unit,
                    "note": member.cohort.units.get(block, ""),
                }
                for block, values in member.blocks.items()
            },
            "targets": len(held),
            "absent_targets": [target for target in wanted if target not in held],
        }
        if member.index and member.index.note:
            facts[name]["outcomes_note"] = member.index.note
    for part in (name for name in layer_keys(protocol) if name not in facts):
        own = {"role": part, "targets": len(assembly.targets)}
        facts[part] = facts[protocol.development[0]] | sample_counts(assembly.rows(part)) | own
    return facts


def environment(protocol: Protocol) -> dict[str, Any]:
    offers = {(one.offer.kind, one.offer.name): one.offer for one in protocol.chosen()}
    fields = ("kind", "name", "distribution", "version", "sha256")
    return {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "libraries": {name: metadata.version(name) for name in _LIBRARIES},
        "plugins": [{key: getattr(offer, key) for key in fields} for offer in offers.values()],
    }
