import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support_ledger import Author, Authority, failures, make_plan, rebuild, shell, truncate

from auditkit.errors import InputError, RefusedError
from auditkit.ledger import assurance, custodian, verifier
from auditkit.ledger.verifier import verify
from auditkit.operations.commit import commit_table

TABLE = "sample,KRAS,TP53\nS1,-1.25,0.5\nS2,,0.125\n"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def sealed(study):
    truncate(study, 10)
    return Author(study)


def stamp(study, authority):
    assurance.add_timestamp(study, authority.reply(assurance.timestamp_query(study)))


def test_a_signature_counts_only_with_the_auditors_key(study, keys, tmp_path):
    assurance.sign(study, keys / "author")
    assert verify(study).assurance.level == "self-attested"
    assert verify(study).assurance.unchecked == ["signed"]
    assert verify(study, signers=keys / "author.pub").assurance.level == "signed"
    (tmp_path / "allowed").write_text("a@lab.invalid " + (keys / "author.pub").read_text())
    assert "a@lab.invalid SHA256:" in verify(study, signers=tmp_path / "allowed").as_text()


def test_strip_the_signature(study, keys):
    assurance.sign(study, keys / "author")
    truncate(study, 15)
    assert verify(study).ok
    assert '"signed" is required' in failures(study, signers=keys / "author.pub")


def test_replace_the_key(study, keys):
    assurance.sign(study, keys / "stranger")
    verdict = verify(study, signers=keys / "author.pub", require=["signed"])
    assert not verdict.ok and "not a signature by a trusted key" in verdict.as_text()


def test_rebuild_under_a_signature(study, keys):
    assurance.sign(study, keys / "author")
    (study / "entries/0001-split/tables/a.csv").write_text("better")
    rebuild(study)
    assert verify(study).ok and not verify(study, signers=keys / "author.pub").ok


def test_append_after_the_signature(study, keys):
    assurance.sign(study, keys / "author")
    Author(study).report("forged")
    assert "but not the later ones" in verify(study, signers=keys / "author.pub").as_text()
    assert not verify(study, signers=keys / "author.pub").ok


def test_reuse_a_signature_made_for_another_purpose(study, keys):
    assurance.sign(study, keys / "author")
    folder = study / "entries/0015-sign"
    signature = assurance.ssh_sign((folder / "checkpoint.txt").read_bytes(), keys / "author", "git")
    (folder / "checkpoint.sig").write_bytes(signature)
    rebuild(study)
    assert not verify(study, signers=keys / "author.pub").ok


def test_nothing_is_signed_without_a_key_or_over_damage(study, keys):
    with pytest.raises(InputError, match="absent cannot sign"):
        assurance.sign(study, keys / "absent")
    (study / "report.html").write_text("edited")
    with pytest.raises(RefusedError, match=r"report\.html"):
        assurance.sign(study, keys / "author")


def test_a_token_between_seal_and_unlock_counts(sealed, authority, tmp_path_factory):
    stamp(sealed.folder, authority)
    verdict = verify(sealed.run().folder, tsa_roots=authority.roots)
    assert verdict.ok and verdict.assurance.level == "timestamped"
    assert "no timestamp covers holdout" in verdict.assurance.evidence
    other = Authority(tmp_path_factory.mktemp("other"))
    assert not verify(sealed.folder, tsa_roots=other.roots).ok


@pytest.mark.parametrize("keep", [9, 11], ids=["before the seal", "after the unlock"])
def test_a_token_at_another_point_does_not_count(study, authority, keep):
    truncate(study, keep)
    stamp(study, authority)
    assert "is required" in failures(Author(study).run().folder, tsa_roots=authority.roots)


def test_a_token_must_cover_the_plan_as_well(sealed, authority):
    stamp(sealed.folder, authority)
    sealed.amend(lambda plan: plan["analyses"].update(metrics="2")).run()
    assert not verify(sealed.folder, tsa_roots=authority.roots).ok


