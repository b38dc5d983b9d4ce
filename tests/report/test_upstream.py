"""What happened to the files before import is the authors' to say."""

import html
import tomllib

from support_study import Lab

from auditkit.report.publish import write_draft

ANSWER = "Genes were kept by variance, with <no> look at the outcomes."


def test_the_report_asks_about_earlier_filtering_and_quotes_the_answer_as_the_authors(tmp_path):
    lab = Lab(tmp_path, n=40, genes=5, targets=1)
    del lab.keys["cohorts"]["other"], lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": 1}
    lab.run()

    def on_the_files():
        page = write_draft(lab.out).html.read_text("utf-8")
        return page.partition("The record begins with the input files")[2].partition("</p>")[0]

    assert "have not stated" in on_the_files()
    authors = lab.out / "authors.toml"
    asked = authors.read_text("utf-8")
    assert tomllib.loads(asked)["answers"]["upstream"] == ""
    authors.write_text(asked.replace('upstream = ""', f'upstream = "{ANSWER}"'), "utf-8")
    said = on_the_files()
    assert f"The authors state: “{html.escape(ANSWER)}”" in said and "have not stated" not in said
