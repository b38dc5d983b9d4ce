"""featureCounts' table: six columns on each gene, then a column of counts for each BAM file."""

from auditkit.data.readers.conventions import Convention
from auditkit.data.readers.file_names import ids_in_paths
from auditkit.data.readers.sheet import Sheet

_COLUMNS = ("Geneid", "Chr", "Start", "End", "Strand", "Length")
_EXTRA_ATTRIBUTES = ("gene_name", "gene_biotype", "gene_type", "transcript_id")


def recognise(sheet: Sheet) -> Convention | None:
    if len(columns := sheet.locate_any(_COLUMNS)) < len(_COLUMNS):
        return None
    return Convention(
        columns[0],
        [*columns, *sheet.locate_any(_EXTRA_ATTRIBUTES)],
        sheet.locate("gene_name"),
        other_ids=ids_in_paths,
        unit="counts",
    )
