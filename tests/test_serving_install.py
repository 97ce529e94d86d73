"""`pip install ./serving`: the package for a host without torch."""

import ast
import runpy
import sys
from importlib.metadata import packages_distributions
from unittest.mock import patch

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import recbole_siurec
from recbole_siurec.cli.main import _NOT_ON_A_SERVING_HOST
from tests.helpers import ROOT

# These come with FastAPI, uvicorn and pydantic.
BROUGHT_ALONG = {"anyio", "h11", "pydantic_core", "starlette"}


def arguments_of_setup(folder):
    with patch("setuptools.setup") as setup:
        runpy.run_path(str(folder / "setup.py"))
    return setup.call_args.kwargs


def libraries_imported_in(*patterns):
    """Return the top-level names of the libraries that these files import, even in a function."""
    names = set()
    for pattern in patterns:
        for path in (ROOT / "recbole_siurec").glob(f"{pattern}.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Import):
                    names |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom):
                    names.add(node.module.partition(".")[0])
    return names - sys.stdlib_module_names - BROUGHT_ALONG - {"recbole_siurec"}


def test_it_requires_all_that_serving_imports_and_no_torch():
    arguments = arguments_of_setup(ROOT / "serving")
    requirements = arguments["install_requires"] + arguments["extras_require"]["postgres"]
    always = libraries_imported_in("server/**/*", "live/**/*", "models/**/scorer")
    shared_folders = ("arrays", "cli", "config", "data", "inference", "io", "storage")
    shared = libraries_imported_in("*", *(f"{folder}/**/*" for folder in shared_folders))
    imported = always | (shared - set(_NOT_ON_A_SERVING_HOST))
    distributions = packages_distributions()
    expected = {canonicalize_name(distributions[name][0]) for name in imported}
    required = {canonicalize_name(Requirement(text).name) for text in requirements}
    assert {"fastapi", "numpy", "sqlalchemy"} <= expected <= required
    assert not required & {"numba", "recbole", "torch"}


def test_it_has_the_files_of_the_whole_package(monkeypatch):
    monkeypatch.chdir(ROOT)
    whole = arguments_of_setup(ROOT)
    serving = arguments_of_setup(ROOT / "serving")
    assert serving["packages"] == whole["packages"]
    assert serving["package_data"] == whole["package_data"]
    assert serving["package_dir"] == {
        package: f"../{folder}" for package, folder in whole["package_dir"].items()
    }
    assert serving["version"] == f"{recbole_siurec.__version__}+serving"
