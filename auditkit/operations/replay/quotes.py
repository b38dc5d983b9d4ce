"""Checks that other tables, figures and guardrails quote the point estimates truly.

The host knows no analysis, so it finds the quotations by their values: where a fresh finding holds
one of this version's point estimates, the sealed finding must hold that estimate as it was sealed.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, permutations

import numpy as np
import polars as pl
import polars.selectors as cs

from auditkit import rounding
from auditkit.operations.replay.estimates import Scores
from auditkit.operations.replay.findings import MOST_FOR_A_SUBJECT, Pair, Stored
from auditkit.operations.replay.result import Difference, differences_in
from auditkit.operations.replay.tables import key_columns, matched_rows
from auditkit.operations.replay.values import (
    decimals,
    is_number,
    is_rounding_of,
    near,
    paired_leaves,
    without_decimals,
)

_FROM_RESAMPLING = re.compile(r"(^|[_/])(low|high|p|q)$")


class Quotes:
    """The estimates that findings may quote, and the differences between the headline ones."""

    def __init__(self, scores: Sequence[Scores]) -> None:
        overall = [(one.today[0], one.sealed[0]) for one in scores]
        overall += [
            (a.today[0] - b.today[0], a.sealed[0] - b.sealed[0])
            for a, b in permutations([one for one in scores if one.headline], 2)
        ]
        self._overall = np.array(overall).reshape(-1, 2)
        by_target: dict[str, list[tuple[float, float]]] = {}
        for one in scores:
            if one.fold is None:
                for target, *pair in zip(
                    one.layer.targets, one.today[1:], one.sealed[1:], strict=True
                ):
                    by_target.setdefault(target, []).append((pair[0], pair[1]))
        self._by_target = by_target

    def sealed_as(self, fresh: float, names: Collection[str] = ()) -> list[float]:
        """What was sealed for the estimates that equal `fresh`, overall or for a named target."""
        if near(fresh, round(fresh, 2)):  # many things are 0, 1 or a half
            return []
        pairs = np.vstack(
            [self._overall, *(self._by_target[n] for n in names if n in self._by_target)]
        )
        sealed = pairs[rounding.gap(pairs[:, 0], fresh) == 0, 1]
        return sealed[np.isfinite(sealed)].tolist()

    def misquoted(self, sealed: float, fresh: float, names: Collection[str] = ()) -> bool:
        if near(sealed, fresh):
            return False
        true = self.sealed_as(fresh, names)
        return bool(true) and not near(sealed, true).any()

    def differences(self, pairs: Collection[Pair]) -> Iterator[Difference]:
        for old, new in _with_findings_paired(pairs):
            found: Iterator[str]
            if old.item["type"] == "guardrail":
                found = self._in_guardrail(old, new)
            elif old.name != "metrics":
                frames = zip(old.frames, new.frames, strict=False)
                found = (detail for pair in frames for detail in self._in_frame(*pair))
            else:
                continue
            yield from differences_in(old.subject, islice(found, MOST_FOR_A_SUBJECT))

    def _in_frame(self, sealed: pl.DataFrame, fresh: pl.DataFrame) -> Iterator[str]:
        old_rows, new_rows = matched_rows(sealed, fresh)
        old, new, keys = sealed[old_rows], fresh[new_rows], key_columns(sealed, fresh)
        for column in new.select(cs.float()).columns:
            if _FROM_RESAMPLING.search(column) or column not in old.select(cs.numeric()).columns:
                continue
            before, now = old[column].cast(pl.Float64).to_numpy(), new[column].to_numpy()
            for row in np.flatnonzero(~near(before, now) & np.isfinite(before + now)).tolist():
                names = [name for key in keys if (name := old[key][row])]
                if self.misquoted(before[row], now[row], names):
                    yield f"{column} is sealed as {before[row]}, {_NOT_SO} ({', '.join(names)})"

    def _in_guardrail(self, old: Stored, new: Stored) -> Iterator[str]:
        leaves = list(paired_leaves(old.item.get("values"), new.item.get("values")))
        if all(before == now for _, before, now in leaves if isinstance(now, str)):
            for place, before, now in leaves:
                numbers = is_number(before) and is_number(now)
                if numbers and not _FROM_RESAMPLING.search(place) and self.misquoted(before, now):
                    yield f"{place} is sealed as {before}, {_NOT_SO}"
        for sentence in {old.body["observed"], old.item["body"]["observed"]}:
            yield from self._in_sentence(sentence, new)

    def _in_sentence(self, sealed: str, new: Stored) -> Iterator[str]:
        """In the same words each number has its place. In others, only a finding's first has."""
        fresh, values = new.body["observed"], new.item.get("values")
        places = list(zip(decimals(sealed), decimals(fresh), strict=False))
        if without_decimals(sealed) != without_decimals(fresh):
            places = places[:1] if new.body["kind"] == "finding" else []
        numbers = [(at, one) for at, one, _ in paired_leaves(values, values) if is_number(one)]
        for before, now in places:
            meant = [(at, one) for at, one in numbers if is_rounding_of(now, [one])]
            true = [[] if _FROM_RESAMPLING.search(at) else self.sealed_as(one) for at, one in meant]
            quoted = true and all(true) and before != now
            if quoted and not any(is_rounding_of(before, one) for one in true):
                yield f'"{sealed[:200]}" prints {before}, {_NOT_SO}'


_NOT_SO = "which is not the estimate that the sealed predictions give"


def _with_findings_paired(pairs: Collection[Pair]) -> Iterator[tuple[Stored, Stored]]:
    """The pairs, and each layer's main finding with its fresh one if the verdict has changed."""

    def is_finding(one: Stored) -> bool:
        return one.item["type"] == "guardrail" and one.body["kind"] == "finding"

    lone = [new for old, new in pairs if new and not old and is_finding(new)]
    for old, new in pairs:
        if old and new:
            yield old, new
        elif old and is_finding(old):
            others = [one for one in lone if one.place == old.place]
            if len(others) == 1:
                yield old, others[0]
