"""A scored endpoint: what happened to patients, which judges the prediction of another target."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from auditkit.contracts.base import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Scored:
    """What was sealed about a scored endpoint before its unlock. Arrays have the layer's rows.

    The layer's predictions are oriented: they are the `score` target's, times `sign`. So a higher
    one always expects the event, and an AUROC above 0.5 means that `expect` holds.
    """

    score: str
    """The target whose prediction is judged."""
    expect: Literal["lower", "higher"]
    """Which way the prediction should lie where the event occurs."""
    cut: float | Literal["median"] = "median"
    """Divides the samples in two: a value of the prediction, or its median in the cohort."""
    adjust: tuple[str, ...] = ()
    """The covariates to adjust for."""
    covariates: Floats | None = None
    """Their design matrix, with NaN for a gap and no column for a reference level. None without
    `adjust`, and in an export that withholds it."""
    treatment: str | None = None
    """The covariate that holds the arm."""
    treated: Floats | None = None
    """1 in the treated arm, 0 in the other and NaN for a gap. None as for `covariates`."""

    @property
    def sign(self) -> int:
        return 1 if self.expect == "higher" else -1

    def raw(self, oriented: Floats) -> Floats:
        """The predictions as the model made them."""
        return self.sign * oriented

    def cut_point(self, oriented: Floats) -> float:
        """The cut on the scale of the `raw` predictions. No outcome has a part in it."""
        known = self.raw(oriented[~np.isnan(oriented)])
        if self.cut == "median":
            return float(np.median(known)) if len(known) else np.nan
        return self.cut

    def above_cut(self, oriented: Floats) -> Floats:
        """1 where the `raw` prediction is above the cut, 0 where it is not, and NaN for a gap."""
        return np.where(np.isnan(oriented), np.nan, self.raw(oriented) > self.cut_point(oriented))

    def of_rows(self, rows: Ints) -> Self:
        return replace(
            self,
            covariates=None if self.covariates is None else self.covariates[rows],
            treated=None if self.treated is None else self.treated[rows],
        )
