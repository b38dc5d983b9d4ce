"""The import path that the manual of version 0.1.0 gives for `commit_table`."""

from auditkit.operations.commit import commit_table

__all__ = ["commit_table"]
