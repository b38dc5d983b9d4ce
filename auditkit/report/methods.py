"""The facts that the Methods are written from: the protocol, the ledger and sealed counts."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Method
from auditkit.contracts.text import in_words
from auditkit.ledger import verifier
from auditkit.record.hypothesis_findings import HYPOTHESES
from auditkit.record.status import amendments
from auditkit.record.study import Record
from auditkit.report.endpoints import EndpointFacts
from auditkit.report.evidence import (
    cohorts_of,
    external_cohorts,
    included,
    list_layers,
    sealed_table,
    size,
)
from auditkit.report.feature_facts import FeatureFacts
from auditkit.report.final_model import final_model
from auditkit.resources import registry

_PARAGRAPH = 800  # characters
_PLACE = re.compile(r"^In [^,]+, ")


@dataclass(frozen=True)
class MethodFacts:
    record: Record

    @property
    def endpoints(self) -> EndpointFacts:
        return EndpointFacts(self.record)

    def size(self, cohort: str) -> str:
        return size(included(self.record).filter(cohort=cohort), self.record.vocabulary(cohort))

    def counted(self, cohort: str) -> str:
        """Such as "72 organoids"."""
        samples = included(self.record).filter(cohort=cohort).height
        return words.count(samples, *self.record.vocabulary(cohort).noun("sample"))

    def aside(self, cohorts: list[str]) -> str:
        """The cohorts' names in brackets, to follow a count, less any that would add nothing."""
        labels = [self.record.vocabulary(name).name("cohort-label", name) for name in cohorts]
        said = [self.record.vocabulary(cohorts[0]).noun("sample")[1], "development", "validation"]
        if len(labels) == 1 and labels[0].casefold() in said:
            return ""
        in_sentence = self.record.vocabulary(None).name("cohort", cohorts[0])
        plain = len(labels) == 1 and labels[0].islower() and labels[0] != in_sentence
        plain = plain and not labels[0].endswith("cohort")
        return f" ({words.series(labels, 4)}{' cohort' if plain else ''})"

    @property
    def refitted_on(self) -> int:
        """How many samples trained the models of the external tests, if the holdout joined them."""
        if not (self.record.stage("refit") and external_cohorts(self.record)):
            return 0
        rows = included(self.record).filter(pl.col("part").is_in(["development", "holdout"]))
        return rows["sample"].n_unique() if "holdout" in rows["part"] else 0

    @property
    def cohorts_by_role(self) -> dict[str, list[str]]:
        roles = dict.fromkeys(cohort.role for cohort in self.record.protocol.cohorts.values())
        return {role: cohorts_of(self.record, role) for role in roles}

    @property
    def shared_samples(self) -> int:
        """How many samples occur in more than one development cohort."""
        own = pl.col("cohort").is_in(cohorts_of(self.record, "development"))
        samples = included(self.record).filter(own)["sample"]
        return samples.filter(samples.is_duplicated()).n_unique()

    @property
    def blocks(self) -> list[str]:
        """The blocks that any candidate uses."""
        candidates = self.record.protocol.candidates.values()
        return list(dict.fromkeys(block for model in candidates for block in model.blocks))

    @cached_property
    def features(self) -> FeatureFacts:
        return FeatureFacts(self.record)

    @property
    def final_model(self) -> str | None:
        return final_model(self.record)

    def sharing(self, part: str) -> dict[str, list[str]]:
        """The candidates by the description of their "learner" or their "screen"."""
        shared: dict[str, list[str]] = {}
        for name, model in self.record.protocol.candidates.items():
            shared.setdefault(words.phrase(getattr(model, part).description), []).append(name)
        return shared

    @property
    def ignores_the_target(self) -> bool:
        """True if one model serves all targets, with nothing that tells them apart."""
        keys = self.record.protocol
        return keys.pooled and len(self.record.targets) > 1 and "target_features" not in self.blocks

    @property
    def screen_fell_short(self) -> bool:
        """True if some fit had fewer features than its screen's option `top` asks for."""
        fits = sealed_table(self.record, "fits", model=pl.String, features=pl.Int64)
        return any(
            (fits.filter(model=name)["features"] < top).any()
            for name, model in self.record.protocol.candidates.items()
            if isinstance(top := model.screen.options.get("top"), int)
        )

    @property
    def coverage_is_weighted(self) -> bool:
        record = self.record
        return "coverage" in record.table_names and "weighted" in record.table("coverage").columns

    @property
    def coverage_gates(self) -> list[str]:
        cohorts = self.record.protocol.cohorts
        gates = {
            name: f"{cohorts[name].min_coverage:.0%}" for name in external_cohorts(self.record)
        }
        if len(set(gates.values())) == 1:
            return list(set(gates.values()))
        return [f"{gate} ({name})" for name, gate in gates.items()]

    @property
    def distributions(self) -> list[str]:
        plugins = self.record.environment["plugins"]
        return sorted({f"{plugin['distribution']} {plugin['version']}" for plugin in plugins})

    @property
    def amendments(self) -> list[dict[str, Any]]:
        return amendments(self.record.entries)

    @property
    def tuned(self) -> bool:
        """True if inner folds chose any setting."""
        if self.self_tuning and not self._has_grid:
            return False
        inner = sealed_table(self.record, "splits", inner_fold=pl.Int64)["inner_fold"]
        return inner.null_count() < inner.len()

    @property
    def _has_grid(self) -> bool:
        settings = sealed_table(self.record, "settings", parameter=pl.String)
        return not settings.is_empty()

    @property
    def self_tuning(self) -> str:
        """How the learners that have no grid tuned themselves; empty if there is none."""
        learners = (model.learner.name for model in self.record.protocol.models.values())
        fact = "tuning_of_risks" if self.record.protocol.learned else "tuning"
        said = (registry("losses").get(name, {}).get(fact) for name in learners)
        return " ".join(dict.fromkeys(filter(None, said)))

    @property
    def convergence(self) -> tuple[int, int]:
        """How many outer-fold and final fits converged, and how many there were."""
        converged = sealed_table(self.record, "fits", converged=pl.Boolean)["converged"]
        return int(converged.sum()), converged.count()

    def unlock(self, cohort: str) -> dict[str, Any] | None:
        """The entry that unlocked the seal on which the cohort's label rests."""
        seal = self.record.history.decisive_seal(cohort)
        return seal and self.record.following("unlock", seal)

    def reason(self, cohort: str) -> str:
        """Why the ledger gives the cohort its label."""
        return self.record.history.judge(cohort)[1]

    @cached_property
    def _sentences(self) -> dict[str, Counter[str]]:
        """By analysis, how many layers each of its Methods' sentences holds for."""
        sentences: dict[str, Counter[str]] = {}
        for sealed in self.record.findings:
            if isinstance(sealed.finding, Method):
                # In the study's noun, a sentence that holds for several cohorts is told once.
                text = in_words(sealed.finding.text, self.record.vocabulary(None))
                said = re.split(r"(?<=\.) (?=[A-Z])", text)
                sentences.setdefault(sealed.analysis, Counter()).update(said)
        return sentences

    @property
    def main_analyses(self) -> list[str]:
        """For the article: a paragraph on each analysis behind the scores and the main findings."""
        # With one test there is no primary one to choose, and nothing to adjust.
        several = len(list_layers(self.record)) > 1
        main = ({"metrics", HYPOTHESES} if several else {"metrics"}) | {
            sealed.analysis
            for sealed in self.record.findings
            if getattr(sealed.finding, "kind", "") == "finding"
        }
        paragraphs = []
        for name, counts in self._sentences.items():
            if name not in main:
                continue
            # Of sentences that differ only in "In COHORT,", the general one is enough.
            places = Counter(_PLACE.sub("", one) for one in counts)
            said = dict.fromkeys(
                words.capital(rest) if places[rest := _PLACE.sub("", one)] > 1 else one
                for one in counts
            )
            lengths = zip(said, accumulate(map(len, said)), strict=True)
            # Every score and interval rests on the metrics' methods, so they get more room.
            room = (4 if name == "metrics" else 2) * _PARAGRAPH
            paragraphs.append(" ".join(one for one, end in lengths if end < room))
        ends = zip(paragraphs, accumulate(map(len, paragraphs)), strict=True)
        return [paragraph for paragraph, end in ends if end < 6 * _PARAGRAPH]

    @property
    def analyses(self) -> list[str]:
        """What each analysis did: once what holds for several layers, then the rest."""
        paragraphs: list[str] = []
        for counts in self._sentences.values():
            text = " ".join(sorted(counts, key=lambda one: counts[one] == 1))
            if paragraphs and len(paragraphs[-1]) + len(text) < _PARAGRAPH:
                paragraphs[-1] += f" {text}"
            else:
                paragraphs.append(text)
        return paragraphs

    @property
    def assurance(self) -> verifier.Assurance:
        """What the study shows without an auditor's keys, and what it offers to one with them."""
        events = {entry["event"] for entry in self.record.entries}
        offered = zip(verifier.TRUST_OPTIONS, verifier.WITNESS_EVENTS, strict=True)
        return verifier.Assurance(unchecked=[level for level, event in offered if event in events])
