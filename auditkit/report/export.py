"""Exports a study as a folder and a zip that a journal or an archive can take, and verify."""

import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from auditkit.atomic import written_whole
from auditkit.errors import InputError, RefusedError, listing
from auditkit.ledger import verifier
from auditkit.ledger.writer import GIT_ATTRIBUTES
from auditkit.record.files import APART, WIDE_ESTIMATORS, WIDE_JOINT, is_telling_table
from auditkit.record.findings import write_json
from auditkit.record.status import current_report
from auditkit.record.study import Entry, Record
from auditkit.report.authors import AUTHORS, read_authors
from auditkit.report.crate import METADATA, crate_metadata
from auditkit.report.open_outcomes import coarse_cohorts, open_endpoints, open_outcomes
from auditkit.report.plain_text import render_text
from auditkit.report.reader_files import MOST_CSV_ROWS, ReaderFiles

_COMPRESSED = (".parquet", ".png", ".xlsx", ".docx")
_WEIGHTS = (WIDE_ESTIMATORS, WIDE_JOINT)


@dataclass(frozen=True)
class ExportResult:
    folder: Path
    archive: Path
    files: int
    withheld: list[str]
    """The sealed files that were left out: outcomes, and what gives them away."""
    open_weights: list[str]
    """Models with more features than training samples whose weights could not be withheld."""


def export_study(
    folder: str | Path,
    destination: str | Path,
    *,
    with_outcomes: bool = False,
    with_predictions: bool = False,
) -> ExportResult:
    """Write the folder `destination` and a zip beside it: both whole, or neither.

    The study is only read. `with_predictions` adds the predictions, scores and weights that
    give outcomes away, and `with_outcomes` adds everything.
    """
    target, archive = _destinations(Path(folder), Path(destination))
    _require_intact(Record(folder).folder, "Restore the study from a copy.")
    record = Record(folder)
    report = _exportable_report(record)
    if not (with_outcomes or with_predictions):
        _refuse_open_outcomes(record)

    def is_shared(name: str) -> bool:
        return with_outcomes or (with_predictions and (is_telling_table(name) or name in _WEIGHTS))

    try:
        with (
            written_whole(archive, sync=False) as packed,
            written_whole(target, sync=False) as draft,
        ):
            withheld = _copy_ledger(record, report, draft, is_shared)
            _require_intact(draft, f"{folder} changed while it was copied: export it again.")
            _add_reader_files(Record(draft), report, withheld, with_predictions)
            count = _pack(draft, packed, datetime.fromisoformat(record.entries[-1]["time"]))
            _destinations(Path(folder), target)
            if target.exists():
                target.rmdir()
    except OSError as error:
        raise InputError(
            f"Cannot write the export {target}: {error.strerror or error}. Put that right, or "
            "choose another place."
        ) from None
    open_weights = [] if with_outcomes else _open_weights(record)
    return ExportResult(target, archive, count, withheld, open_weights)


def _refuse_open_outcomes(record: Record) -> None:
    """An entry cannot change, and an export verifies only if all that it lacks lay apart."""
    if (found := open_outcomes(record)).patients:
        cause = (
            f"outcomes of {len(found.patients):,} of its {found.developed:,} development patients "
            f"({listing(found.patients, 20)}) can be worked out from the predictions of "
            f"{listing(found.models)}, which version 0.1.0 sealed"
        )
    elif cohorts := open_endpoints(record):
        cause = (
            f"the endpoints of {listing(cohorts)} can be worked out from the scores and the "
            "predictions, which were sealed before an amendment added the endpoints,"
        )
    elif cohorts := coarse_cohorts(record):
        cause = (
            f"the outcomes of {listing(cohorts)} are so few and so coarsely recorded that they can "
            "be worked out from the scores and the predictions, which were sealed"
        )
    else:
        return
    raise RefusedError(
        f"{record.folder} was not exported: {cause} where no export can withhold them. If those "
        "outcomes are no secret, add --with-predictions, which still leaves out their files. "
        "Otherwise share the PDFs alone, or run the protocol again in a new folder and export "
        "that study."
    )


def _open_weights(record: Record) -> list[str]:
    """Version 0.1.0 sealed all weights outside `outcomes/`, and an entry cannot change."""
    found = [
        model
        for entry in record.current
        if len(record.parts("models", entry)) == 1
        for fits in record.parts("fits", entry)
        for model in fits.filter(pl.col("features") > pl.col("rows")).collect()["model"]
    ]
    return sorted(set(found))


def _destinations(study: Path, destination: Path) -> tuple[Path, Path]:
    target = destination.with_suffix("") if destination.suffix.lower() == ".zip" else destination
    if target.resolve().is_relative_to((study / "entries").resolve()):
        raise InputError(f"{target} lies among the study’s sealed entries. Choose another place.")
    if Path.cwd() == target.resolve():
        raise InputError(f"{target} is the current folder. Name a new folder for the export.")
    archive = target.with_name(f"{target.name}.zip") if target.name else target
    for path in (target, archive):
        empty = path == target and path.is_dir() and not any(path.iterdir())
        if path.is_symlink() or (path.exists() and not empty):
            raise InputError(
                f"{path} exists already, and an export overwrites nothing. Remove it, or choose "
                "another name."
            )
    return target, archive


