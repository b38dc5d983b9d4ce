"""What a note holds of a reading whose samples cannot be paired with its own."""

from collections.abc import Collection
from dataclasses import replace
from itertools import chain, product

import numpy as np

from auditkit.engine.exposure import value_marks
from auditkit.engine.exposure.associations import same_associations
from auditkit.engine.exposure.hashed import Hashed
from auditkit.engine.exposure.note import Note
from auditkit.engine.exposure.private import named_alike
from auditkit.engine.exposure.readings import Reading, Shared
from auditkit.engine.exposure.sketches import quantiles_of

_FOREMOST, _FEWEST_LEVELS = 128, 16  # of the features that may have become outcomes
_MOST_TARGETS, _MOST_FEATURES, _MOST_SAMPLES = 16, 32, 5000  # for associations


def shared_unpaired(hashed: Hashed, note: Note) -> Shared | None:
    return (
        _same_values(hashed, note)
        or _swapped_values(hashed, note)
        or _same_associations(hashed.reading, note)
    )


def _same_values(hashed: Hashed, note: Note) -> Shared | None:
    reading, noted, count = hashed.reading, note.marks, len(hashed.reading.targets)
    named = zip(*named_alike(hashed.targets, note.names), strict=True)
    # The likeliest pairs come first: by name, then by place, then all.
    pairs = chain(named, enumerate(range(count)), product(range(count), noted))
    marked = ((new, noted[old]) for new, old in pairs if old in noted)
    found = value_marks.recognised(marked, hashed.marks) if noted else {}
    whole = np.isin(hashed.value_sets, note.index.get("sets", ())) & (hashed.value_sets > 0)
    for at in np.flatnonzero(whole).tolist():
        found[at] = int(np.isfinite(reading.values[:, at]).sum())
    return _shared(reading, note, max(found.values()), found) if found else None


def _swapped_values(hashed: Hashed, note: Note) -> Shared | None:
    """The note's outcomes are now features, and one of its features is now an outcome."""
    reading, sets = hashed.reading, note.index.get("sets", np.zeros(0))
    if len(reading.samples) != len(note.samples) or len(reading.targets) > _FOREMOST:
        return None
    if not np.isin(hashed.feature_sets, sets[sets > 0]).any() or not (sketch := note.sketch):
        return None
    then = sketch.columns(np.arange(len(sketch.headings))[:_FOREMOST])["quantiles"]
    then = then[(np.diff(then) > 0).sum(axis=1) >= _FEWEST_LEVELS]
    same = np.isclose(quantiles_of(reading.values.T)[:, None], then).all(axis=2).any(axis=1)
    if not same.any():
        return None
    shared = _shared(reading, note, len(note.samples), np.flatnonzero(same).tolist())
    return replace(shared, swapped=True, copied=False)


def _same_associations(reading: Reading, note: Note) -> Shared | None:
    now, then = len(reading.samples), len(note.samples)
    targets = max(len(reading.targets), note.targets)
    if abs(now - then) > then / 5 or targets > _MOST_TARGETS or then > _MOST_SAMPLES:
        return None
    if not (features := reading.features) or not (sketch := note.sketch):
        return None
    ours, theirs = (one[:_MOST_FEATURES] for one in features.named_in(sketch, "name"))
    if not len(ours):
        return None
    new = reading.ranks, features.ranks(ours)[:, :now]
    old = note.ranks(np.arange(then)), sketch.columns(theirs)["ranks"][:, :then]
    found = np.flatnonzero(same_associations(new, old)).tolist()
    return _shared(reading, note, min(now, then), found) if found else None


def _shared(reading: Reading, note: Note, samples: int, found: Collection[int]) -> Shared:
    """`found` are the reading's targets that the note holds."""
    present = len(reading.samples) + len(reading.held_back)
    return Shared(
        samples,
        len(found),
        samples_left_out=max(0, len(note.samples) - present),
        targets_left_out=max(0, note.targets - len(reading.targets)),
        same_targets=len(reading.targets) == note.targets,
        known=[reading.targets[at] for at in found],
        correlated=True,
    )
