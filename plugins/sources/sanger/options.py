"""The keys of a cohort whose source is `sanger`."""

from typing import Literal

from auditkit import sdk


class SangerOptions(sdk.Source):
    """Which of the Sanger Institute's files to read, and how."""

    advises_author = False

    collection: Literal["biobank", "passports"] | None = None
    """The file set. By default the biobank's tables, unless only a Passports list is there."""
    samples: str | None = None
    """The file that lists the models, if it has another name or several match."""
    expression: str | None = None
    """The expression file, if it has another name or several match."""
    outcomes: str | None = None
    """The file of CRISPR scores, if it has another name or several match."""
    expression_unit: Literal["tpm", "log2_tpm"] | None = None
    """The unit of the expression file, where its layout and release do not tell."""
    screened_only: bool = True
    """Biobank: leave out organoids with no CRISPR screen. Turn it off for a projection."""
    library: Literal["minLib", "v1_1"] | None = None
    """Biobank: the screen to keep of an organoid that has two. By default, the provider's pick."""
    model_type: Literal["Organoid", "Cell Line"] | None = None
    """Passports: the models to use. By default, the kind whose CRISPR scores are in the folder."""
    broad_data: bool = False
    """Passports: also use profiles and screens made by Broad, which DepMap holds too."""
    dependent: Literal["higher", "lower"] | None = None
    """Passports: which end of a file of Bayes factors means dependent."""
