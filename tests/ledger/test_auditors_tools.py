"""The auditor's tools and keys never fail a study, and a bad timestamp never enters one."""

import os
import shutil
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from support_ledger import Author, Authority, shell, truncate

from auditkit.errors import AuditkitError, InputError
from auditkit.ledger import assurance, timestamps, verifier
from auditkit.ledger.verifier import verify

pytestmark = pytest.mark.skipif(
    os.name == "nt" or not all(map(shutil.which, ("openssl", "ssh-keygen"))), reason="needs both"
)
LIBRESSL = """for one in "$@"; do case "$one" in -attime|-partial_chain)
echo "unknown option '$one'" >&2; echo "usage: ts -query" >&2; exit 1;; esac; done"""


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def witnessed(finished, tmp_path_factory, authority, keys):
    study = shutil.copytree(finished, tmp_path_factory.mktemp("witnessed") / "study")
    truncate(study, 10)
    assurance.add_timestamp(study, authority.reply(assurance.timestamp_query(study)))
    assurance.sign(Author(study).run().folder, keys / "author")
    return study


@pytest.fixture
def stub(tmp_path, monkeypatch):
    """Puts a program first on the PATH that runs `script`, and then the real one."""

    def install(name, script):
        path = tmp_path / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'#!/bin/sh\n{script}\nexec {shutil.which(name)} "$@"\n')
        path.chmod(0o755)
        monkeypatch.setenv("PATH", f"{path.parent}{os.pathsep}{os.environ['PATH']}")

    return install


def status(study, option, path):
    return verifier.main([str(study), option, str(path)])


def test_an_openssl_without_attime_still_tells_good_from_bad(witnessed, authority, stub, tmp_path):
    stranger = Authority(tmp_path)
    stub("openssl", LIBRESSL)
    assert status(witnessed, "--tsa-roots", authority.roots) == 0
    assert status(witnessed, "--tsa-roots", stranger.roots) == 1


def test_it_cannot_judge_a_certificate_that_has_expired_since(witnessed, authority, stub):
    expired = 'echo "Verify error:certificate has expired" >&2; exit 1'
    stub("openssl", f'{LIBRESSL}\nif [ "$2" = -verify ]; then {expired}; fi')
    assert status(witnessed, "--tsa-roots", authority.roots) == 2


@pytest.mark.parametrize(
    ("tool", "script"),
    [
        ("ssh-keygen", "echo 'unknown option -- Y' >&2; exit 1"),
        ("ssh-keygen", "echo 'ssh-keygen: illegal option -- Y' >&2; exit 1"),
        ("ssh-keygen", "echo 'Unsupported operation for -Y: \"find-principals\"' >&2; exit 1"),
        ("ssh-keygen", "echo 'error while loading shared libraries' >&2; exit 127"),
        ("openssl", "[ $1 = ts ] && echo \"Invalid command 'ts'\" >&2 && exit 1"),
    ],
)
def test_an_old_or_broken_tool_is_status_2(witnessed, authority, keys, stub, capsys, tool, script):
    stub(tool, script)
    given = {
        "ssh-keygen": ("--signers", keys / "author.pub"),
        "openssl": ("--tsa-roots", authority.roots),
    }
    assert status(witnessed, *given[tool]) == 2
    printed = capsys.readouterr()
    assert verifier.NEEDED_TOOLS[tool] in printed.err and "FAILED" not in printed.out


def test_a_missing_tool_is_status_2(witnessed, authority, keys, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert status(witnessed, "--signers", keys / "author.pub") == 2
    assert status(witnessed, "--tsa-roots", authority.roots) == 2


def test_keys_and_roots_as_people_save_them(witnessed, authority, keys, tmp_path):
    key, stranger = ((keys / f"{name}.pub").read_text() for name in ("author", "stranger"))
    der = shell("openssl", "x509", "-in", authority.roots, "-outform", "DER")
    for option, data, expected in [
        ("--signers", key.encode("utf-8-sig"), 0),
        ("--signers", f"# mine\n\n  {key}".replace("\n", "\r\n").encode("utf-16"), 0),
        ("--signers", f'git namespaces="git" {key}{stranger}me {key}'.encode(), 0),
        ("--signers", f"!old,new {key}".encode(), 0),
        ("--signers", f'git namespaces="git" {key}'.encode(), 1),
        ("--signers", stranger.encode("utf-8-sig"), 1),
        ("--signers", key[:60].encode(), 2),
        ("--signers", (keys / "author").read_bytes(), 2),
        ("--signers", b"", 2),
        ("--tsa-roots", der, 0),
        ("--tsa-roots", authority.roots.read_text().encode("utf-8-sig"), 0),
        ("--tsa-roots", der[:200], 2),
        ("--tsa-roots", key.encode(), 2),
    ]:
        (tmp_path / "file").write_bytes(data)
        assert status(witnessed, option, tmp_path / "file") == expected, data


@pytest.mark.parametrize("libressl", [False, True])
def test_a_bad_reply_is_refused_and_can_be_replaced(study, authority, stub, tmp_path, libressl):
    truncate(study, 10)
    if libressl:
        stub("openssl", LIBRESSL)
    query, head = assurance.timestamp_query(study), verify(study).head

    def answer(request):
        return authority.reply(request).read_bytes()

    def ask(*options):
        return answer(shell("openssl", "ts", "-query", "-digest", *options))

    good, wants_certificate = answer(query), b"\x01\x01\xff"
    bare = bytes([query[0], query[1] - 3]) + query[2:].removesuffix(wants_certificate)
    for reply, cause in [
        (ask("0" * 64, "-sha256", "-cert"), "another head"),
        (ask(head, "-sha256", "-cert"), "nonce"),
        (ask(head, "-sha256", "-cert", "-no_nonce"), "nonce"),
        (answer(bare), "lacks the authority's certificate"),
        (good[:-1] + bytes([good[-1] ^ 1]), "signature"),
        (ask("0" * 40, "-sha1"), "refused the request .*algorithm"),
        (good[:100], "cut short"),
    ]:
        (tmp_path / "reply").write_bytes(reply)
        with pytest.raises(AuditkitError, match=cause):
            assurance.add_timestamp(study, tmp_path / "reply")
    assert verify(study).head == head
    assurance.add_timestamp(study, authority.reply(query))
    assert verify(study, tsa_roots=authority.roots).assurance.level == "timestamped"


def test_the_author_may_name_roots_and_a_clock_may_not_lag(study, authority, tmp_path, monkeypatch):
    reply = authority.reply(assurance.timestamp_query(study))
    with pytest.raises(AuditkitError, match="certificate does not hold"):
        assurance.add_timestamp(study, reply, Authority(tmp_path).roots)
    earlier = datetime.now(UTC) - timedelta(hours=1)
    with monkeypatch.context() as patch:
        clock = SimpleNamespace(now=lambda zone: earlier, fromisoformat=datetime.fromisoformat)
        patch.setattr(timestamps, "datetime", clock)
        with pytest.raises(AuditkitError, match="clock"):
            assurance.add_timestamp(study, reply)
    assert assurance.add_timestamp(study, reply, authority.roots)["event"] == "timestamp"


def test_an_old_ssh_keygen_is_named_when_signing(study, keys, stub):
    stub("ssh-keygen", "echo 'unknown option -- Y' >&2; exit 1")
    with pytest.raises(InputError, match="OpenSSH 8"):
        assurance.sign(study, keys / "author")
