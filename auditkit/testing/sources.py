"""Checks of a source, on the files in its folder. No outcome value is kept or shown."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from auditkit.contracts.source import Source
from auditkit.data.cohort import CohortReader
from auditkit.data.folder import Folder
from auditkit.data.readers.sheet import as_text
from auditkit.data.readers.spelling import one_spelling
from auditkit.errors import InputError, PluginError, listing
from auditkit.resources import registry
from auditkit.testing.trial import ConformanceError, Trial, require, snapshot


class SourceTrial(Trial[Source]):
    def inputs(self) -> CohortReader:
        return CohortReader("under test", self.plugin, base=Path.cwd(), measure=self.measure)

    def output(self, inputs: CohortReader) -> dict[str, Any]:
        return {
            "samples": inputs.samples,
            "blocks": {name: inputs.block(name) for name in inputs.block_names},
            "outcomes": inputs.outcome_index(None) if inputs.has_outcomes else None,
            "provider": inputs.provider,
            "notes": inputs.notes,
        }

    def state(self, inputs: CohortReader) -> Any:
        files = (path for path in self.plugin.path.expanduser().rglob("*") if path.is_file())
        return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in files}

    def check_credits_provider(self) -> None:
        require(self.inputs().provider.name.strip(), "Name the provider; a report credits it.")

    def check_unique_ids(self) -> None:
        listed = self.plugin.list_samples(Folder(self.plugin.path.expanduser(), self.measure))
        ids = as_text(listed["sample"])
        repeated = ids.filter(one_spelling(ids).is_duplicated()).drop_nulls().unique().sort()
        require(repeated.is_empty(), f"It lists samples twice: {listing(repeated)}.")
        _ = self.first  # the host refuses a matrix that has a sample or a label twice

    def check_offers_features(self) -> None:
        require(
            self.first.output["blocks"],
            f"None of the files that describe_features names is in {self.plugin.path}.",
        )

    def check_declared_units(self) -> None:
        known = registry("units")
        for name, block in self.first.output["blocks"].items():
            require(block.unit, f'Give the block "{name}" a unit, such as {listing(known)}.')
            usual = block.unit.lower().replace("-", "_").replace(" ", "_")
            require(
                block.unit in known or usual not in known,
                f'The unit "{block.unit}" is neither checked nor converted. Write "{usual}".',
            )

    def check_outcomes_stay_locked(self) -> None:
        # The host refuses outcomes that were asked for as a table, as features or by a function.
        expected = snapshot(self.first.output)
        advice = "It opens files itself, unsealed and past the gate. Read through `files` alone."
        with TemporaryDirectory() as empty:
            cohort = self.inputs()
            cohort.source = self.plugin.model_copy(update={"path": Path(empty)})
            try:
                blind = self.output(cohort)
            except (PluginError, InputError) as error:
                raise ConformanceError(advice) from error
        require(snapshot(blind) == expected, advice)
