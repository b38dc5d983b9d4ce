"""Freezing a fit whose fields are all arrays."""

import io
from dataclasses import dataclass, fields
from typing import ClassVar, Self
from zipfile import BadZipFile

import numpy as np

from auditkit.sdk import Fit, InputError, Learner


@dataclass
class ArrayFit(Fit):
    """A fit made of arrays. It is stored as `.npz`, which any later NumPy can read."""

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        arrays = {
            f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None
        }
        np.savez_compressed(buffer, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, frozen: bytes) -> Self:
        try:
            with np.load(io.BytesIO(frozen), allow_pickle=False) as arrays:
                return cls(**arrays)
        except (BadZipFile, EOFError, TypeError, ValueError) as error:
            raise InputError(
                "A frozen model is damaged, or belongs to another learner. Run `auditkit verify`."
            ) from error


class ArrayLearner(Learner):
    """A learner whose fits are of one `ArrayFit` class."""

    fit_class: ClassVar[type[ArrayFit]]

    def dump(self, fit: Fit) -> bytes:
        return fit.to_bytes() if isinstance(fit, ArrayFit) else super().dump(fit)

    def load(self, frozen: bytes) -> Fit:
        return self.fit_class.from_bytes(frozen)
