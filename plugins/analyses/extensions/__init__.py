"""What the optional parts of a design achieved, and what they do not show."""

from auditkit.sdk import Analysis, Register, hookimpl

from .classes import ClassSplit
from .common_targets import CommonTargets
from .models import ModelExtensions


@hookimpl
def register_analyses(register: Register[Analysis]) -> None:
    register("model-extensions", ModelExtensions)
    register("class-split", ClassSplit)
    register("common-targets", CommonTargets)
