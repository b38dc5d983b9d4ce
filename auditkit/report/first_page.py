"""Chooses what the article's first page has room for, and the facts that it is worded from."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isclose
from typing import Any

from auditkit.contracts import words
from auditkit.contracts.interval import Interval
from auditkit.contracts.metrics import MetricFacts
from auditkit.contracts.names import MEAN
from auditkit.record.hypotheses import Hypothesis
from auditkit.record.study import Record
from auditkit.report.emphasis import (
    HEADLINE_WEIGHT,
    caveats,
    is_main_finding,
    leads,
    topic_of,
    weight,
)
from auditkit.report.evidence import LayerFacts
from auditkit.report.feature_facts import FeatureFacts
from auditkit.report.score_scope import rescored
from auditkit.report.statements import Statement, in_turns, sternness

# How many findings and caveats to print, and whether in smaller type.
_ROOM = (
    (6, 3, False),
    (6, 3, True),
    (4, 3, True),
    (3, 3, True),
    (3, 2, True),
    (1, 2, True),
    (0, 1, True),
)
_STRENGTHS = ((0.7, "strongly"), (0.3, "moderately"), (0, "weakly"))
_SHARES = (
    (0.85, "not quite"),
    (0.71, "about three quarters"),
    (0.63, "about two thirds"),
    (0.57, "about three fifths"),
    (0.44, "about half"),
    (0.38, "a little under half"),
    (0.29, "about a third"),
    (0.2, "about a quarter"),
)
_COMPARED = (
    "finding-better",
    "finding-unclear",
    "finding-no-signal",
    "finding-worse",
    "secondary-one-of-several",
    "lead-among-tries",
)
_INCONSISTENT = ("folds-mostly-better", "folds-even", "folds-mixed", "folds-mostly-worse")
_TRAINED_TARGETS = (None, "group", "stratum", "cohort")  # tests of targets that were trained on
_MOST_NAMED = 4
_LONGEST_ASIDE = 420
_OUTCOMES = dict.fromkeys(("finding-better", "scored-as-expected", "risks-beyond-chance"), "better")
_OUTCOMES |= dict.fromkeys(("finding-worse", "scored-against"), "worse")
_JARGON = {"macro": "mean", "stratum": "subgroup", "strata": "subgroups", "layer": "test"}


@dataclass(frozen=True)
class FirstPage:
    lead: Sequence[Statement]
    """The rows that answer the title's question, where the study has any such."""
    alerts: Sequence[Statement]
    findings: Sequence[Statement]
    not_shown: Sequence[Statement]
    """The caveats that matter most."""
    alerts_left_out: int
    findings_left_out: int
    tight: bool


def _interval(row: Mapping[str, Any]) -> Interval:
    return Interval(row["estimate"], row["low"], row["high"])


def _of_one_endpoint(limit: Statement) -> bool:
    return "endpoint" in (limit.rule.values or {})


def first_pages(
    statements: Sequence[Statement], layers: Sequence[LayerFacts]
) -> Iterator[FirstPage]:
    """Ever shorter first pages. Every kind of alert stays to the last."""
    lead = sorted(filter(leads, statements), key=lambda one: one.rule.kind != "finding")[:2]
    others = [one for one in statements if one not in lead]
    alerts = [one for one in others if one.rule.kind == "alert"]
    findings = [one for one in others if is_main_finding(one)]
    findings = [one for one in findings if one.rule.rule != "primary-comparison"]
    order = {layer.anchor: sternness(layer) for layer in layers}
    findings.sort(
        key=lambda one: -1 if topic_of(one) == "hypotheses" else order.get(one.section, 9)
    )
    ranked = in_turns(findings, [one.section for one in findings])
    limits = [
        limit
        for limit in caveats(statements, layers)
        if limit.rule.first_page and weight(limit, layers) >= HEADLINE_WEIGHT
    ]
    rules = [limit.rule.rule for limit in limits]
    limits = [limit for at, limit in enumerate(limits) if rules[at] not in rules[:at]]
    kinds = [alert.rule.rule for alert in alerts]
    urgent = in_turns(alerts, kinds)
    several = len({layer.endpoint for layer in layers} - {None}) > 1
    for most, most_limits, tight in _ROOM:
        raised = [one for one in alerts if one in urgent[: max(len(set(kinds)), most + 1)]]
        shown = [one for one in findings if one in ranked[:most]]
        left_out = len(alerts) - len(raised), len(findings) - len(shown)
        # A caveat about one of several endpoints follows those about them all.
        gravest = sorted(limits[:most_limits], key=lambda one: several and _of_one_endpoint(one))
        yield FirstPage(lead, raised, shown, gravest, *left_out, tight)


