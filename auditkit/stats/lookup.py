"""Finds a metric by its name: among a layer's own metrics, or else among the installed ones."""

from collections.abc import Iterator, Mapping
from functools import cache

from auditkit.catalog import Catalog
from auditkit.contracts.layer import Layer
from auditkit.contracts.metrics import NamedMetric, layer_metric
from auditkit.contracts.outcomes import CONTINUOUS, OutcomeType
from auditkit.errors import InputError, PluginError


class UnknownMetricError(PluginError, KeyError):
    """No metric of that name can score these outcomes."""

    __str__ = PluginError.__str__  # KeyError's would put the message in quotes


_installed_plugins = cache(Catalog)


@cache
def installed_metric(name: str, outcome_type: OutcomeType = CONTINUOUS) -> NamedMetric:
    """The installed metric of that name, with its default options."""
    try:
        metric = _installed_plugins().find("metric", name).value
    except InputError as error:
        raise UnknownMetricError(str(error)) from None
    if outcome_type.name not in metric.outcome_types:
        raise UnknownMetricError(f'The metric "{name}" cannot score {outcome_type.name} outcomes.')
    return NamedMetric.of(name, metric(), outcome_type)


class _DefaultMetrics(Mapping[str, NamedMetric]):
    def __getitem__(self, name: str) -> NamedMetric:
        return installed_metric(name)

    def __iter__(self) -> Iterator[str]:
        return iter(CONTINUOUS.metrics)

    def __len__(self) -> int:
        return len(CONTINUOUS.metrics)


METRICS: Mapping[str, NamedMetric] = _DefaultMetrics()
"""Lists the default metrics of continuous outcomes, and looks up any installed metric. It knows
nothing of a study, so an analysis should ask `metric_of` or `metrics_of`."""


def metrics_of(layer: Layer) -> Mapping[str, NamedMetric]:
    """The metrics that the layer's study sealed, or the defaults for a layer made by hand."""
    kind = layer.outcome_type
    return layer.metrics or {name: installed_metric(name, kind) for name in kind.metrics}


def metric_of(layer: Layer, name: str | None = None) -> NamedMetric:
    """The metric of that name, by default the one that judges the layer."""
    name = name or layer.metric
    return layer.metrics.get(name) or installed_metric(name, layer.outcome_type)


def rank_metric(layer: Layer) -> str:
    """The layer's metric if it is free of scale, or else the first of its metrics that is."""
    metrics = {**metrics_of(layer), layer.metric: metric_of(layer)}
    return layer_metric(metrics, layer.metric, rank_only=True)
