"""Hyperparameters that a protocol gives as one number or as a list to tune over."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


ONE_OR_MORE = (Field(min_length=1), BeforeValidator(as_list))
Penalties = Annotated[
    list[Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]], *ONE_OR_MORE
]
Shares = Annotated[list[Annotated[float, Field(ge=0, le=1, strict=True)]], *ONE_OR_MORE]


def descending(values: Iterable[float]) -> list[float]:
    """Each value once, the strongest penalty first, so that it wins a tie."""
    return sorted(set(values), reverse=True)


def spell(name: str, values: Iterable[Any]) -> str:
    """A hyperparameter's values, for a report's Methods."""
    words = [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
    return f"{name} = {words[0]}" if len(words) == 1 else f"{name} in {{{', '.join(words)}}}"
