"""Commands that check a study."""

from pathlib import Path
from typing import Annotated

import typer

import auditkit
from auditkit.cli.display import progress_bars, say, show_frame
from auditkit.cli.running import StudyFolder, WorkerCount
from auditkit.errors import InputError, RefusedError


def verify(context: typer.Context) -> None:
    """Check the chain, the files and the order of events, and print the head."""
    from auditkit.ledger import verifier

    raise typer.Exit(verifier.main(context.args))


def replay(
    study: StudyFolder,
    inputs: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The raw inputs' folder, or a protocol that names them."),
    ] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run this plugin or estimator.")
    ] = None,
    templates: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The author's own report templates.")
    ] = None,
    save_report: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the fresh report in a new folder.")
    ] = None,
    workers: WorkerCount = None,
) -> None:
    """Recompute the study and its report, and compare them with what is sealed."""
    if save_report and save_report.exists():
        raise InputError(f"{save_report} exists. Name a new folder for the report.")
    with progress_bars() as progress:
        result = auditkit.Study(study).replay(
            inputs=inputs,
            allow=allow or (),
            templates=templates,
            workers=workers,
            progress=progress,
        )
    say(*(f"Environment: {change}" for change in result.environment))
    for what in result.unchecked:
        say(*f"Not checked: {what}".splitlines())
    if save_report and result.report.fresh:
        save_report.mkdir(parents=True)
        for name, content in result.report.fresh.items():
            (save_report / name).write_bytes(content)
        say(f"The fresh report is in {save_report}.")
    if not result.ok:
        said = "\n  ".join([f"{study} does not replay:", *result.differences])
        if result.environment:
            said += "\nYour environment differs: try the sealed versions before you judge."
        raise RefusedError(said)
    source = "the raw inputs" if result.from_inputs else "the sealed predictions and outcomes"
    agreed = "every value agrees"
    if result.otherwise:
        agreed = "the point estimates agree"
        if result.from_inputs:
            agreed = "the predictions, outcomes and point estimates agree"
    say(f"Replayed {len(result.stages)} stages from {source}: {agreed}.")
    if confirmed := result.report.confirmed:
        say(f"Identical to a fresh rendering: {', '.join(confirmed)}.")
    if result.report.unchecked:
        extent = " in full" if confirmed else ""
        advice = " Read a fresh one: --save-report FOLDER." if result.report.fresh else ""
        say(f"The report is not confirmed{extent}.{advice}")


def diff(
    study: StudyFolder,
    other: Annotated[Path, typer.Argument(metavar="OTHER", help="Another study's folder.")],
) -> None:
    """Show how two studies differ in protocol, inputs, labels and results."""
    found = auditkit.Study(study).diff(other)
    if found.shared_entries:
        say(f"The ledgers share their first {found.shared_entries} entries.")
    say(*found.protocol.splitlines())
    show_frame(found.results)
    if found.same:
        say("The protocols, inputs, overall metrics and labels are the same.")


def add_commands(app: typer.Typer) -> None:
    settings = {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(context_settings=settings, add_help_option=False)(verify)
    for command in (replay, diff):
        app.command()(command)
