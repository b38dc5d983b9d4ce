"""Checks an auditkit study: python -I verify.py STUDY [--head HASH] [--json]

One file, standard library only, Python 3.9 or later. It runs nothing from the study and contacts
nobody. Signatures and timestamps are checked by the auditor's own ssh-keygen and openssl, and
only when the auditor supplies keys or roots. The checks, in the order of this file:

1. Chain: each line of ledger.jsonl names the SHA-256 of the line before it.
2. Files: each entry's folder holds exactly the files of its manifest, unchanged.
3. Order: a seal precedes its unlock, and no entry claims a higher label than the order gives.
4. Assurance: what signatures, timestamps and receipts add, given the auditor's keys.
"""

from __future__ import annotations

import argparse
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

FORMAT = 1
LEDGER = "ledger.jsonl"
MANIFEST = "MANIFEST.sha256"
ENTRY_COPY = "entry.json"
WITHHELD = "withheld.txt"
REPORTS = ("report.html", "report.pdf")
NO_HASH = "0" * 64

MAX_LINE = 1 << 20
MAX_TEXT = 16 << 20  # the ledger, a manifest, the list of withheld files
MAX_DEPTH = 32
MAX_NAMES = 256  # cohorts or analyses in a plan, labels or outcome files in an entry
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


def fits(value: Any, shape: Any) -> bool:
    """A shape is a type, a pattern, [shape], {str: shape} for any keys, or {key: shape, ...}."""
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


def parse_entry(line: bytes) -> Entry:
    if len(line) > MAX_LINE:
        raise Damage(f"is longer than the limit of {MAX_LINE >> 20} MiB")
    if line.endswith(b"\r"):
        raise Damage("ends in CR LF: newlines were converted; copy the study again, unconverted")
    entry = parse_object(line)
    if entry.get("format", FORMAT) != FORMAT:
        raise Damage(f"has format {entry['format']!r:.20}; this verifier knows format {FORMAT}")
    if re.search(rb"\s", re.sub(rb'"[^"\\]*(?:\\.[^"\\]*)*"', b"", line)):
        raise Damage("has white space outside its strings, which RFC 8785 forbids")
    event = entry.get("event")
    if not isinstance(event, str) or event not in EVENTS:
        raise Damage(f"has the unknown event {event!r:.40}")
    optional = {"labels": {str: str}, "cohort": str, "cohorts": [str]}
    present = {key: shape for key, shape in optional.items() if key in entry}
    for key, shape in {**EVERY_ENTRY, **EVENTS[event], **present}.items():
        if not fits(entry.get(key), shape):
            raise Damage(f'lacks a valid "{key}"')
    plan = entry["plan"] if "plan" in EVENTS[event] else {}
    named = [plan.get("cohorts"), plan.get("analyses")]
    named += [entry.get(key) for key in ("labels", "cohorts", "outcomes")]
    if any(isinstance(names, (dict, list)) and len(names) > MAX_NAMES for names in named):
        raise Damage(f"names more than {MAX_NAMES} cohorts, analyses or outcome files")
    return entry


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
            entry = parse_entry(line)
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
    study: Path, entry: Entry, digests: dict[str, str], withheld: Iterable[str] = ()
) -> Iterator[str]:
    folder = folder_name(entry)
    try:
        present = set(list_files(study / folder)) - {MANIFEST}
    except (Damage, OSError) as error:
        yield f"{folder} cannot be listed: {error}"
        return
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
        verdict.failures += check_entry_files(study, entry, digests, allowed)
        verdict.files += len(digests)
    verdict.files -= len(verdict.withheld)
    for path in sorted(study.glob("entries/*")):
        if f"entries/{path.name}" not in folders:
            verdict.notes.append(
                f"entries/{path.name} belongs to no entry and was not checked: "
                "a run was interrupted, or the ledger was cut short"
            )
    return manifests


