"""Prediction studies that a sceptic can check."""

from importlib import import_module

# Spelled out, because `verify` is timed in milliseconds and `typing` takes several.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from auditkit.contracts.block import Block
    from auditkit.errors import AuditkitError, InputError, PluginError, RefusedError
    from auditkit.hookspecs import hookimpl
    from auditkit.study import Study, check, run

__all__ = [
    "AuditkitError",
    "Block",
    "InputError",
    "PluginError",
    "RefusedError",
    "Study",
    "check",
    "hookimpl",
    "run",
]
DISTRIBUTION = "auditkit-studies"
_HOMES = {"Block": "contracts.block", "hookimpl": "hookspecs"}


def __getattr__(name: str) -> object:
    """Import on first use, so that `auditkit verify` loads no numerical library."""
    if name not in __all__:
        raise AttributeError(f"module 'auditkit' has no attribute '{name}'")
    home = _HOMES.get(name, "errors" if name.endswith("Error") else "study")
    return getattr(import_module(f"auditkit.{home}"), name)
