"""A study's protocol chooses what code runs, so a stranger's study needs the user's word."""

import re
from collections.abc import Collection
from pathlib import Path

from auditkit.catalog import Catalog
from auditkit.errors import RefusedError
from auditkit.protocol.document import Document
from auditkit.protocol.resolve import Protocol, resolve
from auditkit.record.study import Record

# A looser pattern would let a study call any function that scikit-learn's modules import.
_SCIKIT_CLASS = re.compile(r"sklearn\.[a-z][a-z_]*\.[A-Z]\w*")


def sealed_protocol(record: Record, catalog: Catalog, allow: Collection[str]) -> Protocol:
    """The study's own protocol with the defaults that it sealed, if its plugins are allowed."""
    document = Document.parse(record.protocol_text, f"the protocol of {record.folder}", Path.cwd())
    return allowed(resolve(document, catalog, record.precedent), record, allow)


def allowed(protocol: Protocol, record: Record, allow: Collection[str]) -> Protocol:
    """`protocol`, or a RefusedError if it runs outside code that `allow` does not name."""
    wanted = {one.offer.name for one in protocol.chosen() if not one.offer.built_in}
    wanted |= {
        path
        for model in protocol.models.values()
        for path in model.learner.plugin.imports()
        if not _SCIKIT_CLASS.fullmatch(path)
    }
    if refused := sorted(wanted - set(allow)):
        flags = " ".join(f"--allow {name}" for name in refused)
        raise RefusedError(
            f"{record.folder} uses code that is not part of auditkit or scikit-learn. "
            f"If you trust what you have installed under these names, add: {flags}"
        )
    return protocol
