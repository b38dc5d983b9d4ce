"""The Python interface. The command line is a thin layer over it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from auditkit import notebook
from auditkit.errors import InputError, RefusedError, listing, suggest
from auditkit.ledger import verifier
from auditkit.ledger.writer import GIT_ATTRIBUTES, Ledger
from auditkit.record.difference import Difference, difference
from auditkit.record.hypothesis_findings import verdict_sentences
from auditkit.record.status import Status, current_report, open_ledger, refuse_damage, status_of
from auditkit.record.study import Record

if TYPE_CHECKING:
    from auditkit.catalog import Catalog
    from auditkit.modelling.workers import Progress
    from auditkit.operations.check import CheckResult
    from auditkit.operations.replay import ReplayResult
    from auditkit.protocol.document import Document
    from auditkit.report.analysis_plan import PlanResult
    from auditkit.report.export import ExportResult
    from auditkit.report.publish import ReportResult

ProtocolLike: TypeAlias = str | Path | Mapping[str, Any]
"""A protocol file, or its keys as a dictionary, in which tables may stand in place of paths."""

# The engine and the report are imported where they are used: reading a table needs neither.


def check(
    protocol: ProtocolLike,
    *,
    workers: int | None = None,
    plugins: Iterable[object] = (),
    progress: Progress | None = None,
) -> CheckResult:
    """Validate a protocol and its inputs, and describe the run. Nothing is written."""
    from auditkit.catalog import Catalog
    from auditkit.cohorts.assembly import Assembly
    from auditkit.modelling.workers import Workers, silent
    from auditkit.operations.check import check_assembly
    from auditkit.protocol.resolve import resolve

    assembly = Assembly(resolve(_document(protocol), Catalog(plugins)), progress or silent)
    return check_assembly(assembly, Workers(workers))


def run(
    protocol: ProtocolLike,
    out: str | Path,
    *,
    unlock: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    reason: str | None = None,
    report: bool = True,
    plugins: Iterable[object] = (),
    progress: Progress | None = None,
) -> Study:
    """Run or resume a study. It stops before its first unlock, unless `unlock` is True.

    `reason` records an amendment. `plugins` are modules or objects that implement hooks without
    being installed. A finished study gets its report, unless `report` is False.
    """
    from auditkit.catalog import Catalog
    from auditkit.engine.session import run_study
    from auditkit.modelling.workers import Workers

    document, plugins = _document(protocol), list(plugins)
    _refuse_foreign_files(Path(out))
    run_study(
        document,
        Catalog(plugins),
        Ledger(out),
        Workers(workers, scheduler),
        progress,
        reason=reason,
        unlock=None if unlock else [],
    )
    study = Study(out, plugins=plugins)
    study._document = document  # tables in memory can be found nowhere else
    study._finish(report, progress)
    return study


class Study:
    """A study's folder."""

    def __init__(self, folder: str | Path, *, plugins: Iterable[object] = ()) -> None:
        open_ledger(folder)
        self.folder, self._plugins = Path(folder), list(plugins)
        self._document: Document | None = None
        self.messages: list[str] = []
        """What the last report had to say, such as a library that the PDF needs."""

    def __repr__(self) -> str:
        return f"Study({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        status = self.status()
        remarks = [*self.alerts(), *self.messages, f"Next: {status.next_step}"]
        return notebook.page(status.title, [self.summary()], remarks, lead=self.verdicts())

    def status(self) -> Status:
        return status_of(self.folder)

    def tables(self) -> list[str]:
        return Record(self.folder).table_names

    def table(self, name: str) -> pl.DataFrame:
        from auditkit.operations.tables import scan_table

        return scan_table(Record(self.folder), name).collect()

    def summary(self) -> pl.DataFrame:
        """The primary metric of each model in each layer that has been evaluated.

        If selection flattered the selected candidate, `corrected` is its score without that
        optimism, and its interval is the corrected one, stretched to hold `estimate`.
        A split that holds out whole datasets has the mean of their scores, and no interval.
        If cohorts were unlocked and then dropped, they follow, with True in a column `dropped`.
        """
        record = Record(self.folder)
        scores = record.primary_scores()
        dropped = [
            one.scores.with_columns(dropped=True) for one in record.dropped if len(one.scores)
        ]
        if not dropped:
            return scores
        rows = pl.concat([scores, *dropped], how="diagonal_relaxed")
        return rows.with_columns(pl.col("dropped").fill_null(False))

    def verdicts(self) -> list[str]:
        """A sentence on each hypothesis, the primary one first, with a forecast until it is tested.

        The table `hypotheses` has the figures.
        """
        return verdict_sentences(Record(self.folder).guardrails)

    def alerts(self) -> list[str]:
        """What a reader of the summary must know, such as that outcomes had been seen."""
        said = self.table("guardrails").filter(kind="alert")["observed"]
        return said.unique(maintain_order=True).to_list()

    def unlock(
        self,
        cohort: str,
        *,
        protocol: ProtocolLike | None = None,
        release: str | Path | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        report: bool = True,
        progress: Progress | None = None,
    ) -> Study:
        """Open one cohort's outcomes, and go on until the next unlock.

        A study that was made from frames needs the same `protocol` again in a new process.
        """
        from auditkit.engine.session import document_to_unlock, run_study
        from auditkit.modelling.workers import Workers

        record = Record(self.folder)
        planned = record.plan["cohorts"]
        locked = [name for name in planned if f"open:{name}" in record.plan["stages"]]
        if cohort not in locked and cohort in (*planned, *record.protocol.cohorts):
            raise RefusedError(
                f"There is nothing to unlock under the name {cohort}. The cohorts that have "
                f"locked outcomes are: {listing(locked)}."
            )
        if cohort not in locked:
            still = [name for name in locked if record.state(name) in ("planned", "sealed")]
            offer = suggest(cohort, still) if still else "No cohort of this study is still locked."
            if not offer.endswith("?"):
                offer += (
                    " To add a cohort, put it in the protocol and run: auditkit run PROTOCOL "
                    f"--out {self.folder} --reason TEXT"
                )
            raise InputError(f'No locked cohort is named "{cohort}". {offer}')
        if record.state(cohort) == "planned":
            raise RefusedError(f"{cohort} is not sealed yet. First run: {self.status().next_step}")
        from_caller = None if protocol is None else _document(protocol)
        run_study(
            from_caller or self._document or document_to_unlock(record, cohort),
            self._catalog(),
            record.ledger,
            Workers(workers, scheduler),
            progress,
            unlock=[cohort],
            release=None if release is None else Path(release),
        )
        self._document = from_caller or self._document
        self._finish(report, progress)
        return self

    def report(
        self,
        *,
        paper: str = "A4",
        templates: str | Path | None = None,
        submission: bool = False,
        draft: bool = False,
    ) -> ReportResult:
        """Write and seal report.pdf, supplement.pdf and report.html.

        With `draft`, only the page draft.html is written, and nothing is sealed.
        """
        from auditkit.report.publish import write_draft, write_report

        own = None if templates is None else Path(templates)
        if draft and submission:
            raise InputError("A draft is not sealed, so it cannot be submitted. Ask for one only.")
        # A report takes only checklists and wording from plugins, and ours are in the registries.
        checklists = self._catalog(built_in=False).values("checklist")
        if draft:
            return write_draft(self.folder, templates=own, checklists=checklists)
        with Ledger(self.folder).locked():  # which first mends what an interrupted run left
            refuse_damage(self.folder, apart_from=verifier.REPORTS)
        result = write_report(
            self.folder,
            paper=paper,
            templates=own,
            submission=submission,
            checklists=checklists,
        )
        self.messages = result.messages
        return result

    def plan(self, *, paper: str = "A4") -> PlanResult:
        """Write analysis-plan.pdf and .html: what is to be tested, with the ledger's head."""
        from auditkit.report.analysis_plan import write_plan
        from auditkit.report.paper import paper_named

        refuse_damage(self.folder, apart_from=verifier.REPORTS)
        return write_plan(Record(self.folder), paper_named(paper))

    def export(
        self,
        destination: str | Path,
        *,
        with_outcomes: bool = False,
        with_predictions: bool = False,
    ) -> ExportResult:
        """Write a folder and a zip for a journal or an archive."""
        from auditkit.report.export import export_study

        return export_study(
            self.folder,
            Path(destination),
            with_outcomes=with_outcomes,
            with_predictions=with_predictions,
        )

    def verify(self, head: str | None = None, **trust: Any) -> verifier.Verdict:
        return verifier.verify(self.folder, head, **trust)

    def replay(
        self,
        *,
        inputs: ProtocolLike | None = None,
        allow: Collection[str] = (),
        templates: str | Path | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> ReplayResult:
        """Recompute and compare. `inputs` is the folder that the sealed protocol's paths start
        from, or a copy of the protocol whose paths lead to your copies of the files.
        `templates` are those that the author set the report with."""
        from auditkit.modelling.workers import Workers, silent
        from auditkit.operations.replay import replay
        from auditkit.protocol.document import Document
        from auditkit.report.publish import require_templates

        record, document = Record(self.folder), self._document
        if isinstance(inputs, str | Path) and Path(inputs).is_dir():
            document = Document.parse(record.protocol_text, "the sealed protocol", Path(inputs))
        elif inputs is not None:
            document = _document(inputs)
        own = None if templates is None else Path(templates)
        require_templates(own)
        return replay(
            record, self._catalog(), document, allow, Workers(workers), progress or silent, own
        )

    def predict(
        self,
        features: Any,
        *,
        samples: Any = None,
        allow: Collection[str] = (),
        allow_shift: bool = False,
        align: str | None = None,
        unit: str | Mapping[str, str] | None = None,
        keys: Mapping[str, Any] | None = None,
        model: str | None = None,
    ) -> pl.DataFrame:
        """Apply the selected frozen models to a matrix, or to matrices by block name.

        `samples` is a table with the columns sample and stratum, and any covariates of the model.
        `align` maps a cohort from another platform onto the training rows, as the key `align` does.
        `unit`, such as "fpkm", has a matrix converted; give several by block.
        `keys` are those of a `table` cohort that say how a file is read, such as `replicates`.
        `model` names another candidate, or a reference, in place of the selected one.
        """
        from auditkit.operations.new_samples import NewSamples
        from auditkit.operations.predict import apply_study

        new = NewSamples(features, samples, unit, keys or {})
        predicted, self.messages = apply_study(
            Record(self.folder), self._catalog(), new, allow, allow_shift, align, model
        )
        return predicted

    def diff(self, other: Study | str | Path) -> Difference:
        return difference(
            Record(self.folder), Record(other.folder if isinstance(other, Study) else other)
        )

    def _catalog(self, *, built_in: bool = True) -> Catalog:
        from auditkit.catalog import Catalog

        return Catalog(self._plugins, built_in=built_in)

    def _finish(self, report: bool, progress: Progress | None) -> None:
        record = Record(self.folder)
        # A report that the author made since, with options of their own, stands.
        if report and record.finished and not current_report(record.entries):
            if progress:
                progress("Writing the report", 0, 1)
            self.report()
            if progress:
                progress("Writing the report", 1, 1)


def _document(protocol: ProtocolLike) -> Document:
    from auditkit.protocol.document import Document

    if isinstance(protocol, Mapping):
        return Document.of_values(protocol)
    return Document.read(protocol)


def _refuse_foreign_files(folder: Path) -> None:
    from auditkit.engine.locations import LOCATIONS

    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder for the study with --out.")
    if (folder / verifier.LEDGER).exists():
        return
    for name in (*verifier.REPORTS, LOCATIONS, ".gitattributes"):
        if (folder / name).is_file() and (folder / name).read_bytes() != GIT_ATTRIBUTES:
            raise InputError(
                f"{folder / name} would be overwritten. Choose a new folder for the study."
            )
