"""Whether external cohorts agree on the targets' signs, and on which are predicted best."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field

from auditkit.sdk import (
    Analysis,
    Bools,
    Finding,
    Floats,
    Guardrail,
    Layer,
    Method,
    StudyView,
    Table,
    derive_seed,
    frame,
    permutation_p,
    say,
    stats,
)

from ..ranks import centred_ranks
from .evidence import Evidence, aligned
from .pooling import agreement, agreement_permutation, block_permutation, sign_test
from .scope import cohort_sizes

FEWEST_PERMUTATIONS = 1000
AGREEMENT_PERMUTATIONS = 2000


class Concordance(Analysis):
    """Sign concordance, its block permutation test, and agreement of target performance."""

    by_default = True

    alpha: float = Field(0.05, gt=0, lt=1)
    """The level of the tests."""
    chance: float = Field(0.5, gt=0, lt=1)
    """The binomial benchmark's chance that a target is positive in every cohort. That benchmark
    treats targets as independent, so no verdict rests on it."""
    permutations: int = Field(50_000, ge=100)
    """The number of block permutations."""
    max_targets: int = Field(200, ge=1)
    """With more targets than this, permutations are cut in proportion, to no fewer than 1,000."""

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        evidence = Evidence.gather(study, 2)
        if evidence is None:
            return
        rows: list[dict[str, Any]] = []
        yield from self._signs(evidence, study.seed, rows)
        yield from self._agreement(evidence, study.seed, rows)
        if rows:
            yield Table(
                "concordance",
                frame(rows),
                say("concordance-title"),
                say(
                    "concordance-note",
                    sizes=cohort_sizes(evidence.layers),
                    chance=self.chance,
                    random=0.5 ** len(evidence.layers),
                ),
                place="results",
                headings={"verdict_p": say("label-verdict-p")},
                cohorts=evidence.names,
            )

    def _signs(
        self, evidence: Evidence, seed: int, rows: list[dict[str, Any]]
    ) -> Iterator[Finding]:
        everywhere = np.isfinite(evidence.correlations.sum(axis=0))
        if (total := int(everywhere.sum())) < 2:
            return
        donors = [_donor_ranks(evidence, layer, everywhere) for layer in evidence.layers]
        permutations = self._affordable(self.permutations, total)
        count, p = block_permutation(donors, permutations, derive_seed(seed, "blocks"))
        positive = int((evidence.correlations > 0).all(axis=0).sum())
        binomial = sign_test(positive, total, self.chance)
        rows += [
            _row("Positive in every cohort: binomial benchmark", total, positive, np.nan, binomial),
            _row("The same on donor means: block permutation", total, count, np.nan, p, p),
        ]
        yield Method(say("concordance-signs-method", chance=self.chance, permutations=permutations))
        yield Guardrail.from_rule(
            "signs-concordant" if p < self.alpha else "signs-not-concordant",
            cohorts=evidence.names,
            positive=positive,
            total=total,
            binomial=binomial,
            count=count,
            p=permutation_p(p, permutations),
        ).resting_on(p, level=self.alpha)

    def _affordable(self, permutations: int, targets: int) -> int:
        affordable = max(permutations * self.max_targets // targets, FEWEST_PERMUTATIONS)
        return min(permutations, affordable)

    def _agreement(
        self, evidence: Evidence, seed: int, rows: list[dict[str, Any]]
    ) -> Iterator[Finding]:
        for pair in evidence.pairs:
            total, rho, over_targets = agreement(*evidence.correlations[list(pair)])
            if np.isnan(rho):
                continue
            both = np.isfinite(evidence.correlations[list(pair)].sum(axis=0))
            donors = [_donor_ranks(evidence, evidence.layers[at], both) for at in pair]
            shuffles = self._affordable(min(self.permutations, AGREEMENT_PERMUTATIONS), total)
            shuffled = agreement_permutation(donors, rho, shuffles, derive_seed(seed, "agreement"))
            p = max(over_targets, shuffled)
            first, second = (evidence.names[index] for index in pair)
            test = f"Target performance: {first} against {second}"
            rows.append(_row(test, total, None, rho, over_targets, p))
            yield Method(say("concordance-agreement-method", shuffles=shuffles))
            yield Guardrail.from_rule(
                "cohorts-agree" if rho > 0 and p < self.alpha else "cohorts-do-not-agree",
                cohorts=[first, second],
                first=first,
                second=second,
                total=total,
                rho=rho,
                p=p,
            ).resting_on(p, level=self.alpha)


def _row(
    test: str, targets: int, positive: int | None, rho: float, p: float, verdict_p: float = np.nan
) -> dict[str, Any]:
    counts = {"test": test, "targets": targets, "positive": positive}
    return counts | {"spearman": rho, "p": p, "verdict_p": verdict_p}


def _donor_ranks(evidence: Evidence, layer: Layer, kept: Bools) -> tuple[Floats, Floats]:
    """Centred ranks of the donors' mean outcomes and predictions, for the `kept` targets."""
    means, targets = stats.group_means(layer), np.array(evidence.targets)[kept].tolist()
    observed, predicted = (
        np.nan_to_num(centred_ranks(aligned(values, means, targets)))
        for values in (stats.outcomes(means), means.predicted[evidence.model])
    )
    return observed, predicted
