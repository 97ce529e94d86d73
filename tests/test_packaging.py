"""The package as it is installed: from a wheel, read-only, far from this checkout."""

import ast
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from pkgutil import resolve_name

import pytest

from tests.forked import Forked
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The unpacked wheel, built from the source distribution."""
    folder = tmp_path_factory.mktemp("packaging")
    hidden = shutil.ignore_patterns(".*", "__pycache__")

    def left_out(parent, names):
        outputs = {"saved", "runs", "dataset", "site"} if Path(parent) == ROOT else set()
        return hidden(parent, names) | outputs

    source = shutil.copytree(ROOT, folder / "source", ignore=left_out)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_has_every_module_and_default(installed):
    def files(root, pattern):
        return {path.relative_to(root) for path in root.rglob(pattern)}

    package = installed / "recbole_siurec"
    assert files(package, "*.py") == files(ROOT / "recbole_siurec", "*.py")
    assert files(package / "properties", "*.yaml") == files(ROOT / "properties", "*.yaml")
    (entry_points,) = installed.glob("*.dist-info/entry_points.txt")
    assert "recbole-siurec = recbole_siurec.cli.main:main" in entry_points.read_text()


def test_a_read_only_install_trains_and_caches_its_kernels(installed, planted):
    # A file in the folder's place stops even a superuser from caching beside the source.
    (installed / "recbole_siurec/kernels/cpu/__pycache__").touch()
    code = """
import sys, recbole_siurec
from recbole_siurec.kernels.cpu import sparse
result = recbole_siurec.run("LightGCN", sys.argv[1], epochs=1)
print(recbole_siurec.__file__, result["backend"], bool(sparse.product.kernel.stats.cache_hits))
"""
    home = {"HOME": str(Path.cwd()), "XDG_CACHE_HOME": "cache"}
    for cached in ("False", "True"):
        location, *rest = Forked(code, planted, path=installed, **home).output().split()
        assert Path(location).is_relative_to(installed)
        assert rest == ["numba", cached]


def test_the_benchmarks_import_only_names_that_exist():
    """Most of them need large data or a rival library, so no other test runs them."""
    names = [
        f"{node.module}.{alias.name}"
        for script in (ROOT / "benchmarks").glob("*.py")
        for node in ast.walk(ast.parse(script.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("recbole_siurec")
        for alias in node.names
    ]
    assert len(names) > 20
    assert all(resolve_name(name) is not None for name in names)
