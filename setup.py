"""Maps `properties/` into the package. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["recbole_siurec*"]), "recbole_siurec.properties"],
    package_dir={"recbole_siurec": "recbole_siurec", "recbole_siurec.properties": "properties"},
    package_data={
        "recbole_siurec": ["py.typed", "reports/*.html"],
        "recbole_siurec.properties": ["**/*.yaml"],
    },
    include_package_data=False,
)
