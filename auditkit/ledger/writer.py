"""Appends entries so that a kill, a full disk or a second run can never damage a study.

An entry is written and synced under `.work/`, renamed into `entries/`, and only then named in the
ledger, which is replaced whole. Its folder holds a copy of its fields, so a line that was lost
or torn is written again exactly as it was.
"""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import rfc8785
from filelock import FileLock, Timeout

from auditkit.atomic import DRAFT_PREFIX, move_into_place, written_whole
from auditkit.errors import InputError, RefusedError
from auditkit.ledger import verifier
from auditkit.ledger.verifier import ENTRY_COPY, LEDGER, MANIFEST, Chain, Damage, Entry

GIT_ATTRIBUTES = b"# Sealed files must keep their bytes: no newline conversion.\n* -text\n"


def require_utf8(path: Path) -> None:
    """Refuse a path in an old encoding, which neither Polars nor JSON can take."""
    name = os.fsencode(path.absolute())
    if (shown := name.decode(errors="replace")).encode() != name:
        raise InputError(f"The path {shown} is not valid UTF-8. Rename the folder marked �.")


def _is_entry(path: Path, sealed: int) -> bool:
    """Whether a run left this behind, given how many entries are sealed."""
    is_next = path.name.startswith(f"{sealed:04d}-")
    return is_next or any((path / name).exists() for name in (MANIFEST, ENTRY_COPY))


@dataclass
class Draft:
    """An entry being written: its artifacts go in `folder`, and `fields` go in its line."""

    folder: Path
    fields: dict[str, Any]


