"""The `table` source: a lab's own files, with no plugin."""

from auditkit.sdk import Register, Source, hookimpl

from .source import Tables


@hookimpl
def register_sources(register: Register[Source]) -> None:
    register("table", Tables)
