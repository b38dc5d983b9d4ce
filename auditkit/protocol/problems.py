"""Collects what is wrong with a protocol, and points at the line of each key."""

import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from auditkit.errors import InputError, suggest

Place = Sequence[str | int]
M = TypeVar("M", bound=BaseModel)
_MOST_SHOWN = 20


class Problems:
    """Gathers every problem, so that one run of `check` shows them all."""

    def __init__(self, file: str, text: str) -> None:
        self.file, self.lines = file, text.split("\n")
        self.found: list[tuple[Place, str]] = []

    def add(self, place: Place, message: str) -> None:
        if (tuple(place), message) not in self.found:
            self.found.append((tuple(place), message))

    @contextmanager
    def noting(self, place: Place) -> Iterator[None]:
        """Record an InputError from the `with` block as a problem at `place`, and go on."""
        try:
            yield
        except InputError as error:
            self.add(place, str(error))

    def validate(
        self, model: type[M], values: Any, place: Place = (), siblings: Iterable[str] = ()
    ) -> M | None:
        """`values` as a `model`, or None. `siblings` are the host's keys in the same table."""
        try:
            return model.model_validate(values)
        except ValidationError as failure:
            for error in failure.errors():
                *parents, key = error["loc"] or ("",)
                keys = _followed(values, error["loc"])
                if error["type"] == "extra_forbidden":
                    valid = [*_keys_at(model, parents), *(() if parents else siblings)]
                    message = f'unknown key "{key}". {suggest(str(key), valid)}'
                elif error["type"] == "missing":
                    message = f'the key "{key}" is missing. Add it.'
                elif error["type"] == "literal_error":
                    choices = error["ctx"]["expected"].split("'")[1::2]
                    message = f'"{error["input"]}" is not allowed. '
                    message += suggest(str(error["input"]), choices)
                else:
                    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
                    message = message.rstrip(".") + "."
                self.add((*place, *keys), message)
            return None

    def without_faults(self, values: Any, place: Place = ()) -> Any:
        """`values`, less each key at which a problem was found."""
        if not isinstance(values, dict):
            return values
        faulty = {at for at, _ in self.found}
        kept = (key for key in values if (*place, key) not in faulty)
        return {key: self.without_faults(values[key], (*place, key)) for key in kept}

    def error(self) -> InputError:
        shown = [self.describe(*problem) for problem in self.found[:_MOST_SHOWN]]
        if more := len(self.found) - len(shown):
            shown.append(f"and {more} more.")
        return InputError("\n".join(shown))

    def raise_any(self) -> None:
        if self.found:
            raise self.error()

    def describe(self, place: Place, message: str) -> str:
        keys = [key for key in place if isinstance(key, str)]
        line = next(filter(None, (self._line(keys[:n]) for n in range(len(keys), 0, -1))), None)
        where = f"{self.file}, line {line}" if line else self.file
        return f"{where}: {'.'.join(keys)}: {message}" if keys else f"{where}: {message}"

    def _line(self, keys: Sequence[str]) -> int | None:
        """The number of the line that defines a key, given as its path of names."""
        for start, line in enumerate(self.lines):
            if keys[-1] not in line or line.lstrip().startswith("#"):
                continue
            for end in range(start + 1, min(start + 200, len(self.lines)) + 1):
                with suppress(tomllib.TOMLDecodeError):
                    document = tomllib.loads("\n".join(self.lines[:end]) + "\n")
                    if _followed(document, keys) == list(keys):
                        return start + 1
                    break
        return None


def _followed(values: Any, keys: Place) -> list[str | int]:
    """The leading `keys` that exist in `values`; pydantic appends names of its own."""
    followed: list[str | int] = []
    for key in keys:
        # A lone value may stand for a list, and then has no positions to follow.
        in_list = isinstance(values, list) and isinstance(key, int)
        if not (key in values if isinstance(values, dict) else in_list):
            break
        values = values[key]
        followed.append(key)
    return followed


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    def models_in(annotation: Any) -> list[type[BaseModel]]:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return [annotation]
        return [found for argument in get_args(annotation) for found in models_in(argument)]

    for key in place:
        if key in model.model_fields:
            model = next(iter(models_in(model.model_fields[str(key)].annotation)), model)
    return list(model.model_fields)
