"""The one rule for when two ids name the same sample or patient.

`id_forms` gives each id in ever looser forms. The identity audit and grouping take any equal form
for the same id. A join (`respell`) goes from the strictest form to the loosest, one to one.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate

import polars as pl

from auditkit.data.readers.spelling import as_typed, fold
from auditkit.resources import registry

DIFFERENCES = {
    "folded": "case or spacing",
    "dotted": "punctuation or R's rewriting",
    "number": "how a number is written",
    "bare": "punctuation",
    "vial": "a provider's prefix or suffix",
    "key": "a provider's prefix or suffix",
}
"""The forms of an id, strictest first, each with what it overlooks."""

_MARKS = r"[^\p{L}\p{N}]+"
_NUMBER = r"^\d{1,30}(\.\d{1,30})?(e\.?\d{1,2})?$"
_PATIENT = r"^(tcga\.?\w{2}\.?\w{4}|target\.\d\d\.\w{6}|gtex\.\w{4,5})(?:\.|\d\d|$)"
_BARCODE = r"^(tcga\.?\w{2}\.?\w{4}|target\.\d\d\.\w{6})\.?(\d\d)([a-z]?)(?:\..*|\d\d[a-z].*)?$"
_ALIQUOT = r"\.sm\.\w{5}$|\.s\d+\.l00\d(\.r[12](\.001)?)?$"
"""GTEx's suffix for an aliquot, and Illumina's for a lane."""
_NCI_LINE = (r"^nci\.?(h\.?\d)", "$1")
"""NCI-H2369 is H2369 in DepMap."""
_ACCESSION = r"\d{5}"
_FIRST_NUMBERS = 5
_SPARSEST = 10


def id_forms(ids: Iterable[str | None]) -> pl.DataFrame:
    """A row for each `id`, with the forms in DIFFERENCES and the `patient` that a barcode names."""
    return _forms(tuple(ids)).clone()


@lru_cache(maxsize=8)  # a cohort's files, and each of its checks, ask about the same ids
def _forms(ids: tuple[str | None, ...]) -> pl.DataFrame:
    table = pl.DataFrame({"id": ids}, {"id": pl.String})
    unusual = table["id"].filter(table["id"].str.contains(r"[^\x00-\x7f]")).unique()
    typed = pl.col("id").replace({text: as_typed(text).casefold() for text in unusual})
    table = table.with_columns(folded=typed.str.to_lowercase())
    dotted = pl.col("folded").str.replace_all(_MARKS, ".").str.strip_chars(".")
    table = table.with_columns(
        pl.col("folded").str.replace_all(r"\s+", ""),
        dotted=dotted.str.replace(r"^x\.?(\d)", "$1").replace("", None).fill_null(pl.col("folded")),
    )
    dotted = pl.col("dotted")
    # "1-10" is no number, although its dotted form looks like one.
    is_number = dotted.str.contains(_NUMBER) & ~pl.col("folded").str.contains(r"\d[-_/:]")
    written = table.filter(is_number, dotted.str.contains("[.e]"))["dotted"].unique()
    values = {text: f"{Decimal(text.replace('e.', 'e')).normalize():f}" for text in written}
    sites = "|".join(registry("identifiers")["ccle_sites"]).replace("_", r"\.")
    table = table.with_columns(
        value=pl.when(is_number).then(dotted.replace(values).str.replace(r"^0+(\d)", "$1")),
        patient=_joined(dotted.str.extract(_PATIENT)),
        whole=dotted.str.replace(rf"\.({sites})$|{_ALIQUOT}", "").str.replace(*_NCI_LINE),
    )

    def bare(text: pl.Expr) -> pl.Expr:
        is_barcode = pl.col("patient").is_not_null()  # whose zeros are no padding
        joined = pl.when(is_barcode).then(_joined(text)).otherwise(_unpadded(_joined(text)))
        return pl.coalesce("value", joined)

    return table.select(
        "id",
        "folded",
        "dotted",
        number=pl.coalesce("value", _unpadded(dotted)),
        bare=bare(dotted),
        vial=bare(pl.col("whole").str.replace(_BARCODE, "${1}${2}${3}")),
        key=bare(pl.col("whole").str.replace(_BARCODE, "${1}${2}")),
        patient="patient",
    )


def id_keys(ids: Iterable[str]) -> list[str]:
    """For each id, a key that is equal for its spellings: A549, a-549 and A549_LUNG share one."""
    return id_forms(ids)["key"].to_list()


def _joined(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(".", "", literal=True)


def _unpadded(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(r"(^|\D)0+(\d)", "${1}${2}")


def counted(ids: Iterable[str], *, after_any_word: bool = False) -> pl.Series:
    """For each id that belongs to a count from 1, the word before its number; otherwise null.

    1, 2, 3 give "", and S1, S2, S3 give "s". Such ids mean nothing outside their own table.
    """
    forms = id_forms(ids)
    parts = pl.col("number").str.extract_groups(r"^(?<word>\D*)(?<count>\d{1,9})(?:\D|$)")
    table = forms.select("id", parts.struct.unnest()).with_columns(
        _joined(pl.col("word")), pl.col("count").cast(pl.Int64)
    )
    word, count = pl.col("word"), pl.col("count")
    common = word.is_in(registry("identifiers")["counting_words"]) | (word.str.len_chars() < 2)
    if after_any_word:
        common |= ~pl.col("id").str.contains(_ACCESSION)
    # A count may have lost samples to quality control, and may be joined by a stray large number.
    from_one = (count.min() <= _FIRST_NUMBERS) & (count.median() <= _SPARSEST * count.n_unique())
    return table.select(pl.when(common & from_one.over("word")).then(word)).to_series()


def only_numbered(ids: pl.Series) -> pl.Series:
    """True for an id such as S1 or 4711, which may name another sample in another cohort."""
    return counted(ids).is_not_null() | ids.cast(pl.String).str.contains(r"^\d+$")


def respell(
    ids: Iterable[str | None], listed: Sequence[str], *, loosely: bool = True
) -> list[str | None]:
    """Each id as it is listed, or None. Beyond case and spacing, ids match only one to one."""
    ids, exact = list(ids), set(listed)
    spelling: dict[str | None, str] = {name: name for name in ids if name in exact}
    if others := [name for name in dict.fromkeys(ids) if name and name not in exact]:
        folded = {fold(name): name for name in listed}
        spelling |= {name: found for name in others if (found := folded.get(fold(name)))}
    if others and loosely:
        taken, present = set(spelling.values()), set(ids)
        free = [name for name in listed if name not in taken]
        others = [n for n in others if n not in spelling and not _repeats_another(n, present)]
        if free and others:
            spelling |= _one_to_one(id_forms(others), id_forms(free))
    return [spelling.get(name) for name in ids]


@dataclass(frozen=True)
class ListedIds:
    """A cohort's sample ids, to which its files' ids are joined."""

    names: Sequence[str]
    loosely: bool = True
    in_study: Mapping[str, str] = field(default_factory=dict)
    """The ids that the study knows by another name."""

    def match(self, ids: Iterable[str | None]) -> list[str | None]:
        """Each id as the study knows it, or None."""
        found = respell(ids, self.names, loosely=self.loosely)
        return [name and self.in_study.get(name, name) for name in found]

    def count(self, ids: Iterable[str | None]) -> int:
        return sum(map(bool, self.match(ids)))

    def respelled(self, ids: Sequence[str | None], matched: Sequence[str | None]) -> list[str]:
        """A sentence for the report, if ids were joined that differ beyond case and spacing."""
        as_listed = {new: old for old, new in self.in_study.items()}
        pairs = {a: as_listed.get(b, b) for a, b in zip(ids, matched, strict=True) if a and b}
        other = [(a, b) for a, b in pairs.items() if a != b and fold(a) != fold(b)]
        if not other:
            return []
        example = " for ".join(other[0])
        return [f"Ids in another spelling were matched ({len(other):,}, such as {example})."]


def _repeats_another(name: str, present: set[str | None]) -> bool:
    """R and pandas call a second column S1 "S1.1", which is not S11."""
    first, _, count = name.rpartition(".")
    return count.isdigit() and first in present


def _one_to_one(ours: pl.DataFrame, theirs: pl.DataFrame) -> dict[str | None, str]:
    # A patient's barcode stands for the patient's only tumour, whose type is 01 to 09.
    is_tumour = pl.col("key").str.strip_prefix(pl.col("patient")).str.contains(r"^(0[1-9])?$")
    ours, theirs = (
        side.with_columns(tumour=pl.when(is_tumour).then("patient")) for side in (ours, theirs)
    )
    found: dict[str | None, str] = {}
    for form in [*list(DIFFERENCES)[1:], "tumour"]:
        if not ours[form].is_in(theirs[form].implode()).any():
            continue
        one, other = (side.filter(pl.col(form).is_unique()) for side in (ours, theirs))
        pairs = one.join(other, on=form)
        if form == "tumour":
            pairs = pairs.filter(pl.any_horizontal(pl.col("key", "key_right") == pl.col(form)))
        new = {a: b for a, b in pairs.select("id", "id_right").rows() if not told_apart(a, b)}
        found |= new
        ours = ours.remove(pl.col("id").is_in(list(new)))
        theirs = theirs.remove(pl.col("id").is_in(list(new.values())))
    return found


def told_apart(a: str, b: str) -> bool:
    """Whether two ids of one key are written as different things.

    So are KM-H2 and KMH-2, CD4+ and CD4-, and TT_THYROID and TT_OESOPHAGUS.
    """
    (a_words, a_sign), (b_words, b_sign) = _words(a), _words(b)
    if a_sign and b_sign and a_sign != b_sign:
        return True
    if "".join(a_words) != "".join(b_words):
        sites = [_site(words) for words in (a_words, b_words)]
        return all(sites) and sites[0] != sites[1]
    a_breaks, b_breaks = (set(accumulate(map(len, words))) for words in (a_words, b_words))
    return not (a_breaks <= b_breaks or b_breaks <= a_breaks)


def _words(name: str) -> tuple[list[str], str | None]:
    text = as_typed(name).casefold()
    sign = re.search(r"[+-](?=\)|$)", text)
    return re.findall(r"[^\W_]+", text), sign[0] if sign else None


def _site(words: list[str]) -> str | None:
    name = "_".join(words)
    return next((s for s in registry("identifiers")["ccle_sites"] if name.endswith(f"_{s}")), None)
