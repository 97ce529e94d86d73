import json
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import say
from recbole_siurec.config.settings import resolve


def inspect(
    context: typer.Context,
    path: Annotated[str, typer.Argument(help="A file, a folder, or a data set's name.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    config_files: options.ConfigFiles = None,
) -> None:
    """Show how a data set is read. Takes the reader's flags: --format, --user_column, ..."""
    settings, _ = resolve(None, path, None, config_files, options.settings_from(context))
    from recbole_siurec.data.summary import summarise
    from recbole_siurec.jobs.train import find_data

    summary = summarise(find_data(settings, path), settings.data)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    say(
        "{users:,} users, {items:,} items, {interactions:,} interactions, "
        "density {density:.4%}".format(**summary)
    )
    say("split: {train:,} train, {valid:,} valid, {test:,} test".format(**summary["split"]))
    if catalog := summary.get("catalog"):
        say("catalogue: {items:,} items, {without_events:,} without events".format(**catalog))
    if "triples" in summary:
        say("knowledge graph: {triples:,} triples, {linked_items:,} linked items".format(**summary))
    for decision in summary["decisions"]:
        say(f"read: {decision}")
    for warning in summary["warnings"]:
        say(f"warning: {warning}")
