"""The table `hypotheses`, and the sentences that give each verdict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from auditkit.contracts.findings import Guardrail, Method, Table
from auditkit.contracts.formats import Vocabulary
from auditkit.contracts.interval import Interval
from auditkit.contracts.text import Text, say
from auditkit.record.findings import SealedFinding, defined
from auditkit.record.hypotheses import CHANCE, CONSTANT, Hypothesis
from auditkit.record.wording import reworded_body, sealed_form

HYPOTHESES = "hypotheses"
_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("name", "cohort", "model", "versus", "target", "metric"), pl.String),
    **dict.fromkeys(("margin", "estimate", "low", "high", "p", "p_adjusted"), pl.Float64),
    **dict.fromkeys(("verdict", "evidence"), pl.String),
    "primary": pl.Boolean,
    "state": pl.String,
    "entry": pl.Int64,
}
_PRINTED = (
    "name",
    "cohort",
    "target",
    "score",
    "versus",
    "versus_score",
    "estimate",
    "low",
    "high",
    "p_adjusted",
    "verdict",
)


def hypotheses_table(hypotheses: Sequence[Hypothesis]) -> pl.DataFrame:
    """A row for each hypothesis. One that is yet to be tested has no figures and no verdict."""
    rows = [
        vars(one)
        | (one.gain.columns() if one.gain else {})
        | {"name": name, "versus": _versus(one), "entry": one.sealed}
        for name, one in zip(_names(hypotheses), hypotheses, strict=True)
    ]
    return defined(
        pl.DataFrame([[row.get(k) for k in _SCHEMA] for row in rows], _SCHEMA, orient="row")
    )


def _versus(one: Hypothesis) -> str:
    return one.versus if isinstance(one.versus, str) else f"{one.versus:.10g}"


def _names(hypotheses: Sequence[Hypothesis]) -> Iterator[str]:
    """An earlier form of a hypothesis is told from a later one by the entry that sealed it."""
    taken = set()
    for one in hypotheses:
        yield f"{one.name} (entry {one.sealed})" if one.name in taken else one.name
        taken.add(one.name)


def cohort_phrase(cohort: str) -> Text:
    """What follows "in": "the holdout", "cross-validation" or a cohort's name."""
    if cohort in ("development", "holdout"):
        return say("hypothesis-internal", holdout=cohort == "holdout")
    return say("cohort-name", cohort=cohort)


def claim(one: Hypothesis) -> Text:
    """Such as "expression predicts SN38 better than marker in CTD2"."""
    if one.versus == CHANCE.get(one.metric or "") and not one.margin:
        rule = "claim-beats-chance"
    elif not isinstance(one.versus, str):
        rule = "claim-beats-number"
    elif one.margin < 0:
        rule = "claim-non-inferior"
    else:
        rule = "claim-beats-model"
    return say(
        rule,
        model=say("hypothesis-model", model=one.model),
        versus=one.versus,
        metric=say("hypothesis-metric", metric=one.metric),
        target=one.target or "",
        margin=abs(one.margin),
        lenient=one.margin < 0,
        where=cohort_phrase(one.cohort),
    )


def verdict(one: Hypothesis) -> Guardrail:
    """What became of a hypothesis: an alert if it was withdrawn, and otherwise a finding."""
    values: dict[str, Any] = {
        "name": one.name,
        "primary": one.primary,
        "claim": claim(one),
        "label": one.evidence,
        "entry": one.sealed,
        "late": not one.in_advance,
        "result": _result(one) if one.verdict else None,
    }
    if one.state != "in force":
        dropped = one.state == "dropped"
        return Guardrail.from_rule(
            "hypothesis-withdrawn", dropped=dropped, verdict=one.verdict, **values
        )
    rules = {
        "supported": "hypothesis-supported",
        "refuted": "hypothesis-refuted",
        "inconclusive": "hypothesis-inconclusive",
        None: "hypothesis-untested",
    }
    rule = "hypothesis-among-tries" if one.p_among_tries else rules[one.verdict]
    if one.met_by_chance:
        rule = "hypothesis-met-by-chance"
    return Guardrail.from_rule(rule, **values)