class Ledger:
    """A study's ledger. Reading needs no lock; appending takes one."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        require_utf8(self.folder)
        self._work = self.folder / ".work"
        self._lock: FileLock | None = None
        self._data = b""
        self._chain = Chain()
        self._manifests: dict[str, dict[str, str]] = {}

    @property
    def chain(self) -> Chain:
        """The ledger as it is on disk now."""
        try:
            exists = os.path.lexists(self.folder / LEDGER)
            data = verifier.read_plain(self.folder, LEDGER) if exists else b""
        except Damage as damage:
            raise self._damaged(f"{LEDGER} {damage}") from None
        if data != self._data:
            self._data, self._chain = data, verifier.parse_chain(data)
        if self._chain.failures:
            raise self._damaged(self._chain.failures[0])
        return self._chain

    @property
    def entries(self) -> list[Entry]:
        return list(self.chain.entries)

    @property
    def format(self) -> int:
        """The format that the study was registered in; the newest, if it is not yet registered."""
        return verifier.format_of(self.chain.entries)

    @property
    def head(self) -> str:
        hashes = self.chain.hashes
        return hashes[-1] if hashes else verifier.NO_HASH

    @cached_property
    def _withheld(self) -> set[str]:
        try:
            return verifier.read_withheld(self.folder)
        except Damage as damage:
            raise self._damaged(f"{verifier.WITHHELD} {damage}") from None

    def holds(self, entry: Entry, relative_name: str) -> bool:
        name = f"{verifier.folder_name(entry)}/{relative_name}"
        return name not in self._withheld or (self.folder / name).exists()

    def folder_of(self, entry: Entry) -> Path:
        return self.folder / verifier.folder_name(entry)

    def files(self, entry: Entry) -> list[str]:
        return list(self._manifest(entry))

    def checked(self, entry: Entry, relative_name: str) -> Path:
        """The path of an artifact whose bytes are still those that were sealed."""
        name = f"{verifier.folder_name(entry)}/{relative_name}"
        sealed = self._manifest(entry).get(relative_name)
        try:
            if sealed is None:
                raise Damage("is not in the entry's manifest")
            if verifier.file_sha256(self.folder, name) != sealed:
                raise Damage("was changed after it was sealed")
        except Damage as damage:
            raise self._damaged(f"{name} {damage}") from None
        return self.folder / name

    def publish(self, entry: Entry, name: str) -> None:
        """Copies a sealed report to the top level."""
        with self.locked(), self._writing():
            if not self._is_authors_own(name):
                self._replace(name, self.checked(entry, name).read_bytes())

    def _is_authors_own(self, name: str) -> bool:
        """Format 1 left the supplement's name free, so a file of that name may not be ours."""
        if name != verifier.SUPPLEMENT or self.format != 1 or not (self.folder / name).exists():
            return False
        ours = {self._manifest(e).get(name) for e in self.entries if e["event"] == "report"}
        with suppress(Damage):
            return verifier.file_sha256(self.folder, name) not in ours
        return True

    @contextmanager
    def locked(self) -> Iterator["Ledger"]:
        """Holds the study for this run alone, after finishing what an earlier run left undone."""
        if self._lock:
            yield self
            return
        lock = FileLock(self.folder / ".lock", blocking=False, thread_local=False)
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise RefusedError(
                    f"{self.folder} is in use by another run. Wait for it to end, then try again."
                ) from None
        self._lock = lock
        try:
            with self._writing():
                self._recover()
            yield self
        finally:
            self._lock = None
            lock.release()

    @contextmanager
    def append(self, event: str, **fields: Any) -> Iterator[Draft]:
        """Seals what the block writes into the draft; nothing, if the block raises."""
        with self.locked():
            draft = Draft(self._work / f"{DRAFT_PREFIX}{secrets.token_hex(4)}", fields)
            try:
                with self._writing():
                    draft.folder.mkdir(parents=True)
                    yield draft
                    self._seal(event, draft)
            finally:
                shutil.rmtree(draft.folder, ignore_errors=True)

    def _seal(self, event: str, draft: Draft) -> None:
        seq = len(self.chain.entries)
        subject = verifier.subject(draft.fields)
        slug = re.sub(r"[^A-Za-z0-9_]+", "-", f"{event}-{subject}")[:60].strip("-")
        folder = f"entries/{seq:04d}-{slug}"
        fields = {
            **({"format": verifier.FORMAT, "ledger_id": secrets.token_hex(16)} if not seq else {}),
            **draft.fields,
            "seq": seq,
            "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "event": event,
            "manifest": f"{folder}/{MANIFEST}",
        }
        try:
            (draft.folder / ENTRY_COPY).write_bytes(rfc8785.dumps(fields))
            names = verifier.list_files(draft.folder)
            names = [name for name in names if not verifier.is_litter(draft.folder / name)]
            manifest = "".join(
                f"{verifier.file_sha256(draft.folder, name)}  {folder}/{name}\n" for name in names
            ).encode()
            verifier.parse_manifest(manifest, folder)
            ledger = self._extended(fields, manifest)
        except (Damage, rfc8785.CanonicalizationError) as error:
            raise InputError(f"{self.folder}: the {event} entry was not sealed: {error}.") from None
        (draft.folder / MANIFEST).write_bytes(manifest)
        if not seq:
            self._replace(".gitattributes", GIT_ATTRIBUTES)
        (self.folder / "entries").mkdir(exist_ok=True)
        move_into_place(draft.folder, self.folder / folder)
        self._commit(event, ledger)

    def _extended(self, fields: Entry, manifest: bytes) -> bytes:
        """The whole ledger with one more line, checked as a reader would check it."""
        line = rfc8785.dumps(
            {**fields, "prev": self.head, "manifest_sha256": verifier.sha256(manifest)}
        )
        ledger = self._data.removesuffix(self._chain.torn) + line + b"\n"
        if len(ledger) > verifier.MAX_TEXT:
            raise Damage(f"{LEDGER} would pass its limit of {verifier.MAX_TEXT >> 20} MiB")
        if failures := verifier.parse_chain(ledger).failures:
            raise Damage(failures[0])
        return ledger

    def _commit(self, event: str, ledger: bytes) -> None:
        if event == "report":  # a stale copy must never stand beside a newer report entry
            for name in verifier.REPORTS:
                if not self._is_authors_own(name):
                    (self.folder / name).unlink(missing_ok=True)
        self._replace(LEDGER, ledger)

    def _recover(self) -> None:
        while self._restore_next():
            pass
        if self.chain.torn:
            self._replace(LEDGER, self._data.removesuffix(self._chain.torn))
        entries = self.entries
        sealed = {self.folder_of(entry) for entry in entries}
        orphans = set(self.folder.glob("entries/[0-9]*")) - sealed
        for other in sorted(self.folder.glob("entries/*") if not entries else orphans):
            if not _is_entry(other, len(entries)) and not verifier.is_litter(other):
                raise InputError(
                    f"{other} is no part of a study, which needs the folder `entries` to itself. "
                    "Nothing was moved. Move it elsewhere, or choose another folder for the study."
                )
        for orphan in orphans:
            aside = self._work / "unsealed" / f"{orphan.name}-{secrets.token_hex(4)}"
            aside.parent.mkdir(parents=True, exist_ok=True)
            orphan.rename(aside)
        for draft in self._work.glob("*draft-*"):
            shutil.rmtree(draft, ignore_errors=True)
        if entries and not (self.folder / ".gitattributes").exists():
            self._replace(".gitattributes", GIT_ATTRIBUTES)
        for report in [entry for entry in entries if entry["event"] == "report"][-1:]:
            for name in set(verifier.REPORTS).intersection(self.files(report)):
                if not (self.folder / name).exists():
                    self.publish(report, name)

    def _restore_next(self) -> bool:
        """Appends the line of a complete folder that the ledger does not name yet."""
        for path in sorted(self.folder.glob(f"entries/{len(self.chain.entries):04d}-*")):
            folder = f"entries/{path.name}"
            with suppress(Damage, rfc8785.CanonicalizationError):
                manifest = verifier.read_plain(self.folder, f"{folder}/{MANIFEST}")
                copy = verifier.read_plain(self.folder, f"{folder}/{ENTRY_COPY}")
                fields = verifier.parse_object(copy)
                ledger = self._extended(fields, manifest)
                digests = verifier.parse_manifest(manifest, folder)
                if not any(verifier.check_entry_files(self.folder, fields, digests)):
                    self._commit(fields["event"], ledger)
                    return True
        return False

    def _replace(self, name: str, data: bytes) -> None:
        with written_whole(self.folder / name, scratch=self._work) as draft:
            draft.write_bytes(data)

    def _manifest(self, entry: Entry) -> dict[str, str]:
        digest = entry["manifest_sha256"]
        if digest not in self._manifests:
            try:
                self._manifests[digest] = verifier.read_manifest(self.folder, entry)
            except Damage as damage:
                raise self._damaged(f"{entry['manifest']} {damage}") from None
        return self._manifests[digest]

    def _damaged(self, problem: str) -> RefusedError:
        return RefusedError(
            f"{self.folder}: {verifier.printable(problem)}. "
            "Restore the study from a copy; `auditkit verify` lists all the damage."
        )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"{error.filename or self.folder}: {error.strerror or error}. Nothing sealed "
                "was lost: put that right, and run the same command again."
            ) from error
