"""The Sanger Institute's organoid biobank, and Cell Model Passports."""

from auditkit import sdk

from .source import Sanger


@sdk.hookimpl
def register_sources(register: sdk.Register[sdk.Source]) -> None:
    register("sanger", Sanger)
