"""What a study's own record shows of its samples, its unit of time and what it lacks."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.outcomes import Binary, Survival
from auditkit.record.study import Record
from auditkit.resources import registry


def _named_in(text: str, nouns: Iterable[str]) -> str:
    """The one noun whose plural stands in a name such as "colorectal-organoids"."""
    spaced = " ".join(re.findall(r"[a-z]+", text.casefold()))
    found = [noun for noun in nouns if re.search(rf"\b{noun}s\b", spaced)]
    return found[0] if len(found) == 1 else ""


def sample_noun(record: Record, cohort: str, samples: pl.DataFrame) -> str:
    """What the cohort's `samples` are, by the firmest sign that there is; "" if there is none."""
    known, provider = registry("nouns"), record.cohorts[cohort]["provider"]
    by_id = (
        noun for ids, noun in known["ids"].items() if samples["sample"].str.contains(ids).all()
    )
    # A row for each patient, with what happened to them.
    by_patient = (
        record.cohorts[cohort].get("endpoints")
        and not record.cohorts[cohort]["groups_unknown"]
        and samples["group"].is_in(samples["sample"].implode()).all()
    )
    return (
        provider.get("sample")
        or known["providers"].get(provider["name"])
        or _named_in(cohort, known["samples"])
        or next(by_id, "")
        or _named_in(_own_path(record, cohort), known["samples"])
        or ("patient" if by_patient else "")
    )


def _own_path(record: Record, cohort: str) -> str:
    """The name of the cohort's table of samples, with its folder unless others' tables share it."""
    paths = {
        name: PurePosixPath(str(getattr(keys, "samples", "")).replace("\\", "/"))
        for name, keys in record.protocol.cohorts.items()
    }
    own = paths[cohort]
    shared = any(path != own and path.parent == own.parent for path in paths.values())
    return own.name if shared else f"{own.parent.name}/{own.name}"


def cohort_names(record: Record, cohort: str, noun: str) -> tuple[str, str]:
    """A cohort's name in a sentence, and as a label. `noun` tells it from other kinds of cohort.

    A name such as GDSC2 stands alone. A plain word does not: "in validation" would mislead.
    """
    if not cohort.islower():
        return cohort, cohort
    provider = record.cohorts[cohort]["provider"]["name"].split()
    label = next((word for word in provider if word.casefold() == cohort), words.spaced(cohort))
    if re.fullmatch(r"[b-df-hj-np-tv-xz]{3,}\d*", label):  # without a vowel, it is initials
        label = label.upper()
    stem = label.removesuffix(" cohort")
    if own := _named_in(cohort, registry("nouns")["samples"]):
        stem = stem.replace(f"{own}s", own)
    elif noun in registry("nouns")["samples"] and noun not in stem:
        stem = f"{stem} {noun}"
    return f"the {stem} cohort", label


def column_name(column: str) -> str:
    """A covariate's name in words, as far as its spelling alone shows them."""
    initials = registry("nouns")["initials"]
    parts = re.split(r"(?<=[^\W\d])_|_(?=[^\W\d])", column)
    return " ".join(part.upper() if part in initials else part for part in parts)


def data_set_name(record: Record) -> str:
    """A name such as "breast patients" that every cohort's folder has, if the title lacks it."""
    known = registry("nouns")["samples"]
    folders = {_own_path(record, name).rpartition("/")[0] for name in record.protocol.cohorts}
    if len(folders) > 1 or not (noun := _named_in(folder := folders.pop(), known)):
        return ""
    name = re.sub(r"[-_]", " ", folder)
    said = f"{record.protocol.title} {noun}s".casefold()
    return "" if all(word in said for word in name.casefold().split()) else name


def time_unit(record: Record) -> str:
    """The unit that the columns of survival times all name, as "rfs_years" does."""
    columns = (one.time for one in record.protocol.endpoints.values() if one.type == Survival.name)
    units = {_named_in(str(column), registry("nouns")["times"]) for column in columns}
    return units.pop() if len(units) == 1 else ""


def _scored_models(record: Record) -> int:
    return record.overall_metrics()["model"].n_unique() if "metrics" in record.table_names else 0


def lacks(record: Record, samples: pl.DataFrame) -> frozenset[str]:
    """What the study does not have, so that no sentence describes it. See docs/hooks.md."""
    keys, targets = record.protocol, len(record.targets)
    has = {
        "survival": any(one.type == Survival.name for one in keys.endpoints.values()),
        "binary": any(one.type == Binary.name for one in keys.endpoints.values()),
        "risks": keys.learned,
        "differences": keys.candidates or _scored_models(record) > 1,
        "continuous": len(keys.learned) < targets,
        "scored": keys.scored,
        "targets": targets > 1,
        "outcomes": targets + len(keys.scored) > 1,
        "means": targets > 1 and not keys.pooled,
        "lineages": samples["stratum"].replace("", None).drop_nulls().n_unique() > 1,
        "references": keys.candidates,
        "rivals": keys.candidates and len(keys.references) > 1,
        "lineage_references": any("stratum" in one.blocks for one in keys.references.values()),
    }
    return frozenset(name for name, present in has.items() if not present)
