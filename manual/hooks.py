"""MkDocs's hooks, which make pages of the README and the changelog.

Both lie above docs/, where MkDocs does not look. Links are written for the repository's layout, and
those that cross that border are changed here for the site's.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]
_OUTSIDE_PAGES = ("README.md", "CHANGELOG.md")
_STEP_OUTSIDE = re.compile(rf"\.\./(?={'|'.join(_OUTSIDE_PAGES)})")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the README, which becomes the home page, and the changelog."""
    for name in _OUTSIDE_PAGES:
        content = (_ROOT / name).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Return a page whose links to those two climb one folder less."""
    return _STEP_OUTSIDE.sub("", markdown)
