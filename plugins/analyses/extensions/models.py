"""Each model with a special learner or with target features, against its plainer counterpart."""

from collections.abc import Iterator, Mapping

import polars as pl

from auditkit.sdk import (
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
    registry,
    words,
)

from ..common import caption, descriptive, frame, layer_name, metric_name, size_note
from .comparing import Comparison

Models = Mapping[str, SealedModel]


class ModelExtensions(Analysis):
    """What a special learner, or target features, changed in cross-validation."""

    by_default = True
    roles = frozenset({"development"})

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        models = study.keys.models
        found = [
            (extension, Comparison(layer, name, other))
            for name in models
            for extension, other in extensions_of(name, models)
        ]
        for extension, comparison in found:
            yield Guardrail.from_rule(
                f"extension-{extension}",
                where=layer_name(layer),
                model=comparison.model,
                result=comparison.text(),
                permitted=comparison.permits(),
                weights=_block_weights(layer, study, comparison.model),
            )
        if found:
            yield _table(layer, found)
            yield Method(
                "A model with a special learner was compared with the first model that has the "
                "same blocks and an ordinary learner, and one with target features with the first "
                "that has its other blocks. Failing that, the training mean took its place."
            )


def extensions_of(name: str, models: Models) -> Iterator[tuple[str, str]]:
    """Each extension that the model uses, with the model that is most like it without."""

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


def _block_weights(layer: Layer, study: StudyView, model: str) -> str:
    """Such as "0.75 for expression and 0.25 for mutation"; empty for a model without weights."""
    weights = (
        study.table("settings")
        .filter(pl.col("parameter").str.starts_with("weight."), split=layer.split, model=model)
        .group_by(pl.col("parameter").str.strip_prefix("weight."), maintain_order=True)
        .agg(pl.col("value").cast(pl.Float64).mean())
    )
    return words.series([f"{weight:.2f} for {block}" for block, weight in weights.rows()])


def _table(layer: Layer, found: list[tuple[str, Comparison]]) -> Table:
    rows = [
        {
            "model": one.model,
            "extension": extension,
            "against": one.other,
            "score": one.score(one.model),
            "other_score": one.score(one.other),
            **one.difference().columns(),
        }
        for extension, one in found
    ]
    by_fold = descriptive(layer)
    return Table(
        "model_extensions",
        frame(rows),
        f"Extended models and their counterparts: {metric_name(layer)}",
        f"{size_note(layer)}; means over the folds, with no interval."
        if by_fold
        else caption(layer),
        place="results",
        headings={
            "model": "Model",
            "extension": "Extension",
            "against": "Counterpart",
            "score": "Score",
            "other_score": "Counterpart's score",
            "estimate": "Difference" if by_fold else "Difference (95% CI)",
        },
    )
