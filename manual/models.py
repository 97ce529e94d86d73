"""The reference pages of the models, and of the papers in CITATION.cff."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

import recbole_siurec
from manual.markdown import code, docstring, settings_table, table
from recbole_siurec.config.descriptions import SettingDescription, describe_settings
from recbole_siurec.config.registry import builtin_uses

Paper = dict[str, Any]  # a reference of CITATION.cff, whose keywords name what it is the source of
_CITATION = Path(__file__).parents[1] / "CITATION.cff"
_MIN_SHARING_MODELS = 8  # a setting that so many have is explained once
_BIBTEX_TYPES = {"conference-paper": "inproceedings", "article": "article"}
_BIBTEX_FIELDS = {
    "collection-title": "booktitle",
    "journal": "journal",
    "volume": "volume",
    "issue": "number",
    "year": "year",
    "doi": "doi",
    "url": "url",
}


def models_page() -> Iterator[str]:
    """Yield the blocks of the page on the models."""
    uses = builtin_uses()
    papers = _read_citation()["references"]
    yield "# Models"
    yield (
        "`recbole-siurec models` prints this list, and RecBole's models after it. The graph "
        "models share the schedule and the caveats of "
        "[`GraphRecommender`](classes.md#graphrecommender). A setting without a default is chosen "
        "from the data, or is off."
    )
    yield table(("Model", "Suits"), [(f"[{name}](#{name.lower()})", uses[name]) for name in uses])
    settings = {name: _own_settings(name) for name in uses}
    counts = Counter(replace(setting, default="") for own in settings.values() for setting in own)
    shared = [setting for setting, count in counts.items() if count >= _MIN_SHARING_MODELS]
    for name in uses:
        yield f"## {name}"
        yield from docstring(getattr(recbole_siurec, name), only_prose=True)
        if keys := [_key(paper) for paper in papers if name in paper["keywords"]]:
            yield f"Cite: {', '.join(f'[{key}](papers.md#{key})' for key in keys)}."
        yield from _describe_own_settings(settings[name], shared)
    yield "## Shared settings"
    yield table(("Setting", "Meaning"), [(code(each.key), each.description) for each in shared])


def _own_settings(model: str) -> list[SettingDescription]:
    groups = describe_settings(model, common_keys=())
    return [setting for group in groups for setting in group.settings]


def _describe_own_settings(
    settings: list[SettingDescription], shared: list[SettingDescription]
) -> Iterator[str]:
    """Yield a table of a model's settings. Of the `shared` ones, only the defaults are given."""
    common = [setting for setting in settings if replace(setting, default="") in shared]
    if particular := [setting for setting in settings if setting not in common]:
        yield settings_table(particular)
    if common:
        defaults = [code(f"{each.key}={each.default}".removesuffix("=")) for each in common]
        yield f"[Shared settings](#shared-settings): {', '.join(defaults)}."


def papers_page() -> Iterator[str]:
    """Yield the blocks of the page that has each paper in BibTeX."""
    citation = _read_citation()
    yield "# Citing"
    yield "Please cite this software, RecBole, and the paper behind each model that you use."
    software = {
        "title": citation["title"],
        "author": f"{{{citation['authors'][0]['name']}}}",
        "note": f"Version {citation['version']}",
    }
    yield _bibtex("misc", citation["title"], software)
    for paper in citation["references"]:
        authors = [f"{name['family-names']}, {name['given-names']}" for name in paper["authors"]]
        fields = {"title": f"{{{paper['title']}}}", "author": " and ".join(authors)}
        fields |= {field: paper[key] for key, field in _BIBTEX_FIELDS.items() if key in paper}
        yield f"## {_key(paper)}"
        yield f"For {', '.join(map(code, paper['keywords']))}. {paper.get('notes', '')}".strip()
        yield _bibtex(_BIBTEX_TYPES.get(paper["type"], "misc"), _key(paper), fields)


def _read_citation() -> dict[str, Any]:
    return yaml.safe_load(_CITATION.read_text("utf-8"))


def _key(paper: Paper) -> str:
    """Return the paper's first author, its year and its title's first long word, in one word."""
    word = re.findall(r"[A-Za-z]{4,}", paper["title"])[0]
    return f"{paper['authors'][0]['family-names']}{paper['year']}{word}".lower()


def _bibtex(kind: str, key: str, fields: dict[str, Any]) -> str:
    lines = [f"  {field} = {{{value}}}," for field, value in fields.items()]
    return "\n".join(["```bibtex", f"@{kind}{{{key},", *lines, "}", "```"])
