"""Titles stay text in CSV, Markdown and LaTeX."""

import csv
import shutil
import subprocess
from html import escape
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from recbole_xling.experiments.benchmark.markup import format_latex, format_markdown
from recbole_xling.experiments.benchmark.tables import Table
from recbole_xling.utils.csv_export import format_csv

FORMULAS = ['=HYPERLINK("x","y")', "+1 for Oslo", "-2+3", "@SUM(A1)", " =1", "\t=1"]
MARKUP = [
    r"\input{secret} 50% & $5 #1 a_b ~x ^y",
    "[Video] a | b --- `c` !`",
    "*Blåbær* <b>&amp;</b> ![x](y) ~~z~~",
    r"\end{tabular} ^^5cbye }",
]
TABLE = Table("100% of <all>", ["d", "n"], [[text, "1"] for text in MARKUP], {(0, 1)}, wraps=True)


def test_no_csv_cell_is_a_formula_and_numbers_stay_numbers():
    texts = [*FORMULAS, "-0.5", 'a, "b"\nc']
    rows = list(csv.reader(StringIO(format_csv(pd.DataFrame({"text": texts, "number": -0.25})))))
    expected = [*(f"'{text}" for text in FORMULAS), *texts[-2:]]
    assert rows[1:] == [[text, "-0.25"] for text in expected]


def test_markdown_renders_each_cell_as_it_was():
    page = MarkdownIt().enable(["table", "strikethrough"]).render(format_markdown(TABLE))
    for text in MARKUP:
        assert f"<td>{escape(text, quote=False)}</td>" in page
    assert page.count("<strong>") == 1


def test_latex_escapes_every_special_sign():
    lines = format_latex(TABLE).splitlines()
    assert r"\caption{100\% of \textless{}all\textgreater{}}" in lines
    assert lines[8:10] == [
        r"\textbackslash{}input\{secret\} 50\% \& \$5 \#1 a\_b \textasciitilde{}x "
        r"\textasciicircum{}y & \textbf{1} \\",
        r"{[}Video{]} a \textbar{} b -{}-{}- {`}c{`} !{`} & 1 \\",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles():
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path("page.tex").write_text(f"{preamble}\n{format_latex(TABLE)}\\end{{document}}\n", "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], check=True, capture_output=True)
    assert Path("page.pdf").stat().st_size
