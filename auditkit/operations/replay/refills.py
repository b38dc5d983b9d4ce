"""Lets recomputed files stand in for the outcomes that an export withholds."""

import shutil
from pathlib import Path

from auditkit.ledger.writer import Ledger
from auditkit.record.study import Entry


class RefilledLedger(Ledger):
    """A ledger that keeps its stand-ins in `scratch`, outside the study."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        super().__init__(folder)
        self._scratch = scratch
        self._refills: dict[tuple[int, str], Path] = {}

    def withholds(self, entry: Entry, name: str) -> bool:
        """True for a file that the study lacks, even once it has a stand-in."""
        return not super().holds(entry, name)

    def refill(self, entry: Entry, name: str, fresh: Path) -> None:
        kept = self._refills.setdefault(
            (entry["seq"], name), self._scratch / str(len(self._refills))
        )
        shutil.copyfile(fresh, kept)

    def holds(self, entry: Entry, relative_name: str) -> bool:
        return (entry["seq"], relative_name) in self._refills or super().holds(entry, relative_name)

    def checked(self, entry: Entry, relative_name: str) -> Path:
        refill = self._refills.get((entry["seq"], relative_name))
        return refill or super().checked(entry, relative_name)
