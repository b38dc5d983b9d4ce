"""Commands that raise a study's assurance level: `sign`, `timestamp` and `custodian`."""

from pathlib import Path
from typing import Annotated

import typer

from auditkit.cli.display import warn
from auditkit.cli.reading_keys import Settings, keys_from
from auditkit.cli.running import StudyFolder
from auditkit.errors import InputError, listing


def add_commands(app: typer.Typer) -> None:
    custodian = typer.Typer(
        no_args_is_help=True, help="Hold outcomes for an author, and release them against a seal."
    )
    custodian.command()(commit)
    custodian.command()(release)
    app.command()(sign)
    app.command()(timestamp)
    app.add_typer(custodian, name="custodian")


def sign(
    study: StudyFolder,
    key: Annotated[Path, typer.Option(help="Your private SSH key, such as ~/.ssh/id_ed25519.")],
) -> None:
    """Sign the ledger as it stands. Do it last: later entries need a new signature."""
    from auditkit.ledger import assurance

    entry = assurance.sign(study, key)
    warn(f"Signed entries 0 to {entry['seq'] - 1}. Auditors check it with --signers KEY.pub.")


def timestamp(
    study: StudyFolder,
    url: Annotated[
        str | None, typer.Option(help="An RFC 3161 authority. It is sent the head hash alone.")
    ] = None,
    query: Annotated[
        Path | None, typer.Option(help="Contact nobody: write the request to this new file.")
    ] = None,
    reply: Annotated[
        Path | None, typer.Option(help="The authority's reply to a request made with --query.")
    ] = None,
    tsa_roots: Annotated[
        Path | None, typer.Option(help="Accept a token only from an authority under these roots.")
    ] = None,
) -> None:
    """Have an authority timestamp the ledger. Do it after the seal and before the unlock."""
    from auditkit.ledger import assurance, verifier

    if [url, query, reply].count(None) != 2:
        raise InputError("Give one of --url, --query and --reply. No authority is built in.")
    if query:
        request = assurance.timestamp_query(study)
        with query.open("xb") as file:
            file.write(request)
        warn(f"Wrote {query}. Add the authority's reply with --reply before the study goes on.")
        return
    if reply:
        entry = assurance.add_timestamp(study, reply, tsa_roots)
    else:
        entry = assurance.timestamp(study, url or "", tsa_roots)
    cohorts = verifier.verify(study).cohorts
    waiting = (name for name, cohort in cohorts.items() if cohort["state"] == "sealed")
    warn(f"Stamped at {entry['stamped']}. Sealed and still locked: {listing(waiting)}.")


def commit(
    table: Annotated[
        Path,
        typer.Argument(
            help="Outcomes: a row for each sample, or the columns sample, target, value."
        ),
    ],
    key: Annotated[Path, typer.Option(help="Your public SSH key (.pub), for the receipt.")],
    out: Annotated[Path, typer.Option(metavar="VAULT", help="A new folder, to keep private.")],
    samples: Annotated[
        Path | None,
        typer.Option(help="A table of the samples to hold; needed if they are TABLE's columns."),
    ] = None,
    protocol: Annotated[
        Path | None,
        typer.Option(help="The author's protocol; needed if TABLE holds its [endpoints]."),
    ] = None,
    settings: Settings = None,
) -> None:
    """Commit to a table of outcomes, and write the commitment that the author seals against."""
    from auditkit.ledger.custodian import read_commitment
    from auditkit.operations.commit import commit_table

    path = commit_table(table, key, out, samples, protocol, keys_from(settings))
    held = read_commitment(path)
    warn(f"Committed to {len(held.samples):,} samples ({listing(held.samples, 3)})")
    warn(f"and {len(held.targets):,} targets ({listing(held.targets, 3)}).")
    warn(f"Send the author {path} and no other file. Publish its digest:")
    print(held.digest)


def release(
    vault: Annotated[Path, typer.Argument(help="The folder that `commit` made.")],
    ledger: Annotated[Path, typer.Argument(help="The author's ledger.jsonl, or their study.")],
    cohort: Annotated[str, typer.Argument(help="The cohort's name in the author's protocol.")],
    key: Annotated[Path, typer.Option(help="Your private SSH key.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="A new folder, for the author.")],
) -> None:
    """Release the outcomes, once, with a signed receipt for the author's seal."""
    from auditkit.ledger import custodian

    receipt = custodian.release(vault, ledger, cohort, key, out)
    warn(f"Released for seal {receipt['seal']} of study {receipt['ledger_id']}. Send {out}.")
    warn(f"The author runs: auditkit unlock STUDY {cohort} --release {out.name}")
