"""Writes a first protocol, from a design or from a look at a folder."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from auditkit.catalog import Catalog
from auditkit.errors import InputError, listing, suggest
from auditkit.report.plain_text import render_text
from auditkit.resources import TEMPLATES
from auditkit.scaffold.guess import ANY_MEASURE, RESERVED, TRAINING, Guess, says
from auditkit.scaffold.platforms import add_platform_keys
from auditkit.scaffold.schema import schema_text
from auditkit.scaffold.survey import survey

SCHEMA_FILE = "protocol.schema.json"
_FEWEST_FOR_A_HOLDOUT = 100
_FEWEST_FOR_A_HYPOTHESIS = 20


@dataclass(frozen=True)
class Drafted:
    """A protocol's text, and what its author should know of it."""

    text: str
    said: list[str]


def designs() -> dict[str, str]:
    paths = sorted((TEMPLATES / "study").glob("*.toml"))
    return {path.stem: path.read_text(encoding="utf-8") for path in paths}


def new_study(
    protocol: Path,
    *,
    design: str | None = None,
    data: Path | None = None,
    measure: str | None = None,
) -> list[str]:
    """Write `protocol` with its schema beside it, and return what was guessed."""
    if design and (data or measure):
        raise InputError("Give --design, or --from and --measure; a design names its own data.")
    if os.path.lexists(protocol):
        raise InputError(f"{protocol} exists already. Name a new file for the protocol.")
    catalog = Catalog()
    if design:
        drafted = _from_design(design)
    else:
        drafted = _from_folder(data or protocol.parent, protocol.parent, catalog, measure)
    protocol.parent.mkdir(parents=True, exist_ok=True)
    with protocol.open("x", encoding="utf-8") as file:
        file.write(f"#:schema ./{SCHEMA_FILE}\n{drafted.text}")
    schema = protocol.with_name(SCHEMA_FILE)
    if os.path.lexists(schema):
        return [*drafted.said, f"Kept {schema} as it is; `auditkit schema` prints today's."]
    schema.write_text(schema_text(catalog), encoding="utf-8")
    return drafted.said


def _from_design(name: str) -> Drafted:
    if (text := designs().get(name)) is None:
        raise InputError(f'No design is named "{name}". {suggest(name, designs())}')
    cohorts = tomllib.loads(text)["cohorts"].values()
    folders = listing(dict.fromkeys(cohort["path"] for cohort in cohorts))
    return Drafted(text, [f"Put the downloads in {folders}, or change each cohort's path."])


