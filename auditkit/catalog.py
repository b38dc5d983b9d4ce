"""Finds the installed plugins, and hands them out by name."""

import hashlib
import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import pluggy

from auditkit import DISTRIBUTION, hookspecs
from auditkit.contracts.analysis import Analysis
from auditkit.contracts.learner import Learner, Screen
from auditkit.contracts.metrics import Metric
from auditkit.contracts.source import Source
from auditkit.contracts.split import SplitScheme
from auditkit.contracts.text import add_wording
from auditkit.contracts.transfer import Adapter, PanelRule
from auditkit.errors import InputError, PluginError, suggest

KINDS: dict[str, tuple[str, type]] = {
    "source": ("register_sources", Source),
    "learner": ("register_learners", Learner),
    "screen": ("register_screens", Screen),
    "metric": ("register_metrics", Metric),
    "split": ("register_splits", SplitScheme),
    "analysis": ("register_analyses", Analysis),
    "panel": ("register_panels", PanelRule),
    "adapter": ("register_adapters", Adapter),
    "checklist": ("register_checklists", object),
    "wording": ("register_wording", object),
    "demo": ("register_demos", object),
    "fetcher": ("register_fetchers", object),
}


@dataclass(frozen=True)
class Offer:
    """One thing that a plugin registered, and where it came from."""

    kind: str
    name: str
    value: Any
    distribution: str
    version: str

    @property
    def built_in(self) -> bool:
        return self.distribution == DISTRIBUTION

    @property
    def sha256(self) -> str | None:
        """A digest of the code that defines it; None for a class typed into a notebook."""
        module = inspect.getmodule(self.value)
        if not (file := getattr(module, "__file__", None)):
            return None
        path = Path(file).parent if getattr(module, "__package__", None) else Path(file)
        # A class may lean on any module of its package.
        while not self.built_in and path.is_dir() and (path.parent / "__init__.py").exists():
            path = path.parent
        return _code_digest(path)


@cache
def _code_digest(path: Path) -> str:
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    # Line ends differ between checkouts of the same code.
    code = b"\0".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return hashlib.sha256(code).hexdigest()


class Catalog:
    """The installed plugins, and any `extra` modules or objects that implement hooks.

    Without `built_in`, auditkit's own plugins are not loaded.
    """

    def __init__(self, extra: Iterable[object] = (), *, built_in: bool = True) -> None:
        self.offers: list[Offer] = []
        self.broken: dict[str, str] = {}
        origin_of = cache(_origin)  # reading a distribution's name parses all its metadata
        for point in metadata.entry_points(group=hookspecs.ENTRY_POINT_GROUP):
            origin = origin_of(point.dist)
            if origin[0] == DISTRIBUTION:
                # A fault here is raised: a study must never lose a default analysis in silence.
                self.offers += _built_in_offers(point.load(), origin[1]) if built_in else []
                continue
            try:
                self.offers += _offers_of(point.load(), *origin)
            except Exception as error:
                self.broken[f"{point.name} ({origin[0]})"] = f"{type(error).__name__}: {error}"
        for plugin in extra:
            self.offers += _offers_of(plugin, "not installed", "")

    def names(self, kind: str) -> list[str]:
        return list(dict.fromkeys(offer.name for offer in self.offers if offer.kind == kind))

    def values(self, kind: str) -> dict[str, Any]:
        return {name: self.find(kind, name).value for name in self.names(kind)}

    def find(self, kind: str, name: str) -> Offer:
        found = [offer for offer in self.offers if (offer.kind, offer.name) == (kind, name)]
        if len(found) > 1:
            origins = " and ".join(offer.distribution for offer in found)
            raise PluginError(
                f'The {kind} "{name}" is registered more than once, by {origins}. '
                "Uninstall one, or rename it."
            )
        if not found:
            broken = "".join(
                f" The plugin {plugin} failed to load: {why}."
                for plugin, why in self.broken.items()
            )
            raise InputError(
                f'No {kind} is named "{name}". {suggest(name, self.names(kind))}{broken}'
            )
        return found[0]


def _origin(distribution: metadata.Distribution | None) -> tuple[str, str]:
    return (distribution.name, distribution.version) if distribution else ("unknown", "")


@cache
def _built_in_offers(plugin: object, version: str) -> list[Offer]:
    return _offers_of(plugin, DISTRIBUTION, version)


def _offers_of(plugin: object, distribution: str, version: str) -> list[Offer]:
    offers = []

    def register(kind: str, name: str, value: Any) -> None:
        base = KINDS[kind][1]
        if base is not object and not (isinstance(value, type) and issubclass(value, base)):
            raise PluginError(f'The {kind} "{name}" must be a subclass of {base.__name__}.')
        if inspect.isabstract(value):
            lacking = ", ".join(sorted(value.__abstractmethods__))
            raise PluginError(f'The {kind} "{name}" must define: {lacking}.')
        if kind == "wording":
            add_wording(name, value)
        offers.append(Offer(kind, name, value, distribution, version))

    # One manager for each plugin, so that a fault in one cannot reach another.
    manager = pluggy.PluginManager("auditkit")
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    manager.check_pending()
    for kind, (hook, _) in KINDS.items():
        getattr(manager.hook, hook)(register=partial(register, kind))
    return offers
