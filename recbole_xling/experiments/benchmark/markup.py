"""Formats tables as Markdown and LaTeX, escaping the markup in titles and labels."""

import re
from collections.abc import Callable

from recbole_xling.experiments.benchmark.tables import Table

MARKDOWN_SPECIAL_CHARACTERS = re.compile(r"[\\`*_\[\]<>|&~$#!]|:(?=//)|(?<=www)\.")
LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # After the \\ that ends a row, [ and * would be its arguments. ` forms ligatures.
        **{character: f"{{{character}}}" for character in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def format_markdown(table: Table) -> str:
    def escape_text(text: str) -> str:
        return MARKDOWN_SPECIAL_CHARACTERS.sub(lambda character: f"\\{character[0]}", text)

    header, *rows = _format_cells(table, escape_text, "**{}**")
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"## {escape_text(_normalize_whitespace(table.caption))}", "", *lines, ""])


def format_latex(table: Table) -> str:
    """The output needs the LaTeX packages booktabs and graphicx."""

    def escape_text(text: str) -> str:
        return re.sub("-(?=-)", "-{}", text.translate(LATEX_ESCAPES))

    header, *rows = (
        " & ".join(row) + r" \\" for row in _format_cells(table, escape_text, r"\textbf{{{}}}")
    )
    count = len(table.header)
    wrapped = rf"p{{{0.88 / count:.2f}\linewidth}}" * count
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape_text(_normalize_whitespace(table.caption))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{wrapped if table.wraps else 'l' + 'r' * (count - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


def _format_cells(table: Table, escape_text: Callable[[str], str], bold: str) -> list[list[str]]:
    """Return the header, then the rows."""
    return [
        [
            (bold if (row, column) in table.best else "{}").format(
                escape_text(_normalize_whitespace(text))
            )
            for column, text in enumerate(cells)
        ]
        for row, cells in enumerate([table.header, *table.rows], start=-1)
    ]


def _normalize_whitespace(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())
