"""Builds the package above this folder with what `serve` needs, and without torch.

Every requirement is read from the main pyproject.toml, so the two builds cannot drift apart. Both
have one name, so that installing either replaces the other.
"""

import re
import tomllib
from pathlib import Path

from setuptools import find_packages, setup

TRAINING_ONLY = {
    "filelock",
    "hyperopt",
    "jinja2",
    "kmeans-pytorch",
    "matplotlib",
    "numba",
    "recbole",
    "scikit-learn",
    "torch",
}

root = Path(__file__).resolve().parents[1]
project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
extras = project["optional-dependencies"]
source = (root / "recbole_siurec" / "__init__.py").read_text("utf-8")
version = re.findall(r'__version__ = "(.+)"', source)[0]
requirements = [
    requirement
    for requirement in project["dependencies"] + extras["serve"]
    if re.split(r"[^\w.-]", requirement)[0] not in TRAINING_ONLY
]

setup(
    name=project["name"],
    version=f"{version}+serving",
    description=project["description"],
    python_requires=project["requires-python"],
    install_requires=requirements,
    extras_require={"postgres": extras["postgres"]},
    entry_points={"console_scripts": [" = ".join(script) for script in project["scripts"].items()]},
    packages=[*find_packages(root, include=["recbole_siurec*"]), "recbole_siurec.properties"],
    package_dir={
        "recbole_siurec": "../recbole_siurec",
        "recbole_siurec.properties": "../properties",
    },
    package_data={
        "recbole_siurec": ["py.typed", "reports/*.html"],
        "recbole_siurec.properties": ["**/*.yaml"],
    },
    include_package_data=False,
)