def _from_folder(data: Path, base: Path, catalog: Catalog, measure: str | None) -> Drafted:
    if not data.is_dir():
        raise InputError(f"{data} is not a folder. Name the folder of your files with --from.")
    outcomes = [tomllib.loads(text)["outcome"] for text in designs().values()]
    # The draft has a model for each target, so the measure of such a design wins a tie.
    usual = [one["measure"] for one in sorted(outcomes, key=lambda one: "task" in one)]
    notes: list[str] = []
    measures = [measure] if measure else [ANY_MEASURE, *usual]
    measure, guesses = survey(data, catalog, measures, notes)
    guesses.sort(key=_claim_to_develop)
    if not guesses or not guesses[0].has_outcomes:
        seen = [f"{guess.folder}: {line}" for guess in guesses for line in guess.said]
        advice = (
            f"No cohort with features and outcomes was found in {data}. A cohort is a folder of "
            "one provider's downloads, or of tables such as samples.csv, expression.csv and "
            f"outcomes.csv that share sample ids. Or start from --design {' or '.join(designs())}."
        )
        raise InputError("\n".join([advice, *seen, *notes]))
    first, cohorts = guesses[0], _cohorts(guesses, base)
    shared = [name for name in first.blocks if all(name in guess.blocks for guess in guesses)]
    if not shared:
        notes.append("The cohorts share no block by name. Rename their blocks alike, or drop one.")
    elif lacking := [name for name in first.blocks if name not in shared]:
        notes.append(f"No candidate uses {listing(lacking)}, which some cohorts lack.")
    blocks = sorted(shared or first.blocks, key=lambda name: name != "expression")
    candidates = {blocks[0]: blocks[:1]} | ({"all_blocks": blocks} if len(blocks) > 1 else {})
    if len(guesses) > 1:
        notes.append(
            "Check the roles, guessed from names and sizes: a run reads development outcomes."
        )
    shares = add_platform_keys(cohorts, blocks, base, catalog, notes)
    hypothesis, size = _hypothesis(cohorts, blocks[0])
    text = render_text(
        "study/surveyed.toml",
        title=f"A study of {data.resolve().name}"[:300],
        measure=measure,
        cohorts=cohorts,
        holdout=first.samples >= _FEWEST_FOR_A_HOLDOUT,
        candidates=candidates,
        lineages=first.has_lineages and not first.endpoints,
        hypothesis=hypothesis,
        can_test=size >= _FEWEST_FOR_A_HYPOTHESIS,
        notes=notes,
        shares=shares,
        learned=first.endpoints,
        scored={} if first.endpoints else {n: k for g in guesses for n, k in g.endpoints.items()},
    )
    said = [
        line
        for name, (keys, guess) in cohorts.items()
        for line in (f"{name} ({keys['role']}), in {guess.folder}", *(f"  {s}" for s in guess.said))
    ]
    return Drafted(text, [*said, *notes])


def _hypothesis(
    cohorts: dict[str, tuple[dict[str, Any], Guess]], simplest: str
) -> tuple[dict[str, Any], int]:
    """That the model beats a constant in the best test there is, and the samples of that test."""
    (_, (_, first)), *others = cohorts.items()
    where = "holdout" if first.samples >= _FEWEST_FOR_A_HOLDOUT else "development"
    tests = [
        (name, guess)
        for name, (keys, guess) in others
        if keys["role"] == "validation" and guess.samples >= _FEWEST_FOR_A_HYPOTHESIS
    ]
    name, guess = tests[0] if tests else (where, first)
    keys: dict[str, Any] = {"cohort": name, "versus": "mean"}
    learned = [endpoint for endpoint in first.endpoints if endpoint in guess.endpoints]
    if endpoints := learned or list(guess.endpoints):
        keys |= {"target": endpoints[0], "versus": 0.5}
        if name == "development":  # there, a hypothesis on one target must name its model
            keys["model"] = simplest
    return keys, guess.samples


def _claim_to_develop(guess: Guess) -> tuple[bool, bool, bool, bool, int]:
    """A sort key that puts first the cohort best suited to development."""
    named = says(guess.name, RESERVED), not says(guess.name, TRAINING)
    return not guess.has_outcomes, *named, bool(guess.endpoints), -guess.samples


def _cohorts(guesses: list[Guess], base: Path) -> dict[str, tuple[dict[str, Any], Guess]]:
    cohorts: dict[str, tuple[dict[str, Any], Guess]] = {}
    for guess in guesses:
        stem = "".join(filter(str.isprintable, guess.name))[:50] or "cohort"
        taken = {"development", "holdout", *map(str.casefold, cohorts)}
        names = [stem, f"{stem}_cohort", *(f"{stem}_{n + 2}" for n in range(len(guesses)))]
        external = "validation" if guess.has_outcomes else "projection"
        keys = {
            "role": external if cohorts else "development",
            "source": guess.keys["source"],
            "path": _path_from(base, guess.folder),
        }
        cohorts[next(n for n in names if n.casefold() not in taken)] = keys | guess.keys, guess
    return cohorts


def _path_from(base: Path, folder: Path) -> str:
    """The folder relative to `base`; in full where it lies on another of Windows' drives."""
    try:
        return Path(os.path.relpath(folder.resolve(), base.resolve())).as_posix()
    except ValueError:
        return folder.resolve().as_posix()
