"""Whether external cohorts agree on the targets' signs, and on which are predicted best."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field

from auditkit.sdk import (
    Analysis,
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
from .pooling import agreement, block_permutation, sign_test
from .scope import cohort_sizes

FEWEST_PERMUTATIONS = 1000


class Concordance(Analysis):
    """Sign concordance, its block permutation test, and agreement of target performance."""

    by_default = True

    alpha: float = Field(0.05, gt=0, lt=1)
    """The level of the tests."""
    chance: float = Field(0.5, gt=0, lt=1)
    """The binomial benchmark's chance that a target is positive in every cohort."""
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
        yield from self._agreement(evidence, rows)
        if rows:
            yield Table(
                "concordance",
                frame(rows).select("test", "targets", "positive", "spearman", "p"),
                say("concordance-title"),
                say(
                    "concordance-note",
                    sizes=cohort_sizes(evidence.layers),
                    chance=self.chance,
                    random=0.5 ** len(evidence.layers),
                ),
                place="results",
                cohorts=evidence.names,
            )

    def _signs(
        self, evidence: Evidence, seed: int, rows: list[dict[str, Any]]
    ) -> Iterator[Finding]:
        everywhere = np.isfinite(evidence.correlations).all(axis=0)
        if (total := int(everywhere.sum())) < 2:
            return
        targets = np.array(evidence.targets)[everywhere].tolist()

        def ranks(values: Floats, layer: Layer) -> Floats:
            return np.nan_to_num(centred_ranks(aligned(values, layer, targets)))

        donors = [
            (ranks(stats.outcomes(means), means), ranks(means.predicted[evidence.model], means))
            for means in map(stats.group_means, evidence.layers)
        ]
        affordable = max(self.permutations * self.max_targets // total, FEWEST_PERMUTATIONS)
        permutations = min(self.permutations, affordable)
        count, p = block_permutation(donors, permutations, derive_seed(seed, "blocks"))
        positive = int((evidence.correlations > 0).all(axis=0).sum())
        binomial = sign_test(positive, total, self.chance)
        rows += [
            {"test": test, "targets": total, "positive": found, "spearman": np.nan, "p": value}
            for test, found, value in (
                ("Positive in every cohort: binomial benchmark", positive, binomial),
                ("The same on donor means: block permutation", count, p),
            )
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
        )

    def _agreement(self, evidence: Evidence, rows: list[dict[str, Any]]) -> Iterator[Finding]:
        for pair in evidence.pairs:
            total, rho, p = agreement(*evidence.correlations[list(pair)])
            if np.isnan(rho):
                continue
            first, second = (evidence.names[index] for index in pair)
            test = f"Target performance: {first} against {second}"
            rows.append({"test": test, "targets": total, "positive": None, "spearman": rho, "p": p})
            yield Method(say("concordance-agreement-method"))
            yield Guardrail.from_rule(
                "cohorts-agree" if rho > 0 and p < self.alpha else "cohorts-do-not-agree",
                cohorts=[first, second],
                first=first,
                second=second,
                total=total,
                rho=rho,
                p=p,
            )
