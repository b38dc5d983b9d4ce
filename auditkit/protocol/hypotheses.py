"""The rules of `[hypotheses.NAME]` that the protocol alone can check."""

from collections.abc import Iterator, Mapping

from auditkit.contracts.metrics import NamedMetric
from auditkit.errors import suggest
from auditkit.protocol.endpoints import Fault
from auditkit.protocol.metrics import judging_metric
from auditkit.protocol.problems import Problems
from auditkit.protocol.schema import HypothesisKeys, ProtocolKeys

MOST_HYPOTHESES = 256
"""The limit of the ledger's format."""


def check_hypotheses(keys: ProtocolKeys, problems: Problems) -> None:
    """Whether each names a cohort with outcomes, and is a question of its own."""
    if len(keys.hypotheses) > MOST_HYPOTHESES:
        problems.add(("hypotheses",), f"a study can seal {MOST_HYPOTHESES} at most. State fewer.")
    for name, one in keys.hypotheses.items():
        for key, message in (*_cohort_faults(one, keys), *_model_faults(one, keys)):
            problems.add(("hypotheses", name, *key), message)


def _cohort_faults(one: HypothesisKeys, keys: ProtocolKeys) -> Iterator[Fault]:
    development = keys.cohorts_of("development")
    internal = ["development"] if development else []
    if any(keys.cohorts[name].holdout for name in development):
        internal.append("holdout")
    allowed = [*keys.cohorts_of("validation", "exploratory"), *internal]
    if one.cohort in development:
        holdout = ', or "holdout" for its locked part' if "holdout" in internal else ""
        yield ("cohort",), f'write "development" for the cross-validation of {one.cohort}{holdout}.'
    elif one.cohort in keys.cohorts_of("projection"):
        yield ("cohort",), f"{one.cohort} is a projection, which has no outcomes to test it on."
    elif one.cohort == "holdout" and one.cohort not in allowed:
        yield ("cohort",), "there is no holdout. Give the development cohort `holdout = 0.2`."
    elif one.cohort not in allowed:
        yield ("cohort",), f'no cohort is named "{one.cohort}". {suggest(one.cohort, allowed)}'


def _model_faults(one: HypothesisKeys, keys: ProtocolKeys) -> Iterator[Fault]:
    several = len(keys.candidates) > 1
    if one.versus == (one.model or (None if several else next(iter(keys.candidates), None))):
        yield ("versus",), "a model cannot beat itself. Name another model, or give a number."
    if one.cohort == "development" and {one.model, one.versus} & {*keys.imported_out_of_fold}:
        yield (
            (),
            "imported out-of-fold predictions were made with these outcomes in view, so they can "
            "decide no hypothesis. The table `pairs` compares them; test them on a locked cohort.",
        )
    if one.cohort == "development" and several and not one.model and (one.target or one.metric):
        yield (
            (),
            "name the `model`. Cross-validation flatters the candidate that it selects, and that "
            "can be corrected only for the primary metric over all targets.",
        )


def metric_faults(
    one: HypothesisKeys, keys: ProtocolKeys, target: str, metrics: Mapping[str, NamedMetric]
) -> Iterator[Fault]:
    """Whether the metric can decide the hypothesis. `metrics` are those that suit `target`."""
    name = one.metric or judging_metric(keys, target)
    usable = [key for key, metric in metrics.items() if metric.better]
    if name not in metrics:
        yield (
            ("metric",),
            f'the study has no metric "{name}" for {target}. {suggest(name, usable)} A further '
            "metric is added under [metrics].",
        )
        return
    metric = metrics[name]
    low, high = metric.plugin.value_range
    if not metric.better:
        yield (
            ("metric",),
            f"neither a higher nor a lower {metric.title} is better. Choose one of: "
            f"{', '.join(usable)}.",
        )
    elif isinstance(one.versus, str):
        if abs(one.margin) >= high - low:
            yield ("margin",), f"the {metric.title} lies between {low:g} and {high:g}. Use less."
    elif not low < (bar := one.versus + metric.better * one.margin) < high:
        yield (
            ("versus",),
            f"the {metric.title} lies between {low:g} and {high:g}, so a test against {bar:g} "
            "could have only one result. Give a number within that range.",
        )
