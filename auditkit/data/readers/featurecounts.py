"""featureCounts' table: six columns on each gene, then a column of counts for each BAM file."""

import re

from auditkit.data.readers.conventions import Convention
from auditkit.data.readers.file_names import ids_in_paths
from auditkit.data.readers.sheet import Sheet
from auditkit.errors import InputError

_COLUMNS = ("Geneid", "Chr", "Start", "End", "Strand", "Length")
_EXTRA_ATTRIBUTES = ("gene_name", "gene_biotype", "gene_type", "transcript_id")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def recognise(sheet: Sheet) -> Convention | None:
    if len(columns := sheet.locate_any(_COLUMNS)) < len(_COLUMNS):
        return None
    _refuse_thousands(sheet, max(columns) + 1)
    return Convention(
        columns[0],
        [*columns, *sheet.locate_any(_EXTRA_ATTRIBUTES)],
        sheet.locate("gene_name"),
        other_ids=ids_in_paths,
        unit="counts",
    )


def _refuse_thousands(sheet: Sheet, first: int) -> None:
    """Counts are whole, or have two decimals under --fraction. So 1.500 beside 12 is no decimal."""
    cells = [cell for at in range(first, len(sheet.header))[:50] for cell in sheet.first_cells(at)]
    pointed = [cell for cell in cells if "." in cell]
    if pointed and all(map(_THOUSANDS.fullmatch, pointed)) and any(map(str.isdecimal, cells)):
        raise InputError(
            "Its counts have points that seem to set off thousands. Use the file as featureCounts "
            "wrote it, or save the numbers with no thousands separator."
        )
