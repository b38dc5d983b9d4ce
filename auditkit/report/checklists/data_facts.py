"""What the record says of a study's data and provenance, for the checklists."""

from functools import cached_property

import numpy as np
import polars as pl

from auditkit.contracts import words
from auditkit.contracts.outcomes import Survival
from auditkit.record.files import OUTCOMES
from auditkit.report.checklists.facts import Facts, Inapplicable, clauses, short_name
from auditkit.report.evidence import tally


class DataFacts(Facts):
    def releases(self) -> str | None:
        parts = {}
        for name in self.cohorts:
            facts = self.record.cohorts[name]
            provider = facts["provider"]
            if facts["synthetic"]:
                parts[name] = "synthetic data, of no real release"
            elif provider["release"]:
                doi = f" (doi:{provider['doi']})" if provider["doi"] else ""
                parts[name] = f"{provider['name']} {provider['release']}{doi}"
            else:
                return None
        return clauses(self.named("cohort-label", parts))

    def digests(self) -> str:
        files = {file["sha256"] for file in self.record.inputs}
        return f"The ledger holds the SHA-256 of {words.count(len(files), 'input')}."

    def counts(self) -> str:
        return "In " + clauses({short_name(one): one.size for one in self.layers if one.samples})

    def exclusions(self) -> str:
        reasons = self.record.table("samples")["excluded"].replace("", None).drop_nulls()
        if reasons.is_empty():
            return "No listed sample was excluded."
        listed = _commonest(reasons, 6)
        return f"{words.count(len(reasons), 'exclusion')} over all cohorts: {listed}."

    def identifiers(self) -> str:
        return (
            "Samples are joined across a cohort’s files by id, and listed in the table “samples”."
        )

    def strata(self) -> str:
        named = self.samples.unique("sample").filter(pl.col("stratum") != "")["stratum"]
        if named.is_empty():
            return self.say("No lineage or other class is recorded for the {@samples}.")
        listed = _commonest(named, 4)
        return self.say("{@samples:capital} by lineage, over all cohorts: {all}.", all=listed)

    def outcome(self) -> str:
        outcome = self.declared.outcome
        scales = {
            name: self.record.cohorts[name]["scale"] or "not declared"
            for name in (*self.development, *self.tested_externally)
            if self.record.cohorts[name]["targets"]
        }
        pooling = {
            "keep": " Development cohorts are pooled on their own scales.",
            "zscore": " They are standardised within each development cohort.",
            "rank": " They are ranked within each development cohort.",
        }.get(outcome.scales or "", "")
        scales = self.named("cohort", scales)
        scale = "" if self.declared.learned else f"Scale in {clauses(scales)}{pooling}"
        ranked = [one.where for one in self.layers if one.rank_only and not one.endpoint]
        other = self.say(
            "{ranked:if The protocol does not say that the outcomes of {ranked:series} are that "
            "quantity on that scale, so they were compared with its predictions by rank alone.}",
            ranked=ranked,
        )
        said = [f"The model predicts {words.measure(outcome.measure)}.", other, scale]
        return " ".join(filter(None, [*said, *self.methods.endpoints.definitions]))

    def scale(self) -> str | None:
        """Each cohort with a continuous outcome must declare its scale."""
        if self.declared.learned:
            return Inapplicable("An event has no scale.")
        names = (*self.development, *self.tested_externally)
        unscored = (self.record.cohorts[n] for n in names if self.record.cohorts[n]["targets"])
        return self.outcome() if all(facts["scale"] for facts in unscored) else None

    @cached_property
    def _open_values(self) -> list[tuple[str, pl.LazyFrame]]:
        """Each table of open outcomes, after " holdout" or nothing. None if any is withheld."""
        tables = []
        for entry in self.record.current:
            if OUTCOMES not in self.record.ledger.files(entry):
                continue
            if not self.record.holds(entry, OUTCOMES):
                return []
            values = pl.scan_parquet(self.record.ledger.checked(entry, OUTCOMES), glob=False)
            tables.append((" holdout" if entry.get("cohort") == "holdout" else "", values))
        return tables

    @cached_property
    def _outcomes(self) -> dict[str, dict[str, float]]:
        """Summaries of the outcomes that are open, by layer and cohort."""
        summaries, value = {}, pl.col("value")
        endpoint = pl.col("target").cast(pl.String).is_in(list(self.declared.endpoints))
        for held_out, values in self._open_values:
            by_cohort = (
                values.filter(value.is_finite())
                .group_by("origin")
                .agg(
                    mean=value.filter(~endpoint).mean(),
                    sd=value.filter(~endpoint).std(),
                    measured=pl.len(),
                    cells=pl.col("sample").n_unique().cast(pl.Int64) * pl.col("target").n_unique(),
                )
            )
            for row in by_cohort.sort("origin").collect().iter_rows(named=True):
                summaries[self._place(row["origin"], held_out)] = row
        return summaries

    def _place(self, cohort: str, held_out: str, endpoint: str = "") -> str:
        wording = (
            "{held_out:if the holdout of }{cohort:cohort}{?outcomes:if {one:if  ({one:target})}}"
        )
        return self.say(wording, cohort=cohort, held_out=held_out, one=endpoint)

    def outcome_summary(self) -> str | None:
        parts = {
            name: f"{words.decimal(row['mean'])} ({words.decimal(row['sd'])})"
            for name, row in self._outcomes.items()
            if row["mean"] is not None
        }
        said = [
            self.say("Mean (SD){?targets:if  over all {@targets}}, in ") + clauses(parts)
            if parts
            else "",
            self.events() if self.declared.endpoints else "",
        ]
        return " ".join(filter(None, said)) or None

    def events(self) -> str | None:
        if not self.declared.endpoints:
            return Inapplicable("The outcome is continuous, so there are no events.")
        events = {
            self._place(origin, held_out, name): counts
            for held_out, values in self._open_values
            for (origin, name), counts in self.methods.endpoints.events(values).items()
        }
        return f"In {clauses(dict(sorted(events.items())))}" if events else None

    def follow_up(self) -> str | None:
        timed = [name for name, one in self.declared.endpoints.items() if one.type == Survival.name]
        if not timed:
            return Inapplicable("No outcome is a time to an event.")
        parts = {}
        for held_out, values in self._open_values:
            own = pl.col("target").cast(pl.String).is_in(timed) & pl.col("value").is_finite()
            for (origin, name), rows in values.filter(own).collect().group_by("origin", "target"):
                times, _ = Survival.unpack(rows["value"].to_numpy())
                median = self.say("{time:duration}", time=float(f"{np.median(times):.3g}"))
                parts[self._place(str(origin), held_out, str(name))] = median
        lead = "Median time to the event or to censoring, in"
        return f"{lead} {clauses(dict(sorted(parts.items())))}" if parts else None

    def missing_outcomes(self) -> str | None:
        parts = {
            name: f"{row['cells'] - row['measured']:,} of {row['cells']:,}"
            for name, row in self._outcomes.items()
        }
        lead = self.say(
            "auditkit imputed no outcome. Unmeasured, among the {@samples} and outcomes with any "
            "value, in"
        )
        return f"{lead} {clauses(parts)}" if parts else None

    def panel(self) -> str:
        targets = self.record.targets
        listed = self.say("{all:length|count target}: {all:target|series 5}.", all=list(targets))
        if rule := self.declared.outcome.choose:
            return f"{listed} Chosen on development rows: {words.phrase(rule.description)}."
        every = self.record.plan["panel"] == "all"
        return f"{listed} {'All in the files were used' if every else 'The protocol lists them'}."

    def panel_rationale(self) -> str | None:
        return self.panel() if self.record.plan["panel"] in ("all", "development") else None

    def block_rule(self) -> str:
        if not self.candidates:
            return Inapplicable("The study itself reads no feature block.")
        if self.declared.require_blocks == "any":
            return "A development sample needs one of the candidates’ blocks; the rest are imputed."
        return "A development sample needs every block that the candidates use."

    def units(self) -> str | None:
        units: dict[str, dict[str, None]] = {}
        for name in self.cohorts:
            for block, facts in self.record.cohorts[name]["blocks"].items():
                units.setdefault(block, {})[facts["unit"] or "as given in the files"] = None
        parts = {block: " or ".join(names) for block, names in units.items()}
        return f"Units of {clauses(self.named('block', parts))}" if parts else None

    def overlap(self) -> str | None:
        said = []
        if len(self.development) > 1:
            shared = self.methods.shared_samples
            said.append(f"Samples in more than one development cohort: {shared:,}.")
        has_earlier = self.development or len(self.cohorts) > 1
        if has_earlier and (identity := self.table("identity")) is not None:
            counts = identity.group_by("cohort", "action").len().sort("cohort", "action").collect()
            found = words.series(
                f"{n:,} in {cohort} ({action})" for cohort, action, n in counts.rows()
            )
            said.append(f"Sealed test samples found to overlap earlier data: {found or 'none'}.")
        unknown = {name: self.record.cohorts[name]["groups_unknown"] for name in self.cohorts}
        if listed := words.series(f"{n:,} in {name}" for name, n in unknown.items() if n):
            said.append(
                f"Samples whose group is unknown, so that relatives may be missed: {listed}."
            )
        return " ".join(said) or "Every sample’s group (patient or donor) is recorded."

    def protocol(self) -> str:
        amendments = len(self.methods.amendments)
        since = f"after {words.count(amendments, 'amendment')}" if amendments else "never amended"
        return f"protocol.toml is sealed in ledger entry {self.record.plan_entry['seq']}, {since}."

    def software(self) -> str:
        listed = words.series(self.methods.distributions)
        return f"{listed}; the ledger holds a digest of each plugin’s source."

    def environment(self) -> str:
        facts = self.record.environment
        libraries = words.series(" ".join(pair) for pair in facts["libraries"].items())
        return f"Python {facts['python']} on {facts['platform']}, with {libraries}."

    def duration(self) -> str | None:
        timed = [entry["seconds"] for entry in self.record.current if "seconds" in entry]
        if not timed:
            return None
        return (
            f"The {words.count(len(timed), 'sealed stage')} took {sum(timed):,.1f} s on "
            f"{self.record.environment['platform']}, not counting any interrupted attempt."
        )

    def rerun(self) -> str:
        return (
            "Given the input files, “auditkit replay” recomputes the study and compares the "
            "results; “auditkit run” makes it anew from the sealed protocol."
        )

    def raw_results(self) -> str | None:
        if not {"predictions", "metrics"} <= set(self.record.table_names):
            return None
        return "Every prediction and metric is sealed, in the tables “predictions” and “metrics”."


def _commonest(names: pl.Series, most: int) -> str:
    return words.series((f"{name} ({count:,})" for name, count in tally(names)), most)
