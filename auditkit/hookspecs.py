"""The hooks. Each is called once, when plugins load, and hands over a `register(name, cls)`.

Plugins are chosen by name, so the order of calls decides nothing, and a name registered twice
is an error.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from auditkit.contracts.analysis import Analysis
    from auditkit.contracts.base import Register
    from auditkit.contracts.learner import Learner, Screen
    from auditkit.contracts.metrics import Metric
    from auditkit.contracts.source import Source
    from auditkit.contracts.split import SplitScheme
    from auditkit.contracts.transfer import Adapter, PanelRule

ENTRY_POINT_GROUP = "auditkit.plugins.v1"
hookspec = pluggy.HookspecMarker("auditkit")
hookimpl = pluggy.HookimplMarker("auditkit")


@hookspec
def register_sources(register: Register[Source]) -> None:
    """Offer data sources, which a cohort names with `source`."""


@hookspec
def register_learners(register: Register[Learner]) -> None:
    """Offer learners, which a model names with `learner`."""


@hookspec
def register_screens(register: Register[Screen]) -> None:
    """Offer feature screens, which a model names with `screen`."""


@hookspec
def register_metrics(register: Register[Metric]) -> None:
    """Offer metrics, which a protocol names with `primary_metric` or under `[metrics]`."""


@hookspec
def register_splits(register: Register[SplitScheme]) -> None:
    """Offer split schemes, which a `[splits.*]` table names with `name`."""


@hookspec
def register_analyses(register: Register[Analysis]) -> None:
    """Offer analyses, which run by default or when `[analyses]` names them."""


@hookspec
def register_panels(register: Register[PanelRule]) -> None:
    """Offer rules that choose targets, which `[outcome]` names with `choose`."""


@hookspec
def register_adapters(register: Register[Adapter]) -> None:
    """Offer domain adaptations, which an external cohort lists under `adapt`."""


@hookspec
def register_checklists(register: Callable[[str, Path], None]) -> None:
    """Offer reporting checklists, each a TOML file, to stand beside the built-in ones."""


@hookspec
def register_wording(register: Callable[[str, Path], None]) -> None:
    """Offer a TOML file of wording, whose rules `say` and `from_rule` know as "NAME/RULE"."""


@hookspec
def register_demos(register: Callable[[str, Callable[[Path, bool], list[Path]]], None]) -> None:
    """Offer a demo: `write(folder, full_size)` makes synthetic inputs and returns protocols."""


@hookspec
def register_fetchers(register: Callable[[str, Callable[..., list[Path]]], None]) -> None:
    """Offer a downloader for `auditkit fetch`: `fetch(name, folder, url=None)` returns files."""
