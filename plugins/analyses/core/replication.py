"""Whether leading features go with the outcome in an external cohort as they did in training."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from auditkit.sdk import (
    EVERY_OUTCOME_TYPE,
    Analysis,
    Finding,
    Guardrail,
    Layer,
    Method,
    StudyView,
    Table,
    layer_name,
    measured_blocks,
    rounding,
    say,
    size_note,
    stats,
)

from .drivers import MOST_ROWS, feature_name, leaders_by_target

REPLICATED, OPPOSITE, NOT_REPLICATED = "replicated", "opposite", "not replicated"
_MOST_NAMED = 4
_GROUPS_FOR_EACH = 5
"""As many correlations as a cohort has patients could give its outcomes away."""


class Replication(Analysis):
    """Tests each leading feature's own association with the outcome, within lineages too."""

    by_default = True
    outcome_types = EVERY_OUTCOME_TYPE
    roles = frozenset({"validation", "exploratory"})
    reads_inputs = True

    top: int = Field(10, ge=1, le=20)
    """How many leading features of each target to test; at most one for every five patients."""
    fdr: float = Field(0.05, gt=0, lt=1)
    """The false discovery rate under which an association replicates."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        top = min(self.top, max(layer.samples["group"].n_unique() // _GROUPS_FOR_EACH, 1))
        leading = _leading(layer, study, top)
        if leading.is_empty():
            return
        table = self._tested(layer, study, leading)
        note = say("replication-note", size=size_note(layer), fdr=self.fdr)
        yield Table("replication", table, say("replication-all-title"), note, place="data")
        model = stats.main_model(layer, study)
        if len(own := _strongest_first(table, model)):
            yield _summary(model, own, note, _has_several_blocks(study, model))
            yield Method(say("replication-method", top=self.top))

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        """One sentence for each cohort. It stands apart from the cohort's own main finding."""
        table = study.table("replication")
        for layer in study.layers if len(table) else ():
            model, target = stats.main_model(layer, study), pl.col("target")
            here = table.filter(target.is_null() | target.is_in(layer.targets), cohort=layer.cohort)
            if len(own := _strongest_first(here, model)):
                yield self._finding(layer, model, own, _has_several_blocks(study, model))

    def _tested(self, layer: Layer, study: StudyView, leading: pl.DataFrame) -> pl.DataFrame:
        used = leading.select("block", "feature").unique().sort("block", "feature")
        values = np.hstack(
            [
                study.features(layer, str(block), own["feature"].to_list()).values
                for (block,), own in used.group_by("block", maintain_order=True)
            ]
        )
        leading = leading.join(
            used.with_row_index("place"), on=["block", "feature"], maintain_order="left"
        )
        observed = np.where(stats.evaluable(layer), stats.outcomes(layer), np.nan)
        scores = stats.outcome_scores(layer.outcome_type, observed, pooled=layer.pooled_task)
        pairs = leading["place"].to_numpy(), leading["column"].to_numpy()
        # A scored endpoint's event is expected where the prediction is lower, or higher.
        expected = leading["training"].to_numpy() * (layer.scored.sign if layer.scored else 1)
        table = leading.select("model", "target", "block", "feature", "rank", "training")
        table = table.with_columns(expected_sign=np.sign(expected).astype(np.int64))
        batches, lineages = stats.named_batches(layer), layer.samples["stratum"]
        both = (batches + "\t" + lineages).set((batches == "") | (lineages == ""), "")
        for prefix, strata in (("", batches), ("within_", both)):
            found = stats.associations(values, scores, pairs, layer.samples["group"], strata)
            enough = found.groups >= layer.min_outcomes
            p, q = np.where(enough, found.p, np.nan), np.empty(len(table))
            for model in table["model"].unique():
                own = (table["model"] == model).to_numpy()
                q[own] = stats.benjamini_hochberg(p[own])
            agrees = np.where(found.correlation * expected > 0, REPLICATED, OPPOSITE)
            verdicts = np.where(rounding.gap(q, self.fdr) < 0, agrees, NOT_REPLICATED)
            columns = {
                "groups": found.groups,
                "correlation": np.where(enough, found.correlation, np.nan),
                "p": p,
                "q": q,
                "verdict": pl.Series(verdicts).scatter(np.flatnonzero(np.isnan(q)), None),
            }
            table = table.hstack(pl.DataFrame(columns).select(pl.all().name.prefix(prefix)))
        return table.fill_nan(None)

    def _finding(
        self, layer: Layer, model: str, own: pl.DataFrame, several_blocks: bool
    ) -> Guardrail:
        """`own` has the model's tests, the strongest association first."""
        replicated = own.filter(verdict=REPLICATED)
        facts: dict[str, Any] = {
            "cohorts": [layer.cohort],
            "models": [model],
            "where": layer_name(layer),
            "tested": len(own),
            "opposite": len(own.filter(verdict=OPPOSITE)),
            "fdr": self.fdr,
        }
        if replicated.is_empty():
            return Guardrail.from_rule("drivers-not-replicated", **facts)
        many_targets = replicated["target"].n_unique() > 1
        clearest = replicated.unique("target", keep="first", maintain_order=True)
        clearest = (clearest if many_targets else replicated).head(_MOST_NAMED)
        return Guardrail.from_rule(
            "drivers-replicated",
            replicated=len(replicated),
            within_tested=stats.has_lineages(layer.samples) and own["within_q"].count() > 0,
            within=len(replicated.filter(within_verdict=REPLICATED)),
            clearest=leaders_by_target(clearest, several_blocks),
            several=len(replicated) > 1,
            **facts,
        ).resting_on(min(replicated["q"]), layer.comparisons, self.fdr)


