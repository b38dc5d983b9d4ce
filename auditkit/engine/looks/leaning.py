"""Whether a win leans on a part of the outcomes that is in doubt, and fails without it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

from auditkit import stats
from auditkit.analysis_kit.hypotheses import Question, stated_questions
from auditkit.contracts.base import Bools
from auditkit.contracts.layer import Layer
from auditkit.protocol.resolve import Protocol


def leans_on(
    protocol: Protocol,
    layers: Sequence[Layer],
    selected: str | None,
    in_doubt: Callable[[Layer], Bools],
) -> bool:
    """`in_doubt` marks a layer's targets or, as a column, its samples."""
    for layer in (one for one in layers if one.observed is not None):
        whole = replace(layer, metrics=protocol.metrics_for(layer.targets[0]))
        rest = stats.only_cells(whole, ~in_doubt(whole))
        for claim in _claims(protocol, whole, selected) if rest is not whole else ():
            if not claim.can_be_asked(whole) or not stats.metric_of(whole, claim.metric).better:
                continue
            if (found := claim.compare(whole)).side > 0 >= (left := claim.compare(rest)).side:
                lift = found.gain.estimate - left.gain.estimate  # NaN if nothing is left
                if not lift < stats.comparison.LIFT * (found.standard_error or 0):
                    return True
    return False


def _claims(protocol: Protocol, layer: Layer, selected: str | None) -> Iterator[Question]:
    """The models that may lead the report against chance and each reference, and the hypotheses."""
    models, chance = stats.models(layer), stats.metric_of(layer).chance
    rivals: list[str | float] = [name for name in models if name in protocol.references]
    passed_over = set(protocol.candidates) - {selected} if selected else set()
    leading = [name for name in models if name not in rivals and name not in passed_over]
    for model, versus in product(leading, rivals if chance is None else [chance, *rivals]):
        yield Question("", model, versus, None, layer.metric, 0.0)
    for model in leading:
        yield from stated_questions(layer, protocol.keys, model)
