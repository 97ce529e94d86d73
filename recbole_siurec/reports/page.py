"""A benchmark's page: one HTML file that loads nothing else."""

import base64
import io
import math
from collections.abc import Container, Mapping
from typing import Any

from matplotlib.figure import Figure

from recbole_siurec.reports.benchmark_result import Result, as_text, datasets_of, runs_of
from recbole_siurec.reports.charts import Chart
from recbole_siurec.reports.formats import Cell, as_html_table, escape_html
from recbole_siurec.reports.tables import baseline_rows, legend, metric_table, significance_table

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
.table { overflow-x: auto; margin: 1em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; text-align: left; vertical-align: top; border-bottom: 1px solid #ddd }
td:first-child, code { overflow-wrap: anywhere }
td:first-child { min-width: 7em }
.main { font-size: 14px; line-height: 1.25 }
.main td + td, .main small { white-space: nowrap }
.main small { color: #666 }
.main sup { line-height: 0 }
.wide small { display: block }
.group { text-align: center }
.part td { border-top: 2px solid #888 }
img { max-width: 100% }
@media (max-width: 600px) {
  table, .main { font-size: 11px }
  th, td { padding: .25em .35em }
  td:first-child { min-width: 7.5em }
}
"""
_MAX_COLUMNS = 10  # a wider table goes on below
_MAX_COLUMNS_ON_ONE_LINE = 6  # with more of them, a deviation stands under its mean
_DPI = 150
_SHOWN_PIXELS_PER_INCH = 135


def as_data_url(figure: Figure) -> str:
    """Return `figure` as a PNG in a `data:` address, for the `src` of an image."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=_DPI, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def benchmark_page(result: Result, charts: list[Chart]) -> str:
    """Return the HTML of a benchmark's page, which shows its `result` and embeds its `charts`."""
    sections = [
        _head(result),
        _introduction(result),
        *_main_tables(result),
        _titled_table("Without a model", *baseline_rows(result)),
        _failures(result),
    ]
    for title, dataset_result in datasets_of(result).items():
        sections.append(f"<h2>{escape_html(title or dataset_result['dataset'])}</h2>")
        sections.append(_data_and_protocol(dataset_result))
        sections.append(_budgets(dataset_result))
        sections += [_picture(chart) for chart in charts if chart.dataset == title]
        sections.append(_solved_weights(dataset_result))
    sections += _significance_tests(result)
    sections.append(_versions(result))
    sections.append("</html>\n")
    return "\n".join(sections)


def _head(result: Result) -> str:
    names = [
        title or dataset_result["dataset"] for title, dataset_result in datasets_of(result).items()
    ]
    title = "Benchmark on " + escape_html(", ".join(names))
    lines = [
        "<!doctype html>",
        '<html lang="en">',
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>{title}</title>",
        f"<style>{STYLE}</style>",
        f"<h1>{title}</h1>",
    ]
    return "\n".join(lines)


def _introduction(result: Result) -> str:
    marks = escape_html(legend(result)) if result.get("reference") else ""
    return (
        "<p>Test metrics on one split, at the epoch chosen on validation: the mean over seeds ± "
        f"its standard deviation. The <b>best</b> and <u>second best</u> are marked. {marks}</p>"
    )


def _main_tables(result: Result) -> list[str]:
    """Return the table of metrics, cut into pieces of about equal width if it is too wide."""
    table = metric_table(result)
    n_columns = len(table[0]) - 1  # every piece repeats the first column, which holds the labels
    n_pieces = math.ceil(n_columns / _MAX_COLUMNS)
    width = math.ceil(n_columns / n_pieces)
    css_classes = "main wide" if width > _MAX_COLUMNS_ON_ONE_LINE else "main"
    pieces = []
    for start in range(1, n_columns + 1, width):
        piece = [[row[0], *row[start : start + width]] for row in table]
        pieces.append(as_html_table(piece, css_classes))
    return pieces


def _titled_table(title: str, header: list[str], rows: list[list[Any]]) -> str:
    """Return a plain table under a heading, or nothing if it has no rows."""
    if not rows:
        return ""
    table = [[Cell(str(value)) for value in row] for row in [header, *rows]]
    return f"<h3>{title}</h3>\n{as_html_table(table)}"


def _failures(result: Result) -> str:
    rows = [
        [failure["label"], failure["seed"], failure["run"], failure["error"]]
        for failure in result["failures"]
    ]
    return _titled_table("Failed runs", ["model", "seed", "run", "error"], rows)


def _format_settings(values: Mapping[str, object], at_edge: Container[str] = ()) -> str:
    texts = []
    for key, value in values.items():
        note = " (at the edge)" if key in at_edge else ""
        texts.append(f"{key}={as_text(value)}{note}")
    return ", ".join(texts)


def _data_and_protocol(dataset_result: Result) -> str:
    counts = (
        "{users:,} users, {items:,} items; {train:,} / {valid:,} / {test:,} interactions in train "
        "/ valid / test"
    ).format(**dataset_result["runs"][0]["data"])
    fingerprint = escape_html(dataset_result["fingerprint"])
    protocol = {
        key: value for key, value in dataset_result["protocol"].items() if value is not None
    }
    return (
        f"<p>{counts}. The split's fingerprint is <code>{fingerprint}</code>."
        f"<br>{escape_html(_format_settings(protocol))}</p>"
    )


def _budgets(dataset_result: Result) -> str:
    rows = []
    for label, budget in dataset_result["models"].items():
        epochs = _format_epochs(runs_of(dataset_result, label), budget["epochs"])
        space = "; ".join(
            f"{key} {distribution} {as_text(values)}"
            for key, distribution, values in budget["space"]
        )
        chosen = _format_settings(budget["chosen"], budget["at_edge"])
        others = _format_settings(
            {key: value for key, value in budget["settings"].items() if key not in budget["chosen"]}
        )
        rows.append([label, budget["seeds"], epochs, _format_trials(budget), space, chosen, others])
    header = ["model", "seeds", "epochs", "trials", "space", "chosen", "other settings"]
    return _titled_table("Budgets and settings", header, rows)


def _format_epochs(runs: list[dict[str, Any]], max_epochs: int) -> str:
    """Return the range of the epochs that were run and their limit, as in `12–30/300`."""
    if not runs:
        return ""
    fewest = min(run["epochs_run"] for run in runs)
    most = max(run["epochs_run"] for run in runs)
    text = str(most) if fewest == most else f"{fewest}–{most}"
    # The limit means nothing to a model that is fitted in one go.
    return f"{text}/{max_epochs}" if most > 1 else text


def _format_trials(budget: dict[str, Any]) -> str:
    if not budget["trials"]:
        return "none"
    failed = f", {budget['failed_trials']} failed" if budget["failed_trials"] else ""
    return f"{budget['trials']}{failed}, {budget['tuning_seconds']:.0f} s"


def _picture(chart: Chart) -> str:
    title = escape_html(chart.title)
    width = round(_SHOWN_PIXELS_PER_INCH * chart.figure.get_figwidth())
    return (
        f'<h3>{title}</h3>\n<img alt="{title}" width="{width}" src="{as_data_url(chart.figure)}">'
    )


def _solved_weights(dataset_result: Result) -> str:
    """Return a table of the runs that report solved loss and layer weights, as SIURec's do."""
    rows = []
    for run in dataset_result["runs"]:
        weights = run.get("weights")
        if isinstance(weights, dict) and weights.keys() >= {"alpha_u", "omega"}:
            layer_weights = ", ".join(f"{weight:.3g}" for weight in weights["omega"])
            rows.append([run["label"], run["seed"], f"{weights['alpha_u']:.4g}", layer_weights])
    return _titled_table("Solved weights", ["model", "seed", "α_U", "ω by layer"], rows)


def _significance_tests(result: Result) -> list[str]:
    table = significance_table(result)
    if len(table) == 1:  # only the header
        return []
    if result.get("reference"):
        pairs = f"{escape_html(result['reference'])} against each other model"
    else:
        pairs = "Each model against the best other one"
    explanation = (
        f"<h2>Tests</h2>\n<p>{pairs}, under the table's own protocol. p is a two-sided paired "
        "t-test over users, with each user's metric averaged over seeds. The test over seeds "
        "is Welch's. On each data set, the p-values are corrected by Holm's method and the "
        "intervals by Bonferroni's.</p>"
    )
    return [explanation, as_html_table(table)]


def _versions(result: Result) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in result["versions"].items())
    return f"<h2>Versions</h2>\n<p>{escape_html(versions)}</p>"
