"""Takes the label of a gene or drug apart, into its name and its ids."""

import re
from dataclasses import dataclass

from auditkit.data.readers.spelling import as_typed, fold

_BRACKETED = re.compile(r"(.*?)\s*\(\s*([^()]*?)\s*\)")
_ENTREZ = re.compile(r"(\d+)(?:\.0)?")
_ENSEMBL = re.compile(r"(ENS[A-Z]*[GT]\d+)(?:\.\d+(?:_\d+)?)?", re.IGNORECASE)
_VERSIONED = r"ENS[A-Z]*G\d+(?:\.\d+)?"
_BESIDE_ENSEMBL = re.compile(
    rf"(?P<id>{_VERSIONED})[_:-](?!PAR_Y)(?P<name>\D.*)|(?P<symbol>.+)[_:.-](?P<gene>{_VERSIONED})"
)
_PREFIXED = re.compile(r"([A-Za-z]\w*)[:.-]\d+")
_FROM_R = re.compile(r"(.+)\.\.((?:\w+\.)?\d+)\.")
"""What R's read.csv makes of `NAME (id)`."""
_NO_ID = {"", "unknown", "nan", "na", "none"}
_NO_SYMBOL = {"", "?", "-", "--", "---", ".", "na", "nan"}


@dataclass(frozen=True, slots=True)
class Label:
    """What a label such as `KRAS (3845)` says of its gene or drug."""

    name: str
    """In lower case and without spaces; "" if the label has no symbol, as `?|7157`."""
    ids: dict[str, str]
    """By kind: "entrez", "ensembl", or the prefix of an id such as `SCREEN:1003`."""

    def contradicts(self, other: "Label") -> bool:
        """Whether the surest kind of id that both have tells them apart."""
        shared = [kind for kind in self.ids if kind in other.ids]
        return bool(shared) and self.ids[shared[0]] != other.ids[shared[0]]


def parse_label(label: str) -> Label:
    """Parse `NAME (id)` or `NAME|id`, or either part alone.

    A bracket without an id is part of the name.
    """
    label = as_typed(label).strip()
    if "|" in label and (gene := _gene(*label.split("|"))):
        return gene
    if "ENS" in label and (match := _BESIDE_ENSEMBL.fullmatch(label)):
        return _gene(*filter(None, match.groups())) or Label(fold(label), {})
    if label.endswith((")", ".")) and (
        match := _BRACKETED.fullmatch(label) or _FROM_R.fullmatch(label)
    ):
        name, inner = match.groups()
        if ids := _gene_id(inner):
            return Label("" if fold(name) in _NO_SYMBOL else fold(name), ids)
        if prefixed := _PREFIXED.fullmatch(inner):
            return Label(fold(name), {fold(prefixed[1]): fold(inner.replace(".", ":"))})
        if inner.lower() in _NO_ID:
            return Label(fold(name), {})
    ids = _gene_id(label)
    return Label("" if "ensembl" in ids else fold(label), ids)


def _gene(*parts: str) -> Label | None:
    """The gene that one symbol and its ids name, in any order; None if they are anything else."""
    ids: dict[str, str] = {}
    symbols = []
    for part in map(str.strip, parts):
        if (found := _gene_id(part)) and not found.keys() & ids.keys():
            ids |= found
        elif fold(part) not in _NO_SYMBOL:
            symbols.append(fold(part))
    if len(symbols) > 1 or not (ids or symbols):
        return None
    return Label("".join(symbols), dict(sorted(ids.items(), reverse=True)))  # Entrez is surest


def _gene_id(text: str) -> dict[str, str]:
    if match := _ENTREZ.fullmatch(text):
        return {"entrez": match[1]}
    if match := _ENSEMBL.fullmatch(text):
        return {"ensembl": fold(match[1])}
    return {}
