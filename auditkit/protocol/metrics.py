"""Which metrics a study reports, and whether its primary metric can serve as one."""

from collections.abc import Collection, Mapping
from typing import Any

from auditkit.contracts.metrics import FORMAT_1_METRICS, NamedMetric
from auditkit.contracts.outcomes import OutcomeType
from auditkit.protocol.defaults import Precedent
from auditkit.protocol.problems import Place, Problems
from auditkit.protocol.schema import ProtocolKeys

_PRIMARY = ("outcome", "primary_metric")


def wanted_metrics(
    keys: ProtocolKeys, then: Precedent, installed: Collection[str]
) -> dict[str, tuple[dict[str, Any], Place]]:
    """Each metric's options, and the key at which to report a problem with it.

    The outcome type's defaults come first. A sealed study keeps those of its day, and gains none.
    """
    defaults = list(keys.outcome_type.metrics)
    if then.sealed:
        sealed = then.at("metrics").sealed or FORMAT_1_METRICS
        named = {*then.at("metrics").written, then.at("outcome").written.get("primary_metric")}
        defaults = [name for name in sealed if name in defaults or name not in named]
    if keys.endpoints:  # an amendment may bring an endpoint of a new type
        defaults += (name for kind in keys.target_types for name in kind.metrics)
        for endpoint in keys.scored.values():  # a ratio is no plugin: an analysis estimates it
            defaults += (name for name in endpoint.outcome_type.scored_metrics if name in installed)
    wanted: dict[str, tuple[dict[str, Any], Place]] = {
        name: ({}, ("metrics", name)) for name in defaults
    }
    wanted.setdefault(keys.outcome.primary_metric, ({}, _PRIMARY))
    for name, options in keys.metrics.items():
        wanted[name] = ({} if options is True else options, ("metrics", name))
    return wanted


def usual_metrics(kind: OutcomeType, scored: bool) -> tuple[str, ...]:
    return kind.scored_metrics if scored else kind.metrics


def judging_metric(keys: ProtocolKeys, target: str) -> str:
    """The primary metric of a target or a scored endpoint.

    `primary_metric` judges the first target's type. It judges another type too if it is a usual
    metric there, and is not merely the first type's default.
    """
    kind, primary = keys.type_of(target), keys.outcome.primary_metric
    if target in keys.scored:
        return kind.scored_metrics[0]
    carries_over = primary in kind.metrics and primary != keys.outcome_type.metrics[0]
    return primary if kind.name == keys.outcome_type.name or carries_over else kind.metrics[0]


def tuning_metric(keys: ProtocolKeys) -> str:
    """The metric by which inner folds choose settings.

    Risks are tuned by the Brier score, because a rank metric cannot see a miscalibrated penalty.
    """
    return "brier" if keys.learned else keys.outcome.primary_metric


def check_primary(
    keys: ProtocolKeys, metrics: Mapping[str, NamedMetric], problems: Problems
) -> None:
    """Tuning and selection need a metric in which either higher or lower is better."""
    primary = metrics.get(keys.outcome.primary_metric)
    first = keys.outcome_type.name
    if primary and first not in primary.plugin.outcome_types:
        problems.add(
            _PRIMARY,
            f"the {primary.title} cannot score the first target, which is {first}. Choose "
            f"another, such as {keys.outcome_type.metrics[0]}.",
        )
    elif primary and not primary.better:
        usable = ", ".join(name for name, metric in metrics.items() if metric.better)
        problems.add(
            _PRIMARY,
            f"neither a higher nor a lower {primary.title} is better, so it cannot rank models. "
            f"Choose one of: {usable}.",
        )