def _has_several_blocks(study: StudyView, model: str) -> bool:
    return len({**study.candidates, **study.references}[model]) > 1


def _strongest_first(table: pl.DataFrame, model: str) -> pl.DataFrame:
    own = table.filter(model=model).drop_nulls("q")
    own = own.with_columns(strength=pl.col("correlation").abs())
    return rounding.sorted_by(own, "strength", descending=True)


def _leading(layer: Layer, study: StudyView, top: int) -> pl.DataFrame:
    """The features to test, with the `column` of their outcome. No external outcome chose them."""
    table = study.table("features")
    if table.is_empty():
        return table
    table = table.rename({"correlation": "training"}).filter(
        pl.col("model").is_in(list(layer.predicted)),
        pl.col("block").is_in(measured_blocks(table["block"].unique())),
        pl.col("rank") <= top,
        pl.col("training") != 0,
    )
    if layer.pooled_task:
        return table.with_columns(column=0)
    if layer.scored:
        own = table.filter(target=layer.scored.score)
        return own.with_columns(target=pl.lit(layer.targets[0]), column=0)
    columns = pl.DataFrame({"target": layer.targets}).with_row_index("column")
    return table.join(columns, on="target", maintain_order="left")


def _summary(model: str, own: pl.DataFrame, note: str, several_blocks: bool) -> Table:
    """As many ranks of every target as a page holds, or else the strongest first-ranked ones."""
    ranks = max(MOST_ROWS // own["target"].n_unique(), 1)
    shown = own.filter(pl.col("rank") <= ranks).head(MOST_ROWS).sort("target", "rank")
    names = [str(feature_name(row, several_blocks)) for row in shown.iter_rows(named=True)]
    columns = ("target", "feature", "training", "correlation", "q", "verdict")
    shown = shown.with_columns(feature=pl.Series(names, dtype=pl.String)).select(
        *columns, "within_correlation", "within_verdict"
    )
    return Table(
        "replication_summary",
        shown.select(one for one in shown.columns if shown[one].count()),
        say("replication-title"),
        note,
        headings={
            "feature": say("drivers-feature-heading"),
            "training": say("replication-training-heading"),
            "correlation": say("replication-here-heading"),
            "verdict": say("replication-verdict-heading"),
            "within_correlation": say("replication-within-heading"),
            "within_verdict": say("replication-within-verdict-heading"),
        },
        models=[model],
    )
