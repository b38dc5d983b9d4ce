"""Checks an auditkit study: python -I verify.py STUDY [--head HASH] [--json]

One file, standard library only, Python 3.9 or later. It runs nothing from the study and contacts
nobody. Signatures and timestamps are checked by the auditor's own ssh-keygen and openssl, and
only when the auditor supplies keys or roots. The checks, in the order of this file:

1. Chain: each line of ledger.jsonl names the SHA-256 of the line before it.
2. Files: each entry's folder holds exactly the files of its manifest, unchanged.
3. Order: a seal precedes its unlock, and no entry claims a higher label than the order gives.
4. Assurance: what signatures, timestamps and receipts add, given the auditor's keys.

It reads formats 1 and 2, and judges a study by the rules of the format that it was registered in.
"""

from __future__ import annotations

import argparse
import base64
import hashlib
import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

Entry = dict[str, Any]

FORMAT = 2  # of a new study
FORMATS = (1, 2)
LEDGER = "ledger.jsonl"
MANIFEST = "MANIFEST.sha256"
ENTRY_COPY = "entry.json"
WITHHELD = "withheld.txt"
SUPPLEMENT = "supplement.pdf"
REPORTS = ("report.html", "report.pdf", SUPPLEMENT)
PREDICTIONS = ("tables/predictions.", "outcomes/tables/predictions.")  # how such files' names begin
NO_HASH = "0" * 64

MAX_LINE = 1 << 20
MAX_TEXT = 16 << 20  # the ledger, a manifest, the list of withheld files
MAX_DEPTH = 32
MAX_NAMES = 256  # in any one list of cohorts, analyses, models, hypotheses or outcome files
CLOCK_SKEW = 300  # seconds by which an authority's clock may run ahead of the author's


class Damage(Exception):
    """Part of a study breaks the format."""


class UsageError(Exception):
    """The check cannot be made as asked."""


# Reading bytes from someone who is not trusted


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def printable(text: object) -> str:
    """The text with control and direction characters spelled out, so it is safe on a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def path_parts(name: str) -> list[str]:
    parts = name.split("/")
    if len(name) > 1024 or len(parts) > MAX_DEPTH:
        raise Damage(f"the path {name[:80]}... is too long or too deep")
    if {"", ".", ".."} & set(parts) or re.search(r"[\\:\x00-\x1f\x7f\ud800-\udfff]", name):
        raise Damage(f"the path {name} escapes the study or has a forbidden character")
    return parts


def open_plain(folder: Path, name: str) -> BinaryIO:
    """Opens a regular file below `folder`. Links, pipes and devices are refused unopened."""
    path = folder
    try:
        for part in path_parts(name):
            path = path / part
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                raise Damage("is a link, or lies behind one; a study holds plain files only")
        if not stat.S_ISREG(mode):
            raise Damage("is not a plain file")
        return path.open("rb")
    except FileNotFoundError:
        raise Damage("is missing") from None
    except (OSError, UnicodeError) as error:
        raise Damage(f"cannot be read ({getattr(error, 'strerror', error)})") from None


def read_plain(folder: Path, name: str, limit: int = MAX_TEXT) -> bytes:
    with open_plain(folder, name) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise Damage(f"is larger than the limit of {limit >> 20} MiB")
        return file.read()


def file_sha256(folder: Path, name: str) -> str:
    digest = hashlib.sha256()
    with open_plain(folder, name) as file:
        while block := file.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


def _unique_keys(pairs: list[tuple[str, Any]]) -> Entry:
    members: Entry = {}
    for key, value in pairs:
        if key in members:
            raise Damage(f'has the duplicate key "{key[:80]}"')
        members[key] = value
    return members


def _number(text: str) -> float:
    if len(text) > 32 or not abs(float(text)) < float("inf"):
        raise Damage(f"holds {text[:32]}, which is not a number that JSON allows")
    return int(text) if text.lstrip("-").isdigit() else float(text)


def parse_object(data: bytes) -> Entry:
    """A JSON object that every parser would read alike."""
    too_deep = Damage(f"is nested more than {MAX_DEPTH} deep")
    try:
        value = json.loads(
            data.decode(),
            object_pairs_hook=_unique_keys,
            parse_int=_number,
            parse_float=_number,
            parse_constant=_number,
        )
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise Damage("is not valid JSON in UTF-8") from None
    if not isinstance(value, dict):
        raise Damage("is not a JSON object")
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        members = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for group in members for item in group if isinstance(item, (dict, list))]
    if level:
        raise too_deep
    return value


# 1. The chain

HASH = re.compile(r"[0-9a-f]{64}")
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?Z", re.ASCII)
MANIFEST_PATH = re.compile(r"entries/[A-Za-z0-9_-][A-Za-z0-9._-]*/MANIFEST\.sha256")
EVERY_ENTRY = {
    "seq": int,
    "time": TIME,
    "event": str,
    "prev": HASH,
    "manifest": MANIFEST_PATH,
    "manifest_sha256": HASH,
}
PLAN = {
    "stages": {str: str},
    "panel": str,
    "analyses": {str: str},
    "cohorts": {str: {"role": str, "evaluation": str, "exposed": bool}},
}
STAGE = {"stage": str, "key": str}
COHORT_STAGE = {**STAGE, "cohort": str}
EVENTS: dict[str, dict[str, Any]] = {
    "register": {"format": int, "ledger_id": re.compile(r"[0-9A-Za-z-]{16,64}"), "plan": PLAN},
    "amend": {"reason": str, "plan": PLAN},
    "split": STAGE,
    "develop": STAGE,
    "refit": STAGE,
    "seal": {**COHORT_STAGE, "role": str, "references": [str], "outcomes": [str], "overlap": int},
    "forecast": STAGE,
    "unlock": {"cohort": str, "seal": int},
    "open": {**COHORT_STAGE, "exposure": str},
    "evaluate": COHORT_STAGE,
    "synthesise": STAGE,
    "report": {},
    "sign": {},
    "timestamp": {},
    "receipt": {"cohort": str, "seal": int, "covers": int},
}
# The fields that may be left out: those of both formats, then those that format 2 adds.
OPTIONAL = {"labels": {str: str}, "cohort": str, "cohorts": [str]}
OPTIONAL_2 = {
    "selected": (str, type(None)),
    "models": {str: str},
    "predictions": {str: HASH},
    "portions": [int],
    "exposure": str,
    "targets": str,
    "exposure_models": [str],
    "exposure_tries": int,
    "exposure_comparisons": int,
    "forfeit": str,
    "forfeit_models": [str],
    "model_labels": {str: str},
    "hypothesis_labels": {str: str},
    "primary": str,
}
HYPOTHESIS = {
    "name": str,
    "key": str,
    "cohort": str,
    "model": (str, type(None)),
    "versus": (str, type(None)),
}


def fits(value: Any, shape: Any) -> bool:
    """A shape is a type, (types), a pattern, [shape], {str: shape} or {key: shape, ...}."""
    if isinstance(shape, tuple):
        return type(value) in shape
    if isinstance(shape, re.Pattern):
        return isinstance(value, str) and bool(shape.fullmatch(value))
    if isinstance(shape, list):
        return isinstance(value, list) and all(fits(item, shape[0]) for item in value)
    if not isinstance(shape, dict):
        return type(value) is shape
    if not isinstance(value, dict):
        return False
    if str in shape:
        return all(fits(item, shape[str]) for item in value.values())
    return all(fits(value.get(key), inner) for key, inner in shape.items())


def parse_entry(line: bytes, version: int | None = None) -> Entry:
    """`version` is the study's format, unless this is the first line, which declares it."""
    if len(line) > MAX_LINE:
        raise Damage(f"is longer than the limit of {MAX_LINE >> 20} MiB")
    if line.endswith(b"\r"):
        raise Damage("ends in CR LF: newlines were converted; copy the study again, unconverted")
    entry = parse_object(line)
    declared = entry.get("format", version or FORMAT)
    if declared not in FORMATS:
        raise Damage(f"has format {declared!r:.20}; this verifier knows formats 1 and 2")
    if version and declared != version:
        raise Damage(f"has format {declared}, in a study of format {version}")
    if re.search(rb"\s", re.sub(rb'"[^"\\]*(?:\\.[^"\\]*)*"', b"", line)):
        raise Damage("has white space outside its strings, which RFC 8785 forbids")
    event = entry.get("event")
    if not isinstance(event, str) or event not in EVENTS:
        raise Damage(f"has the unknown event {event!r:.40}")
    optional = OPTIONAL if declared == 1 else {**OPTIONAL, **OPTIONAL_2}
    present = {key: shape for key, shape in optional.items() if key in entry}
    for key, shape in {**EVERY_ENTRY, **EVENTS[event], **present}.items():
        if not fits(entry.get(key), shape):
            raise Damage(f'lacks a valid "{key}"')
    plan = entry["plan"] if "plan" in EVENTS[event] else {}
    named = [plan.get("cohorts"), plan.get("analyses")]
    named += [entry.get(key) for key in (*optional, "outcomes")]
    if declared != 1:
        named += [entry.get("references"), *_models_and_hypotheses(plan)]
    if any(isinstance(names, (dict, list)) and len(names) > MAX_NAMES for names in named):
        raise Damage(f"names more than {MAX_NAMES} cohorts, analyses, models or the like")
    return entry


