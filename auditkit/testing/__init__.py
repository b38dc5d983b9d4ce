"""The conformance kit: what each contract promises, as checks that any plugin can be put to."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from auditkit.contracts.analysis import Analysis
from auditkit.contracts.base import Plugin
from auditkit.contracts.learner import Learner, Screen
from auditkit.contracts.metrics import Metric
from auditkit.contracts.source import Source
from auditkit.contracts.split import SplitScheme
from auditkit.contracts.transfer import Adapter, PanelRule
from auditkit.errors import AuditkitError, PluginError, suggest
from auditkit.testing.analyses import AnalysisTrial
from auditkit.testing.choices import AdapterTrial, PanelTrial, ScreenTrial, SplitTrial
from auditkit.testing.example import write_example
from auditkit.testing.learners import LearnerTrial
from auditkit.testing.metrics import MetricTrial
from auditkit.testing.rehearsal import rehearse
from auditkit.testing.sources import SourceTrial
from auditkit.testing.trial import ConformanceError, Trial, scratch_home

__all__ = [
    "Check",
    "ConformanceError",
    "check_plugin",
    "checks_for",
    "parametrize_with_checks",
    "rehearse",
    "write_example",
]
TRIALS: dict[type, type[Trial[Any]]] = {
    Source: SourceTrial,
    Learner: LearnerTrial,
    Metric: MetricTrial,
    Screen: ScreenTrial,
    SplitScheme: SplitTrial,
    Analysis: AnalysisTrial,
    PanelRule: PanelTrial,
    Adapter: AdapterTrial,
}


@dataclass(frozen=True)
class Check:
    """One check of one plugin. Calling it raises a ConformanceError if the plugin fails."""

    trial: Trial[Any]
    name: str

    def __repr__(self) -> str:
        return f"{self.trial.subject}-{self.name}"

    def __call__(self) -> None:
        try:
            with scratch_home():
                getattr(self.trial, f"check_{self.name}")()
        except (ConformanceError, AuditkitError) as error:
            raise ConformanceError(f"{self}: {error}") from error
        except Exception as error:
            raise ConformanceError(f"{self}: {type(error).__name__}: {error}") from error


def checks_for(plugin: Plugin, *, measure: str = "gene_effect") -> list[Check]:
    """Every check of this plugin's kind. A source is asked for the outcomes of `measure`."""
    for base, kind in TRIALS.items():
        if isinstance(plugin, base):
            trials = kind.all_for(plugin, measure)
            return [Check(trial, name) for trial in trials for name in kind.promises()]
    raise PluginError(
        f"{plugin!r} is not a plugin with its options filled in. "
        "Give an instance, such as MyLearner() or MySource(path=FOLDER)."
    )


def check_plugin(plugin: Plugin, *, measure: str = "gene_effect") -> None:
    """Run every check, and raise one ConformanceError that lists all failures."""
    failures = []
    for check in checks_for(plugin, measure=measure):
        try:
            check()
        except ConformanceError as error:
            failures.append(error)
    if failures:
        raise ConformanceError("\n".join(map(str, failures))) from failures[0]


def parametrize_with_checks(
    plugins: Iterable[Plugin],
    *,
    measure: str = "gene_effect",
    expected_failures: Mapping[str, str] | None = None,
) -> Callable[[Any], Any]:
    """Make a pytest test with the argument `check` run once for each check of each plugin.

    `expected_failures` gives a reason by the name of a check, which must then fail.
    """
    import pytest

    checks = [check for plugin in plugins for check in checks_for(plugin, measure=measure)]
    names, marks = {check.name for check in checks}, {}
    for name, reason in (expected_failures or {}).items():
        if name not in names:
            raise PluginError(f'No check is named "{name}". {suggest(name, names)}')
        marks[name] = pytest.mark.xfail(reason=reason, raises=ConformanceError, strict=True)
    cases = [pytest.param(one, id=repr(one), marks=marks.get(one.name, ())) for one in checks]
    return pytest.mark.parametrize("check", cases)
