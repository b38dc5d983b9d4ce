"""The nouns and display names with which a report reads. They never change a result."""

import tomllib
from collections.abc import Iterable
from functools import cache, cached_property
from typing import Annotated, Any

import polars as pl
from pydantic import BeforeValidator, Field

from auditkit.contracts import words
from auditkit.contracts.formats import Vocabulary
from auditkit.contracts.names import MEAN
from auditkit.errors import suggest
from auditkit.protocol.schema import Keys
from auditkit.record.direction import known_measure
from auditkit.record.study import Record
from auditkit.report import nouns
from auditkit.report.authors import Authors
from auditkit.resources import registry


def _with_plural(noun: Any) -> Any:
    return [noun, f"{noun}s"] if isinstance(noun, str) else noun


_Word = Annotated[str, Field(pattern=r"\S", max_length=80)]
_Phrase = Annotated[str, Field(pattern=r"\S", max_length=200)]
_Noun = Annotated[list[_Word], BeforeValidator(_with_plural), Field(min_length=2, max_length=2)]


class _CohortWords(Keys):
    name: _Word | None = None
    sample: _Noun | None = None
    measured: _Phrase | None = None


def _named(cohort: Any) -> Any:
    return {"name": cohort} if isinstance(cohort, str) else cohort


class WordKeys(Keys):
    """The table [words] of authors.toml. A noun is a word, or its singular and its plural."""

    sample: _Noun | None = None
    target: _Noun | None = None
    group: _Noun | None = None
    time: _Word | None = None
    outcome: _Word | None = None
    population: _Phrase | None = None
    meaning: Annotated[str, Field(max_length=300)] | None = None
    cohorts: dict[str, Annotated[_CohortWords, BeforeValidator(_named)]] = Field(
        default_factory=dict
    )
    models: dict[str, _Word] = Field(default_factory=dict)
    targets: dict[str, _Word] = Field(default_factory=dict)
    blocks: dict[str, _Word] = Field(default_factory=dict)
    columns: dict[str, _Word] = Field(default_factory=dict)


