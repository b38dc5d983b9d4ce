"""The log's key, and files that only their owner can read."""

import hashlib
import json
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from auditkit.atomic import written_whole
from auditkit.errors import InputError
from auditkit.resources import home

Array = NDArray[Any]
_MEASURES = frozenset(
    ["auc", "aac", "ic50", "ec50", "gi50", "gr50", "viability", "lfc", "ln", "log"]
)


class PrivateFolder:
    """Names are hashed and contents enciphered with a key that lies outside the folder."""

    def __init__(self) -> None:
        self._home = home()
        self.path = self._home / "exposure"

    @cached_property
    def _key(self) -> bytes:
        path = self._home / "exposure.key"
        self.create(path, lambda file: file.write(secrets.token_bytes(32)))
        # Version 0.1.0 left the folder open to others, and a copy may have lost its modes.
        for own, mode in ((self.path, 0o700), (path, 0o600)):
            with suppress(OSError):
                own.chmod(mode)
        with naming_damage(path):
            return path.read_bytes()

    def hash(self, data: bytes, size: int) -> bytes:
        return hashlib.blake2b(data, key=self._key, digest_size=size).digest()

    def ids(self, kind: str, names: Iterable[str]) -> Array:
        """A number for each name, whatever its letter case and punctuation."""
        plain = (re.sub(r"[\W_]", "", name).casefold() or name for name in names)
        return np.frombuffer(b"".join(self.hash(f"{kind} {n}".encode(), 8) for n in plain), "<u8")

    def target_ids(self, targets: Sequence[str]) -> tuple[Array, Array]:
        """Hashed spellings and their columns: KRAS (3845) also goes by KRAS and by 3845, and
        erlotinib_auc by erlotinib."""
        spellings = [
            (spelling, column)
            for column, (target, stem) in enumerate(zip(targets, _stems(targets), strict=True))
            for spelling in dict.fromkeys([target, *re.split(r"[()|]", target), stem])
            if spelling.strip()
        ]
        columns = np.array([column for _, column in spellings], dtype=np.int64)
        return self.ids("target", (spelling for spelling, _ in spellings)), columns

    def cipher(self, data: Array, name: str) -> Array:
        """Enciphers an array of bytes, or deciphers it."""
        pad = hashlib.shake_256(self._key + name.encode()).digest(data.size)
        return data ^ np.frombuffer(pad, np.uint8).reshape(data.shape)

    def create(self, path: Path, write: Callable[[BinaryIO], object]) -> None:
        """Makes a private file, whole or not at all, unless it exists."""
        try:
            for folder in (self._home, self.path, path.parent):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(self._home / "exposure.lock", mode=0o600):
                if path.exists():
                    return
                with written_whole(path) as draft:
                    draft.touch(0o600)
                    with draft.open("wb") as file:
                        write(file)
        except OSError as error:
            raise InputError(
                f"The exposure log cannot be written to {path.parent}: {error.strerror}. "
                "Put that right, or set AUDITKIT_HOME to another folder."
            ) from error


def stem_of(target: str) -> str:
    """The name without its punctuation, or any word that names a measure."""
    return _stems([target])[0]


def _stems(targets: Sequence[str]) -> list[str]:
    """The names without the words that they all share, or that name a measure."""
    words = [re.split(r"[\W_]+", name.casefold()) for name in targets]
    common = set(words[0]).intersection(*words) if len(words) > 1 else set()
    stems = (" ".join(w for w in own if w not in common and w not in _MEASURES) for own in words)
    # A bare number would pair "drug 7" with "gene 7".
    return ["" if stem.replace(" ", "").isdigit() else stem for stem in stems]


def named_alike(ours: tuple[Array, Array], theirs: tuple[Array, Array]) -> tuple[Array, Array]:
    """The columns of two lists of `target_ids` that share a spelling, in pairs."""
    _, new, old = np.intersect1d(ours[0], theirs[0], return_indices=True)
    columns, first = np.unique(ours[1][new], return_index=True)
    return columns, theirs[1][old][first]


def read_json(path: Path) -> dict[str, Any]:
    with naming_damage(path):
        return json.loads(path.read_bytes())


def read_arrays(path: Path, *names: str) -> dict[str, Array]:
    """The named arrays of a note, or all of them."""
    with naming_damage(path), path.open("rb") as file:
        stored = np.load(file)
        return {name: stored[name] for name in names or stored.files}


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{path} is damaged, so the exposure log cannot say which outcomes have been seen. "
            f"Restore it, or delete {path.stem[:32]}* there to give up that one note."
        ) from error
