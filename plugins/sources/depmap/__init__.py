"""The `depmap` source: DepMap's releases, and the drug screens of its cell lines."""

from auditkit.sdk import Register, Source, hookimpl

from .source import DepMap


@hookimpl
def register_sources(register: Register[Source]) -> None:
    register("depmap", DepMap)
