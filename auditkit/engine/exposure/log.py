"""Writes the exposure log, and finds the earlier looks at a reading's outcomes.

A note holds each sample's rank within each target, and `value_marks`, but no value. Beside it lie
a sketch of the samples' features, and a small record for each study that read it. Files are
added whole and never changed, so runs can share the log.
"""

import json
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from auditkit.data.sample_ids import id_keys
from auditkit.engine.exposure import stripes, value_marks
from auditkit.engine.exposure.comparing import Comparison
from auditkit.engine.exposure.hashed import MARKED_TARGETS, Hashed, cipher_rows
from auditkit.engine.exposure.note import Note
from auditkit.engine.exposure.private import (
    PrivateFolder,
    read_arrays,
    read_json,
)
from auditkit.engine.exposure.readings import (
    Reading,
    Shared,
)
from auditkit.engine.exposure.stored_sketches import parts_of, write_sketch


@dataclass(frozen=True)
class Look:
    """One occasion on which a study read outcomes."""

    ledger_id: str
    locked: bool
    """True for an unlock; False for development rows."""
    fingerprint: str | None = None
    """Of an unlock: a digest of the plan, the predictions and the outcomes."""
    references: Sequence[str] = ()
    """Of an unlock: a digest of each reference's predictions, which `fingerprint` leaves out."""
    cohort: str = ""
    design: Sequence[str] | None = None
    """The parts of the study's `Design`, unless its cross-validation had not finished."""
    measure: str = ""
    """What the outcomes measure."""
    comparisons: int = 1
    """Of an unlock: how many comparisons a win there was adjusted for. The primary one has 1."""
    tests: Sequence[int] = ()
    """Of an unlock: how many tests each hypothesis on that cohort was adjusted for."""
    trained_on: Sequence[str] = ()
    """The digests of the files that the study's models were made from."""
    questions: Sequence[str] = ()
    """Digests, of which looks at other samples share one if they ask the same question."""
    tries: int = 1
    """This look's place among those that tried for the same result."""
    leaders: Sequence[int] = ()
    """The columns of the targets that were predicted best, in that order."""
    revises: Sequence[str] = ()
    """Of a cross-validation: the studies of these outcomes whose design or targets it changed."""
    conditions: bool = False
    """True if it compared a projection's conditions, which are outcomes only if they come back."""
    head: str = ""
    """The hash of the ledger's last entry at the time. Version 0.1.0 noted none."""
    files: Sequence[str] = ()
    note: str = ""
    time_ns: int = field(default_factory=time.time_ns)

    def is_of(self, ledger_id: str, heads: Collection[str]) -> bool:
        """Whether that study's ledger holds it. A copied folder has the id, but other heads."""
        return self.ledger_id == ledger_id and (
            self.head in heads if self.head else not self.locked
        )

    def bears_on(self, now: "Look", reading: Reading, shared: Shared) -> bool:
        """False for another measure from other files that tells nothing of `reading`, such as
        gene effects beside drug responses."""
        same_file = not set(self.files).isdisjoint(reading.files)
        return same_file or shared.correlated or self.measure in ("", now.measure)

    @property
    def day(self) -> str:
        return f"{datetime.fromtimestamp(self.time_ns / 1e9, UTC):%Y-%m-%d}"


class ExposureLog:
    def __init__(self) -> None:
        self._private = PrivateFolder()
        # Version 0.1.0 reads every note in the folder above, and would call these damaged.
        self._folder = self._private.path / "ranks"

    def note(self, reading: Reading, look: Look) -> None:
        if not reading.values.size:
            return
        private, hashed = self._private, Hashed(reading, self._private)
        names, named = hashed.targets
        index: dict[str, Any] = {"samples": hashed.samples[None], "names": names, "named": named}
        some = range(0, len(reading.targets), len(reading.targets) // MARKED_TARGETS + 1)
        marked = [at for at in some if value_marks.are_telling(reading.values[:, at])]
        marks = np.frombuffer(b"\xff".join(map(hashed.marks, marked)), np.uint8)
        sketch = parts_of(reading.features.sketch) if reading.features else []
        profiles = np.array(list(reading.profiles.values()), np.uint16).view(np.uint8)
        index |= {"blocks": hashed.blocks, "aliases": hashed.aliases, "sets": hashed.value_sets}
        content = (*index.values(), reading.ranks, marks, profiles, *sketch)
        name = private.hash(b"".join(array.tobytes() for array in content), 16).hex()
        if sketch:
            write_sketch(private, self._folder / f"{name}.sketch", sketch)
        index |= {"marked": np.array(marked, int), "marks": private.cipher(marks, f"{name} marks")}
        index["profiles"] = private.cipher(profiles, f"{name} profiles")
        rows = cipher_rows(private, reading.ranks.T, name, range(len(reading.samples)))
        private.create(self._folder / f"{name}.npy", lambda file: np.save(file, rows))
        private.create(self._folder / f"{name}.npz", lambda file: np.savez(file, **index))
        record = asdict(replace(look, note=name, files=reading.files))
        reader = private.hash(json.dumps(record | {"time_ns": 0}).encode(), 8).hex()
        text = json.dumps(record).encode()
        private.create(self._folder / f"{name}-{reader}.json", lambda file: file.write(text))

    def looks(self) -> list[Look]:
        """Every look in the log, earliest first."""
        found = [Look(**read_json(path)) for path in self._folder.glob("*.json")]
        for old in map(read_json, self._private.path.glob("*.json")):
            found.append(Look(**old, design=None if old["locked"] else ()))
        return sorted(found, key=lambda look: look.time_ns)

    def hashed(self, reading: Reading) -> Hashed:
        return Hashed(reading, self._private)

    def note_of(self, look: Look) -> Note | None:
        """None for a look that version 0.1.0 noted."""
        path = self._folder / f"{look.note}.npz"
        return Note(self._private, path) if path.exists() else None

    def looks_at(self, reading: Reading, looks: Sequence[Look]) -> Iterator[tuple[Look, Shared]]:
        """Those of `looks` that read these outcomes, or others of the same samples.

        A note is compared only when its turn comes, so the first look is found without the rest.
        """
        hashed = self.hashed(reading)
        known: dict[tuple[str, bool], Shared | None] = {}
        for look in looks if reading.values.size else ():
            same_file = not set(look.files).isdisjoint(reading.files)
            if (key := (look.note, same_file)) not in known:
                if (old := self._private.path / f"{look.note}.npz").exists():
                    known[key] = stripes.shared(self._private, old, reading)
                else:
                    path = self._folder / f"{look.note}.npz"
                    known[key] = Comparison(hashed, path).shared(same_file=same_file)
            shared = known[key]
            if look.conditions and not (shared and shared.targets):
                continue
            # Two hospitals may each number their responders first. The study has said who is who.
            if shared and not (shared.by_number and set(look.files) & set(reading.files_beside)):
                yield look, shared

    def of_other_samples(self, looks: Sequence[Look], samples: Sequence[str]) -> Iterator[Look]:
        """Those of `looks` that were mostly at other samples than these."""
        ids = self._private.ids("sample", id_keys(samples) if looks else ())
        for look in looks:
            noted = read_arrays(self._folder / f"{look.note}.npz", "samples")["samples"][0]
            if np.isin(noted, ids).mean() < 0.5:
                yield look
