"""Every choice that can move a cross-validated result, as digests that later runs are held to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Floats
from auditkit.contracts.layer import Fold
from auditkit.contracts.names import BATCH_COLUMNS, COVARIATE_BLOCK, STRATUM_BLOCK, measured_blocks
from auditkit.engine.planning.stage_keys import digest
from auditkit.protocol.choosing import Chosen
from auditkit.protocol.defaults import without_defaults
from auditkit.protocol.document import last_name, plain

CHOICES = {
    "candidate": "a candidate was changed, moved or dropped",
    "imported": "an imported model was moved or dropped",
    "scoring": "the seed, the holdout or the scoring was changed",
    "batches": "a column of batches was removed",
    "split": "a split was changed, moved or dropped",
    "hypotheses": "the hypotheses were changed",
    "reference": "a reference was changed or dropped",
    "primary": "another endpoint was put first",
    "endpoint": "an endpoint was changed",
    "inputs": "the features or their settings were changed",
    "data": "the samples or the files of features were changed",
    "imported-result": "an imported model's predictions were changed",
    "result": "the folds or the features were changed",
    "reference-result": "a reference's inputs were changed",
}
"""The kinds of part in a design, each with the words for not keeping one."""
RESULTS = ("result", "reference-result")
"""Parts that stand for predictions. They show the changes that no key of the protocol does."""
INPUTS = ("endpoint", "inputs", "data")
"""Parts that stand in for those, where other targets or samples must give other predictions."""
_NO_INPUTS = {
    *("title", "synthetic", "analyses", "metrics"),  # which move no prediction
    *("outcome", "endpoints", "cohorts", "splits", "hypotheses"),  # which have parts of their own
    *("model", "candidates", "references"),
}
_NO_OUTCOME_INPUTS = {"targets", "measure", "panel", "metrics", "continuous", "choose"}
_FILE_KEYS = ("path", "samples", "features", "outcomes")
_READING_KEYS = ("columns", "units", "covariates", "flip_outcomes")


@dataclass(frozen=True)
class Design:
    """A set of parts, each a kind and its details. It is empty for a run of version 0.1.0."""

    parts: frozenset[str]

    def of_kind(self, *kinds: str) -> frozenset[str]:
        return frozenset(part for part in self.parts if part.partition(" ")[0] in kinds)

    def without(self, *kinds: str) -> Self:
        return type(self)(self.parts - self.of_kind(*kinds))

    @property
    def samples(self) -> int:
        """How many the development cohorts hold, their holdout included; 0 if unknown."""
        return sum(int(part.split()[1]) for part in self.of_kind("samples"))

    def change_from(self, earlier: Self) -> str:
        """In words, the first part of `earlier` that this design does not keep; "" if none."""
        lost = (said for kind, said in CHOICES.items() if earlier.of_kind(kind) - self.parts)
        return next(lost, "")


def design_of(assembly: Assembly, folds: Sequence[Fold], observed: Floats) -> Design:
    """`folds` are the first split's, with their predictions of `observed`."""
    return Design(
        frozenset([*_scoring(assembly), *_inputs(assembly), *_models(assembly, folds, observed)])
    )


def added_models(assembly: Assembly, first: Design) -> list[str]:
    """The models that `first` lacked, and whose features its results could have suggested."""
    protocol = assembly.protocol
    return list(protocol.candidates)[len(first.of_kind("candidate")) :] + [
        name
        for name, model in protocol.references.items()
        if set(model.blocks) - {STRATUM_BLOCK}
        and f"reference {_short(model.as_json(Chosen.identity))}" not in first.parts
    ]


def _short(*parts: object) -> str:
    return digest(*parts)[:16]


