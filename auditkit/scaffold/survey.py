"""Looks through a folder for cohorts: providers' downloads first, then plain tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from auditkit.catalog import Catalog, Offer
from auditkit.data.cohort import CohortReader
from auditkit.data.folder import Folder
from auditkit.errors import InputError, PluginError, listing
from auditkit.ledger.verifier import LEDGER
from auditkit.scaffold.guess import ANY_MEASURE, Guess
from auditkit.scaffold.plain_tables import guess_tables
from auditkit.scaffold.schema import usable
from auditkit.scaffold.table_files import SALMON_FILES, tables_in

MAX_DEPTH, MAX_FOLDERS = 3, 200


def survey(
    root: Path, catalog: Catalog, measures: Sequence[str], notes: list[str]
) -> tuple[str, list[Guess]]:
    """The outcome measure that most cohorts under `root` have, and a guess at each cohort."""
    sources = [
        offer
        for offer in usable(catalog)
        if offer.kind == "source"
        and not any(field.is_required() for field in offer.value.model_fields.values())
    ]
    found: list[dict[str, Guess]] = []
    folders, plain, passed_over = [root], [], list[str]()
    for count, folder in enumerate(folders, 1):
        if count > MAX_FOLDERS:
            raise InputError(f"{root} has over {MAX_FOLDERS} folders. Name one nearer the data.")
        if by_measure := _provided(folder, sources, measures, notes):
            found.append(by_measure)
            if any(guess.claims_folders for guess in by_measure.values()):
                continue
        else:
            plain += (tables := tables_in(folder))
            found += [{ANY_MEASURE: guess} for guess in guess_tables(folder, tables, passed_over)]
        if len(folder.relative_to(root).parts) < MAX_DEPTH:
            folders += sorted(filter(_may_hold_data, folder.iterdir()))
    if not any(guess.has_outcomes for one in found for guess in one.values()):
        # One cohort's tables may lie in several folders, such as clinical/ and omics/.
        spread = any(path.parent != root for path in plain)
        together = guess_tables(root, plain, unread := list[str]()) if spread else []
        if any(guess.has_outcomes for guess in together):
            found = [one for one in found if one[ANY_MEASURE].keys["source"] != "table"]
            found, passed_over = found + [{ANY_MEASURE: guess} for guess in together], unread
    notes += passed_over
    votes = Counter(m for m in measures for one in found if m in one and m != ANY_MEASURE)
    measure = max(votes, key=votes.__getitem__, default=measures[0])
    if others := [other for other in votes if other != measure]:
        notes.append(f"There are also outcomes for {listing(others)}; choose with --measure.")
    return measure, [one.get(measure, one[ANY_MEASURE]) for one in found]


def _may_hold_data(folder: Path) -> bool:
    hidden = folder.name.startswith((".", "__"))
    other_use = (LEDGER, "pyvenv.cfg", "pyproject.toml", *SALMON_FILES)
    return folder.is_dir() and not hidden and not any((folder / n).exists() for n in other_use)


def _provided(
    folder: Path, sources: list[Offer], measures: Sequence[str], notes: list[str]
) -> dict[str, Guess]:
    """A guess for each outcome measure, from the source that finds most blocks in `folder`."""
    readings = [(o, guess) for o in sources if (guess := _reading(folder, o, measures[0], notes))]
    if not readings:
        return {}
    offer, guess = max(readings, key=lambda reading: len(reading[1].blocks))
    if others := [other.name for other, _ in readings if other is not offer]:
        notes.append(f"{folder}: the source {listing(others)} could read it too.")
    by_measure, seen = {ANY_MEASURE: guess}, set()
    for measure in measures:
        ways = [
            (options, file)
            for options in _variants(offer)
            if (file := _outcome_file(folder, offer, options, measure))
        ]
        if not ways or ways[0][1] in seen:
            continue
        (options, file), *rest = ways
        seen.add(file)
        said = [*guess.said, f"Its outcomes are in {file}."]
        if options and (choices := [f'{k} = "{v}"' for o, _ in rest for k, v in o.items()]):
            said.append(f"Other outcomes: {listing(choices)}.")
        keys = guess.keys | options
        by_measure[measure] = replace(guess, keys=keys, has_outcomes=True, said=said)
    return by_measure


def _reading(folder: Path, offer: Offer, measure: str, notes: list[str]) -> Guess | None:
    blocks: list[str] = []
    try:
        cohort = CohortReader(
            folder.name, offer.value(), base=folder, measure=measure, plugin=offer.name
        )
        if not (blocks := cohort.block_names):
            return None
        samples = cohort.samples["excluded"].null_count()
    except InputError as error:
        if blocks:
            notes.append(f"{folder} looks like a folder for the source {offer.name}, but: {error}")
        return None
    except PluginError as error:
        notes.append(f"The source {offer.name} failed on {folder}. {error}")
        return None
    except Exception as error:
        notes.append(f"The source {offer.name} failed on {folder}: {type(error).__name__}.")
        return None
    files = Folder(folder, measure)
    matrices = offer.value().describe_features(files).values()
    each = (
        one for parts in matrices for one in (parts if isinstance(parts, Sequence) else [parts])
    )
    nested = any("/" in found.name for matrix in each for found in files.present(matrix))
    lineages = cohort.samples["stratum"].n_unique() > 1
    said = [f"The source {offer.name} recognises it: {samples:,} samples, {listing(blocks, 10)}."]
    name, keys = folder.resolve().name, {"source": offer.name}
    return Guess(name, folder, keys, blocks, samples, lineages, False, said, nested)


def _variants(offer: Offer) -> Iterator[dict[str, Any]]:
    """Options to try with a source: none, then each choice of an unset option, like a dataset."""
    yield {}
    for name, field in offer.value.model_fields.items():
        for choices in get_args(field.annotation) if field.default is None else ():
            if get_origin(choices) is Literal:
                yield from ({name: choice} for choice in get_args(choices))


def _outcome_file(folder: Path, offer: Offer, options: dict[str, Any], measure: str) -> str | None:
    files = Folder(folder, measure)
    # Most combinations are not meant to work, and `check` reports on the one that is written.
    with suppress(Exception):
        return files.present(offer.value(**options).describe_outcomes(files))[0].name
    return None
