"""Compares a reading with a note in the exposure log."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path

import numpy as np

from auditkit.contracts.names import STRATUM_BLOCK
from auditkit.engine.exposure.hashed import Hashed
from auditkit.engine.exposure.linking import Link, link
from auditkit.engine.exposure.note import Note, noted_ranks
from auditkit.engine.exposure.private import (
    Array,
    PrivateFolder,
    named_alike,
)
from auditkit.engine.exposure.readings import (
    STAND_IN,
    Shared,
    any_replaced,
    copies_in,
    correlations_beyond_chance,
    has_new_gaps,
    measured_again,
    read_before,
    summarise,
    tell_something,
)
from auditkit.engine.exposure.unpaired import shared_unpaired

# However large a note is, it is compared on this many cells, or on this many samples if more.
_MOST_CELLS, _FEWEST_SAMPLES = 1 << 19, 64
_FOREMOST, _ENOUGH_SAMPLES = 128, 512  # in which features are compared with outcomes
_A_FEW = 16  # features that show whether numbered samples are the same
_IDS_AGREE = 0.9  # if so many linked samples have the same id, the ids pair the rest too


class Comparison:
    """Of one reading with one note."""

    def __init__(self, hashed: Hashed, path: Path) -> None:
        self._hashed, self._reading, self._private = hashed, hashed.reading, hashed.private
        self._note = Note(hashed.private, path)
        self._noted = self._note.samples

    @cached_property
    def _named_alike(self) -> tuple[Array, Array]:
        return named_alike(self._hashed.targets, self._note.names)

    def shared(self, *, same_file: bool) -> Shared | None:
        reading, noted, others = self._reading, self._noted, None
        pairings = self._pairings(same_file=same_file)
        for rows, old_rows, samples_left_out, by_number in pairings:
            columns, old_columns = self._named_alike
            count, old_count = len(reading.targets), self._note.targets
            compared = slice(max(_FEWEST_SAMPLES, _MOST_CELLS // max(count, old_count)))
            new = reading.ranks[:, rows[compared]]
            old = self._note.ranks(old_rows[compared])
            found = read_before(new, old, columns, old_columns, same_file=same_file)
            sizes = np.ones(count) if found.all() else correlations_beyond_chance(new, old)
            if not found.any():
                sizes[summarise(new, old)] = 1
            seen = found | (sizes >= STAND_IN)
            ours, theirs = columns, old_columns
            if not len(columns) and count == old_count > 1:  # renamed, but in the same order
                ours = theirs = np.arange(count)
            if not (found.any() or by_number) and measured_again(new[ours], old[theirs]):
                seen[ours], sizes = True, np.ones(count)
            shared = Shared(
                len(rows),
                known := int(seen.sum()),
                narrowed=bool(samples_left_out or (old.any(axis=0) & ~new.all(axis=0)).any()),
                features_edited=self._features_edited(rows, old_rows),
                known=list(compress(reading.targets, seen)),
                correlated=tell_something(sizes),
                by_number=by_number,
                earlier=partial(
                    _paired_ranks, self._private, self._note.path, self._with_unread(rows, old_rows)
                ),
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
            if (were_targets := self._features_among(old[:, few], rows[few])).any():
                inputs = self._noted_features(old_rows[few])
                if swapped := min(int(copies_in(inputs, new[:, few]).sum()), len(new)):
                    return replace(shared, targets=swapped, swapped=True, copied=False)
                # Predicting the genes from something unrelated tells nothing of what they predict.
                if were_targets.all() and not correlations_beyond_chance(new[:, few], inputs).any():
                    continue
            if known:
                left_out = int(max(0, old.any(axis=1).sum() - new.any(axis=1).sum()))
                others = replace(shared, copied=False, targets_left_out=left_out)
            elif others and others.targets:
                continue
            elif same_file:
                # Targets of the same names with other values are another measure, and not left out.
                others = replace(shared, targets_left_out=0 if len(columns) else int(old_count))
            elif shared.correlated:
                others = shared
            elif 2 * len(rows) >= min(len(reading.samples), len(noted)):
                all_ids = len(rows) == len(noted) == len(reading.samples)
                paired = rows[few], old_rows[few]
                if not by_number or self._features_agree(*paired, otherwise=all_ids):
                    others = shared
                elif not others:
                    others = replace(shared, in_doubt=True)
        if others and others.targets:
            return others
        return shared_unpaired(self._hashed, self._note) or others

    def _with_unread(self, rows: Array, old_rows: Array) -> Array:
        """The pairs, and those of the cohort's other samples, by which a choice was made too."""
        hashed, noted, read = self._hashed, self._noted, len(self._reading.samples)
        _, ours, theirs = np.intersect1d(hashed.unread, noted, return_indices=True)
        ours += read
        by_id = np.mean(hashed.samples[rows] == noted[old_rows]) >= _IDS_AGREE
        if not by_id and (linked := self._link):
            unread = (linked.rows >= read) & (linked.old_rows < len(noted))
            ours, theirs = linked.rows[unread], linked.old_rows[unread]
        return np.hstack([[rows, old_rows], [ours, theirs]])

    def _features_agree(self, rows: Array, old_rows: Array, *, otherwise: bool) -> bool:
        """Whether the paired samples share a feature; `otherwise` if none has the same name."""
        if not (features := self._reading.features) or not (sketch := self._note.sketch):
            return otherwise
        ours, theirs = features.named_in(sketch, "name")
        if unnamed := not len(ours):
            ours, theirs = features.kept, np.arange(len(sketch.headings))
        new, old = features.ranks(ours[:_A_FEW]), sketch.columns(theirs[:_A_FEW])["ranks"]
        return (unnamed and otherwise) or bool(copies_in(new[:, rows], old[:, old_rows]).any())

    def _features_among(self, old: Array, rows: Array) -> Array:
        """Which of the foremost features were targets then. `old` holds the ranks of `rows`."""
        if not (features := self._reading.features):
            return np.zeros(0, dtype=bool)
        return copies_in(features.ranks(features.kept[:_FOREMOST])[:, rows], old)

    def _noted_features(self, old_rows: Array) -> Array:
        """The ranks of the note's foremost features, and an indicator of each lineage."""
        lineage = self._note.profiles[self._private.ids("block", [STRATUM_BLOCK])[0]][old_rows]
        columns = 1 + (lineage == np.unique(lineage)[:, None])
        if not (sketch := self._note.sketch):
            return columns
        noted = sketch.columns(np.arange(len(sketch.headings))[:_FOREMOST])["ranks"]
        return np.vstack([noted[:, old_rows], columns])

    def _features_edited(self, rows: Array, old_rows: Array) -> bool:
        then = self._note.profiles
        now = zip(self._hashed.blocks, self._reading.profiles.values(), strict=True)
        return any(
            (own[rows] != then[block][old_rows]).any() for block, own in now if block in then
        )

    def _pairings(self, *, same_file: bool) -> Iterator[tuple[Array, Array, int, bool]]:
        """The ways to pair samples, by id, features or patient: the rows of the reading and of the
        note, how many of the note's samples are gone, and `Shared.by_number`."""
        hashed, reading, noted = self._hashed, self._reading, self._noted
        trusted = same_file or hashed.has_telling_ids
        _, rows, old_rows = np.intersect1d(hashed.samples, noted, True, return_indices=True)
        gone = ~hashed.is_held_back(noted)
        gone[old_rows] = False
        ids_come_first = trusted and len(rows) == min(len(noted), len(reading.samples))
        if ids_come_first and len(rows) > 1:
            yield rows, old_rows, int(gone.sum()), False
        if linked := self._link:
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
        ours, theirs = self._same_patients()
        if len(ours) > max(len(rows), 1):
            gone[theirs] = False
            yield ours, theirs, int(gone.sum()), not (same_file or hashed.has_telling_aliases)

    def _same_patients(self) -> tuple[Array, Array]:
        """Rows that share an id, a patient or a cross-reference, each in one pair."""
        hashed, noted = self._hashed, self._noted
        aliases = hashed.aliases, self._note.index.get("aliases", hashed.aliases[:, :0])
        if not any(one.size for one in aliases):
            return np.zeros(0, np.intp), np.zeros(0, np.intp)
        (ids, rows), (old_ids, old_rows) = (
            np.hstack([[samples, np.arange(len(samples), dtype=np.uint64)], more])
            for samples, more in zip((hashed.samples, noted), aliases, strict=True)
        )
        _, ours, theirs = np.intersect1d(ids, old_ids, return_indices=True)
        pairs = np.array([rows[ours], old_rows[theirs]], np.intp)
        for side in (1, 0):
            pairs = pairs[:, np.unique(pairs[side], return_index=True)[1]]
        return pairs[0], pairs[1]

    @cached_property
    def _link(self) -> Link | None:
        if not (features := self._reading.features) or not (sketch := self._note.sketch):
            return None
        return link(features, sketch, self._reading.ranks, self._note.ranks, len(self._noted))


def _paired_ranks(private: PrivateFolder, path: Path, pairs: Array) -> tuple[Array, Array]:
    """It outlives the comparison, and must not keep the note's index in memory."""
    return pairs[0], noted_ranks(private, path, pairs[1])
