"""What lets a model keep its label when a cohort is sealed again: its key, and its predictions.

The key says which model it is, and what it is scored against. All else that could move a
prediction, from the training data to a library's version, shows in the predictions themselves.
"""

import json
import shutil
from collections.abc import Collection
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from auditkit.cohorts.adjustment import scored_columns
from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.members import included
from auditkit.cohorts.side_files import file_sha256
from auditkit.contracts.names import IMPORTED, adapted_model
from auditkit.engine.planning.stage_keys import digest
from auditkit.ledger import verifier
from auditkit.ledger.writer import Draft, Ledger
from auditkit.protocol.essentials import comparable
from auditkit.protocol.schema import CohortKeys
from auditkit.record.study import Entry, Record

_ROUNDING = 1e-7
"""Two processors' predictions may differ by this share of their size."""


def with_model_keys(plan: dict[str, Any], assembly: Assembly, ledger: Ledger) -> dict[str, Any]:
    """The plan as it is sealed. In format 2 it has a key for each model on each cohort."""
    if ledger.format == 1:
        return plan
    earlier = [entry for entry in ledger.entries if "models" in entry.get("plan", ())]
    models = {}
    for cohort in plan["cohorts"]:
        stage = "develop" if cohort == "development" else f"seal:{cohort}"
        # A stage that stands keeps its models' keys, however this release would work them out.
        same = [
            e["plan"] for e in earlier if e["plan"]["stages"].get(stage) == plan["stages"][stage]
        ]
        models[cohort] = (
            same[0]["models"][cohort] if same else _model_keys(assembly, cohort, ledger, earlier)
        )
    return plan | {"models": models}


def _model_keys(
    assembly: Assembly, cohort: str, ledger: Ledger, earlier: list[Entry]
) -> dict[str, str]:
    """Each key is a digest of what is declared, a hyphen, and a digest of the data and code.

    The first leaves defaults out, and a release may change those. So the sealed protocols are read
    by today's code too, and a model that they declare alike keeps the digest that it had.
    """
    protocol, data = assembly.protocol, _outcomes_key(assembly, cohort)
    carried: dict[tuple[str, str], str] = {}
    for entry in earlier:
        sealed = json.loads(ledger.checked(entry, "protocol.json").read_bytes())
        keys = entry["plan"]["models"].get(cohort, {})
        for name, declared in _declared(assembly, sealed, cohort).items() if keys else ():
            if name in keys:
                carried.setdefault((name, declared), keys[name].partition("-")[0])
    outside = {
        name: [
            part.offer.sha256 for part in (model.screen, model.learner) if not part.offer.built_in
        ]
        for name, model in protocol.models.items()
    }
    # A new digest is salted, or it could equal one that meant something else under other defaults.
    salt = len(ledger.entries)
    return {
        name: f"{carried.get((name, declared), digest(declared, salt))[:32]}-"
        + digest(data, outside.get(name))[:32]
        for name, declared in _declared(assembly, protocol.as_json(), cohort).items()
    }


def _declared(assembly: Assembly, protocol_json: dict[str, Any], cohort: str) -> dict[str, str]:
    """For each model on a cohort, a digest of its keys and of how the outcomes are read."""
    keys = comparable(protocol_json, assembly.protocol.catalog)
    candidates, cohorts = keys["candidates"], keys["cohorts"]
    models: dict[str, Any] = {
        name: [model, name in candidates]
        for name, model in (candidates | keys["references"]).items()
    }
    holders = [name for name in cohorts if cohorts[name]["role"] == "development"]
    endpoints = [name for name, one in keys.get("endpoints", {}).items() if not one.get("score")]
    if cohort in assembly.protocol.external:
        holders, own = [cohort], cohorts[cohort]
        scored = assembly.members[cohort].scored  # in its own order: the first may be primary
        endpoints += dict.fromkeys(
            [*filter(scored.__contains__, keys.get("endpoints", ())), *scored]
        )
        for adapter, name in product(own["adapt"], candidates):
            models[adapted_model(name, adapter["name"])] = [models[name], adapter]
        if isinstance(imported := own.get("predictions"), dict) and imported:
            models |= dict.fromkeys(imported, IMPORTED)
        elif imported or not candidates:  # without candidates, it may be a signature
            models[IMPORTED] = IMPORTED
    blocks = {b for member in assembly.members.values() for b in member.cohort.block_names}
    blocks.update(b for model in protocol_json["candidates"].values() for b in model["blocks"])
    reading = (
        [_source_options(cohorts[name], blocks) for name in holders],
        [protocol_json["outcome"].get(key) for key in ("measure", "task", "scales")],
        [(name, keys.get("endpoints", {}).get(name)) for name in endpoints],
    )
    return {name: digest(model, reading) for name, model in models.items()}


