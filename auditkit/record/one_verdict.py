"""Gives a result one verdict, where both a hypothesis and a cohort's finding judge it.

A finding allows for the number of cohorts, and a hypothesis for the other hypotheses, whose
results may come later. The hypothesis was stated in advance, so its rule decides.
"""

from dataclasses import replace

from auditkit.contracts.findings import Guardrail
from auditkit.contracts.names import MEAN
from auditkit.contracts.text import say
from auditkit.record.findings import SealedFinding
from auditkit.record.hypotheses import Hypothesis
from auditkit.record.hypothesis_findings import cohort_phrase

_WINS = ("finding-better", "risks-beyond-chance", "scored-as-expected")
_SECONDARY, _AMONG_TRIES = "secondary-one-of-several", "lead-among-tries"
_LEADS = (*_WINS, _SECONDARY, _AMONG_TRIES)


def claims_a_lead(sealed: SealedFinding) -> bool:
    """Whether it reports a lead whose own interval excludes zero, adjusted away or not."""
    row = sealed.finding
    return isinstance(row, Guardrail) and bool(row.values) and row.rule in _LEADS


def as_judged_by(sealed: SealedFinding, one: Hypothesis, chance: float | None) -> SealedFinding:
    """A finding that `claims_a_lead`, under a hypothesis about the same layer and metric."""
    row = sealed.finding
    assert isinstance(row, Guardrail) and row.values
    values, other = row.values, row.values.get("other") or MEAN
    over_chance = chance is not None and not isinstance(one.versus, str) and one.versus >= chance
    same_rival = one.versus == other or (other == MEAN and over_chance)
    if not same_rival or one.margin < 0 or one.model not in (values.get("model"), *row.models):
        return sealed
    if one.verdict == "supported" and not one.p_among_tries and "win" in values:
        own = {key.removeprefix("win_"): values[key] for key in values if key.startswith("win_")}
        row = Guardrail.from_rule(values["win"], cohorts=row.cohorts, models=row.models, **own)
    elif one.p_among_tries and row.rule == _AMONG_TRIES and not one.margin:
        own = {**values, "p_adjusted": one.p_among_tries}
        row = Guardrail.from_rule(row.rule, cohorts=row.cohorts, models=row.models, **own)
    elif one.one_of_several and not one.margin and one.versus in (other, chance):
        defaults = {"where": cohort_phrase(one.cohort), "corrected": None, "other": None}
        figures = {key: values.get(key, default) for key, default in defaults.items()}
        row = Guardrail.from_rule(
            _SECONDARY,
            cohorts=row.cohorts,
            models=row.models,
            model=one.model,
            metric=say("metric-title", metric=one.metric),
            score=values["score"],
            comparisons=one.tests,
            p_adjusted=one.p_adjusted,
            **figures,
        )
    return replace(sealed, finding=row)
