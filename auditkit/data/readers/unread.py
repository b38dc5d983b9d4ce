"""Formats that are not read. Each is named by its first bytes, with what to do instead."""

import re

from auditkit.errors import InputError

_AS_CSV = "Export the table as CSV or Parquet, with the samples' ids and the features' names."
_FROM_R = (
    'In R, save the table with write.csv(x, "x.csv"). For a SummarizedExperiment, x is '
    "assay(object); for an ExpressionSet, exprs(object)."
)
_A_MATRIX = "Make a table of samples by genes from such files, and save it as CSV."
_REFUSALS = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(!|\?xml|(html|head|body|script|meta|div|title|table|h1)\b)": (
        "It is a web page, not a table: the site may have answered with a sign-in or "
        "verification page. Download the file by hand, in a browser."
    ),
    rb'\s*(\[\s*)?\{\s*"': (
        "It is JSON, not a table: the site may have answered with an error. Download it again."
    ),
    rb"version https://git-lfs": 'It is a Git LFS pointer, not the data. Run "git lfs pull".',
    rb"%PDF-": "It is a PDF document. Get the table as CSV or as a workbook.",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": (
        "It is compressed by other means than gzip or zip. Unpack it; or, if it is R's .rds or "
        f".RData, export it. {_FROM_R}"
    ),
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": (
        "It is a tar, 7z or RAR archive. Unpack it, and name the file inside."
    ),
    rb"\x1f\x8b": "It was gzipped twice. Unpack it once.",
    rb"X\n\0\0\0[\x02\x03]|B\n[\x02\x03]\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n": (
        f"It is R's .rds. {_FROM_R}"
    ),
    rb"RD[XAB][23]\r?\n": f"It is R's .RData or .rda. {_FROM_R}",
    rb"\x80[\x02-\x05]": f"It is a Python pickle, which could run code when opened. {_AS_CSV}",
    rb"\x93NUMPY": f"It is a NumPy array, which has no names. {_AS_CSV}",
    rb"MATLAB \d": f"It is a MATLAB file. {_AS_CSV}",
    rb"\$FL[23]@": f"It is an SPSS file. {_AS_CSV}",
    rb"<stata_dta>": f"It is a Stata file. {_AS_CSV}",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": f"It is a SAS file. {_AS_CSV}",
    rb"SQLite format 3\0": f"It is an SQLite database. {_AS_CSV}",
    rb"%%MatrixMarket": f"It is a Matrix Market file, whose names lie in other files. {_AS_CSV}",
    rb"\^(DATABASE|SERIES|PLATFORM|DATASET|SAMPLE) = ": (
        "It is a GEO SOFT file. Download the series matrix, GSE…_series_matrix.txt.gz, instead."
    ),
    rb"##fileformat=VCF|BCF\x02": f"It is a VCF file of variants. {_A_MATRIX}",
    rb"BAM\x01|CRAM[\x02-\x04]|@HD\tVN:|@.+\n[ACGTN]+\n\+": (
        "It holds sequencing reads. Count them first, with featureCounts or Salmon."
    ),
    rb"\[CEL\]|\x40\0\0\0\x04\0\0\0|IDAT[\x01-\x03]\0": f"It is a raw microarray file. {_A_MATRIX}",
}


def refuse_unread(start: bytes) -> None:
    for signature, refusal in _REFUSALS.items():
        if re.match(signature, start):
            raise InputError(refusal)
