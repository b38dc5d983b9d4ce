"""The layers of evidence, as the report names and counts them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Guardrail, Method, Table, rule_fields
from auditkit.contracts.formats import PLAIN, Vocabulary, fill
from auditkit.contracts.metrics import MetricFacts
from auditkit.ledger import verifier
from auditkit.record.elsewhere import unlocked_elsewhere
from auditkit.record.findings import SealedFinding
from auditkit.record.leading_scores import over_folds
from auditkit.record.study import Record

ACROSS = "results-across"
"""The section of findings that belong to no single layer."""
_ROLES = {
    "validation": "External validation",
    "exploratory": "Exploratory cohort",
    "projection": "Projection",
}
_MOST_FOLDS = 4
_HELD_OUT = {"target": "{@targets}", "cohort": "cohorts", "stratum": "strata", "class": "classes"}


@dataclass(frozen=True)
class LayerFacts:
    """`scores` holds the primary metric over all targets: model, fold, estimate, low, high."""

    cohort: str
    split: str | None
    role: str
    title: str
    anchor: str
    state: str
    evidence: str
    samples: int
    groups: int
    metric: MetricFacts
    rank_only: bool
    scores: pl.DataFrame
    by: str | None = None
    part: str | None = None
    """As `Layer.part`: None for a cohort's first layer."""
    endpoint: str | None = None
    """Its first target, where that is a scored endpoint or the cohort has several layers."""
    vocabulary: Vocabulary = PLAIN
    events: int | None = None
    """How many of its samples had the event, if it has one endpoint."""
    corrected: dict[str, Any] | None = None
    """The selected candidate's score with the optimism of its selection removed, if it has any."""
    drawn_late: bool = False
    """True for a holdout with samples that were not yet set aside at the study's first fit."""
    elsewhere: Mapping[str, Any] | None = None
    """For a cohort that is locked here, what is known of another study's unlock of it."""

    @property
    def untouched(self) -> bool:
        """Whether the record shows this to be a holdout that no modelling had seen."""
        return self.evidence.startswith(verifier.CONFIRMATION) and not self.drawn_late

    @property
    def counted(self) -> str:
        """Such as "72 organoids"."""
        return words.count(self.samples, *self.vocabulary.noun("sample"))

    @property
    def size(self) -> str:
        return _size(self.samples, self.groups, self.vocabulary)

    @property
    def where(self) -> str:
        """What follows "in"."""
        if self.split:
            return self.vocabulary.name("split", self.split)
        if self.role == "holdout":
            return "the holdout"
        return self.vocabulary.name("cohort", self.cohort)

    @property
    def label(self) -> str:
        """The cohort's name where it stands alone."""
        return self.vocabulary.name("cohort-label", self.cohort)

    @property
    def status(self) -> str:
        """The evidence label, once the layer has earned one."""
        if self.elsewhere:
            surely = self.elsewhere["same_file"] and self.elsewhere["same_targets"]
            return f"locked here, but {'' if surely else 'perhaps '}unlocked in another study"
        if self.state == "planned":
            return "not yet predicted"
        if self.state == "evaluated" or self.role == "projection":
            return self.evidence
        return "sealed, still locked" if self.state == "sealed" else "open, not yet evaluated"

    @property
    def cohorts_held_out(self) -> list[str]:
        """The folds of a split by cohort, where they are few enough to show one by one."""
        folds = sorted(set(self.scores["fold"]) - {""})
        return folds if self.by == "cohort" and len(folds) <= _MOST_FOLDS else []

    def score(self, model: str, fold: str = "") -> dict[str, Any] | None:
        return self._scored.get((model, fold))

    def leading_score(self, model: str, fold: str = "") -> dict[str, Any] | None:
        """As `score`, but the selected candidate's is without the optimism of its selection, and
        where datasets were held out it is the mean over them."""
        if self.corrected and (model, fold) == (self.corrected["model"], ""):
            return self.corrected
        if self.split and self.by == "cohort" and not fold and self.score(model):
            return over_folds(self.scores, [self.split]).filter(model=model).row(0, named=True)
        return self.score(model, fold)

    @cached_property
    def _scored(self) -> dict[tuple[str, str], dict[str, Any]]:
        rows = reversed(self.scores.to_dicts())  # so that the first of any two is kept
        return {(row["model"], row["fold"]): row for row in rows if row["estimate"] is not None}


def size(samples: pl.DataFrame, vocabulary: Vocabulary) -> str:
    return _size(samples.height, samples["group"].n_unique(), vocabulary)


