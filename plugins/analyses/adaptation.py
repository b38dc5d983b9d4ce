"""Each adaptation beside the unadapted model."""

from collections.abc import Iterator, Mapping

from auditkit.sdk import (
    Analysis,
    Figure,
    Finding,
    Guardrail,
    Interval,
    Layer,
    Method,
    Register,
    StudyView,
    Table,
    adapted_model,
    caption,
    favourable_sign,
    forest,
    frame,
    hookimpl,
    metric_name,
    say,
    stats,
)


class AdaptationEffect(Analysis):
    """Paired differences between each adapted model and the frozen one."""

    by_default = True
    roles = frozenset({"validation", "exploratory", "projection"})
    needs = frozenset()
    exploratory = True

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model = str(study.selected)
        names = [one.name for one in study.keys.cohorts[layer.cohort].adapt]
        adapted = {name: adapted_model(model, name) for name in names}
        if not adapted:
            return
        yield Method(say("adaptation-method"))
        if layer.observed is None:
            yield from _unscored(layer, model, adapted)
        else:
            yield from _scored(layer, model, adapted)


def _unscored(layer: Layer, model: str, adapted: Mapping[str, str]) -> Iterator[Guardrail]:
    for name, other in adapted.items():
        agreement = stats.score("spearman", layer.predicted[model], layer.predicted[other])
        yield Guardrail.from_rule(
            "adaptation-unscored",
            cohort=layer.cohort,
            model=model,
            adapter=name,
            agreement=stats.defined_mean(agreement),
        )


def _scored(layer: Layer, model: str, adapted: Mapping[str, str]) -> Iterator[Finding]:
    title = metric_name(layer)
    scores = {
        name: Interval.of(stats.estimate(layer, name, layer.metric))
        for name in (model, *adapted.values())
    }
    compared = {name: stats.compare(layer, name, model) for name in adapted.values()}
    differences = {name: one.difference for name, one in compared.items()}
    none = Interval(float("nan"))
    rows = [
        {"model": name, **score.columns(), **differences.get(name, none).columns("difference")}
        for name, score in scores.items()
    ]
    heading = say("adaptation-title", cohort=layer.cohort)
    note = say("adaptation-note", caption=caption(layer), sign=favourable_sign(layer))
    yield Table(
        "adaptation",
        frame(rows),
        heading,
        note,
        place="results",
        headings={
            "model": say("label-model"),
            "estimate": say("with-interval", text=title),
            "difference": say("adaptation-difference", model=model),
        },
    )
    paired = [(name, differences[other], say("label-paired")) for name, other in adapted.items()]
    yield Figure(
        "adaptation",
        [
            forest(
                paired,
                say("label-adapted-minus", model=model),
                say("label-difference-in", metric=title),
                zero=True,
            )
        ],
        heading,
        note,
        place="supplement",
    )
    for name, other in adapted.items():
        verdict = {1: "better", 0: "unclear", -1: "worse"}[compared[other].side]
        yield Guardrail.from_rule(
            f"adaptation-{verdict}",
            cohort=layer.cohort,
            model=model,
            adapter=name,
            metric=title,
            before=scores[model].estimate,
            after=scores[other].estimate,
            difference=differences[other],
        ).resting_on(compared[other].p)


@hookimpl
def register_analyses(register: Register[Analysis]) -> None:
    register("adaptation", AdaptationEffect)
