"""A run's ids, splits and side tables as NumPy arrays: the schema of `data.safetensors`."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.storage.archive import Archive, corrupt_file_errors

SPLITS = ("train", "valid", "test")
ArrayTable = dict[str, NDArray[Any]]  # columns of equal length, by name


class FieldDescription(TypedDict):
    """What RecBole knows of one field.

    Attributes:
        type: One of token, token_seq, float and float_seq.
        source: Where it comes from: interaction, user, item, user_id, item_id, kg, or an additional
            file's suffix.
        length: The length of its longest sequence, and 1 for a single value.
        buckets: Into how many buckets its numbers were put, if they were.
    """

    type: str
    source: str
    length: int
    buckets: int | None


@dataclass(frozen=True)
class RunData:
    """All the data of a run, from which RecBole's data set can be built again.

    Attributes:
        columns: The description of each field.
        ids: The ids of each token field. Its columns hold indices into them, and 0 is the padding.
        splits: The rows of each split: train, valid and test.
        tables: The side tables that there are: user, item, kg, and additional files.
        links: For each item that is in the knowledge graph, its entity's id by the item's id.
        preloaded: The tables of `preload_weight`.
        rejected: The pairs that are never recommended. `users` holds ids, and `items` a sparse
            matrix with a row for each of them.
        source_heads: Digests of how the input files start, by which they are known again.
        events: Under `split_dates`, every event of each split. `splits` then holds a pair once.
        timeline: The stored `Timeline`, if the split is by date.
        catalog: The stored `Catalog`, if there is one.
        user_table: The stored `UserTable`, if there is one.
        reading: The stored `Reading`, which says which column was what. Format 3 added it.
        log: Under `split_dates`, every row that was read, dislikes and returns included. Format 3
            added it.
        forgotten: The `digests` of the ids of people who were removed, and the `times` at which
            they asked for it.
    """

    columns: dict[str, FieldDescription]
    ids: dict[str, NDArray[np.str_]]
    splits: dict[str, ArrayTable]
    tables: dict[str, ArrayTable]
    links: dict[str, str] = field(default_factory=dict)
    preloaded: ArrayTable = field(default_factory=dict)
    rejected: dict[str, Any] = field(default_factory=dict)
    source_heads: list[str] = field(default_factory=list)
    events: dict[str, ArrayTable] = field(default_factory=dict)
    timeline: dict[str, Any] = field(default_factory=dict)
    catalog: dict[str, Any] = field(default_factory=dict)
    user_table: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    log: dict[str, Any] = field(default_factory=dict)
    forgotten: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_archive(cls, archive: Archive) -> "RunData":
        """Return the data in `archive`, which may be of any format version."""
        with corrupt_file_errors(archive.path):
            stored = archive.value()
            return cls.from_stored(stored) if archive.version > 1 else _convert_format_1(stored)

    def fingerprint(self) -> str:
        """Return a digest that changes with any id, row, order of rows or side feature."""
        digest = hashlib.sha256()
        ids = {column: tokens.tolist() for column, tokens in self.ids.items()}
        digest.update(json.dumps(ids, sort_keys=True).encode())
        # Manifests hold this digest, so the order of the tables must stay as it is.
        train, *held_out = self.splits.values()
        for table in (train, *self.tables.values(), *held_out, *self.events.values()):
            n_rows = max(map(len, table.values()))
            for column in sorted(table):
                digest.update(f"{column}{n_rows}".encode())
                digest.update(table[column].tobytes())
        for rows in filter(None, (self.catalog, self.user_table)):
            for cells in (rows["ids"], *rows["columns"].values()):
                digest.update(json.dumps(cells.tolist()).encode())
        for vectors in self.catalog.get("vectors", {}).values():
            digest.update(vectors.tobytes())
        return digest.hexdigest()

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "columns": self.columns,
            "ids": self.ids,
            "parts": self.splits,
            "tables": self.tables,
            "links": self.links,
            "preloaded": self.preloaded,
            "rejected": self.rejected,
            "source_heads": self.source_heads,
            "events": self.events,
            "timeline": self.timeline,
            "catalog": self.catalog,
            "user_table": self.user_table,
            "reading": self.reading,
            "log": self.log,
            "forgotten": self.forgotten,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "RunData":
        """Return the data whose `to_stored` gave `stored`. An older run lacks some keys."""
        return cls(
            columns=stored["columns"],
            ids=stored["ids"],
            splits=stored["parts"],
            tables=stored["tables"],
            links=stored.get("links", {}),
            preloaded=stored.get("preloaded", {}),
            rejected=stored.get("rejected", {}),
            source_heads=stored.get("source_heads", []),
            events=stored.get("events", {}),
            timeline=stored.get("timeline", {}),
            catalog=stored.get("catalog", {}),
            user_table=stored.get("user_table", {}),
            reading=stored.get("reading", {}),
            log=stored.get("log", {}),
            forgotten=stored.get("forgotten", {}),
        )


def _convert_format_1(stored: dict[str, Any]) -> RunData:
    """Return the data of a file of format 1, which holds the attributes of RecBole's data set."""
    dataset = stored["dataset"]
    columns = {
        name: FieldDescription(
            type=field_type,
            source=dataset["field2source"][name],
            length=dataset["field2seqlen"][name],
            buckets=dataset["field2bucketnum"].get(name),
        )
        for name, field_type in dataset["field2type"].items()
    }
    side_tables = dataset["feat_name_list"][1:]  # the first holds the interactions
    return RunData(
        columns=columns,
        ids=dataset["field2id_token"],
        splits=stored["rows"],
        tables={name.removesuffix("_feat"): dataset[name] for name in side_tables},
        links=dataset.get("item2entity", {}),
        preloaded=dataset["_preloaded_weight"],
    )
