"""Numbers the report's figures and tables in the order in which they are printed."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Figure, Place, Table
from auditkit.contracts.formats import Vocabulary, fill
from auditkit.record.findings import SealedFinding
from auditkit.record.study import Record
from auditkit.report import emphasis, overview, own_figures
from auditkit.report.backwards import backwards_findings
from auditkit.report.design import design_diagram, flow_diagram
from auditkit.report.diagram import Diagram, drawing_of_diagram
from auditkit.report.evidence import (
    ACROSS,
    LayerFacts,
    flattered_findings,
    labelled_findings,
    list_layers,
    section_of,
)
from auditkit.report.figures import Drawing, alt_text, drawing_of
from auditkit.report.figures.data import PHONE_WIDTH, letter
from auditkit.report.figures.models import model_places
from auditkit.report.rivals import rival_findings
from auditkit.report.statements import Statement, list_statements, sternness
from auditkit.report.tables import Grid, set_table
from auditkit.report.unsteady import with_cautions
from auditkit.report.widths import Fit, fit_columns

_GUARDRAIL_CHARACTERS = 3000
_NOUN_COLUMNS = ("sample", "samples", "target", "targets", "groups")
_NAMED_COLUMNS = dict.fromkeys(("model", "reference", "versus", "other"), "model-label")
_NAMED_COLUMNS |= {"cohort": "cohort-label", "target": "target", "block": "block"}
_NAMED_COLUMNS |= {"feature": "column"}


@dataclass(frozen=True, kw_only=True)
class Exhibit:
    number: str
    label: str
    anchor: str
    """Unique in the report, and safe as a file name."""
    section: str
    """The anchor of the section that it belongs to."""
    name: str
    title: str
    evidence: str = ""

    @property
    def kind(self) -> str:
        return self.label.partition(" ")[0]

    @property
    def supplementary(self) -> bool:
        return self.number.startswith("S")


@dataclass(frozen=True, kw_only=True)
class NumberedFigure(Exhibit):
    caption: str
    alt: str
    sources: Mapping[str, pl.DataFrame]
    drawing: Drawing
    for_phone: Drawing | None
    """The same, laid out for a narrow screen. Only the article's figures are worth the time."""


@dataclass(frozen=True, kw_only=True)
class NumberedTable(Exhibit):
    note: str
    frame: pl.DataFrame
    headings: Mapping[str, str]
    sealed: bool
    """True if `auditkit table` prints it under this name."""

    @property
    def whole(self) -> bool:
        """The report's own tables are never cut, except to keep the article short."""
        return self.section.startswith(("methods-", "guardrails")) or self.name == "ledger"

    @cached_property
    def grid(self) -> Grid:
        return set_table(self.frame, self.headings, whole=self.whole)

    @cached_property
    def fit(self) -> Fit:
        return fit_columns(self.grid.columns)


