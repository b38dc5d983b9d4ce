"""Writes a note's `Sketch` beside it, enciphered, and reads back the parts that are asked for."""

from pathlib import Path

import numpy as np

from auditkit.contracts.base import Ints
from auditkit.engine.exposure.private import Array, PrivateFolder, naming_damage
from auditkit.engine.exposure.sketches import HEADING, Sketch, column_type
from auditkit.engine.exposure.spacings import STRETCH

_SIZES = np.dtype(("<i8", 3))  # the numbers of samples, features and stretches


def parts_of(sketch: Sketch) -> list[Array]:
    """The bytes of its sizes, its headings, its stretches and each of its features."""
    sizes = np.array([sketch.samples, len(sketch.headings), len(sketch.stretches)], _SIZES.base)
    columns = sketch.columns(np.arange(len(sketch.headings)))
    return [
        one.view(np.uint8) for one in (sizes, sketch.headings, sketch.stretches, *columns[:, None])
    ]


def write_sketch(private: PrivateFolder, path: Path, parts: list[Array]) -> None:
    enciphered = (private.cipher(part, f"{path.name} {at}") for at, part in enumerate(parts))
    private.create(path, lambda file: file.writelines(part.tobytes() for part in enciphered))


def read_sketch(private: PrivateFolder, path: Path) -> Sketch:
    def read(number: int, start: int, kind: np.dtype, count: int = 1) -> Array:
        with naming_damage(path):
            part = stored[start : start + kind.itemsize * count]
            return np.frombuffer(private.cipher(part, f"{name} {number}").data, kind, count)

    def columns(features: Ints) -> Array:
        each = (read(3 + at, first + at * column.itemsize, column) for at in features.tolist())
        return np.frombuffer(b"".join(one.tobytes() for one in each), column)

    with naming_damage(path):
        stored, name = np.asarray(np.memmap(path, mode="r")), path.name
        [[samples, features, stretches]] = read(0, 0, _SIZES).tolist()
        column, headed = column_type(samples), _SIZES.itemsize + features * HEADING.itemsize
        first = headed + stretches * STRETCH.itemsize
        if len(stored) != first + features * column.itemsize:
            raise EOFError
    headings = read(1, _SIZES.itemsize, HEADING, features)
    return Sketch(samples, headings, read(2, headed, STRETCH, stretches), columns)
