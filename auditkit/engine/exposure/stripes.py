"""Reads the notes that version 0.1.0 wrote in the exposure log, which still count.

Such a note keeps one bit for each cell: the side on which the value falls of a square wave whose
stripes are about one standard deviation wide, at a secret phase. The same value gives the same bit
after rounding; an unrelated one does so by chance, at a known rate. The bits hold no order, so the
usual rescalings are tried one by one.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from auditkit.engine.exposure.private import Array, PrivateFolder, named_alike, read_arrays
from auditkit.engine.exposure.readings import Reading, Shared
from auditkit.engine.same_order import chunks

RESCALINGS = (1, -1, 100, 0.01)
STEPS = 64  # phases in one period of the wave, which is two stripes
UNROUNDED = 5  # with this many decimals, rounding no longer matters
NOISE = 0.02  # share of bits that saving the same values again may flip
EVIDENCE_BITS = 17  # unrelated values pass for a note less than once in 2**17
# Mismatches allowed, as a share of chance's; a second measurement of the samples has more.
# Among many single targets, one would come close by luck, so those are held to less.
MISMATCH_OVERALL, MISMATCH_OF_ONE = 0.2, 0.06
PROBES = 256  # targets with unknown names that are looked for by their values

_WAVE = (np.add.outer(np.arange(STEPS), np.arange(STEPS)) % STEPS >= STEPS // 2).astype(np.float32)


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


def shared(private: PrivateFolder, path: Path, reading: Reading) -> Shared | None:
    """What the note at `path` holds of a reading, if the values are the same."""
    ids = private.ids("sample", reading.samples)
    noted = read_arrays(path, "samples")["samples"]
    _, rows, old_rows = np.intersect1d(ids, noted, return_indices=True)
    if not rows.size:
        return None
    arrays = read_arrays(path)
    note = _Note(**arrays | {"bits": private.cipher(arrays["bits"], path.stem)})
    phases = (private.ids("phase", reading.samples) % STEPS).astype(np.uint8)[rows]
    named = named_alike(private.target_ids(reading.targets), (note.names, note.named))
    for factor in RESCALINGS:
        comparison = _Comparison(note, reading.values * factor, rows, old_rows, phases)
        if found := _targets_found(comparison, *named):
            left_out = max(0, len(note.widths) - max(found, len(named[0])))
            same = len(note.widths) == len(reading.targets) and not left_out
            return Shared(len(rows), found, targets_left_out=left_out, same_targets=same)
    return None


def _targets_found(comparison: "_Comparison", columns: Array, old_columns: Array) -> int:
    scores = comparison.scores(columns, old_columns)
    if _convincing(scores.sum(axis=1), tests=1):
        return len(columns)
    unknown = np.setdiff1d(np.arange(comparison.values.shape[1]), columns)
    probes = unknown[:: len(unknown) // PROBES + 1]
    renamed = comparison.scores(probes, comparison.nearest(probes))
    tests = len(probes) * len(comparison.note.widths)
    return int(_convincing(scores, len(columns)).sum() + _convincing(renamed, tests).sum())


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
        for part in chunks(len(columns), len(self.values)):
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
            for part in chunks(len(candidates), len(self.rows)):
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


def _decimals(values: Array) -> int:
    """The decimals to which the values were rounded, judged from an even sample of them."""
    some = values[:: len(values) // 300 + 1, :: values.shape[1] // 300 + 1]
    some = some[np.isfinite(some)]
    fitting = (d for d in range(UNROUNDED) if np.allclose(some, some.round(d), 2e-7, 1e-12))
    return next(fitting, UNROUNDED)


def _steps(values: Array, widths: Array) -> Array:
    """Where each value lies within one period of its target's wave; 0 if not measured."""
    scaled = np.rint(values * (STEPS / 2 / widths)[:, None])
    scaled[~(np.abs(scaled) < 2.0**62)] = 0
    return scaled.astype(np.int64).astype(np.uint8) % STEPS


def _bits(steps: Array, phases: Array) -> Array:
    return (steps + phases) % STEPS >= STEPS // 2