def _scoring(assembly: Assembly) -> Iterator[str]:
    protocol, keys = assembly.protocol, assembly.keys
    cohorts = [keys.cohorts[name] for name in protocol.development]
    yield f"samples {len(assembly.rows('development', 'holdout'))}"
    yield "scoring " + _short(
        keys.seed,
        [one.holdout for one in cohorts],
        cohorts[0].bootstrap,
        keys.outcome.model_dump(include={"task", "scales", "primary_metric", "min_outcomes"}),
        protocol.panel_rule and protocol.panel_rule.identity(),
    )
    yield from (f"batches {one}" for one in BATCH_COLUMNS if one in assembly.internal.columns)
    first = keys.endpoints.get(assembly.targets[0])
    read_from = first.model_dump() if first else {}
    column = read_from.get("time") or read_from.get("column") or (first and assembly.targets[0])
    yield f"primary {_short(column)}"
    for at, (name, scheme) in enumerate(protocol.schemes.items()):
        split = keys.splits[name]
        yield f"split {at} {_short(split.by, split.pooling, scheme.identity())}"
    # A model counts by what it is, since its name could be handed to another.
    meant = {name: model.as_json(Chosen.identity) for name, model in protocol.models.items()}
    stated = [
        (
            at,
            without_defaults(one)
            | {
                "model": meant.get(str(one.model)),
                "versus": meant.get(str(one.versus), one.versus),
            },
        )
        for at, one in enumerate(keys.hypotheses.values())
        if one.cohort == "development"  # the unlock of any other cohort notes its own
    ]
    yield f"hypotheses {_short(stated)}"


def _inputs(assembly: Assembly) -> Iterator[str]:
    """What the models are given. No added target changes it, and added samples only its `data`."""
    keys = assembly.keys
    settings = plain(keys.model_dump(exclude=_NO_INPUTS), last_name)
    settings["outcome"] = plain(keys.outcome.model_dump(exclude=_NO_OUTCOME_INPUTS), last_name)
    for key, value in settings.items():
        for one in value.items() if isinstance(value, dict) else [value]:
            yield f"inputs {_short(key, one)}"
    yield from (f"endpoint {_short(one.model_dump())}" for one in keys.learned.values())
    yield from (f"inputs {_short(file.name, file.sha256)}" for file in assembly.files.inputs)
    # Covariates go by their columns, since a new sample may bring a new level.
    for block in set(measured_blocks(assembly.block_names)) - {COVARIATE_BLOCK}:
        yield f"inputs {_short(block, sorted(assembly.space.blocks[block]))}"
    yield from (f"inputs {_short('shared', b, sorted(own))}" for b, own in assembly.shared.items())
    for name in assembly.protocol.development:
        member, source = assembly.members[name], assembly.protocol.sources[name].identity(last_name)
        own = keys.cohorts[name].model_dump() | source
        yield f"inputs {_short([own.get(key) for key in _READING_KEYS])}"
        yield f"data {_short({k: v for k, v in source.items() if k not in _FILE_KEYS})}"
        files = {file.sha256 for file in member.inputs}.difference(member.outcome_digests)
        yield from (f"data {_short(one)}" for one in files)


def _models(assembly: Assembly, folds: Sequence[Fold], observed: Floats) -> Iterator[str]:
    """The order of candidates counts, since selection favours the earlier ones."""
    protocol = assembly.protocol
    candidates, imported = list(protocol.candidates), list(assembly.imported_folds)
    for name in [*protocol.models, *imported]:
        mark = _mark(name, folds, observed)
        if name in imported:
            place = f"imported {imported.index(name)}"
            yield from (place, f"imported-result {_short(place, mark)}")
            continue
        declared = _short(protocol.models[name].as_json(Chosen.identity))
        if name in candidates:
            place = f"candidate {candidates.index(name)} {declared}"
            yield from (place, f"result {_short(place, mark)}")
        else:
            yield from (f"reference {declared}", f"reference-result {_short(declared, mark)}")


def _mark(model: str, folds: Sequence[Fold], observed: Floats) -> float:
    """A number that moves with any prediction, but not with names, order or outcome units.

    It is the correlation over all cells, summed fold by fold to spare memory.
    """
    count, sums, products = 0, np.zeros(2), np.zeros((2, 2))
    for fold in folds:
        tested = observed[np.ix_(fold.test_rows, fold.test_targets)].ravel()
        predicted = fold.predicted[model].ravel()
        kept = np.isfinite(tested + predicted)
        pairs = np.array([tested[kept], predicted[kept]])
        count, sums, products = count + kept.sum(), sums + pairs.sum(1), products + pairs @ pairs.T
    centred = products - np.outer(sums, sums) / max(count, 1)
    if (np.diag(centred) <= 1e-12 * np.diag(products)).any():
        return 0.0
    return round(float(centred[0, 1] / np.sqrt(np.diag(centred).prod())), 6) + 0.0
