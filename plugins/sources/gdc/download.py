"""Downloading a project into the layout that the GDC's own client makes."""

import hashlib
import re
from pathlib import Path

import polars as pl
import requests
from requests.adapters import HTTPAdapter, Retry
from rich.console import Console
from rich.progress import track

from auditkit import sdk

from .api import DATA_TYPE, TIMEOUT_SECONDS, CountFile, list_count_files

RETRIES = Retry(total=3, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))
ATTEMPTS = 3
CHUNK_BYTES = 1 << 16


def fetch_project(project: str, folder: Path, api: str) -> list[Path]:
    """The count files and then the sample sheet, which is written only once all are whole."""
    project, api = project.upper(), api.rstrip("/")
    if not re.fullmatch(r"[A-Z0-9][A-Z0-9._-]*", project):
        raise sdk.InputError(f'"{project}" is no GDC project id. One is ORGANOID-PANCREATIC.')
    try:
        with requests.Session() as session:
            session.mount(api, HTTPAdapter(max_retries=RETRIES))
            files = list_count_files(session, api, project)
            if not files:
                raise sdk.InputError(
                    f"{api} lists no open STAR count file for {project}. Check the project's id."
                )
            console = Console(stderr=True)
            shown = track(files, project, console=console, disable=not console.is_terminal)
            paths = [_download(session, api, file, folder) for file in shown]
        return [*paths, _write_sheet(project, files, folder)]
    except requests.RequestException as error:
        status = f"HTTP {error.response.status_code}" if error.response is not None else None
        raise sdk.InputError(
            f"Could not fetch {project} from {api} ({status or type(error).__name__}). Check the "
            f"address and the connection, and run the command again: it keeps what is in {folder}."
        ) from error
    except OSError as error:
        raise sdk.InputError(
            f"Could not write to {error.filename or folder}: {error.strerror}. "
            "Choose another folder, or make room and run the command again."
        ) from error


def _download(session: requests.Session, api: str, file: CountFile, folder: Path) -> Path:
    path = folder / file.file_id / file.file_name
    if _is_whole(path, file):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            _complete(session, f"{api}/data/{file.file_id}", partial, file.file_size)
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
            if attempts_left:
                continue
            raise
        if _is_whole(partial, file):
            return sdk.move_into_place(partial, path)
        partial.unlink()
    raise sdk.RefusedError(
        f"{file.file_name} does not match the size and MD5 that the GDC lists for it, so it was "
        "not kept. Run the command again later."
    )


def _complete(session: requests.Session, url: str, partial: Path, size: int) -> None:
    """Add the bytes that `partial` lacks. A server that ignores the range sends them all."""
    have = partial.stat().st_size if partial.exists() else 0
    if have >= size:
        return
    headers = {"Accept-Encoding": "identity"}
    if have:
        headers["Range"] = f"bytes={have}-{size - 1}"
    with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        with partial.open("ab" if response.status_code == 206 else "wb") as out:
            for chunk in response.iter_content(CHUNK_BYTES):
                out.write(chunk)
                if out.tell() > size:
                    break


def _is_whole(path: Path, file: CountFile) -> bool:
    if not path.is_file() or path.stat().st_size != file.file_size:
        return False
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False))
    return digest.hexdigest() == file.md5sum


def _write_sheet(project: str, files: list[CountFile], folder: Path) -> Path:
    rows = []
    for file in files:
        samples = [(case, sample) for case in file.cases for sample in case.samples]
        rows.append(
            {
                "File ID": file.file_id,
                "File Name": file.file_name,
                "Data Category": "Transcriptome Profiling",
                "Data Type": DATA_TYPE,
                "Project ID": project,
                "Case ID": ", ".join(case.submitter_id for case, _ in samples),
                "Sample ID": ", ".join(sample.submitter_id for _, sample in samples),
                "Tissue Type": ", ".join(sample.tissue_type or "Unknown" for _, sample in samples),
            }
        )
    sheet = folder / f"gdc_sample_sheet.{project}.tsv"
    with sdk.written_whole(sheet) as draft:
        pl.DataFrame(rows).write_csv(draft, separator="\t")
    return sheet
