"""The files of a benchmark that are for reading: tables, figures and the page."""

import logging
import re
from pathlib import Path

from matplotlib import rc_context

from recbole_siurec.reports import formats, page, tables
from recbole_siurec.reports.charts import all_charts
from recbole_siurec.storage.atomic import atomic_path, write_text

logging.getLogger("fontTools").setLevel(logging.WARNING)  # it narrates each font that it embeds


def write_reports(folder: Path, result: tables.Result) -> None:
    table, pictures = tables.metric_table(result), list(all_charts(result))
    texts = {
        "table.md": formats.as_markdown(table),
        "table.tex": formats.as_latex(table),
        "table.csv": tables.as_csv(result),
        "tests.md": formats.as_markdown(tables.significance_table(result)),
        "report.html": page.as_html(result, pictures),
    }
    if result["reference"]:
        legend = tables.legend(result)
        texts["table.md"] += f"\n{formats.in_markdown(legend)}\n"
        texts["table.tex"] += f"% For the caption: {formats.in_latex(legend)}\n"
    if any(own["sweeps"] for own in tables.datasets_of(result).values()):
        texts["sweeps.csv"] = tables.sweeps_as_csv(result)
    for name, text in texts.items():
        write_text(folder / name, text)
    (figures := folder / "figures").mkdir(exist_ok=True)
    sets = tables.datasets_of(result)
    for chart in pictures:
        prefix = Path(sets[chart.dataset].get("folder", "")).name
        name = re.sub(r"[^\w.=]+", "-", f"{prefix} {chart.name}".strip())
        # Publishers refuse Matplotlib's default, Type 3 fonts.
        with atomic_path(figures / f"{name}.pdf") as temporary, rc_context({"pdf.fonttype": 42}):
            chart.figure.savefig(temporary, format="pdf", metadata={"CreationDate": None})