@dataclass
class Exhibits:
    """Everything numbered, main text first."""

    layers: Sequence[LayerFacts]
    statements: Sequence[Statement]
    models: Mapping[str, int] = field(default_factory=dict)
    """The place of each model's style, by its names."""
    ordered: list[Exhibit] = field(default_factory=list)
    _counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    @property
    def figures(self) -> list[NumberedFigure]:
        return [item for item in self.ordered if isinstance(item, NumberedFigure)]

    @property
    def tables(self) -> list[NumberedTable]:
        return [item for item in self.ordered if isinstance(item, NumberedTable)]

    def find(self, name: str) -> Exhibit | None:
        """The first figure or table of that name."""
        return next((item for item in self.ordered if item.name == name), None)

    def numbering(self) -> dict[str, list[dict[str, str]]]:
        """What `numbering.json` holds."""
        keys = ("number", "label", "name", "anchor", "title")
        return {
            kind: [{key: getattr(item, key) for key in keys} for item in items]
            for kind, items in (("figures", self.figures), ("tables", self.tables))
        }

    def _next(self, kind: str, name: str, place: str, section: str) -> dict[str, str]:
        prefix = "S" if place == "supplement" else ""
        self._counts[kind, prefix] += 1
        number = f"{prefix}{self._counts[kind, prefix]}"
        anchor = re.sub(r"[^a-z0-9]+", "-", f"{kind} {number} {name[:40]}".lower()).strip("-")
        label = f"{kind} {number}"
        return {
            "number": number,
            "label": label,
            "anchor": anchor,
            "section": section,
            "name": name,
        }

    def add_table(self, table: Table, section: str, evidence: str = "", *, sealed: bool) -> None:
        self.ordered.append(
            NumberedTable(
                **self._next("Table", table.name, table.place, section),
                title=table.title,
                evidence=evidence,
                note=table.note,
                frame=table.frame,
                headings=table.headings,
                sealed=sealed,
            )
        )

    def add_figure(self, figure: Figure, section: str, evidence: str, synthetic: bool) -> None:
        drawing = partial(drawing_of, figure, synthetic=synthetic, models=self.models)
        self.ordered.append(
            NumberedFigure(
                **self._next("Figure", figure.name, figure.place, section),
                title=figure.title,
                evidence=evidence,
                caption=figure.caption,
                alt=alt_text(figure),
                sources={
                    f"{letter(index)}. {panel.title}": panel.data
                    for index, panel in enumerate(figure.panels)
                },
                drawing=drawing(),
                for_phone=drawing(width=PHONE_WIDTH) if figure.place == "results" else None,
            )
        )

    def add_diagram(self, diagram: Diagram, name: str, synthetic: bool) -> None:
        self.ordered.append(
            NumberedFigure(
                **self._next("Figure", name, "supplement", name),
                title=diagram.title,
                caption=diagram.caption,
                alt=diagram.alt,
                sources={diagram.title: diagram.source},
                drawing=drawing_of_diagram(diagram, synthetic=synthetic),
                for_phone=None,
            )
        )


def _printable(findings: Sequence[SealedFinding]) -> list[SealedFinding]:
    """The figures and tables to print; first those of the analyses that make the main findings."""
    leading = {one.analysis for one in findings if getattr(one.finding, "kind", "") == "finding"}
    printable = (
        one
        for one in findings
        if isinstance(found := one.finding, Figure | Table) and found.place != "data"
        if isinstance(found, Figure) or (found.frame.height and not found.discloses_outcomes)
    )
    return sorted(printable, key=lambda one: one.analysis not in leading)


def _titled_apart(
    findings: Sequence[SealedFinding], layers: Sequence[LayerFacts]
) -> Iterator[SealedFinding]:
    """A title that several layers share gains its layer's name, so that it can stand alone."""
    names = {layer.anchor: layer.title for layer in layers}
    titles = Counter((type(one.finding), getattr(one.finding, "title", "")) for one in findings)
    for one in findings:
        found, name = one.finding, names.get(section_of(one, layers))
        if name and isinstance(found, Figure | Table) and titles[type(found), found.title] > 1:
            flat = name.removesuffix(")").replace(" (", ", ") if name.endswith(")") else name
            title = f"{found.title} ({flat[0].lower()}{flat[1:]})"
            yield replace(one, finding=replace(found, title=title))
        else:
            yield one


