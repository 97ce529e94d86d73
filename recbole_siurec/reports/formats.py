"""A table of marked cells, as Markdown, LaTeX and HTML. Whatever a cell holds stays text."""

import re
from dataclasses import dataclass
from html import escape
from itertools import groupby

from recbole_siurec.errors import visible

_MARKDOWN = re.compile(r"[\\|*_<\[\]`&~$]|:(?=//)")
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    # Bare, these would be options of the line break before them, or join into other signs.
    **{character: f"{{{character}}}" for character in "[]*`"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
    "†": r"$\dagger$",
}


@dataclass(frozen=True)
class Cell:
    text: str
    place: int = 0  # 1 for a column's best, 2 for its second best
    marks: str = ""  # of significance
    group: str = ""  # the heading above this one
    starts_part: bool = False  # a rule goes above its row

    @property
    def heading(self) -> str:
        return f"{self.group} {self.text}" if self.group else self.text

    def marked(self, escaped: str, best: str, second: str) -> str:
        return {1: best, 2: second}.get(self.place, "%s") % escaped


Table = list[list[Cell]]


def _groups(header: list[Cell]) -> list[tuple[str, int]]:
    """Each group's heading and width; none in a table without groups."""
    groups = [(name, len(list(cells))) for name, cells in groupby(x.group for x in header)]
    return groups if any(name for name, _ in groups) else []


def in_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", visible(text))


def as_markdown(table: Table) -> str:
    def written(cell: Cell) -> str:
        text, marks = in_markdown(cell.heading), in_markdown(cell.marks)
        return cell.marked(text, "**%s**", "<u>%s</u>") + (marks and f" {marks}")

    rows = [list(map(written, row)) for row in table]
    rows.insert(1, ["---"] * len(rows[0]))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def in_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", visible(text).translate(str.maketrans(_LATEX)))


def as_latex(table: Table) -> str:
    """A `tabular` that needs the package booktabs."""

    def written(cell: Cell) -> str:
        marks = cell.marks and "$^{%s}$" % cell.marks.replace("†", r"\dagger")  # noqa: UP031
        text = re.sub(r"^-(?=\d)", "$-$", in_latex(cell.text))
        return cell.marked(text, r"\textbf{%s}", r"\underline{%s}") + marks

    side = "l" if any(cell.marks for row in table for cell in row) else "r"  # digits line up
    lines = [rf"\begin{{tabular}}{{l{side * (len(table[0]) - 1)}}}", r"\toprule"]
    spans, rules, start = [], "", 1
    for name, width in _groups(table[0]):
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{in_latex(name)}}}" if name else "")
        rules += rf"\cmidrule(lr){{{start}-{start + width - 1}}}" if name else ""
        start += width
    lines += [" & ".join(spans) + r" \\", rules] if spans else []
    for number, row in enumerate(table):
        lines += [r"\midrule"] * (number == 1 or row[0].starts_part)
        lines.append(" & ".join(map(written, row)) + r" \\")
    return "\n".join([*lines, r"\bottomrule", "\\end{tabular}\n"])


def as_html_table(table: Table, kind: str = "") -> str:
    def written(cell: Cell, tag: str) -> str:
        text, _, spread = cell.text.partition(" ± ") if cell.place else (cell.text, "", "")
        inner = cell.marked(escape(visible(text)), "<b>%s</b>", "<u>%s</u>")
        inner += (cell.marks and f"<sup>{cell.marks}</sup>") + (
            spread and f" <small>± {spread}</small>"
        )
        return f"<{tag}>{inner}</{tag}>"

    spans = "".join(
        f'<th colspan="{width}" class="group">{escape(visible(name))}</th>'
        for name, width in _groups(table[0])
    )
    rows = [f"<tr>{spans}</tr>"] if spans else []
    for number, row in enumerate(table):
        cells = "".join(written(cell, "td" if number else "th") for cell in row)
        rows.append(('<tr class="part">' if row[0].starts_part else "<tr>") + cells + "</tr>")
    return f'<div class="table {kind}"><table>\n' + "\n".join(rows) + "\n</table></div>"