def _models_and_hypotheses(plan: Entry) -> list[Any]:
    """The lists of names that format 2 adds to a plan. Damage unless they are well formed."""
    models, hypotheses = plan.get("models", {}), plan.get("hypotheses", [])
    if not fits(models, {str: {str: str}}) or not fits(hypotheses, [HYPOTHESIS]):
        raise Damage('lacks a valid "plan"')
    if len({one["name"] for one in hypotheses}) < len(hypotheses):
        raise Damage("has two hypotheses of one name")
    if any(one["cohort"] not in plan["cohorts"] for one in hypotheses):
        raise Damage("has a hypothesis about a cohort that is not in its plan")
    return [models, *models.values(), hypotheses]


def format_of(entries: Sequence[Entry]) -> int:
    """The format that a study was registered in, and keeps."""
    return entries[0].get("format", FORMAT) if entries else FORMAT


@dataclass
class Chain:
    entries: list[Entry] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    torn: bytes = b""
    """What follows the last newline."""


def parse_chain(data: bytes) -> Chain:
    """Reads as far as the first line that is not an entry, and names every broken link."""
    *lines, torn = data.split(b"\n")
    chain = Chain(torn=torn)
    expected = {"seq": 0, "prev": NO_HASH}
    for number, line in enumerate(lines, 1):
        where = f"{LEDGER} line {number}"
        try:
            entry = parse_entry(line, format_of(chain.entries) if chain.entries else None)
        except Damage as damage:
            chain.failures.append(f"{where} {damage}")
            break
        if entry["seq"] != expected["seq"]:
            chain.failures.append(f"{where} has seq {entry['seq']}, not {expected['seq']}")
        if entry["prev"] != expected["prev"]:
            chain.failures.append(f"{where} does not follow from the line before: prev differs")
        if (entry["event"] == "register") != (number == 1):
            chain.failures.append(f"{where}: the first entry, and no other, must be a register")
        if not entry["manifest"].startswith(f"entries/{entry['seq']:04d}-"):
            chain.failures.append(f"{where} names the folder of another entry")
        chain.entries.append(entry)
        chain.hashes.append(sha256(line))
        expected = {"seq": entry["seq"] + 1, "prev": chain.hashes[-1]}
    return chain


# 2. The files

LITTER = re.compile(  # what macOS, Windows and KDE leave in a folder that was opened or copied
    r"\.DS_Store|\._.*|\.localized|Icon\r|desktop\.ini|(eh)?thumbs(_vista)?\.db(:encryptable)?"
    r"|.+:Zone\.Identifier|\.directory",
    re.IGNORECASE | re.ASCII | re.DOTALL,
)


def is_litter(path: Path) -> bool:
    """Whether a file manager left this file, by its name alone. No link or folder is litter."""
    return bool(LITTER.fullmatch(path.name)) and not path.is_symlink() and path.is_file()


def folder_name(entry: Entry) -> str:
    return entry["manifest"].rpartition("/")[0]


def parse_manifest(data: bytes, folder: str) -> dict[str, str]:
    """Digests by name within `folder`, from the lines that sha256sum writes."""
    *lines, rest = data.split(b"\n")
    if rest or not lines:
        raise Damage("is empty or lacks its last newline")
    digests: dict[str, str] = {}
    taken = {MANIFEST.casefold()}
    for number, line in enumerate(lines, 1):
        digest, _, path = line.decode(errors="surrogateescape").partition("  ")
        if not HASH.fullmatch(digest):
            raise Damage(f"line {number} is not a SHA-256, two spaces and a path")
        path_parts(path)
        if not path.startswith(f"{folder}/"):
            raise Damage(f"line {number} names {path}, which is outside the entry's folder")
        name = path[len(folder) + 1 :]
        folded = unicodedata.normalize("NFC", name).casefold()
        if folded in taken:
            raise Damage(f"line {number} names {path}, which clashes with another name")
        taken.add(folded)
        digests[name] = digest
    return digests


def read_manifest(study: Path, entry: Entry) -> dict[str, str]:
    data = read_plain(study, entry["manifest"])
    if sha256(data) != entry["manifest_sha256"]:
        raise Damage("was changed after it was sealed")
    return parse_manifest(data, folder_name(entry))


def list_files(folder: Path) -> list[str]:
    """Everything below `folder` but folders. Links are listed and not followed."""
    found, pending = [], [""]
    while pending:
        prefix = pending.pop()
        if prefix.count("/") > MAX_DEPTH:
            raise Damage(f"has folders nested more than {MAX_DEPTH} deep")
        with os.scandir(folder / prefix) as items:
            for item in items:
                if item.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{item.name}/")
                else:
                    found.append(prefix + item.name)
    return sorted(found)


def read_withheld(study: Path) -> set[str]:
    """The paths that an export says it left out. Only outcomes may be."""
    if not os.path.lexists(study / WITHHELD):
        return set()
    paths = read_plain(study, WITHHELD).decode(errors="replace").splitlines()
    return {path for path in paths if re.match(r"entries/[^/]+/outcomes/", path)}


def own_fields(entry: Entry) -> Entry:
    """What entry.json repeats, so that an edit to the last line shows without an outside head."""
    return {key: value for key, value in entry.items() if key not in ("prev", "manifest_sha256")}


def check_entry_files(
    study: Path,
    entry: Entry,
    digests: dict[str, str],
    withheld: Iterable[str] = (),
    litter: list[str] | None = None,
) -> Iterator[str]:
    """What is wrong with an entry's folder. Litter is not read, but is added to `litter`."""
    folder = folder_name(entry)
    try:
        present = set(list_files(study / folder)) - {MANIFEST}
        passed_over = {name for name in present - set(digests) if is_litter(study / folder / name)}
    except (Damage, OSError) as error:
        yield f"{folder} cannot be listed: {error}"
        return
    present -= passed_over
    if litter is not None:
        litter += sorted(f"{folder}/{name}" for name in passed_over)
    absent = {
        name: digest
        for name, digest in digests.items()
        if name not in present and f"{folder}/{name}" not in withheld
    }
    absent_by_digest = {digest: name for name, digest in absent.items()}
    for name in sorted(present):
        path = f"{folder}/{name}"
        try:
            digest = file_sha256(study, path) if name in digests or absent else ""
            if name in digests:
                if digest != digests[name]:
                    yield f"{path} was changed after it was sealed"
                elif name == ENTRY_COPY:
                    copy = parse_object(read_plain(study, path, MAX_LINE))
                    if len({json.dumps(e, sort_keys=True) for e in (copy, own_fields(entry))}) > 1:
                        yield f"{LEDGER} entry {entry['seq']} differs from its copy, {path}"
            elif old := absent_by_digest.pop(digest, None):
                del absent[old]
                yield f"{folder}/{old} was renamed to {name}"
            else:
                yield f"{path} was added after the entry was sealed"
        except Damage as damage:
            yield f"{path} {damage}"
    yield from (f"{folder}/{name} is missing" for name in absent)
    if ENTRY_COPY not in digests:
        yield f"{entry['manifest']} does not list {ENTRY_COPY}"