def _with_display_names(frame: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """The frame with the study's names for the models, cohorts and targets in its cells."""
    return frame.with_columns(
        pl.col(column).replace(dict(names))
        for column, kind in _NAMED_COLUMNS.items()
        if frame.schema.get(column) == pl.String and (names := vocabulary.names.get(kind))
    )


def _headings(record: Record, table: Table, vocabulary: Vocabulary) -> dict[str, str]:
    """The table's headings, with the study's nouns over the columns that have none."""
    usual = {name: fill(f"{{@{name}:capital}}", {}, vocabulary) for name in _NOUN_COLUMNS}
    targets = table.frame.get_column("target", default=pl.Series(dtype=pl.String))
    if targets.cast(pl.String).is_in(list(record.protocol.scored)).any():
        usual["target"] = "Outcome"
    own = {name: words.opening(heading) for name, heading in table.headings.items()}
    return {name: one for name, one in usual.items() if name in table.frame.columns} | own


def _sternest(alike: Sequence[SealedFinding], layers: Sequence[LayerFacts]) -> list[SealedFinding]:
    """Of exhibits with one name, the first two that come from the sternest kind of test."""
    known = {layer.anchor: sternness(layer) for layer in layers}
    ranks = [known.get(section_of(one, layers), 0) for one in alike]
    return [one for one, rank in zip(alike, ranks, strict=True) if rank == min(ranks)][:2]


def list_exhibits(record: Record) -> Exhibits:
    """The figures and tables of the report on `record`. Nothing is drawn until it is asked for."""
    return record.derived(_list_exhibits)


def _list_exhibits(record: Record) -> Exhibits:
    layers, findings = list_layers(record), labelled_findings(record)
    findings += [*backwards_findings(record, layers), *rival_findings(record, layers)]
    findings += flattered_findings(record, layers)
    exhibits = Exhibits(layers, list_statements(findings, layers), model_places(record))
    sections = [*(layer.anchor for layer in layers), ACROSS]
    printed = list(_titled_apart(_printable(findings), layers))

    def add_own(section: str, table: Table, place: Place = "supplement") -> None:
        if table.frame.height:
            sealed = table.name in record.table_names
            exhibits.add_table(replace(table, place=place), section, sealed=sealed)

    def add_sealed(sealed: SealedFinding, section: str, place: Place) -> None:
        found = sealed.finding
        if isinstance(found, Figure):
            figure = replace(found, place=place)
            exhibits.add_figure(figure, section, sealed.evidence, record.synthetic)
        elif isinstance(found, Table):
            stored = found.name in record.table_names
            vocabulary = record.vocabulary(sealed.cohort)
            frame = _with_display_names(found.frame, vocabulary)
            if found.name == "leading_features":
                frame = with_cautions(frame)
            evidence = sealed.evidence
            if sealed.row_labels is not None:  # one label under the table would overstate some rows
                frame, evidence = frame.with_columns(evidence=sealed.row_labels), ""
            headings = _headings(record, found, vocabulary)
            table = replace(found, place=place, frame=frame, headings=headings)
            exhibits.add_table(table, section, evidence, sealed=stored)

    def add_drawn(section: str, figure: Figure) -> None:
        labels = {layer.evidence for layer in layers if layer.cohort in figure.cohorts}
        label = labels.pop() if len(labels) == 1 else ""
        exhibits.add_figure(replace(figure, place="results"), section, label, record.synthetic)

    if result := own_figures.result_figure(record, layers):
        add_drawn("summary", result)
    drawn = {figure.name: figure for figure in own_figures.article_figures(record, layers)}
    promoted: list[SealedFinding] = []
    for topic, name in emphasis.exhibit_names():
        section = f"topic-{topic}"
        own = [one for one in printed if getattr(one.finding, "name", "") == name]
        if name == "headline":
            add_own(section, overview.headline(record, layers), "results")
        elif name in drawn:
            add_drawn(section, drawn[name])
        elif own:
            for sealed in _sternest(own, layers):
                promoted.append(sealed)
                add_sealed(sealed, section, "results")
    add_own("methods", overview.cohorts(record), "results")
    told = emphasis.told_once(exhibits.statements, layers, record.vocabulary(None))
    weightiest = emphasis.weightiest(told, layers, _GUARDRAIL_CHARACTERS)
    add_own("guardrails", overview.guardrails(weightiest), "results")

    exhibits.add_diagram(design_diagram(record, layers), "design", record.synthetic)
    add_own("methods-data", overview.data_notes(record))
    exhibits.add_diagram(flow_diagram(record), "flow", record.synthetic)
    add_own("methods-models", overview.models(record))
    rest = [one for one in printed if not any(one is other for other in promoted)]
    rest.sort(key=lambda one: getattr(one.finding, "place", "") != "results")
    for section in sections:
        for sealed in rest:
            if section_of(sealed, layers) == section:
                add_sealed(sealed, section, "supplement")
    every = overview.guardrails(exhibits.statements)
    add_own("guardrails_full", replace(every, name="all_guardrails", title="Every guardrail"))
    add_own("provenance", overview.timeline(record))
    add_own("provenance", overview.inputs(record))
    return exhibits
