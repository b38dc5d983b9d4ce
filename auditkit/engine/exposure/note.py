"""One note of the exposure log, whose parts are read from the disk when they are first needed."""

from functools import cached_property
from pathlib import Path

import numpy as np

from auditkit.engine.exposure.hashed import cipher_rows
from auditkit.engine.exposure.private import Array, PrivateFolder, naming_damage, read_arrays
from auditkit.engine.exposure.sketches import Sketch
from auditkit.engine.exposure.stored_sketches import read_sketch


class Note:
    def __init__(self, private: PrivateFolder, path: Path) -> None:
        self.private, self.path, self.index = private, path, read_arrays(path)
        self.samples: Array = self.index["samples"][0]
        self.names = self.index["names"], self.index["named"]
        self.targets = int(self.index["named"][-1]) + 1

    @cached_property
    def sketch(self) -> Sketch | None:
        stored = self.path.with_suffix(".sketch")
        return read_sketch(self.private, stored) if stored.exists() else None

    @cached_property
    def profiles(self) -> dict[int, Array]:
        """Its `profile_marks`, by the ids of their blocks."""
        if not len(self.index.get("blocks", ())):
            return {}
        noted = self._deciphered("profiles").view(np.uint16)
        return dict(zip(self.index["blocks"], noted, strict=True))

    @cached_property
    def marks(self) -> dict[int, bytes]:
        """Its `value_marks`, by target."""
        if not len(marked := self.index.get("marked", np.zeros(0))):
            return {}
        marks = self._deciphered("marks").tobytes().split(b"\xff")
        return dict(zip(marked.tolist(), marks, strict=True))

    def ranks(self, rows: Array) -> Array:
        return noted_ranks(self.private, self.path, rows)

    def _deciphered(self, part: str) -> Array:
        return self.private.cipher(self.index[part], f"{self.path.stem} {part}")


def noted_ranks(private: PrivateFolder, path: Path, rows: Array) -> Array:
    """Targets by samples. Only these rows are read from the disk."""
    with naming_damage(path := path.with_suffix(".npy")):
        stored = np.load(path, mmap_mode="r")[rows]
    return np.ascontiguousarray(cipher_rows(private, stored, path.stem, rows.tolist()).T)
