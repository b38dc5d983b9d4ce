"""What the record says of a study's models and their validation, for the checklists."""

from collections.abc import Mapping

import polars as pl

from auditkit.contracts import words
from auditkit.protocol.sealed import SealedModel
from auditkit.report.checklists.facts import Facts, Inapplicable, clauses
from auditkit.report.evidence import LayerFacts, has_holdout, held_out, scheme
from auditkit.report.final_model import final_model
from auditkit.resources import registry

_SHARED = {
    "target": "; the same samples stand on both sides",
    "class": "; the same samples stand on both sides",
    "cohort": "; a sample that two cohorts share stands on both sides",
}


class ModelFacts(Facts):
    def models(self) -> str:
        listed = self.say("{names:model|series 8}", names=list(self.candidates))
        learners = self._described("learner")
        return f"Candidates: {listed}; a table gives their inputs. Learner of {learners}"

    def _described(self, part: str) -> str:
        parts = {
            name: self.methods.features.drawn_on(name)
            if part == "screen"
            else words.phrase(model.learner.description)
            for name, model in self.candidates.items()
        }
        distinct = set(parts.values())
        if len(distinct) == 1 < len(parts):
            return f"each candidate: {distinct.pop()}."
        return clauses(self.named("model", parts))

    def _of_learners(self, models: Mapping[str, SealedModel], fact: str) -> str | None:
        """None if the registry does not know the fact of every one of their learners."""
        known = {
            self.say("{name:model}", name=name): registry("losses")
            .get(model.learner.name, {})
            .get(fact)
            for name, model in models.items()
        }
        return clauses(known, len(known)) if all(known.values()) else None

    def loss(self) -> str | None:
        losses = self._of_learners({**self.candidates, **self.declared.references}, "loss")
        return losses and f"Loss of {losses}"

    def regularisation(self) -> str | None:
        restraints = self._of_learners(self.candidates, "restraint")
        return restraints and f"Regularisation of {restraints}"

    def parameters(self) -> str | None:
        if not all(
            registry("losses").get(model.learner.name, {}).get("linear")
            for model in self.candidates.values()
        ):
            return None
        return "Each fit has a weight for each of its features, and an intercept."

    def screening(self) -> str:
        return (
            f"Features of {self._described('screen')} Among the features in the input files, the "
            "study selects on training rows alone."
        )

    def preprocessing(self) -> str:
        return (
            "A missing value takes the feature’s median, and each feature is standardised. Both "
            "are learned from each fit’s training rows alone."
        )

    def _fits(self, by: str, column: str) -> dict[str, str]:
        if (fits := self.table("fits")) is None:
            return {}
        own = fits.filter(pl.col("model").is_in(list(self.candidates)), cohort="development")
        spans = own.group_by(by, maintain_order=True).agg(
            low=pl.col(column).min(), high=pl.col(column).max()
        )
        return {
            name: f"{low:,}" + f" to {high:,}" * (high != low)
            for name, low, high in spans.collect().rows()
        }

    def features(self) -> str | None:
        parts = self._fits("model", "features")
        return f"Features in each fit of {clauses(self.named('model', parts))}" if parts else None

    def fold_sizes(self) -> str | None:
        parts = self.named("split", self._fits("split", "rows"))
        listed = "The table “splits” lists every training and test unit."
        return f"Training rows in each fit of {clauses(parts)} {listed}" if parts else None

    def tuning(self) -> str:
        own = self.methods.self_tuning
        if not self.methods.tuned:
            return own or "Nothing was tuned: the protocol fixes every setting."
        metric = self.record.tuning_metric.title
        which = "the settings of each model with a grid" if own else "the settings"
        return (
            f"Inner folds of each training part chose {which}, by convergence and then by "
            f"{metric}; the table “settings” holds each choice. {own}"
        ).strip()

    def selection(self) -> str | None:
        if len(self.candidates) == 1:
            return "There is one candidate, so none was selected over another."
        if self.record.selected:
            wording = "The one-standard-error rule on out-of-fold scores chose {name:model}."
            return self.say(wording, name=self.record.selected)
        developed = self.record.stage("develop")
        return "No candidate was selected: all are reported." if developed else None

    def frozen_model(self) -> str | None:
        if not self.record.stage("develop"):
            return None
        if not self.record.selected:
            return "The study compares candidates, and freezes no final model."
        return final_model(self.record)

    def baselines(self) -> str:
        return self.say(
            "References: {names:model|series}.{first:if  The first candidate is {first:model}.}",
            names=list(self.declared.references),
            first=next(iter(self.candidates)) if len(self.candidates) > 1 else "",
        )

    def output(self) -> str:
        return self.methods.endpoints.output

    def imbalance(self) -> str | None:
        """Only the authors know what an outside learner, or a model made elsewhere, did."""
        if not self.declared.learned:
            return Inapplicable("The outcome is modelled as continuous, so there are no classes.")
        learners = {model.learner.name for model in self.declared.models.values()}
        if self.imported or not learners <= set(registry("losses")) - {"fixed"}:
            return None
        return "auditkit resamples and reweights no class, which would distort the risks."

    def prediction(self) -> str:
        later = any(layer.role != "development" for layer in self.layers)
        return "Development rows are predicted by the fit that left them out." + later * (
            " Other cohorts are predicted by a frozen model, and the predictions are sealed."
        )

    def updating(self) -> str:
        said = [
            f"For {name}, the adaptation “{adapter.name}” is reported beside the frozen model."
            for name, cohort in self.cohorts.items()
            for adapter in cohort.adapt
        ]
        late = [amendment for amendment in self.methods.amendments if amendment["opened"]]
        if not all(amendment["added"] for amendment in late):
            said.append("The protocol was amended after an unlock; Methods give the reason.")
        elif added := words.series(name for amendment in late for name in amendment["added"]):
            said.append(f"Adding {added} after an unlock changed no model.")
        if has_holdout(self.record) and len(self.development) < len(self.cohorts):
            said.append(
                "For external cohorts the model is refitted with the holdout’s rows, once these "
                "are evaluated; its features and its recipe stay fixed."
            )
        elif has_holdout(self.record):
            said.append(
                "The model is refitted with the holdout’s rows, once these are evaluated; "
                "no result uses that fit."
            )
        return " ".join(said) or Inapplicable("No model was updated on evaluation data.")

    def splits(self) -> str:
        vocabulary = self.record.vocabulary(None)
        parts = {name: scheme(one, vocabulary) for name, one in self.declared.splits.items()}
        later = {one.where: self._overlaps(one) for one in self.layers if one.role != "development"}
        apart = words.series(where for where, overlaps in later.items() if not overlaps)
        mixed = words.series(where for where, overlaps in later.items() if overlaps)
        return (
            f"In {clauses(self.named('split', parts))}"
            + f" Kept apart from development: {apart}." * bool(apart)
            + f" Not kept apart from the samples analysed earlier: {mixed}." * bool(mixed)
        )

    def _overlaps(self, layer: LayerFacts) -> bool:
        seal = self.record.stage(f"seal:{layer.cohort}")
        return layer.drawn_late or bool(seal and seal["overlap"])

    def grouping(self) -> str:
        parts = {
            name: f"whole {held_out(one.by, self.record.vocabulary(None))} are held out"
            + (", each with all its known samples" if one.by == "group" else "")
            + _SHARED.get(one.by, "")
            for name, one in self.declared.splits.items()
        }
        return (
            f"In {clauses(self.named('split', parts))}"
            + " The holdout is made of whole groups." * has_holdout(self.record)
        )

    def repeats(self) -> str | None:
        if (splits := self.table("splits")) is None:
            return None
        counts = dict(splits.group_by("split").agg(pl.col("fold").n_unique()).collect().rows())
        parts = {
            name: words.count(counts[name], "seeded repeat")
            if one.repeated
            else _passes(splits.filter(split=name), counts[name])
            for name, one in self.declared.splits.items()
        }
        return f"In {clauses(self.named('split', parts))} The study’s seed is {self.declared.seed}."


def _passes(split: pl.LazyFrame, folds: int) -> str:
    """How often a split tests each unit, in words."""
    tested = split.filter(pl.col("inner_fold").is_null(), part="test")
    passes = tested.select(pl.len() // pl.col("unit").n_unique()).collect().item()
    each = words.count(folds // passes, "fold")
    return f"one pass over {each}" if passes == 1 else f"{passes} passes, each over {each}"
