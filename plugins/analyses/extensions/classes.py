"""A split that holds out whole classes of targets, beside one that holds out single targets."""

from collections.abc import Iterator
from typing import Any

from auditkit.sdk import (
    MEAN,
    Analysis,
    Finding,
    Guardrail,
    Layer,
    StudyView,
    stats,
)

from .comparing import ModelPair


class ClassSplit(Analysis):
    """The best candidate on classes of targets that it has not seen."""

    by_default = True
    roles = frozenset({"development"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if layer.by != "class":
            return
        better = stats.metric_of(layer).better
        best = max(
            (ModelPair(layer, name, MEAN) for name in study.candidates),
            key=lambda one: better * one.score(one.model),
        )
        values: dict[str, Any] = {
            "split": layer.split,
            "model": best.model,
            "result": best.result(),
        }
        single = next((other for other in study.layers if other.by == "target"), None)
        if single is None:
            yield Guardrail.from_rule("classes-held-out", **values)
            return
        easier = ModelPair(single, best.model, MEAN)
        yield Guardrail.from_rule(
            "classes-and-targets-held-out",
            other=single.split,
            score=easier.score(best.model),
            mean=easier.score(MEAN),
            **values,
        )
