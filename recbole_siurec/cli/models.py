"""The command `models`, which lists what `--model` takes."""

import textwrap

from recbole_siurec.cli.printing import say
from recbole_siurec.config.registry import builtin_uses, installed_models, recbole_models_by_name

_WIDTH = 100
_USES_OF_FAMILIES = {
    "general": "for pairs of a user and an item",
    "sequential": "for the next item, from the order of a user's earlier ones",
    "knowledge": "for items with a knowledge graph",
    "context": "for features of users and items, as in predicting clicks",
}


def models() -> None:
    """List every model, with what it suits."""
    uses = builtin_uses()
    uses |= {name: f"Installed as {reference}" for name, reference in installed_models().items()}
    name_width = max(map(len, uses))
    for name, use in uses.items():
        say(f"{name:{name_width}}  {use}")
    for family, use in _USES_OF_FAMILIES.items():
        entries = recbole_models_by_name().values()
        names = ", ".join(entry.label for entry in entries if entry.family == family)
        print(f"\nRecBole's models {use}:")
        print(textwrap.fill(names, _WIDTH, initial_indent="  ", subsequent_indent="  "))
    print("\nName your own as FILE.py:Class. `train --model=NAME --help` lists a model's settings.")
