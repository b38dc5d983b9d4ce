"""Does the model rank samples better than chance within their strata?"""

import math
from collections.abc import Iterator

from auditkit.sdk import (
    CONTINUOUS,
    EVERY_OUTCOME_TYPE,
    LEVEL,
    Analysis,
    Finding,
    Guardrail,
    Layer,
    Method,
    StudyView,
    Table,
    frame,
    layer_name,
    metric_name,
    permutation_p,
    rounding,
    say,
    sentences,
    sides,
    stats,
)

from . import rules


class Permutation(Analysis):
    """Within-stratum permutation tests, with false discovery rates over the targets."""

    by_default = True
    outcome_types = EVERY_OUTCOME_TYPE
    # Out-of-fold predictions depend on the other folds' outcomes, so they cannot be held fixed.
    roles = frozenset({"holdout", "validation", "exploratory"})
    needs = frozenset({"outcomes", "per-target"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model, where = stats.main_model(layer, study), layer_name(layer)
        test = stats.permutation_test(layer, model)
        if math.isnan(test.p):
            return
        means = stats.group_means(layer)
        strata, null_mean = means.samples["stratum"].n_unique(), float(test.null.mean())
        design = say(
            "permutation-design",
            permutations=len(test.null),
            groups=len(means.samples),
            strata=strata,
            stratified=strata > 1,
        )
        note = say("permutation-note", design=design, sides=sides(layer))
        metric = stats.rank_metric(layer)
        facts = stats.metric_of(layer, metric)
        events = layer.outcome_type != CONTINUOUS
        title = metric_name(layer, metric) if events else say("metric-macro", metric=metric)
        yield Table(
            "permutation",
            frame(
                [{"model": model, "statistic": test.statistic, "null_mean": null_mean, "p": test.p}]
            ),
            say("permutation-title", metric=title),
            sentences(
                note, say("events-permutation-note" if events else "permutation-averaged-note")
            ),
            headings={
                "model": say("core-model"),
                "statistic": say("permutation-observed-heading"),
                "null_mean": say("permutation-null-heading"),
            },
        )
        scores = stats.estimate(means, model, metric, intervals=False).targets
        targets = frame(
            {
                "target": layer.targets,
                "statistic": scores,
                "p": test.target_p,
                "q": test.target_q,
            }
        ).drop_nulls()
        yield Table(
            "target_permutation", targets, say("permutation-targets-title"), note, place="data"
        )
        if events:
            yield Guardrail.from_rule(
                "events-permutation",
                where=where,
                model=model,
                metric=metric,
                targets=targets["target"].to_list(),
                differs=test.p < LEVEL,
                better=bool(rounding.gap(test.statistic, null_mean, 1) > 0),
                p=permutation_p(test.p, len(test.null)),
            ).resting_on(test.p)
        else:
            yield rules.permutation(
                where,
                model,
                title,
                test.statistic,
                null_mean,
                test.p,
                permutations=len(test.null),
                strata=strata,
                metric=facts,
            )
        if len(targets) > 1:
            chance = null_mean if facts.chance is None else facts.chance
            positive = targets.filter(
                facts.better * rounding.gap(targets["statistic"], chance, 1) > 0
            )
            passed = rounding.sorted_by(positive, "statistic", descending=facts.better > 0)
            passed = passed.filter(passed["q"] < LEVEL)
            yield rules.discoveries(
                where,
                passed["target"].to_list(),
                len(positive),
                len(targets),
                correlation=facts.correlation,
            ).resting_on(max(passed["q"], default=1.0))
        yield Method(
            say("events-permutation-method" if events else "permutation-method", metric=metric)
        )
        yield Method(
            say("permutation-design-method", where=where, sides=sides(layer), design=design)
        )
