"""Each hypothesis's verdict, derived from its sealed test and from the order of the ledger.

A verdict depends on how many hypotheses were at stake, and its label on when it was stated. Both
are read from the whole history, so that no amendment can improve them or hide a result.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Literal

import polars as pl

from auditkit.contracts.interval import Interval
from auditkit.ledger import verifier
from auditkit.ledger.verifier import Entry
from auditkit.ledger.writer import Ledger
from auditkit.multiplicity import LEVEL, after_tries, holm
from auditkit.protocol.schema import HypothesisKeys
from auditkit.record.tries import tries_at

TESTS = "hypothesis_tests"
_FIGURES = ("estimate", "low", "high", "score", "score_low", "score_high", "versus_score", "p")
TEST_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("name", "key", "model", "target", "metric"), pl.String),
    **dict.fromkeys(_FIGURES, pl.Float64),
    "side": pl.Int64,
    "near_chance": pl.Boolean,
}
DOUBT = "doubt"
"""A further column, in a table where it is true of some test."""
CONSTANT = "constant rival"
"""The `DOUBT` of a lead over a model that gave every sample the same prediction."""
CHANCE = {"auroc": 0.5, "c_index": 0.5, "uno_c": 0.5, "spearman": 0, "pearson": 0}
_VERDICTS = {1: "supported", -1: "refuted"}

Row = dict[str, Any]


class HypothesisHistory(verifier.History):
    """The verifier's rules for hypotheses, applied to format 1 too, where it ignores them."""

    def add(self, entry: Entry) -> None:
        super().add(entry)
        if entry["event"] == "develop":
            self.developed = self.developed or len(self.plans) - 1

    def _hypotheses_of(self, plan: Entry) -> list[Entry]:
        return plan.get("hypotheses", [])

    @cached_property
    def listed(self) -> list[Entry]:
        """`hypotheses()`, for a history that is complete."""
        return self.hypotheses()

    def last_unseen(self, cohort: str) -> int:
        """The last entry at which no result on the cohort could be known."""
        return self._last_unseen(cohort)

    def tried_unstated(self, one: "Hypothesis") -> int:
        """How many external cohorts had been unlocked before the study stated any hypothesis.
        Had one of them won, this one might never have been stated."""
        first = min(stated["sealed"] for stated in self.listed)
        earlier = {name for name, opened in self.first_opens.items() if opened["seq"] < first}
        return len(earlier - {"holdout"}) if one.in_advance else 0

    def at_stake(self, cohort: str) -> list[Entry]:
        """The hypotheses that stood when the cohort's result was last unknown, and those that had
        been withdrawn by then after their own results were known."""
        last = self.last_unseen(cohort)
        found = {one["key"]: one for one in self._hypotheses_of(self.plans[last]["plan"])}
        unseen = {name: self.last_unseen(name) for name in {one["cohort"] for one in self.listed}}
        for one in self.listed:
            if unseen[one["cohort"]] <= last and one["sealed"] <= last:
                found.setdefault(one["key"], one)
        return list(found.values())


@dataclass(frozen=True)
class Hypothesis:
    """A hypothesis as it was stated, and what became of it."""

    name: str
    cohort: str
    model: str | None
    """None while it means a candidate that has yet to be selected."""
    versus: str | float
    target: str | None
    metric: str | None
    """None while it means the primary metric, and has not been tested."""
    margin: float
    primary: bool
    sealed: int
    """The entry that first stated it."""
    state: Literal["in force", "changed", "dropped"]
    in_advance: bool
    evidence: str
    """Its label or, until it is tested, the best that it can earn."""
    verdict: str | None = None
    """One of "supported", "refuted" and "inconclusive"; None until it is tested."""
    gain: Interval | None = None
    """Over `versus`, positive where the model is better. It is not adjusted."""
    score: Interval | None = None
    versus_score: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    tests: int = 1
    """How many tests its p-value is adjusted for."""
    one_of_several: bool = False
    """True if it is inconclusive only because of that adjustment."""
    near_chance: bool = False
    """True if the model led, yet was not itself shown to be better than chance."""
    doubt: str | None = None
    """The plainer cause without which the model did not lead: see `stats.Comparison.doubt`."""
    tries: int = 1
    """Its cohort's place among the author's tries at that result."""

    def among_tries(self, p: float | None, side: int) -> float | None:
        """The adjusted p of a lead that could be chance, given the earlier tries; else None."""
        if p is None or side <= 0 or self.tries == 1:
            return None
        adjusted = after_tries(p * self.tests, self.tries)
        return adjusted if adjusted >= LEVEL else None

    @property
    def met_by_chance(self) -> bool:
        """Whether it is supported although the model's own score could be chance, as a bar below
        chance or non-inferiority to a useless model can be."""
        chance, low = CHANCE.get(self.metric or ""), self.score.low if self.score else None
        holds_chance = chance is not None and low is not None and low <= chance
        return self.verdict == "supported" and (self.near_chance or holds_chance)

    @property
    def p_among_tries(self) -> float | None:
        return self.among_tries(self.p, self.verdict == "supported")


