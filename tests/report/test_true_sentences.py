"""An article's sentences hold for its own study, and the authors are asked for the rest."""

import re
import tomllib
from dataclasses import replace
from unittest import mock

import pytest
import tinyhtml5
from support_clinic import RESPONSE, SURVIVAL, Clinic
from support_study import ONLY_METRICS, Lab

from auditkit.contracts.findings import Figure, Guardrail
from auditkit.contracts.formats import Vocabulary, fill
from auditkit.contracts.interval import Interval
from auditkit.record.study import Record
from auditkit.report.authors import Authors, read_authors
from auditkit.report.checklists.questions import scaffold_authors
from auditkit.report.checklists.study_facts import StudyFacts
from auditkit.report.document import Document
from auditkit.report.evidence import list_layers
from auditkit.report.figures.layout import _plots
from auditkit.report.figures.models import model_places
from auditkit.report.figures.style import Palette, Style
from auditkit.report.first_page import Abstract
from auditkit.report.nouns import column_name, data_set_name
from auditkit.report.statements import Statement
from auditkit.report.vocabulary import worded
from auditkit.resources import registry

WORSE = {"cohort": "other", "target": "T0", "metric": "spearman", "versus": "lineage"}
WEAK_SCREEN = {"name": "variance", "top": 1}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """It has a holdout and lineages, and loses its primary hypothesis while winning on average."""
    lab = Lab(tmp_path_factory.mktemp("lab"), seed=7, signal=2)
    lab.external.y[:, 0] *= -1
    lab.external.write()
    lab.keys["hypotheses"] = {"first": WORSE}
    wanted = ("references", "permutation")
    lab.keys["analyses"] = {name: False for name in ONLY_METRICS if name not in wanted}
    return lab.run()


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Its one model has fixed features and no rival, and its samples have no lineages."""
    clinic = Clinic(tmp_path_factory.mktemp("clinic"), {"response": RESPONSE})
    clinic.keys["candidates"]["clinical"]["features"] = ["marker", "age"]
    return clinic.run()


def document(study, authors=None):
    return Document(Record(study.folder), authors or Authors(), [], paper="A4", templates=None)


def text(document, **options):
    page = tinyhtml5.parse(document.render("print", "article", **options))
    blocks = (one for one in page.iter() if one.tag.endswith(("}p", "}li", "}td")))
    return " ".join(" ".join("".join(one.itertext()).split()) for one in blocks)


def test_page_one_gives_the_size_of_each_fit(lab):
    parts = lab.table("samples").filter(cohort="discovery")["part"]
    page = text(document(lab), first_page_only=True)
    assert re.search(rf"fitted the expression model to {(parts == 'development').sum()} ", page)
    assert f"refitted on all {len(parts)} " in page


def test_the_first_figure_shows_the_scores_behind_the_primary_hypothesis(lab):
    made = document(lab)
    drawn = next(iter(made.exhibits.find("result").sources.values()))["estimate"].to_list()
    scores = lab.table("metrics").filter(cohort="other", target="T0", metric="spearman")
    assert drawn == [scores.filter(model=m)["estimate"].item() for m in ("expression", "lineage")]
    assert made.exhibits.find("hypotheses").frame["versus_score"].item() == pytest.approx(drawn[1])
    assert "Answer. In the primary test, tissue type alone did better" in text(
        made, first_page_only=True
    )


def test_shuffling_is_said_to_keep_lineages_exactly_where_it_does(lab, clinic):
    def said(study, cohort):
        return fill(
            "{?one_lineage:if plain|kept}",
            {},
            worded(Record(study.folder), Authors()).vocabulary(cohort),
        )

    assert [said(lab, "other"), said(lab, "holdout"), said(clinic, "north")] == [
        "kept",
        "kept",
        "plain",
    ]
    assert not re.search(r"with shuffled outcomes \(q", text(document(lab)))


def test_steps_that_a_study_lacks_are_not_described(lab, clinic):
    assert not re.search("Screening|refitted", text(document(clinic)))
    with_one_hypothesis = text(document(lab))
    assert "Screening" in with_one_hypothesis
    assert "Holm" not in with_one_hypothesis


def test_an_adjustment_that_verdicts_rest_on_is_in_the_methods(clinic):
    assert "Bonferroni" in text(document(clinic))


def test_a_model_with_no_rival_says_so(lab, clinic):
    caveat = "compared only with chance"
    assert caveat in text(document(clinic), first_page_only=True)
    assert caveat not in text(document(lab))


def test_the_gravest_limits_stand_in_the_articles_guardrail_table(lab):
    exhibits = document(lab).exhibits
    limits = [one.rule.observed for one in exhibits.statements if one.rule.kind == "limit"]
    table = " ".join(exhibits.find("guardrails").frame["observed"])
    assert any(limit in table for limit in limits)


def test_every_question_on_words_can_be_answered_and_reaches_the_article(clinic):
    path = scaffold_authors(Record(clinic.folder))
    asked, rest = path.read_text("utf-8").split("[sections]")
    answered = re.sub(r'(?m)^# ([\w.]+) = ""$', r'\1 = "my \1"', asked)
    assert tomllib.loads(answered)["words"].keys() >= {"population", "meaning", "columns"}
    path.write_text(f"{answered}[sections]{rest}", "utf-8")
    page = text(document(clinic, read_authors(path)), first_page_only=True).casefold()
    for key in ("population", "meaning", "columns.marker", "models.clinical", "cohorts.north.name"):
        assert f"my {key}" in page


def test_a_data_sets_name_is_quoted_only_if_it_adds_to_the_title(lab, clinic):
    record = Record(clinic.folder)
    for cohort in record.protocol.cohorts.values():
        cohort.samples = "lung-patients/samples.csv"
    assert (data_set_name(record), data_set_name(Record(lab.folder))) == ("lung patients", "")
    record.protocol = record.protocol.model_copy(update={"title": "Lung cancer"})
    assert data_set_name(record) == ""


def test_a_columns_name_gains_only_what_its_spelling_shows():
    names = ["er_status", "size_20_50", "tier_2", "preafp"]
    assert list(map(column_name, names)) == ["ER status", "size 20_50", "tier 2", "preafp"]


@pytest.mark.parametrize(("corrected", "said"), [(None, ""), (0.2581, ""), (0.25, "both")])
def test_a_corrected_score_is_printed_only_if_it_differs(corrected, said):
    values = {"corrected": corrected and Interval(corrected), "score": Interval(0.2579)}
    assert fill("{corrected~score:if both}", values) == said


def test_the_training_mean_and_each_model_keep_their_look(lab, clinic):
    places, others = (model_places(Record(study.folder)) for study in (lab, clinic))
    assert places["Training mean"] == others["Training mean"]
    styles = Palette([["Smooth curve", "Groups"], list(places)], [], places).series
    assert styles["Groups"].colour not in {styles[name].colour for name in places}


def test_methods_name_only_the_kinds_of_outcome_that_the_study_has(lab, clinic):
    continuous, binary = text(document(lab)), text(document(clinic))
    assert not re.search("risks near|three events", continuous)
    assert "risks near" in binary
    assert "if it was binary" not in binary
    assert all("multiplied by up to" in article for article in (continuous, binary))


def test_a_study_of_one_model_describes_no_difference():
    wording = registry("texts")["metrics-jackknife-method"]
    alone = Vocabulary(lacks=frozenset({"differences"}))
    assert "Zou" in fill(wording, {"blocks": 500})
    assert "Zou" not in fill(wording, {"blocks": 500}, alone)


def test_a_guardrail_that_denies_a_win_says_where():
    denials = [entry["not_supported"] for entry in registry("guardrails").values()]
    wins = [one for one in denials if one.startswith("That {model:model} is better than {other")]
    assert wins
    assert [one for one in wins if "{where}" not in one] == []


def test_the_calibration_plot_has_the_colour_of_the_model(clinic):
    record = Record(clinic.folder)
    figures = (one.finding for one in record.findings if isinstance(one.finding, Figure))
    figure = next(one for one in figures if "Calibration" in [p.title for p in one.panels])
    plot = next(p for p in _plots(figure, model_places(record)) if p.panel.title == "Calibration")
    assert {style.colour for style, _ in plot.parts()} == {Style.at(0).colour}


def test_a_candidate_that_beat_the_selected_one_is_in_the_article(tmp_path):
    lab = Lab(tmp_path, seed=7, signal=2)
    lab.external.y[:] *= -1  # so the weaker model is the less wrong
    lab.external.write()
    lab.keys["candidates"]["weak"] = {"blocks": ["expression"], "screen": WEAK_SCREEN}
    lab.keys["analyses"] = {name: False for name in ONLY_METRICS if name != "pairs"}
    study = lab.run()
    made = document(study)
    pairs = study.table("pairs").filter(cohort="other", model="expression", versus="weak")
    row = pairs.filter(pairs["target"].is_null()).row(0, named=True)
    assert row["verdict"] == "worse"
    said = re.search(r"worse than the weak model: its mean .*? by −([\d.]+) ", text(made))
    assert float(said[1]) == pytest.approx(-row["estimate"], abs=0.0006)


def test_page_one_says_which_measurements_nobody_has_named(lab):
    record = worded(Record(lab.folder), Authors())
    layers = list_layers(record)
    ranked = [replace(one, rank_only=one.cohort == "other") for one in layers]
    record.cohorts["other"]["scale"] = None
    assert Abstract(record, [], ranked).measure_unstated == ["other"]
    with mock.patch.object(type(record.protocol), "cohorts_of", return_value=[]):  # a projection
        assert Abstract(record, [], ranked).measure_unstated == []
    record.cohorts["other"]["scale"] = "viability"
    assert Abstract(record, [], ranked).measure_unstated == []


def test_a_difference_in_error_is_given_as_a_share_of_the_error(lab):
    record = Record(lab.folder)
    layer = replace(list_layers(record)[0], metric=record.metrics["rmse"])
    values = {"first": "expression", "mean": -0.0007 * layer.score("expression")["estimate"]}
    row = Statement(Guardrail("a", "b", "c", values=values), layer.anchor, "")
    assert Abstract(record, [], [layer]).share_of_error(row) == "0.07%"


def test_a_holdout_drawn_late_is_not_said_to_precede_the_modelling(tmp_path, lab):
    late = Lab(tmp_path, signal=2, genes=8, targets=1)
    late.keys["analyses"]["references"] = True
    del late.keys["cohorts"]["other"], late.keys["cohorts"]["discovery"]["holdout"]
    late.run()
    late.keys["cohorts"]["discovery"]["holdout"] = 0.3
    study = late.run(reason="A holdout after all.")
    claims = ("set aside before modelling", "before this study’s first fit")
    said, honest = text(document(study)), text(document(lab))
    assert all(claim in honest and claim not in said for claim in claims)
    assert "held out from modelling" not in said and "after modelling had begun" in said
    assert "Before this study’s first fit" not in document(study).render("screen")
    assert "Kept apart" not in StudyFacts(Record(study.folder)).splits()
    assert "Kept apart from development: the holdout" in StudyFacts(Record(lab.folder)).splits()


def test_a_cohort_of_the_training_samples_is_not_said_to_be_kept_apart(tmp_path):
    lab = Lab(tmp_path, genes=8, targets=1)
    lab.keys["cohorts"] = {
        "discovery": lab.discovery.keys("development"),
        "again": lab.discovery.keys("exploratory"),
    }
    said = StudyFacts(Record(lab.run().folder)).splits()
    assert "Kept apart" not in said and "Not kept apart" in said


def test_the_authors_are_asked_about_centres_and_outside_class_weights(tmp_path, clinic):
    assert "reweights no class" in StudyFacts(Record(clinic.folder)).imbalance()
    own = Clinic(tmp_path, {"response": RESPONSE})
    own.keys["cohorts"] = dict(list(own.keys["cohorts"].items())[:1])
    estimator = {"estimator": "sklearn.linear_model.LogisticRegression"}
    weighted = {"name": "sklearn", "parameters": {"class_weight": "balanced"}} | estimator
    own.keys["candidates"]["clinical"]["learner"] = weighted
    facts = StudyFacts(Record(own.run().folder))
    assert all(map(facts.needs_author, ("imbalance", "cluster_method", "cluster_results")))


@pytest.mark.parametrize(
    ("names", "are_events"),
    [
        ("death,relapse,pCR,relapse within 5 years,bone loss,thrombosis,5-year mortality", True),
        ("survival,Overall survival,OS,pfs_months,iDFS,relapse-free,time to relapse", False),
        ("TTP,days_to_death,relapse_months,alive at 5 years,timeToRelapse,vital status", False),
    ],
)
def test_only_the_name_of_an_event_stands_for_it(names, are_events):
    for name in names.split(","):
        assert fill("{x:event}", {"x": name}) == (name if are_events else f"the event for {name}")


def test_deaths_are_not_counted_as_survival(tmp_path):
    clinic = Clinic(tmp_path, {"os": SURVIVAL})
    clinic.keys["outcome"]["measure"] = "survival"
    said = text(document(clinic.run()))
    died = (clinic.table["OS_STATUS"] == "1:DECEASED") & (clinic.table["OS_MONTHS"] <= 24)
    deaths = died.filter(clinic.table["site"] == "north").sum()
    assert f"{deaths} with the event" in said and "risk of the event within 24 months" in said
    assert not re.search(r"(with|had|risks? of) survival(?! outcomes)", said)


def test_noise_that_recurs_in_every_fold_is_not_shown_as_steady(tmp_path):
    lab = Lab(tmp_path, signal=0, genes=400, targets=1)
    lab.keys["model"] = {"screen": "none", "learner": "ridge"}
    lab.keys["splits"]["nested"]["folds"] = 5
    del lab.keys["analyses"]["drivers"], lab.keys["cohorts"]["other"], lab.keys["references"]
    study = lab.run()
    shares = study.table("leading_features")["fold_share"]
    assert shares.max() == 1 and shares.min() == 0.4
    page = document(study).render("print", "supplement")
    table = next(one for one in re.findall(r"(?s)<table.*?</table>", page) if "Weight" in one)
    assert not re.search(r"1\.000|100%", table)
    assert table.count("Chosen in only 40% of the folds") == (shares == 0.4).sum()
