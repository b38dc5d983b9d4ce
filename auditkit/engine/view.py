"""The study as analyses see it: sealed tables, opened outcomes, and features."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from auditkit import stats
from auditkit.contracts.analysis import Fill
from auditkit.contracts.base import Floats
from auditkit.contracts.block import Block
from auditkit.contracts.layer import Layer
from auditkit.engine.alignment import model_inputs
from auditkit.engine.context import Context
from auditkit.engine.sealed_layers import (
    layers_of,
    outer_folds,
    rows_of,
    with_folds,
    within_targets,
)
from auditkit.errors import PluginError, suggest
from auditkit.modelling.cross_validation import training_table
from auditkit.modelling.features import FeatureSpace, positions
from auditkit.modelling.frozen import FrozenModels
from auditkit.protocol.resolve import Protocol
from auditkit.protocol.sealed import SealedModel
from auditkit.record.direction import higher_is_sensitive
from auditkit.record.study import Record
from auditkit.record.tries import tries_at

LayerCache = dict[tuple[str, int, str, bool], list[Layer]]
"""Layers that a run has built already. Statistics are remembered by the layer's identity."""


class View:
    """Implements `StudyView`. Without a `context` there are no raw inputs to read, and the
    metrics come from the `resolved` protocol. With `as_planned`, a pooled study of version 0.1.0 is
    scored over all rows, which replaying its entries needs."""

    def __init__(
        self,
        record: Record,
        context: Context | None,
        cache: LayerCache,
        resolved: Protocol | None = None,
        *,
        as_planned: bool = False,
    ) -> None:
        self._as_planned = (
            as_planned and not record.protocol.outcome.within_targets and record.protocol.pooled
        )
        self._record, self._inputs, self._cache = record, context, cache
        self._resolved = context.protocol if context else resolved
        self._hidden: Mapping[str, Collection[str]] = {}
        protocol = record.protocol
        self.keys = protocol
        self.protocol: Mapping[str, Any] = protocol.as_dict()
        self.seed: int = protocol.seed
        self.measure: str = protocol.outcome.measure
        self.higher_is_sensitive: bool = higher_is_sensitive(self.measure, record.flips)
        self.candidates: Mapping[str, Sequence[str]] = _blocks(protocol.candidates)
        self.references: Mapping[str, Sequence[str]] = _blocks(protocol.references)
        self.selected: str | None = record.selected
        self.panel: str = record.plan["panel"]
        self.layers: Sequence[Layer] = [
            layer
            for name in ("development", "holdout", *protocol.cohorts)
            for layer in self._layers_of(name)
        ]

    def _layers_of(self, cohort: str) -> list[Layer]:
        record = self._record
        stages = ["develop"] if cohort == "development" else [f"open:{cohort}", f"seal:{cohort}"]
        if (latest := next(filter(None, map(record.stage, stages)), None)) is None:
            return []
        key = (
            cohort,
            latest["seq"],
            record.plan_entry["manifest"] + record.label(cohort),
            self._as_planned,
        )
        if key not in self._cache:
            layers = layers_of(record, cohort)
            if not self._as_planned:
                layers = [within_targets(record, layer) for layer in layers]
            self._cache[key] = [
                replace(
                    self._without_unlearned(layer),
                    metrics=self._resolved.metrics_for(layer.targets[0]) if self._resolved else {},
                    comparisons=record.comparisons(cohort, layer.split, layer.part),
                    tries=tries_at(record.history, cohort),
                )
                for layer in layers
            ]
        return self._cache[key]

    def _without_unlearned(self, layer: Layer) -> Layer:
        """Where lineages are held out, a lineage reference is the mean under another name."""
        if layer.by != "stratum" or self._record.ledger.format == 1:  # format 1 sealed its scores
            return layer
        unlearned = stats.lineage_references(self)

        def kept(predicted: Mapping[str, Floats]) -> dict[str, Floats]:
            return {model: values for model, values in predicted.items() if model not in unlearned}

        folds = [replace(fold, predicted=kept(fold.predicted)) for fold in layer.folds]
        return replace(layer, predicted=kept(layer.predicted), folds=folds)

    def of_types(self, outcome_types: Collection[str], beside: Layer | None = None) -> Self:
        """The study as an analysis of these types sees it. From `beside` one layer, it sees only
        the layers that ask the same question, or that hold the target whose prediction it judges.
        """
        layers = [layer for layer in self.layers if layer.outcome_type.name in outcome_types]
        if beside and self.keys.endpoints:
            about = {beside.targets[0], beside.scored and beside.scored.score}
            layers = [layer for layer in layers if about.intersection(layer.targets)]
        if len(layers) == len(self.layers):
            return self
        view = copy(self)
        view.layers = layers
        return view

    def without(self, late: Mapping[str, Collection[str]]) -> Self:
        """The study as it would be if each cohort lacked the models that `late` lists for it."""
        view = copy(self)
        view._hidden = late
        view.layers = [
            replace(layer, predicted={m: p for m, p in layer.predicted.items() if m not in hidden})
            if (hidden := late.get(layer.cohort))
            else layer
            for layer in self.layers
        ]
        gone = (
            set()
            .union(*late.values())
            .difference(
                *(layer.predicted for layer in view.layers if layer.cohort != "development")
            )
        )
        view.references = {m: blocks for m, blocks in self.references.items() if m not in gone}
        return view

    @property
    def _context(self) -> Context:
        if self._inputs is None:
            raise PluginError("An analysis that reads features must set `reads_inputs = True`.")
        return self._inputs

    def table(self, name: str) -> pl.DataFrame:
        table = self._record.table(name) if name in self._record.table_names else pl.DataFrame()
        if {"cohort", "model"} <= set(table.columns):
            for cohort, models in self._hidden.items():
                table = table.remove(pl.col("model").is_in(list(models)), cohort=cohort)
        return table

    def features(self, layer: Layer, block: str, only: Sequence[str] = ()) -> Block:
        assembly = self._context.assembly
        if not only and block not in assembly.space.blocks:
            raise PluginError(
                f'No block is named "{block}". {suggest(block, assembly.space.blocks)}'
            )
        labels = list(only) or assembly.space.blocks[block]
        data = assembly.profiles(FeatureSpace({block: labels}), layer.samples)
        return Block(layer.samples["sample"].to_list(), labels, data.values.T[data.column])

    @cached_property
    def _frozen(self) -> FrozenModels:
        if (refit := self._record.stage("refit")) is None:
            raise PluginError("The study has no frozen models yet.")
        return FrozenModels.read(self._record, refit, self._context.protocol.learners)

    def predict(self, layer: Layer, fill: Fill) -> Floats:
        assembly, frozen, model = self._context.assembly, self._frozen, str(self.selected)
        if (keys := self.keys.cohorts.get(layer.cohort)) and keys.align:
            # A part of the cohort is aligned as it was in the whole.
            whole = rows_of(self._record, layer.cohort)
            data = model_inputs(assembly, self._record, frozen.space, whole)
            own = positions(layer.samples["sample"], whole["sample"].to_list())
            data = replace(data, column=data.column[own])
        else:
            data = assembly.profiles(frozen.space, layer.samples)
        measured = assembly.measured_cells(layer.samples, self._record.targets)
        values = frozen.predict(model, data, measured, fill)
        if layer.scored:
            values = layer.scored.sign * values[:, [self._record.targets.index(layer.scored.score)]]
        elif len(layer.targets) < len(self._record.targets):
            values = values[:, positions(layer.targets, self._record.targets)]
        return np.where(np.isnan(layer.predicted[model]), np.nan, values)

    def redevelop(
        self,
        models: Sequence[str],
        *,
        observed: Floats | None = None,
        blocks: Mapping[str, Floats] | None = None,
        without: str | None = None,
    ) -> Layer:
        layer, context = self.layers[0], self._context
        observed = layer.observed if observed is None else observed
        assert layer.split is not None and observed is not None
        data = context.dataset(layer.samples, observed, layer.targets)
        if blocks:
            values = data.values.take(data.column, axis=1)
            for name, matrix in blocks.items():
                values[data.space.spans[name].start : data.space.spans[name].stop] = matrix.T
            data = replace(data, values=values, column=np.arange(len(observed)))
        folds = outer_folds(self._record, layer.split, layer.samples, list(layer.targets))
        recipes = [
            replace(recipe, blocks=tuple(block for block in recipe.blocks if block != without))
            for recipe in context.recipes(list(models))
        ]
        results = context.cross_validation().run(
            "Redeveloping", data, layer.targets, folds, recipes
        )
        changed = replace(
            layer, observed=observed, training_fits=training_table(results, layer.targets)
        )
        return with_folds(self._record, changed, layer.split, [result.fold for result in results])


def _blocks(models: Mapping[str, SealedModel]) -> dict[str, Sequence[str]]:
    return {name: model.blocks for name, model in models.items()}
