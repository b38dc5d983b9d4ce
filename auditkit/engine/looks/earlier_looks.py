"""Whether a cohort's outcomes had been read before their unlock, by this study or by another."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import lt
from typing import Literal

import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.members import included
from auditkit.contracts.findings import Guardrail
from auditkit.data.ids import compound_key
from auditkit.data.sample_ids import counted, id_keys, only_numbered
from auditkit.engine.exposure import ExposureLog, Look, Reading, Shared
from auditkit.engine.looks.tries import place_among_tries
from auditkit.record.files import OUTCOMES
from auditkit.record.study import Entry, Record

_STRAY_IDS = 0.05
SAME_PATIENTS = "samples look like development patients under other ids"
"""The reason for which a result forfeits its label, if `resemblance_alerts` finds any."""


@dataclass(frozen=True)
class Exposure:
    verdict: Literal["none", "replay", "seen"]
    reason: str = ""
    ledger_id: str = ""
    """The study that had read them first."""
    tried_others: Sequence[str] = ()
    """The studies that had read other outcomes of the same samples."""
    earlier: Sequence[tuple[Look, Shared]] = ()
    """The looks at the same samples that cost no label."""
    tries: int = 1
    comparisons: int = 1
    """Of a repeat that has fewer: how many the first unlock was one of."""
    added_references: Collection[str] = ()
    """Of a repeat: those of `Look.references` that the first unlock lacked."""


def heads_at_readings(record: Record) -> set[str]:
    """The ledger's head at each of its readings of outcomes, and now."""
    events = ("develop", "open", "evaluate")  # the last reads a projection's conditions
    readings = (entry for entry in record.entries if entry["event"] in events)
    return {record.checkpoint.hash, *(entry["prev"] for entry in readings)}


def exposure_in_log(
    log: ExposureLog, reading: Reading, now: Look, heads: Collection[str] = ()
) -> Exposure:
    """The first look decides: a replay of a study that had looked is no better than that study.
    `heads` are this study's `heads_at_readings`."""
    others: dict[str, None] = {}
    looks, earlier = log.looks(), []
    mine = [look for look in looks if look.is_of(now.ledger_id, heads)]
    for look, shared in log.looks_at(reading, looks):
        own, same_id = look.is_of(now.ledger_id, heads), look.ledger_id == now.ledger_id
        if shared.in_doubt:
            earlier.append((look, shared))
            continue
        if not shared.targets and not own and _led_to_revision(look, mine):
            reason = (
                f"on {look.day} study {look.ledger_id[:12]} unlocked other outcomes of these "
                "samples, and its models or targets were changed afterwards"
            )
            return Exposure("seen", reason, look.ledger_id)
        # Outcomes that only correlate with earlier ones can be tested as those were.
        unchanged = bool(now.design) and look.locked and look.design == now.design
        unchanged &= not shared.features_edited
        if not shared.targets or (unchanged and not shared.copied and not shared.targets_left_out):
            if not own and (look.locked or look.bears_on(now, reading, shared)):
                others[look.ledger_id[:12]] = None
            earlier.append((look, shared))
            continue
        who = "this study" if own else f"study {look.ledger_id[:12]}"
        if same_id and not own:
            who = "a copy or an interrupted run of this study"
        if look.fingerprint == now.fingerprint and set(look.references) <= set(now.references):
            fewer = now.comparisons < look.comparisons and not own
            if fewer and now.comparisons == 1:
                reason = (
                    f"on {look.day} {who} unlocked them as one of {look.comparisons} comparisons, "
                    "and the cohorts have since been reordered or left out in their favour"
                )
                return Exposure("seen", reason, look.ledger_id)
            if not own and any(map(lt, now.tests, look.tests)):
                reason = (
                    f"on {look.day} {who} tested this hypothesis as one of {max(look.tests)}, "
                    "and the others have since been left out"
                )
                return Exposure("seen", reason, look.ledger_id)
            reason = f"{who} sealed the same plan and predictions ({look.day})"
            first = Exposure("none") if same_id else Exposure("replay", reason)
            others.pop(look.ledger_id[:12], None)  # a repeat shows that study's other cohorts too
            return replace(
                first,
                ledger_id="" if own else look.ledger_id,
                tried_others=list(others),
                earlier=earlier,
                tries=look.tries,
                comparisons=look.comparisons if fewer else 1,
                added_references=set(now.references).difference(look.references),
            )
        how = "unlocked" if look.locked else "developed models on"
        what = "these outcomes" if shared.copied else "outcomes that correlate with these"
        if shared.swapped:
            how, what = "compared the features with", "these outcomes, in each other's places"
        elif look.conditions:
            how = "compared a projection's predictions by"
        reason = (
            f"on {look.day} {who} {how} {what} ({shared.samples:,} of "
            f"{len(reading.samples):,} samples, {shared.targets:,} of {len(reading.targets):,} "
            "targets)"
        )
        return Exposure("seen", reason, look.ledger_id)
    # This study's own results are in its report, whoever else has run them.
    shown = {(look.fingerprint, look.note) for look in mine}
    elsewhere = (look for look in looks if (look.fingerprint, look.note) not in shown)
    same_samples = [look for look, shared in earlier if not shared.in_doubt]
    tries = place_among_tries(replace(now, files=reading.files), elsewhere, same_samples)
    return Exposure("none", tried_others=list(others), earlier=earlier, tries=tries)


def _led_to_revision(unlock: Look, mine: Sequence[Look]) -> bool:
    """Whether this study is a later version of the one that made the `unlock`."""
    later = (one for one in mine if one.time_ns > unlock.time_ns)
    return unlock.locked and any(unlock.ledger_id in one.revises for one in later)


