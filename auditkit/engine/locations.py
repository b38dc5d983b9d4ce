"""Where a study's inputs lie on this machine. The file is not sealed, so the study can move."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from auditkit.cohorts.side_files import file_sha256
from auditkit.errors import InputError, RefusedError
from auditkit.protocol.document import IN_MEMORY, Document
from auditkit.record.findings import write_json

LOCATIONS = "locations.json"


class _Input(BaseModel):
    path: Path | None
    sha256: str


class _Locations(BaseModel):
    base: Path
    name: str
    text: str
    inputs: list[_Input]


def write_locations(folder: Path, document: Document, inputs: list[dict[str, str | None]]) -> None:
    located = {"base": str(document.base), "name": document.name, "text": document.text}
    (pending := folder / ".work" / LOCATIONS).parent.mkdir(exist_ok=True)
    write_json(pending, located | {"inputs": inputs})
    pending.replace(folder / LOCATIONS)


def located_document(folder: Path) -> Document:
    """The protocol as it was last run on this machine, with its paths whole."""
    located = _read(folder)
    if not located or IN_MEMORY in located.text:
        raise InputError(
            f"{folder} does not know where its inputs lie. Run it once more from its "
            f"protocol, as in `auditkit run PROTOCOL --out {folder}`; finished stages stand."
        )
    return Document.parse(located.text, located.name, located.base)


def refuse_changed_files(folder: Path) -> None:
    """For when the inputs no longer load: if one was swapped, that is the cause to name."""
    for file in located.inputs if (located := _read(folder)) else ():
        if file.path and file_sha256(file.path) not in (None, file.sha256):
            raise RefusedError(
                f"{file.path} has changed since it was sealed. Restore the sealed file."
            )


def _read(folder: Path) -> _Locations | None:
    try:
        return _Locations.model_validate_json((folder / LOCATIONS).read_bytes())
    except (OSError, ValidationError):
        return None
