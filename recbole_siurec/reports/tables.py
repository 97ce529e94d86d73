"""A benchmark's tables, and their text formats."""

import csv
import io
import re
from dataclasses import dataclass
from typing import Any

from recbole.evaluator import smaller_metrics

from recbole_siurec.config.settings import sampled_label
from recbole_siurec.errors import visible
from recbole_siurec.serving.writers import as_spreadsheet_text

Result = dict[str, Any]
_MARKDOWN = re.compile(r"[\\|*_<\[\]`&~$]|:(?=//)")
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    # Bare, these would be options of the line break before them, or join into other signs.
    **{character: f"{{{character}}}" for character in "[]*`"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
}


@dataclass(frozen=True)
class Cell:
    text: str
    place: int = 0  # 1 for a column's best, 2 for its second best

    def marked(self, escaped: str, best: str, second: str) -> str:
        return {1: best, 2: second}.get(self.place, "%s") % escaped


Table = list[list[Cell]]


def _metric_names(result: Result) -> dict[str, str]:
    metrics = next(iter(result["summary"].values()))
    return {name: f"{name} {sampled_label(result, 'test')}".strip() for name in metrics}


def metric_table(result: Result) -> Table:
    summary, names = result["summary"], _metric_names(result)
    table = [[Cell("model"), *map(Cell, names.values())], *([Cell(label)] for label in summary)]
    for name in names:
        means = [round(metrics[name]["mean"], 4) for metrics in summary.values()]
        ranked = sorted(set(means), reverse=name.partition("@")[0] not in smaller_metrics)
        for row, mean, metrics in zip(table[1:], means, summary.values(), strict=True):
            spread = "" if metrics[name]["std"] is None else f" ± {metrics[name]['std']:.4f}"
            row.append(Cell(f"{mean:.4f}{spread}", 1 + ranked.index(mean)))
    return table


def baseline_rows(result: Result) -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each baseline."""
    names, baselines = _metric_names(result), result.get("baselines", {})
    rows = [
        [key.replace("_", " "), *(f"{x[name]:.4f}" for name in names)]
        for key, x in baselines.items()
    ]
    return ["baseline", *names.values()], rows


def significance_table(result: Result) -> Table:
    rows = [["model", "against", "metric", "difference", "95% interval", "p"]]
    for test in result["tests"]:
        interval = "{:+.4f} to {:+.4f}".format(*test["interval"]) if test["interval"] else ""
        figures = f"{test['difference']:+.4f}", interval, f"{test['p']:.2g}"
        rows.append([test["model"], test["against"], test["metric"], *figures])
    return [list(map(Cell, row)) for row in rows]


def as_markdown(table: Table) -> str:
    rows = [
        [
            cell.marked(_MARKDOWN.sub(r"\\\g<0>", visible(cell.text)), "**%s**", "<u>%s</u>")
            for cell in row
        ]
        for row in table
    ]
    rows.insert(1, ["---"] * len(rows[0]))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def as_latex(table: Table) -> str:
    """A `tabular` that needs the package booktabs."""
    escape = str.maketrans(_LATEX)
    header, *rows = (
        " & ".join(
            cell.marked(
                re.sub("-(?=-)", "-{}", visible(cell.text).translate(escape)),
                r"\textbf{%s}",
                r"\underline{%s}",
            )
            for cell in row
        )
        + r" \\"
        for row in table
    )
    start = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    return "\n".join(
        [start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", "\\end{tabular}\n"]
    )


def as_csv(result: Result) -> str:
    """Numbers rather than text: each metric's mean, deviation and place."""
    text, names, table = io.StringIO(), _metric_names(result), metric_table(result)
    writer = csv.writer(text, lineterminator="\n")
    kinds = ("mean", "std", "rank")
    writer.writerow(["model", *(f"{name} {kind}" for name in names.values() for kind in kinds)])
    for (label, metrics), row in zip(result["summary"].items(), table[1:], strict=True):
        cells = zip(names, row[1:], strict=True)
        figures = (
            (metrics[name]["mean"], metrics[name]["std"], cell.place) for name, cell in cells
        )
        writer.writerow(
            [as_spreadsheet_text(label), *(value for each in figures for value in each)]
        )
    return text.getvalue()
