"""RO-Crate 1.2 metadata for an export (https://w3id.org/ro/crate/1.2)."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from auditkit.ledger import verifier
from auditkit.record.study import Record
from auditkit.report.authors import Authors

METADATA = "ro-crate-metadata.json"
_SPECIFICATION = "https://w3id.org/ro/crate/1.2"
_FORMATS = {
    ".bib": "application/x-bibtex",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".csv": "text/csv",
    ".html": "text/html",
    ".json": "application/json",
    ".jsonl": "application/jsonl",
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".py": "text/x-python",
    ".toml": "application/toml",
    ".txt": "text/plain",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

Entity = dict[str, Any]


def crate_metadata(record: Record, authors: Authors, files: Mapping[str, str]) -> Entity:
    """Describes the export in `record.folder`. `files` holds a name for each file, by its path."""
    parts = [_file(record.folder, path, name) for path, name in files.items()]
    parts += [
        {
            "@id": f"{verifier.folder_name(entry)}/",
            "@type": "Dataset",
            "name": f"Ledger entry {entry['seq']}: {verifier.describe(entry)}",
            "description": f"Sealed artifacts, listed with their digests in {verifier.MANIFEST}.",
            "dateCreated": entry["time"],
        }
        for entry in record.entries
    ]
    people = [
        {"@id": f"#author-{number}", "@type": "Person", "name": name}
        for number, name in enumerate(authors.names, 1)
    ]
    licence, sources = _licence(authors.license), _sources(record)
    root = {
        "@id": "./",
        "@type": "Dataset",
        "name": record.protocol.title,
        "description": "A prediction study made with auditkit: its report, figures, tables and "
        "checklists, with the SHA-256 ledger that seals them."
        + " Its data are synthetic, and describe no real sample."
        * record.synthetic,
        "datePublished": record.entries[-1]["time"],
        "identifier": f"urn:auditkit:{record.checkpoint.ledger_id}:{record.checkpoint.hash}",
        "license": _link(licence),
    }
    for key, entities in (("author", people), ("isBasedOn", sources), ("hasPart", parts)):
        if links := [_link(entity) for entity in entities]:
            root[key] = links if len(links) > 1 else links[0]
    descriptor = {
        "@id": METADATA,
        "@type": "CreativeWork",
        "conformsTo": {"@id": _SPECIFICATION},
        "about": _link(root),
    }
    graph = [descriptor, root, *parts, *people, licence, *sources]
    return {"@context": f"{_SPECIFICATION}/context", "@graph": graph}


def _link(entity: Entity) -> Entity:
    return {"@id": entity["@id"]}


def _file(folder: Path, path: str, name: str) -> Entity:
    return {
        "@id": quote(path),
        "@type": "File",
        "name": name,
        "encodingFormat": _FORMATS[Path(path).suffix],
        "contentSize": str((folder / path).stat().st_size),
        "sha256": verifier.file_sha256(folder, path),
    }


def _licence(text: str) -> Entity:
    """The specification requires one, so its absence is stated and none is made up."""
    return {
        "@id": text if re.fullmatch(r"https?://[\w./%~+-]+", text) else "#license",
        "@type": "CreativeWork",
        "name": text or "No licence stated",
        "description": ("The authors’ licence for this study." if text else "Ask the authors.")
        + " The providers’ terms govern their data.",
    }


def _sources(record: Record) -> list[Entity]:
    """The published releases that the study read. Synthetic data are based on none."""
    providers = (facts["provider"] for facts in record.cohorts.values() if not facts["synthetic"])
    by_doi = {provider["doi"]: provider for provider in providers if provider["doi"]}
    return [
        {
            "@id": f"https://doi.org/{quote(doi)}",
            "@type": "CreativeWork",
            "name": " ".join(filter(None, [provider["name"], provider["release"]])),
        }
        for doi, provider in by_doi.items()
    ]