@dataclass(frozen=True)
class Result:
    """A layer's finding, taken apart so that the first page can say it plainly."""

    layer: LayerFacts
    rule: str
    model: str
    score: Interval
    corrected: Interval | None
    other: str | None
    """The reference that came closest, if the study sealed which."""
    before: tuple[str, float, float] | None
    """Where the score fell significantly from: that test, its score, and this one's, on the
    targets that both have."""
    others_scores: Sequence[float]
    """The model's scores in the study's other layers."""

    @property
    def strength(self) -> str:
        """An adverb for a correlation; nothing for another metric."""
        size = round((self.corrected or self.score).estimate, 2)
        known = (word for least, word in _STRENGTHS if size >= least)
        return next(known, "") if self.layer.metric.correlation else ""

    @property
    def share(self) -> str:
        """Completes "... as well as in cross-validation"."""
        assert self.before
        _, then, now = self.before
        return next((word for least, word in _SHARES if then > 0 and now / then >= least), "")

    @property
    def on_fewer_targets(self) -> bool:
        """True if the score that this one fell from is not the one in the table of results."""
        assert self.before
        return not any(isclose(self.before[1], score) for score in self.others_scores)

    @property
    def against_chance(self) -> bool:
        """True if the closest reference is a constant, which scores as chance does."""
        return self.other == MEAN and self.layer.metric.chance is not None

    def number(self, value: float) -> str:
        """Two decimals on a scale that is the same in every study, and otherwise three."""
        return words.number(value, places=None if self.layer.metric.chance is None else 2)


