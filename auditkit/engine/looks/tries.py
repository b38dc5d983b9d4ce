"""Counts the earlier tries at a result, which its verdict must allow for.

Trying one endpoint, subgroup or cohort after another reads no outcome twice, so each try keeps
its label. Yet noise would win in the end, if each were judged as the only one.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.findings import Guardrail
from auditkit.engine.exposure import Look
from auditkit.engine.exposure.private import stem_of
from auditkit.engine.looks.design import Design
from auditkit.engine.planning.stage_keys import digest
from auditkit.modelling.derived import Derivation
from auditkit.record.study import Entry
from auditkit.record.tries import TRIES

_MOST_TARGETS = 64
"""Of a longer list, only a sample is noted. A screen is no attempt at each one of its targets."""


def questions_of(assembly: Assembly, targets: Sequence[str]) -> list[str]:
    """For `Look.questions`: the title, the signatures, and each target, whatever predicts it.

    With imported predictions a cohort's list of ids is one too, since no feature can tell whether
    numbered patients are the same.
    """
    keys = assembly.keys
    asked = [digest(keys.title.casefold())]
    asked += (
        _genes_of(assembly.derived[name]) for name in keys.signatures if name in assembly.derived
    )
    singled_out = {one.target for one in keys.hypotheses.values() if one.target}
    asked += sorted({*_marks(targets)[:_MOST_TARGETS], *_marks(singled_out)})
    if keys.candidates:
        return asked
    listed = (digest(sorted(one.listed["sample"])) for one in assembly.members.values())
    return [*asked, *listed]


def _marks(targets: Iterable[str]) -> list[str]:
    """In an order of their own, so that two long lists that overlap begin alike."""
    return sorted({digest("target", stem_of(name) or name.casefold()) for name in targets})


def _genes_of(signature: Derivation) -> str:
    """However its file is sorted or scaled, and whatever its blocks are called."""
    return digest(sorted(one.casefold() for own in signature.inputs.values() for one in own))


def place_among_tries(now: Look, looks: Iterable[Look], same_samples: Collection[Look]) -> int:
    """1 for a first try. Of `looks`, those count that had the same samples or are `_kin`."""
    shown, known = _results(now), set(map(id, same_samples))
    distinct = {
        _results(look): look
        for look in looks
        if look.design is not None or look.locked
        if id(look) in known or _kin(look, now)
    }
    tried = Counter(
        (look.ledger_id, look.locked) for results, look in distinct.items() if results - shown
    )
    # A study's cross-validation and its holdout are one try.
    studies = {study for study, _ in tried}
    return 1 + sum(max(tried[study, True], tried[study, False]) for study in studies)


def _kin(look: Look, now: Look) -> bool:
    """Whether it made the same kind of test, with the same files, models or question."""
    if (look.locked, look.cohort == "holdout") != (now.locked, now.cohort == "holdout"):
        return False
    ours, theirs = ({*one.files, *one.trained_on, *one.questions} for one in (now, look))
    return not ours.isdisjoint(theirs)


def _results(look: Look) -> frozenset[str]:
    """What a look showed. A repeat shows the same."""
    scores = () if look.locked else Design(frozenset(look.design or ())).of_kind("result")
    return frozenset(scores or [look.fingerprint or look.note])


def tries_limit(fields: Entry, cohort: str) -> list[Guardrail]:
    """Says what a win had to survive, for a `develop` or `open` entry with these fields."""
    if (tries := fields.get(TRIES, 1)) == 1 or fields["exposure"] == "seen":
        return []
    return [Guardrail.from_rule("earlier-tries", name=cohort, earlier=tries - 1, factor=tries**2)]
