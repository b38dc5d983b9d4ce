"""Matches labels of genes and drugs that are spelled differently."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from auditkit.contracts.base import Ints
from auditkit.data.hgnc import load_genes
from auditkit.data.labels import Label, parse_label
from auditkit.data.sample_ids import respell


def compound_key(label: str) -> str:
    """A key that is equal for two labels of one compound or gene, whatever ids or hyphens."""
    parsed = parse_label(label)
    return _without_hyphens(parsed.name) or next(iter(parsed.ids.values()), label)


def _without_hyphens(name: str) -> str:
    return re.sub(r"(?<=[a-z])[-_.](?=\w)|(?<=\d)[-_.](?=[a-z])", "", name)


def candidates(
    wanted: Sequence[str], available: Sequence[str], aliases: Path | None = None
) -> list[list[int]]:
    """For each wanted label, the available ones that fit it best: none, one or several."""
    exact = _positions((label, at) for at, label in enumerate(available))
    if all(label in exact for label in wanted):
        return [exact[label] for label in wanted]

    complete: Callable[[Label], Label] = lambda label: label  # noqa: E731
    if aliases is not None:
        complete = load_genes(aliases).complete
    labels = [complete(parse_label(label)) for label in available]
    by_id = _positions((one, at) for at, label in enumerate(labels) for one in label.ids.values())
    by_name = _positions((label.name, at) for at, label in enumerate(labels) if label.name)
    # Hyphens tell genes apart (MT-TP, MTTP), but not compounds (AZD-8055, AZD8055).
    by_compound = _positions(
        (_without_hyphens(label.name), at)
        for at, label in enumerate(labels)
        if label.ids.keys() - {"entrez", "ensembl"}
    )

    def search(text: str) -> list[int]:
        label = complete(parse_label(text))
        for found in (
            *(by_id.get(one) for one in label.ids.values()),
            by_name.get(label.name),
            by_id.get(label.name),
            by_compound and by_compound.get(_without_hyphens(label.name)),
        ):
            if fitting := [at for at in found or () if not label.contradicts(labels[at])]:
                return [at for at in fitting if labels[at].name == label.name] or fitting
        return []

    return [exact.get(text) or search(text) for text in wanted]


def match_features(
    wanted: Sequence[str], available: Sequence[str], aliases: Path | None = None
) -> Ints:
    """Each wanted label's position, by Entrez id, else Ensembl id, else symbol.

    -1 where none fits, or several do. `aliases` is an HGNC table, for renamed genes.
    """
    place = dict(zip(available, range(len(available)), strict=True))
    if len(place) == len(available) and all(map(place.__contains__, wanted)):
        return np.fromiter(map(place.__getitem__, wanted), np.intp, len(wanted))
    found = candidates(wanted, available, aliases)
    return np.array([one[0] if len(one) == 1 else -1 for one in found], dtype=np.intp)


def target_candidates(
    wanted: Sequence[str],
    available: Sequence[str],
    aliases: Path | None = None,
    synonyms: Mapping[str, str] | None = None,
    *,
    loosely: bool = True,
) -> list[list[int]]:
    """Like `candidates`; then what is left over matches by `synonyms`, or as samples' ids do."""
    found = candidates(wanted, available, aliases)
    for one, other in (synonyms or {}).items():
        for ours, theirs in ((one, other), (other, one)):
            for at in target_candidates([ours], wanted, aliases)[0]:
                found[at] = found[at] or target_candidates([theirs], available, aliases)[0]
    if not loosely or all(found):
        return found
    taken = {at for fitting in found for at in fitting}
    ours_left = _by_name((at, text) for at, text in enumerate(wanted) if not found[at])
    theirs_left = _by_name((at, text) for at, text in enumerate(available) if at not in taken)
    for name, match in zip(ours_left, respell(ours_left, list(theirs_left)), strict=True):
        # MT-TP is a mitochondrial gene, and MTTP another.
        if match and name.startswith(("mt-", "mt.")) == match.startswith(("mt-", "mt.")):
            for at, label in ours_left[name]:
                found[at] = [to for to, its in theirs_left[match] if not label.contradicts(its)]
    return found


def _by_name(labels: Iterable[tuple[int, str]]) -> dict[str, list[tuple[int, Label]]]:
    named = defaultdict(list)
    for at, text in labels:
        if (label := parse_label(text)).name:
            named[label.name].append((at, label))
    return named


def as_before_r(labels: Sequence[str], known: Sequence[str]) -> list[str]:
    """`labels`, with those that R rewrote (HLA.A, X1007_s_at) spelled as they are in `known`."""
    present, spelled = set(labels), set(known)
    suspects = {one for one in present - spelled if "." in one or one.startswith("X")}
    if not suspects:
        return list(labels)
    lacking = [label for label in known if label not in present]
    rewritten = _positions((_as_r_writes(label), at) for at, label in enumerate(lacking))
    before = {new: lacking[at[0]] for new, at in rewritten.items() if len(at) == 1}
    return [before.get(label, label) if label in suspects else label for label in labels]


def _as_r_writes(label: str) -> str:
    """What `make.names` makes of a label."""
    return re.sub(r"[^\w.]", ".", label if re.match(r"[^\W\d_]|\.(?!\d)", label) else f"X{label}")


def _positions(pairs: Iterable[tuple[str, int]]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for key, at in pairs:
        positions[key].append(at)
    return dict(positions)
