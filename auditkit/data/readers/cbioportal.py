"""cBioPortal's data files. Its clinical files are plain tables under four lines of comments."""

import polars as pl

from auditkit.contracts.source import labelled
from auditkit.data.readers.conventions import Convention
from auditkit.data.readers.sheet import Sheet
from auditkit.data.readers.spreadsheets import DATE
from auditkit.errors import InputError

_OF_GENES = ("Cytoband", "Composite.Element.REF")
_OF_ENTITIES = (
    *("NAME", "DESCRIPTION", "URL", "TRANSCRIPT_ID"),
    *("GENE_SYMBOL", "PHOSPHOSITE", "PHOSPHOSITES"),
)
_NO_SYMBOL = rf"(?i)^(na|nan|null|\?|\d+|{DATE.pattern})$"


def recognise(sheet: Sheet) -> Convention | None:
    """A matrix of genes, or of a generic assay's entities such as drugs."""
    if (entities := sheet.locate("ENTITY_STABLE_ID")) is not None:
        return Convention(entities, sheet.locate_any(_OF_ENTITIES))
    if not (genes := sheet.locate_any(["Hugo_Symbol", "Entrez_Gene_Id"])):
        return None
    if sheet.locate_any(["Tumor_Sample_Barcode", "Sample_Id"]):
        raise InputError(
            "It lists mutations or other calls, one to a row, as a MAF file does, and does not "
            "say which genes of which samples were tested. Export a matrix of genes by samples, "
            "with 1 for a mutation, 0 for none and a blank for a gene that was not tested."
        )
    entrez = genes[1] if len(genes) > 1 else None
    return Convention(genes[0], [*genes, *sheet.locate_any(_OF_GENES)], entrez, _label)


def _label(symbols: pl.Series, entrez: pl.Series) -> pl.Series:
    """The id alone names a gene whose symbol is blank, or was made a date by a spreadsheet."""
    gene = pl.col("entrez").str.extract(r"^0*([1-9]\d*)(?:[.,]0+)?$")
    symbol = pl.when(gene.is_null() | ~pl.col("symbol").str.contains(_NO_SYMBOL)).then("symbol")
    table = pl.DataFrame({"symbol": symbols, "entrez": entrez})
    return table.select(labelled(symbol, gene)).to_series()
