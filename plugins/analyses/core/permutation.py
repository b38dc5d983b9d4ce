"""Does the model rank samples better than chance within their strata?"""

import math
from collections.abc import Iterator

from auditkit.sdk import Analysis, Finding, Layer, Method, StudyView, Table, rounding, stats, words

from ..common import LEVEL, frame, layer_name, sides
from . import rules


class Permutation(Analysis):
    """Within-stratum permutation tests, with false discovery rates over the targets."""

    by_default = True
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
        design = (
            f"{words.count(len(test.null), 'permutation')} of whole outcome vectors among "
            f"{words.count(len(means.samples), 'group')}"
            + (f", within {strata} strata" if strata > 1 else "")
        )
        note = f"{design}; {sides(layer)}, with the plus-one rule."
        yield Table(
            "permutation",
            frame(
                [{"model": model, "statistic": test.statistic, "null_mean": null_mean, "p": test.p}]
            ),
            "Permutation test of the macro Spearman correlation",
            f"{note} Samples of one group were averaged first.",
            headings={"model": "Model", "statistic": "Observed", "null_mean": "Mean of the null"},
        )
        correlations = stats.estimate(means, model, "spearman", intervals=False).targets
        targets = frame(
            {
                "target": layer.targets,
                "statistic": correlations,
                "p": test.target_p,
                "q": test.target_q,
            }
        ).drop_nulls()
        yield Table(
            "target_permutation", targets, "Permutation tests by target", note, place="data"
        )
        yield rules.permutation(where, model, test.statistic, null_mean, test.p, strata=strata)
        if len(targets) > 1:
            positive = targets.filter(targets["statistic"] > 0)
            passed = rounding.sorted_by(positive, "statistic", descending=True)
            passed = passed.filter(passed["q"] < LEVEL)
            yield rules.discoveries(where, passed["target"].to_list(), len(positive), len(targets))
        yield Method(
            "Permutation tests held the predictions fixed, averaged each group's samples first, "
            "and took the Spearman correlation as their statistic (its absolute value if "
            "two-sided). P-values follow the plus-one rule, and the targets' p-values were "
            "adjusted by the Benjamini–Hochberg procedure within each cohort."
        )
        yield Method(f"In {where}, the test was {sides(layer)} and used {design}.")
