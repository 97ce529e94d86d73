"""A chart as a PNG file in a job's folder."""

from pathlib import Path
from typing import TYPE_CHECKING

from recbole_siurec.storage.atomic import atomic_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 110


def write_png(path: Path, figure: "Figure") -> None:
    """Write the `figure` to `path`, whole or not at all."""
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format="png", dpi=_DPI)
