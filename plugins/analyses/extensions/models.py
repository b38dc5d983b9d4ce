"""Each model with a special learner or with target features, against its plainer counterpart."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from auditkit.sdk import (
    GAP_COLUMN,
    MEAN,
    TARGET_BLOCK,
    Analysis,
    Finding,
    Guardrail,
    Layer,
    Method,
    SealedModel,
    StudyView,
    Table,
    Text,
    caption,
    descriptive,
    frame,
    layer_name,
    metric_name,
    registry,
    say,
    size_note,
)

from .comparing import ModelPair

Models = Mapping[str, SealedModel]


class ModelExtensions(Analysis):
    """What a special learner, or target features, changed in cross-validation."""

    by_default = True
    roles = frozenset({"development"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        models = study.keys.models
        found = [
            (extension, ModelPair(_as_tested(layer, extension), name, other))
            for name in models
            for extension, other in extensions_of(name, models)
        ]
        for extension, comparison in found:
            yield Guardrail.from_rule(
                f"extension-{extension}",
                where=layer_name(layer),
                model=comparison.model,
                result=comparison.result(),
                conclusion=comparison.conclusion(),
                weights=_block_weights(layer, study, comparison.model),
            )
        if found:
            yield _table(layer, found)
            yield Method(say("model-extensions-method"))


def _as_tested(layer: Layer, extension: str) -> Layer:
    """A gain from the gaps is the very thing that indicators claim, and no plainer cause."""
    if extension != "missingness-indicators" or GAP_COLUMN not in layer.samples.columns:
        return layer
    return replace(layer, samples=layer.samples.drop(GAP_COLUMN))


def extensions_of(name: str, models: Models) -> Iterator[tuple[str, str]]:
    """Each extension that the model uses, paired with the most similar model that lacks it."""

    def learner(model: str) -> str:
        return models[model].learner.name

    def special(model: str) -> bool:
        return f"extension-{learner(model)}" in registry("guardrails")

    def with_blocks(blocks: set[str]) -> list[str]:
        return [other for other in models if set(models[other].blocks) == blocks]

    blocks = set(models[name].blocks)
    if special(name):
        yield learner(name), next((one for one in with_blocks(blocks) if not special(one)), MEAN)
    if TARGET_BLOCK in blocks:
        without = with_blocks(blocks - {TARGET_BLOCK})
        same_learner = [other for other in without if learner(other) == learner(name)]
        yield "target-features", [*same_learner, *without, MEAN][0]


def _block_weights(layer: Layer, study: StudyView, model: str) -> list[Text]:
    """Each block's mean weight in a late fusion; empty for a model that has no such weights."""
    weights = (
        study.table("settings")
        .filter(pl.col("parameter").str.starts_with("weight."), split=layer.split, model=model)
        .group_by(pl.col("parameter").str.strip_prefix("weight."), maintain_order=True)
        .agg(pl.col("value").cast(pl.Float64).mean())
    )
    return [say("block-weight", weight=weight, block=block) for block, weight in weights.rows()]


def _table(layer: Layer, found: list[tuple[str, ModelPair]]) -> Table:
    rows = [
        {
            "model": one.model,
            "extension": extension,
            "against": one.other,
            "score": one.score(one.model),
            "other_score": one.score(one.other),
            **one.compared.difference.columns(),
        }
        for extension, one in found
    ]
    by_fold, difference = descriptive(layer), say("label-difference")
    return Table(
        "model_extensions",
        frame(rows),
        say("model-extensions-title", metric=metric_name(layer)),
        say("model-extensions-note", size=size_note(layer)) if by_fold else caption(layer),
        place="results",
        headings={
            "model": say("label-model"),
            "extension": say("label-extension"),
            "against": say("label-counterpart"),
            "score": say("label-score"),
            "other_score": say("label-counterpart-score"),
            "estimate": difference if by_fold else say("with-interval", text=difference),
        },
    )