def _check_reports(
    study: Path, entries: list[Entry], manifests: list[dict[str, str]], verdict: Verdict
) -> None:
    reports = [at for at, entry in enumerate(entries) if entry["event"] == "report"]
    sealed = manifests[reports[-1]] if reports else {}
    for name in REPORTS:
        try:
            if not os.path.lexists(study / name):
                if name in sealed:
                    folder = folder_name(entries[reports[-1]])
                    verdict.notes.append(f"{name} is absent; the sealed one is in {folder}")
            elif file_sha256(study, name) != sealed.get(name):
                verdict.failures.append(f"{name} is not a copy of the last sealed report")
        except Damage as damage:
            verdict.failures.append(f"{name} {damage}")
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
WITNESS_EVENTS = ("sign", "timestamp", "receipt")


def weakest(labels: Iterable[str]) -> str:
    return min(labels, key=LABELS.index)


def changes_result(entry: Entry) -> bool:
    return entry["event"] not in (*WITNESS_EVENTS, "report")


def subject(entry: Entry) -> str:
    """The cohort that an entry is about, if any."""
    return entry.get("cohort") or str(entry.get("stage", "")).partition(":")[2]


def _identities(seal: Entry) -> list[str]:
    """What a seal's outcomes are known by. Files count, so a new name does not lock them again.

    The holdout shares its file with rows that are open anyway, so it goes by name alone.
    """
    files = [] if seal["cohort"] == "holdout" else seal["outcomes"]
    return [f"cohort {seal['cohort']}", *(f"file {digest}" for digest in files)]