def _check_files(study: Path, entries: list[Entry], verdict: Verdict) -> list[dict[str, str]]:
    """Returns each entry's manifest, empty where it is damaged."""
    listed: set[str] = set()
    try:
        listed = read_withheld(study)
    except Damage as damage:
        verdict.failures.append(f"{WITHHELD} {damage}")
    manifests: list[dict[str, str]] = []
    folders: set[str] = set()
    litter: list[str] = []
    for entry in entries:
        folder = folder_name(entry)
        manifests.append({})
        if folder in folders:  # a repeated line, which the chain has reported
            continue
        folders.add(folder)
        try:
            manifests[-1] = digests = read_manifest(study, entry)
        except Damage as damage:
            verdict.failures.append(f"{entry['manifest']} {damage}")
            continue
        allowed = listed & {f"{folder}/{name}" for name in digests}
        verdict.withheld += sorted(path for path in allowed if not os.path.lexists(study / path))
        verdict.failures += check_entry_files(study, entry, digests, allowed, litter)
        if format_of(entries) != 1 and entry["event"] == "seal" and "predictions" in entry:
            sealed = [digest for name, digest in digests.items() if name.startswith(PREDICTIONS)]
            if sorted(sealed) != sorted(entry["predictions"].values()):
                verdict.failures.append(f"{folder} holds other predictions than its entry names")
        verdict.files += len(digests)
    verdict.files -= len(verdict.withheld)
    for path in sorted(study.glob("entries/*")):
        if is_litter(path):
            litter.append(f"entries/{path.name}")
        elif f"entries/{path.name}" not in folders:
            verdict.notes.append(
                f"entries/{path.name} belongs to no entry and was not checked: "
                "a run was interrupted, or the ledger was cut short"
            )
    if litter:
        more = f" and {len(litter) - 5} more" if litter[5:] else ""
        verdict.notes.append(
            f"left by a file manager, and passed over unread: {', '.join(litter[:5])}{more}"
        )
    return manifests


def _check_reports(
    study: Path, entries: list[Entry], manifests: list[dict[str, str]], verdict: Verdict
) -> None:
    reports = [at for at, entry in enumerate(entries) if entry["event"] == "report"]
    sealed = manifests[reports[-1]] if reports else {}
    for name in REPORTS:
        problems = verdict.failures
        if name == SUPPLEMENT and format_of(entries) == 1:  # which knows no such top-level file
            problems = verdict.notes if name in sealed else []
        try:
            if not os.path.lexists(study / name):
                if name in sealed:
                    folder = folder_name(entries[reports[-1]])
                    verdict.notes.append(f"{name} is absent; the sealed one is in {folder}")
            elif file_sha256(study, name) != sealed.get(name):
                problems.append(f"{name} is not a copy of the last sealed report")
        except Damage as damage:
            problems.append(f"{name} {damage}")
    if reports and any(changes_result(entry) for entry in entries[reports[-1] :]):
        verdict.notes.append("the report is out of date: later entries change a result")
    if reports and _prints_another_head(study, entries[reports[-1]]):
        verdict.notes.append(
            "the sealed report prints a head that is not in this ledger, so the chain was "
            "probably REBUILT after the report was made; run auditkit replay"
        )


def _prints_another_head(study: Path, report: Entry) -> bool:
    """Only a sign: a forger can mend the page, and an author's template may print any head."""
    try:
        page = read_plain(study, f"{folder_name(report)}/{REPORTS[0]}")
    except Damage:
        return False
    printed = re.findall(rb"--head ([0-9a-f]{64})", page)
    return bool(printed) and report["prev"].encode() not in printed


# 3. The order of entries, and the labels that follow from it

PROJECTION = "projection"
RETROSPECTIVE = "retrospective"
EXPLORATORY = "exploratory"
CROSS_VALIDATED = "cross-validated"
CONDITIONAL = "internal confirmation, conditional on panel selection"
DECLARED = f"{CONDITIONAL} (author-declared independent)"
CONFIRMATION = "internal confirmation"
BLINDED = "blinded validation"
LABELS = (  # weakest first
    PROJECTION,
    RETROSPECTIVE,
    EXPLORATORY,
    CROSS_VALIDATED,
    CONDITIONAL,
    DECLARED,
    CONFIRMATION,
    BLINDED,
)
PANEL_LABELS = {"development": CONFIRMATION, "all": CONFIRMATION, "author-declared": DECLARED}
UNSEEN = ("none", "replay")  # the values of `exposure` that cost no label
WITNESS_EVENTS = ("sign", "timestamp", "receipt")


def weakest(labels: Iterable[str]) -> str:
    return min(labels, key=LABELS.index)


def changes_result(entry: Entry) -> bool:
    return entry["event"] not in (*WITNESS_EVENTS, "report")


def _revisions(entries: list[Entry]) -> set[int]:
    """The places of amendments, and of stages done again. Other entries carry out the plan."""
    first: dict[str, int] = {}
    return {
        at
        for at, entry in enumerate(entries)
        if entry["event"] == "amend"
        or ("stage" in entry and first.setdefault(str(entry["stage"]), at) != at)
    }


def subject(entry: Entry) -> str:
    """The cohort that an entry is about, if any."""
    return entry.get("cohort") or str(entry.get("stage", "")).partition(":")[2]


def _identities(seal: Entry, version: int) -> list[str]:
    """What a seal's outcomes are known by. Files count, so a new name does not lock them again.

    The holdout shares its file with rows that are open anyway, so it goes by name alone.
    In format 2, cohorts that share a file and no patient are different `portions` of it.
    """
    files = [] if seal["cohort"] == "holdout" else seal["outcomes"]
    portions = (version != 1 and seal.get("portions")) or [0]
    return [f"cohort {seal['cohort']}", *(f"file {one} {at}" for one in files for at in portions)]


def _is_scored(plan: Entry, cohort: str) -> bool:
    role = plan["cohorts"].get(cohort, {}).get("role", "projection")
    return role != "projection" and (role != "development" or cohort == "holdout")


def _stated(hypothesis: Entry) -> tuple[Any, ...]:
    """All that makes a hypothesis the same one."""
    return tuple(hypothesis.get(key) for key in HYPOTHESIS)


def _is_confirmatory(seal: Entry, model: str) -> bool:
    return model in (seal.get("selected"), *seal["references"])


