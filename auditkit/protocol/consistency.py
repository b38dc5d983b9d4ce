"""Rules that span several keys."""

import re
from collections.abc import Mapping
from typing import Any

from auditkit.contracts.names import (
    COVARIATE_BLOCK,
    IMPORTED,
    MEAN,
    STRATUM_BLOCK,
    TARGET_BLOCK,
    adapted_model,
    fair_fits,
)
from auditkit.protocol.endpoints import check_endpoints
from auditkit.protocol.feature_keys import ALL
from auditkit.protocol.hypotheses import check_hypotheses
from auditkit.protocol.problems import Problems
from auditkit.protocol.schema import BY_TARGET, ProtocolKeys

_HOST_BLOCKS = (STRATUM_BLOCK, TARGET_BLOCK, COVARIATE_BLOCK)
_HARM_WITHOUT = {
    "rank_folds": "a lineage or a marker would score too low",
    "gap_patterns": "noise could win through its gaps",
    "fair_fits": "noise could win against a poorly fitted baseline",
}
"""The keys that are false only in a study that was sealed before they existed."""
_NAME = r"[^\x00-\x1f\x7f]{1,60}"
_MOST_IMPORTED = 100
_DEVELOPMENT_ONLY = ("holdout",)
_EXTERNAL_ONLY = ("align", "adapt", "commitment", "min_coverage", "allow_shift")


def check_consistency(keys: ProtocolKeys, written: Mapping[str, Any], problems: Problems) -> None:
    """Add to `problems` what is wrong between `keys`, of which the author wrote `written`."""
    _check_names(keys, problems)
    _check_cohorts(keys, written["cohorts"], problems)
    _check_imported(keys, problems)
    _check_models(keys, problems)
    if not keys.outcome.within_targets and "within_targets" in written.get("outcome", {}):
        problems.add(
            ("outcome", "within_targets"),
            "differences between targets would pass for prediction. Remove this line; the table "
            "pooled_and_per_target gives the scores over all rows.",
        )
    for key, harm in _HARM_WITHOUT.items():
        if key in written and not getattr(keys, key):
            problems.add((key,), f"{harm}. Remove this line.")
    check_endpoints(keys, problems)
    check_hypotheses(keys, problems)
    _check_derived(keys, problems)


def _check_names(keys: ProtocolKeys, problems: Problems) -> None:
    models = (*keys.candidates, *keys.references)
    own = {MEAN, IMPORTED, *(one.casefold() for name in models for one in fair_fits(name))}
    reserved = {
        "cohorts": {"development", "holdout"},
        "candidates": set(own),
        "references": {*own, *map(str.casefold, keys.candidates)},
        "derived": set(_HOST_BLOCKS),
        "signatures": {
            *own,
            *_HOST_BLOCKS,
            *map(str.casefold, [*keys.candidates, *keys.references, *keys.derived]),
        },
        "splits": set(),
        "endpoints": set(),
        "hypotheses": set(),
    }
    for table, taken in reserved.items():
        for name in getattr(keys, table):
            if name.casefold() in taken:
                problems.add((table, name), f'the name "{name}" is taken. Choose another.')
            elif not re.fullmatch(_NAME, name):
                problems.add((table, name), "a name is one line of 1 to 60 characters.")
            taken.add(name.casefold())


def _check_cohorts(keys: ProtocolKeys, written: Mapping[str, Any], problems: Problems) -> None:
    developed = any(cohort.role == "development" for cohort in keys.cohorts.values())
    for name, cohort in keys.cohorts.items():
        internal = cohort.role == "development"
        for key in set(written[name]) & set(_EXTERNAL_ONLY if internal else _DEVELOPMENT_ONLY):
            problems.add(("cohorts", name, key), f"a {cohort.role} cohort has none. Remove it.")
        if len({adapter.name for adapter in cohort.adapt}) < len(cohort.adapt):
            problems.add(("cohorts", name, "adapt"), "an adapter is listed twice. Keep one.")
        if not developed and cohort.align:
            problems.add(("cohorts", name, "align"), "there are no training rows to align it to.")
        if not developed and (cohort.adapt or not (cohort.predictions or keys.signatures)):
            problems.add(
                ("cohorts", name, "role"),
                'there is no model to predict this cohort. Add a cohort with role "development", '
                "or give `predictions` made elsewhere, or a published model under [signatures].",
            )
    if developed and not keys.candidates:
        example = 'expression = { blocks = ["expression"] }'
        problems.add(("candidates",), f"name at least one, such as {example}.")
    if not developed and (keys.candidates or keys.references):
        problems.add(("candidates",), 'models need a cohort with role "development".')


