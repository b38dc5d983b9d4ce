"""The plugins that a sealed study got by default, and the precedent of each one's options."""

from typing import Any

from auditkit.catalog import Catalog
from auditkit.contracts.outcomes import CONTINUOUS
from auditkit.protocol.defaults import Precedent
from auditkit.protocol.schema import ProtocolKeys

OTHER_PART = {"screen": "learner", "learner": "screen"}


def default_analyses(then: Precedent, catalog: Catalog, keys: ProtocolKeys) -> list[str]:
    """The analyses that run unless the protocol names them.

    A sealed study gains none, but for those that a new endpoint or hypothesis calls for.
    """
    installed = {offer.name: offer.value for offer in catalog.offers if offer.kind == "analysis"}
    today = [name for name, analysis in installed.items() if analysis.by_default]
    locked = {name for name, one in keys.hypotheses.items() if one.cohort != "development"}
    called_for = [name for name, one in installed.items() if locked and one.for_hypotheses]
    today += called_for
    if not then.sealed:
        return today
    sealed, written = then.at("analyses").sealed, then.at("analyses").written
    kept = {name for name in sealed if name in installed and name not in written}
    kept |= {name for name in today if name in written}  # for when its line has been removed
    if keys.endpoints.keys() - then.at("endpoints").sealed.keys():
        kept |= {name for name in today if CONTINUOUS.name not in installed[name].outcome_types}
    if locked - then.at("hypotheses").sealed.keys():
        kept.update(called_for)
    return [name for name in dict.fromkeys([*sealed, *today]) if name in kept]


def default_splits(then: Precedent) -> dict[str, Any]:
    """The key `splits` of a sealed study whose author named no split, and otherwise nothing."""
    sealed = then.at("splits").sealed
    if "splits" in then.written or not sealed:
        return {}
    return {"splits": {name: {"name": split["name"]} for name, split in sealed.items()}}


def of_part(then: Precedent, kind: str, model: str, part: str) -> Precedent:
    """The precedent of a model's "screen" or "learner". `kind` is "candidates" or "references"."""
    sealed = then.at(kind, model)
    owner = sealed if part in sealed.written else then.at("model")
    return Precedent(owner.at(part).written, sealed.at(part).sealed)


def of_shared_part(then: Precedent, kind: str, model: str, part: str) -> Precedent:
    """The precedent of `[model]`'s screen or learner, which is sealed with each model that used it.

    So a model that an amendment adds gets the same options as the study's other models.
    """
    for place in _sealed_models(then, kind, model):
        if part not in then.at(*place).written:
            return of_part(then, *place, part)
    return Precedent()


def of_default_part(then: Precedent, kind: str, model: str, part: str, *, whole: bool) -> Precedent:
    """The precedent of a screen or learner that the protocol does not name.

    It is that of a sealed model which left as much unnamed: the `whole` model, or this part alone.
    """
    for place in _sealed_models(then, kind, model):
        named = {*then.at(*place).written, *then.at("model").written}
        if part not in named and (OTHER_PART[part] not in named) == whole:
            return of_part(then, *place, part)
    return Precedent()


def _sealed_models(then: Precedent, kind: str, model: str) -> list[tuple[str, str]]:
    """The places of the sealed models that the author wrote, beginning with this one's."""
    others = [(k, name) for k in ("candidates", "references") for name in then.at(k).sealed]
    return [at for at in [(kind, model), *others] if then.at(*at).sealed and then.at(*at).written]


def of_adapter(then: Precedent, cohort: str, name: str) -> Precedent:
    """The precedent of a cohort's adapter, wherever it stood in the list."""
    names = [adapter["name"] for adapter in then.at("cohorts", cohort).sealed.get("adapt", ())]
    return then.at("cohorts", cohort, "adapt", names.index(name)) if name in names else Precedent()