class History:
    """The state of a study after the entries added so far."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.format = FORMAT
        self.plans: list[Entry] = []  # by seq, the register or amend entry then in force
        self.done: dict[tuple[str, str], Entry] = {}  # by stage and key
        self.seals: dict[int, Entry] = {}
        self.unlocks: dict[int, Entry] = {}  # by seq of the seal
        self.opens: dict[int, Entry] = {}  # by seq of the seal
        self.locked_until: dict[str, int] = {}  # by identity, the last seq before first access
        self.admitted: set[str] = set()  # cohorts that the author has ever declared exposed
        self.names: dict[str, set[str]] = {}  # by identity, the cohorts sealed against it
        self.first_opens: dict[str, Entry] = {}  # by cohort, whichever seal they were for
        self.forfeits: dict[tuple[str, str | None], str] = {}  # by cohort and model, the reason
        self.developed: int | None = None  # the seq of the first cross-validation
        self.chosen_late: dict[str | None, str] = {}  # by key of the targets, the reason
        self.departures: dict[str, Entry] = {}  # unlocked cohorts, as they last left the plan
        for entry in entries:
            self.add(entry)

    @property
    def plan(self) -> Entry:
        return self.plans[-1]["plan"]

    def current(self, stage: str) -> Entry | None:
        return self.done.get((stage, self.plan["stages"].get(stage)))

    def add(self, entry: Entry) -> None:
        event = entry["event"]
        if not self.plans:
            self.format = format_of([entry])
        elif event == "amend":
            self._note_departures(entry["plan"])
        self.plans.append(entry if event in ("register", "amend") else self.plans[-1])
        if "stage" in EVENTS[event] and entry["stage"].partition(":")[0] == event:
            self.done[entry["stage"], entry["key"]] = entry
        if event in ("register", "amend"):
            cohorts = self.plan["cohorts"]
            self.admitted |= {name for name in cohorts if cohorts[name]["exposed"]}
        elif event == "seal":
            self.seals[entry["seq"]] = entry
            for identity in _identities(entry, self.format):
                self.names.setdefault(identity, set()).add(entry["cohort"])
        elif event in ("unlock", "receipt") and (seal := self.seals.get(entry["seal"])):
            # A custodian hands outcomes over before the author records the fact.
            last = entry["seq"] - 1
            last = max(0, min(last, entry["covers"])) if event == "receipt" else last
            for identity in _identities(seal, self.format):
                self.locked_until[identity] = min(last, self.locked_until.get(identity, last))
            if event == "unlock":
                self.unlocks.setdefault(entry["seal"], entry)
        elif event == "open" and (seal := self.current(f"seal:{entry['cohort']}")):
            self.opens.setdefault(seal["seq"], entry)
        if self.format != 1:
            self._note_admissions(entry)

    def _note_admissions(self, entry: Entry) -> None:
        """What an entry of format 2 admits to outlasts any amendment."""
        if entry["event"] == "open":
            self.first_opens.setdefault(entry["cohort"], entry)
            if "forfeit" in entry:
                for model in entry.get("forfeit_models") or [None]:
                    self.forfeits.setdefault((entry["cohort"], model), entry["forfeit"])
        elif entry["event"] == "develop":
            self.developed = self.developed or len(self.plans) - 1
            if entry.get("exposure", "none") not in UNSEEN:
                self.chosen_late.setdefault(entry.get("targets"), str(entry.get("exposure_reason")))

    def _note_departures(self, next_plan: Entry) -> None:
        for name in self.plan["cohorts"]:
            leaves = _is_scored(self.plan, name) and not _is_scored(next_plan, name)
            if leaves and f"cohort {name}" in self.locked_until:
                earned, reason = self.judge(name)
                self.departures[name] = {"label": earned, "reason": reason, "seq": len(self.plans)}

    def dropped(self) -> list[Entry]:
        """The cohorts that were unlocked or released, and that the plan no longer scores."""
        results = [entry for entry in self.done.values() if entry["event"] == "evaluate"]
        rows = []
        for name, left in self.departures.items():
            if not _is_scored(self.plan, name):
                own = [e["seq"] for e in results if e["cohort"] == name and e["seq"] < left["seq"]]
                rows.append({"cohort": name, **left, "evaluated": max(own, default=None)})
        return rows

    def last_locked(self, cohort: str) -> int:
        """The last seq at which the cohort's outcomes had never been unlocked or released."""
        seal = self.current(f"seal:{cohort}")
        now = len(self.plans) - 1
        identities = _identities(seal, self.format) if seal else [f"cohort {cohort}"]
        return min(self.locked_until.get(identity, now) for identity in identities)

    def state(self, cohort: str) -> str:
        if self.current(f"evaluate:{cohort}"):
            return "evaluated"
        seal = self.current(f"seal:{cohort}")
        return "planned" if not seal else "open" if seal["seq"] in self.unlocks else "sealed"

    def unsealed_external(self) -> list[str]:
        return [
            name
            for name, cohort in self.plan["cohorts"].items()
            if name not in ("holdout", "development")
            and cohort["role"] != "development"
            and not self.current(f"seal:{name}")
        ]

    def blind_seal(self, cohort: str) -> Entry | None:
        """The seal that was in force when the cohort's outcomes were last locked."""
        last, stage = self.last_locked(cohort), f"seal:{cohort}"
        seal = self.done.get((stage, self.plans[last]["plan"]["stages"].get(stage)))
        return seal if seal and seal["seq"] <= last else None

    def decisive_seal(self, cohort: str) -> Entry | None:
        """The seal that the cohort's label rests on, which the one in force may only repeat."""
        seal = self.current(f"seal:{cohort}")
        return self.blind_seal(cohort) if seal and not self.change(cohort) else seal

    def change(self, cohort: str, model: str | None = None, *, named: bool = False) -> str:
        """How a model's predictions differ from those sealed before the unlock; "" if they do not.

        Without `model` it is the selected one. A hypothesis has `named` what it compares, so it
        depends neither on the other references nor, given its `model`, on the selection.
        """
        stage, last = f"seal:{cohort}", self.last_locked(cohort)
        seal, before = self.current(stage), self.plans[last]["plan"]
        late = "the predictions were settled after these outcomes were unlocked"
        if cohort not in before["cohorts"]:
            return late
        same_key = before["stages"].get(stage) == self.plan["stages"].get(stage)
        if same_key and not (seal and seal["seq"] > last):
            return ""
        blind = self.blind_seal(cohort)
        if self.format == 1 or not blind or (seal and seal["outcomes"] != blind["outcomes"]):
            return late
        selected = (seal or blind).get("selected")
        name = selected if model is None else model
        if name == selected != blind.get("selected") and not (named and model):
            return "another candidate was selected after the unlock"
        planned = self.plan.get("models", {}).get(cohort, {})
        key, predictions = (blind.get(part, {}).get(name) for part in ("models", "predictions"))
        if not (key and predictions) or key != planned.get(name):
            return "the model was added or changed after the unlock"
        if seal and seal.get("predictions", {}).get(name) != predictions:
            return late
        kept = seal["references"] if seal else planned
        if name == selected and not named and not set(blind["references"]) <= set(kept):
            return "a reference that it had to beat was dropped after the unlock"
        return ""

    def judge(
        self,
        cohort: str,
        analysis: str | None = None,
        model: str | None = None,
        *,
        named: bool = False,
    ) -> tuple[str, str]:
        """The label and its reason. Before the unlock, the best that can still be earned.

        Without `model` it is the selected one. `named` says that a hypothesis named it in advance.
        """
        now = self.plan["cohorts"].get(cohort)
        if now is None:
            return PROJECTION, "the plan has no such cohort"
        if cohort == "development" or (now["role"] == "development" and cohort != "holdout"):
            if now["exposed"]:
                return EXPLORATORY, "the author declared that the outcomes had been seen"
            develop = self.current("develop")
            if develop and self.format != 1 and "forfeit" in develop:
                return EXPLORATORY, f"the label was forfeited: {develop['forfeit']}"
            if develop and self.chosen_late and develop.get("targets") in self.chosen_late:
                why = self.chosen_late[develop.get("targets")]
                return EXPLORATORY, f"the outcomes had been scored before, and {why}"
            if develop and self.format != 1 and model in develop.get("exposure_models", ()):
                return EXPLORATORY, "the model was added after an earlier cross-validation"
            return CROSS_VALIDATED, "out-of-fold predictions"
        seal = self.current(f"seal:{cohort}")
        if "projection" in (now["role"], seal and seal["role"]):
            return PROJECTION, "no measured outcomes"
        before = self.plans[self.last_locked(cohort)]["plan"]
        named = named or (model is not None and self._names_in_advance(cohort, model))
        if change := self.change(cohort, model, named=named):
            return RETROSPECTIVE, change
        if model in self.first_opens.get(cohort, {}).get("exposure_models", ()):
            return RETROSPECTIVE, "the model was added after another study unlocked these outcomes"
        then = before["cohorts"][cohort]
        if then["evaluation"] != now["evaluation"]:
            return RETROSPECTIVE, "the metric or the resampling changed after the unlock"
        if analysis is not None and (
            analysis not in before["analyses"]
            or before["analyses"][analysis] != self.plan["analyses"].get(analysis)
        ):
            return RETROSPECTIVE, "the analysis was added or changed after the unlock"
        # These are one seal, unless the cohort was sealed again with this model unchanged.
        seals = [one for one in (seal, self.blind_seal(cohort)) if one]
        if seen := self._seen(cohort, model, seals):
            return EXPLORATORY, seen
        if model is not None and not all(
            _is_confirmatory(one, model) or (named and model in one.get("models", ()))
            for one in seals
        ):
            return EXPLORATORY, "the model is neither the selected candidate nor a reference"
        roles = {now["role"], then["role"], *(one["role"] for one in seals)}
        if cohort == "holdout" and "exploratory" not in roles:
            panels = (PANEL_LABELS.get(plan["panel"], CONDITIONAL) for plan in (before, self.plan))
            return weakest(panels), "held out from the development cohort"
        if roles != {"validation"}:
            return EXPLORATORY, "a plan gave it that role"
        if any(one["overlap"] for one in seals):
            return EXPLORATORY, "some of its samples overlap an earlier cohort"
        if not all(one["outcomes"] for one in seals):
            return EXPLORATORY, "the seal does not name the outcome files"
        return BLINDED, "predictions, metric and analyses sealed before the unlock"

    def _seen(self, cohort: str, model: str | None, seals: list[Entry]) -> str:
        """Why the outcomes were no secret from this model; "" if they were."""
        keys = (key for seal in seals for key in _identities(seal, self.format))
        kin = {name for key in keys for name in self.names[key]}
        if self.admitted & {cohort, *kin.difference(self.plan["cohorts"])}:  # or a former name
            return "the author declared that the outcomes had been seen"
        for opened in (self.first_opens.get(cohort), *(self.opens.get(s["seq"]) for s in seals)):
            if opened and opened["exposure"] not in UNSEEN:
                return f"the outcomes had been seen: {opened.get('exposure_reason')}"
        if self.forfeits:
            name = seals[0].get("selected") if seals and model is None else model
            for key in ((cohort, None), (cohort, name)):
                if key in self.forfeits:
                    return f"the label was forfeited at the unlock: {self.forfeits[key]}"
        return ""

    def model_labels(self, cohort: str) -> dict[str, str]:
        """The label of each model in the cohort's seal. Format 1 does not list them."""
        seal = self.current(f"seal:{cohort}") if self.format != 1 else None
        return {name: self.judge(cohort, model=name)[0] for name in (seal or {}).get("models", ())}

    def _hypotheses_of(self, plan: Entry) -> list[Entry]:
        return plan.get("hypotheses", []) if self.format != 1 else []

    def _last_unseen(self, cohort: str) -> int:
        """The last seq at which no result on the cohort could be known."""
        if cohort == "development" and self.developed:
            return self.developed - 1
        return self.last_locked(cohort)

    def _in_advance(self, cohort: str) -> list[Entry]:
        """The hypotheses about a cohort that stand as they did before its results were known."""
        then = set(map(_stated, self._hypotheses_of(self.plans[self._last_unseen(cohort)]["plan"])))
        now = self._hypotheses_of(self.plan)
        return [one for one in now if one["cohort"] == cohort and _stated(one) in then]

    def _names_in_advance(self, cohort: str, model: str) -> bool:
        return any(one.get("model") == model for one in self._in_advance(cohort))

    def judge_hypothesis(self, hypothesis: Entry) -> tuple[str, str]:
        """The label of a hypothesis of the plan in force, and its reason."""
        cohort, versus = hypothesis["cohort"], hypothesis.get("versus")
        models = [hypothesis.get("model")] if versus is None else [hypothesis.get("model"), versus]
        found = [self.judge(cohort, model=model, named=True) for model in models]
        if hypothesis not in self._in_advance(cohort):
            found.insert(0, (RETROSPECTIVE, "it was stated after its results could be known"))
        if cohort == "development":
            then = self.plans[self._last_unseen(cohort)]["plan"]
            old, new = (plan.get("models", {}).get(cohort, {}) for plan in (then, self.plan))
            if any(old.get(model) != new.get(model) if model else old != new for model in models):
                found.append((RETROSPECTIVE, "its models changed after cross-validation"))
        claims = (self.current(f"evaluate:{cohort}") or {}).get("hypothesis_labels", {})
        if (claim := claims.get(hypothesis["name"])) in LABELS:
            found.append((claim, "its evaluation says so, as after earlier attempts"))
        return min(found, key=lambda judged: LABELS.index(judged[0]))

    def hypotheses(self) -> list[Entry]:
        """Those of the plan in order, then any dropped or changed once its result could be known.

        The primary one is the first of the plan that was in force when a result of any of that
        plan's hypotheses could first be known.
        """
        now = {one["name"]: one for one in self._hypotheses_of(self.plan)}
        at_stake = {_stated(one): one for one in now.values()}
        sealed: dict[tuple[Any, ...], int] = {}
        primary = None
        spans = {id(entry): (entry, seq) for seq, entry in enumerate(self.plans)}
        for entry, end in spans.values():
            listed = self._hypotheses_of(entry["plan"])
            for one in listed:
                sealed.setdefault(_stated(one), entry.get("seq", end))
                if self._last_unseen(one["cohort"]) <= end:
                    at_stake.setdefault(_stated(one), one)
                    primary = primary or _stated(listed[0])
        rows = []
        for stated, one in at_stake.items():
            row = {key: one.get(key) for key in HYPOTHESIS}
            row.update(sealed=sealed[stated], primary=stated == primary, label=None, reason=None)
            if one["name"] not in now:
                row["state"] = "dropped"
            elif stated != _stated(now[one["name"]]):
                row["state"] = "changed"
            else:
                row["state"] = "in force"
                row["label"], row["reason"] = self.judge_hypothesis(one)
            rows.append(row)
        return rows

    def objections(self, entry: Entry) -> Iterator[str]:
        """The rules that `entry` would break as the next entry."""
        event = entry["event"]
        if event == "amend" and not entry["reason"].strip():
            yield "gives no reason"
        if event in ("unlock", "receipt"):
            yield from self._unlock_objections(entry)
        if "stage" in EVENTS[event]:
            yield from self._stage_objections(entry)
        elif "stage" in entry:
            yield "cannot be a stage of the plan"
        for what, claim, earned in self._claims(entry) if self.plans else ():
            if claim not in LABELS or LABELS.index(claim) > LABELS.index(earned):
                yield f'claims "{claim}" for {what}, but the ledger supports "{earned}"'
        if self.plans and self.format != 1 and "primary" in entry:
            primary = [one for one in self.hypotheses() if one["primary"] and one["label"]]
            if [entry["primary"]] != [one["name"] for one in primary]:
                yield f"calls {entry['primary']} the primary hypothesis, which it is not"

    def _claims(self, entry: Entry) -> Iterator[tuple[str, str, str]]:
        """For each label in an entry: what it is for, the label, and the one that is earned."""
        for analysis, claim in entry.get("labels", {}).items():
            yield analysis, claim, self._earned(entry, analysis)
        if self.format == 1:
            return
        for model, claim in entry.get("model_labels", {}).items():
            yield f"the model {model}", claim, self.judge(subject(entry), model=model)[0]
        planned = {one["name"]: one for one in self._hypotheses_of(self.plan)}
        for name, claim in entry.get("hypothesis_labels", {}).items():
            earned = self.judge_hypothesis(planned[name])[0] if name in planned else PROJECTION
            yield f"the hypothesis {name}", claim, earned

    def _earned(self, entry: Entry, analysis: str) -> str:
        if cohort := subject(entry):
            return self.judge(cohort, analysis)[0]
        if entry.get("cohorts"):
            return weakest(self.judge(name, analysis)[0] for name in entry["cohorts"])
        evaluated = [name for name in self.plan["cohorts"] if self.state(name) == "evaluated"]
        labels = (self.judge(name, analysis)[0] for name in ("development", *evaluated))
        return max(labels, key=LABELS.index)

    def _unlock_objections(self, entry: Entry) -> Iterator[str]:
        seal = self.current(f"seal:{entry['cohort']}")
        if not seal or seal["seq"] != entry["seal"]:
            yield "does not follow the cohort's seal in force"
        elif seal["role"] == "projection":
            yield "unlocks a projection, which has no outcomes"
        elif seal["seq"] in self.unlocks:
            yield "unlocks a seal that was unlocked before"
        elif entry["event"] == "receipt" and not seal["seq"] <= entry["covers"] < entry["seq"]:
            yield "is for a checkpoint that does not cover the seal"
        if entry["cohort"] != "holdout" and (waiting := self.unsealed_external()):
            yield f"comes before the seal of {', '.join(waiting)}"

    def _stage_objections(self, entry: Entry) -> Iterator[str]:
        event, stage, stages = entry["event"], entry["stage"], self.plan["stages"]
        kind, _, cohort = stage.partition(":")
        if kind != event or (
            (cohort or "cohort" in EVENTS[event]) and cohort != entry.get("cohort", cohort)
        ):
            yield f"is filed under another stage, {stage}"
            return
        if stages.get(stage) != entry["key"]:
            yield "is not a stage of the plan in force"
        elif self.current(stage):
            yield "repeats a stage without an amendment"
        if event == "seal" and self.format != 1:
            models, planned = entry.get("models", {}), self.plan.get("models", {}).get(cohort, {})
            if not models.items() <= planned.items():
                yield "holds a model that is not the plan's"
            if models.keys() != entry.get("predictions", {}).keys():
                yield "does not name one file of predictions for each model"
        planned_first = {
            "develop": ["split"],
            "refit": ["develop", "evaluate:holdout"],
            "evaluate": ["develop"] if cohort == "development" else [],
            "seal": ["split", "develop"] if cohort == "holdout" else ["refit"],
        }.get(event, [])
        if event == "seal" and entry.get("imported"):
            planned_first = []
        needed = [name for name in planned_first if name in stages]
        seal = self.current(f"seal:{cohort}")
        if event in ("forecast", "open", "evaluate") and cohort != "development":
            needed.append(f"seal:{cohort}")
        if seal and (event == "open" or (event == "evaluate" and seal["role"] != "projection")):
            if seal["seq"] not in self.unlocks:
                yield "comes before the cohort's unlock"
            elif event == "evaluate" and seal["seq"] not in self.opens:
                yield f"comes before open:{cohort}"
        yield from (f"comes before {name}" for name in needed if not self.current(name))


