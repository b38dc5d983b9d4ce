"""Adds outside evidence to a ledger: SSH signatures and RFC 3161 timestamps."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from auditkit.errors import InputError, RefusedError
from auditkit.ledger import verifier
from auditkit.ledger.verifier import MAX_LINE, Damage, Entry, UsageError, printable
from auditkit.ledger.writer import Ledger


def sign(study: str | Path, key: str | Path) -> Entry:
    """Signs the ledger as it stands with an SSH key, and appends the signature."""
    with _intact(study) as ledger:
        first, last = ledger.entries[0], ledger.entries[-1]
        checkpoint = verifier.checkpoint_text(first["ledger_id"], last["seq"], ledger.head)
        signature = ssh_sign(checkpoint, Path(key), verifier.SIGN_NAMESPACE)
        with ledger.append("sign") as draft:
            (draft.folder / "checkpoint.txt").write_bytes(checkpoint)
            (draft.folder / "checkpoint.sig").write_bytes(signature)
        return ledger.entries[-1]


def timestamp(study: str | Path, url: str) -> Entry:
    """Has the authority at `url` stamp the head. It is sent that hash and nothing else."""
    with _intact(study) as ledger:
        query = _query(ledger.head)
        return _append_token(ledger, _post(url, query), url)


def timestamp_query(study: str | Path) -> bytes:
    """An RFC 3161 request for the head, to take to an authority by other means."""
    with _intact(study) as ledger:
        return _query(ledger.head)


def add_timestamp(study: str | Path, reply: str | Path) -> Entry:
    """Appends an authority's reply to `timestamp_query`."""
    with _intact(study) as ledger:
        return _append_token(ledger, read_file(Path(reply), MAX_LINE), str(reply))


def ssh_sign(message: bytes, key: Path, namespace: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder, explained(f"{key} cannot sign", InputError):
        path = Path(folder, "message")
        path.write_bytes(message)
        program = verifier.find_tool("ssh-keygen")
        # Given a file and not standard input, ssh-keygen can ask for a passphrase.
        command = [program, "-Y", "sign", "-f", str(key.absolute()), "-n", namespace, str(path)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise Damage(f"{done.stderr.strip()[-200:]} (name a private SSH key)")
        return path.with_suffix(".sig").read_bytes()


def read_file(path: Path, limit: int) -> bytes:
    """A plain file that another party sent."""
    with explained(str(path), InputError):
        path = path.resolve()
        return verifier.read_plain(path.parent, path.name, limit)


@contextmanager
def explained(subject: str, error_type: type[Exception] = RefusedError) -> Iterator[None]:
    """Turns the verifier's findings into errors for users."""
    try:
        yield
    except Damage as damage:
        raise error_type(printable(f"{subject}: {damage}.")) from None
    except UsageError as error:
        raise InputError(printable(f"{error}.")) from None


@contextmanager
def _intact(study: str | Path) -> Iterator[Ledger]:
    """Nobody should vouch for a damaged study."""
    ledger = Ledger(study)
    if not ledger.entries:
        raise InputError(f"{study} is not a study: name the folder that holds {verifier.LEDGER}.")
    with ledger.locked(), explained(f"{study} does not verify"):
        if failures := verifier.verify(study).failures:
            raise Damage(failures[0])
        yield ledger


def _query(head: str) -> bytes:
    return verifier.run_tool(["openssl", "ts", "-query", "-digest", head, "-sha256", "-cert"], {})


def _post(url: str, query: bytes) -> bytes:
    try:
        if urlsplit(url).scheme not in ("http", "https"):
            raise ValueError("its address must start with http:// or https://")
        request = Request(url, query, {"Content-Type": "application/timestamp-query"})
        with urlopen(request, timeout=30) as response:
            return response.read(MAX_LINE)
    except (OSError, ValueError, HTTPException) as error:
        raise InputError(
            printable(f"The timestamp authority {url} gave no token: {error}. Nothing was added.")
        ) from None


def _append_token(ledger: Ledger, reply: bytes, origin: str) -> Entry:
    with explained(f"{origin} gave no RFC 3161 token", InputError):
        command = ["openssl", "ts", "-reply", "-in", "reply", "-token_out"]
        token = verifier.run_tool(command, {"reply": reply})
        time = verifier.token_time(token)
    # Only the auditor's roots can say whether the token is genuine; this catches a mix-up.
    if bytes.fromhex(ledger.head) not in token:
        raise RefusedError(
            f"{origin} stamps another head than that of {ledger.folder}. Make a new request, "
            "and add its reply before the study goes on."
        )
    with ledger.append("timestamp", stamped=time) as draft:
        (draft.folder / "token.der").write_bytes(token)
    return ledger.entries[-1]
