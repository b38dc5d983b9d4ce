"""Recomputes a study and compares it with what is sealed. The study is left untouched.

Each entry is redone from the sealed entries before it, so the first difference is where the study
departs from its protocol. Rules and numbers are compared, and wording is not.

An entry that another version of auditkit sealed may differ for honest reasons. If it does, its
predictions, outcomes and point estimates must still agree, and the rest is listed as not checked.
"""

from auditkit.operations.replay.result import ReplayResult
from auditkit.operations.replay.run import replay

__all__ = ["ReplayResult", "replay"]
