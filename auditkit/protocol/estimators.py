"""Writes a scikit-learn object as the import path and the parameters that a study seals.

A study is unlocked and replayed in other processes, so it never runs the object itself. Whatever
could not be built again from that text is refused.
"""

import inspect
import math
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

from auditkit.errors import InputError

_REMEDY = (
    "Write a function without arguments that returns the estimator, in a module that can be "
    "imported, and give that function as `estimator`."
)


def with_import_paths(table: Mapping[str, Any]) -> Mapping[str, Any]:
    """One table of a protocol, with text in place of its `estimator`, or of a bare `learner`."""
    if hasattr(table.get("learner"), "get_params"):
        return {**table, "learner": {"name": "sklearn", "estimator": table["learner"]}}
    given = table.get("estimator")
    steps: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not any(hasattr(step, "fit") or inspect.isfunction(step) for step in steps):
        return table
    names: list[str | None] = [None] * len(steps)
    if len(steps) == 1 and _is_plain_pipeline(steps[0]):
        names, steps = map(list, zip(*steps[0].steps, strict=True))
    paths = [step if isinstance(step, str) else _import_path(step) for step in steps]
    prefixes = _prefixes(steps)
    renamed = dict(zip(names, prefixes, strict=True))

    def respelled(keys: Any) -> Any:
        if not isinstance(keys, Mapping):
            return keys
        parts = ((str(key), *str(key).partition("__")[::2], value) for key, value in keys.items())
        return {renamed[a] + b if a in renamed else key: value for key, a, b, value in parts}

    written = {key: respelled(table[key]) for key in ("parameters", "grid") if key in table}
    stated = {key for keys in written.values() if isinstance(keys, Mapping) for key in keys}
    own = {
        prefix + name: _as_toml(step, name, value)
        for prefix, step in zip(prefixes, steps, strict=True)
        for name, value in _changed_parameters(step).items()
        if prefix + name not in stated
    }
    if own and isinstance(parameters := written.get("parameters", {}), Mapping):
        written["parameters"] = own | dict(parameters)
    return {**table, "estimator": paths if len(paths) > 1 else paths[0], **written}


def _is_plain_pipeline(step: Any) -> bool:
    """A pipeline that a list of its steps can stand for."""
    is_pipeline = f"{type(step).__module__}.{type(step).__name__}" == "sklearn.pipeline.Pipeline"
    return is_pipeline and all(hasattr(one, "fit") for _, one in step.steps)


def _maker(step: Any) -> Any:
    return step if inspect.isclass(step) or inspect.isfunction(step) else type(step)


def _import_path(step: Any) -> str:
    """The shortest path to a step's class or function, which is the one that its manual gives."""
    maker = _maker(step)
    name, parts = maker.__qualname__, maker.__module__.split(".")
    modules = (".".join(parts[:end]) for end in range(1, len(parts) + 1))
    home = next(
        (one for one in modules if getattr(sys.modules.get(one), name, None) is maker), None
    )
    if home in (None, "__main__"):
        raise InputError(
            f"{name} is defined in a script, a notebook or a function, where `unlock` and `replay` "
            "could not find it again. Move it to the top level of a module, and import it."
        )
    return f"{home}.{name}"


def _prefixes(steps: list[Any]) -> list[str]:
    """What precedes each step's parameters, by the rule of scikit-learn's `make_pipeline`."""
    if len(steps) == 1:
        return [""]
    names = [
        (
            step.replace(":", ".").rpartition(".")[2]
            if isinstance(step, str)
            else _maker(step).__name__
        ).lower()
        for step in steps
    ]
    counts = Counter(names)
    return [
        f"{name}-{names[: at + 1].count(name)}__" if counts[name] > 1 else f"{name}__"
        for at, name in enumerate(names)
    ]


def _changed_parameters(step: Any) -> dict[str, Any]:
    """An object's parameters that differ from its class's defaults."""
    if isinstance(step, str) or _maker(step) is step:
        return {}
    try:
        own, usual = step.get_params(deep=False), type(step)().get_params(deep=False)
    except (AttributeError, TypeError):
        raise InputError(
            f"{type(step).__name__} cannot be sealed as an import path and parameters, since it is "
            f"built from other objects, or has no `get_params`. {_REMEDY}"
        ) from None
    return {name: value for name, value in own.items() if not _same(value, usual.get(name))}


def _same(value: Any, default: Any) -> bool:
    # To scikit-learn 1 is a count and 1.0 a share, and NaN is a default that equals nothing.
    return value is default or (type(value) is type(default) and repr(value) == repr(default))


def _as_toml(step: Any, name: str, value: Any) -> Any:
    """A parameter as a protocol holds it, if the estimator would take it back in that form."""
    written = value.tolist() if hasattr(value, "tolist") else value
    written = list(written) if isinstance(written, tuple) else written
    if not _is_toml(written) or (isinstance(value, tuple) and _needs_tuple(step, name)):
        raise InputError(
            f"The parameter {name} of {type(step).__name__} is {value!r:.60}, which a protocol "
            f"cannot hold, so it could not be sealed. {_REMEDY}"
        )
    return written


def _needs_tuple(step: Any, name: str) -> bool:
    allowed = getattr(step, "_parameter_constraints", {}).get(name, ())
    return any(one is tuple for one in allowed) and not any(one is list for one in allowed)


def _is_toml(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_toml(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_is_toml, value))
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
