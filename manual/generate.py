"""Write docs/reference/ from the code: `python -m manual.generate`.

The pages are committed, so that they can be read without a build. With `--check`, nothing is
written, and a page that is out of date is an error.
"""

import argparse
import sys
from pathlib import Path

from manual import command_line, models, python_api, routes

_FOLDER = Path(__file__).parents[1] / "docs" / "reference"
_NOTICE = "<!-- Generated from the code by `make reference`. Do not edit. -->"
_PAGES = {
    "commands.md": command_line.commands_page,
    "settings.md": command_line.settings_page,
    "models.md": models.models_page,
    "papers.md": models.papers_page,
    "python.md": python_api.functions_page,
    "classes.md": python_api.classes_page,
    "routes.md": routes.routes_page,
}


def main() -> None:
    """Write the pages, or check them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    for name, make_blocks in _PAGES.items():
        path = _FOLDER / name
        title, *blocks = make_blocks()
        text = "\n\n".join([title, _NOTICE, *blocks]) + "\n"
        if not options.check:
            path.write_text(text, "utf-8")
        elif not path.exists() or path.read_text("utf-8") != text:
            sys.exit(f"docs/reference/{name} is out of date. Run `make reference`.")


if __name__ == "__main__":
    main()
