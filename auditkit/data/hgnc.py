"""HGNC's table of genes, which links symbols, past and present, to Entrez and Ensembl ids."""

import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from auditkit.data.labels import Label
from auditkit.data.readers.inputs import blaming, open_hashed
from auditkit.data.readers.sheet import Expected
from auditkit.data.readers.spelling import fold
from auditkit.data.readers.spreadsheets import refuse_dates
from auditkit.data.readers.tables import open_sheet, select_text
from auditkit.errors import InputError

# The complete set's column names, then those of a custom download.
_COLUMNS = {
    "symbol": ("symbol", "Approved symbol"),
    "previous": ("prev_symbol", "Previous symbols"),
    "entrez": ("entrez_id", "NCBI Gene ID"),
    "ensembl": ("ensembl_gene_id", "Ensembl gene ID"),
}


class Genes:
    """HGNC's genes, by id and by approved or previous symbol. Aliases are too ambiguous to use."""

    def __init__(self, rows: list[tuple[str | None, ...]]) -> None:
        self._by_key: dict[str, dict[str, str]] = {}
        heirs = defaultdict(list)
        for symbol, previous, entrez, ensembl in rows:
            known = {"entrez": entrez, "ensembl": ensembl, "approved": symbol}
            ids = {kind: fold(one).removesuffix(".0") for kind, one in known.items() if one}
            self._by_key |= dict.fromkeys(ids.values(), ids)
            for old in filter(None, map(fold, re.split(r"[|,]", previous or ""))):
                heirs[old].append(ids)
        for old, genes in heirs.items():
            if len(genes) == 1:
                self._by_key.setdefault(old, genes[0])

    def complete(self, label: Label) -> Label:
        """The label with the ids that the table adds."""
        if label.ids.keys() - {"entrez", "ensembl"}:
            return label
        for key in (*label.ids.values(), label.name):
            if (ids := self._by_key.get(key)) and not label.contradicts(Label("", ids)):
                return Label(label.name, ids | label.ids)
        return label


def load_genes(path: Path) -> Genes:
    with blaming(path.name):
        status = path.stat()
        return _read(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=2)
def _read(path: Path, *_version: int) -> Genes:
    with open_hashed(path, path.name) as file:
        sheet = open_sheet(file, Expected())
        names = {
            new: next((old for old in olds if sheet.locate(old) is not None), olds[0])
            for new, olds in _COLUMNS.items()
        }
        if sheet.locate(names["symbol"]) is None:
            raise InputError('It is no HGNC table: it has no column "symbol" or "Approved symbol".')
        genes = select_text(sheet, {}, names)
        refuse_dates(genes["symbol"].drop_nulls())
        return Genes(genes.rows())
