"""Matches ids and labels that are spelled differently."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from auditkit.contracts.base import Ints
from auditkit.data.hgnc import load_genes
from auditkit.data.labels import Label, parse_label
from auditkit.data.readers.spelling import fold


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
    found = candidates(wanted, available, aliases)
    return np.array([one[0] if len(one) == 1 else -1 for one in found], dtype=np.intp)


def respell(ids: Iterable[str | None], listed: Sequence[str]) -> list[str | None]:
    """Each id as it is listed, whatever its case and spacing; None if it is not."""
    spelling = {fold(name): name for name in listed}
    return [name and spelling.get(fold(name)) for name in ids]


def _positions(pairs: Iterable[tuple[str, int]]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for key, at in pairs:
        positions[key].append(at)
    return dict(positions)
