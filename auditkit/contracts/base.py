"""What all kinds of plugin share."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict

from auditkit.contracts.citation import Citation
from auditkit.contracts.field_docs import Documented

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Earlier:
    """The value of a new key for studies that were sealed before the key existed.

    With `clip: Annotated[bool, Earlier(False)] = True`, new studies clip and older ones go on as
    they were sealed. Without the annotation, older studies take the default too.
    """

    value: Any


class Plugin(Documented):
    """A plugin's fields are its protocol keys: the host validates them and fills them in."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def describe(self) -> str:
        """A phrase for a report's Methods, with the options in force."""
        return (self.__doc__ or type(self).__name__).strip().splitlines()[0].rstrip(".")

    def cite(self) -> Mapping[str, Citation]:
        """The works that a report cites where this plugin is used, by key, such as "zou2005"."""
        return {}


P = TypeVar("P", bound=Plugin)
Register: TypeAlias = Callable[[str, type[P]], None]


def derive_seed(*names: object) -> int:
    """A 32-bit seed that depends on `names` alone, never on the order in which work is done."""
    return int.from_bytes(hashlib.sha256("\0".join(map(str, names)).encode()).digest()[:4])
