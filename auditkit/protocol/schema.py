"""The keys that the host knows. A plugin's own keys are checked by the plugin's class.

To add a key, add a field here: it is then validated, sealed, and typed in `Record.protocol`.
If its default would change a sealed study's results, annotate it with `Earlier`.
"""

from numbers import Real
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    model_validator,
)

from auditkit.contracts.base import Earlier
from auditkit.contracts.field_docs import Documented
from auditkit.contracts.names import IMPORTED
from auditkit.contracts.outcomes import BINARY, CONTINUOUS, OutcomeType, Survival
from auditkit.protocol.feature_keys import DerivedKeys, Features, Kept, SignatureKeys

BY_TARGET = ("target", "class")
"""The splits that hold out columns of outcomes, and not rows."""

_By = Literal["group", "stratum", "target", "class", "cohort"]
_BY_SYNONYMS = {"patient": "group", "lineage": "stratum", "drug": "target", "dataset": "cohort"}


def _distinct(names: list[str]) -> list[str]:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f'"{name}" is listed twice')
        seen.add(name)
    return names


def _all_as_none(value: Any) -> Any:
    if isinstance(value, str) and value.lower() != "all":
        raise ValueError('should be a list of names, such as ["EGFR"], or "all"')
    return None if isinstance(value, str) else value


