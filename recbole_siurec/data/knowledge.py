"""A knowledge graph's triples, and the links from items to its entities."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import TextIds
from recbole_siurec.data.roles.table import read_table
from recbole_siurec.data.table_helpers import warn_of_rows
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.datasets.source import DataSource
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Dialect, Table
from recbole_siurec.io.values import encode_ids, match_spellings, merge_spellings
from recbole_siurec.wording import pluralise, preview

CATALOG_PREFIX = "catalog:"  # keeps the names that a catalogue gives apart from a .kg file's


@dataclass
class KnowledgeGraph:
    """A knowledge graph, with ids as text.

    Attributes:
        triples: The heads, relations and tails, under RecBole's field names.
        links: The entity of each linked item.
    """

    triples: pd.DataFrame
    links: dict[str, str]


def read_knowledge(
    source: DataSource,
    items: TextIds,
    settings: DataSettings,
    report: ReadReport,
    with_other_items: bool = False,
) -> KnowledgeGraph:
    """Read NAME.kg and NAME.link.

    Args:
        source: The data set beside which the two files lie.
        items: The distinct items of the interactions.
        settings: The names of the fields, and the encoding.
        report: Takes the warnings about dropped rows and unlinked items.
        with_other_items: Whether to keep the links of items without interactions too.
    """
    head_field = settings.HEAD_ENTITY_ID_FIELD
    relation_field = settings.RELATION_ID_FIELD
    tail_field = settings.TAIL_ENTITY_ID_FIELD
    roles = [Role("head", head_field), Role("relation", relation_field), Role("tail", tail_field)]
    graph_table, (heads, relations, tails) = _read_ids(source, "kg", roles, settings, report)
    roles = [Role("item", settings.ITEM_ID_FIELD), Role("entity", settings.ENTITY_ID_FIELD)]
    link_table, (linked_items, entities) = _read_ids(source, "link", roles, settings, report)

    # An entity must be spelt alike in all three columns that name it.
    all_entities = np.asarray(merge_spellings([heads, tails, entities], "entity", report))
    heads, tails, entities = np.split(all_entities, [len(heads), 2 * len(heads)])

    columns = {head_field: heads, relation_field: np.asarray(relations), tail_field: tails}
    triples = _drop_blanks_and_repeats(graph_table, columns, "triple", report)
    self_loops = triples.index[triples[head_field] == triples[tail_field]]
    if len(self_loops):
        report.warnings.append(
            f"{graph_table.label}: kept {pluralise(len(self_loops), 'self-loop')} "
            f"({graph_table.describe_rows(self_loops)})."
        )

    linked_items = match_spellings(items, np.asarray(linked_items))
    links = _select_links(link_table, linked_items, entities, items, with_other_items, report)
    is_head = links["entity"].isin(triples[head_field])
    links = links[is_head | links["entity"].isin(triples[tail_field])]
    if links.empty:
        raise InputError(f"{link_table.source}: no entity id in it occurs in {graph_table.label}.")
    _warn_of_unlinked(items[~pd.Index(items).isin(links["item"])], settings, report)
    entity_of_item = dict(zip(links["item"], links["entity"], strict=True))
    return KnowledgeGraph(triples.reset_index(drop=True), entity_of_item)


def _read_ids(
    source: DataSource, suffix: str, roles: list[Role], settings: DataSettings, report: ReadReport
) -> tuple[Table, list[pd.Categorical]]:
    """Return the side file with this suffix, and the ids in each role's column."""
    path = source.side_file(suffix)
    if path is None:
        cause = "data in memory has none"
        if source.prefix:
            cause = f"{source.prefix}.{suffix} is missing"
        raise InputError(
            f"A knowledge-graph model needs a .{suffix} file, and {cause}. "
            "--catalog gives a graph too."
        )
    table = read_table(path, roles, Dialect(settings.encoding), report)
    return table, [encode_ids(table, table.roles[role.name], report) for role in roles]


def _drop_blanks_and_repeats(
    table: Table, columns: dict[str, TextIds], noun: str, report: ReadReport
) -> pd.DataFrame:
    """Return the complete and distinct rows, indexed by their row in the table."""
    frame = pd.DataFrame(columns)
    is_blank = (frame == "").any(axis=1).to_numpy()
    is_repeat = frame.duplicated().to_numpy() & ~is_blank
    warn_of_rows(report, table, is_blank, "dropped", "with a blank cell", noun)
    warn_of_rows(report, table, is_repeat, "dropped", "as duplicates", noun)
    if is_blank.all():
        raise InputError(f"{table.source}: every {noun} has a blank cell.")
    return frame[~is_blank & ~is_repeat]


def _select_links(
    table: Table,
    linked_items: TextIds,
    entities: TextIds,
    known_items: TextIds,
    with_other_items: bool,
    report: ReadReport,
) -> pd.DataFrame:
    """Return the `item` and `entity` of the links to keep, which are one to one."""
    columns = {"item": linked_items, "entity": entities}
    links = _drop_blanks_and_repeats(table, columns, "link", report)
    is_known = links["item"].isin(known_items)
    if not is_known.any():
        raise InputError(
            f"{table.source}: no item id in it occurs in the interactions. It has "
            f"{preview(linked_items[:3])}; they have {preview(known_items[:3])}."
        )
    known_links = links[is_known]
    _check_one_to_one(table, known_links)
    if not with_other_items:
        return known_links
    # A doubtful link of an item without interactions is no reason to stop.
    links = pd.concat([known_links, links[~is_known]])
    return links.drop_duplicates("entity").drop_duplicates("item")


def _check_one_to_one(table: Table, links: pd.DataFrame) -> None:
    """Refuse an item with two entities, and an entity with two items."""
    for column in ("item", "entity"):
        repeated = links[column][links[column].duplicated()]
        if repeated.empty:
            continue
        clashing = links[links[column] == repeated.iloc[0]]
        items = " and ".join(clashing["item"].unique())
        entities = " and ".join(clashing["entity"].unique())
        if column == "item":
            cause = f"item {items} is linked twice, to {entities}"
        else:
            cause = f"items {items} share entity {entities}"
        raise InputError(f"{table.source}, {table.describe_rows(clashing.index)}: {cause}.")


def _warn_of_unlinked(unlinked: TextIds, settings: DataSettings, report: ReadReport) -> None:
    if not len(unlinked):
        return
    if settings.keep_unlinked_items:
        outcome = "kept, each with an entity of its own"
    else:
        outcome = "dropped with their interactions"
    report.warnings.append(
        f"{pluralise(len(unlinked), 'unlinked item')}, {outcome}: {preview(unlinked)}."
    )
