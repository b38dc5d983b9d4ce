"""Small ledgers with no models in them, an attacker's tools, and a local timestamp authority."""

import copy
import hashlib
import json
import shutil
import subprocess
from pathlib import Path

from auditkit.ledger import verifier
from auditkit.ledger.writer import Ledger

OUTCOMES = "a" * 64
MODELS = {"net": "1", "forest": "1", "mean": "1"}


def make_plan(external=("organoids",), holdout=True, panel="preselected"):
    stages = ["split", "develop", "evaluate:development"]
    stages += ["seal:holdout", "open:holdout", "evaluate:holdout"] * holdout + ["refit"]
    stages += [f"seal:{name}" for name in external]
    stages += [f"{kind}:{name}" for name in external for kind in ("open", "evaluate")]
    roles = {name: name for name in ["development"] + ["holdout"] * holdout}
    roles |= dict.fromkeys(external, "validation")
    return {
        "stages": dict.fromkeys([*stages, "synthesise"], "1"),
        "panel": panel,
        "analyses": {"metrics": "1"},
        "cohorts": {
            name: {"role": role, "evaluation": "1", "exposed": False}
            for name, role in roles.items()
        },
    }


class Author:
    """Writes the entries that a run would, in whatever order a test asks."""

    def __init__(self, folder, plan=None, outcomes=OUTCOMES):
        self.folder, self.ledger, self.outcomes = Path(folder), Ledger(folder), outcomes
        self.plan = plan or make_plan()
        if not self.ledger.entries:
            self.append("register", plan=self.plan)

    def append(self, event, files=None, **fields):
        with self.ledger.append(event, **fields) as draft:
            for name, text in (files or {}).items():
                (draft.folder / name).parent.mkdir(exist_ok=True)
                (draft.folder / name).write_bytes(text.encode())

    def stage(self, stage, **fields):
        kind, _, cohort = stage.partition(":")
        usual = {"stage": stage, "key": self.plan["stages"].get(stage, "1")}
        files = {"tables/a.csv": f"{stage}\n1\n", "tables/b.csv": f"{stage}\n2\n"}
        if cohort:
            usual["cohort"] = cohort
        if kind == "seal":
            usual |= {"role": self.plan["cohorts"][cohort]["role"], "outcomes": [self.outcomes]}
            usual |= {"selected": "net", "references": ["mean"], "overlap": 0}
        if kind == "open":
            usual["exposure"], files = "none", {"outcomes/values.csv": "0.5\n"}
        self.append(kind, files, **usual | fields)

    def unlock(self, cohort):
        seals = [e for e in self.ledger.entries if e.get("stage") == f"seal:{cohort}"]
        self.append("unlock", cohort=cohort, seal=seals[-1]["seq"] if seals else 0)

    def run(self, before=None):
        """Does what the plan still lacks, and stops before the stage named."""
        for stage in self.plan["stages"]:
            history = verifier.History(self.ledger.entries)
            kind, _, cohort = stage.partition(":")
            if stage == before:
                break
            if not history.current(stage):
                if kind == "open" and history.state(cohort) == "sealed":
                    self.unlock(cohort)
                self.stage(stage)
        return self

    def amend(self, change=lambda plan: None, redo=None):
        self.plan = copy.deepcopy(self.plan)
        change(self.plan)
        for kind in ("seal", "open", "evaluate") if redo else ():
            self.plan["stages"][f"{kind}:{redo}"] += "+"
        self.append("amend", reason="second thoughts", plan=self.plan)
        return self

    def report(self, text="<p>results</p>\n"):
        self.append("report", {"report.html": text})
        self.ledger.publish(self.ledger.entries[-1], "report.html")
        return self

    def label(self, cohort="organoids", **options):
        return verifier.label(self.ledger.entries, cohort, **options)


