"""Synthetic cohorts in the four providers' layouts, with a protocol for each of two studies."""

import re
from collections.abc import Callable
from pathlib import Path

from auditkit import sdk

PROTOCOLS = ("transfer.toml", "fusion.toml")
NOTICE = (
    "Everything in this folder is synthetic. `auditkit demo` drew it from a seeded simulation.\n"
    "Only the file layouts and some gene and drug names are real. No model, donor or\n"
    "measurement is. A study that reads this folder is labelled synthetic.\n"
)


def write(folder: Path, full_size: bool = False) -> list[Path]:
    """Write the inputs under `folder/data`, and return the protocols that read them."""
    from . import broad, depmap, gdc, sanger
    from .people import FULL, SMALL, People
    from .world import World

    size = FULL if full_size else SMALL
    world, people = World(size), People.of(size)
    writers = {"depmap": depmap, "broad": broad, "sanger": sanger, "gdc": gdc}
    for name in writers:
        place = folder / "data" / name
        if any(place.glob("*")) and not (place / "SYNTHETIC.txt").exists():
            raise sdk.InputError(
                f"{place} holds files that the demo did not write. Choose an empty folder."
            )
    for name in PROTOCOLS:
        if (folder / name).exists() and not (folder / "data/depmap/SYNTHETIC.txt").exists():
            raise sdk.InputError(f"{folder / name} exists already. Choose an empty folder.")

    for name, writer in writers.items():
        place = folder / "data" / name
        place.mkdir(parents=True, exist_ok=True)
        (place / "SYNTHETIC.txt").write_text(NOTICE, encoding="utf-8")
        writer.write(place, world, people)
    for name in PROTOCOLS:
        if not (folder / name).exists():  # keep the user's edits
            (folder / name).write_text(_protocol(name), encoding="utf-8")
    return [folder / name for name in PROTOCOLS]


def _protocol(name: str) -> str:
    """The design that `auditkit new study` offers, under a title that says what the data are."""
    design = (sdk.TEMPLATES / "study" / name).read_text(encoding="utf-8")
    titled = re.sub(
        r'(?m)^(title = ")(.)', lambda m: f"{m[1]}Synthetic demo: {m[2].lower()}", design
    )
    return (
        f"# All inputs are synthetic. `auditkit new study --design` starts a real study.\n{titled}"
    )


@sdk.hookimpl
def register_demos(register: Callable[[str, Callable[[Path, bool], list[Path]]], None]) -> None:
    register("papers", write)
