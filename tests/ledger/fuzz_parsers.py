"""Fuzzes the ledger and manifest parsers: python tests/ledger/fuzz_parsers.py [CPU_SECONDS] [SEED]

Bytes are mutated for the parsers. Fields are mutated too, and the links mended, so that the rules
of order meet well-formed nonsense. Any exception but the verifier's own `Damage` is a fault.
Ctrl-C stops it early, with the counts so far.
"""

import copy
import json
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support_ledger import Modeller, digest, dump, lines_of

from auditkit.ledger import verifier

TOKENS = [b"\n", b"\r", b"\0", b"\xff", b"../", b"\\", b'"', b"[" * 2000, b"{", b"}", b",", b"  "]
TOKENS += [b"\\ud800", b"\xed\xa0\x80", b"1e999", b"NaN", b"-", b"9" * 40, b"\x1b", b'"seq":1,']
VALUES = [None, True, -1, 0, 3, 9, 10**20, 0.5, "", ":", "\ud800", "\x1b", [], {}, [[]], {"a": {}}]
VALUES += [*verifier.EVENTS, *verifier.LABELS, "holdout", "development", "validation"]


def seed_study(folder):
    claim = {"name": "h", "key": "1", "cohort": "organoids", "model": "forest", "versus": "mean"}
    author = Modeller(folder, claim, external=("organoids", "b")).run(before="open:organoids")
    author.append("receipt", cohort="organoids", seal=5, covers=6)
    author.run(before="synthesise").remodel(late="1").run(before="synthesise")
    claims = {"labels": {"metrics": "exploratory"}, "hypothesis_labels": {"h": "exploratory"}}
    author.stage("synthesise", cohorts=["b"], primary="h", **claims)
    author.amend(lambda plan: plan["cohorts"].pop("b"))
    author.append("timestamp")
    return author.report().ledger.entries


def mutate_bytes(rng, data):
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        insert = rng.choice([rng.randbytes(1), rng.choice(TOKENS), data[other : other + 80], b""])
        data = data[:at] + insert + data[at + rng.choice([0, 1, 1, 30]) :]
    return data


def mutate_fields(rng, entries):
    entries = json.loads(json.dumps(entries))
    for _ in range(rng.randint(1, 4)):
        at, donor = rng.randrange(len(entries)), rng.choice(entries)
        holder = entries[at]
        while (inner := [v for v in holder.values() if isinstance(v, dict)]) and rng.random() < 0.7:
            holder = rng.choice(inner)
        key = rng.choice([*holder, *donor])
        match rng.randrange(5):
            case 0:
                holder.pop(key, None)
            case 1:
                holder[key] = copy.deepcopy(rng.choice(VALUES))
            case 2:
                holder[key] = copy.deepcopy(donor.get(key))
            case 3:
                entries.insert(at, copy.deepcopy(donor))
            case 4:
                del entries[at]
    prev, data = "0" * 64, b""
    for seq, entry in enumerate(entries):
        manifest = f"entries/{seq:04d}-x/MANIFEST.sha256"
        line = dump(entry | {"seq": seq, "prev": prev, "manifest": manifest})
        prev, data = digest(line), data + line + b"\n"
    return data


def try_chain(data):
    chain = verifier.parse_chain(data)
    if chain.failures or not chain.entries:
        return "refused"
    verdict = verifier.Verdict()
    verifier.check_order(chain.entries, verdict)
    verifier.current_entries(chain.entries)
    return "out of order" if verdict.failures else "accepted"


def try_manifest(data, folder):
    with suppress(verifier.Damage):
        for name in verifier.parse_manifest(data, folder):
            assert ".." not in Path(name).parts and not Path(name).is_absolute()
        return "accepted"
    return "refused"


def try_study(data, study):
    (study / "ledger.jsonl").write_bytes(data)
    verdict = verifier.verify(study)
    assert verdict.as_text().replace("\n", "").isprintable() and verdict.as_json().isascii()
    return "accepted" if verdict.ok else "refused"


def fuzz(study, seconds, seed):
    entries, rng = seed_study(study), random.Random(seed)
    ledger, folder = b"".join(lines_of(study)), verifier.folder_name(entries[9])
    manifest = (study / entries[9]["manifest"]).read_bytes()
    targets = {
        "ledger bytes": (lambda: mutate_bytes(rng, ledger), try_chain),
        "ledger fields": (lambda: mutate_fields(rng, entries), try_chain),
        "manifest": (lambda: mutate_bytes(rng, manifest), lambda d: try_manifest(d, folder)),
        "whole study": (lambda: mutate_bytes(rng, ledger), lambda d: try_study(d, study)),
    }
    counts, faults, slowest = Counter(), Counter(), 0.0
    with suppress(KeyboardInterrupt):
        while time.process_time() < seconds:
            [name] = rng.choices(list(targets), [10, 10, 30, 1])
            make, attempt = targets[name]
            data, start = make(), time.process_time()
            if data in (ledger, manifest):
                continue
            try:
                counts[name, attempt(data)] += 1
            except Exception:
                faults[traceback.format_exc(-2)] += 1
            slowest = max(slowest, time.process_time() - start)
    for (name, result), count in sorted(counts.items()):
        print(f"{name}: {count:,} {result}")
    print(*faults, sep="\n")
    print(f"{counts.total():,} inputs, {faults.total()} faults, slowest {slowest * 1e3:.0f} ms")
    print(f"{time.process_time():.0f} CPU-seconds")
    return bool(faults)


if __name__ == "__main__":
    seconds, seed = map(int, [*sys.argv[1:], *["600", "0"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(fuzz(Path(scratch), seconds, seed))
