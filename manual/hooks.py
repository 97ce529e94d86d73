"""MkDocs's hooks, which make pages of the README and the changelog.

Both lie above docs/, where MkDocs does not look. Their links into docs/ lose that prefix.
"""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the README, which becomes the home page, and the changelog."""
    for name in ("README.md", "CHANGELOG.md"):
        content = (_ROOT / name).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=content))
    return files