def current_entries(entries: Sequence[Entry]) -> list[Entry]:
    """The plan in force and the entry in force for each of its stages, in ledger order."""
    if not entries:
        return []
    history = History(entries)
    stages = filter(None, map(history.current, history.plan["stages"]))
    return sorted([history.plans[-1], *stages], key=lambda entry: entry["seq"])


def label(
    entries: Sequence[Entry], cohort: str, *, analysis: str | None = None, model: str | None = None
) -> str:
    """The evidence label that the order of `entries` gives to a result."""
    return History(entries).judge(cohort, analysis, model)[0]


def describe(entry: Entry) -> str:
    event = entry["event"]
    if event == "amend":
        return f"amend: {entry['reason'][:200]}"
    return f"{event} {subject(entry)}".strip()


def check_order(entries: list[Entry], verdict: Verdict) -> History:
    """Replays an unbroken chain under the rules of order, and derives the labels."""
    history = History()
    for entry in entries:
        name = f"entry {entry['seq']} ({describe(entry)})"
        verdict.failures += (f"{name} {objection}" for objection in history.objections(entry))
        if entry["seq"] and entry["time"][:19] < entries[entry["seq"] - 1]["time"][:19]:
            verdict.notes.append(f"{name} is dated before the entry that it follows")
        history.add(entry)
    for name, cohort in history.plan["cohorts"].items():
        if cohort["role"] == "development" and name not in ("development", "holdout"):
            continue
        earned, reason = history.judge(name)
        by_analysis = {key: history.judge(name, key)[0] for key in history.plan["analyses"]}
        lowered = {key: value for key, value in by_analysis.items() if value != earned}
        verdict.labels[name] = earned
        verdict.cohorts[name] = {
            "state": history.state(name),
            "reason": reason,
            "lowered": lowered,
            "models": history.model_labels(name),
        }
    verdict.hypotheses, verdict.dropped = history.hypotheses(), history.dropped()
    return history


