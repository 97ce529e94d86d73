"""Writing the files of a benchmark that are for people: its tables, its figures and its page."""

import logging
import re
from pathlib import Path

from matplotlib import rc_context

from recbole_siurec.reports import formats, tables
from recbole_siurec.reports.benchmark_result import Result, datasets_of
from recbole_siurec.reports.charts import Chart, draw_charts
from recbole_siurec.reports.page import benchmark_page
from recbole_siurec.storage.atomic import atomic_path, write_text

logging.getLogger("fontTools").setLevel(logging.WARNING)  # it narrates each font that it embeds

_TRUETYPE_FONTS = 42  # publishers refuse Matplotlib's default, which is Type 3


def write_reports(folder: Path, result: Result) -> None:
    """Write the tables, `report.html` and `figures/` of a benchmark's `result` into `folder`."""
    charts = list(draw_charts(result))
    texts = _table_files(result) | {"report.html": benchmark_page(result, charts)}
    for name, text in texts.items():
        write_text(folder / name, text)
    _write_figures(folder / "figures", result, charts)


def _table_files(result: Result) -> dict[str, str]:
    """Return the text of each table's file, by the file's name."""
    table = tables.metric_table(result)
    texts = {
        "table.md": formats.as_markdown(table),
        "table.tex": formats.as_latex(table),
        "table.csv": tables.metrics_as_csv(result),
        "tests.md": formats.as_markdown(tables.significance_table(result)),
    }
    if result["reference"]:
        legend = tables.legend(result)
        texts["table.md"] += f"\n{formats.escape_markdown(legend)}\n"
        texts["table.tex"] += f"% For the caption: {formats.escape_latex(legend)}\n"
    if any(dataset_result["sweeps"] for dataset_result in datasets_of(result).values()):
        texts["sweeps.csv"] = tables.sweeps_as_csv(result)
    return texts


def _write_figures(folder: Path, result: Result, charts: list[Chart]) -> None:
    folder.mkdir(exist_ok=True)
    for chart in charts:
        # With several data sets, a file's name starts with that of its data set's folder.
        prefix = Path(datasets_of(result)[chart.dataset].get("folder", "")).name
        name = re.sub(r"[^\w.=]+", "-", f"{prefix} {chart.name}".strip())
        with (
            atomic_path(folder / f"{name}.pdf") as temporary,
            rc_context({"pdf.fonttype": _TRUETYPE_FONTS}),
        ):
            chart.figure.savefig(temporary, format="pdf", metadata={"CreationDate": None})
