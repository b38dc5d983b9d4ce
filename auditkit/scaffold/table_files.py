"""Finds the files of a folder that may be tables. Files of one sample each become one pattern."""

import re
from contextlib import suppress
from os.path import commonprefix
from pathlib import Path

from auditkit.data.readers.inputs import blaming, open_hashed
from auditkit.data.readers.sheet import Expected
from auditkit.data.readers.tables import convention_of, open_sheet
from auditkit.errors import InputError

SALMON_FILES = ("quant.genes.sf", "quant.sf")
_TEXT = r"csv|tsv|tab|txt|sf|counts|featurecounts"
# Some formats that are not read are among these, so that the draft can say what to export.
_OTHERS = r"gct|parquet|arrow|feather|xlsx?|zip|h5ad|h5|loom|gctx|rds|rda|rdata|mtx|soft"
_TABLE = re.compile(rf"(?!readme|synthetic\.|licen[cs]e|[.~]).*\.({_TEXT}|{_OTHERS})(\.gz)?", re.I)


def tables_in(folder: Path) -> list[Path]:
    """The folder's tables. A path with `*` stands for the files of all samples."""
    paths = sorted(p for p in folder.iterdir() if p.is_file() and _TABLE.fullmatch(p.name))
    if (folder / "meta_study.txt").exists():  # cBioPortal describes each data file in another
        paths = [path for path in paths if not path.name.startswith("meta_")]
    if len(single := [path for path in paths if _holds_one_sample(path)]) > 1:
        names = [path.name for path in single]
        start = re.sub(r"[^\W_]+$", "", commonprefix(names))  # noqa: RUF071 (by letter)
        end = commonprefix([name[len(start) :][::-1] for name in names])[::-1]  # noqa: RUF071
        if sorted(folder.glob(pattern := f"{start}*{end}")) == single:
            paths = [*sorted(set(paths) - set(single)), folder / pattern]
    in_folders = (name for name in SALMON_FILES if any(folder.glob(f"*/{name}")))
    return [*paths, folder / "*" / name] if (name := next(in_folders, None)) else paths


def _holds_one_sample(path: Path) -> bool:
    if not re.search(rf"\.({_TEXT})(\.gz)?$", path.name, re.I):
        return False
    with suppress(InputError), blaming(path.name), open_hashed(path, path.name) as file:
        sheet = open_sheet(file, Expected(secret=True, matrix=True))
        if (known := convention_of(sheet)) and known.unit:
            return len(sheet.header) == len(known.annotations) + 1
    return False
