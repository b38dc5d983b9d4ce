"""Continues the stored studies under an imagined later release. test_later_release.py runs it.

The release is today's source with the `EDITS` that a developer would make, applied as each module
is imported. It prints what happened as JSON.
"""

import json
import re
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path

NEW_KEYS = """
    new_key: int = 7
    new_guard: Annotated[bool, Earlier(False)] = True
"""
IMPORTS = "from typing import Annotated\nfrom auditkit.contracts.base import Earlier\n"


def keys_added_to(name):
    return rf'(?s)(class {name}\(.*?""".*?"""\n)', rf"\1{NEW_KEYS}"


EDITS = {
    "auditkit.protocol.schema": [
        *map(keys_added_to, ("ProtocolKeys", "OutcomeKeys", "CohortKeys", "SplitKeys")),
        keys_added_to("ModelKeys"),
        (r"min_outcomes: int = Field\(\d+", "min_outcomes: int = Field(25"),
        (r"inner_folds: int = Field\(\d+", "inner_folds: int = Field(2"),
        (r"learner: Named = PluginKeys\(name=[^)]+", 'learner: Named = PluginKeys(name="ridge"'),
    ],
    "auditkit_plugins.screens": [
        keys_added_to("Ranked"),
        (r"max_missing: float = Field\(0\.\d+", "max_missing: float = Field(0.01"),
    ],
    "auditkit_plugins.sources.table.source": [keys_added_to("Tables")],
}
original_get_code = SourceFileLoader.get_code


def get_edited_code(loader, name):
    if name not in EDITS:
        return original_get_code(loader, name)
    source = loader.get_source(name)
    for pattern, replacement in EDITS[name]:
        source, count = re.subn(pattern, replacement, source, count=1)
        assert count, f"{name} no longer has {pattern}; choose another edit"
    return compile(IMPORTS + source, loader.path, "exec")


def continue_stored(name, folder):
    from support_stored import WAITING, copy_stored

    from auditkit.record.study import Record

    stored = copy_stored(name, folder)
    study, plan_seq = stored.study, Record(stored.out).plan_entry["seq"]
    if stored.protocol.exists():
        stored.run()
    for cohort in [one.cohort for one in study.status().cohorts if one.state != "evaluated"]:
        study.unlock(cohort, report=False)
    record = Record(stored.out)
    finished_as_sealed = record.finished and record.plan_entry["seq"] == plan_seq
    if name == WAITING:
        stored.add_to_protocol()
        stored.run(unlock=True, reason="A further cohort")
    protocol = Record(stored.out).protocol
    return {
        "finished without an amendment": finished_as_sealed,
        "differences": study.replay().differences,
        "labels": {one.cohort: one.label for one in study.status().cohorts},
        "new keys": [protocol.new_key, protocol.outcome.new_guard],
        "min_outcomes": protocol.outcome.min_outcomes,
        "learners": {name: model.learner.name for name, model in protocol.models.items()},
    }


if __name__ == "__main__":
    SourceFileLoader.get_code = get_edited_code
    from auditkit.cli.process import tune

    tune()
    sys.path.insert(0, str(Path(__file__).parents[1]))
    folder, *names = sys.argv[1:]
    print(json.dumps({name: continue_stored(name, folder) for name in names}))
