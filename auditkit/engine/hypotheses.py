"""Tests each hypothesis when its cohort is evaluated. `record.hypotheses` gives the verdicts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from auditkit import stats
from auditkit.analysis_kit.hypotheses import Question, questions
from auditkit.analysis_kit.rivals import claims_features, is_constant
from auditkit.contracts.findings import Table
from auditkit.contracts.interval import Interval
from auditkit.contracts.layer import Layer
from auditkit.contracts.text import say
from auditkit.engine.view import View
from auditkit.ledger.verifier import EXPLORATORY, weakest
from auditkit.record.findings import SealedFinding
from auditkit.record.hypotheses import CONSTANT, DOUBT, TEST_SCHEMA, TESTS, HypothesisHistory
from auditkit.record.study import Record
from auditkit.stats.comparison import p_of_skill


def sealed_tests(record: Record, view: View, cohort: str) -> list[SealedFinding]:
    """The table of the tests on a cohort, each with the label that it has earned."""
    planned = {one["name"]: one for one in record.history.plan.get("hypotheses", ())}
    if not any(one["cohort"] == cohort for one in planned.values()):
        return []
    history = HypothesisHistory(record.entries)
    in_force = {one.name: one for one in record.hypotheses if one.state == "in force"}
    rows, labels = [], []
    for layer in (one for one in view.layers if one.cohort == cohort):
        for question in questions(layer, view):
            stated = planned[question.name]
            rows.append(row := {"key": stated["key"]} | _test(question, layer, view))
            label = history.judge_hypothesis(stated)[0]
            if in_force[question.name].among_tries(row.get("p"), row.get("side", 0)):
                label = weakest([label, EXPLORATORY])
            labels.append(label)
    frame = pl.DataFrame(rows, schema=TEST_SCHEMA)
    if any(doubts := [row.get(DOUBT) for row in rows]):
        frame = frame.with_columns(pl.Series(DOUBT, doubts, pl.String))
    table = Table(TESTS, frame, say("hypothesis-tests-title"), place="data")
    return [SealedFinding(table, "engine", cohort, row_labels=pl.Series(labels, dtype=pl.String))]


def claimed_labels(
    record: Record, cohort: str, findings: Sequence[SealedFinding]
) -> dict[str, Any]:
    """The field by which an `evaluate` entry states its hypotheses' labels to a verifier."""
    in_force = (one for one in record.history.hypotheses() if one["label"])
    labels = {one["name"]: one["label"] for one in in_force if one["cohort"] == cohort}
    for one in findings:
        if labels and isinstance(one.finding, Table) and one.finding.name == TESTS:
            assert one.row_labels is not None
            labels.update(zip(one.finding.frame["name"], one.row_labels, strict=True))
    return {"hypothesis_labels": labels} if labels else {}


def _test(question: Question, layer: Layer, view: View) -> dict[str, Any]:
    row = {
        "name": question.name,
        "model": question.model,
        "target": question.target,
        "metric": question.metric,
    }
    if not question.can_be_asked(layer):
        return row
    chosen_here = view.keys.hypotheses[question.name].model is None
    optimism = stats.selection_optimism(layer, view, question.model) if chosen_here else 0.0
    found = question.compare(layer, optimism)
    score = found.score or _plus(found.difference, float(question.versus))
    hollow = found.verdict == "artefact" and not found.doubt
    gain, p = _beside_chance(question, layer, found, optimism) if hollow else (found.gain, found.p)
    # An error has no chance level, so its own interval cannot show that a low bar took no skill.
    lacks_skill = found.side > 0 and found.metric.chance is None and found.margin < 0
    if lacks_skill:
        skill = p_of_skill(layer, question.model, question.target, was_selected=optimism > 0)
        lacks_skill = skill is None
    if found.retest and found.doubt:
        gain, p = _weaker(found, found.retest.comparison)
    side, doubt, rival = found.side, found.doubt, question.versus
    has_features = isinstance(rival, str) and claims_features(view.keys, rival)
    if side > 0 and has_features and is_constant(layer, str(rival), question.target):
        gain, p, side, doubt = Interval(found.gain.estimate), None, 0, CONSTANT
    return (
        row
        | gain.columns()
        | score.columns("score")
        | {
            "versus_score": score.estimate - found.difference.estimate,
            "p": p,
            "side": side,
            "near_chance": hollow or lacks_skill,
            DOUBT: doubt,
        }
    )


def _beside_chance(
    question: Question, layer: Layer, found: stats.Comparison, optimism: float
) -> tuple[Interval, float | None]:
    """The gain and p of a lead that shows no skill, and so must hold over chance too."""
    if (chance := found.metric.chance) is None:
        return Interval(found.gain.estimate), None
    return _weaker(found, replace(question, versus=chance).compare(layer, optimism))


def _weaker(found: stats.Comparison, other: stats.Comparison) -> tuple[Interval, float | None]:
    """The lower limit and the larger p of two comparisons that a lead must both win.

    If that does not account for the lead, no interval describes it.
    """
    low = other.gain.low if other.metric.name == found.metric.name else None
    if low is None or low > found.margin:
        return Interval(found.gain.estimate), None
    p = other.p if other.gain.estimate > found.margin else 1.0
    return replace(found.gain, low=low), max(found.p, p)


def _plus(limits: Interval, number: float) -> Interval:
    low, high = (None if end is None else end + number for end in (limits.low, limits.high))
    return Interval(limits.estimate + number, low, high)
