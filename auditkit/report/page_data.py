"""What the web page carries for its scripts: whole tables to save, and every target's results.

It is gzipped and in base 64, so it is small, and no text in it can pass for markup.
"""

import base64
import gzip
import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import polars as pl
import polars.selectors as cs

from auditkit.contracts import words
from auditkit.contracts.formats import fill
from auditkit.record.study import Record
from auditkit.report.evidence import LayerFacts
from auditkit.report.exhibits import NumberedTable
from auditkit.report.figures.models import model_places, model_title
from auditkit.report.spreadsheets import csv_bytes, with_headings
from auditkit.report.target_scores import main_model, public_table, shown_models, target_scores
from auditkit.report.unsteady import SHARES, cautions

MOST_SCORES = 600_000
"""Above this many, the target view keeps only the first models of each cohort."""
MOST_EXACT_ROWS = 2_000
"""A longer table is saved to six significant digits, which halves its size."""
_SCORE_COLUMNS = ("target", "row", "estimate", "low", "high")
_FEATURE_COLUMNS = ("target", "feature", "block", "weight", *SHARES)


def packed(content: bytes) -> str:
    zipped = bytearray(gzip.compress(content, compresslevel=6, mtime=0))
    zipped[9] = 255  # the operating system, which must not change the page
    return base64.b64encode(zipped).decode()


class PageData:
    """Each part is packed once, however often the page is set."""

    def __init__(self, record: Record, layers: Sequence[LayerFacts]) -> None:
        self._record, self._layers = record, layers
        self._tables: dict[str, str] = {}

    def worded(self, wording: str) -> str:
        """Such as "Find {@target:a}", in the study's own nouns."""
        return fill(wording, {}, self._record.vocabulary(None))

    def table(self, table: NumberedTable) -> str:
        """The table's CSV file, with every row and column."""
        if table.anchor not in self._tables:
            frame = with_headings(table.frame, table.headings)
            if frame.height > MOST_EXACT_ROWS:
                frame = frame.with_columns(cs.float().round_sig_figs(6))
            if self._record.synthetic:
                frame = frame.with_columns(synthetic_data=True)
            self._tables[table.anchor] = packed(csv_bytes(frame))
        return self._tables[table.anchor]

    @cached_property
    def targets(self) -> str:
        """The target view's data; "" if no target has a score of its own."""
        record = self._record
        rows, scores, left_out = self._scores()
        if scores.is_empty():
            return ""
        targets = sorted(scores["target"].unique(), key=lambda name: (name.casefold(), name))
        names = record.vocabulary(None).names.get("target", {})
        features = self._features()
        view = {
            "targets": targets,
            "names": {target: names[target] for target in targets if target in names},
            "rows": rows,
            "modelsLeftOut": left_out,
            "scores": _columns(scores.select(_SCORE_COLUMNS), targets),
            "features": _columns(features.select(*_FEATURE_COLUMNS, cautions(features)), targets),
            "model": model_title(record, record.selected) if record.selected else "",
            "signed": "permutation" not in features["basis"],
        }
        return packed(json.dumps(view, separators=(",", ":"), allow_nan=False).encode())

    def _scores(self) -> tuple[list[dict[str, Any]], pl.DataFrame, bool]:
        """A row for each model in each layer, their scores, and whether a model was left out."""
        record, layers = self._record, self._layers
        from auditkit.report.figures.style import Style

        scores, places = target_scores(record, layers), model_places(record)
        most = max(2, MOST_SCORES // max(scores.select("layer", "target").n_unique(), 1))
        models = [shown_models(record, layer, candidates=True) for layer in layers]
        pairs = [(at, model) for at, listed in enumerate(models) for model in listed[:most]]
        rows = [
            {
                "cohort": layers[at].title,
                "model": model_title(record, model),
                "main": model == main_model(record, layers[at]),
                "colour": Style.at(places.get(model_title(record, model), 0)).colour,
                "metric": words.capital(layers[at].metric.title),
                "better": "higher" if layers[at].metric.better > 0 else "lower",
                "chance": layers[at].metric.chance,
                "evidence": record.label(layers[at].cohort, model=model),
                "flattered": model == (layers[at].corrected or {}).get("model"),
                "pooled": layers[at].by == "cohort",
            }
            for at, model in pairs
        ]
        keys = pl.DataFrame(pairs, {"layer": pl.Int32, "model": pl.String}, orient="row")
        scores = scores.join(keys.with_row_index("row"), on=["layer", "model"])
        return rows, scores.sort("row", "target"), any(len(listed) > most for listed in models)

    def _features(self) -> pl.DataFrame:
        """The selected model's leading features. One model for all targets has no `target`."""
        table = public_table(self._record, "features")
        if table is None or not self._record.selected:
            return pl.DataFrame(schema=dict.fromkeys((*_FEATURE_COLUMNS, "basis"), pl.String))
        return table.filter(model=self._record.selected).sort("target", "rank").collect()


def _columns(frame: pl.DataFrame, targets: list[str]) -> dict[str, list[Any]]:
    """The frame by column, with each target as its place in `targets`."""
    target = pl.col("target").cast(pl.String)
    return (
        frame.filter(target.is_null() | target.is_in(targets))
        .with_columns(target.cast(pl.Enum(targets)).to_physical(), cs.float().round_sig_figs(4))
        .to_dict(as_series=False)
    )
