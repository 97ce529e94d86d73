"""A benchmark's page: one HTML file that loads nothing else."""

import base64
import io
from html import escape

from matplotlib.figure import Figure

from recbole_siurec.errors import visible
from recbole_siurec.reports.charts import charts
from recbole_siurec.reports.tables import (
    Cell,
    Result,
    Table,
    baseline_rows,
    metric_table,
    significance_table,
)

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .25em .7em; text-align: left; border-bottom: 1px solid #ddd }
img { max-width: 100% }
"""


def _table(table: Table) -> str:
    rows = []
    for number, row in enumerate(table):
        tag = "td" if number else "th"
        cells = (cell.marked(escape(visible(cell.text)), "<b>%s</b>", "<u>%s</u>") for cell in row)
        rows.append("<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>")
    return '<div class="table"><table>\n' + "\n".join(rows) + "\n</table></div>"


def _listing(title: str, header: list[str], rows: list[list[str]]) -> str:
    table = [[Cell(str(value)) for value in row] for row in [header, *rows]]
    return f"<h2>{title}</h2>\n{_table(table)}" if rows else ""


def as_source(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _picture(title: str, figure: Figure) -> str:
    return f'<h2>{title}</h2>\n<img alt="{title}" src="{as_source(figure)}">'


def as_html(result: Result) -> str:
    title, first = f"Benchmark on {escape(result['dataset'])}", result["runs"][0]
    counts = "{users:,} users, {items:,} items, {interactions:,} interactions".format(
        **first["data"]
    )
    weights = [
        [
            run["label"],
            run["seed"],
            f"{w['alpha_u']:.4g}",
            ", ".join(f"{x:.3g}" for x in w["omega"]),
        ]
        for run in result["runs"]
        if isinstance(w := run.get("weights"), dict) and w.keys() >= {"alpha_u", "omega"}
    ]
    failures = [[each["label"], each["seed"], each["error"]] for each in result["failures"]]
    sections = [
        f"<h1>{title}</h1>",
        f"<p>{counts}. Test metrics on one split, at the epoch chosen on validation: the mean over "
        "seeds ± its standard deviation. The <b>best</b> and <u>second best</u> are marked.</p>",
        _table(metric_table(result)),
        _listing("Without a model", *baseline_rows(result)),
        _listing("Failed runs", ["model", "seed", "error"], failures),
        *(_picture(*chart) for chart in charts(result)),
        _listing("Solved weights", ["model", "seed", "α_U", "ω by layer"], weights),
    ]
    if result["tests"]:
        sections += [
            "<h2>Paired tests</h2>",
            "<p>Each model against the best other one: a two-sided t-test over users, ranking all "
            "items, with each user's metric averaged over seeds. The p-values are corrected by "
            "Holm's method and the intervals by Bonferroni's.</p>",
            _table(significance_table(result)),
        ]
    head = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>{title}</title>\n<style>{STYLE}</style>",
    ]
    return "\n".join([*head, *sections, "</html>\n"])
