"""Writes a file or a folder so that it appears whole or not at all, even after a power cut."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

DRAFT_PREFIX = ".draft-"
"""Begins the name of the scratch folder that a killed process leaves behind."""


@contextmanager
def written_whole(path: Path, *, scratch: Path | None = None, sync: bool = True) -> Iterator[Path]:
    """Yields a path at which to make a file or a folder, which then takes the place of `path`.

    If the block raises, `path` stays as it was. The draft lies in `scratch`, by default beside
    `path`, and that must be on the same disk. `sync=False` does not wait for the disk: use it only
    for what is checked when it is read, or can be made again.
    """
    scratch = scratch or path.parent
    for folder in {path.parent, scratch}:
        folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=scratch) as private:
        draft = Path(private, f"draft{path.suffix}")
        yield draft
        move_into_place(draft, path, sync=sync)


def move_into_place(draft: Path, path: Path, *, sync: bool = True) -> Path:
    """Renames a finished file or folder to `path`, once its bytes are on the disk."""
    if sync:
        for part in (*draft.rglob("*"), draft):
            _sync(part)
    draft.replace(path)
    if sync:
        _sync(path.parent)
    return path


def _sync(path: Path) -> None:
    is_folder = path.is_dir()
    if is_folder and os.name == "nt":  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