def _size(samples: int, groups: int, vocabulary: Vocabulary) -> str:
    wording = "{samples:count sample}{groups<samples:if  from {groups:count group}}"
    return fill(wording, {"samples": samples, "groups": groups}, vocabulary)


def tally(names: pl.Series) -> list[tuple[str, int]]:
    """Each name with its count, the commonest first."""
    return names.value_counts().sort("count", names.name, descending=[True, False]).rows()


def held_out(by: str | None, vocabulary: Vocabulary = PLAIN) -> str:
    """What a split keeps out of training, in the plural."""
    return fill(_HELD_OUT.get(by or "", "{@groups}"), {}, vocabulary)


def scheme(split: Mapping[str, Any], vocabulary: Vocabulary = PLAIN) -> str:
    """A split's description, with "groups" replaced by what the split holds out.

    Templates call it too, and they hold the split as a plain mapping.
    """
    units = held_out(split["by"], vocabulary)
    described = re.sub(r"\b(groups|targets)\b", lambda _: units, words.phrase(split["description"]))
    return re.sub(r"\bgroup\b", split["by"], described)


def labelled_findings(record: Record) -> list[SealedFinding]:
    """The findings, none labelled above what the ledger now gives.

    A forecast is sealed before the unlock, whose check for earlier exposure may lower the label.
    """
    label = cache(record.label)
    return [
        replace(one, evidence=verifier.weakest([one.evidence, label(one.cohort, one.analysis)]))
        if one.cohort and one.evidence
        else one
        for one in record.findings
        if (one.cohort, one.split) not in record.flattered or _holds_within_targets(one)
    ]


def _holds_within_targets(sealed: SealedFinding) -> bool:
    """False for what could quote, or rest on, a score over all pairs of a sample and a target."""
    found = sealed.finding
    if isinstance(found, Guardrail):
        return found.kind in ("alert", "limit")
    if isinstance(found, Table):
        return found.place == "data" or "target" in found.frame.columns
    return isinstance(found, Method)


def flattered_findings(record: Record, layers: Sequence[LayerFacts]) -> list[SealedFinding]:
    """Says of each layer whose sealed overall score is left out why it is."""
    return [
        SealedFinding(Guardrail(**fields), "metrics", layer.cohort, layer.split, layer.evidence)
        for layer in layers
        if (layer.cohort, layer.split) in record.flattered
        for fields in [
            rule_fields("pooled-score-replaced", {"where": layer.where}, layer.vocabulary)
        ]
    ]


def cohorts_of(record: Record, *roles: str) -> list[str]:
    return record.protocol.cohorts_of(*roles)


def external_cohorts(record: Record) -> list[str]:
    return cohorts_of(record, *_ROLES)


def has_holdout(record: Record) -> bool:
    return "holdout" in record.plan["cohorts"]


def sealed_table(record: Record, name: str, **schema: Any) -> pl.DataFrame:
    """These columns of a table, with no rows if the study has not reached it."""
    if name not in record.table_names:
        return pl.DataFrame(schema=schema)
    return record.scan(name).select(list(schema)).collect()


def included(record: Record) -> pl.DataFrame:
    return record.table("samples").filter(pl.col("excluded").fill_null("") == "")


def section_of(sealed: SealedFinding, layers: Sequence[LayerFacts]) -> str:
    """The anchor of the layer that a finding is about."""
    about = (
        layer.anchor
        for layer in layers
        if (layer.cohort, layer.split, layer.part)
        == (sealed.cohort, sealed.split or None, sealed.part)
    )
    return next(about, ACROSS)


