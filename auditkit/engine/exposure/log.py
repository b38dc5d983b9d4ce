"""Writes the exposure log, and finds the earlier looks at a reading's outcomes.

A note holds each sample's rank within each target, and `value_marks`, but no value. Beside it lie
a sketch of the samples' features, and a small record for each study that read it. Files are
added whole and never changed, so runs can share the log.
"""

import json
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from itertools import chain, compress, product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from auditkit.contracts.names import STRATUM_BLOCK
from auditkit.data.sample_ids import counted, id_keys
from auditkit.engine.exposure import stripes, value_marks
from auditkit.engine.exposure.linking import Link, link
from auditkit.engine.exposure.private import (
    Array,
    PrivateFolder,
    named_alike,
    naming_damage,
    read_arrays,
    read_json,
)
from auditkit.engine.exposure.readings import (
    STAND_IN,
    Reading,
    Shared,
    any_replaced,
    copies_in,
    correlations_beyond_chance,
    has_new_gaps,
    measured_again,
    read_before,
    tell_something,
)
from auditkit.engine.exposure.stored_sketches import parts_of, read_sketch, write_sketch

# However large a note is, it is compared on this many cells, or on this many samples if more.
_MOST_CELLS, _FEWEST_SAMPLES = 1 << 19, 64
_MARKED_TARGETS = 512
_FOREMOST, _ENOUGH_SAMPLES = 128, 512  # in which features are compared with outcomes
_IDS_AGREE = 0.9  # if so many linked samples have the same id, the ids pair the rest too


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
        private, hashed = self._private, _Hashed(reading, self._private)
        names, named = hashed.targets
        index: dict[str, Any] = {"samples": hashed.samples[None], "names": names, "named": named}
        some = range(0, len(reading.targets), len(reading.targets) // _MARKED_TARGETS + 1)
        marked = [at for at in some if value_marks.are_telling(reading.values[:, at])]
        marks = np.frombuffer(b"\xff".join(map(hashed.marks, marked)), np.uint8)
        sketch = parts_of(reading.features.sketch) if reading.features else []
        profiles = np.array(list(reading.profiles.values()), np.uint16).view(np.uint8)
        index["blocks"] = hashed.blocks
        content = (*index.values(), reading.ranks, marks, profiles, *sketch)
        name = private.hash(b"".join(array.tobytes() for array in content), 16).hex()
        if sketch:
            write_sketch(private, self._folder / f"{name}.sketch", sketch)
        index |= {"marked": np.array(marked, int), "marks": private.cipher(marks, f"{name} marks")}
        index["profiles"] = private.cipher(profiles, f"{name} profiles")
        rows = self._cipher(reading.ranks.T, name, range(len(reading.samples)))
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

    def looks_at(self, reading: Reading, looks: Sequence[Look]) -> Iterator[tuple[Look, Shared]]:
        """Those of `looks` that read these outcomes, or others of the same samples.

        A note is compared only when its turn comes, so the first look is found without the rest.
        """
        hashed = _Hashed(reading, self._private)
        known: dict[tuple[str, bool], Shared | None] = {}
        for look in looks if reading.values.size else ():
            same_file = not set(look.files).isdisjoint(reading.files)
            if (key := (look.note, same_file)) not in known:
                if (old := self._private.path / f"{look.note}.npz").exists():
                    known[key] = stripes.shared(self._private, old, reading)
                else:
                    known[key] = self._shared(hashed, look.note, same_file=same_file)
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

    def _shared(self, hashed: "_Hashed", name: str, *, same_file: bool) -> Shared | None:
        path, reading, others = self._folder / f"{name}.npz", hashed.reading, None
        noted = read_arrays(path, "samples")["samples"][0]
        pairings = self._pairings(hashed, path, noted, same_file=same_file)
        for rows, old_rows, samples_left_out, by_number in pairings:
            index = read_arrays(path, "names", "named")
            columns, old_columns = named_alike(hashed.targets, (index["names"], index["named"]))
            count, old_count = len(reading.targets), index["named"][-1] + 1
            compared = slice(max(_FEWEST_SAMPLES, _MOST_CELLS // max(count, old_count)))
            new = reading.ranks[:, rows[compared]]
            old = self._ranks(path.with_suffix(".npy"), old_rows[compared])
            found = read_before(new, old, columns, old_columns, same_file=same_file)
            sizes = np.ones(count) if found.all() else correlations_beyond_chance(new, old)
            seen = found | (sizes >= STAND_IN)
            if not (found.any() or by_number) and measured_again(new[columns], old[old_columns]):
                seen[columns], sizes = True, np.ones(count)
            shared = Shared(
                len(rows),
                known := int(seen.sum()),
                narrowed=bool(samples_left_out or (old.any(axis=0) & ~new.all(axis=0)).any()),
                features_edited=self._features_edited(hashed, path, rows, old_rows),
                known=list(compress(reading.targets, seen)),
                correlated=tell_something(sizes),
                by_number=by_number,
                earlier=partial(self._paired_ranks, path, rows, old_rows),
            )
            if found.any():
                renamed = found.sum() > found[columns].sum()
                added = count > old_count > 1
                targets_left_out = int(max(0, old_count - (count if renamed else len(columns))))
                return replace(
                    shared,
                    samples_left_out=samples_left_out,
                    targets_left_out=targets_left_out,
                    same_targets=bool(count == old_count and not targets_left_out),
                    values_left_out=has_new_gaps(new, old, found, columns, old_columns),
                    echoes=list(compress(reading.targets, (sizes > 0) & ~found & added)),
                    replaced=any_replaced(new[columns], old[old_columns]),
                )
            few = slice(min(len(new.T), _ENOUGH_SAMPLES))
            pairs = (new[:, few], rows[few]), (old[:, few], old_rows[few])
            if swapped := self._swapped(reading, path, *pairs):
                return replace(shared, targets=swapped, swapped=True, copied=False)
            if known:
                left_out = int(max(0, old.any(axis=1).sum() - new.any(axis=1).sum()))
                others = replace(shared, copied=False, targets_left_out=left_out)
            elif others and others.targets:
                continue
            elif same_file:
                # Targets of the same names with other values are another measure, and not left out.
                others = replace(shared, targets_left_out=0 if len(columns) else int(old_count))
            elif shared.correlated or (
                2 * len(rows) >= min(len(reading.samples), len(noted)) and not by_number
            ):
                others = shared
        if others and others.targets:
            return others
        return self._shared_values(hashed, path) or others

    def _swapped(
        self, reading: Reading, path: Path, now: tuple[Array, Array], then: tuple[Array, Array]
    ) -> int:
        """How many targets were among the note's features, if its targets are features now.
        `now` and `then` each hold the ranks of the paired samples, and their rows."""
        (new, rows), (old, old_rows) = now, then
        if not reading.features or not (stored := path.with_suffix(".sketch")).exists():
            return 0
        features = reading.features.ranks(reading.features.kept[:_FOREMOST])[:, rows]
        if not copies_in(features, old).any():
            return 0
        sketch = read_sketch(self._private, stored)
        noted = sketch.columns(np.arange(len(sketch.headings))[:_FOREMOST])["ranks"]
        lineage = self._profiles(path)[self._private.ids("block", [STRATUM_BLOCK])[0]][old_rows]
        columns = np.vstack([noted[:, old_rows], 1 + (lineage == np.unique(lineage)[:, None])])
        return min(int(copies_in(columns, new).sum()), len(new))

    def _profiles(self, path: Path) -> dict[int, Array]:
        """A note's `profile_marks`, by the ids of their blocks."""
        index = read_arrays(path)
        if not len(index.get("blocks", ())):
            return {}
        noted = self._private.cipher(index["profiles"], f"{path.stem} profiles").view(np.uint16)
        return dict(zip(index["blocks"], noted, strict=True))

    def _features_edited(self, hashed: "_Hashed", path: Path, rows: Array, old_rows: Array) -> bool:
        then = self._profiles(path)
        now = zip(hashed.blocks, hashed.reading.profiles.values(), strict=True)
        return any(
            (own[rows] != then[block][old_rows]).any() for block, own in now if block in then
        )

    def _pairings(
        self, hashed: "_Hashed", path: Path, noted: Array, *, same_file: bool
    ) -> Iterator[tuple[Array, Array, int, bool]]:
        """The ways to pair samples, by id or by features: the rows of the reading and of the note,
        how many of the note's samples are gone, and `Shared.by_number`."""
        reading, trusted = hashed.reading, same_file or hashed.has_telling_ids
        _, rows, old_rows = np.intersect1d(hashed.samples, noted, True, return_indices=True)
        gone = ~hashed.is_held_back(noted)
        gone[old_rows] = False
        ids_come_first = trusted and len(rows) == min(len(noted), len(reading.samples))
        if ids_come_first and len(rows) > 1:
            yield rows, old_rows, int(gone.sum()), False
        if linked := self._link(reading, path, len(noted)):
            read = (linked.rows < len(reading.samples)) & (linked.old_rows < len(noted))
            ours, theirs = linked.rows[read], linked.old_rows[read]
            if len(ours) > 1 and np.mean(hashed.samples[ours] == noted[theirs]) >= _IDS_AGREE:
                trusted = True
            elif len(ours) > 1:
                missing = linked.missing[linked.missing < len(noted)]
                fewer = len(noted) - len(reading.samples) - len(reading.held_back)
                lost = gone[missing].sum() if trusted else len(missing)
                yield ours, theirs, int(max(fewer, lost)), False
        if not ids_come_first and len(rows) > 1:
            yield rows, old_rows, int(gone.sum()), not trusted

    def _link(self, reading: Reading, path: Path, read: int) -> Link | None:
        if not reading.features or not (stored := path.with_suffix(".sketch")).exists():
            return None
        sketch, ranks = read_sketch(self._private, stored), path.with_suffix(".npy")
        return link(reading.features, sketch, reading.ranks, partial(self._ranks, ranks), read)

    def _shared_values(self, hashed: "_Hashed", path: Path) -> Shared | None:
        """What a note holds of a reading whose samples it does not know."""
        index, reading = read_arrays(path), hashed.reading
        if not len(index.get("marked", ())):
            return None
        marks = self._private.cipher(index["marks"], f"{path.stem} marks").tobytes().split(b"\xff")
        noted = dict(zip(index["marked"].tolist(), marks, strict=True))
        count, old_count = len(reading.targets), int(index["named"][-1]) + 1
        named = zip(*named_alike(hashed.targets, (index["names"], index["named"])), strict=True)
        # The likeliest pairs come first: by name, then by place, then all.
        pairs = chain(named, enumerate(range(count)), product(range(count), noted))
        found = value_marks.recognised(
            ((new, noted[old]) for new, old in pairs if old in noted), hashed.marks
        )
        if not found:
            return None
        present = len(reading.samples) + len(reading.held_back)
        return Shared(
            max(found.values()),
            len(found),
            samples_left_out=max(0, index["samples"].shape[1] - present),
            targets_left_out=max(0, old_count - count),
            same_targets=count == old_count,
            known=[reading.targets[at] for at in found],
            correlated=True,
        )

    def _paired_ranks(self, path: Path, rows: Array, old_rows: Array) -> tuple[Array, Array]:
        return rows, self._ranks(path.with_suffix(".npy"), old_rows)

    def _ranks(self, path: Path, rows: Array) -> Array:
        """Targets by samples. Only these rows are read from the disk."""
        with naming_damage(path):
            stored = np.load(path, mmap_mode="r")[rows]
        return np.ascontiguousarray(self._cipher(stored, path.stem, rows.tolist()).T)

    def _cipher(self, rows: Array, name: str, numbers: Sequence[int]) -> Array:
        pairs = zip(rows, numbers, strict=True)
        return np.array([self._private.cipher(row, f"{name} {number}") for row, number in pairs])


@dataclass(frozen=True)
class _Hashed:
    """A reading's names, as the log holds them."""

    reading: Reading
    private: PrivateFolder

    @cached_property
    def samples(self) -> Array:
        """Two development cohorts may hold one sample. Its second row pairs with a second row."""
        ids = pl.DataFrame({"id": self.private.ids("sample", id_keys(self.reading.samples))})
        numbered = pl.col("id") ^ pl.int_range(pl.len(), dtype=pl.UInt64).over("id")
        return ids.select(numbered).to_series().to_numpy()

    @cached_property
    def has_telling_ids(self) -> bool:
        """False for ids such as S1, S2, S3, which name other samples in another study."""
        ids = pl.Series(self.reading.samples, dtype=pl.String)
        return not (counted(ids).is_not_null() | ids.str.contains(r"^\d+$")).all()

    def is_held_back(self, ids: Array) -> Array:
        """The lowest bits of an id only number its rows."""
        return np.isin(ids >> 8, self._held_back >> 8)

    @cached_property
    def _held_back(self) -> Array:
        return self.private.ids("sample", id_keys(self.reading.held_back))

    @cached_property
    def blocks(self) -> Array:
        return self.private.ids("block", self.reading.profiles)

    @cached_property
    def marks(self) -> Callable[[int], bytes]:
        return cache(lambda target: value_marks.marks_of(self.reading.values[:, target]))

    @cached_property
    def targets(self) -> tuple[Array, Array]:
        return self.private.target_ids(self.reading.targets)
