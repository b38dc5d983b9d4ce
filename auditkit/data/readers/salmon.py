"""Salmon's quant.sf for one sample, and the tables of genes that nf-core/rnaseq merges from it."""

from auditkit.data.readers.conventions import Convention
from auditkit.data.readers.sheet import Sheet

_BESIDE_TPM = ("Name", "Length", "EffectiveLength", "NumReads")


def recognise(sheet: Sheet) -> Convention | None:
    if len(columns := sheet.locate_any(_BESIDE_TPM)) == len(_BESIDE_TPM):
        if sheet.locate("TPM") is None:
            return None
        return Convention(columns[0], columns, unit="tpm", one_sample=True)
    if len(columns := sheet.locate_any(["gene_id", "gene_name"])) == 2:
        return Convention(min(columns), columns, max(columns))
    return None