def _check_imported(keys: ProtocolKeys, problems: Problems) -> None:
    own = [*keys.candidates, *keys.references, *keys.signatures]
    adapters = {one.name for cohort in keys.cohorts.values() for one in cohort.adapt}
    own += (adapted_model(model, name) for model in keys.candidates for name in adapters)
    taken, spelled = {MEAN, *map(str.casefold, own)}, dict[str, str]()
    for name, cohort in keys.cohorts.items():
        place, models = ("cohorts", name, "predictions"), list(cohort.imported)
        for model in models:
            if model.casefold() in taken or spelled.setdefault(model.casefold(), model) != model:
                problems.add(place, f'the name "{model}" is taken. Choose another.')
            elif not re.fullmatch(_NAME, model):
                problems.add(place, "a name is one line of 1 to 60 characters.")
        if len(models) > _MOST_IMPORTED:
            problems.add(place, f"a cohort can import {_MOST_IMPORTED} models at most.")
        if models and keys.leading_import not in (None, models[0]):
            problems.add(
                place,
                "without candidates, the first imported model leads the study, so every cohort "
                f'must name the same one first. Begin with "{keys.leading_import}".',
            )


def _check_models(keys: ProtocolKeys, problems: Problems) -> None:
    pooled = keys.pooled
    needs_pooled = 'this needs `task = "pooled"` under [outcome].'
    if not keys.splits:
        problems.add(("splits",), "name at least one, or leave the table out.")
    for name, split in keys.splits.items():
        if split.by in BY_TARGET and not pooled:
            problems.add(("splits", name, "by"), needs_pooled)
        if (split.by == "class") != bool(split.classes):
            problems.add(("splits", name), 'give `by = "class"` and `classes` together.')
    if keys.outcome.target_features and not pooled:
        problems.add(("outcome", "target_features"), needs_pooled)
    if keys.outcome.choose and pooled:
        problems.add(("outcome", "choose"), "a panel is chosen for a per-target task only.")
    for table in ("candidates", "references"):
        for name, model in getattr(keys, table).items():
            if TARGET_BLOCK in model.blocks and not keys.outcome.target_features:
                problems.add((table, name, "blocks"), "give `target_features` under [outcome].")


def _check_derived(keys: ProtocolKeys, problems: Problems) -> None:
    developed = bool(keys.cohorts_of("development"))
    for name, derived in keys.derived.items():
        if derived.ranks_of in (*_HOST_BLOCKS, *keys.derived_from):
            problems.add(("derived", name, "ranks_of"), "name a block of a cohort's own features.")
        if derived.features == ALL:
            problems.add(("derived", name, "features"), 'give "shared" or a list of names.')
        if not developed:
            problems.add(("derived", name), 'it needs a cohort with role "development".')
    for name, signature in keys.signatures.items():
        place = ("signatures", name)
        if set(signature.blocks) & {STRATUM_BLOCK, TARGET_BLOCK, *keys.signatures}:
            problems.add((*place, "blocks"), "name blocks of features, covariates or ranks.")
        if keys.learned and signature.link == "identity":
            problems.add(
                place,
                'an endpoint is predicted as a probability. Give the `intercept`, and `link = "'
                f'{keys.outcome_type.link}"`. To judge a bare score, make it a target of its own, '
                "and name that as the endpoint's `score`.",
            )
        alone = len(keys.signatures) == 1 and not any(c.predictions for c in keys.cohorts.values())
        if not developed and not alone:
            problems.add(
                place,
                "a study without development has one model: one signature, or `predictions`.",
            )
