"""RNA-seq from the NCI Genomic Data Commons."""

from collections.abc import Callable
from pathlib import Path

from auditkit import sdk

from .source import Gdc


def fetch(name: str, folder: Path, url: str | None = None) -> list[Path]:
    """Download the open STAR count files of the project `name`, and write their sample sheet."""
    from .download import fetch_project

    return fetch_project(name, Path(folder), url or sdk.registry("gdc")["api"])


@sdk.hookimpl
def register_sources(register: sdk.Register[sdk.Source]) -> None:
    register("gdc", Gdc)


@sdk.hookimpl
def register_fetchers(register: Callable[[str, Callable[..., list[Path]]], None]) -> None:
    register("gdc", fetch)