# 4. Assurance

SIGN_NAMESPACE = "auditkit-checkpoint"
RECEIPT_NAMESPACE = "auditkit-receipt"
LEVELS = {  # what each rules out, and what it cannot prove
    "self-attested": (
        "edits, accidents and wrong order, as far as a head that you already hold",
        "that the author did not rebuild or shorten the whole chain, that the dates are true, "
        "or that the outcomes were not seen by other means",
    ),
    "signed": (
        "rewriting by anyone but the signer",
        "that the signer did not rebuild the chain, that the dates are true, "
        "or that the outcomes were not seen by other means",
    ),
    "timestamped": (
        "back-dating of the seals that the tokens cover",
        "that the outcomes were not seen before the seal, "
        "or that no other version of the study was stamped too",
    ),
    "custodian": (
        "looking first at the outcomes that the custodian held",
        "that the custodian did not collude, that the data are genuine, "
        "or that the outcomes could not be had elsewhere",
    ),
}
TRUST_OPTIONS = {"signed": "--signers", "timestamped": "--tsa-roots", "custodian": "--custodians"}


@dataclass
class Assurance:
    level: str = "self-attested"
    """The highest level that the auditor's keys confirm."""
    rules_out: str = LEVELS["self-attested"][0]
    cannot_prove: str = LEVELS["self-attested"][1]
    confirmed: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """Levels for which the study holds evidence, but no keys or roots were supplied."""
    evidence: list[str] = field(default_factory=list)


def checkpoint_text(ledger_id: str, seq: int, digest: str) -> bytes:
    """What an author signs. Its 1 is the version of this text, which both formats share."""
    return f"auditkit checkpoint 1\n{ledger_id}\n{seq}\n{digest}\n".encode()


def salted_digest(salt: str, table_sha256: str) -> str:
    return sha256(f"{salt}{table_sha256}".encode())


class OldToolError(UsageError):
    """An installed program lacks a command or an option."""


LACKS_FEATURE = re.compile(
    r"^(\S+: )*(usage:|(unknown|illegal|invalid|unrecognized) (option|command)"
    r"|unsupported operation|.*is an invalid command)",
    re.IGNORECASE | re.MULTILINE,
)
NEEDED_TOOLS = {"ssh-keygen": "OpenSSH 8.2 or later", "openssl": "OpenSSL 1.1 or later"}
PUBLIC_KEY = re.compile(rb"(?:^|\s)((?:ssh-|ecdsa-|sk-)\S+)\s+(AAAA\S*)")


def tool_remedy(name: str) -> str:
    return f"put {NEEDED_TOOLS[name]} first on the PATH"


def find_tool(name: str) -> str:
    program = shutil.which(name)
    # A relative result is a file in the working folder, which may be the study.
    if not program or not Path(program).is_absolute():
        raise UsageError(f"{name} is needed for this: install it and put it on the PATH")
    return program


def run_tool(command: Sequence[str], files: dict[str, bytes], stdin: bytes = b"") -> bytes:
    """The output of an installed program, run in an empty folder with `files`."""
    program = find_tool(command[0])
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        try:
            done = subprocess.run(
                [program, *command[1:]], input=stdin, cwd=folder, capture_output=True
            )
        except OSError as error:
            raise UsageError(f"{program} cannot be run: {error.strerror}") from None
    if not done.returncode:
        return done.stdout
    said = done.stderr.decode(errors="replace").strip() or "no reason given"
    remedy = tool_remedy(command[0])
    if LACKS_FEATURE.search(said):
        raise OldToolError(f"{program} is too old for this ({said.splitlines()[0][:80]}): {remedy}")
    if done.returncode < 0 or done.returncode in (126, 127):  # it crashed, or never started
        raise UsageError(f"{program} does not work ({said.splitlines()[0][:200]}): {remedy}")
    raise Damage(f"{command[0]} said: {said.splitlines()[-1][:200]}")


def as_utf8(data: bytes) -> bytes:
    """A text file without the byte-order mark, or the UTF-16, that Windows may have given it."""
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return data.decode(encoding, errors="replace").encode()


def _is_whole_key(kind: bytes, encoded: bytes) -> bool:
    """An SSH key is a run of fields, each after its length, of which the first names its kind."""
    try:
        rest = base64.b64decode(encoded, validate=True)
    except ValueError:
        return False
    fields = []
    while len(rest) >= (end := 4 + int.from_bytes(rest[:4], "big")):
        fields.append(rest[4:end])
        rest = rest[end:]
    return not rest and len(fields) > 1 and fields[0] == kind


def allowed_signers(trusted: bytes) -> list[bytes]:
    """The lines of an allowed-signers file, from one or from a list of public keys."""
    lines = []
    for number, line in enumerate(map(bytes.strip, as_utf8(trusted).splitlines()), 1):
        if not line or line.startswith(b"#"):
            continue
        key = PUBLIC_KEY.search(line)
        if not key or not _is_whole_key(*key.groups()):
            raise UsageError(f"line {number} is not a public SSH key, as a .pub file holds it")
        lines.append(line if key.start() else b"key " + line)
    if not lines:
        raise UsageError("it holds no public SSH key")
    return lines


def root_certificates(trusted: bytes) -> bytes:
    """Certificates in PEM, from a file in PEM or DER."""
    if trusted[:2] in (b"\x30\x81", b"\x30\x82"):
        body = base64.encodebytes(trusted)
        trusted = b"-----BEGIN CERTIFICATE-----\n%s-----END CERTIFICATE-----\n" % body
    roots = as_utf8(trusted).replace(b"\xef\xbb\xbf", b"")  # joined files have several marks
    try:
        run_tool(["openssl", "x509", "-in", "roots", "-noout"], {"roots": roots})
        run_tool(["openssl", "crl2pkcs7", "-nocrl", "-certfile", "roots"], {"roots": roots})
    except Damage:
        raise UsageError("it is not a file of certificates, in PEM or DER") from None
    return roots


def ssh_signer(message: bytes, signature: bytes, namespace: str, trusted: bytes) -> str:
    """Who signed, out of an allowed-signers file or a list of public keys."""
    common, refusal = ["-f", "trusted", "-s", "signature"], "it is not a signature by a trusted key"
    # ssh-keygen stops at the first line that has the key, though a later one may be what allows it.
    for line in allowed_signers(trusted):
        files = {"signature": signature, "trusted": line + b"\n"}
        try:
            found = run_tool(["ssh-keygen", "-Y", "find-principals", *common], files)
        except Damage:
            continue
        for name in found.decode(errors="replace").splitlines():
            command = ["ssh-keygen", "-Y", "verify", *common, "-I", name, "-n", namespace]
            try:
                said = run_tool(command, files, message).decode(errors="replace")
                return f"{name} {said.split()[-1]}"
            except Damage as damage:
                refusal = str(damage)
    raise Damage(refusal)


