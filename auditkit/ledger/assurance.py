"""Adds outside evidence to a ledger: SSH signatures and RFC 3161 timestamps."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from auditkit.errors import InputError, RefusedError
from auditkit.ledger import timestamps, verifier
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


def timestamp(study: str | Path, url: str, roots: str | Path | None = None) -> Entry:
    """Has the authority at `url` stamp the head. It is sent that hash and nothing else.

    With `roots`, the token must also come from an authority under those certificates.
    """
    with _intact(study) as ledger:
        trusted, query = _roots(roots), timestamps.query_for(ledger.head)
        reply = timestamps.post(url, query)
        return _append_token(ledger, reply, url, [timestamps.nonce_of(query)], trusted)


def timestamp_query(study: str | Path) -> bytes:
    """An RFC 3161 request for the head, to take to an authority by other means."""
    with _intact(study) as ledger:
        query, asked = timestamps.query_for(ledger.head), _nonces_file(ledger)
        asked.parent.mkdir(exist_ok=True)
        with asked.open("a") as file:
            file.write(f"{timestamps.nonce_of(query)}\n")
        return query


def add_timestamp(study: str | Path, reply: str | Path, roots: str | Path | None = None) -> Entry:
    """Appends an authority's reply to `timestamp_query`. `roots` is as in `timestamp`."""
    with _intact(study) as ledger:
        asked = _nonces_file(ledger)
        nonces = asked.read_text().split() if asked.exists() else []
        answer = read_file(Path(reply), MAX_LINE)
        return _append_token(ledger, answer, str(reply), nonces, _roots(roots))


def ssh_sign(message: bytes, key: Path, namespace: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder, explained(f"{key} cannot sign", InputError):
        path = Path(folder, "message")
        path.write_bytes(message)
        program = verifier.find_tool("ssh-keygen")
        # Given a file and not standard input, ssh-keygen can ask for a passphrase.
        command = [program, "-Y", "sign", "-f", str(key.absolute()), "-n", namespace, str(path)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode and verifier.LACKS_FEATURE.search(done.stderr):
            raise UsageError(f"{program} is too old to sign: {verifier.tool_remedy('ssh-keygen')}")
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


def _roots(path: str | Path | None) -> bytes | None:
    return verifier.read_trusted("timestamped", path) if path else None


def _nonces_file(ledger: Ledger) -> Path:
    """Lists the nonces of the requests for this head that were written to files."""
    return ledger.folder / ".work" / f"nonces-{ledger.head}"


def _append_token(
    ledger: Ledger, reply: bytes, origin: str, nonces: list[str], roots: bytes | None
) -> Entry:
    with explained(f"{origin} gave no RFC 3161 token, so nothing was added", InputError):
        token = timestamps.token_in(reply)
    with explained(f"The timestamp from {origin} was not added"):
        time = timestamps.check(token, ledger.head, nonces, roots)
    with ledger.append("timestamp", stamped=time) as draft:
        (draft.folder / "token.der").write_bytes(token)
    return ledger.entries[-1]
