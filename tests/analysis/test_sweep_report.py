"""A sweep's report, from results that are made up."""

import csv
import shutil

import numpy as np
import pytest

from aerodet.analysis.sweep.latex import latex_report, latex_text
from aerodet.analysis.sweep.markup import Table, comma_separated, markdown_text
from aerodet.analysis.sweep.plan import Row, Study
from aerodet.analysis.sweep.report import write_report
from aerodet.analysis.sweep.split import ReportedSplit
from helpers import run, write

needs_latex = pytest.mark.skipif(
    not shutil.which("pdflatex"), reason="needs pdflatex (Debian: texlive-latex-base)"
)
ODD = "[x] 50% & $a_b^c$ #1 {~} \\input{x} α≥é \ue123"  # no font has the last character
CLASSES = [ODD, *(f"class {number}" for number in range(11))]


def result(score, parameters, images="abcd"):
    return dict(
        protocol="coco",
        conf=0.25,
        images=4,
        figures=dict(AP50=score, parameters=parameters),
        class_AP50=dict.fromkeys(CLASSES, score),
        resampled=dict(images=list(images), AP50=(score + np.linspace(-0.1, 0.1, 20)).tolist()),
        curves=dict(AP50=[(1, score / 2), (2, score)]),
        **dict(epochs=2, steps=1200, size=640, device="cpu", weights="best.pth", aerodet_version="0.3.0"),
    )


def report(folder, results):
    split = ReportedSplit("Harbour_1", "test", None, "best.pth", "val")
    cfg = dict(model={}, weights="/home/someone/start.pth")
    rows = [
        Row("base", "Base", dict(AP50=0.3872), split, cfg),
        Row("odd", ODD, {}, split, cfg),
        Row("both", "+ Both", dict(AP50=0.9), split, dict(model={})),
    ]
    ticks = {"SE": ["odd", "both"], "P2": ["both"]}
    study = Study(ODD, rows, [0], dict(test_evaluator=dict(protocols="coco")), None, rows[0], ticks)
    write_report(folder, study, results, [])
    return (folder / "report.md").read_text("utf-8")


def cells(text, label):
    rows = (line.strip("|").split("|") for line in text.splitlines() if line.startswith(f"| {label} "))
    return [[cell.strip() for cell in row[1:]] for row in rows]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    means = dict(base=(0.40, 3e6), odd=(0.41, 4e6), both=(0.50, 5e6))
    report(
        folder, {row: [result(at + off, size) for off in (-0.01, 0, 0.01)] for row, (at, size) in means.items()}
    )
    return folder


def test_the_tables_have_ticks_the_best_in_bold_and_the_papers_figures_apart(written):
    text = (written / "report.md").read_text("utf-8")
    assert cells(text, "Model")[0] == ["SE", "P2", "Runs", "AP50", "Paper AP50"]
    assert cells(text, "Base")[:2] == [["", "", "3", "40.00 ± 1.00", "38.72"], ["**3.00**"]]
    # Student's t with four degrees of freedom: 2.776 × 1.00 × √(2/3) = 2.27
    assert cells(text, "+ Both")[:3] == [
        ["✓", "✓", "3", "**50.00 ± 1.00**", "90.00"],
        ["+10.00", "[+7.73, +12.27]", "higher"],
        ["5.00"],
    ]
    assert cells(text, "[x]")[1] == ["+1.00", "[−1.27, +3.27]", "includes zero"]
    both = list(csv.DictReader((written / "report.csv").read_text("utf-8").splitlines()))[2]
    assert float(both["AP50_low"]) == pytest.approx(0.0773, abs=1e-4) and both["data"] == "Harbour_1"
    assert "Starting weights: start.pth for Base, " in text and "; none (from scratch) for + Both" in text
    assert not any("someone" in path.read_text("utf-8") for path in written.glob("report.*"))


def test_the_curves_are_saved_as_png_and_as_pdf_with_fonts_that_publishers_take(written):
    assert (written / "curves_AP50.png").read_bytes().startswith(b"\x89PNG")
    pdf = (written / "curves_AP50.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_the_report_says_what_an_interval_cannot_cover(tmp_path):
    text = report(tmp_path, dict(base=[result(0.4, 1)], odd=[result(0.5, 1, "abce")], both=[result(0.5, 1)]))
    assert cells(text, "+ Both")[1][2] == "higher in this run" and "the intervals do not cover seeds" in text
    assert cells(text, "[x]")[1] == ["+10.00", "–", "no interval"] and "not all scored on the same images" in text


PAPER = r"""\documentclass[twocolumn]{article}\usepackage{graphicx}
\begin{document}Before.\input{report}After.\end{document}"""


@needs_latex
@pytest.mark.parametrize("name", ["report", "paper"])
def test_the_latex_compiles_alone_and_within_a_paper(written, name, tmp_path):
    folder = shutil.copytree(written, tmp_path / "copy")
    write(folder / "paper.tex", PAPER)
    log = run("pdflatex", "-halt-on-error", "-interaction=nonstopmode", name, cwd=folder).stdout
    assert "Overfull" not in log and "Missing character" not in (folder / f"{name}.log").read_text("latin-1")
    assert ("curves_AP50.pdf" in log.replace("\n", "")) == (name == "report")
    if shutil.which("pdftotext"):
        text = " ".join(run("pdftotext", folder / f"{name}.pdf", "-").stdout.split())
        assert all(part in text for part in ("Split: test", "1,200 steps", "38.72", "includes zero", "class 10"))
        assert ("After." in text) == (name == "paper")


@needs_latex
def test_any_number_of_tables_compiles(tmp_path):
    table = Table("Classes", "", [["Model", "AP"], *([f"row {number}", "1"] for number in range(40))])
    write(tmp_path / "many.tex", latex_report([table] * 40, {}))
    assert "Output written" in run("pdflatex", "-halt-on-error", "many", cwd=tmp_path).stdout


def test_labels_stay_text():
    assert latex_text(r"\input{x}_50%") == r"\textbackslash{}input\{x\}\_50\%"
    assert latex_text("é β 人") == r"\'{e} $\beta$ \aerodetchar{4EBA}"
    assert markdown_text("a|b <i>\n[c](d) e_f _g_") == r"a\|b \<i\> [c]\(d) e_f \_g\_"
    assert comma_separated([["@a", -1.5, None]]) == "'@a,-1.5,\r\n"
