"""A protocol's text, and the copy of it that is sealed, which holds no local path."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any

import tomlkit

from auditkit.errors import InputError
from auditkit.protocol.estimators import with_import_paths
from auditkit.protocol.problems import Problems

MAX_BYTES = 1_000_000
IN_MEMORY = "(in memory)"
_PASTED = {
    "```": "It has the ``` fence of the page it was copied from; remove that.",
    "“": 'It has curly quotes; type straight ones (").',
    "\N{NO-BREAK SPACE}": "It has no-break spaces, as copied text may; type ordinary ones.",
}
_FROM_PYTHON = "the protocol"


@dataclass(frozen=True)
class Document:
    """A protocol, or another TOML file, before it is validated."""

    name: str
    text: str
    values: Mapping[str, Any]
    base: Path
    """The folder that its paths are relative to."""

    @classmethod
    def read(cls, path: str | Path) -> "Document":
        path = Path(path)
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path} is larger than 1 MB, which is the limit. Is it data?")
            text = path.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
        return cls.parse(text, str(path), path.resolve().parent)

    @classmethod
    def parse(cls, text: str, name: str, base: Path) -> "Document":
        try:
            return cls(name, text, tomllib.loads(text), base)
        except tomllib.TOMLDecodeError as error:
            found = (advice for mark, advice in _PASTED.items() if mark in text)
            advice = next(found, 'Put text in double quotes, and write paths with "/".')
            raise InputError(f"{name} is not valid TOML: {error}. {advice}") from None
        except RecursionError:
            raise InputError(f"{name} nests its lists or tables too deeply.") from None

    @classmethod
    def of_values(cls, values: Mapping[str, Any]) -> "Document":
        """A protocol given from Python, where a table may stand in place of a path."""
        values = _as_if_typed(values)
        return cls(_FROM_PYTHON, tomlkit.dumps(plain(values)), values, Path.cwd())

    def problems(self) -> Problems:
        """A collector that points at lines of this text, if the user wrote it."""
        return Problems(self.name, "" if self.name == _FROM_PYTHON else self.text)

    def without_local_paths(self) -> str:
        """The text, with each absolute path cut down to its last name."""
        return self.with_strings(without_root)

    def with_strings(self, change: Callable[[str], str]) -> str:
        """The text, with `change` applied to each string value. Comments and layout stay."""

        def scrub(table: Any) -> None:
            for key, value in list(table.items() if isinstance(table, dict) else enumerate(table)):
                if isinstance(value, dict | list):
                    scrub(value)
                elif isinstance(value, str) and change(value) != value:
                    table[key] = change(value)

        document = tomlkit.parse(self.text)
        scrub(document)
        return tomlkit.dumps(document)


def _as_if_typed(value: Any) -> Any:
    """`value` as if read from TOML: tuples, arrays and paths become lists, numbers and text."""
    if isinstance(value, Mapping):
        items = with_import_paths(value).items()
        return {str(key): _as_if_typed(item) for key, item in items if item is not None}
    if isinstance(value, list | tuple | range):
        return [_as_if_typed(item) for item in value]
    if hasattr(value, "shape") and len(value.shape) <= 1:  # a NumPy number, a vector or a series
        return _as_if_typed(value.tolist() if hasattr(value, "tolist") else value.to_list())
    return str(value) if isinstance(value, PurePath) else value


def last_name(text: str) -> str:
    """The last part of a path, in either system's spelling."""
    return PureWindowsPath(text).name or text


def without_root(text: str) -> str:
    """An absolute path cut down to its last name; any other text as it is."""
    local = PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute()
    return last_name(text) if local or text.startswith("~/") else text


def plain(value: Any, text: Callable[[str], str] = str, *, keep_none: bool = False) -> Any:
    """`value` as JSON's types, with `text` applied to every string and path."""
    if isinstance(value, Mapping):
        kept = {key: item for key, item in value.items() if keep_none or item is not None}
        return {str(key): plain(item, text, keep_none=keep_none) for key, item in kept.items()}
    if isinstance(value, list | tuple):
        return [plain(item, text, keep_none=keep_none) for item in value]
    if isinstance(value, str | Path):
        return text(str(value))
    return value if value is None or isinstance(value, bool | int | float) else IN_MEMORY
