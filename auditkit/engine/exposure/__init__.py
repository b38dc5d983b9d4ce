"""A per-user log of the outcomes that were read, so that starting again cannot restore blinding."""

from auditkit.engine.exposure.log import ExposureLog, Look
from auditkit.engine.exposure.readings import Reading, Shared

__all__ = ["ExposureLog", "Look", "Reading", "Shared"]
