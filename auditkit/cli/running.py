"""Commands that take a study from its protocol to its results."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import auditkit
from auditkit.cli.display import (
    duration,
    progress_bars,
    say,
    show_frame,
    show_status,
    show_summary,
    warn,
)
from auditkit.cli.reading_keys import Settings, keys_from
from auditkit.errors import InputError, RefusedError, listing

ProtocolFile = Annotated[Path, typer.Argument(metavar="PROTOCOL", help="A protocol file.")]
StudyFolder = Annotated[Path, typer.Argument(metavar="STUDY", help="A study's folder.")]
WorkerCount = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Threads to use; by default, every core.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Fit models on this Dask cluster.")
]


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put data and studies.")],
    full_size: Annotated[bool, typer.Option("--full-size", help="Use the papers' sizes.")] = False,
    workers: WorkerCount = None,
) -> None:
    """Make synthetic provider files, and run both papers' designs on them."""
    from auditkit.cli.demo import run_demo

    run_demo(folder, full_size, workers)


def check(protocol: ProtocolFile, workers: WorkerCount = None) -> None:
    """Validate a protocol and its inputs, and print the plan. Writes no study."""
    with progress_bars() as progress:
        result = auditkit.check(protocol, workers=workers, progress=progress)
    say(result.title, "")
    for frame in (result.cohorts, result.exclusions, result.blocks, result.models):
        show_frame(frame)
    for note in result.notes:
        # Further lines are indented, so that a name in a note cannot pose as a line of `check`.
        first, *further = note.split("\n")
        say(f"Note: {first}", *(f"    {line}".rstrip() for line in further))
    say(f"Plan: {' > '.join(result.stages)}")
    timed = f", in about {duration(result.seconds)} here" if result.seconds else ""
    say(f"Development fits {result.grids:,} grids of settings{timed}.")
    if result.refusals:
        raise RefusedError("\n".join(result.refusals))
    say(f"Next: auditkit run {shlex.quote(str(protocol))} --out STUDY")


def run(
    protocol: ProtocolFile,
    out: Annotated[Path, typer.Option(metavar="STUDY", help="The study's folder.")],
    unlock: Annotated[bool, typer.Option("--unlock", help="Open each cohort once sealed.")] = False,
    workers: WorkerCount = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why the protocol has changed.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Run or resume a study. Stops before the first unlock unless --unlock."""
    from auditkit.cli.background import compiling_ahead

    with compiling_ahead(workers), progress_bars() as progress:
        study = auditkit.run(
            protocol,
            out,
            unlock=unlock,
            workers=workers,
            scheduler=scheduler,
            reason=reason,
            progress=progress,
        )
    show_summary(study)


def unlock(
    study: StudyFolder,
    cohort: Annotated[str, typer.Argument(metavar="COHORT", help='A cohort, or "holdout".')],
    release: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="What the custodian released.")
    ] = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Open one cohort's outcomes, and go on until the next unlock."""
    with progress_bars() as progress:
        opened = auditkit.Study(study).unlock(
            cohort, release=release, workers=workers, scheduler=scheduler, progress=progress
        )
    show_summary(opened)


def status(study: StudyFolder) -> None:
    """Show what is sealed, what is open and what comes next."""
    from auditkit.record.status import status_of

    found = status_of(study)
    say(found.title, "")
    show_status(found)
    say(f"Ledger head: {found.head} ({found.entries} entries)", f"Next: {found.next_step}")


def table(
    study: StudyFolder,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A table.")] = None,
) -> None:
    """List the tables, or print one as CSV at full precision."""
    from auditkit.operations.tables import scan_table
    from auditkit.record.study import Record
    from auditkit.report.spreadsheets import without_formulas

    record = Record(study)
    if name is None:
        say(*record.table_names)
        return
    frame = scan_table(record, name)
    sys.stdout.buffer.write(without_formulas(frame.clear().collect()).write_csv().encode())
    for batch in frame.collect_batches(chunk_size=200_000):
        sys.stdout.buffer.write(without_formulas(batch).write_csv(include_header=False).encode())


def predict(
    study: StudyFolder,
    matrices: Annotated[
        list[str], typer.Argument(metavar="[BLOCK=]FILE...", help="A matrix for each block.")
    ],
    samples: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Their lineages and covariates.")
    ] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run this plugin or estimator.")
    ] = None,
    allow_shift: Annotated[
        bool, typer.Option("--allow-shift", help="Predict although the scale seems to differ.")
    ] = False,
    align: Annotated[
        str | None,
        typer.Option(metavar="HOW", help="For another platform: standardise or quantile-map."),
    ] = None,
    unit: Annotated[
        list[str] | None, typer.Option(metavar="[BLOCK=]UNIT", help="Such as fpkm or counts.")
    ] = None,
    settings: Settings = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another model than the selected one.")
    ] = None,
) -> None:
    """Apply a study's frozen models to new samples, and print the predictions as CSV."""
    from auditkit.report.spreadsheets import without_formulas

    bare = len(matrices) == 1 and ("=" not in matrices[0] or Path(matrices[0]).exists())
    features = matrices[0] if bare else dict(one.partition("=")[::2] for one in matrices)
    if not bare and len(features) < len(matrices):
        raise InputError("A block is named twice. Give one matrix for each.")
    by_block = dict(one.partition("=")[::2] for one in unit or ())
    fitted = auditkit.Study(study)
    predicted = fitted.predict(
        features,
        samples=samples,
        allow=allow or (),
        allow_shift=allow_shift,
        align=align,
        model=model,
        unit=unit[0] if unit and "=" not in "".join(unit) else by_block,
        keys=keys_from(settings),
    )
    warn(*fitted.messages)
    if targets := [column.name for column in predicted if column.is_null().all()]:
        warn(f"Left empty, for too few features or for want of a model: {listing(targets)}.")
    if samples_left := [row[0] for row in predicted.drop(targets).iter_rows() if None in row]:
        warn(f"Left wholly or partly empty, for want of usable features: {listing(samples_left)}.")
    sys.stdout.buffer.write(without_formulas(predicted).write_csv().encode())


def add_commands(app: typer.Typer) -> None:
    for command in (demo, check, run, unlock, status, table, predict):
        app.command()(command)
