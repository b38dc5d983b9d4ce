"""A per-user log of the outcomes that were read, so that starting again cannot restore blinding.

A note keeps one bit for each cell: the side on which the value falls of a square wave whose
stripes are about one standard deviation wide, at a secret phase (universal quantisation). The same
value gives the same bit after rounding; an unrelated one does so by chance, at a known rate.
Ids are hashed and the bits are enciphered with a key that is kept outside the log's folder.
"""

import hashlib
import json
import re
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Literal
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from auditkit.atomic import written_whole
from auditkit.errors import InputError
from auditkit.resources import home

Array = NDArray[Any]

STEPS = 64  # phases in one period of the wave, which is two stripes
UNROUNDED = 5  # with this many decimals, rounding no longer matters
NOISE = 0.02  # share of bits that saving the same values again may flip
EVIDENCE_BITS = 17  # unrelated values pass for a note less than once in 2**17
# Mismatches allowed, as a share of chance's; a second measurement of the samples has more.
# Among many single targets, one would come close by luck, so those are held to less.
MISMATCH_OVERALL, MISMATCH_OF_ONE = 0.2, 0.06
PROBES = 256  # targets with unknown names that are looked for by their values
CHUNK_CELLS = 1 << 18

_WAVE = (np.add.outer(np.arange(STEPS), np.arange(STEPS)) % STEPS >= STEPS // 2).astype(np.float32)


@dataclass(frozen=True)
class Exposure:
    verdict: Literal["none", "replay", "seen"]
    reason: str = ""


@dataclass(frozen=True)
class _Note:
    samples: Array
    names: Array
    """Hashed spellings of the targets; `named` gives the column of each."""
    named: Array
    widths: Array
    decimals: Array
    measured: Array
    bits: Array
    """Targets x samples, like `measured`."""


class ExposureLog:
    """Files are added whole and never changed, so runs can share the log."""

    def __init__(self) -> None:
        self._folder = home() / "exposure"
        self._key_file = home() / "exposure.key"

    def note(
        self,
        samples: Sequence[str],
        targets: Sequence[str],
        values: Array,
        *,
        ledger_id: str,
        fingerprint: str | None,
        locked: bool,
    ) -> None:
        """Records that a study read `values` (samples x targets, NaN where not measured)."""
        if not values.size:
            return
        ids, phases = self._samples(samples)
        names, named = self._targets(targets)
        widths, bits = np.empty(len(targets)), np.empty(values.T.shape, dtype=bool)
        for part in _chunks(len(targets), len(samples)):
            chunk = np.ascontiguousarray(values[:, part].T, dtype=float)
            widths[part] = _stripe_widths(chunk)
            bits[part] = _bits(_steps(chunk, widths[part]), phases)
        arrays: dict[str, Any] = {
            "samples": ids,
            "names": names,
            "named": named,
            "widths": widths,
            "decimals": np.array(_decimals(values)),
            "measured": np.packbits(np.isfinite(values).T, axis=1),
            "bits": np.packbits(bits, axis=1),
        }
        name = self._hash(b"".join(array.tobytes() for array in arrays.values()), 16).hex()
        arrays["bits"] = self._cipher(arrays["bits"], name)
        reader = {"ledger_id": ledger_id, "fingerprint": fingerprint, "locked": locked}
        reader_name = self._hash(json.dumps(reader).encode(), 8).hex()
        record = json.dumps({**reader, "note": name, "time_ns": time.time_ns()}).encode()
        _create(self._folder / f"{name}.npz", lambda file: np.savez(file, **arrays))
        _create(self._folder / f"{name}-{reader_name}.json", lambda file: file.write(record))

    def check(
        self,
        samples: Sequence[str],
        targets: Sequence[str],
        values: Array,
        *,
        ledger_id: str,
        fingerprint: str | None,
    ) -> Exposure:
        """Whether any of `values` had been read before the plan and predictions were settled."""
        shared: dict[str, tuple[int, int] | None] = {}
        for reader in self._readers():
            name = reader["note"]
            if name not in shared:
                shared[name] = self._shared(self._load(name), samples, targets, values)
            if (counts := shared[name]) is None:
                continue
            own = reader["ledger_id"] == ledger_id
            who = "this study" if own else f"study {reader['ledger_id'][:12]}"
            when = f"{datetime.fromtimestamp(reader['time_ns'] / 1e9, UTC):%Y-%m-%d}"
            # The first reading decides: a replay of a study that had looked is no better than it.
            if reader["fingerprint"] == fingerprint and own:
                return Exposure("none")
            if reader["fingerprint"] == fingerprint and fingerprint is not None:
                return Exposure("replay", f"{who} sealed the same plan and predictions ({when})")
            how = "unlocked" if reader["locked"] else "developed models on"
            return Exposure(
                "seen",
                f"on {when} {who} {how} these outcomes "
                f"({counts[0]:,} of {len(samples):,} samples, "
                f"{counts[1]:,} of {len(targets):,} targets)",
            )
        return Exposure("none")

    def _shared(
        self, note: _Note, samples: Sequence[str], targets: Sequence[str], values: Array
    ) -> tuple[int, int] | None:
        """How many samples and targets of `values` the note holds, if the values are the same."""
        ids, phases = self._samples(samples)
        _, rows, old_rows = np.intersect1d(ids, note.samples, return_indices=True)
        if not rows.size or not values.size:
            return None
        comparison = _Comparison(note, values, rows, old_rows, phases[rows])
        names, named = self._targets(targets)
        _, new, old = np.intersect1d(names, note.names, return_indices=True)
        columns, first = np.unique(named[new], return_index=True)
        scores = comparison.scores(columns, note.named[old][first])
        if _convincing(scores.sum(axis=1), tests=1):
            return len(rows), len(columns)
        unknown = np.setdiff1d(np.arange(len(targets)), columns)
        probes = unknown[:: len(unknown) // PROBES + 1]
        renamed = comparison.scores(probes, comparison.nearest(probes))
        found = _convincing(scores, len(columns)).sum()
        found += _convincing(renamed, len(probes) * len(note.widths)).sum()
        return (len(rows), int(found)) if found else None

    def _readers(self) -> list[dict[str, Any]]:
        readers = []
        for path in self._folder.glob("*.json"):
            try:
                readers.append(json.loads(path.read_bytes()))
            except (OSError, ValueError) as error:
                raise _unreadable(path) from error
        return sorted(readers, key=lambda reader: reader["time_ns"])

    def _load(self, name: str) -> _Note:
        path = self._folder / f"{name}.npz"
        try:
            with path.open("rb") as file:
                arrays = dict(np.load(file))
            arrays["bits"] = self._cipher(arrays["bits"], name)
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise _unreadable(path) from error
        return _Note(**arrays)

    @cached_property
    def _key(self) -> bytes:
        if not self._key_file.exists():
            _create(self._key_file, lambda file: file.write(secrets.token_bytes(32)))
        return self._key_file.read_bytes()

    def _hash(self, data: bytes, size: int) -> bytes:
        return hashlib.blake2b(data, key=self._key, digest_size=size).digest()

    def _cipher(self, packed: Array, name: str) -> Array:
        pad = hashlib.shake_256(self._key + name.encode()).digest(packed.size)
        return packed ^ np.frombuffer(pad, np.uint8).reshape(packed.shape)

    def _ids(self, kind: str, names: Sequence[str]) -> Array:
        plain = (re.sub(r"[\W_]", "", name).casefold() or name for name in names)
        hashes = b"".join(self._hash(f"{kind} {name}".encode(), 8) for name in plain)
        return np.frombuffer(hashes, "<u8")

    def _samples(self, samples: Sequence[str]) -> tuple[Array, Array]:
        return self._ids("sample", samples), (self._ids("phase", samples) % STEPS).astype(np.uint8)

    def _targets(self, targets: Sequence[str]) -> tuple[Array, Array]:
        """Hashed spellings and their columns: KRAS (3845) also goes by KRAS and by 3845."""
        spellings = [
            (spelling, column)
            for column, target in enumerate(targets)
            for spelling in dict.fromkeys([target, *re.split(r"[()|]", target)])
            if spelling.strip()
        ]
        columns = np.array([column for _, column in spellings], dtype=np.int64)
        return self._ids("target", [spelling for spelling, _ in spellings]), columns


class _Comparison:
    """New values beside a note, on the samples that they share."""

    def __init__(
        self, note: _Note, values: Array, rows: Array, old_rows: Array, phases: Array
    ) -> None:
        self.note, self.values = note, values
        self.rows, self.old_rows, self.phases = rows, old_rows, phases
        self.decimals = _decimals(values)

    def scores(self, columns: Array, old_columns: Array) -> Array:
        """For each pair of targets: bits of evidence, mismatches, and mismatches due by chance."""
        scores = np.zeros((3, len(columns)))
        for part in _chunks(len(columns), len(self.values)):
            values, widths = self._new(columns[part]), self.note.widths[old_columns[part]]
            old_bits, usable = self._old(old_columns[part])
            steps, measured = _steps(values, widths), np.isfinite(values)
            # Chance is how often another sample's value of the target would give the noted bit.
            cells = (steps + STEPS * np.arange(len(steps))[:, None])[measured]
            counts = np.bincount(cells, minlength=len(steps) * STEPS).reshape(-1, STEPS)
            shares = (counts / counts.sum(axis=1, keepdims=True).clip(1)).astype(np.float32)
            ones = (shares @ _WAVE)[:, self.phases]
            chance = np.where(old_bits, 1 - ones, ones)
            bits = _bits(steps[:, self.rows], self.phases)
            usable &= measured[:, self.rows] & self._decided(values, widths, bits)
            wrong = bits != old_bits
            likelihood = np.where(wrong, np.float32(NOISE), np.float32(1 - NOISE))
            evidence = np.log2(likelihood / (chance * NOISE + (1 - chance) * (1 - NOISE)))
            scores[:, part] = [(cell * usable).sum(axis=1) for cell in (evidence, wrong, chance)]
        return scores

    def nearest(self, columns: Array) -> Array:
        """For each of `columns`, the noted target whose bits agree best, whatever its name."""
        values = self._new(columns)[:, self.rows]
        best, nearest = np.full(len(columns), -np.inf), np.zeros(len(columns), dtype=int)
        for width in np.unique(self.note.widths) if columns.size else ():
            bits = _bits(_steps(values, np.full(len(values), width)), self.phases)
            signs = (2 * bits.astype(np.float32) - 1) * np.isfinite(values)
            candidates = np.flatnonzero(self.note.widths == width)
            for part in _chunks(len(candidates), len(self.rows)):
                old_bits, measured = self._old(candidates[part])
                agreement = signs @ ((2 * old_bits.astype(np.float32) - 1) * measured).T
                better = agreement.max(axis=1) > best
                best[better] = agreement.max(axis=1)[better]
                nearest[better] = candidates[part][agreement.argmax(axis=1)[better]]
        return nearest

    def _new(self, columns: Array) -> Array:
        values = np.ascontiguousarray(self.values[:, columns].T, dtype=float)
        coarser = self.note.decimals < self.decimals
        return values.round(int(self.note.decimals)) if coarser else values

    def _old(self, columns: Array) -> tuple[Array, Array]:
        bits, measured = (
            np.unpackbits(packed[columns], axis=1)[:, self.old_rows].view(bool)
            for packed in (self.note.bits, self.note.measured)
        )
        return bits, measured

    def _decided(self, values: Array, widths: Array, bits: Array) -> Array | bool:
        """False where a value was rounded since, and may have crossed into another stripe."""
        if self.decimals >= self.note.decimals:
            return True
        half = 0.5 * 10.0**-self.decimals
        low, high = (
            _bits(_steps(values[:, self.rows] + shift, widths), self.phases)
            for shift in (-half, half)
        )
        return (low == bits) & (high == bits) & (half < widths)[:, None]


def _convincing(scores: Array, tests: int) -> Array:
    evidence, wrong, chance = scores
    allowed = MISMATCH_OF_ONE if tests > 1 else MISMATCH_OVERALL
    return (evidence > EVIDENCE_BITS + np.log2(max(tests, 1))) & (wrong <= allowed * chance)


def _chunks(targets: int, samples: int) -> Iterator[slice]:
    step = CHUNK_CELLS // samples + 1
    return (slice(start, start + step) for start in range(0, targets, step))


def _decimals(values: Array) -> int:
    """The decimals to which the values were rounded, judged from an even sample of them."""
    some = values[:: len(values) // 300 + 1, :: values.shape[1] // 300 + 1]
    some = some[np.isfinite(some)]
    fitting = (d for d in range(UNROUNDED) if np.allclose(some, some.round(d), 2e-7, 1e-12))
    return next(fitting, UNROUNDED)


def _stripe_widths(values: Array) -> Array:
    """Near each target's standard deviation, on a coarse ladder that gives little away."""
    measured = np.isfinite(values)
    count = measured.sum(axis=1).clip(1)
    mean = values.sum(axis=1, where=measured) / count
    spread = np.sqrt(((values - mean[:, None]) ** 2).sum(axis=1, where=measured) / count)
    # Off the powers of two, or whole numbers would all fall on the same side of the wave.
    widths = 0.79 * 2 ** np.log2(np.where(spread > 1e-12 * np.abs(mean), spread, 1)).round()
    low = values.min(axis=1, where=measured, initial=np.inf)
    high = values.max(axis=1, where=measured, initial=-np.inf)
    at_ends = ((values == low[:, None]) | (values == high[:, None])).sum(axis=1)
    return np.where((at_ends == count) & (count > 8) & (high > low), high - low, widths)


def _steps(values: Array, widths: Array) -> Array:
    """Where each value lies within one period of its target's wave; 0 if not measured."""
    scaled = np.rint(values * (STEPS / 2 / widths)[:, None])
    scaled[~(np.abs(scaled) < 2.0**62)] = 0
    return scaled.astype(np.int64).astype(np.uint8) % STEPS


def _bits(steps: Array, phases: Array) -> Array:
    return (steps + phases) % STEPS >= STEPS // 2


def _create(path: Path, write: Callable[[BinaryIO], object]) -> None:
    """Makes a private file, whole or not at all, unless it exists."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(home() / "exposure.lock"):
            if path.exists():
                return
            with written_whole(path) as draft:
                draft.touch(0o600)
                with draft.open("wb") as file:
                    write(file)
    except OSError as error:
        raise InputError(
            f"The exposure log cannot be written to {path.parent}: {error.strerror}. "
            "Put that right, or set AUDITKIT_HOME to another folder."
        ) from error


def _unreadable(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged, so the exposure log cannot say which outcomes have been seen. "
        f"Restore it, or delete {path.stem[:32]}* there to give up that one note."
    )
