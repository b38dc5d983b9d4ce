"""What lets a model keep its label when a cohort is sealed again: its key, and its predictions.

The key says which model it is, and what it is scored against. All else that could move a
prediction, from the training data to a library's version, shows in the predictions themselves.
"""

import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from auditkit.cohorts.adjustment import scored_columns
from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.members import included
from auditkit.cohorts.side_files import file_sha256
from auditkit.contracts.names import IMPORTED, adapted_model
from auditkit.engine.stage_keys import digest
from auditkit.ledger import verifier
from auditkit.ledger.writer import Draft, Ledger
from auditkit.protocol.defaults import without_defaults
from auditkit.protocol.document import last_name
from auditkit.protocol.resolve import Chosen
from auditkit.record.study import Record

_ROUNDING = 1e-7
"""Two processors' predictions may differ by this share of their size."""


def with_model_keys(plan: dict[str, Any], assembly: Assembly, ledger: Ledger) -> dict[str, Any]:
    """The plan as it is sealed. In format 2 it has a key for each model on each cohort."""
    if ledger.format == 1:
        return plan
    earlier = [entry["plan"] for entry in ledger.entries if "models" in entry.get("plan", ())]
    models = {}
    for cohort in plan["cohorts"]:
        stage = "develop" if cohort == "development" else f"seal:{cohort}"
        # A stage that stands keeps its models' keys, however this release would work them out.
        same = [old for old in earlier if old["stages"].get(stage) == plan["stages"][stage]]
        models[cohort] = same[0]["models"][cohort] if same else _model_keys(assembly, cohort)
    return plan | {"models": models}


def _model_keys(assembly: Assembly, cohort: str) -> dict[str, str]:
    protocol = assembly.protocol
    models: dict[str, Any] = {
        name: [model.as_json(Chosen.identity), name in protocol.candidates]
        for name, model in protocol.models.items()
    }
    if cohort in protocol.external:
        for adapter in protocol.adapters[cohort]:
            for name in protocol.candidates:
                models[adapted_model(name, adapter.offer.name)] = [models[name], adapter.identity()]
        if protocol.keys.cohorts[cohort].predictions:
            models[IMPORTED] = IMPORTED
    scored_against = _outcomes_key(assembly, cohort)
    return {name: digest(model, scored_against) for name, model in models.items()}


def _outcomes_key(assembly: Assembly, cohort: str) -> str:
    """A cohort's samples and how its outcomes are read, whichever blocks of features it has."""
    protocol = assembly.protocol
    external = cohort in protocol.external
    readings = []
    for name in [cohort] if external else protocol.development:
        member = assembly.members[name]
        source = _without(protocol.sources[name].identity(last_name), member.cohort.block_names)
        files = sorted(member.measured.digests) if member.measured else []
        readings.append([source, files, member.aliases and file_sha256(member.aliases)])
    samples = assembly.external_samples(cohort, ()) if external else assembly.internal
    samples = included(samples).select("origin", "sample", "group", "stratum", "part")
    outcome = protocol.keys.outcome.model_dump(include={"measure", "task", "scales"})
    return digest(readings, samples, assembly.targets, outcome, *_endpoints(assembly, cohort))


def _endpoints(assembly: Assembly, cohort: str) -> Iterator[Any]:
    """Every key of each endpoint that judges the cohort, and the covariates that it is given."""
    keys, member = assembly.keys, assembly.members.get(cohort)
    for name, endpoint in keys.learned.items():
        yield name, without_defaults(endpoint)
    for name in member.scored if member else ():
        assert member is not None
        columns = scored_columns(member, name, keys.endpoints[name], included(member.listed))
        yield name, without_defaults(keys.endpoints[name]), pl.DataFrame(columns)


def _without(options: dict[str, Any], blocks: Collection[str]) -> dict[str, Any]:
    """A source's options, less what its tables (such as `features`) say of each block."""
    kept = {
        key: {name: item for name, item in value.items() if name not in blocks}
        if isinstance(value, dict)
        else value
        for key, value in options.items()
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
