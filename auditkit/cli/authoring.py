"""Commands that get data in and a submission out."""

from pathlib import Path
from typing import Annotated

import typer

import auditkit
from auditkit.cli.display import say, warn, working
from auditkit.cli.running import StudyFolder


def plan(
    study: StudyFolder,
    paper: Annotated[str, typer.Option(metavar="SIZE", help="A4 or Letter.")] = "A4",
) -> None:
    """Write a two-page analysis plan, with the ledger's head, for a registry."""
    result = auditkit.Study(study).plan(paper=paper)
    warn(*result.messages)
    say(*filter(None, (result.html, result.pdf)), f"Ledger head: {result.head}")


def report(
    study: StudyFolder,
    paper: Annotated[str, typer.Option(metavar="SIZE", help="A4 or Letter.")] = "A4",
    templates: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Your own templates and CSS.")
    ] = None,
    submission: Annotated[
        bool, typer.Option("--submission", help="Fail while anything required is missing.")
    ] = False,
    draft: Annotated[
        bool, typer.Option("--draft", help="Only write draft.html, quickly, and seal nothing.")
    ] = False,
) -> None:
    """Write and seal report.pdf, supplement.pdf and report.html in STUDY."""
    with working("Writing the report"):
        result = auditkit.Study(study).report(
            paper=paper, templates=templates, submission=submission, draft=draft
        )
    warn(*result.messages)
    say(*filter(None, (result.html, result.pdf)))


def export(
    study: StudyFolder,
    destination: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder.")],
    with_outcomes: Annotated[
        bool, typer.Option("--with-outcomes", help="Include sample-level outcomes.")
    ] = False,
    with_predictions: Annotated[
        bool,
        typer.Option(
            "--with-predictions", help="Include even the predictions that give outcomes away."
        ),
    ] = False,
) -> None:
    """Write a folder and a zip for a journal or an archive."""
    with working("Writing the export"):
        result = auditkit.Study(study).export(
            destination, with_outcomes=with_outcomes, with_predictions=with_predictions
        )
    say(f"Wrote {result.folder} and {result.archive}: {result.files:,} files.")
    if result.withheld:
        say(f"Files of outcomes withheld: {len(result.withheld)}. --with-outcomes includes them.")
    if any("/tables/predictions." in path for path in result.withheld):
        say("Among them are predictions that give outcomes away. --with-predictions adds those.")
    if result.open_weights:
        warn(
            f"Version 0.1.0 sealed the weights of {', '.join(result.open_weights)} where no export "
            "can withhold them. With more features than training samples, they could give the "
            "training outcomes away."
        )


def fetch(
    provider: Annotated[str, typer.Argument(metavar="PROVIDER", help="See `auditkit plugins`.")],
    project: Annotated[str, typer.Argument(metavar="PROJECT", help="The provider's name for it.")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to put the files.")],
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="A mirror of the service.")
    ] = None,
) -> None:
    """Download a project's open files, with checksums. Run it again to resume."""
    from auditkit.catalog import Catalog

    with working("Downloading"):
        files = Catalog().find("fetcher", provider).value(project, folder, url)
    say(f"{len(files):,} files are in {folder}.")


def add_commands(app: typer.Typer) -> None:
    for command in (plan, report, export, fetch):
        app.command()(command)