def _outcomes_key(assembly: Assembly, cohort: str) -> str:
    """A cohort's samples, targets and files of outcomes, whichever blocks of features it has."""
    protocol = assembly.protocol
    external = cohort in protocol.external
    readings: list[Any] = []
    for name in [cohort] if external else protocol.development:
        member, source = assembly.members[name], protocol.sources[name].offer
        readings += [sorted(member.outcome_digests), member.aliases and file_sha256(member.aliases)]
        readings.append(source.built_in or source.sha256)
        for endpoint in member.scored:
            keys, rows = assembly.keys.endpoints[endpoint], included(member.listed)
            readings.append(pl.DataFrame(scored_columns(member, endpoint, keys, rows)))
    samples = assembly.external_samples(cohort, ()) if external else assembly.internal
    samples = included(samples).select("origin", "sample", "group", "stratum", "part")
    return digest(readings, samples, assembly.targets)


def _source_options(cohort: dict[str, Any], blocks: Collection[str]) -> dict[str, Any]:
    """A cohort's source and its options, less all that they say of each block."""
    kept = {
        key: {name: item for name, item in value.items() if name not in blocks}
        if isinstance(value, dict)
        else value
        for key, value in cohort.items()
        if key not in (*blocks, *CohortKeys.model_fields)
    }
    return {key: value for key, value in kept.items() if value != {}}


def name_predictions(record: Record, draft: Draft) -> None:
    """Gives a format 2 seal the key of each model, and the digest of its predictions.

    Predictions that repeat those sealed before the unlock take that very file, so that the
    verifier sees by its digest that they are unchanged.
    """
    if record.ledger.format == 1:
        return
    cohort = draft.fields["cohort"]
    blind = record.history.blind_seal(cohort)
    names = [name for name in record.ledger.files(blind) if _is_predictions(name)] if blind else []
    earlier = _by_model([record.ledger.checked(blind, name) for name in names]) if blind else {}
    names = [name for name in verifier.list_files(draft.folder) if _is_predictions(name)]
    files = _by_model([draft.folder / name for name in names])
    for model in files.keys() & earlier.keys():
        if _same_predictions(files[model], earlier[model]):
            shutil.copyfile(earlier[model], files[model])
    keys = record.history.plan["models"][cohort]
    draft.fields["models"] = {model: keys[model] for model in files}
    draft.fields["predictions"] = {model: file_sha256(path) for model, path in files.items()}


def _is_predictions(name: str) -> bool:
    return name.startswith(verifier.PREDICTIONS)


def _by_model(paths: list[Path]) -> dict[str, Path]:
    """Each file of a seal holds one model's predictions."""
    first_rows = (pl.read_parquet(path, columns=["model"], n_rows=1, glob=False) for path in paths)
    return {row.item(): path for row, path in zip(first_rows, paths, strict=True)}


def _same_predictions(first: Path, second: Path) -> bool:
    new, old = (pl.read_parquet(path.read_bytes()) for path in (first, second))
    if not new.drop("predicted").equals(old.drop("predicted")):
        return False
    ours, theirs = new["predicted"].to_numpy(), old["predicted"].to_numpy()
    size = np.nanmax(np.abs(theirs), initial=0.0)
    return np.allclose(ours, theirs, rtol=0, atol=_ROUNDING * size, equal_nan=True)