def list_layers(record: Record) -> list[LayerFacts]:
    """Each development split, then the holdout and the external cohorts, by type of outcome."""
    samples = included(record)
    overall = _overall_scores(record)
    splits = record.protocol.splits if record.protocol.candidates else {}
    layers: list[LayerFacts] = []
    texts = dict.fromkeys(("cohort", "split", "target"), pl.String)
    events = sealed_table(record, "events", **texts, events=pl.Int64)
    counted = {(cohort, split, target): n for cohort, split, target, n in events.rows()}
    elsewhere = unlocked_elsewhere(record.history)

    def add(cohort: str, role: str, title: str, rows: pl.DataFrame, split: str | None) -> None:
        divided = record.layer_targets(cohort)
        for at, targets in enumerate(divided):
            first, metric = targets[0], record.metric_of(cohort, targets[0])
            named = len(divided) > 1 or first in record.protocol.scored
            shown = fill("{names:target|series 2}", {"names": targets}, record.vocabulary(cohort))
            own = _measured(record, cohort, rows, targets)
            scores = _mean_scores(record, targets) if at else overall
            layers.append(
                LayerFacts(
                    cohort=cohort,
                    split=split,
                    role=role,
                    title=f"{title} ({shown})" if named else title,
                    anchor=f"results-{len(layers) + 1}",
                    state=record.state(cohort),
                    evidence=record.label(cohort),
                    samples=own["sample"].n_unique(),
                    groups=own["group"].n_unique(),
                    metric=metric,
                    rank_only=record.rank_only(cohort, first),
                    scores=scores.filter(cohort=cohort, split=split or "", metric=metric.name),
                    by=splits[split].get("by") if split else None,
                    part=first if at else None,
                    endpoint=first if named else None,
                    vocabulary=record.vocabulary(cohort),
                    events=None if targets[1:] else counted.get((cohort, split, first)),
                    corrected=_corrected(record, split, first if at else None),
                    drawn_late=role == "holdout" and _drawn_late(record, rows),
                    elsewhere=elsewhere.get(cohort),
                )
            )

    for split in splits:
        title = f"Development: {words.spaced(split)}" if len(splits) > 1 else "Development"
        add("development", "development", title, samples.filter(part="development"), split)
    if has_holdout(record):
        add("holdout", "holdout", "Internal holdout", samples.filter(part="holdout"), None)
    for name in external_cohorts(record):
        role = record.protocol.cohorts[name].role
        shown = record.vocabulary(name).name("cohort-label", name)
        title = _ROLES[role] if shown == role else f"{_ROLES[role]}: {shown}"
        add(name, role, title, samples.filter(cohort=name), None)
    return layers


def _drawn_late(record: Record, holdout: pl.DataFrame) -> bool:
    first = next((one["seq"] for one in record.entries if one["event"] == "develop"), None)
    if first is None or not any(one["event"] == "split" for one in record.entries[first:]):
        return False
    then = included(Record(record.ledger, before=first)).filter(part="holdout")
    return not set(holdout["sample"]) <= set(then["sample"])


def _corrected(record: Record, split: str | None, part: str | None) -> dict[str, Any] | None:
    rows = [] if record.corrected_scores is None else record.corrected_scores.to_dicts()
    for row in rows:
        if (row["split"], row.get("part"), row["target"]) == (split, part, None):
            limits = {"low": row["corrected_low"], "high": row["corrected_high"]}
            return {"model": row["model"], "estimate": row["corrected"]} | limits
    return None


def _measured(record: Record, cohort: str, rows: pl.DataFrame, targets: list[str]) -> pl.DataFrame:
    """The rows of one layer, in a cohort whose scored endpoints each have their own."""
    if not record.scored_in(cohort) or not record.stage(f"seal:{cohort}"):
        return rows
    cells = record.scan("measured").filter(pl.col("target").is_in(targets), cohort=cohort)
    return rows.join(cells.collect(), on="sample", how="semi")


def _mean_scores(record: Record, targets: list[str]) -> pl.DataFrame:
    """A later layer's scores are sealed by target. A mean over several has no interval."""
    rows = _overall_scores(record, targets)
    limits = pl.when(len(targets) == 1).then(pl.col("low", "high").first())
    keys = [name for name in rows.columns if name not in ("estimate", "low", "high")]
    return rows.group_by(keys, maintain_order=True).agg(pl.col("estimate").mean(), limits)


def _overall_scores(record: Record, targets: Sequence[str] = ()) -> pl.DataFrame:
    keys = ["cohort", "split", "fold", "model", "metric"]
    numbers = ["estimate", "low", "high"]
    if "metrics" not in record.table_names:
        schema = dict.fromkeys(keys, pl.String) | dict.fromkeys(numbers, pl.Float64)
        return pl.DataFrame(schema=schema)
    overall = (
        record.scan("metrics").filter(pl.col("target").is_in(list(targets)))
        if targets
        else record.scores_over_targets().lazy()
    )
    return overall.select(pl.col(keys).cast(pl.String).fill_null(""), *numbers).collect()


def renamed_lineages(samples: pl.DataFrame) -> str:
    """The source's names that were taken for another lineage, as "Colon as Bowel (n = 20)"."""
    differs = pl.col("stratum").str.to_lowercase() != pl.col("lineage").str.to_lowercase()
    pairs = samples.filter(differs).group_by("stratum", "lineage").len()
    rows = pairs.sort("len", "stratum", descending=[True, False]).rows()
    return words.series((f"{own} as {usual} (n = {n:,})" for own, usual, n in rows), 8)
