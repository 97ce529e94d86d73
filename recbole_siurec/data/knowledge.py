"""A knowledge graph's triples, and the links from items to its entities."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.roles.table import Dialect, Table, read_table
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.datasets.source import Source
from recbole_siurec.io.report import Report
from recbole_siurec.io.values import code_ids, join_twins, spelt_as_in
from recbole_siurec.wording import pluralise, preview

CATALOG_PREFIX = "catalog:"  # keeps the names that a catalogue gives apart from a .kg file's


@dataclass
class Knowledge:
    triples: pd.DataFrame  # under RecBole's field names
    links: dict[str, str]  # item to entity


def _open(
    source: Source, suffix: str, roles: list[Role], settings: DataSettings, report: Report
) -> tuple[Table, list[pd.Categorical]]:
    path = source.side_file(suffix)
    if path is None:
        where = (
            f"{source.prefix}.{suffix} is missing" if source.prefix else "data in memory has none"
        )
        raise InputError(
            f"A knowledge-graph model needs a .{suffix} file, and {where}. "
            "--catalog gives a graph too."
        )
    table = read_table(path, roles, Dialect(settings.encoding), report)
    return table, [code_ids(table, table.roles[role.name], report) for role in roles]


def _cleaned(
    table: Table, columns: dict[str, NDArray[np.object_]], noun: str, report: Report
) -> pd.DataFrame:
    """The rows without blanks and repeats; the index keeps their places in the table."""
    frame = pd.DataFrame(columns)
    blank = (frame == "").any(axis=1).to_numpy()
    repeated = frame.duplicated().to_numpy() & ~blank
    for rows, reason in ((blank, "with a blank cell"), (repeated, "as duplicates")):
        if rows.any():
            report.warnings.append(
                f"{table.label}: dropped {pluralise(rows.sum(), noun)} {reason} ({table.at(rows)})."
            )
    if blank.all():
        raise InputError(f"{table.source}: every {noun} has a blank cell.")
    return frame[~blank & ~repeated]


def read_knowledge(
    source: Source,
    items: NDArray[np.object_],
    settings: DataSettings,
    report: Report,
    with_others: bool = False,
) -> Knowledge:
    """Read NAME.kg and NAME.link for the distinct `items` of the interactions, or for all."""
    head, relation, tail = (
        settings.HEAD_ENTITY_ID_FIELD,
        settings.RELATION_ID_FIELD,
        settings.TAIL_ENTITY_ID_FIELD,
    )
    roles = [Role("head", head), Role("relation", relation), Role("tail", tail)]
    kg, (heads, relations, tails) = _open(source, "kg", roles, settings, report)
    roles = [Role("item", settings.ITEM_ID_FIELD), Role("entity", settings.ENTITY_ID_FIELD)]
    link, (linked_codes, entities) = _open(source, "link", roles, settings, report)
    joined = np.asarray(join_twins([heads, tails, entities], "entity", report))
    heads, tails, entities = np.split(joined, [len(heads), 2 * len(heads)])
    linked = spelt_as_in(items, np.asarray(linked_codes))

    triples = _cleaned(
        kg, {head: heads, relation: np.asarray(relations), tail: tails}, "triple", report
    )
    if len(loops := triples.index[triples[head] == triples[tail]]):
        report.warnings.append(
            f"{kg.label}: kept {pluralise(len(loops), 'self-loop')} ({kg.at(loops)})."
        )
    links = _cleaned(link, {"item": linked, "entity": entities}, "link", report)
    others, links = links[~links["item"].isin(items)], links[links["item"].isin(items)]
    if links.empty:
        raise InputError(
            f"{link.source}: no item id in it occurs in the interactions. It has "
            f"{preview(linked[:3])}; "
            f"they have {preview(items[:3])}."
        )
    _check_one_to_one(link, links)
    if with_others:  # a doubtful link of an item without interactions is no reason to stop
        links = pd.concat([links, others]).drop_duplicates("entity").drop_duplicates("item")
    links = links[links["entity"].isin(triples[head]) | links["entity"].isin(triples[tail])]
    if links.empty:
        raise InputError(f"{link.source}: no entity id in it occurs in {kg.label}.")
    if len(unlinked := items[~pd.Index(items).isin(links["item"])]):
        fate = (
            "kept, each with an entity of its own"
            if settings.keep_unlinked_items
            else "dropped with their interactions"
        )
        report.warnings.append(
            f"{pluralise(len(unlinked), 'unlinked item')}, {fate}: {preview(unlinked)}."
        )
    return Knowledge(
        triples.reset_index(drop=True), dict(zip(links["item"], links["entity"], strict=True))
    )


def _check_one_to_one(table: Table, links: pd.DataFrame) -> None:
    for key in ("item", "entity"):
        repeated = links[key][links[key].duplicated()]
        if len(repeated):
            rows = links[links[key] == repeated.iloc[0]]
            items, entities = (
                " and ".join(rows["item"].unique()),
                " and ".join(rows["entity"].unique()),
            )
            cause = (
                f"item {items} is linked twice, to {entities}"
                if key == "item"
                else f"items {items} share entity {entities}"
            )
            raise InputError(f"{table.source}, {table.at(rows.index)}: {cause}.")
