"""Writing a table as Markdown, LaTeX, HTML or CSV.

Cells hold users' text, such as a model's label. Each format escapes it, so that it stays text.
"""

import csv
import html
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from recbole_siurec.errors import escape_controls
from recbole_siurec.io.spreadsheets import as_spreadsheet_text

_MARKDOWN_SPECIALS = re.compile(r"[\\|*_<\[\]`&~$]|:(?=//)")
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        # Bare, these would be options of the line break before them, or join into other signs.
        **{character: "{" + character + "}" for character in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"$\dagger$",
    }
)
# What stands before and after a cell of each rank: the best is bold, and the second underlined.
_MARKDOWN_EMPHASIS = {1: ("**", "**"), 2: ("<u>", "</u>")}
_LATEX_EMPHASIS = {1: (r"\textbf{", "}"), 2: (r"\underline{", "}")}
_HTML_EMPHASIS = {1: ("<b>", "</b>"), 2: ("<u>", "</u>")}


@dataclass(frozen=True)
class Cell:
    """One cell of a table.

    Attributes:
        text: What it says, unescaped.
        rank: 1 for its column's best figure, 2 for the second best, and so on. 0 if it is unranked.
        marks: Its marks of significance, such as `*†`.
        group: In the header, a heading above it that it shares with its neighbours.
        rule_above: In a row's first cell, whether a line is drawn above the row.
    """

    text: str
    rank: int = 0
    marks: str = ""
    group: str = ""
    rule_above: bool = False

    @property
    def full_text(self) -> str:
        """The text after its group's heading, for a format whose header has only one row."""
        return f"{self.group} {self.text}" if self.group else self.text


Table = list[list[Cell]]  # the first row is the header


def _emphasise(text: str, rank: int, emphasis: dict[int, tuple[str, str]]) -> str:
    before, after = emphasis.get(rank, ("", ""))
    return before + text + after


def _column_groups(header: list[Cell]) -> list[tuple[str, int]]:
    """Return each group's heading and its number of columns. A table without groups has none."""
    headings = [cell.group for cell in header]
    if not any(headings):
        return []
    return [(heading, len(list(repeats))) for heading, repeats in groupby(headings)]


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV, in which no text is a formula to a spreadsheet."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    for row in rows:
        writer.writerow(
            as_spreadsheet_text(value) if isinstance(value, str) else value for value in row
        )
    return output.getvalue()


def escape_markdown(text: str) -> str:
    """Return `text` with a backslash before whatever Markdown would act on."""
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", escape_controls(text))


def as_markdown(table: Table) -> str:
    """Return `table` in GitHub's Markdown."""
    header, *body = ([_markdown_cell(cell) for cell in row] for row in table)
    rows = [header, ["---"] * len(header), *body]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _markdown_cell(cell: Cell) -> str:
    text = _emphasise(escape_markdown(cell.full_text), cell.rank, _MARKDOWN_EMPHASIS)
    return f"{text} {escape_markdown(cell.marks)}" if cell.marks else text


def escape_latex(text: str) -> str:
    """Return the LaTeX that prints `text`."""
    escaped = escape_controls(text).translate(_LATEX_ESCAPES)
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would join into a dash


def as_latex(table: Table) -> str:
    """Return `table` as a LaTeX `tabular`, which needs the package booktabs."""
    # Marks follow the digits, which then line up only at the left.
    has_marks = any(cell.marks for row in table for cell in row)
    alignment = "l" if has_marks else "r"
    column_formats = "l" + alignment * (len(table[0]) - 1)
    lines = [rf"\begin{{tabular}}{{{column_formats}}}", r"\toprule", *_latex_group_lines(table[0])]
    for row_index, row in enumerate(table):
        if row_index == 1 or row[0].rule_above:
            lines.append(r"\midrule")
        lines.append(_latex_row(_latex_cell(cell) for cell in row))
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_cell(cell: Cell) -> str:
    text = re.sub(r"^-(?=\d)", "$-$", escape_latex(cell.text))  # a minus sign, not a hyphen
    text = _emphasise(text, cell.rank, _LATEX_EMPHASIS)
    if cell.marks:
        text += "$^{" + cell.marks.replace("†", r"\dagger") + "}$"
    return text


def _latex_group_lines(header: list[Cell]) -> list[str]:
    """Return the row of the groups' headings, and the line of the short rules under them."""
    groups = _column_groups(header)
    if not groups:
        return []
    headings = []
    rules = []
    first_column = 1
    for heading, width in groups:
        if heading:
            headings.append(rf"\multicolumn{{{width}}}{{c}}{{{escape_latex(heading)}}}")
            rules.append(rf"\cmidrule(lr){{{first_column}-{first_column + width - 1}}}")
        else:
            headings.append("")
        first_column += width
    return [_latex_row(headings), "".join(rules)]


def escape_html(value: object) -> str:
    """Return the HTML that shows `value` as text."""
    return html.escape(escape_controls(str(value)))


def as_html_table(table: Table, css_classes: str = "") -> str:
    """Return `table` as HTML, inside a `div` of the class `table` and of any `css_classes`."""
    lines = [f'<div class="table {css_classes}"><table>']
    if groups := _column_groups(table[0]):
        headings = "".join(
            f'<th colspan="{width}" class="group">{escape_html(heading)}</th>'
            for heading, width in groups
        )
        lines.append(f"<tr>{headings}</tr>")
    for row_index, row in enumerate(table):
        tag = "td" if row_index else "th"
        cells = "".join(f"<{tag}>{_html_cell(cell)}</{tag}>" for cell in row)
        start = '<tr class="part">' if row[0].rule_above else "<tr>"
        lines.append(f"{start}{cells}</tr>")
    lines.append("</table></div>")
    return "\n".join(lines)


def _html_cell(cell: Cell) -> str:
    text = cell.text
    deviation = ""
    if cell.rank:  # only a ranked cell is a figure, whose deviation is set in small type
        text, _, deviation = text.partition(" ± ")
    content = _emphasise(escape_html(text), cell.rank, _HTML_EMPHASIS)
    if cell.marks:
        content += f"<sup>{cell.marks}</sup>"
    if deviation:
        content += f" <small>± {deviation}</small>"
    return content
