"""Who is in each synthetic cohort: samples, their donors and their lineages."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple, Self

BOWEL, UPPER_GUT, OVARY = "Bowel", "Esophagus/Stomach", "Ovary/Fallopian Tube"
LINE_LINEAGES = (
    *("Lung", BOWEL, UPPER_GUT, "Pancreas", OVARY, "Breast", "Skin"),
    *("Lung", BOWEL, UPPER_GUT, "CNS/Brain", "Lymphoid", "Kidney"),
)
ORGANOID_LINEAGES = (UPPER_GUT, "Pancreas", BOWEL, UPPER_GUT, "Pancreas", BOWEL, "Breast", OVARY)
TUMOUR_TYPES = {
    "Colorectal": BOWEL,
    "Oesophageal": UPPER_GUT,
    "Ovarian": OVARY,
    "Pancreatic": "Pancreas",
    "Gastric": UPPER_GUT,
}


@dataclass(frozen=True)
class Size:
    genes: int
    screened_genes: int
    lines: int
    """Cell lines with every block and a CRISPR screen."""
    partial_lines: int
    broad: int
    broad_known_donors: int
    sanger: Mapping[str, tuple[int, int]]
    """Organoids and donors of each tumour type, once those linked to Broad are gone."""
    sanger_linked: int
    tumours: tuple[int, int]
    """Samples and cases."""
    normals: int


SMALL = Size(
    genes=800,
    screened_genes=100,
    lines=240,
    partial_lines=40,
    broad=56,
    broad_known_donors=16,
    sanger={
        "Colorectal": (36, 34),
        "Oesophageal": (22, 22),
        "Ovarian": (8, 7),
        "Pancreatic": (3, 3),
        "Gastric": (3, 3),
    },
    sanger_linked=5,
    tumours=(39, 34),
    normals=11,
)
FULL = Size(
    genes=19_215,
    screened_genes=16_562,
    lines=852,
    partial_lines=160,
    broad=94,
    broad_known_donors=16,
    sanger={
        "Colorectal": (81, 79),
        "Oesophageal": (49, 49),
        "Ovarian": (11, 9),
        "Pancreatic": (4, 4),
        "Gastric": (3, 3),
    },
    sanger_linked=13,
    tumours=(44, 38),
    normals=11,
)


class Sample(NamedTuple):
    id: str
    donor: str
    """The true donor. Two providers may know one donor by different ids, or not at all."""
    lineage: str
    kind: str = ""
    """The provider's own word: a screen type, a tumour type or a tissue type."""


@dataclass(frozen=True)
class People:
    size: Size
    lines: list[Sample]
    broad: list[Sample]
    """Organoids screened in 3D. The last one fails quality control."""
    sanger: list[Sample]
    linked: list[Sample]
    """The Sanger organoids that Broad holds too."""
    gdc: list[Sample]

    @classmethod
    def of(cls, size: Size) -> Self:
        lines = _lines(size.lines + size.partial_lines)
        broad = _broad(size.broad + 1, lines)
        sanger = _sanger(size)
        shared = [s for s in broad[size.broad_known_donors :] if s.lineage == BOWEL]
        linked = [
            Sample(f"HCM-SANG-99{number:02}-C18", twin.donor, BOWEL, "Colorectal")
            for number, twin in enumerate(shared[: size.sanger_linked])
        ]
        sibling = linked[0]._replace(id=f"{linked[0].id}-B")
        return cls(size, lines, broad, [*sanger, *linked, sibling], linked, _gdc(size))


def _lines(count: int) -> list[Sample]:
    lines: list[Sample] = []
    for number, lineage in enumerate(islice(cycle(LINE_LINEAGES), count), 1):
        line = Sample(f"ACH-90{number:04}", f"PT-sy{number:04}", lineage, "2DS")
        lines.append(lines[-1]._replace(id=line.id) if number % 29 == 0 else line)
    return lines


def _broad(count: int, lines: list[Sample]) -> list[Sample]:
    models = [
        Sample(f"ACH-91{number:04}", f"PT-or{number:04}", lineage, "3DO")
        for number, lineage in enumerate(islice(cycle(ORGANOID_LINEAGES), count), 1)
    ]
    models[3] = models[0]._replace(id=models[3].id)  # two organoids of one donor
    line = next(line for line in lines if line.lineage == models[1].lineage)
    models[1] = models[1]._replace(donor=line.donor)  # a donor of a cell line too
    return models


def _sanger(size: Size) -> list[Sample]:
    organoids: list[Sample] = []
    for kind, (count, donors) in size.sanger.items():
        first = len(organoids)
        organoids += [
            Sample(
                f"HCM-SANG-9{first + number:03}-C00",
                f"sanger-{first + number % donors}",
                TUMOUR_TYPES[kind],
                kind,
            )
            for number in range(count)
        ]
    return organoids


def _gdc(size: Size) -> list[Sample]:
    count, cases = size.tumours
    donors = [(901 + number % cases, "Tumor") for number in range(count)]
    donors += [(901 + cases + number, "Normal") for number in range(size.normals)]
    return [
        Sample(f"S9{number:03}", str(case), "Pancreas", kind)
        for number, (case, kind) in enumerate(donors, 1)
    ]
