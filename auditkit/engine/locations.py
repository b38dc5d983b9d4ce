"""Where a study's inputs lie on this machine. The file is not sealed, so the study can move."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from auditkit.atomic import written_whole
from auditkit.cohorts.side_files import file_sha256
from auditkit.errors import InputError, RefusedError
from auditkit.protocol.document import IN_MEMORY, Document
from auditkit.record.findings import write_json

LOCATIONS = "locations.json"
_MOST_PROBED = 20
"""So many inputs are enough to recognise a folder. All of them are checked when they are read."""


class _Input(BaseModel):
    path: Path | None
    sha256: str


class _Locations(BaseModel):
    base: Path
    name: str
    text: str
    inputs: list[_Input]

    @property
    def files(self) -> dict[Path, str]:
        return {file.path: file.sha256 for file in self.inputs if file.path}


def write_locations(folder: Path, document: Document, inputs: list[dict[str, Any]]) -> None:
    """Note where the protocol and its inputs lie. An absent cohort's files keep their paths."""
    earlier = None if all(file["path"] for file in inputs) else _read(folder)
    known = {sha256: str(path) for path, sha256 in earlier.files.items()} if earlier else {}
    paths = [
        {"path": file["path"] or known.get(file["sha256"]), "sha256": file["sha256"]}
        for file in inputs
    ]
    located = {"base": str(document.base), "name": document.name, "text": document.text}
    with written_whole(folder / LOCATIONS, scratch=folder / ".work", sync=False) as draft:
        write_json(draft, located | {"inputs": paths})


def located_document(folder: Path) -> Document:
    """The protocol as it was last run on this machine, with paths to where its files are now."""
    located = _read(folder)
    if located and IN_MEMORY in located.text:
        raise InputError(f"{folder} was made from tables in Python, which no file holds.")
    if not located:
        raise InputError(f"{folder} does not know where its inputs lie. {how_to_locate(folder)}")
    return Document.parse(located.text, located.name, located.base)


def how_to_locate(folder: Path) -> str:
    """The remedy for a study whose inputs cannot be found."""
    return (
        "Run it once more from its protocol, as in "
        f"`auditkit run PROTOCOL --out {folder}`; finished stages stand."
    )


def refuse_changed_files(folder: Path, only: Mapping[Path, str] | None = None) -> None:
    """For when inputs no longer load: if one was swapped, that is the cause to name.

    `only` narrows this to some inputs, each with a further place at which it may lie.
    """
    files = located.files if (located := _read(folder)) else {}
    if only is not None:
        files = {**only} | {path: sha for path, sha in files.items() if sha in only.values()}
    for path, sha256 in files.items():
        if file_sha256(path) not in (None, sha256):
            refuse_other_line_endings(path, sha256)
            raise RefusedError(f"{path} has changed since it was sealed. Restore the sealed file.")


def refuse_other_line_endings(path: Path, sha256: str) -> None:
    """Name the cause if a changed file is the sealed one with other line endings."""
    digests = {b"\n": hashlib.sha256(), b"\r\n": hashlib.sha256()}
    with path.open("rb") as file:
        for line in file:
            for ending, digest in digests.items():
                digest.update(line.rstrip(b"\r\n") + ending if line.endswith(b"\n") else line)
    for digest, tool in zip(digests.values(), ("dos2unix", "unix2dos"), strict=True):
        if digest.hexdigest() == sha256:
            raise RefusedError(
                f"{path} has changed since it was sealed, but only in its line endings, as when "
                f"Git checks a file out on another system. Restore them, as with `{tool} FILE`; "
                "no amendment is needed. The line `* -text` in .gitattributes keeps Git from it."
            )


def _read(folder: Path) -> _Locations | None:
    try:
        located = _Locations.model_validate_json((folder / LOCATIONS).read_bytes())
    except (OSError, ValidationError):
        return None
    move = _find_move(located, folder.resolve())
    return _after_move(located, *move) if move else located


def _find_move(located: _Locations, study: Path) -> tuple[Path, Path] | None:
    """The old and the new path of a folder that took the study and its inputs along, if any.

    A folder counts only by the digests of what it holds. With no better one, the old place stands.
    """
    files = list(located.files.items())
    probes = dict(files[:: len(files) // _MOST_PROBED + 1])
    protocol = located.base / Path(located.name).name
    digest_of = cache(file_sha256)

    def found(move: tuple[Path, Path]) -> dict[Path, Path]:
        places = {path: _moved(path, *move) for path in (*probes, protocol)}
        return {path: place for path, place in places.items() if _is_file(place)}

    def matches(move: tuple[Path, Path]) -> tuple[int, bool]:
        places = found(move)
        same = sum(digest_of(places[path]) == probes[path] for path in places.keys() & probes)
        return same, protocol in places and _text_of(places[protocol]) == located.text

    stayed = located.base, located.base
    here = found(stayed).items()
    moves = [move for move in _moves(located.base, probes, study) if found(move).items() - here]
    best = max([stayed, *moves], key=matches) if moves else stayed
    return None if best is stayed else best


def _moves(base: Path, inputs: Mapping[Path, str], study: Path) -> Iterator[tuple[Path, Path]]:
    """Each folder that held an input, paired with each folder that holds the study now."""
    old = {base, *(parent for path in (base, *inputs) for parent in path.parents)}
    for before in sorted(old, key=lambda folder: (len(folder.parts), folder)):
        yield from ((before, after) for after in (study, *study.parents))


def _after_move(located: _Locations, before: Path, after: Path) -> _Locations:
    def follow(text: str) -> str:
        path = Path(text).expanduser() if text.startswith("~/") else Path(text)
        if path.is_absolute() and path.resolve().is_relative_to(before):
            return _moved(path.resolve(), before, after).as_posix()
        return text

    return _Locations(
        base=_moved(located.base, before, after),
        name=follow(located.name),
        text=Document.parse(located.text, located.name, located.base).with_strings(follow),
        inputs=[
            _Input(path=file.path and _moved(file.path, before, after), sha256=file.sha256)
            for file in located.inputs
        ],
    )


def _moved(path: Path, before: Path, after: Path) -> Path:
    return after / path.relative_to(before) if path.is_relative_to(before) else path


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # as in a folder that belongs to another user
        return False


def _text_of(path: Path) -> str | None:
    try:
        return Document.read(path).text
    except InputError:
        return None
