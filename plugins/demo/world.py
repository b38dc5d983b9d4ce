"""The simulation: a few hidden programmes drive expression, dependency and drug response.

A sample's programmes are the sum of its lineage's, its donor's and its own. Each provider then
measures with a bias of its own, and organoids keep only part of a cell line's dependencies.
"""

from collections.abc import Sequence

import numpy as np

from auditkit import sdk

from .people import Sample, Size

PROGRAMMES = 16
PANEL = {
    **{"CDK6": 1021, "STK11": 6794, "CCND3": 896, "YAP1": 10413, "MDM4": 4194},
    **{"EP300": 2033, "CTNNB1": 1499, "EGFR": 1956, "TSC2": 7249, "TSC1": 7248},
    **{"IGF1R": 3480, "FGFR1": 2260, "CCNE1": 898, "E2F3": 1871, "ERBB3": 2065},
    **{"NFE2L2": 4780, "BRAF": 673, "KEAP1": 9817, "MAPK1": 5594, "RAF1": 5894},
}


def random(*names: object) -> np.random.Generator:
    """A random stream for each thing drawn, so that no file's values depend on another's."""
    return np.random.default_rng(sdk.derive_seed("demo", *names))


def programmes(samples: Sequence[Sample]) -> sdk.Floats:
    def part(*names: str) -> sdk.Floats:
        return random(*names).standard_normal(PROGRAMMES)

    return np.array(
        [
            0.5 * part("lineage", s.lineage)
            + 0.75 * part("donor", s.donor)
            + 0.4 * part("sample", s.id)
            + 0.6 * (s.kind == "Normal") * part("normal tissue")
            for s in samples
        ]
    )


class World:
    """The genes, and how each is measured. The panel's genes come first in every matrix."""

    def __init__(self, size: Size) -> None:
        invented = range(1, size.genes - len(PANEL) + 1)
        self.size = size
        self.symbols = [*PANEL, *(f"SYNG{number}" for number in invented)]
        entrez = [*PANEL.values(), *(990_000_000 + number for number in invented)]
        self.labels = [f"{s} ({e})" for s, e in zip(self.symbols, entrez, strict=True)]
        self.ensembl = [f"ENSG99{number:09}" for number in entrez]

    def measured_by(self, provider: str) -> sdk.Ints:
        """The genes in a provider's files: about one in seventy is absent, none of the panel."""
        present = random("absent", provider).random(self.size.genes) > 0.014
        present[: len(PANEL)] = True
        return np.flatnonzero(present)

    def expression(self, samples: Sequence[Sample], provider: str) -> sdk.Floats:
        """The samples' expression, as log2(TPM + 1)."""
        genes, count = random("genes"), self.size.genes
        level = genes.gamma(4.0, 1.0, count)
        loadings = genes.normal(0, 0.6, (PROGRAMMES, count))
        loadings *= genes.random(loadings.shape) < 0.12
        if provider != "depmap":
            level += random("organoid").normal(0, 0.4, count)
            level += random("bias", provider).normal(0, 0.3, count)
        values = random("expression", provider).normal(level, 0.7, (len(samples), count))
        values += programmes(samples) @ loadings
        return np.clip(values, 0, 17, out=values)  # TPM cannot pass a million

    def copy_number(self, samples: Sequence[Sample], provider: str) -> sdk.Floats:
        """The samples' copy number as linear ratios, shared by runs of neighbouring genes."""
        rng, segments = random("copy number", provider), 80
        gains = rng.normal(0, 0.25, (len(samples), segments))
        gains[:, :PROGRAMMES] += 0.15 * programmes(samples)
        values = rng.normal(0, 0.08, (len(samples), self.size.genes))
        values += gains[:, np.arange(self.size.genes) * segments // self.size.genes]
        return np.exp2(values, out=values)

    def mutations(self, samples: Sequence[Sample], kind: str, genes: int) -> sdk.Ints:
        """The samples' mutation scores of 0, 1 or 2, which are the same for a donor's samples."""
        rates = random("rates", kind).beta(1, 30, genes)
        draws = (random(kind, sample.donor).random(genes) for sample in samples)
        return np.array([(draw < rates).astype(np.intp) + (draw < rates / 4) for draw in draws])

    def gene_effect(self, samples: Sequence[Sample], provider: str) -> sdk.Floats:
        """The samples' CRISPR gene effects. Lower is more dependent.

        Mutations have no effect: if they had, a large study would select a model that the cohorts
        with expression alone cannot serve.
        """
        genes, count = random("dependencies"), self.size.screened_genes
        level = genes.normal(-0.3, 0.3, count)
        weights = genes.standard_normal((PROGRAMMES, count))
        strength = genes.uniform(0.025, 0.07, count)
        if provider != "depmap":
            organoid = random("organoid dependencies")
            kept = organoid.uniform(0, 0.95, count)
            weights = kept * weights + np.sqrt(1 - kept**2) * organoid.normal(size=weights.shape)
            level += organoid.normal(0, 0.15, count)
        values = random("screen", provider).normal(level, 0.2, (len(samples), count))
        values += programmes(samples) @ (weights * strength)
        return values

    def auc(self, samples: Sequence[Sample], drug: str, dataset: str) -> sdk.Floats:
        """Drug response from 0 to 1, partly shared by all drugs; NaN where it was not tested."""
        rng = random("drug", drug)
        weights = random("any drug").normal(0, 0.1, PROGRAMMES) + rng.normal(0, 0.08, PROGRAMMES)
        level = random("assay", dataset).normal(0.8, 0.3) + rng.normal(0, 0.4)
        logit = programmes(samples) @ weights + rng.normal(level, 0.4, len(samples))
        return np.where(rng.random(len(samples)) < 0.12, np.nan, 1 / (1 + np.exp(-logit)))