def _seconds(time: str) -> float:
    try:
        return datetime.fromisoformat(f"{time[:19]}+00:00").timestamp()
    except ValueError:
        raise Damage(f"{time} is not a date") from None


def token_text(token: bytes) -> str:
    """The fields of an RFC 3161 token, as openssl prints them."""
    command = ["openssl", "ts", "-reply", "-in", "token", "-token_in", "-token_out", "-text"]
    return run_tool(command, {"token": token}).decode(errors="replace")


def token_time(token: bytes) -> str:
    """The time in an RFC 3161 token, genuine or not."""
    text = token_text(token)
    found = re.search(r"^Time stamp: (\w+ +\d+ [\d:]{8})\S* (\d{4}) GMT", text, re.MULTILINE)
    try:
        time = datetime.strptime(" ".join(found.groups() if found else ()), "%b %d %H:%M:%S %Y")
    except ValueError:
        raise Damage("the token holds no time") from None
    return f"{time.isoformat()}Z"


def check_token(token: bytes, digest: str, roots: bytes, *options: str) -> str:
    """The token's time. Damage unless an authority under `roots` stamped `digest`."""
    time, files = token_time(token), {"token": token, "roots": roots}
    command = ["openssl", "ts", "-verify", "-in", "token", "-token_in", "-CAfile", "roots"]
    command += ["-digest", digest, *options]
    try:  # certificates are judged as of the stamp, so a token outlives them
        run_tool([*command, "-attime", f"{_seconds(time):.0f}"], files)
    except OldToolError:  # LibreSSL, which macOS ships, can judge them only as of today
        try:
            run_tool(command, files)
        except Damage as damage:
            if re.search("has expired|not yet valid", str(damage)):
                raise OldToolError(
                    "a timestamp's certificate is not valid today, and this openssl cannot judge "
                    f"it as of the stamp: {tool_remedy('openssl')}"
                ) from None
            raise
    return time


RECEIPT = {
    "ledger_id": str,
    "cohort": str,
    "seal": int,
    "covers": int,
    "head": HASH,
    "commitment": HASH,
    "salt": HASH,
    "salted_sha256": HASH,
}


def check_receipt(receipt: Entry, chain: Chain, seal: Entry, table_sha256: str) -> None:
    """Damage unless the receipt is for this seal of this ledger, and for this table."""
    if not fits(receipt, RECEIPT):
        raise Damage("it is not a custodian's receipt")
    named = receipt["ledger_id"], receipt["cohort"], receipt["seal"]
    if (
        named != (chain.entries[0]["ledger_id"], seal["cohort"], seal["seq"])
        or not seal["seq"] <= receipt["covers"] < len(chain.hashes)
        or chain.hashes[receipt["covers"]] != receipt["head"]
    ):
        raise Damage("it was issued for another seal or another ledger")
    if seal["outcomes"] != [receipt["commitment"]]:
        raise Damage("the seal was not made against its commitment")
    if salted_digest(receipt["salt"], table_sha256) != receipt["salted_sha256"]:
        raise Damage("the outcome table is not the one that the custodian committed to")


@dataclass
class _Witnesses:
    """Each method checks one entry against trusted keys, and returns what it shows and covers."""

    study: Path
    chain: Chain
    manifests: list[dict[str, str]]
    history: History

    def read(self, entry: Entry, name: str) -> bytes:
        try:
            return read_plain(self.study, f"{folder_name(entry)}/{name}", MAX_LINE)
        except Damage as damage:
            raise Damage(f"{name} {damage}") from None

    def seals(self) -> dict[str, Entry]:
        found = {name: self.history.decisive_seal(name) for name in self.history.plan["cohorts"]}
        return {name: seal for name, seal in found.items() if seal}

    def settled(self, cohort: str, seal: Entry, covers: int) -> bool:
        """Whether the seal, and the plan under which it is opened, lie at or before `covers`."""
        last = self.history.last_locked(cohort)
        return max(seal["seq"], self.history.plans[last]["seq"]) <= covers <= last

    def signed(self, entry: Entry, trusted: bytes) -> tuple[str, set[str]]:
        entries, seq = self.chain.entries, entry["seq"] - 1
        message = checkpoint_text(entries[0]["ledger_id"], seq, entry["prev"])
        signer = ssh_signer(message, self.read(entry, "checkpoint.sig"), SIGN_NAMESPACE, trusted)
        whole = all(later["event"] in ("sign", "timestamp") for later in entries[seq + 1 :])
        said = f"{signer} signed entries 0 to {seq}" + ("" if whole else ", but not the later ones")
        return said, {"the whole ledger"} if whole else set()

    def timestamped(self, entry: Entry, trusted: bytes) -> tuple[str, set[str]]:
        time = check_token(self.read(entry, "token.der"), entry["prev"], trusted)
        covered = set()
        for cohort, seal in self.seals().items():
            unlock = self.history.unlocks.get(seal["seq"])
            in_time = not unlock or _seconds(time) <= _seconds(unlock["time"]) + CLOCK_SKEW
            if in_time and self.settled(cohort, seal, entry["seq"] - 1):
                covered.add(cohort)
        names = ", ".join(sorted(covered)) or "no cohort"
        return f"stamped {time}, after the seal and before the unlock of {names}", covered

    def custodian(self, entry: Entry, trusted: bytes) -> tuple[str, set[str]]:
        data, seal = self.read(entry, "receipt.json"), self.history.seals[entry["seal"]]
        signer = ssh_signer(data, self.read(entry, "receipt.sig"), RECEIPT_NAMESPACE, trusted)
        receipt, cohort = parse_object(data), entry["cohort"]
        table_sha256 = self.manifests[entry["seq"]].get("outcomes/outcomes.csv", "")
        check_receipt(receipt, self.chain, seal, table_sha256)
        if receipt["covers"] != entry["covers"]:
            raise Damage("the entry misstates the checkpoint of the release")
        counts = self.seals().get(cohort) is seal and self.settled(cohort, seal, entry["covers"])
        said = f"{signer} released {cohort} for seal {seal['seq']}"
        return (said, {cohort}) if counts else (f"{said}, which has been superseded", set())


def _check_assurance(witnesses: _Witnesses, trust: dict[str, bytes]) -> Assurance:
    assurance = Assurance()
    seals = witnesses.seals()
    validation = {
        name
        for name, cohort in witnesses.history.plan["cohorts"].items()
        if name != "holdout" and "validation" in (cohort["role"], seals.get(name, {}).get("role"))
    }
    measured = {name for name, seal in seals.items() if seal["role"] != "projection"}
    for level, event in zip(TRUST_OPTIONS, WITNESS_EVENTS):  # noqa: B905
        entries = [entry for entry in witnesses.chain.entries if entry["event"] == event]
        if level not in trust:
            assurance.unchecked += [level] if entries else []
            continue
        covered: set[str] = set()
        for entry in entries:
            try:
                said, covers = getattr(witnesses, level)(entry, trust[level])
                covered |= covers
            except Damage as damage:
                said = f"the {event} entry does not count: {damage}"
            assurance.evidence.append(f"entry {entry['seq']}: {said}")
        needed = validation or measured - {"holdout"} or measured or set(seals)
        if level != "signed" and (left := sorted((measured | needed) - covered)):
            assurance.evidence.append(f"no {event} covers {', '.join(left)}")
        if covered and (level == "signed" or needed <= covered):
            assurance.confirmed.append(level)
            assurance.level = level
            assurance.rules_out, assurance.cannot_prove = LEVELS[level]
    return assurance


# The verdict


