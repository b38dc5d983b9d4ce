"""Matches ids and labels that are spelled differently."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.contracts.base import Ints

_BRACKETED = re.compile(r"(.*?)\s*\(\s*([^()]*?)\s*\)")
_ENTREZ = re.compile(r"(\d+)(?:\.0)?")
_ENSEMBL = re.compile(r"(ENS[A-Z]*G\d+)(?:\.\d+)?", re.IGNORECASE)
_PREFIXED = re.compile(r"([A-Za-z]\w*)[:.-]\d+")
_FROM_R = re.compile(r"(.+)\.\.((?:\w+\.)?\d+)\.")
"""What R's read.csv makes of `NAME (id)`."""
_PASTED = dict.fromkeys(map(ord, "\u2010\u2012\u2013\u2014\u2212"), "-") | dict.fromkeys(
    map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"), ""
)
"""The dashes and invisible marks that text gains in a word processor or on a web page."""
_NO_ID = {"", "unknown", "nan", "na", "none"}


@dataclass(frozen=True, slots=True)
class Label:
    name: str
    """Folded; "" if the label is an Ensembl id alone."""
    ids: dict[str, str]
    """By kind: "entrez", "ensembl", or the prefix of an id such as `SCREEN:1003`."""

    def contradicts(self, other: "Label") -> bool:
        """Whether the surest kind of id that both have tells them apart."""
        shared = [kind for kind in self.ids if kind in other.ids]
        return bool(shared) and self.ids[shared[0]] != other.ids[shared[0]]


def fold(text: str) -> str:
    """Without case and spacing."""
    return "".join(_as_typed(text).split()).casefold()


def _as_typed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PASTED)


def one_spelling(column: pl.Series) -> pl.Series:
    """Names that differ in case or spacing alone, all spelled in the commonest way."""
    counts = column.drop_nulls().rename("name").value_counts()
    names = counts.sort("count", "name", descending=[True, False])["name"]
    usual: dict[str, str] = {}
    spelling = {name: usual.setdefault(fold(name), name) for name in names}
    return column.replace(spelling) if len(usual) < len(spelling) else column


def column_key(name: str) -> str:
    """Equal for column names that differ only in case, spacing or underscores."""
    return fold(name).replace("_", "")


def parse_label(label: str) -> Label:
    """`NAME (id)`, or either part alone. A bracket that holds no id is part of the name."""
    label = _as_typed(label).strip()
    if label.endswith((")", ".")) and (
        match := _BRACKETED.fullmatch(label) or _FROM_R.fullmatch(label)
    ):
        name, inner = match.groups()
        if ids := _gene_id(inner):
            return Label(fold(name), ids)
        if prefixed := _PREFIXED.fullmatch(inner):
            return Label(fold(name), {fold(prefixed[1]): fold(inner.replace(".", ":"))})
        if inner.lower() in _NO_ID:
            return Label(fold(name), {})
    ids = _gene_id(label)
    return Label("" if "ensembl" in ids else fold(label), ids)


def _gene_id(text: str) -> dict[str, str]:
    if match := _ENTREZ.fullmatch(text):
        return {"entrez": match[1]}
    if match := _ENSEMBL.fullmatch(text):
        return {"ensembl": fold(match[1])}
    return {}


def compound_key(label: str) -> str:
    """Equal for one compound or gene under two ids, or with other hyphens."""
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
        from auditkit.data.hgnc import load_genes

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
