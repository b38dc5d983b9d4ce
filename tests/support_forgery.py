"""Doctors a study as a careful forger would, so that `verify` passes and only `replay` can tell."""

import json
import shutil
from pathlib import Path

import polars as pl
from support_ledger import digest, lines_of, rebuild, truncate

import auditkit


def forged(original, folder, stage, file, change, *, claiming=None):
    """A copy with one file of a stage changed, and the chain rebuilt around it.

    `change` is a polars expression, a function of the table, or a pair of old and new text.
    `claiming` is the version that the study then says it was sealed by.
    """
    folder = Path(
        shutil.copytree(original, folder, ignore=shutil.ignore_patterns("locations.json"))
    )
    entries = [json.loads(line) for line in lines_of(folder)]
    if entries[-1]["event"] == "sign":
        truncate(folder, len(entries) - 1)
    entry = next(one for one in reversed(entries) if one.get("stage", one["event"]) == stage)
    path = min((folder / entry["manifest"]).parent.glob(file))
    before = path.read_bytes()
    if isinstance(change, tuple):
        path.write_bytes(before.replace(change[0].encode(), change[1].encode(), *change[2:]))
    else:
        table = pl.read_parquet(before)
        (
            table.with_columns(change) if isinstance(change, pl.Expr) else change(table)
        ).write_parquet(path)
    assert path.read_bytes() != before
    renamed = {digest(before): digest(path.read_bytes())}
    if claiming:
        _claim_version(folder, claiming)

    def rename_predictions(entry):
        for model, named in entry.get("predictions", {}).items():
            entry["predictions"][model] = renamed.get(named, named)

    rebuild(folder, rename_predictions)
    for report in sorted(folder.glob("entries/*/report.html")):
        shutil.copyfile(report, folder / report.name)
    study = auditkit.Study(folder)
    assert not study.verify().failures
    return study


def _claim_version(folder, version):
    for path in folder.glob("entries/*/environment.json"):
        environment = json.loads(path.read_bytes())
        now = environment["libraries"][auditkit.DISTRIBUTION]
        environment["libraries"][auditkit.DISTRIBUTION] = version
        path.write_text(json.dumps(environment), "utf-8")
    for path in folder.glob("entries/*/report.html"):
        page = path.read_bytes().replace(
            f'"auditkit {now}"'.encode(), f'"auditkit {version}"'.encode()
        )
        path.write_bytes(page)
