"""The protocol's hypotheses, as questions about one layer."""

from collections.abc import Iterator
from dataclasses import dataclass

from auditkit import stats
from auditkit.contracts.analysis import StudyView
from auditkit.contracts.layer import Layer
from auditkit.protocol.schema import ProtocolKeys


@dataclass(frozen=True)
class Question:
    """A hypothesis with its defaults filled in."""

    name: str
    model: str
    versus: str | float
    target: str | None
    """None for all the targets of a layer that has several."""
    metric: str
    margin: float

    @property
    def models(self) -> list[str]:
        return [self.model, self.versus] if isinstance(self.versus, str) else [self.model]

    def can_be_asked(self, layer: Layer) -> bool:
        """Whether the layer holds the models and the target, on a scale that suits the metric."""
        metric = stats.metrics_of(layer).get(self.metric)
        return (
            set(self.models) <= set(stats.models(layer))
            and self.target in (None, *layer.targets)
            and metric is not None
            and (metric.scale_free or not layer.rank_only)
        )

    def compare(self, layer: Layer, optimism: float = 0.0) -> stats.Comparison:
        return stats.compare(
            layer,
            self.model,
            self.versus,
            metric=self.metric,
            margin=self.margin,
            target=self.target if len(layer.targets) > 1 else None,
            optimism=optimism,
        )


def questions(layer: Layer, study: StudyView) -> Iterator[Question]:
    """The hypotheses that this layer decides. In development, only the first split decides any."""
    decides = any(one.cohort == layer.cohort for one in study.keys.hypotheses.values())
    if decides and layer.split in (None, next(iter(study.keys.splits), None)):
        yield from stated_questions(layer, study.keys, stats.main_model(layer, study))


def stated_questions(layer: Layer, protocol: ProtocolKeys, leading: str) -> Iterator[Question]:
    """The hypotheses about a layer's cohort and targets. Those that name no model get `leading`."""
    spelled = {target.casefold(): target for target in layer.targets}
    only = layer.targets[0] if len(layer.targets) == 1 else None
    for name, keys in protocol.hypotheses.items():
        target = keys.target
        if target and target not in layer.targets:
            target = spelled.get(target.casefold(), target)
        # Without endpoints a cohort has one layer, so it answers even for a target that it lacks.
        named_here = target in layer.targets or not protocol.endpoints
        if keys.cohort == layer.cohort and (named_here if target else layer.part is None):
            model, metric = keys.model or leading, keys.metric or layer.metric
            yield Question(name, model, keys.versus, target or only, metric, keys.margin)
