"""Asks an RFC 3161 authority for a token, and checks it as section 2.2 of that standard asks.

A bad token must be found when it arrives. After the unlock it can no longer be replaced.
"""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from http.client import HTTPException
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from auditkit.errors import InputError
from auditkit.ledger import verifier
from auditkit.ledger.verifier import CLOCK_SKEW, MAX_LINE, Damage, OldToolError, printable, run_tool

_AGAIN = "Ask again, or ask another authority, before you unlock"


def query_for(head: str) -> bytes:
    return run_tool(["openssl", "ts", "-query", "-digest", head, "-sha256", "-cert"], {})


def nonce_of(query: bytes) -> str:
    text = run_tool(["openssl", "ts", "-query", "-in", "query", "-text"], {"query": query})
    return _field(text.decode(errors="replace"), "Nonce")


def post(url: str, query: bytes) -> bytes:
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


def token_in(reply: bytes) -> bytes:
    """The token in an authority's reply. Damage, with the authority's reason, if it refused."""
    command, files = ["openssl", "ts", "-reply", "-in", "reply"], {"reply": reply}
    try:
        text = run_tool([*command, "-text"], files).decode(errors="replace")
    except Damage:
        raise Damage(
            f"it is not a timestamp authority's reply, or is cut short. {_AGAIN}"
        ) from None
    if not _field(text, "Status").startswith("Granted"):
        said = (_field(text, name) for name in ("Status", "Status description", "Failure info"))
        why = "; ".join(part.rstrip(".") for part in said if part not in ("", "unspecified"))
        raise Damage(f"the authority refused the request ({why[:300]}). {_AGAIN}")
    return run_tool([*command, "-token_out"], files)


def check(token: bytes, head: str, nonces: Collection[str], roots: bytes | None) -> str:
    """The token's time. Damage unless it stamps `head`, answers a request and is well signed.

    Without `roots`, the certificates in the token are taken at their word. With no `nonces`, the
    request was not made here.
    """
    if bytes.fromhex(head) not in token:
        raise Damage(
            "it stamps another head than the study's. Make a new request, and add its reply "
            "before the study goes on"
        )
    if nonces and _field(verifier.token_text(token), "Nonce") not in nonces:
        raise Damage(f"its nonce is not the request's, so it answers another request. {_AGAIN}")
    command = ["openssl", "pkcs7", "-inform", "DER", "-in", "token", "-print_certs"]
    own = run_tool(command, {"token": token})
    if not roots and b"BEGIN CERTIFICATE" not in own:
        raise Damage(f"it lacks the authority's certificate, which an auditor needs. {_AGAIN}")
    try:
        if roots:
            verifier.check_token(token, head, roots)
        else:
            _check_against_itself(token, head, own)
    except Damage as damage:
        raise Damage(f"its signature or certificate does not hold ({damage}). {_AGAIN}") from None
    time = verifier.token_time(token)
    if (datetime.fromisoformat(time) - datetime.now(UTC)).total_seconds() > CLOCK_SKEW:
        raise Damage(
            f"it is dated {time}, which is ahead of this computer's clock, so it would seem to "
            f"follow the unlock. Check the clock. {_AGAIN}"
        )
    return time


def _check_against_itself(token: bytes, head: str, certificates: bytes) -> None:
    try:
        verifier.check_token(token, head, certificates, "-partial_chain")
    except OldToolError:  # LibreSSL follows a chain only to a root, so check the signature alone
        command = ["openssl", "smime", "-verify", "-noverify", "-inform", "DER", "-in", "token"]
        if bytes.fromhex(head) not in run_tool([*command, "-binary"], {"token": token}):
            raise Damage("what is signed is another head") from None


def _field(text: str, name: str) -> str:
    found = re.search(rf"^{name}: (.*)$", text, re.MULTILINE)
    return found[1].strip() if found else ""
