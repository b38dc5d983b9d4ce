"""Which metrics a study reports, and whether its primary metric can serve as one."""

from collections.abc import Mapping
from typing import Any

from auditkit.contracts.metrics import FORMAT_1_METRICS, MetricFacts
from auditkit.protocol.defaults import Precedent
from auditkit.protocol.problems import Place, Problems
from auditkit.protocol.schema import ProtocolKeys

_PRIMARY = ("outcome", "primary_metric")


def wanted_metrics(keys: ProtocolKeys, then: Precedent) -> dict[str, tuple[dict[str, Any], Place]]:
    """Each metric's options, and the key at which to report a problem with it.

    The outcome type's defaults come first. A sealed study keeps those of its day, and gains none.
    """
    defaults = list(keys.outcome_type.metrics)
    if then.sealed:
        sealed = then.at("metrics").sealed or FORMAT_1_METRICS
        named = {*then.at("metrics").written, then.at("outcome").written.get("primary_metric")}
        defaults = [name for name in sealed if name in defaults or name not in named]
    wanted: dict[str, tuple[dict[str, Any], Place]] = {
        name: ({}, ("metrics", name)) for name in defaults
    }
    wanted.setdefault(keys.outcome.primary_metric, ({}, _PRIMARY))
    for name, options in keys.metrics.items():
        wanted[name] = ({} if options is True else options, ("metrics", name))
    return wanted


def check_primary(
    keys: ProtocolKeys, metrics: Mapping[str, MetricFacts], problems: Problems
) -> None:
    """Tuning and selection need a metric in which either higher or lower is better."""
    primary = metrics.get(keys.outcome.primary_metric)
    if primary and not primary.better:
        usable = ", ".join(name for name, metric in metrics.items() if metric.better)
        problems.add(
            _PRIMARY,
            f"neither a higher nor a lower {primary.title} is better, so it cannot rank models. "
            f"Choose one of: {usable}.",
        )