def _require_intact(folder: Path, remedy: str) -> None:
    if failures := verifier.verify(folder).failures:
        said = listing(map(verifier.printable, failures), 3)
        raise RefusedError(f"{folder} does not verify, so it was not exported: {said}. {remedy}")


def _exportable_report(record: Record) -> Entry:
    """The last report, which must still tell the whole study and hold the authors' latest text."""
    report = next((entry for entry in reversed(record.entries) if entry["event"] == "report"), None)
    remedy = f"Run `auditkit report {record.folder}`, and export it again."
    if not report:
        raise RefusedError(f"{record.folder} has no report yet. {remedy}")
    if not current_report(record.entries):
        raise RefusedError(f"{record.folder} has results that are newer than its report. {remedy}")
    written = read_authors(record.folder / AUTHORS).source
    if written and written != record.ledger.checked(report, AUTHORS).read_bytes():
        raise RefusedError(f"{record.folder / AUTHORS} has changed since the report. {remedy}")
    return report


def _copy_ledger(
    record: Record, report: Entry, draft: Path, is_shared: Callable[[str], bool]
) -> list[str]:
    """Copies what the manifests name and nothing else, so no unsealed file leaves the machine."""
    withheld = []
    for entry in record.entries:
        for name in (verifier.MANIFEST, *record.ledger.files(entry)):
            path = f"{verifier.folder_name(entry)}/{name}"
            if name.startswith(f"{APART}/") and not (is_shared(name) and record.holds(entry, name)):
                withheld.append(path)
            else:
                (draft / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(record.folder / path, draft / path)
    for name in {*verifier.REPORTS, AUTHORS}.intersection(record.ledger.files(report)):
        shutil.copyfile(draft / verifier.folder_name(report) / name, draft / name)
    lines = (record.folder / verifier.LEDGER).read_bytes().splitlines(keepends=True)
    (draft / verifier.LEDGER).write_bytes(b"".join(lines[: len(record.entries)]))
    (draft / ".gitattributes").write_bytes(GIT_ATTRIBUTES)
    if withheld:
        (draft / verifier.WITHHELD).write_bytes("".join(f"{path}\n" for path in withheld).encode())
    return withheld


def _add_reader_files(
    record: Record, report: Entry, withheld: list[str], with_predictions: bool
) -> None:
    draft, made = record.folder, ReaderFiles(record, report)
    made.write_all()
    shutil.copyfile(verifier.__file__, draft / "verify.py")
    readme = render_text(
        "export/README.txt",
        record=record,
        made=made,
        withheld=withheld,
        with_predictions=with_predictions,
        only_outcomes=not any(is_telling_table(path.split("/", 2)[2]) for path in withheld),
        has_predictions="predictions" in record.table_names,
        has_pdf=(draft / "report.pdf").exists(),
        most_rows=f"{MOST_CSV_ROWS:,}",
        missing=sum(
            row["status"] == "missing"
            for checklist in record.json(report, "checklists.json")
            for row in checklist["rows"]
        ),
    )
    (draft / "README.txt").write_bytes(readme.encode())
    own = {
        "README.txt": "What this export holds, and how to verify it",
        "report.pdf": "The article",
        verifier.SUPPLEMENT: "The article’s supplement",
        "report.html": "The report, as one web page",
        AUTHORS: "The authors’ own text and answers",
        verifier.LEDGER: "The ledger",
        verifier.WITHHELD: "The sealed files that were left out",
        "verify.py": "The verifier",
    }
    files = {path: name for path, name in own.items() if (draft / path).exists()} | made.written
    write_json(draft / METADATA, crate_metadata(record, read_authors(draft / AUTHORS), files))


def _pack(folder: Path, archive: Path, time: datetime) -> int:
    """Zips the folder's content, with the metadata at the top as RO-Crate expects."""
    names = [name for name in verifier.list_files(folder) if not verifier.is_litter(folder / name)]
    with zipfile.ZipFile(archive, "w") as packed:
        for name in sorted(names):
            info = zipfile.ZipInfo.from_file(folder / name, name)
            info.date_time, info.external_attr = time.timetuple()[:6], 0o100644 << 16
            if name.endswith(_COMPRESSED):
                with (folder / name).open("rb") as source, packed.open(info, "w") as sink:
                    shutil.copyfileobj(source, sink, 2**20)
            else:  # the default level takes three times as long, to save a few percent of the zip
                packed.writestr(info, (folder / name).read_bytes(), zipfile.ZIP_DEFLATED, 1)
    return len(names)
