"""Phrases for titles, notes and captions. Their wording is in registries/texts/common.toml."""

from auditkit import stats
from auditkit.contracts.layer import Layer
from auditkit.contracts.text import Text, say


def layer_name(layer: Layer) -> Text:
    """What follows "in": "the holdout", "development (nested)" or a cohort's name."""
    if layer.role == "development":
        return say("layer-development", split=layer.split)
    if layer.role == "holdout":
        return say("layer-holdout")
    return say("cohort-name", cohort=layer.cohort)


def metric_name(layer: Layer, metric: str | None = None) -> Text:
    """Such as "macro Spearman correlation" or "pooled RMSE"; the primary metric by default."""
    rule = "metric-pooled" if layer.pooled else "metric-macro"
    return say("metric-title" if len(layer.targets) == 1 else rule, metric=metric or layer.metric)


def size_note(layer: Layer) -> Text:
    """Such as "n = 148 samples from 144 groups"."""
    samples, groups = (layer.samples[column].n_unique() for column in ("sample", "group"))
    return say("size", samples=samples, groups=groups)


def bootstrap_note(layer: Layer) -> Text:
    """The kind of interval and the resampling unit, for a caption."""
    if layer.repeated:
        return say("intervals-none")
    if stats.jackknife.rests_on_targets(layer):
        return say("intervals-new-targets")
    if not stats.has_interval(layer):
        return say("intervals-too-few")
    intervals = say("intervals", resamples=resamples_note(layer))
    if layer.further_repeats:
        return say(
            "intervals-over-repeats", intervals=intervals, repeats=len(layer.further_repeats) + 1
        )
    return intervals


def resamples_note(layer: Layer) -> Text:
    """Such as "a jackknife over whole groups"."""
    within = layer.resampling.bootstrap == "within-strata"
    if layer.resampling.intervals == "jackknife":
        jackknife = say("resamples-jackknife", within_strata=within)
        rough = [
            name
            for name, metric in stats.metrics_of(layer).items()
            if not (metric.plugin.smooth or isinstance(metric.plugin, stats.Ratio))
        ]
        if rough:
            return say("resamples-mixed", jackknife=jackknife, metrics=rough)
        return jackknife
    return say("resamples", resamples=layer.resampling.resamples, within_strata=within)


def sides(layer: Layer) -> Text:
    """Whether the layer's permutation tests are "one-sided" or "two-sided"."""
    return say("sides", two_sided=layer.resampling.alternative == "two-sided")


def permutation_p(p: float, permutations: int) -> Text:
    """Such as "p = 0.027", or "p ≤ 0.00050" if no permutation reached the observed value."""
    return say("p-by-permutation", p=p, at_floor=round(p * (permutations + 1)) <= 1)


def favourable_sign(layer: Layer) -> Text:
    """The sign of a difference in the primary metric that favours its first term."""
    return say("favourable-sign", higher_is_better=stats.metric_of(layer).better > 0)


def caption(layer: Layer) -> Text:
    """A sentence that gives n, the resampling unit and the interval."""
    return say("caption", size=size_note(layer), intervals=bootstrap_note(layer))


def pooling_note(layer: Layer) -> Text:
    """How folds were pooled for a correlation, with a leading space; empty without folds."""
    pooled = bool(layer.folds) and not layer.repeated
    return say("pooling", pooled=pooled, centred=layer.pooling == "centred")