def exposure_in_ledger(
    record: Record, cohort: str, rows: pl.DataFrame, targets: Sequence[str]
) -> Exposure | None:
    """Within one study, the same samples and targets are enough, whatever their values now are.

    Cohorts that are in force were compared before the seal, so only superseded entries are read.
    """
    seal = record.stage(f"seal:{cohort}")
    if cohort != "holdout" and seal and seal["overlap"]:  # it is exploratory, and says why
        return None
    wanted = set(map(compound_key, targets))
    for entry in superseded_readings(record):
        table = pl.scan_parquet(record.outcomes_file(entry, OUTCOMES), glob=False)
        table = table.select(pl.col("origin", "sample", "target").cast(pl.String))
        shared = _also_in(record, rows, table.select("origin", "sample").unique().collect())
        if shared.is_empty():
            continue
        read = table.join(shared.lazy(), on=["origin", "sample"]).select("target").unique()
        if count := len(wanted.intersection(map(compound_key, read.collect()["target"]))):
            where = entry.get("cohort", "development")
            return Exposure(
                "seen",
                f"entry {entry['seq']} of this study read them as {where} "
                f"({shared['sample'].n_unique():,} of {len(rows):,} samples, {count:,} of "
                f"{len(wanted):,} targets)",
            )
    return None


def superseded_readings(record: Record) -> Iterator[Entry]:
    """The entries that read outcomes, and that an amendment has since replaced or dropped."""
    in_force = {entry["seq"] for entry in record.current}
    for entry in record.entries:
        reads = entry["event"] in ("develop", "open") and entry["seq"] not in in_force
        if reads and record.holds(entry, OUTCOMES):
            yield entry


def _also_in(record: Record, rows: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """The samples of `earlier` that `rows` holds too.

    Ids such as 1, 2, 3 name other samples in another cohort, unless that one may have been renamed.
    """
    ours, theirs = (
        frame.select(
            "origin",
            "sample",
            key=pl.Series(id_keys(frame["sample"]), dtype=pl.String),
            local=only_numbered(frame["sample"]),
        )
        for frame in (rows, earlier)
    )
    elsewhere = pl.col("origin").is_in(list(record.protocol.cohorts))
    elsewhere &= pl.col("origin") != pl.col("origin_right")
    same = theirs.join(ours, on="key").remove(elsewhere & (pl.col("local") | pl.col("local_right")))
    return same.select("origin", "sample").unique()


def _development_files(record: Record) -> list[str]:
    """The digests of the files of development outcomes or, without any, of a signature's."""
    if not (cohorts := record.protocol.cohorts_of("development")):
        return sorted({f["sha256"] for f in record.inputs if f["cohort"] == "development"})
    return sorted({f["sha256"] for f in record.inputs if f["outcomes"] and f["cohort"] in cohorts})


def training_files(looks: Sequence[Look], record: Record) -> set[str]:
    """The `_development_files`, and those that held the same outcomes in earlier studies."""
    own = (one for one in looks if not one.locked and one.ledger_id == record.checkpoint.ledger_id)
    return {*_development_files(record), *(file for one in own for file in one.trained_on)}


def cohorts_left_out(
    log: ExposureLog,
    assembly: Assembly,
    record: Record,
    repeats: str = "",
    questions: Collection[str] = (),
) -> list[Guardrail]:
    """Tells of cohorts that related studies unlocked, and that this one does not score.

    A study is related if this one `repeats` its reading, or if it was developed on the same
    outcomes, unlocked the same files, or asked one of the `questions`.
    """
    looks = log.looks()
    trained_on = training_files(looks, record)
    scored = {n for n in record.plan["cohorts"] if f"open:{n}" in record.plan["stages"]}
    held = {f["sha256"] for f in record.inputs if f["cohort"] in scored}
    heads = heads_at_readings(record)
    others = [
        look
        for look in looks
        if look.locked
        and look.cohort not in ("", "holdout")
        and not look.is_of(record.checkpoint.ledger_id, heads)
        and (
            look.ledger_id == repeats
            or trained_on & set(look.trained_on)
            or held & set(look.files)
            or set(questions) & set(look.questions)
        )
    ]
    # `where` can cut another cohort from a file that this study holds, whose ids then all count.
    recut = [look for look in others if held & set(look.files)]
    others = [look for look in others if look not in recut]
    recut_files = {one for look in recut for one in look.files}
    used = [
        sample
        for name, member in assembly.members.items()
        if name in scored and recut_files.intersection(member.outcome_digests)
        for sample in included(member.listed)["sample"]
    ]
    if not scored.isdisjoint(assembly.absent):  # whose samples cannot be compared
        recut = []
    samples = [
        sample
        for name, member in assembly.members.items()
        if name in scored
        for sample in _telling(member.cohort.samples["sample"])
    ]
    if not (others := [*log.of_other_samples(others, samples), *log.of_other_samples(recut, used)]):
        return []
    studies = list(dict.fromkeys(look.ledger_id[:12] for look in others))
    names = list(dict.fromkeys(look.cohort for look in others))
    rule = "part-of-earlier-study" if repeats[:12] in studies else "cohorts-tried-before"
    return [Guardrail.from_rule(rule, studies=studies, names=names)]


def regroups_cohorts(log: ExposureLog, record: Record, repeats: str) -> bool:
    """Whether this study scores more or fewer cohorts than the one whose reading it `repeats`."""
    then = {look.cohort for look in log.looks() if look.locked and look.ledger_id == repeats}
    return len(then) != sum(stage.startswith("open:") for stage in record.plan["stages"])


def _telling(ids: pl.Series) -> pl.Series:
    """The ids that mean something outside their own table. Many hashes look like counts."""
    own = counted(ids).is_null()
    return ids if own.sum() > _STRAY_IDS * len(ids) else ids.filter(own)