class Modeller(Author):
    """Seals each model of the plan. `forest` is a candidate that is not selected."""

    def __init__(self, folder, *hypotheses, external=("organoids",), version=2):
        plan = make_plan(external, holdout=False)
        plan["models"] = {name: dict(MODELS) for name in plan["cohorts"]}
        plan["hypotheses"] = list(hypotheses)
        self.version, self.selected, self.predicted = version, "net", {}
        super().__init__(folder, plan)

    def append(self, event, files=None, **fields):
        if event == "register":
            fields["format"] = self.version
        if event == "seal":
            models = self.plan["models"][fields["cohort"]]
            texts = {name: self.predicted.get(name, name) for name in models}
            files = {f"tables/predictions.{name}": text for name, text in texts.items()}
            fields |= {
                "outcomes": [fields["cohort"]],
                "selected": self.selected,
                "references": [name for name in models if name not in ("net", "forest")],
                "models": models,
                "predictions": {name: digest(text.encode()) for name, text in texts.items()},
            }
        super().append(event, files, **fields)

    def remodel(self, **keys):
        def change(plan):
            plan["models"]["organoids"] = {m: k for m, k in (MODELS | keys).items() if k}

        return self.amend(change, redo="organoids")

    def state(self, *hypotheses):
        return self.amend(lambda plan: plan.update(hypotheses=list(hypotheses)))

    def listed(self):
        verdict = verifier.verify(self.folder)
        assert verdict.ok
        return [(h["name"], h["label"] or h["state"], h["primary"]) for h in verdict.hypotheses]


def lines_of(study):
    return (study / "ledger.jsonl").read_bytes().splitlines(keepends=True)


def write_lines(study, lines):
    (study / "ledger.jsonl").write_bytes(b"".join(lines))


def dump(entry):
    return json.dumps(entry, sort_keys=True, separators=(",", ":")).encode()


def rebuild(study, change=lambda entry: None):
    """Makes manifests and links anew around whatever is there, from the format page alone."""
    prev, lines = "0" * 64, []
    for line in lines_of(study):
        entry = json.loads(line)
        del entry["prev"], entry["manifest_sha256"]
        change(entry)
        manifest = study / entry["manifest"]
        (manifest.parent / "entry.json").write_bytes(dump(entry))
        files = sorted(p for p in manifest.parent.rglob("*") if p.is_file() and p != manifest)
        listed = (f"{digest(p.read_bytes())}  {p.relative_to(study).as_posix()}\n" for p in files)
        manifest.write_bytes("".join(listed).encode())
        line = dump(entry | {"prev": prev, "manifest_sha256": digest(manifest.read_bytes())})
        prev = digest(line)
        lines.append(line + b"\n")
    write_lines(study, lines)


def truncate(study, keep):
    for line in lines_of(study)[keep:]:
        shutil.rmtree((study / json.loads(line)["manifest"]).parent)
    write_lines(study, lines_of(study)[:keep])
    (study / "report.html").unlink(missing_ok=True)


def digest(data):
    return hashlib.sha256(data).hexdigest()


def failures(study, **options):
    return "\n".join(verifier.verify(study, **options).failures)


def shell(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True).stdout


def make_key(path):
    shell("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", path)
    return path


class Authority:
    """A throwaway root and a timestamping certificate under it, for `openssl ts`."""

    CONFIG = """
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical,CA:true
keyUsage = keyCertSign
[stamping]
extendedKeyUsage = critical,timeStamping
[tsa]
default_tsa = local
[local]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
"""

    def __init__(self, folder):
        self.folder, self.roots = folder, folder / "root.pem"
        (folder / "config").write_text(self.CONFIG)
        new = "req -config config -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        self._openssl(f"{new} -x509 -extensions root -subj /CN=root -keyout root.key -out root.pem")
        self._openssl(f"{new} -subj /CN=tsa -keyout tsa.key -out tsa.csr")
        self._openssl(
            "x509 -req -in tsa.csr -CA root.pem -CAkey root.key -set_serial 2 "
            "-extfile config -extensions stamping -out tsa.pem"
        )

    def reply(self, query):
        (self.folder / "query").write_bytes(query)
        self._openssl("ts -reply -config config -queryfile query -out reply")
        return self.folder / "reply"

    def _openssl(self, arguments):
        shell("openssl", *arguments.split(), cwd=self.folder)
