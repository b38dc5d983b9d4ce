"""Broad's NextGen cancer models."""

from auditkit import sdk

from .source import BroadNextGen


@sdk.hookimpl
def register_sources(register: sdk.Register[sdk.Source]) -> None:
    register("broad-nextgen", BroadNextGen)