class WordedRecord(Record):
    """A record whose findings read in the authors' words, or else in those of its sources."""

    def __init__(self, record: Record, own: WordKeys) -> None:
        later = len(record.entries) < len(record.ledger.entries)
        super().__init__(record.ledger, len(record.entries) if later else None)
        self.protocol, self.own_words = record.protocol, own
        self._vocabularies: dict[str | None, Vocabulary] = {}
        self._sample_noun = cache(self._find_sample_noun)

    def vocabulary(self, cohort: str | None) -> Vocabulary:
        if cohort not in self._vocabularies:
            known = {
                "sample": self._sample_noun(cohort),
                "target": self.own_words.target or _with_plural(self._target_noun),
                "group": self._group_noun,
            }
            self._vocabularies[cohort] = Vocabulary(
                {general: (noun[0], noun[1]) for general, noun in known.items() if noun},
                {**super().vocabulary(cohort).names, **self._names},
                self.own_words.time or nouns.time_unit(self),
                self._lacks | self._lacks_in(cohort),
            )
        return self._vocabularies[cohort]

    @property
    def outcome(self) -> str:
        """What was predicted, as a biologist names it."""
        measure = words.measure(self.protocol.outcome.measure)
        return self.own_words.outcome or self._measure.get("outcome", measure)

    @property
    def meaning(self) -> str:
        """What the outcome is and which way it runs in this report, if that is known."""
        own, known = self.own_words.meaning, self._measure
        flips = [] if self.protocol.learned else self.flips
        said = f"The authors state: “{words.sentence(own)}”" if own else ""
        if own is None and known:
            runs = "" if any(flips) else known["runs"]
            said = words.sentence(f"The predicted outcome is {known['named']}{runs}")
        if not any(flips):
            return said
        return (
            f"{said} The outcome’s sign was changed{'' if all(flips) else ' in some cohorts'} for "
            "the analysis. Throughout this report, a lower outcome or prediction therefore means "
            "more sensitive, or more dependent, and a negative weight points that way."
        ).lstrip()

    @property
    def population(self) -> str:
        """Completes "We predicted the outcome in ...", if the authors or the files' names can."""
        name = nouns.data_set_name(self)
        return self.own_words.population or (name and f"the data set “{name}”")

    @property
    def measured(self) -> dict[str, str]:
        """By cohort, what the authors say was measured there."""
        return {name: one.measured for name, one in self.own_words.cohorts.items() if one.measured}

    @property
    def covariates(self) -> list[str]:
        """The columns that the protocol names as covariates, or adjusts for."""
        listed = [cohort.get("covariates") for cohort in self.protocol.cohorts.values()]
        for endpoint in self.protocol.endpoints.values():
            listed += [endpoint.adjust, [endpoint.treatment]]
        names = (name for one in listed if isinstance(one, list) for name in one if name)
        return list(dict.fromkeys(names))

    @property
    def _column_names(self) -> dict[str, str]:
        return {name: nouns.column_name(name) for name in self.covariates} | self.own_words.columns

    @property
    def _measure(self) -> dict[str, str]:
        return {} if self.protocol.learned else known_measure(self.protocol.outcome.measure)

    @property
    def _target_noun(self) -> str:
        return "endpoint" if self.protocol.learned else self._measure.get("target", "target")

    def _find_sample_noun(self, cohort: str | None) -> list[str] | None:
        """A cohort's own noun. Several cohorts have one only if they agree on it."""
        keys = self.protocol
        if cohort not in keys.cohorts:
            names = keys.cohorts_of("development") if cohort else list(keys.cohorts)
            each = [self._sample_noun(name) for name in names]
            return each[0] if each and all(noun == each[0] for noun in each) else None
        assert cohort
        if (
            own := self.own_words.cohorts.get(cohort, _CohortWords()).sample
            or self.own_words.sample
        ):
            return own
        noun = nouns.sample_noun(self, cohort, self._samples.filter(cohort=cohort))
        return _with_plural(noun) if noun else None

    @cached_property
    def _group_noun(self) -> list[str] | None:
        """Donors, where every sample is known to have one and is not itself a patient."""
        kinds = [self._sample_noun(name) for name in self.protocol.cohorts]
        unknown = any(facts["groups_unknown"] for facts in self.cohorts.values())
        donated = all(kind and kind[0] != "patient" for kind in kinds)
        return self.own_words.group or (_with_plural("donor") if donated and not unknown else None)

    @cached_property
    def _samples(self) -> pl.DataFrame:
        columns = ("cohort", "sample", "group", "stratum", "part", "excluded")
        return self.scan("samples").select(columns).collect()

    def _lacks_in(self, cohort: str | None) -> set[str]:
        """Permutation tests shuffle within strata wherever a cohort has several."""
        rows = self._samples.filter(pl.col("excluded").fill_null("") == "")
        own = rows.filter(part=cohort) if cohort == "holdout" else rows.filter(cohort=cohort or "")
        return {"one_lineage"} if own["stratum"].n_unique() > 1 else set()

    @cached_property
    def _lacks(self) -> frozenset[str]:
        return nouns.lacks(self, self._samples)

    def _cohort_names(self, cohort: str) -> tuple[str, str]:
        if own := self.own_words.cohorts.get(cohort, _CohortWords()).name:
            return own, own
        noun = None if self._sample_noun(None) else self._sample_noun(cohort)
        return nouns.cohort_names(self, cohort, noun[0] if noun else "")

    @property
    def _target_names(self) -> dict[str, str]:
        """A study's only endpoint is its outcome, whatever key the protocol gives it."""
        sole = self.protocol.learned and len(self.protocol.endpoints) == len(self.targets) == 1
        return ({self.targets[0]: self.outcome} if sole else {}) | self.own_words.targets

    @cached_property
    def _names(self) -> dict[str, dict[str, str]]:
        keys, own = self.protocol, self.own_words
        models = {name: self._model_names(name) for name in self.model_names}
        blocks = {name: words.spaced(name) for name in self.block_names}
        cohorts = {name: self._cohort_names(name) for name in keys.cohorts}
        given = {name: one.name for name, one in own.cohorts.items() if one.name}
        tested = {one.target for one in keys.hypotheses.values() if one.target} - {*keys.endpoints}
        outcomes = {one: f"{self.outcome} for {own.targets.get(one, one)}" for one in tested}
        return {
            "outcome": {"": self.outcome} | outcomes,
            "measure": {keys.outcome.measure: self.outcome},
            "model": {name: pair[0] for name, pair in models.items()},
            "model-label": {name: pair[1] for name, pair in models.items()},
            "cohort": {"holdout": "the holdout"}
            | given
            | {name: pair[0] for name, pair in cohorts.items()},
            "cohort-label": {"holdout": "holdout"}
            | given
            | {name: pair[1] for name, pair in cohorts.items()},
            "target": self._target_names,
            "column": self._column_names,
            "block": blocks | {"stratum": "tissue type"} | own.blocks,
            "split": {
                name: "cross-validation"
                + (f" ({words.spaced(name)})" if len(keys.splits) > 1 else "")
                for name in keys.splits
            },
            # What a split holds out tells it apart, unless another split holds out the same.
            "split-aside": {
                name: ""
                for name, split in keys.splits.items()
                if [other.by for other in keys.splits.values()].count(split.by) == 1
            },
        }

    @property
    def model_names(self) -> list[str]:
        """The declared models, and those that were made elsewhere."""
        scored: list[str] = []
        if "metrics" in self.table_names:
            scored = self.overall_metrics()["model"].to_list()
        return list(dict.fromkeys([*self.protocol.models, *scored]))

    @property
    def block_names(self) -> list[str]:
        used = (block for model in self.protocol.models.values() for block in model.blocks)
        held = (block for facts in self.cohorts.values() for block in facts["blocks"])
        return list(dict.fromkeys([*used, *held]))

    def _model_names(self, model: str) -> tuple[str, str]:
        """A model's name in a sentence, and as a label."""
        if own := self.own_words.models.get(model):
            return own, words.capital(own.removeprefix("the "))
        if model == MEAN and self.protocol.learned:
            return "the average risk", "Average risk"
        if model == MEAN:
            return words.model(model), words.model_label(model)
        usual = registry("nouns")["references"]
        if model in usual and model in self.protocol.references:
            return usual[model][0], usual[model][1]
        name, keys = words.spaced(model), self.protocol.models.get(model)
        if keys and keys.blocks[1:] and model.startswith(f"{keys.blocks[0]}_"):
            first = words.spaced(keys.blocks[0])
            rest = name.removeprefix(f"{first} ")
            if all(rest in words.spaced(block) for block in keys.blocks[1:]):
                name = f"{first} + {rest}"
        label = words.capital(name) if name.islower() else name
        return f"the {name.removesuffix(' model')} model", label


def worded(record: Record, authors: Authors) -> WordedRecord:
    """The record in the words of `authors`, whose names must all be the study's."""
    problems, written = authors.problems(), tomllib.loads(authors.text).get("words", {})
    own = problems.validate(WordKeys, written, ("words",)) or WordKeys()
    if isinstance(record, WordedRecord) and record.own_words == own:
        problems.raise_any()
        return record
    result = WordedRecord(record, own)

    def check(table: str, known: Iterable[str]) -> None:
        names = list(known)
        for name in sorted(getattr(own, table).keys() - set(names)):
            message = f'the study has no {table[:-1]} "{name}". {suggest(name, names)}'
            problems.add(("words", table, name), message)

    check("cohorts", [*record.protocol.cohorts, *(one.name for one in record.dropped)])
    check("targets", [*record.targets, *record.protocol.endpoints])
    if own.models or own.blocks:
        check("models", result.model_names)
        check("blocks", result.block_names)
    for table in ("models", "targets"):
        shown = list(getattr(own, table).values())
        for name, display in getattr(own, table).items():
            if shown.count(display) > 1:
                problems.add(("words", table, name), f"two {table} have this name. Change one.")
    problems.raise_any()
    return result
