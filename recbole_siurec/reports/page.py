"""A benchmark's page: one HTML file that loads nothing else."""

import base64
import io
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from matplotlib.figure import Figure

from recbole_siurec.errors import visible
from recbole_siurec.reports.charts import Chart, all_charts
from recbole_siurec.reports.formats import Cell, as_html_table
from recbole_siurec.reports.tables import (
    Result,
    as_text,
    baseline_rows,
    datasets_of,
    legend,
    metric_table,
    significance_table,
)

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
"""
_MOST_COLUMNS = 10  # a wider table goes on below
_MOST_ON_ONE_LINE = 6  # beyond these, a deviation stands under its mean


def _text(text: Any) -> str:
    return escape(visible(str(text)))


def _listing(title: str, header: list[str], rows: list[list[Any]]) -> str:
    table = [[Cell(str(value)) for value in row] for row in [header, *rows]]
    return f"<h3>{title}</h3>\n{as_html_table(table)}" if rows else ""


def as_source(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _picture(chart: Chart) -> str:
    title, width = _text(chart.title), round(135 * chart.figure.get_figwidth())
    return f'<h3>{title}</h3>\n<img alt="{title}" width="{width}" src="{as_source(chart.figure)}">'


def _main_table(result: Result) -> Iterable[str]:
    table = metric_table(result)
    n_columns = len(table[0]) - 1
    step = -(-n_columns // -(-n_columns // _MOST_COLUMNS))
    for start in range(1, n_columns + 1, step):
        part = [[row[0], *row[start : start + step]] for row in table]
        yield as_html_table(part, "main wide" if step > _MOST_ON_ONE_LINE else "main")


def _pairs(values: Mapping[str, Any], edges: Iterable[str] = ()) -> str:
    return ", ".join(
        f"{k}={as_text(x)}{' (at the edge)' * (k in edges)}" for k, x in values.items()
    )


def _budgets(result: Result) -> str:
    rows = []
    for label, x in result.get("models", {}).items():
        failed = f", {x['failed_trials']} failed" if x["failed_trials"] else ""
        trials = f"{x['trials']}{failed}, {x['tuning_seconds']:.0f} s" if x["trials"] else "none"
        epochs = {run["epochs_run"] for run in result["runs"] if run["label"] == label}
        ran = "–".join(map(str, sorted({min(epochs), max(epochs)}))) if epochs else ""
        rows.append(
            [
                *(label, x["seeds"], f"{ran}/{x['epochs']}" if epochs - {0, 1} else ran, trials),
                "; ".join(f"{key} {kind} {as_text(values)}" for key, kind, values in x["space"]),
                _pairs(x["chosen"], x["at_edge"]),
                _pairs({k: value for k, value in x["settings"].items() if k not in x["chosen"]}),
            ]
        )
    header = ["model", "seeds", "epochs", "trials", "space", "chosen", "other settings"]
    return _listing("Budgets and settings", header, rows)


def _about(result: Result) -> str:
    counts = (
        "{users:,} users, {items:,} items; {train:,} / {valid:,} / {test:,} interactions in train "
        "/ valid / test"
    ).format(**result["runs"][0]["data"])
    protocol = {key: x for key, x in result.get("protocol", {}).items() if x is not None}
    return (
        f"<p>{counts}. The split's fingerprint is <code>{_text(result.get('fingerprint'))}</code>."
        f"<br>{_text(_pairs(protocol))}</p>"
    )


def _weights(result: Result) -> str:
    rows = [
        [
            run["label"],
            run["seed"],
            f"{w['alpha_u']:.4g}",
            ", ".join(f"{x:.3g}" for x in w["omega"]),
        ]
        for run in result["runs"]
        if isinstance(w := run.get("weights"), dict) and w.keys() >= {"alpha_u", "omega"}
    ]
    return _listing("Solved weights", ["model", "seed", "α_U", "ω by layer"], rows)


def _tests(result: Result) -> Iterable[str]:
    if len(table := significance_table(result)) > 1:
        reference = result.get("reference")
        who = (
            f"{_text(reference)} against each other model"
            if reference
            else "Each model against the best other one"
        )
        yield (
            f"<h2>Tests</h2>\n<p>{who}, under the table's own protocol. p is a two-sided paired "
            "t-test over users, with each user's metric averaged over seeds. The test over seeds "
            "is Welch's. On each data set, the p-values are corrected by Holm's method and the "
            "intervals by Bonferroni's.</p>"
        )
        yield as_html_table(table)


def as_html(result: Result, charts: list[Chart] | None = None) -> str:
    sets, charts = datasets_of(result), charts or list(all_charts(result))
    title = "Benchmark on " + _text(", ".join(name or own["dataset"] for name, own in sets.items()))
    failures = [[x["label"], x["seed"], x.get("run", ""), x["error"]] for x in result["failures"]]
    sections = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>{title}</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>",
        "<p>Test metrics on one split, at the epoch chosen on validation: the mean over seeds ± "
        "its standard deviation. The <b>best</b> and <u>second best</u> are marked. "
        f"{_text(legend(result)) if result.get('reference') else ''}</p>",
        *_main_table(result),
        _listing("Without a model", *baseline_rows(result)),
        _listing("Failed runs", ["model", "seed", "run", "error"], failures),
    ]
    for name, own in sets.items():
        sections += [f"<h2>{_text(name or own['dataset'])}</h2>", _about(own), _budgets(own)]
        sections += [*(_picture(x) for x in charts if x.dataset == name), _weights(own)]
    versions = ", ".join(f"{name} {number}" for name, number in result.get("versions", {}).items())
    ending = f"<h2>Versions</h2>\n<p>{_text(versions)}</p>\n</html>\n"
    return "\n".join([*sections, *_tests(result), ending])