def hypotheses_of(
    ledger: Ledger, entries: Sequence[Entry], selected: str | None
) -> list[Hypothesis]:
    """The primary hypothesis, then the others in force, then those changed or dropped."""
    if not any(entry.get("plan", {}).get("hypotheses") for entry in entries):
        return []
    history = HypothesisHistory(entries)
    tests = _Tests(ledger, history)

    @cache
    def written(seq: int) -> dict[str, Any]:
        return json.loads(ledger.checked(entries[seq], "protocol.json").read_bytes())["hypotheses"]

    found = []
    for stated in history.listed:
        one = _as_stated(written(stated["sealed"])[stated["name"]], history, stated, selected)
        first = tests.first.get(stated["key"])
        if one.state != "in force":
            found.append(tests.judged(_as_labelled_then(one, first, history), stated, first))
            continue
        now = tests.current.get(stated["key"])
        found.append(tests.judged(one, stated, now))
        if one.in_advance and first and now and _differ(first, now):
            earlier = replace(_as_labelled_then(one, first, history), state="changed")
            found.append(tests.judged(earlier, stated, first))
    return sorted(found, key=lambda one: (one.state != "in force", not one.primary))


def _as_stated(
    written: Row, history: HypothesisHistory, stated: Entry, selected: str | None
) -> Hypothesis:
    keys = HypothesisKeys.model_validate(written)
    standing = history.plans[history.last_unseen(keys.cohort)]["plan"].get("hypotheses", ())
    in_advance = any(one["key"] == stated["key"] for one in standing)
    return Hypothesis(
        name=stated["name"],
        cohort=keys.cohort,
        model=keys.model or selected,
        versus=keys.versus,
        target=keys.target,
        metric=keys.metric,
        margin=keys.margin,
        primary=stated["primary"],
        sealed=stated["sealed"],
        state=stated["state"],
        in_advance=in_advance,
        evidence=stated["label"] or verifier.RETROSPECTIVE,
        tries=tries_at(history, keys.cohort),
    )


def _as_labelled_then(one: Hypothesis, test: Row | None, history: HypothesisHistory) -> Hypothesis:
    labels = [test["evidence"] if test else one.evidence]
    if one.cohort in history.admitted:
        labels.append(verifier.EXPLORATORY)
    return replace(one, evidence=verifier.weakest(labels))


def _differ(first: Row, now: Row) -> bool:
    """Whether the models or the scoring changed under a hypothesis that kept its wording."""
    pairs = [(first[name] or 0.0, now[name] or 0.0) for name in ("estimate", "low", "high")]
    size = max((abs(one) for pair in pairs for one in pair if math.isfinite(one)), default=0.0)
    return not all(math.isclose(*pair, abs_tol=1e-6 * size) for pair in pairs)


class _Tests:
    """The sealed tests, by the key of their hypothesis."""

    def __init__(self, ledger: Ledger, history: HypothesisHistory) -> None:
        self._history = history
        self.first: dict[str, Row] = {}
        self.current: dict[str, Row] = {}
        for entry in sorted(history.done.values(), key=lambda entry: entry["seq"]):
            names = ledger.files(entry) if entry["event"] == "evaluate" else ()
            for name in (name for name in names if name.startswith(f"tables/{TESTS}.")):
                for row in pl.read_parquet(ledger.checked(entry, name).read_bytes()).to_dicts():
                    self.first.setdefault(row["key"], row)
                    if history.current(entry["stage"]) is entry:
                        self.current[row["key"]] = row

    def judged(self, one: Hypothesis, stated: Entry, test: Row | None) -> Hypothesis:
        """`one` with the result of `test`, and its verdict."""
        family = self._history.at_stake(one.cohort) if one.in_advance else self._history.listed
        keys = [] if one.primary else [h["key"] for h in family if h["key"] != stated["key"]]
        others = [self._blind_p(key, one) for key in keys]
        others += [1.0] * self._history.tried_unstated(one)
        one = replace(one, tests=len(others) + 1)
        if test is None:
            return one
        one = replace(one, **{name: test[name] for name in ("model", "target", "metric")})
        if test["estimate"] is None:
            return replace(one, verdict="inconclusive")
        p, side = test["p"], test["side"]
        adjusted = None if p is None else float(holm([p, *others])[0])
        holds = (one.primary and not others) or (adjusted is not None and adjusted < LEVEL)
        return replace(
            one,
            verdict=_VERDICTS[side] if side and holds else "inconclusive",
            gain=Interval(test["estimate"], test["low"], test["high"]),
            score=Interval(test["score"], test["score_low"], test["score_high"]),
            versus_score=test["versus_score"],
            p=p,
            p_adjusted=adjusted,
            one_of_several=bool(side) and not holds,
            near_chance=test["near_chance"],
            doubt=test.get(DOUBT),
        )

    def _blind_p(self, key: str, judged: Hypothesis) -> float:
        """A small p eases the others' adjustment, so an unknown or late one counts as 1. So does an
        exploratory one, beside a stronger claim."""
        test, weak = self.first.get(key), {verifier.RETROSPECTIVE}
        if judged.evidence not in (verifier.RETROSPECTIVE, verifier.EXPLORATORY):
            weak.add(verifier.EXPLORATORY)
        if test is None or test["p"] is None or test["evidence"] in weak:
            return 1.0
        return float(test["p"])
