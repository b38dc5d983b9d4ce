"""The custodian exchange: commit to outcomes, then release them against one seal.

The custodian keeps a vault: the outcomes, a salt, and the commitment that goes to the author.
"""

import json
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from auditkit.atomic import written_whole
from auditkit.errors import InputError, listing
from auditkit.ledger import verifier
from auditkit.ledger.assurance import explained, read_file, ssh_sign
from auditkit.ledger.verifier import HASH, MAX_LINE, RECEIPT_NAMESPACE, Damage, Entry, History
from auditkit.ledger.writer import Ledger

COMMITMENT = "commitment.json"
TABLE = "outcomes.csv"
MAX_COMMITMENT = 64 << 20

_KIND = "auditkit commitment 1"
_PUBLIC_KEY = re.compile(r"(?:ssh-|ecdsa-|sk-)\S+ AAAA[A-Za-z0-9+/=]+")
_COMMITMENT = {
    "kind": re.compile(_KIND),
    "salted_sha256": HASH,
    "custodian": _PUBLIC_KEY,
    "samples": [str],
    "targets": [str],
    "measured": [re.compile("[01]+")],
}


@dataclass(frozen=True)
class Commitment:
    """All that an author knows of a custodian's outcomes before their release."""

    digest: str
    """The SHA-256 of the commitment file, which the seal names."""
    samples: list[str]
    targets: list[str]
    measured: list[list[bool]]
    """Samples by targets."""
    salted_sha256: str
    custodian: str
    """The public key that will sign the receipt."""
    valid_as: Mapping[str, Sequence[str]]
    """The columns that are valid as a "status" and as a "time", if any is valid as a status."""


def read_commitment(path: str | Path) -> Commitment:
    data = read_file(Path(path), MAX_COMMITMENT)
    with explained(f"{path} is not a commitment; use the custodian's file as sent", InputError):
        fields = verifier.parse_object(data)
        for key, shape in _COMMITMENT.items():
            if not verifier.fits(fields.get(key), shape):
                raise Damage(f'it lacks a valid "{key}"')
        samples, targets, rows = fields["samples"], fields["targets"], fields["measured"]
        if len(set(samples)) < len(samples) or len(set(targets)) < len(targets):
            raise Damage("it names a sample or a target twice")
        if len(samples) != len(rows) or {len(row) for row in rows} != {len(targets)}:
            raise Damage('"measured" needs a row for each sample and a digit for each target')
        valid_as = fields.get("valid_as", {})
        if valid_as != {} and not all(
            isinstance(valid_as, dict) and verifier.fits(valid_as.get(role), [str])
            for role in ("status", "time")
        ):
            raise Damage('"valid_as" needs the lists "status" and "time"')
        # Any other spelling would have another digest, and the release would not match the seal.
        if _compact(fields) != data:
            raise Damage("it was edited or saved again")
    measured = [[digit == "1" for digit in row] for row in rows]
    return Commitment(
        verifier.sha256(data),
        samples,
        targets,
        measured,
        fields["salted_sha256"],
        fields["custodian"],
        valid_as,
    )


def commit(
    vault: str | Path,
    public_key: str | Path,
    samples: Sequence[str],
    targets: Sequence[str],
    measured: Iterable[Iterable[bool]],
    write_table: Callable[[Path], None],
    valid_as: Mapping[str, Sequence[str]] | None = None,
) -> Path:
    """Makes a vault, and returns the commitment in it, which is the only file to send.

    `write_table` writes the outcomes as CSV with the columns sample, target and value.
    """
    key = _PUBLIC_KEY.match(verifier.as_utf8(read_file(Path(public_key), MAX_LINE)).decode())
    if not key:
        raise InputError(f"{public_key} is not a public SSH key. Name the file that ends in .pub.")
    with _new_folder(Path(vault)) as draft:
        write_table(draft / TABLE)
        salt = secrets.token_hex(32)
        fields: Entry = {
            "kind": _KIND,
            "salted_sha256": verifier.salted_digest(salt, verifier.file_sha256(draft, TABLE)),
            "custodian": key[0],
            "samples": list(samples),
            "targets": list(targets),
            "measured": ["".join("1" if cell else "0" for cell in row) for row in measured],
        }
        if valid_as:
            fields["valid_as"] = valid_as
        (draft / "salt.txt").write_bytes(salt.encode())
        (draft / COMMITMENT).write_bytes(_compact(fields))
        read_commitment(draft / COMMITMENT)
    return Path(vault, COMMITMENT)