def _result(one: Hypothesis) -> Text:
    if one.gain is None or one.score is None:
        return say("hypothesis-no-result")
    against_model = isinstance(one.versus, str)
    return say(
        "hypothesis-result",
        metric=say("hypothesis-metric", metric=one.metric),
        target=one.target,
        against_model=against_model,
        score=Interval(one.score.estimate) if against_model else one.score,
        other=one.versus_score,
        gain=one.gain,
        lower_is_better=one.gain.estimate * (one.score.estimate - (one.versus_score or 0)) < 0,
        has_interval=one.gain.low is not None or one.near_chance or bool(one.doubt),
        one_of_several=one.one_of_several,
        tests=one.tests,
        p_adjusted=one.p_adjusted,
        near_chance=one.near_chance and not one.met_by_chance,
        doubt=_doubt(one.doubt),
        earlier=one.tries - 1,
        p_among_tries=one.p_among_tries,
    )


def hypothesis_findings(hypotheses: Sequence[Hypothesis]) -> Iterator[SealedFinding]:
    """Each verdict, one table of them all, and the Methods' sentences."""
    if not hypotheses:
        return
    for one in hypotheses:
        label = one.evidence if one.verdict else ""
        yield SealedFinding(verdict(one), HYPOTHESES, evidence=label, seq=one.sealed)
    scores = pl.Series([one.score and one.score.estimate for one in hypotheses], dtype=pl.Float64)
    theirs = [one.versus_score if isinstance(one.versus, str) else None for one in hypotheses]
    frame = hypotheses_table(hypotheses).with_columns(
        score=scores, versus_score=pl.Series(theirs, dtype=pl.Float64)
    )
    frame, several = frame.select(*_PRINTED, "evidence"), len(hypotheses) > 1
    headings = {
        "name": say("hypothesis-heading"),
        "estimate": say("hypothesis-gain-heading"),
        "p_adjusted": say("hypothesis-p-heading", several=several),
        "versus_score": say("hypothesis-versus-score-heading"),
    }
    title, note = say("hypotheses-title"), say("hypotheses-note", several=several)
    yield SealedFinding(Table(HYPOTHESES, frame, title, note, "results", headings), HYPOTHESES)
    yield SealedFinding(Method(say("hypotheses-method", several=several)), HYPOTHESES)


def forecasts(findings: Sequence[SealedFinding]) -> dict[str, str]:
    """By hypothesis, the sentence that gives its chance."""
    return {str(values["name"]): said for _, said, values in _rows(findings, "forecast-")}


def verdict_sentences(findings: Sequence[SealedFinding]) -> list[str]:
    """One on each hypothesis in force, and after an untested one its forecast."""
    chances, said = forecasts(findings), []
    for rule, sentence, values in _rows(findings, "hypothesis-"):
        if rule != "hypothesis-withdrawn":  # that is an alert
            said.append(sentence)
        if rule == "hypothesis-untested" and values["name"] in chances:
            said.append(chances[values["name"]])
    return said


def _rows(
    findings: Sequence[SealedFinding], family: str
) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    for row in (one.finding for one in findings):
        if isinstance(row, Guardrail) and row.values and row.rule.startswith(family):
            yield row.rule, row.observed, row.values


def reworded(sealed: SealedFinding, vocabulary: Vocabulary) -> SealedFinding:
    """A finding that was just derived, in the study's own words, as a sealed one would read."""
    body, beside = sealed_form(sealed.finding)
    stored = {"type": type(sealed.finding).__name__.lower(), "body": body, **beside}
    return replace(sealed, finding=replace(sealed.finding, **reworded_body(stored, vocabulary)))


def _doubt(cause: str | None) -> str:
    if cause == CONSTANT:
        return say("hypothesis-doubt-constant")
    if cause in ("guesses", "own-fit", "follow-up", "origin"):
        return say(f"hypothesis-doubt-{cause}")
    return say("hypothesis-doubt-batches", column=cause) if cause else ""