@dataclass
class Verdict:
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    head: str | None = None
    checkpoint: Entry = field(default_factory=dict)
    files: int = 0
    withheld: list[str] = field(default_factory=list)
    timeline: list[Entry] = field(default_factory=list)
    known_head: int | None = None
    """The seq of the head that the auditor supplied."""
    later: list[Entry] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    cohorts: dict[str, Entry] = field(default_factory=dict)
    hypotheses: list[Entry] = field(default_factory=list)
    dropped: list[Entry] = field(default_factory=list)
    """The cohorts that left the plan after their unlock."""
    assurance: Assurance = field(default_factory=Assurance)

    @property
    def ok(self) -> bool:
        return not self.failures

    def as_json(self) -> str:
        return json.dumps({"ok": self.ok, **asdict(self)}, indent=2)

    def as_text(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        if self.ok:
            yield (
                f"Intact, at the level {self.assurance.level}: {len(self.timeline)} entries and "
                f"{self.files} files agree with the ledger and its rules of order."
            )
            unheaded = "No head of yours was compared (--head). " * (self.known_head is None)
            yield f"{unheaded}No number was recomputed (auditkit replay)."
        else:
            yield f"FAILED: {len(self.failures)} problem{'s' * (len(self.failures) > 1)}."
            yield from (f"  - {failure}" for failure in self.failures)
        yield from (f"Withheld: {path}" for path in self.withheld)
        yield from (f"Note: {note}." for note in self.notes)
        if not self.timeline:
            return
        yield from ("", f"Ledger  {self.checkpoint['ledger_id']}", f"Head    {self.head}")
        if self.known_head is not None:
            revising = sum(row["revises"] for row in self.later)
            yield (
                f"Your head is entry {self.known_head}. Later entries: {len(self.later)}, "
                f"of which {revising} amend the protocol or redo a stage."
            )
        yield from ("", "Timeline (by the author's clock)")
        for at, row in enumerate(self.timeline):
            flag = ""
            if self.known_head is not None and at > self.known_head:
                flag = "  <- later, CAN CHANGE A RESULT" if row["revises"] else "  <- later"
            yield f"  {row['seq']:>3}  {row['time'][:19]}Z  {row['summary']}{flag}"
        if not self.ok:
            yield from (f"Evidence: {line}" for line in self.assurance.evidence)
            return
        yield from self._label_lines()
        yield from ("", f"Assurance: {self.assurance.level}")
        yield from (f"  {line}" for line in self.assurance.evidence)
        for level in self.assurance.unchecked:
            yield f'  Evidence for "{level}" was not checked: supply {TRUST_OPTIONS[level]}.'
        yield f"  It rules out {self.assurance.rules_out}."
        yield f"  It cannot prove {self.assurance.cannot_prove}."

    def _label_lines(self) -> Iterator[str]:
        yield from ("", "Labels, derived from that order")
        for name, cohort in self.cohorts.items():
            if cohort["state"] == "evaluated":
                yield f"  {name}: {self.labels[name]} ({cohort['reason']})"
            else:
                yield f"  {name}: {cohort['state']}, no result yet; at best {self.labels[name]}"
            yield from (f"    analysis {key}: {low}" for key, low in cohort["lowered"].items())
            for model, own in cohort["models"].items():
                if own != self.labels[name]:
                    yield f"    model {model}: {own}"
        for one in self.dropped:
            results = f"; its results are in entry {one['evaluated']}" if one["evaluated"] else ""
            yield f"  {one['cohort']}: unlocked, then DROPPED by entry {one['seq']}{results}"
        if self.hypotheses:
            yield from ("", "Hypotheses")
        for one in self.hypotheses:
            rank = "primary" if one["primary"] else "secondary"
            said = f"{one['label']} ({one['reason']})"
            if not one["label"]:
                said = f"{one['state'].upper()} after its results could be known"
            elif self.cohorts.get(one["cohort"], {}).get("state") != "evaluated":
                said = f"no result yet; at best {one['label']}"
            where = f"on {one['cohort']}, sealed by entry {one['sealed']}"
            yield f"  {one['name']} ({rank}) {where}: {said}"


def read_trusted(level: str, path: str | Path) -> bytes:
    """The keys or roots for a level. One that cannot be read is no fault of the study."""
    try:
        data = Path(path).read_bytes()
        if level == "timestamped":
            return root_certificates(data)
        return b"\n".join(allowed_signers(data))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except UsageError as error:
        raise UsageError(f"{TRUST_OPTIONS[level]} {path} cannot be used: {error}") from None


def _read_trust(paths: Sequence[str | Path | None], require: Sequence[str]) -> dict[str, bytes]:
    given = zip(TRUST_OPTIONS, paths)  # noqa: B905
    trust = {level: read_trusted(level, path) for level, path in given if path}
    for level in require:
        if level not in LEVELS:
            raise UsageError(f"there is no level {level}; choose from {', '.join(LEVELS)}")
        if level in TRUST_OPTIONS and level not in trust:
            raise UsageError(f"the level {level} needs your own {TRUST_OPTIONS[level]} FILE")
    return trust


def verify(
    folder: str | Path,
    head: str | None = None,
    *,
    signers: str | Path | None = None,
    tsa_roots: str | Path | None = None,
    custodians: str | Path | None = None,
    require: Sequence[str] = (),
) -> Verdict:
    """Checks a study. Unless `require` names levels, each level with keys given is required."""
    study, verdict = Path(folder), Verdict()
    trust = _read_trust((signers, tsa_roots, custodians), require)
    if head is not None and not HASH.fullmatch(head := head.strip().lower()):
        raise UsageError("a head is a whole SHA-256: 64 hexadecimal digits")
    if not any(os.path.lexists(study / name) for name in (LEDGER, "entries")):
        raise UsageError(f"{study} is not a study: name the folder that holds {LEDGER}")
    try:
        chain = parse_chain(read_plain(study, LEDGER))
    except Damage as damage:
        return Verdict([f"{LEDGER} {damage}"])
    entries = chain.entries
    verdict.failures += chain.failures
    if chain.torn:
        verdict.failures.append(f"{LEDGER} ends in a torn line; resuming the study repairs it")
    if not entries:
        return Verdict(verdict.failures or [f"{LEDGER} is empty"])
    verdict.head = chain.hashes[-1]
    ledger_id = entries[0].get("ledger_id")
    verdict.checkpoint = {"ledger_id": ledger_id, "seq": entries[-1]["seq"], "hash": verdict.head}
    revising = _revisions(entries)
    verdict.timeline = [
        {
            **{key: entry.get(key) for key in ("seq", "time", "event", "cohort")},
            "summary": describe(entry),
            "hash": chain.hashes[at],
            "changes_result": changes_result(entry),
            "revises": at in revising,
        }
        for at, entry in enumerate(entries)
    ]
    if head in chain.hashes:
        verdict.known_head = chain.hashes.index(head)
        verdict.later = verdict.timeline[verdict.known_head + 1 :]
    elif head:
        verdict.failures.append(
            f"the head {head} is not in {LEDGER}: it was cut short, rebuilt or forked, "
            "or this is another study; try an earlier head, and run auditkit replay"
        )
    manifests = _check_files(study, entries, verdict)
    _check_reports(study, entries, manifests, verdict)
    if chain.failures:  # order has no meaning in a broken chain
        verdict.notes = ["the chain is broken, so order, labels and assurance were not checked"]
        return verdict
    history = check_order(entries, verdict)
    if verdict.ok:
        verdict.assurance = _check_assurance(_Witnesses(study, chain, manifests, history), trust)
        verdict.failures += (
            f'the level "{level}" is required, and the evidence in {LEDGER} does not reach it'
            for level in require or trust
            if level in TRUST_OPTIONS and level not in verdict.assurance.confirmed
        )
    return verdict


def print_any_letter() -> None:
    """A study's text must print even where the console's encoding lacks its letters."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def main(argv: Sequence[str] | None = None, prog: str = "auditkit verify") -> int:
    """Returns 0 if the study is intact, 1 if a check said no, and 2 for bad usage."""
    parser = argparse.ArgumentParser(
        prog=prog, description="Check a study's chain, files, order, labels and assurance level."
    )
    option = parser.add_argument
    option("folder", metavar="STUDY", help="the folder that holds ledger.jsonl")
    option("--head", metavar="HASH", help="a head, or an earlier checkpoint, that you already hold")
    option("--json", action="store_true", help="print the verdict as JSON")
    option("--signers", metavar="FILE", help="the author's SSH public key, or allowed signers")
    option("--tsa-roots", metavar="FILE", help="timestamp authorities' roots, in PEM or DER")
    option("--custodians", metavar="FILE", help="a custodian's SSH public key, or allowed signers")
    option(
        "--require",
        action="append",
        choices=list(LEVELS),
        default=[],
        help="fail below this level; may be repeated (default: each level that you give keys for)",
    )
    try:
        options = vars(parser.parse_args(argv))
        as_json = options.pop("json")
        verdict = verify(**options)
    except SystemExit as stop:
        return 2 if stop.code else 0
    except UsageError as error:
        print(f"Error: {printable(error)}.", file=sys.stderr)
        return 2
    print(verdict.as_json() if as_json else verdict.as_text(), flush=True)
    if not verdict.ok:
        more = f" (and {len(verdict.failures) - 1} more)" if verdict.failures[1:] else ""
        print(f"Error: {printable(verdict.failures[0])}{more}.", file=sys.stderr)
    return 0 if verdict.ok else 1


if __name__ == "__main__":
    print_any_letter()
    sys.exit(main(prog=Path(sys.argv[0]).name))