class History:
    """The state of a study after the entries added so far."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.plans: list[Entry] = []  # by seq, the register or amend entry then in force
        self.done: dict[tuple[str, str], Entry] = {}  # by stage and key
        self.seals: dict[int, Entry] = {}
        self.unlocks: dict[int, Entry] = {}  # by seq of the seal
        self.opens: dict[int, Entry] = {}  # by seq of the seal
        self.locked_until: dict[str, int] = {}  # by identity, the last seq before first access
        self.admitted: set[str] = set()  # cohorts that the author has ever declared exposed
        self.names: dict[str, set[str]] = {}  # by identity, the cohorts sealed against it
        for entry in entries:
            self.add(entry)

    @property
    def plan(self) -> Entry:
        return self.plans[-1]["plan"]

    def current(self, stage: str) -> Entry | None:
        return self.done.get((stage, self.plan["stages"].get(stage)))

    def add(self, entry: Entry) -> None:
        event = entry["event"]
        self.plans.append(entry if event in ("register", "amend") else self.plans[-1])
        if "stage" in EVENTS[event] and entry["stage"].partition(":")[0] == event:
            self.done[entry["stage"], entry["key"]] = entry
        if event in ("register", "amend"):
            cohorts = self.plan["cohorts"]
            self.admitted |= {name for name in cohorts if cohorts[name]["exposed"]}
        elif event == "seal":
            self.seals[entry["seq"]] = entry
            for identity in _identities(entry):
                self.names.setdefault(identity, set()).add(entry["cohort"])
        elif event in ("unlock", "receipt") and (seal := self.seals.get(entry["seal"])):
            # A custodian hands outcomes over before the author records the fact.
            last = entry["seq"] - 1
            last = max(0, min(last, entry["covers"])) if event == "receipt" else last
            for identity in _identities(seal):
                self.locked_until[identity] = min(last, self.locked_until.get(identity, last))
            if event == "unlock":
                self.unlocks.setdefault(entry["seal"], entry)
        elif event == "open" and (seal := self.current(f"seal:{entry['cohort']}")):
            self.opens.setdefault(seal["seq"], entry)

    def last_locked(self, cohort: str) -> int:
        """The last seq at which the cohort's outcomes had never been unlocked or released."""
        seal = self.current(f"seal:{cohort}")
        now = len(self.plans) - 1
        identities = _identities(seal) if seal else [f"cohort {cohort}"]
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

    def judge(
        self, cohort: str, analysis: str | None = None, model: str | None = None
    ) -> tuple[str, str]:
        """The label and its reason. Before the unlock, the best that can still be earned."""
        now = self.plan["cohorts"].get(cohort)
        if now is None:
            return PROJECTION, "the plan has no such cohort"
        if cohort == "development" or (now["role"] == "development" and cohort != "holdout"):
            if now["exposed"]:
                return EXPLORATORY, "the author declared that the outcomes had been seen"
            return CROSS_VALIDATED, "out-of-fold predictions"
        stage = f"seal:{cohort}"
        seal = self.current(stage)
        if "projection" in (now["role"], seal and seal["role"]):
            return PROJECTION, "no measured outcomes"
        last = self.last_locked(cohort)
        before = self.plans[last]["plan"]
        then = before["cohorts"].get(cohort)
        resealed = before["stages"].get(stage) != self.plan["stages"].get(stage)
        if then is None or resealed or (seal and seal["seq"] > last):
            return RETROSPECTIVE, "the predictions were settled after these outcomes were unlocked"
        if then["evaluation"] != now["evaluation"]:
            return RETROSPECTIVE, "the metric or the resampling changed after the unlock"
        if analysis is not None and (
            analysis not in before["analyses"]
            or before["analyses"][analysis] != self.plan["analyses"].get(analysis)
        ):
            return RETROSPECTIVE, "the analysis was added or changed after the unlock"
        kin = {name for key in _identities(seal) for name in self.names[key]} if seal else set()
        if self.admitted & {cohort, *kin.difference(self.plan["cohorts"])}:  # or a former name
            return EXPLORATORY, "the author declared that the outcomes had been seen"
        opened = self.opens.get(seal["seq"]) if seal else None
        if opened and opened["exposure"] not in ("none", "replay"):
            return EXPLORATORY, f"the outcomes had been seen: {opened.get('exposure_reason')}"
        if seal and model is not None and model not in (seal.get("selected"), *seal["references"]):
            return EXPLORATORY, "the model is neither the selected candidate nor a reference"
        roles = {now["role"], then["role"], seal["role"] if seal else now["role"]}
        if cohort == "holdout" and "exploratory" not in roles:
            panels = (PANEL_LABELS.get(plan["panel"], CONDITIONAL) for plan in (before, self.plan))
            return weakest(panels), "held out from the development cohort"
        if roles != {"validation"}:
            return EXPLORATORY, "a plan gave it that role"
        if seal and seal["overlap"]:
            return EXPLORATORY, "some of its samples overlap an earlier cohort"
        if seal and not seal["outcomes"]:
            return EXPLORATORY, "the seal does not name the outcome files"
        return BLINDED, "predictions, metric and analyses sealed before the unlock"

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
        for analysis, claim in entry.get("labels", {}).items() if self.plans else ():
            earned = self._earned(entry, analysis)
            if claim not in LABELS or LABELS.index(claim) > LABELS.index(earned):
                yield f'claims "{claim}" for {analysis}, but the ledger supports "{earned}"'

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
        verdict.cohorts[name] = {"state": history.state(name), "reason": reason, "lowered": lowered}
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
    """What an author signs."""
    return f"auditkit checkpoint {FORMAT}\n{ledger_id}\n{seq}\n{digest}\n".encode()


