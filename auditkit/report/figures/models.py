"""Recognises a study's models in its figures, so that each keeps one mark and colour."""

from collections.abc import Mapping
from itertools import count

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.names import MEAN
from auditkit.record.study import Record

_PLACE_OF_MEAN = 4
"""The training mean is a dark triangle in every study."""


def model_title(record: Record, model: str) -> str:
    """A model's name where it stands alone, as in a legend."""
    return record.vocabulary(None).name("model-label", model)


def model_places(record: Record) -> dict[str, int]:
    """For each way in which figures name a model, the place of its style. Its title comes first."""
    keys = record.protocol
    models = [*filter(None, [record.selected or next(iter(keys.candidates), "")])]
    models += [*keys.references, *keys.candidates]
    if "metrics" in record.table_names:
        models += record.overall_metrics()["model"].to_list()
    places: dict[str, int] = {}
    free = (place for place in count() if place != _PLACE_OF_MEAN)
    for model in dict.fromkeys(models):
        place = _PLACE_OF_MEAN if model == MEAN else next(free)
        titles = [model_title(record, model), record.vocabulary(None).name("model", model)]
        # Figures that version 0.1.0 sealed keep the plain names.
        for name in (*titles, words.model_label(model), words.model(model)):
            places.setdefault(name, place)
    return places


def with_models_as_series(data: pl.DataFrame, models: Mapping[str, int]) -> pl.DataFrame:
    """A row that is named for a model ("M", "M, holdout" or "minus M") joins that model's series.

    Analyses class such rows by role, and a model's role differs from figure to figure.
    """
    if "label" not in data.columns or not data["label"].is_unique().all():
        return data
    titles = {place: name for name, place in reversed(list(models.items()))}

    def series(label: str, role: str) -> str:
        names = (label, label.rpartition(", ")[0], label.removeprefix("minus "))
        model = next((name for name in names if name in models), None)
        return titles[models[model]] if model and role and role not in models else role

    rows = data.select("label", "series").rows()
    return data.with_columns(pl.Series("series", [series(*row) for row in rows], pl.String))
