"""Hyperparameters that a protocol gives as one number or as a list to tune over."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from auditkit.sdk import InputError, Setting

MOST_SETTINGS = 5000


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class _OrOne:
    """Tells the JSON Schema that one value may stand for the list."""

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> dict[str, Any]:
        several = handler(core)
        return {"anyOf": [several["items"], several]}


ONE_OR_MORE = (Field(min_length=1), BeforeValidator(as_list), _OrOne())
Penalties = Annotated[
    list[Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]], *ONE_OR_MORE
]
PenaltiesOrNone = Annotated[
    list[Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]], *ONE_OR_MORE
]
Shares = Annotated[list[Annotated[float, Field(ge=0, le=1, strict=True)]], *ONE_OR_MORE]
Rates = Annotated[list[Annotated[float, Field(ge=0, lt=1, strict=True)]], *ONE_OR_MORE]


def check_size(settings: int, remedy: str) -> None:
    if settings > MOST_SETTINGS:
        raise InputError(
            f"A learner's grid has {settings:,} settings, and the limit is {MOST_SETTINGS:,}. "
            + remedy
        )


def combinations(grid: Mapping[str, Sequence[Any]]) -> list[Setting]:
    """Every choice of one value for each key; the first key changes slowest."""
    check_size(math.prod(map(len, grid.values())), "List fewer values.")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def descending(values: Iterable[float]) -> list[float]:
    """The distinct penalties, strongest first, so that the strongest wins a tie."""
    return sorted(set(values), reverse=True)


def spell(name: str, values: Iterable[Any]) -> str:
    """A hyperparameter's values, for a report's Methods."""
    words = [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
    return f"{name} = {words[0]}" if len(words) == 1 else f"{name} in {{{', '.join(words)}}}"
