"""The study-design and cohort flow diagrams, from the protocol and the ledger."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import polars as pl

from auditkit.contracts import words
from auditkit.record.study import Record
from auditkit.report.diagram import Box, Diagram, Look
from auditkit.report.evidence import LayerFacts, cohorts_of, held_out, included, scheme, size, tally

_ABREAST = 3
_MOST_REASONS = 4
_PARTS = ("development", "holdout")
_DESIGN = (
    "Arrows give the order of the stages, and shaded boxes are the layers of evidence. Entry "
    "numbers refer to the ledger, from whose order the evidence labels are derived."
)
_FLOW = (
    "The samples that each source listed, those excluded with the recorded reason, and those "
    "included. A group is a patient or donor; a sample whose group is unknown counts as its own."
)


def design_diagram(record: Record, layers: Sequence[LayerFacts]) -> Diagram:
    """The stages in the order in which the ledger holds them."""
    protocol = record.protocol
    layers = [_whole_cohort(layer) for layer in layers if not layer.part]
    splits = [layer for layer in layers if layer.role == "development"]
    holdout = next((layer for layer in layers if layer.role == "holdout"), None)
    external = [layer for layer in layers if layer.role not in ("development", "holdout")]
    named = record.vocabulary("development").name
    developed_on = [named("cohort-label", name) for name in cohorts_of(record, "development")]
    label = partial(named, "model-label")
    boxes: list[Box] = []
    arrows: list[tuple[Box, Box]] = []

    def stage(title: str, lines: list[str], look: Look = "plain") -> None:
        boxes.append(Box(title, [". ".join(lines)], len(boxes), 0, 1, look))

    def fan_out(branches: Sequence[LayerFacts]) -> None:
        trunk = boxes[-1]
        if len(branches) == 1:
            stage(branches[0].title, _layer_lines(record, branches[0]), _look(branches[0].role))
            arrows.append((trunk, boxes[-1]))
            return
        margin = 0.03 * (len(branches) > _ABREAST)  # room for the line to the lower rows
        for start in range(0, len(branches), _ABREAST):
            step = (1.02 - margin) / min(len(branches), _ABREAST)
            row, abreast = boxes[-1].row + 1, branches[start : start + _ABREAST]
            for index, layer in enumerate(abreast):
                look = _look(layer.role)
                edges = margin + index * step, margin + (index + 1) * step - 0.02
                boxes.append(Box(layer.title, _layer_lines(record, layer), row, *edges, look))
                arrows.append((trunk, boxes[-1]))

    plans = [entry for entry in record.entries if entry["event"] in ("register", "amend")]
    amended = words.series([entry["seq"] for entry in plans[1:]], 5)
    stage(
        "Protocol registered",
        [
            f"{_predicted(record)}; "
            f"primary metric: {record.metrics[protocol.outcome.primary_metric].title}",
            f"Ledger entry {plans[0]['seq']}" + (f"; amended in entry {amended}" * bool(amended)),
        ],
    )
    if splits:
        stage(
            f"Model development: {words.series(developed_on, 6)}",
            [
                splits[0].size,
                f"Candidates: {words.series(map(label, protocol.candidates), 6)}",
                f"References: {words.series(map(label, protocol.references), 6)}",
            ],
        )
    if splits and (holdout or external):
        chosen = f"Selected candidate: {label(record.selected) if record.selected else 'none yet'}"
        schemes = [_scheme(record, layer) for layer in splits[:_ABREAST]]
        stage("Cross-validation", [*schemes, chosen, f"Evidence: {splits[0].status}"], "tested")
    if holdout:
        stage(holdout.title, _layer_lines(record, holdout), "tested")
    if holdout and external:
        total = words.count(splits[0].samples + holdout.samples, *holdout.vocabulary.noun("sample"))
        stage("Refit and freeze", [f"All {total}; features and recipe fixed"])
    arrows += pairwise(boxes)
    fan_out(external if holdout or external else splits)
    return Diagram("Study design", _DESIGN + _dashes(record), boxes, arrows)


def _whole_cohort(layer: LayerFacts) -> LayerFacts:
    return replace(layer, title=layer.title.rpartition(" (")[0]) if layer.endpoint else layer


def _predicted(record: Record) -> str:
    keys = record.protocol
    vocabulary = record.vocabulary(None)
    kinds = [
        f"{vocabulary.name('target', name)} ({one.type})" for name, one in keys.learned.items()
    ]
    if len(kinds) == len(record.targets):
        return f"Predicts {words.series(kinds, 3)}"
    return words.count(len(record.targets), *vocabulary.noun("target"))


def _look(role: str) -> Look:
    return "untested" if role == "projection" else "tested"


def _dashes(record: Record) -> str:
    return " No outcome is scored in a dashed box." if cohorts_of(record, "projection") else ""


def _scheme(record: Record, layer: LayerFacts) -> str:
    description = scheme(record.protocol.splits[str(layer.split)], layer.vocabulary)
    units = held_out(layer.by, layer.vocabulary)
    return f"{words.capital(units)} held out: {description.partition(' (')[0]}"


def _layer_lines(record: Record, layer: LayerFacts) -> list[str]:
    lines = [_scheme(record, layer) if layer.split else layer.size]
    if scored := record.scored_in(layer.cohort):
        lines = [size(included(record).filter(cohort=layer.cohort), layer.vocabulary)]
        lines.append(f"Judged against {words.series(scored, 3)}")
    for event, said in (("seal", "Predictions sealed"), ("unlock", "Outcomes unlocked")):
        seqs = [
            entry["seq"]
            for entry in record.entries
            if entry["event"] == event and entry["cohort"] == layer.cohort
        ]
        if seqs:
            noun = "entry" if len(seqs) == 1 else "entries"
            lines.append(f"{said}: {noun} {words.series(seqs, 4)}")
    if layer.role == "projection":
        lines.append("No outcome scored")
    return [*lines, f"Evidence: {layer.status}"]


def flow_diagram(record: Record) -> Diagram:
    """A row for each cohort: listed, excluded with reasons, included."""
    samples = record.table("samples").with_columns(pl.col("excluded").fill_null(""))
    boxes: list[Box] = []
    arrows = []
    for row, (name, cohort) in enumerate(record.protocol.cohorts.items()):
        listed = samples.filter(cohort=name)
        kept, dropped = listed.filter(excluded=""), listed.filter(pl.col("excluded") != "")
        vocabulary = record.vocabulary(name)
        lines = [size(kept, vocabulary)]
        if "holdout" in kept["part"]:
            lines = [f"{words.capital(p)}: {size(kept.filter(part=p), vocabulary)}" for p in _PARTS]
        heading = [f"Role: {cohort.role}", f"{words.count(listed.height, 'sample')} listed"]
        start = Box(vocabulary.name("cohort-label", name), heading, row, 0, 0.2)
        look = _look(cohort.role)
        end = Box(f"Included: {kept.height:,}", lines, row, 0.61, 1, look)
        aside = Box(f"Excluded: {dropped.height:,}", _reasons(dropped), row, 0.22, 0.59, "aside")
        boxes += [start, aside, end]
        arrows.append((start, end))
    return Diagram("Cohort flow", _FLOW + _dashes(record), boxes, arrows)


def _reasons(dropped: pl.DataFrame) -> list[str]:
    counts = tally(dropped["excluded"])
    lines = [f"{words.capital(why)} (n = {n:,})" for why, n in counts[:_MOST_REASONS]]
    if rest := sum(n for _, n in counts[_MOST_REASONS:]):
        lines.append(f"Other reasons (n = {rest:,})")
    return lines
