"""Whether a cross-validation was shaped by earlier ones on the same outcomes.

One rule decides: whatever is chosen after a result was seen is exploratory. So a run keeps its
label only if it repeats an earlier one, or holds all that the earlier ones held and adds to it.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.layer import Layer
from auditkit.engine.context import Context
from auditkit.engine.exposure import ExposureLog, Look, Reading, Shared
from auditkit.engine.exposure.describing import reading_of
from auditkit.engine.looks.carried import CARRIED_OVER, carrying_model, leaders_of
from auditkit.engine.looks.design import INPUTS, RESULTS, Design, added_models
from auditkit.engine.looks.earlier_looks import (
    cohorts_left_out,
    heads_at_readings,
    superseded_readings,
)
from auditkit.engine.looks.leaning import leans_on
from auditkit.engine.looks.tries import place_among_tries, questions_of, tries_limit
from auditkit.engine.planning.stage_keys import digest
from auditkit.ledger.writer import Draft
from auditkit.protocol.resolve import Protocol
from auditkit.record.files import OUTCOMES
from auditkit.record.study import Record
from auditkit.record.tries import TRIES

_DILUTION = 5
"""Another study has at least this many targets for each one that had been cross-validated."""
_A_SEARCH = 2
"""So many earlier sets of outcomes for the same samples are told of, whatever they measure."""


@dataclass(frozen=True)
class _Attempt:
    """An earlier cross-validation or unlock."""

    design: Design
    shared: Shared
    related: bool = True
    """See `Look.bears_on`."""
    locked: bool = False
    measure: str = ""
    files: tuple[str, ...] = ()
    tries: int = 1
    look: Look | None = None

    def change_in(self, now: Design) -> str:
        """What `now` does not keep of it. Other samples or targets give other predictions, so
        then all that the predictions are made from is compared in their place."""
        if self.shared.swapped:
            return "the features and the outcomes changed places"
        if self.shared.replaced:
            return "some targets were given other values"
        if self.locked and not self.design.parts:
            return "models were chosen for outcomes that had been unlocked"
        excused: tuple[str, ...] = RESULTS
        if self.locked or self.design.samples < now.samples:
            if self.shared.features_edited:
                return "the earlier samples' features were changed"
            excused += ("data",)
        elif self.shared.same_targets:
            excused = INPUTS
        if not self.shared.copied:
            excused += ("primary", "endpoint")
        return now.change_from(self.design.without(*excused))

    def is_repeated_by(self, now: Design) -> bool:
        """Further references make no other attempt: they can only make a win harder."""
        added = Design(now.parts - self.design.parts)
        return (
            self.shared.same_targets
            and not self.locked
            and not self.shared.samples_left_out
            and not self.change_in(now)
            and not added.without("reference", "reference-result", "hypotheses", *INPUTS).parts
        )


def note_development(
    context: Context,
    record: Record,
    draft: Draft,
    rows: pl.DataFrame,
    values: Floats,
    layers: Sequence[Layer],
    design: Design,
    selected: str | None,
) -> list[Guardrail]:
    """Notes a finished cross-validation in the log and in its entry. Returns its alerts."""
    if not (log := context.exposure):
        return _alerts(draft.fields)
    assembly, parts = context.assembly, sorted(design.parts)
    reading = reading_of(assembly, rows, assembly.targets, values)
    reading = replace(reading, held_back=assembly.rows("holdout")["sample"].to_list())
    measure = assembly.keys.outcome.measure.casefold()
    look = Look(
        record.checkpoint.ledger_id,
        locked=False,
        design=parts,
        measure=measure,
        questions=questions_of(assembly, assembly.targets),
        leaders=leaders_of(layers, selected, reading),
        head=record.checkpoint.hash,
        files=reading.files,
    )
    looks = [one for one in log.looks() if one.design is not None or one.locked]
    attempts = [
        *_attempts_in_log(log, looks, reading, look, heads_at_readings(record)),
        *_attempts_in_ledger(record, reading, assembly.targets),
    ]
    # A repeat of an earlier attempt is as good as that attempt was, whatever came after it.
    before = list(takewhile(lambda one: not one.is_repeated_by(design), attempts))
    earlier = [(one.look, one.shared) for one in before if one.look]
    attempts, before = ([a for a in each if not a.shared.in_doubt] for each in (attempts, before))
    candidates = list(assembly.protocol.candidates)
    leading = candidates.index(selected) if selected else len(candidates) - 1
    other_samples = _tried_other_samples(log, looks, reading, parts)
    other_samples = other_samples or _unlocked_other_cohorts(log, looks, reading, before)
    targets = _counted_targets(context, values)
    reason = _why_exploratory(before, design, leading, targets, other_samples=other_samples)
    if not reason and (model := carrying_model(assembly.keys, layers, reading, design, earlier)):
        reason = f"the lead of {model} {CARRIED_OVER}"
    if not reason and _leans_on_known_targets(assembly.protocol, layers, selected, before):
        reason = "its win rests on targets that were kept or added after earlier results"
    if len(before) < len(attempts):
        tries = attempts[len(before)].tries
    else:
        tries = place_among_tries(look, looks, [one.look for one in before if one.look])
    if tries > 1:
        draft.fields[TRIES] = tries
    same = [one for one in attempts if one.shared.targets and one.design.parts]
    if same and not reason and (late := added_models(assembly, same[0].design)):
        draft.fields["exposure_models"] = late
    unrelated = {(one.measure, one.files) for one in before if not one.related}
    disclosed = {
        "exposure_fewer_samples": any(
            one.shared.targets and one.shared.copied and 0 < one.design.samples < design.samples
            for one in before
        ),
        "exposure_other_outcomes": len(unrelated) >= _A_SEARCH
        or any(
            one.related
            and not (one.shared.targets and one.shared.copied and not one.locked)
            and (one.locked or not one.shared.targets_left_out)
            for one in before
        ),
        "exposure_other_samples": other_samples,
    }
    draft.fields.update(
        {field: True for field, holds in disclosed.items() if holds},
        targets=digest(sorted(assembly.targets), sorted(reading.samples), parts),
        design=parts,
        exposure="seen" if reason else "none",
        exposure_reason=reason,
        exposure_designs=len(
            {
                one.design.without("hypotheses")
                for one in same
                if not one.locked and one.change_in(design)
            }
        ),
        exposure_other_targets=any(
            one.shared.targets_left_out for one in attempts if not one.locked
        ),
    )
    # Saving the outcomes again changes their file's digest, but not which studies they trained.
    copies = (one for one in same if one.shared.copied and not one.locked)
    trained_on = sorted({file for one in copies for file in one.files})
    revised = (
        one.look.ledger_id
        for one in before
        if reason and one.look and one.shared.targets and not one.locked
    )
    look = replace(look, trained_on=trained_on, tries=tries, revises=sorted(set(revised)))
    log.note(reading, look)
    if not any(stage.startswith("open:") for stage in record.plan["stages"]):
        # No unlock will come to tell of them.
        for row in cohorts_left_out(log, assembly, record):
            draft.fields["exposure_cohorts"] = row.values
    return _alerts(draft.fields)


def _why_exploratory(
    attempts: Sequence[_Attempt], now: Design, leading: int, targets: int, *, other_samples: bool
) -> str:
    """`leading` is the place of the candidate whose result the report leads with. `other_samples`
    says that other samples of the same file had been cross-validated."""
    if not (same := [one for one in attempts if one.shared.targets]):
        return ""
    attempts = [one for one in attempts if one.shared.targets or not one.locked]
    left_out = max(
        one.shared.targets_left_out or int(one.related and not one.shared.targets)
        for one in attempts
    )
    change = next(filter(None, (one.change_in(now) for one in same)), "")
    # The best few of many targets barely move a mean over that many new ones. A model that was
    # made to fit them does.
    if not change and sum(one.shared.targets for one in same) * max(left_out, _DILUTION) <= targets:
        return _late_leader(same, leading)
    if left_out and not any(one.shared.copied for one in same):
        return "the design was settled after those results"
    if left_out and not same[0].shared.same_targets:
        return f"the targets were chosen after earlier results, leaving out {left_out:,} or more"
    if left_out := max(one.shared.samples_left_out for one in same):
        return f"{left_out:,} of the samples were left out after earlier results"
    if any(one.shared.values_left_out for one in same):
        return "some outcome values were left out after earlier results"
    if other_samples and same[0].design.samples < now.samples:
        return "the samples were chosen after earlier results, leaving out others that were tried"
    return f"{change} after earlier results" if change else _late_leader(same, leading)


def _leans_on_known_targets(
    protocol: Protocol, layers: Sequence[Layer], selected: str | None, before: Sequence[_Attempt]
) -> bool:
    """Targets that add no noise to a mean, such as those predicted by a constant, dilute none that
    were kept. Further measurements of the best targets give those more weight."""
    in_doubt = [target for one in before for target in one.shared.echoes]
    if any(one.shared.targets_left_out for one in before):
        in_doubt += [target for one in before for target in one.shared.known]
    return bool(in_doubt) and leans_on(
        protocol, layers, selected, lambda one: np.isin(one.targets, in_doubt)
    )


def _late_leader(attempts: Sequence[_Attempt], leading: int) -> str:
    if any(0 < len(one.design.of_kind("candidate")) <= leading for one in attempts):
        return "the leading candidate was added after earlier results"
    return ""


def _counted_targets(context: Context, values: Floats) -> int:
    """How many targets the claims are averaged over. A hypothesis on one target stands on it."""
    keys = context.protocol.keys
    if any(one.cohort == "development" and one.target for one in keys.hypotheses.values()):
        return 1
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    return int((varies & (np.isfinite(values).sum(axis=0) >= keys.outcome.min_outcomes)).sum())


def _tried_other_samples(
    log: ExposureLog, looks: Sequence[Look], reading: Reading, design: list[str]
) -> bool:
    finished = (one for one in looks if not one.locked)
    same_file = (one for one in finished if not set(one.files).isdisjoint(reading.files))
    before = list(takewhile(lambda one: one.design != design, same_file))
    return any(log.of_other_samples(before, [*reading.samples, *reading.held_back]))


def _unlocked_other_cohorts(
    log: ExposureLog, looks: Sequence[Look], reading: Reading, before: Sequence[_Attempt]
) -> bool:
    """Whether these samples were unlocked as some of the cohorts that were tried on a question."""
    own = [one.look for one in before if one.look and one.locked and one.shared.targets]
    asked = {one for look in own if look.cohort != "holdout" for one in look.questions}
    kin = [
        look
        for look in looks
        if look.locked and look.cohort != "holdout" and look not in own
        if asked.intersection(look.questions)
    ]
    return any(log.of_other_samples(kin, [*reading.samples, *reading.held_back]))


def _alerts(fields: dict[str, Any]) -> list[Guardrail]:
    """The alerts that the fields of a `develop` entry call for."""
    rows = []
    if tried := fields.get("exposure_cohorts"):
        rows.append(Guardrail.from_rule("cohorts-tried-before", **tried))
    if fields.get("exposure") == "seen":
        return [
            *rows,
            Guardrail.from_rule("chosen-after-looking", reason=fields["exposure_reason"]),
        ]
    if count := fields.get("exposure_designs"):
        rows.append(Guardrail.from_rule("cross-validated-before", count=count))
    if fields.get("exposure_other_targets"):
        rows.append(Guardrail.from_rule("other-targets-tried"))
    elif fields.get("exposure_other_outcomes"):
        rows.append(Guardrail.from_rule("other-outcomes-cross-validated"))
    if fields.get("exposure_fewer_samples"):
        rows.append(Guardrail.from_rule("samples-added"))
    if fields.get("exposure_other_samples"):
        rows.append(Guardrail.from_rule("other-samples-tried"))
    return rows + tries_limit(fields, "development")


def _attempts_in_log(
    log: ExposureLog, looks: Sequence[Look], reading: Reading, now: Look, heads: Collection[str]
) -> Iterator[_Attempt]:
    """An unlock counts too, since it shows which targets and features did best."""
    for look, shared in log.looks_at(reading, looks):
        design = Design(frozenset(look.design or ()))
        if look.is_of(now.ledger_id, heads):  # which labels each of its hypotheses itself
            design = design.without("hypotheses")
        related = look.bears_on(now, reading, shared)
        files = tuple(look.files)
        yield _Attempt(design, shared, related, look.locked, look.measure, files, look.tries, look)


def _attempts_in_ledger(
    record: Record, reading: Reading, targets: Sequence[str]
) -> Iterator[_Attempt]:
    """The study's own earlier cross-validations, which count even if the log has been deleted."""
    present = {*reading.samples, *reading.held_back}
    for entry in superseded_readings(record):
        if entry["event"] != "develop":
            continue
        table = pl.scan_parquet(record.outcomes_file(entry, OUTCOMES), glob=False)
        samples = set(table.select("sample").unique().collect()["sample"])
        then = set(record.json(record.history.plans[entry["seq"]], "choice.json")["targets"])
        if shared := len(samples.intersection(reading.samples)):
            known = then.intersection(targets)
            found = Shared(shared, len(known), len(samples - present), known=known)
            left_out = len(then.difference(targets))
            found = replace(found, targets_left_out=left_out, same_targets=then == set(targets))
            design = Design(frozenset(entry.get("design", ()))).without("hypotheses")
            yield _Attempt(design, found, tries=entry.get(TRIES, 1))