@dataclass(frozen=True)
class Abstract:
    """The facts behind the first page's sentences."""

    record: Record
    statements: Sequence[Statement]
    layers: Sequence[LayerFacts]

    def layer(self, statement: Statement) -> LayerFacts | None:
        return next((one for one in self.layers if one.anchor == statement.section), None)

    @property
    def metrics(self) -> list[MetricFacts]:
        """The metrics that judge the study, with the first standing for all on its scale."""
        scales = {(one.metric.chance, one.metric.better): one.metric for one in self.layers[::-1]}
        return list(scales.values())[::-1]

    def is_averaged(self, layer: LayerFacts) -> bool:
        """True if the layer's score is a mean over several targets."""
        keys = self.record.protocol
        within = keys.outcome.within_targets or layer.cohort in rescored(self.record)
        over_rows = keys.pooled and not (within and layer.by in _TRAINED_TARGETS)
        divided = self.record.layer_targets(layer.cohort)
        targets = next((names for names in divided if layer.part in names), divided[0])
        return len(targets) > 1 and not over_rows

    def result(self, finding: Statement) -> Result | None:
        """None for a finding that is no comparison with the references."""
        layer, rule, values = self.layer(finding), finding.rule.rule, finding.rule.values or {}
        model = values.get("model") or self.record.selected
        if not (layer and model and rule in _COMPARED and (row := layer.score(model))):
            return None
        falls = (
            (fall["baseline"], fall["internal"], fall["external"])
            for one in self.statements
            if one.rule.rule == "attenuated"
            and (fall := one.rule.values)
            and fall["cohort"] == layer.cohort
            and not layer.part
        )
        score = _interval(row)
        other = MEAN if len(self.record.protocol.references) == 1 else values.get("other")
        others = [found["estimate"] for one in self.layers if (found := one.score(model))]
        corrected = values.get("corrected")
        return Result(layer, rule, model, score, corrected, other, next(falls, None), others)

    @property
    def unjudged(self) -> list[Result]:
        """The main model's scores, the sternest test first, where no analysis made a finding."""
        if any(map(is_main_finding, self.statements)):
            return []
        found = []
        for layer in sorted(self.layers, key=sternness):
            if (model := self.record.selected) and (row := layer.score(model)):
                score = _interval(row)
                corrected = _interval(layer.corrected) if layer.corrected else None
                found.append(Result(layer, "", model, score, corrected, None, None, ()))
        return found

    @property
    def asides(self) -> list[Statement]:
        """For a page with room to spare: sound calibration in the sternest test, and the model's
        leading features. Poor calibration is a caveat."""
        sternest = {one.section for alike in self.decisive for one in alike}
        rows = [one for one in self.statements if len(one.rule.observed) <= _LONGEST_ASIDE]
        sound = [s for s in rows if s.rule.rule == "risks-calibrated" and s.section in sternest]
        drivers = [s for s in rows if s.rule.rule == "drivers-leading"]
        # Features that the protocol fixed are no finding, nor are those of a model that failed.
        # Those of the best of many targets need the Results' account of which ones held up.
        fixed = any(map(FeatureFacts(self.record).fixed, self.record.protocol.candidates))
        drivers = [one for one in drivers if not (one.rule.values or {}).get("some")]
        decisive = [one.rule.rule for alike in self.decisive for one in alike]
        if fixed or "finding-better" not in decisive or self.beaten_by:
            drivers = []
        return (sound if len(sound) <= _MOST_NAMED else []) + drivers[:1]

    def _hypothesis(self, statement: Statement) -> Hypothesis | None:
        name = (statement.rule.values or {}).get("name")
        stated = (one for one in self.record.hypotheses if one.state == "in force")
        own = (one for one in stated if one.name == name and topic_of(statement) == "hypotheses")
        return next(own, None)

    @property
    def beaten_by(self) -> str:
        """The model that did clearly better than the one that the primary hypothesis backed."""
        for one in filter(None, map(self._hypothesis, filter(leads, self.statements))):
            lost = one.verdict == "refuted" and one.gain and (one.gain.high or 0) < 0
            if lost and isinstance(one.versus, str):
                return one.versus
        return ""

    @property
    def reversed(self) -> list[Statement]:
        """Endpoints that ran against expectation, which a primary hypothesis must not hide."""
        primary = filter(None, map(self._hypothesis, filter(leads, self.statements)))
        told = {(one.cohort, one.target) for one in primary}
        return [
            one
            for alike in self.decisive
            for one in alike
            if one.rule.rule == "scored-against" and (layer := self.layer(one))
            if told and (layer.cohort, layer.endpoint) not in told
        ]

    def in_brief(self, finding: Statement, shown: Sequence[Statement]) -> str:
        """A finding's sentence. A secondary hypothesis goes without its key, and without a score
        that another of the findings `shown` gives."""
        text, one = finding.rule.observed, self._hypothesis(finding)
        if not (one and one.verdict and finding.rule.values):
            return text
        text = text.replace(f"The secondary hypothesis “{one.name}”", "A secondary hypothesis")
        scores = (layer.score(one.model or "") for layer in filter(None, map(self.layer, shown)))
        told = one.score and any(row and row["estimate"] == one.score.estimate for row in scores)
        doubts = (one.one_of_several, one.near_chance, one.p_among_tries)
        plain = not (isinstance(one.versus, str) or any(doubts))
        return text.removesuffix(f" {finding.rule.values['result']}") if told and plain else text

    def share_of_error(self, finding: Statement) -> str:
        """Such as "0.07%": a mean difference over folds, as a share of the error that it is in."""
        layer, values = self.layer(finding), finding.rule.values or {}
        if not (layer and layer.metric.name in ("rmse", "mae") and "first" in values):
            return ""
        row = layer.score(values["first"])
        if not (row and row["estimate"] and values.get("mean")):
            return ""
        percent = float(f"{100 * abs(values['mean']) / row['estimate']:.1g}")
        return f"{percent:f}".rstrip("0").rstrip(".") + "%"

    @property
    def measure_unstated(self) -> list[str]:
        """The cohorts tested on rankings alone whose measurement nobody has named."""
        record = self.record
        ranked = (one.cohort for one in self.layers if one.rank_only and not one.endpoint)
        return [
            name
            for name in dict.fromkeys(ranked)
            if name in record.protocol.cohorts_of("validation", "exploratory")
            if not record.cohorts[name]["scale"]
            if name not in getattr(record, "measured", {})
        ]

    @property
    def has_no_rival(self) -> bool:
        """True if a model beat chance, and was set against nothing more."""
        scored = {model for layer in self.layers for model in layer.scores["model"]}
        wins = (_OUTCOMES.get(one.rule.rule) for alike in self.decisive for one in alike)
        adjusted = any(one.adjust for one in self.record.protocol.endpoints.values())
        return len(scored - {MEAN}) == 1 and "better" in wins and not adjusted

    @property
    def tally(self) -> dict[str, int]:
        """Where the sternest tests are too many to name, how many came out each way."""
        findings = [one for alike in self.decisive for one in alike]
        if len(findings) <= _MOST_NAMED:
            return {}
        return Counter(_OUTCOMES.get(one.rule.rule, "unclear") for one in findings)

    def share_a_noun(self, findings: Sequence[Statement]) -> bool:
        layers = filter(None, map(self.layer, findings))
        return len({layer.vocabulary.noun("sample") for layer in layers}) == 1

    def also_in(self, limit: Statement) -> list[str]:
        """The other cohorts that have a limit of the same kind, and of some weight."""
        alike = (
            self.layer(one)
            for one in self.statements
            if one.rule.rule == limit.rule.rule and weight(one, self.layers) >= HEADLINE_WEIGHT
        )
        own = self.layer(limit)
        places = (layer.where for layer in alike if own and layer and layer.where != own.where)
        return list(dict.fromkeys(places))

    @property
    def decisive(self) -> list[list[Statement]]:
        """The findings of the sternest kind of test, with those that came out alike together."""
        found = [
            (one, layer)
            for one in self.statements
            if is_main_finding(one) and (layer := self.layer(one))
        ]
        sternest = min((sternness(layer) for _, layer in found), default=0)
        alike: dict[object, list[Statement]] = {}
        told = set()
        for one, layer in found:
            if sternness(layer) == sternest and layer.anchor not in told:
                told.add(layer.anchor)
                result = self.result(one)
                key = result and (result.rule, result.other, result.strength, layer.endpoint)
                values = one.rule.values or {}
                mixed = one.rule.rule in _INCONSISTENT and (
                    values.get("model"),
                    values.get("first"),
                )
                alike.setdefault(key or mixed or layer.anchor, []).append(one)
        return list(alike.values())


def plainly(text: str) -> str:
    """A sentence without the four words of the trade that older studies sealed."""
    return re.sub(rf"(?<![“\w])({'|'.join(_JARGON)})\b", lambda word: _JARGON[word[0]], text)
