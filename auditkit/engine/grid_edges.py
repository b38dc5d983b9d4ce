"""Finds the grids whose smallest or largest value won for most targets, and says what to change.

The best value may then lie outside the grid, as when a penalty does not suit the outcome's unit.
Only development rows decide this, so amending the grid costs no locked cohort its label.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from auditkit.contracts.findings import Guardrail
from auditkit.contracts.learner import Setting
from auditkit.contracts.names import fair_fits
from auditkit.errors import COST_OF_A_CHANGE
from auditkit.ledger.verifier import printable
from auditkit.protocol.resolve import Protocol
from auditkit.record.study import Record

_EDGE, _ALL_TOO_STRONG = "grid-edge", "grid-edge-no-feature"
_MIXTURES = ("l1_ratio", "weight.")
"""How keys that mix methods or blocks begin. A value at either end is a choice, and no edge."""


def edge_guardrails(
    protocol: Protocol, chosen: Mapping[str, Sequence[int]], training_fits: pl.DataFrame
) -> Iterator[Guardrail]:
    """`chosen` has, by model, each target's place in the grid, or -1 if it was not fitted."""
    # Models that share a line of the protocol share a row.
    found: dict[tuple[str, str, str, str, float], dict[str, tuple[int, int]]] = {}
    added = {one for model in chosen for one in fair_fits(model)}  # whose grids no key sets
    for model, places in ((name, own) for name, own in chosen.items() if name not in added):
        grid = protocol.learners[model].settings()
        used = [grid[place] for place in places if place >= 0]
        for key, end, value in _open_ends(grid):
            count = sum(setting.get(key) == value for setting in used)
            if 2 * count <= len(used):
                continue
            # Fits that use no feature tie, and a tie goes to the grid's first setting.
            constant = (training_fits.filter(model=model)["spread"] == 0).to_numpy()
            tied = value == grid[0].get(key) and 2 * constant.sum() > len(constant)
            edge = _ALL_TOO_STRONG if tied else _EDGE, ".".join(_owner(protocol, model))
            found.setdefault((*edge, key, end, value), {})[model] = count, len(used)
    for (rule, table, key, end, value), counts in found.items():
        count, total = min(counts.values())
        yield Guardrail.from_rule(
            rule,
            models=list(counts),
            names=list(counts),
            table=table,
            key=key,
            largest=end == "largest",
            value=value,
            count=count,
            total=total,
            several=total > 1,
            or_more=len(set(counts.values())) > 1,
        )


def announce_edges(protocol: Protocol, record: Record) -> None:
    """Warn of each sealed edge, at the protocol's line. Python prints it unless told otherwise."""
    if not (developed := record.stage("develop")) or record.history.first_opens:
        return
    for row in (sealed.finding for sealed in record.findings_of(developed, "guardrail")):
        if isinstance(row, Guardrail) and row.rule in (_EDGE, _ALL_TOO_STRONG) and row.values:
            # A setting for one block, such as alpha.mutation, is drawn from the key before the dot.
            key = row.values["key"].partition(".")[0]
            place = (*_owner(protocol, row.values["names"][0]), "learner", key)
            # Writing a grid would otherwise put it back in the outcome's unit.
            rescales = getattr(protocol.learners[row.values["names"][0]], "rescale", False)
            advice = (
                f"{row.observed} Add such values to {key} in the learner under "
                f"[{row.values['table']}], {'with `rescale = true`, ' if rescales else ''}and run "
                f"again with --reason. {COST_OF_A_CHANGE}"
            )
            message = protocol.document.problems().describe(place, advice)
            logging.getLogger("auditkit").warning(printable(f"! {message}"))


def _open_ends(grid: Sequence[Setting]) -> Iterator[tuple[str, str, float]]:
    """Each numeric key's extremes, other than a least value that cannot be lowered."""
    for key in (key for key in grid[0] if not key.startswith(_MIXTURES)):
        values = [setting.get(key) for setting in grid]
        numbers = {v for v in values if isinstance(v, int | float) and not isinstance(v, bool)}
        if len(numbers) < 2:
            continue
        if (least := min(numbers)) > (1 if isinstance(least, int) else 0):
            yield key, "smallest", least
        if None not in values:  # which stands for "no limit"
            yield key, "largest", max(numbers)


def _owner(protocol: Protocol, model: str) -> tuple[str, ...]:
    """The protocol's table that names the model's learner."""
    for kind in ("candidates", "references"):
        if (table := getattr(protocol.keys, kind).get(model)) and table.learner:
            return kind, model
    return ("model",)