def _name_as_table(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _as_labels(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    return [
        f"{one:g}" if isinstance(one, float) else str(one) if isinstance(one, int) else one
        for one in values
    ]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _files_by_name(value: Any) -> Any:
    files = value.values() if isinstance(value, dict) else [value]
    if value is not None and not all(isinstance(file, str) for file in files):
        raise ValueError('should be a file, or files by model: { network = "network.csv" }')
    return value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _name_or_number(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise ValueError('should be one model\'s name, such as "marker", or a number, such as 0.3')
    return value


def _british(value: Any) -> Any:
    return value.lower().replace("ize", "ise") if isinstance(value, str) else value


Alignment = Literal["standardise", "quantile-map"]
_Label = str | float | bool
Labels = Annotated[
    list[str], BeforeValidator(_as_labels, json_schema_input_type=list[_Label] | _Label)
]
Names = Annotated[list[str], Field(min_length=1), AfterValidator(_distinct)]
Targets = Annotated[
    Names | None, BeforeValidator(_all_as_none, json_schema_input_type=Names | Literal["all"])
]


class Keys(Documented, BaseModel):  # the linter knows pydantic only by this name
    """A table of keys. Each field's docstring is its entry in the manual and the JSON Schema."""

    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False)


class PluginKeys(Keys):
    """A plugin's name, and beside it the plugin's own keys."""

    model_config = ConfigDict(extra="allow")
    name: str


Named = Annotated[
    PluginKeys, BeforeValidator(_name_as_table, json_schema_input_type=PluginKeys | str)
]


class OutcomeKeys(Keys):
    """What is predicted, and how predictions are judged."""

    measure: str
    """What the outcome is, such as "gene_effect" or "auc". Sources choose their file by it."""
    targets: Targets = None
    """The genes or drugs to predict, or "all"."""
    task: Literal["per-target", "pooled"] = "per-target"
    """One model for each target, or one over all sample-target rows."""
    primary_metric: str = CONTINUOUS.metrics[0]
    """Tunes settings, selects the candidate and heads the report. `auditkit plugins metric` lists
    the choices. By default "spearman", or "auroc" for a binary endpoint and "c_index" for
    survival."""
    scales: Literal["keep", "zscore", "rank"] | None = None
    """How to pool development cohorts whose scales differ: as given, or within each cohort."""
    panel: Literal["preselected", "independent"] = "preselected"
    """With "independent", you give your word that the targets were chosen without these samples."""
    choose: Named | None = None
    """A rule that picks the panel from `targets`, on development rows only."""
    min_outcomes: int = Field(10, ge=3)
    """A target with fewer measured samples in a cohort is not evaluable there. For an endpoint,
    events are counted; for a binary one, the rarer class."""
    continuous: Annotated[bool, Earlier(True)] = False
    """True if the targets are measurements, although they look like yes and no, or like a time and
    a status."""
    target_features: str | None = None
    """For a pooled task: a table of numbers with a row for each target. It makes the block
    "target_features"."""
    within_targets: Annotated[bool, Earlier(False)] = True
    """A pooled task is scored within each target that it was trained on, and against that target's
    own mean. It is false only in a study that version 0.1.0 began."""


class EndpointKeys(Keys):
    """A binary or survival outcome. It is learned as a target, unless it has a `score`."""

    type: Annotated[Literal["binary", "survival"], BeforeValidator(_lower)]
    """Whether an event happened, or how long it took."""
    column: str | None = None
    """Binary: the outcome table's column, by default the endpoint's name."""
    time: str | None = None
    """Survival: the column of the time to the event, or to the end of follow-up."""
    status: str | None = None
    """Survival: the column that says whether follow-up ended in the event."""
    horizon: float | None = Field(None, gt=0)
    """Survival: the time at which follow-up is censored, and by which risk is predicted."""
    event: Labels = []
    """The labels that mean the event, where they are not 1, yes or true."""
    no_event: Labels = []
    """The labels that mean no event. If you give them, any further label is refused."""
    missing: Labels = []
    """Labels that mean "not measured", besides a blank and NA."""
    score: str | None = None
    """The target whose prediction is judged against this endpoint."""
    expect: Annotated[Literal["lower", "higher"] | None, BeforeValidator(_lower)] = None
    """Which way that prediction should lie where the event occurs, after any `flip_outcomes`."""
    cut: float | Literal["median"] = "median"
    """The value of that prediction which divides the samples in two, for curves and rates."""
    adjust: Annotated[
        list[str],
        BeforeValidator(_as_list, json_schema_input_type=list[str] | str),
        AfterValidator(_distinct),
    ] = []
    """Covariates of the cohort. The effect is also given adjusted for them, on complete cases."""
    treatment: str | None = None
    """The covariate that holds the treatment arm, for its interaction with the prediction."""
    treated: Labels = []
    """The labels of the treated arm, where they are not 1, yes or true."""
    control: Labels = []
    """The labels of the comparison arm, where more than one other label is left."""

    @property
    def outcome_type(self) -> OutcomeType:
        return BINARY if self.type == "binary" else Survival(self.horizon)

    def columns(self, name: str) -> list[str]:
        """The columns of the endpoint of that name: its time, if it has one, and then its event."""
        return [str(self.time), str(self.status)] if self.time else [self.column or name]


class CohortKeys(Keys):
    """A cohort. Further keys belong to its source."""

    model_config = ConfigDict(extra="allow")
    role: Literal["development", "validation", "exploratory", "projection"]
    """Models learn from development cohorts. A projection has no outcomes."""
    source: str
    """The plugin that describes the cohort's files."""
    holdout: float = Field(0.0, ge=0, lt=1)
    """The share of a development cohort that is locked away, by whole patients."""
    targets: Targets = None
    """This cohort's targets, where they are not those of `[outcome]`."""
    scale: str | None = None
    """Names the outcome's scale. Cohorts share a scale only if its name is the same."""
    aliases: str | None = None
    """An HGNC table, to match genes that were renamed."""
    synonyms: dict[str, str] | None = None
    """This cohort's names for targets, each with the study's: { Pevonedistat = "MLN4924" }."""
    numbering: Annotated[Literal["own", "shared"] | None, BeforeValidator(_lower)] = None
    """Where two cohorts both count their samples or patients from 1: "own" if this cohort's
    numbers are unrelated to any other's, or "shared" if one number means the same in both."""
    exact_ids: Annotated[bool, Earlier(True)] = False
    """Not for you to write. A cohort that 0.1.0 sealed has it, and keeps that version's rules for
    ids, patients, profiles and values."""
    missing_codes: dict[str, list[FiniteFloat]] | None = None
    """For "outcomes" or a block, the numbers that stand for "missing": { outcomes = [-999] }."""
    real_values: dict[str, list[FiniteFloat]] | None = None
    """Listed likewise, numbers that look like such a code or an overflow, but were measured."""
    censored_values: Literal["refuse", "bound"] = "refuse"
    """With "bound", a cell such as ">8" is read as 8. The report counts these cells."""
    lineages: dict[str, str] | None = None
    """This cohort's names for lineages, each with the development cohort's: { Gut = "Bowel" }."""
    intervals: Literal["jackknife", "percentile"] = "jackknife"
    """How 95% intervals are made. Choose "percentile" only to reproduce a paper that used it."""
    bootstrap: Literal["groups", "within-strata"] = "groups"
    """Resample whole patients from the cohort, or from each stratum."""
    alternative: Literal["two-sided", "greater"] | None = None
    """For permutation tests: by default "greater" in a development cohort, else "two-sided"."""
    resamples: int | None = Field(None, ge=20, le=100_000)
    """For percentile intervals: by default 2,000 in a development cohort, else 5,000."""
    permutations: int | None = Field(None, ge=20, le=100_000)
    """Permutations: by default 2,000 in a development cohort, else 5,000."""
    min_coverage: float = Field(0.8, gt=0, le=1)
    """A target is predicted only if this share of what its model relies on is measured."""
    allow_shift: bool = False
    """Seal although a block is on another scale than in training. The report says so."""
    align: Annotated[Alignment | None, BeforeValidator(_british)] = None
    """For a cohort on another platform: map each feature onto the training rows' mean and standard
    deviation, or onto their quantiles. It is done before the seal, from features alone."""
    adapt: list[Named] = []
    """Domain adaptations, each reported beside the unadapted model."""
    exposed: bool = False
    """You have seen these outcomes before, so the label is "exploratory" at best."""
    predictions: Annotated[
        str | dict[str, str] | None,
        BeforeValidator(_files_by_name, json_schema_input_type=str | dict[str, str]),
    ] = None
    """A table of predictions made elsewhere, to be sealed as the model "imported"; or several, each
    under its model's name. A development cohort's are out-of-fold, with a column `fold`."""
    commitment: str | None = None
    """A custodian's commitment, which stands in for outcomes that you do not hold."""

    @property
    def imported(self) -> dict[str, str]:
        """The file of each model that was made elsewhere."""
        if isinstance(self.predictions, dict):
            return self.predictions
        return {IMPORTED: self.predictions} if self.predictions else {}


class ModelDefaults(Keys):
    """The screen and the learner of every model that names none.

    A model with neither, here or in its own table, is the default model of its type of outcome.
    """

    screen: Named = PluginKeys(name="correlation")
    """Chooses features in each training fold."""
    learner: Named = PluginKeys(name=CONTINUOUS.learner)
    """Fits the chosen features. Lists of values make the grid."""
    features: Features | None = None
    """Only these features: "shared" for those that every cohort measures, or a list of names. In a
    list, "{target}" is the target's own gene, and { file = "markers.csv" } a table of features."""
    keep: Kept | None = None
    """Features that pass any screen, listed as for `features`."""


class ModelKeys(Keys):
    """A candidate or a reference."""

    blocks: Names
    """Feature blocks. "stratum" is the lineage, as indicators."""
    screen: Named | None = None
    """Overrides the screen of `[model]`."""
    learner: Named | None = None
    """Overrides the learner of `[model]`."""
    features: Features | None = None
    """Overrides the features of `[model]`; "all" lifts their limit."""
    keep: Kept | None = None
    """Overrides the kept features of `[model]`."""


class SplitKeys(PluginKeys):
    """A way to split the development rows. Further keys belong to its scheme."""

    by: Annotated[
        _By,
        BeforeValidator(
            lambda by: _BY_SYNONYMS.get(by, by) if isinstance(by, str) else by,
            json_schema_input_type=Literal[_By, *_BY_SYNONYMS],
        ),
    ] = "group"
    """What is held out whole: a patient, a lineage, a target, a class of targets or a cohort."""
    inner_folds: int = Field(5, ge=2)
    """Folds within each training part, which tune the settings."""
    pooling: Literal["centred", "plain"] = "centred"
    """Remove each fold's training mean before a correlation pools the folds. Choose "plain" only
    to reproduce a paper that did not."""
    classes: str | None = None
    """With `by = "class"`: a table of two columns, the target and its class."""


class HypothesisKeys(Keys):
    """What would count as success, stated before the unlock."""

    cohort: str
    """Where it is tested: an external cohort, "holdout", or "development" for cross-validation."""
    versus: Annotated[str | float, BeforeValidator(_name_or_number)]
    """What the model must beat: another model's name, or a value of the metric."""
    model: str | None = None
    """By default the selected candidate. A model that is named here is confirmatory."""
    target: str | None = None
    """One target or endpoint. By default, the mean over all targets."""
    metric: Annotated[str | None, BeforeValidator(_lower)] = None
    """By default the primary metric."""
    margin: float = 0.0
    """The gain that the model must exceed. A negative margin tests non-inferiority."""


class ProtocolKeys(Keys):
    """An auditkit protocol."""

    title: str = Field(min_length=1, max_length=300)
    """Heads the report."""
    seed: int = Field(ge=0, lt=2**53)
    """Every split and resample derives from it."""
    require_blocks: Literal["all", "any"] = "all"
    """With "any", samples that lack some blocks, or nearly all of one, are kept and imputed."""
    clip_features: Annotated[bool, Earlier(False)] = True
    """A new feature value is held within the training range, widened by its own width each side."""
    seal_all_candidates: Annotated[bool, Earlier(False)] = True
    """Every candidate is sealed and scored wherever it can be, and not the selected one alone."""
    rank_folds: Annotated[bool, Earlier(False)] = True
    """Not for you to write. Cross-validation pools the ranks of a model of categories. It is false
    only in a study that was sealed without them."""
    gap_patterns: Annotated[bool, Earlier(False)] = True
    """Not for you to write. A win must hold among samples that lack the same features. It is false
    only in a study that was sealed without that test."""
    fair_fits: Annotated[bool, Earlier(False)] = True
    """Not for you to write. A baseline that a candidate extends is fitted again by standard
    learners. It is false only in a study that was sealed without those fits."""
    synthetic: bool = False
    """The data are made up. Every page and figure then says so."""
    outcome: OutcomeKeys
    endpoints: dict[str, EndpointKeys] = {}
    """Binary and survival outcomes, such as response and relapse."""
    cohorts: dict[str, CohortKeys] = Field(min_length=1)
    """Development cohorts count as earlier than external ones, which follow in this order."""
    model: ModelDefaults = ModelDefaults()
    candidates: dict[str, ModelKeys] = {}
    """Simplest first: the one-standard-error rule follows this order."""
    references: dict[str, ModelKeys] = {}
    """Baselines that cannot be selected. The training mean is always one."""
    derived: dict[str, DerivedKeys] = {}
    """Blocks of ranks within each sample, or of scores for gene sets."""
    signatures: dict[str, SignatureKeys] = {}
    """Published models with fixed weights, which are validated without fitting."""
    splits: dict[str, SplitKeys] = {"nested": SplitKeys.model_validate({"name": "group-kfold"})}
    """The first split selects the candidate and its settings."""
    hypotheses: dict[str, HypothesisKeys] = {}
    """The claims to test. The first is primary."""
    analyses: dict[str, dict[str, Any] | bool] = {}
    """Options by analysis; `true` adds one with its defaults, and `false` turns one off."""
    metrics: dict[str, dict[str, Any] | Literal[True]] = {}
    """Metrics to report besides the usual ones: each with its options, or `true` for none."""

    @model_validator(mode="after")
    def _fill_defaults_by_role(self) -> Self:
        for cohort in self.cohorts.values():
            internal = cohort.role == "development"
            cohort.resamples = cohort.resamples or (2000 if internal else 5000)
            cohort.permutations = cohort.permutations or (2000 if internal else 5000)
            cohort.alternative = cohort.alternative or ("greater" if internal else "two-sided")
        return self

    @model_validator(mode="after")
    def _fill_defaults_by_outcome_type(self) -> Self:
        if self.outcome.targets is None and self.learned:
            self.outcome.targets = list(self.learned)
        if self.learned and "primary_metric" not in self.outcome.model_fields_set:
            self.outcome.primary_metric = self.outcome_type.metrics[0]
        return self

    @property
    def pooled(self) -> bool:
        """True if one model serves all targets."""
        return self.outcome.task == "pooled"

    @property
    def outcome_type(self) -> OutcomeType:
        """The type of the first target, whose layer selects the candidate and heads the report."""
        return self.target_types[0]

    @property
    def target_types(self) -> list[OutcomeType]:
        """Each type that a target has, in the targets' order."""
        targets = self.outcome.targets if self.endpoints else None
        return list(dict.fromkeys(map(self.type_of, targets or ()))) or [CONTINUOUS]

    def type_of(self, name: str) -> OutcomeType:
        """The type of a target or of a scored endpoint."""
        return self.endpoints[name].outcome_type if name in self.endpoints else CONTINUOUS

    @property
    def learned(self) -> dict[str, EndpointKeys]:
        """The endpoints that are targets: their risks are predicted here, or imported."""
        return {name: keys for name, keys in self.endpoints.items() if not keys.score}

    @property
    def scored(self) -> dict[str, EndpointKeys]:
        """The endpoints against which a target's prediction is judged."""
        return {name: keys for name, keys in self.endpoints.items() if keys.score}

    @property
    def derived_from(self) -> dict[str, list[str]]:
        """The blocks that each derived block, and each signature, reads."""
        ranks = {name: [keys.ranks_of] for name, keys in self.derived.items()}
        return ranks | {name: keys.blocks for name, keys in self.signatures.items()}

    @property
    def leading_import(self) -> str | None:
        """The model of a study without candidates: the first that its cohorts import."""
        if self.candidates:
            return None
        return next((name for one in self.cohorts.values() for name in one.imported), IMPORTED)

    @property
    def imported_out_of_fold(self) -> list[str]:
        """The models whose predictions for the development rows were made elsewhere."""
        own = (self.cohorts[name].imported for name in self.cohorts_of("development"))
        return list(dict.fromkeys(model for models in own for model in models))

    def cohorts_of(self, *roles: str) -> list[str]:
        """The names of the cohorts that have one of these roles."""
        return [name for name, cohort in self.cohorts.items() if cohort.role in roles]