def test_back_date_then_stamp(sealed, authority):
    stamp(sealed.folder, authority)
    sealed.run()
    rebuild(sealed.folder, lambda e: e["seq"] > 10 and e.update(time="2001-01-01T00:00:00Z"))
    assert verify(sealed.folder).ok
    assert not verify(sealed.folder, tsa_roots=authority.roots).ok


def test_rebuild_under_a_token(sealed, authority):
    stamp(sealed.folder, authority)
    (sealed.folder / "entries/0009-seal-organoids/tables/a.csv").write_text("better")
    rebuild(sealed.folder)
    assert not verify(sealed.folder, tsa_roots=authority.roots).ok


def test_a_stale_or_garbled_reply_is_not_added(sealed, authority):
    reply = authority.reply(assurance.timestamp_query(sealed.folder))
    sealed.amend()
    with pytest.raises(RefusedError, match="stamps another head"):
        assurance.add_timestamp(sealed.folder, reply)
    with pytest.raises(InputError, match="gave no RFC 3161 token"):
        assurance.add_timestamp(sealed.folder, authority.roots)


def test_a_named_authority_is_asked_over_http(sealed, authority, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            query = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(authority.reply(query).read_bytes())

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assurance.timestamp(sealed.folder, f"http://127.0.0.1:{server.server_port}/")
    assert verify(sealed.folder, tsa_roots=authority.roots).assurance.level == "timestamped"
    with pytest.raises(InputError, match="must start with http"):
        assurance.timestamp(sealed.folder, authority.roots.as_uri())


class Exchange:
    def __init__(self, folder, keys):
        self.folder, self.keys, self.vault = folder, keys, folder / "vault"
        (folder / "table.csv").write_text(TABLE)
        path = commit_table(folder / "table.csv", keys / "custodian.pub", self.vault)
        self.commitment = custodian.read_commitment(path)
        self.author = self.seal("study")

    def seal(self, name, before="open:organoids"):
        plan = make_plan(holdout=False)
        return Author(self.folder / name, plan, self.commitment.digest).run(before=before)

    def release(self, study=None, key="custodian", name="release"):
        ledger = (study or self.author).folder / "ledger.jsonl"
        custodian.release(self.vault, ledger, "organoids", self.keys / key, self.folder / name)
        return self.folder / name

    def accept(self, study=None):
        ledger = (study or self.author).ledger
        return custodian.accept_release(ledger, "organoids", self.folder / "release")

    def verdict(self, key="custodian"):
        return verify(self.author.folder, custodians=self.keys / f"{key}.pub")


@pytest.fixture
def exchange(tmp_path, keys):
    return Exchange(tmp_path, keys)


def test_a_commitment_lists_cells_and_hides_values(exchange, keys, tmp_path):
    held = exchange.commitment
    assert (held.samples, held.targets) == (["S1", "S2"], ["KRAS", "TP53"])
    assert held.measured == [[True, True], [False, True]]
    assert "1.25" not in (exchange.vault / "commitment.json").read_text()
    (tmp_path / "long.csv").write_text(
        "Target;Sample;Value\nKRAS;S1;-1.25\nTP53;S1;0.5\nTP53;S2;0.125\n"
    )
    again = commit_table(tmp_path / "long.csv", keys / "custodian.pub", tmp_path / "again")
    assert (
        again.with_name("outcomes.csv").read_text() == (exchange.vault / "outcomes.csv").read_text()
    )
    assert custodian.read_commitment(again).salted_sha256 != held.salted_sha256


def test_a_commitment_saved_again_is_refused_before_the_seal(exchange, tmp_path):
    fields = json.loads((exchange.vault / "commitment.json").read_text())
    for text in (json.dumps(fields, indent=1), json.dumps(fields | {"measured": ["1"]}), TABLE):
        (tmp_path / "copy.json").write_text(text)
        with pytest.raises(InputError, match=r"copy\.json is not a commitment"):
            custodian.read_commitment(tmp_path / "copy.json")


def test_a_private_key_is_never_put_in_a_commitment(exchange, keys, tmp_path):
    with pytest.raises(InputError, match="not a public SSH key"):
        commit_table(tmp_path / "table.csv", keys / "custodian", tmp_path / "again")


def test_a_table_without_rows_is_named(keys, tmp_path):
    (tmp_path / "bare.csv").write_text("sample,KRAS\n")
    with pytest.raises(InputError, match=r"bare\.csv has no rows"):
        commit_table(tmp_path / "bare.csv", keys / "custodian.pub", tmp_path / "vault")


def test_the_exchange_reaches_the_custodian_level_even_with_outcomes_withheld(exchange):
    exchange.release()
    table = exchange.accept()
    assert table.read_text() == "sample,target,value\nS1,KRAS,-1.25\nS1,TP53,0.5\nS2,TP53,0.125\n"
    study = exchange.author.run().folder
    (study / "withheld.txt").write_text(table.relative_to(study).as_posix())
    table.unlink()
    assert exchange.verdict().ok and exchange.verdict().assurance.level == "custodian"
    assert not exchange.verdict("stranger").ok


def test_strip_the_receipt(exchange):
    exchange.release()
    exchange.author.run()
    assert '"custodian" is required' in exchange.verdict().failures[0]


def test_outcomes_are_released_for_one_seal_only(exchange):
    with pytest.raises(RefusedError, match="not sealed yet"):
        exchange.release(exchange.seal("early", before="seal:organoids"))
    with pytest.raises(InputError, match="not the key that the commitment names"):
        exchange.release(key="stranger")
    first, again = exchange.release(), exchange.release(name="again")
    assert (first / "receipt.json").read_bytes() == (again / "receipt.json").read_bytes()
    second = exchange.seal("second")
    with pytest.raises(RefusedError, match="released once"):
        exchange.release(second, name="refused")
    assert not (exchange.folder / "refused").exists()
    with pytest.raises(RefusedError, match="another seal or another ledger"):
        exchange.accept(second)


def test_swap_the_released_outcomes(exchange):
    table = exchange.release() / "outcomes.csv"
    genuine = table.read_text()
    table.write_text(genuine.replace("0.5", "0.6"))
    with pytest.raises(RefusedError, match="not the one that the custodian committed to"):
        exchange.accept()
    table.write_text(genuine)
    exchange.accept().write_text(genuine.replace("0.5", "0.6"))
    rebuild(exchange.author.folder)
    assert verify(exchange.author.folder).ok and not exchange.verdict().ok


def test_amend_between_the_release_and_its_acceptance(exchange):
    exchange.release()
    exchange.author.amend(lambda plan: plan["cohorts"]["organoids"].update(evaluation="2"))
    exchange.accept()
    assert exchange.author.run().label() == verifier.RETROSPECTIVE
    rebuild(exchange.author.folder, lambda e: "covers" in e and e.update(covers=e["seq"] - 1))
    assert "misstates the checkpoint" in exchange.verdict().as_text()


def test_stock_tools_check_the_evidence_as_the_format_page_says(sealed, keys, authority):
    stamp(sealed.folder, authority)
    token, head = "entries/0010-timestamp/token.der", sealed.ledger.entries[10]["prev"]
    check = ["openssl", "ts", "-verify", "-token_in", "-in", token, "-CAfile", authority.roots]
    assert b"OK" in shell(*check, "-digest", head, cwd=sealed.folder)
    signed = assurance.sign(sealed.folder, keys / "author")
    ledger_id = sealed.ledger.entries[0]["ledger_id"]
    text = (sealed.folder / "entries/0011-sign/checkpoint.txt").read_text()
    assert text == f"auditkit checkpoint 1\n{ledger_id}\n10\n{signed['prev']}\n"