def release(
    vault: str | Path, ledger: str | Path, cohort: str, key: str | Path, destination: str | Path
) -> Entry:
    """Writes the outcomes and a signed receipt for the cohort's seal, and returns the receipt.

    `ledger` is the author's ledger.jsonl, or the study that holds it.
    """
    vault, ledger = Path(vault), Path(ledger)
    commitment = read_commitment(vault / COMMITMENT)
    path = ledger / verifier.LEDGER if ledger.is_dir() else ledger
    with explained(f"{path} cannot have the outcomes of {cohort}"):
        chain = verifier.parse_chain(read_file(path, verifier.MAX_TEXT))
        seal = _awaiting_release(chain, cohort, commitment)
    receipt = {
        "ledger_id": chain.entries[0]["ledger_id"],
        "cohort": cohort,
        "seal": seal["seq"],
        "covers": len(chain.entries) - 1,
        "head": chain.hashes[-1],
        "commitment": commitment.digest,
        "salt": read_file(vault / "salt.txt", MAX_LINE).decode(errors="replace"),
        "salted_sha256": commitment.salted_sha256,
    }
    issued = vault / "receipt.json"
    with FileLock(vault / ".lock"), _new_folder(Path(destination)) as draft:
        if issued.exists():  # the author may have looked since, so only that receipt is repeated
            receipt = json.loads(issued.read_bytes())
        for name in (TABLE, COMMITMENT):
            shutil.copyfile(vault / name, draft / name)
        refusal = "was released before, and is released once" if issued.exists() else "is damaged"
        with explained(f"{vault} {refusal}"):
            verifier.check_receipt(receipt, chain, seal, verifier.file_sha256(draft, TABLE))
        data = _compact(receipt)
        signature = ssh_sign(data, Path(key), RECEIPT_NAMESPACE)
        with explained(f"{key} is not the key that the commitment names", InputError):
            verifier.ssh_signer(data, signature, RECEIPT_NAMESPACE, commitment.custodian.encode())
        (draft / "receipt.json").write_bytes(data)
        (draft / "receipt.sig").write_bytes(signature)
        with written_whole(issued) as kept:
            kept.write_bytes(data)
    return receipt


def accept_release(ledger: Ledger, cohort: str, release_folder: str | Path) -> Path:
    """Checks a release against the cohort's seal, appends it, and returns the outcome table."""
    folder = Path(release_folder)
    commitment = read_commitment(folder / COMMITMENT)
    data, signature = (read_file(folder / f"receipt.{end}", MAX_LINE) for end in ("json", "sig"))
    with explained(str(folder / TABLE), InputError):
        verifier.open_plain(folder, TABLE).close()
    with ledger.locked(), explained(f"The release in {folder} was refused"):
        history = History(ledger.entries)
        if (seal := history.current(f"seal:{cohort}")) is None:
            raise Damage(f"{cohort} is not sealed")
        if seal["outcomes"] != [commitment.digest]:
            raise Damage(f"{cohort} was not sealed against its commitment")
        verifier.ssh_signer(data, signature, RECEIPT_NAMESPACE, commitment.custodian.encode())
        receipt = verifier.parse_object(data)
        if receipt.get("salted_sha256") != commitment.salted_sha256:
            raise Damage("the receipt is for other outcomes than the commitment")
        fields = {"cohort": cohort, "seal": seal["seq"], "covers": receipt.get("covers")}
        with ledger.append("receipt", **fields) as draft:
            (draft.folder / "outcomes").mkdir()
            shutil.copyfile(folder / TABLE, draft.folder / "outcomes" / TABLE)
            table_sha256 = verifier.file_sha256(draft.folder, f"outcomes/{TABLE}")
            verifier.check_receipt(receipt, ledger.chain, seal, table_sha256)
            entry = {**fields, "event": "receipt", "seq": len(ledger.entries)}
            for objection in history.objections(entry):
                raise Damage(f"it {objection}")
            (draft.folder / "receipt.json").write_bytes(data)
            (draft.folder / "receipt.sig").write_bytes(signature)
            shutil.copyfile(folder / COMMITMENT, draft.folder / COMMITMENT)
        return ledger.checked(ledger.entries[-1], f"outcomes/{TABLE}")


def _compact(fields: Entry) -> bytes:
    """ASCII without a newline, which mail and git leave alone."""
    return json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()


def _awaiting_release(chain: verifier.Chain, cohort: str, commitment: Commitment) -> Entry:
    if chain.failures or chain.torn or not chain.entries:
        raise Damage(next(iter(chain.failures), "it is empty or cut short"))
    verdict = verifier.Verdict()
    history = verifier.check_order(chain.entries, verdict)
    if verdict.failures:
        raise Damage(verdict.failures[0])
    if cohort not in history.plan["cohorts"]:
        raise Damage(f"its cohorts are {listing(history.plan['cohorts'], 20)}")
    if (seal := history.current(f"seal:{cohort}")) is None:
        raise Damage("the cohort is not sealed yet")
    if waiting := history.unsealed_external():
        raise Damage(f"{', '.join(waiting)} must be sealed first")
    if seal["outcomes"] != [commitment.digest]:
        raise Damage("it was not sealed against this vault's commitment")
    return seal


@contextmanager
def _new_folder(path: Path) -> Iterator[Path]:
    """A private folder that appears whole or not at all."""
    if path.exists():
        raise InputError(f"{path} exists already. Name a new folder.")
    try:
        with written_whole(path) as draft:
            draft.mkdir(0o700)
            yield draft
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from error