def salted_digest(salt: str, table_sha256: str) -> str:
    return sha256(f"{salt}{table_sha256}".encode())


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
        done = subprocess.run([program, *command[1:]], input=stdin, cwd=folder, capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines() or ["no reason given"]
        raise Damage(f"{command[0]} said: {said[-1][:200]}")
    return done.stdout


def ssh_signer(message: bytes, signature: bytes, namespace: str, trusted: bytes) -> str:
    """Who signed, out of an allowed-signers file or a list of public keys."""
    bare_key = re.compile(rb"^(?=(?:ssh-|ecdsa-|sk-)\S+ AAAA)", re.MULTILINE)
    files = {"signature": signature, "trusted": bare_key.sub(b"key ", trusted) + b"\n"}
    common = ["-f", "trusted", "-s", "signature"]
    try:
        found = run_tool(["ssh-keygen", "-Y", "find-principals", *common], files)
    except Damage:
        raise Damage("it is not a signature by a trusted key") from None
    name = found.decode(errors="replace").partition("\n")[0].strip()
    command = ["ssh-keygen", "-Y", "verify", *common, "-I", name, "-n", namespace]
    fingerprint = run_tool(command, files, message).decode(errors="replace").split()[-1]
    return f"{name} {fingerprint}"


def _seconds(time: str) -> float:
    try:
        return datetime.fromisoformat(f"{time[:19]}+00:00").timestamp()
    except ValueError:
        raise Damage(f"{time} is not a date") from None


def token_time(token: bytes) -> str:
    """The time in an RFC 3161 token, genuine or not."""
    command = ["openssl", "ts", "-reply", "-in", "token", "-token_in", "-token_out", "-text"]
    text = run_tool(command, {"token": token}).decode(errors="replace")
    found = re.search(r"^Time stamp: (\w+ +\d+ [\d:]{8})\S* (\d{4}) GMT", text, re.MULTILINE)
    try:
        time = datetime.strptime(" ".join(found.groups() if found else ()), "%b %d %H:%M:%S %Y")
    except ValueError:
        raise Damage("the token holds no time") from None
    return f"{time.isoformat()}Z"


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
        found = {
            name: self.history.current(f"seal:{name}") for name in self.history.plan["cohorts"]
        }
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
        files = {"token": self.read(entry, "token.der"), "roots": trusted}
        time = token_time(files["token"])
        command = ["openssl", "ts", "-verify", "-in", "token", "-token_in", "-CAfile", "roots"]
        # Certificates are judged as of the stamp, so a token outlives them.
        run_tool([*command, "-digest", entry["prev"], "-attime", f"{_seconds(time):.0f}"], files)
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
            changing = sum(row["changes_result"] for row in self.later)
            yield (
                f"Your head is entry {self.known_head}. Later entries: {len(self.later)}, "
                f"of which {changing} can change a result."
            )
        yield from ("", "Timeline (by the author's clock)")
        for at, row in enumerate(self.timeline):
            flag = ""
            if self.known_head is not None and at > self.known_head:
                flag = "  <- later, CHANGES A RESULT" if row["changes_result"] else "  <- later"
            yield f"  {row['seq']:>3}  {row['time'][:19]}Z  {row['summary']}{flag}"
        if not self.ok:
            yield from (f"Evidence: {line}" for line in self.assurance.evidence)
            return
        yield from ("", "Labels, derived from that order")
        for name, cohort in self.cohorts.items():
            if cohort["state"] == "evaluated":
                yield f"  {name}: {self.labels[name]} ({cohort['reason']})"
            else:
                yield f"  {name}: {cohort['state']}, no result yet; at best {self.labels[name]}"
            yield from (f"    analysis {key}: {low}" for key, low in cohort["lowered"].items())
        yield from ("", f"Assurance: {self.assurance.level}")
        yield from (f"  {line}" for line in self.assurance.evidence)
        for level in self.assurance.unchecked:
            yield f'  Evidence for "{level}" was not checked: supply {TRUST_OPTIONS[level]}.'
        yield f"  It rules out {self.assurance.rules_out}."
        yield f"  It cannot prove {self.assurance.cannot_prove}."


def _read_trust(paths: Sequence[str | Path | None], require: Sequence[str]) -> dict[str, bytes]:
    try:
        given = zip(TRUST_OPTIONS, paths)  # noqa: B905
        trust = {level: Path(path).read_bytes() for level, path in given if path}
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be read: {error.strerror}") from None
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
    verdict.timeline = [
        {
            **{key: entry.get(key) for key in ("seq", "time", "event", "cohort")},
            "summary": describe(entry),
            "hash": chain.hashes[at],
            "changes_result": changes_result(entry),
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
    option("--tsa-roots", metavar="FILE", help="root certificates of timestamp authorities (PEM)")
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
