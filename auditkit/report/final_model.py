"""Says where the final model is specified, and writes out one that is short enough to read."""

import polars as pl

from auditkit.contracts import words
from auditkit.record.study import Record
from auditkit.report.target_scores import public_table

_MOST_TERMS = 20
_PREDICTIONS = {
    "logit": "the probability 1 / (1 + exp(−s))",
    "cloglog": "the risk by the horizon, 1 − exp(−exp(s))",
}


def final_model(record: Record) -> str | None:
    """Sentences on the selected candidate's last fit; None until there is one."""
    if not record.selected or "models" not in record.table_names:
        return None
    fits = record.scan("fits").filter(model=record.selected)
    final = fits.filter(pl.col("cohort") != "development")
    last = final.filter(pl.col("cohort") == pl.col("cohort").last()).collect()
    if last.is_empty():
        return None
    terms = record.scan("models").filter(model=record.selected, cohort=last["cohort"][0])
    linear = terms.select(pl.col("coefficient").count()).collect().item()
    if linear:
        rest = "and coefficient"
    elif last["intercept"].count() and last["features"].max():
        rest = "and limits, and a sealed file beside it holds the weights"
    else:
        rest = "and place in a stored estimator"
    said = [
        f"The sealed table “models” specifies the final model in full, with each feature’s median, "
        f"centre, scale {rest}; “auditkit predict” applies it to new samples."
    ]
    if fits.select((pl.col("features") > pl.col("rows")).any()).collect().item():
        said.append(
            "Some of its fits had more features than training samples, so its weights could "
            "give their outcomes away, and an export withholds them unless it shares the outcomes."
        )
    elif _is_withheld(record, record.selected):
        said.append(
            "Its weights could give away the outcomes of single patients, such as those of a rare "
            "category, so an export withholds them unless it shares the outcomes."
        )
    elif last.height == 1 and 0 < linear <= _MOST_TERMS:
        said.append(_equation(terms.collect(), last))
    return " ".join(said)


def _is_withheld(record: Record, model: str) -> bool:
    public = public_table(record, "models")
    uses_features = record.scan("fits").filter(pl.col("features") > 0, model=model).head(1)
    if public is None or uses_features.collect().is_empty():
        return False
    return public.filter(model=model).head(1).collect().is_empty()


def _equation(terms: pl.DataFrame, fit: pl.DataFrame) -> str:
    """In the features' own units, so that a reader can compute a prediction by hand."""
    terms = terms.filter(pl.col("coefficient") != 0)
    slopes = terms["coefficient"] / terms["scale"]
    intercept = fit["intercept"][0] - (slopes * terms["centre"]).sum()
    added = "".join(
        f" {'−' if slope < 0 else '+'} {abs(slope):.5g} × {words.shorten(feature, 60)}"
        for slope, feature in zip(slopes, terms["feature"], strict=True)
    )
    link = fit["link"][0] if "link" in fit.columns else None
    first = f"{intercept:.5g}".replace("-", "−")
    return f"It predicts {_PREDICTIONS.get(link or '', 's')}, where s = {first}{added}."
