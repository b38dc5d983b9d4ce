"""The rules of `[endpoints.NAME]` that span several keys."""

from collections.abc import Iterator

from auditkit.contracts.outcomes import CONTINUOUS
from auditkit.errors import listing, suggest
from auditkit.protocol.problems import Problems
from auditkit.protocol.schema import EndpointKeys, ProtocolKeys

_SURVIVAL_ONLY = ("time", "status", "horizon")
_SCORED_ONLY = ("expect", "cut", "adjust", "treatment", "treated", "control")

Fault = tuple[tuple[str, ...], str]
"""The key at fault, if there is one, and what to do."""


def check_endpoints(keys: ProtocolKeys, problems: Problems) -> None:
    for name, endpoint in keys.endpoints.items():
        use = _scored_faults if endpoint.score else _learned_faults
        for key, message in (*_column_faults(endpoint), *use(name, endpoint, keys)):
            problems.add(("endpoints", name, *key), message)
    if keys.learned:
        for key, message in _outcome_faults(keys):
            problems.add(("outcome", *key), message)


def _written(endpoint: EndpointKeys, names: tuple[str, ...]) -> list[str]:
    fields = EndpointKeys.model_fields
    return [name for name in names if getattr(endpoint, name) != fields[name].default]


def _column_faults(endpoint: EndpointKeys) -> Iterator[Fault]:
    if endpoint.type == "binary":
        for key in _written(endpoint, _SURVIVAL_ONLY):
            yield (key,), 'a binary endpoint has none. Remove it, or set `type = "survival"`.'
    elif endpoint.column or not (endpoint.time and endpoint.status):
        yield (), "a survival endpoint names its two columns with `time` and `status`."
    elif endpoint.time.casefold() == endpoint.status.casefold():
        yield ("status",), "the time and the status must be two columns."
    lists = (endpoint.event, endpoint.no_event, endpoint.missing)
    labels = [label for one in lists for label in {label.casefold() for label in one}]
    if twice := [label for label in labels if labels.count(label) > 1]:
        yield (), f'"{min(twice)}" is in two of `event`, `no_event` and `missing`. Keep one.'


def _learned_faults(name: str, endpoint: EndpointKeys, keys: ProtocolKeys) -> Iterator[Fault]:
    if needs_score := _written(endpoint, _SCORED_ONLY):
        yield (needs_score[0],), "this needs `score`, the target whose prediction is judged."
    elif name not in (keys.outcome.targets or ()):
        yield (
            (),
            f'add "{name}" to `targets` under [outcome] to predict it, or give `score` and '
            "`expect` to judge another target's prediction against it.",
        )
    elif endpoint.type == "survival" and endpoint.horizon is None:
        yield (
            (),
            "give `horizon`, the time by which risk is predicted, in the unit of the column "
            f'"{endpoint.time}": for five years, `horizon = 5`, 60 or 1826.',
        )


def _scored_faults(name: str, endpoint: EndpointKeys, keys: ProtocolKeys) -> Iterator[Fault]:
    targets, score = keys.outcome.targets, str(endpoint.score)
    if not endpoint.expect:
        yield (
            (),
            f'say beforehand whether the prediction of {score} should be `expect = "lower"` or '
            '"higher" where the event occurs.',
        )
    if name in (targets or ()):
        yield (
            ("score",),
            f'an endpoint with `score` is not learned. Remove this line, or take "{name}" out of '
            "`targets` under [outcome].",
        )
    elif score in keys.scored or (targets and score not in targets):
        yield ("score",), f'"{score}" is not a target. {suggest(score, targets or ())}'
    for key in () if endpoint.treatment else _written(endpoint, ("treated", "control")):
        yield (key,), "this needs `treatment`, the covariate that holds the arm."
    if twice := {*map(str.casefold, endpoint.treated)} & {*map(str.casefold, endpoint.control)}:
        yield ("control",), f'"{min(twice)}" is in `treated` too. Keep it in one arm.'
    if not keys.cohorts_of("validation", "exploratory"):
        yield (), 'a scored endpoint is judged in a cohort with role "validation". Add one.'


def _outcome_faults(keys: ProtocolKeys) -> Iterator[Fault]:
    kinds = keys.target_types
    if keys.outcome.scales in ("zscore", "rank"):
        yield ("scales",), "events cannot be rescaled. Remove this line."
    if keys.outcome.choose:
        yield ("choose",), "a panel is chosen among continuous targets only. Remove this line."
    if keys.pooled and len(kinds) > 1:
        yield ("task",), "a pooled model needs targets of one type, with one horizon."
    if CONTINUOUS in kinds and keys.candidates:
        others = [target for target in keys.outcome.targets or () if target not in keys.endpoints]
        yield (
            ("targets",),
            f"a study learns either measurements or endpoints, and {listing(others)} has no table "
            "under [endpoints]. Give it one, or make two studies. To judge a predicted "
            "measurement against an endpoint, give the endpoint `score` and `expect`.",
        )
