"""A run's ids, split and side tables as NumPy arrays: the schema of `data.safetensors`."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.storage.archive import Archive, corrupt_file_errors

Table = dict[str, NDArray[Any]]


class Column(TypedDict):
    type: str  # token, token_seq, float or float_seq
    source: str  # interaction, user, item, user_id, item_id, kg, or an additional file's suffix
    length: Any
    buckets: int | None


@dataclass(frozen=True)
class RunData:
    columns: dict[str, Column]
    ids: dict[str, NDArray[np.str_]]  # a token column holds places among its ids; 0 is the padding
    parts: dict[str, Table]  # train, valid and test
    tables: dict[str, Table]  # user, item, additional files and kg, where there are any
    links: dict[str, str] = field(default_factory=dict)  # from an item's id to its entity's
    preloaded: Table = field(default_factory=dict)  # by `preload_weight`
    # The pairs never to recommend: ids under `users`, and a sparse row for each under `items`.
    rejected: dict[str, Any] = field(default_factory=dict)
    source_heads: list[str] = field(default_factory=list)  # digests of how the files start
    # Under `split_dates` a part holds each pair once, and its events are here: all of them.
    events: dict[str, Table] = field(default_factory=dict)
    timeline: dict[str, Any] = field(default_factory=dict)  # if the split is by date
    catalog: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)  # which column was what; since format 3
    # Under `split_dates`, every row that was read, dislikes and returns included; since format 3.
    log: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, archive: Archive) -> "RunData":
        with corrupt_file_errors(archive.path):
            stored = archive.value()
            return cls.from_stored(stored) if archive.version > 1 else _migrated(stored)

    def fingerprint(self) -> str:
        """Changes with any id, row, row order or side feature."""
        digest = hashlib.sha256()
        ids = {column: tokens.tolist() for column, tokens in self.ids.items()}
        digest.update(json.dumps(ids, sort_keys=True).encode())
        train, *held_out = self.parts.values()
        for table in (train, *self.tables.values(), *held_out, *self.events.values()):
            rows = max(map(len, table.values()))
            for column in sorted(table):
                digest.update(f"{column}{rows}".encode())
                digest.update(table[column].tobytes())
        for cells in (
            (self.catalog["ids"], *self.catalog["columns"].values()) if self.catalog else ()
        ):
            digest.update(json.dumps(cells.tolist()).encode())
        return digest.hexdigest()

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "columns": self.columns,
            "ids": self.ids,
            "parts": self.parts,
            "tables": self.tables,
            "links": self.links,
            "preloaded": self.preloaded,
            "rejected": self.rejected,
            "source_heads": self.source_heads,
            "events": self.events,
            "timeline": self.timeline,
            "catalog": self.catalog,
            "reading": self.reading,
            "log": self.log,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "RunData":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            columns=stored["columns"],
            ids=stored["ids"],
            parts=stored["parts"],
            tables=stored["tables"],
            links=stored.get("links", {}),
            preloaded=stored.get("preloaded", {}),
            rejected=stored.get("rejected", {}),
            source_heads=stored.get("source_heads", []),
            events=stored.get("events", {}),
            timeline=stored.get("timeline", {}),
            catalog=stored.get("catalog", {}),
            reading=stored.get("reading", {}),
            log=stored.get("log", {}),
        )


def _migrated(stored: dict[str, Any]) -> RunData:
    """Format 1 holds the attributes of RecBole's data set."""
    dataset = stored["dataset"]
    columns = {
        name: Column(
            type=kind,
            source=dataset["field2source"][name],
            length=dataset["field2seqlen"][name],
            buckets=dataset["field2bucketnum"].get(name),
        )
        for name, kind in dataset["field2type"].items()
    }
    tables = {name.removesuffix("_feat"): dataset[name] for name in dataset["feat_name_list"][1:]}
    links, preloaded = dataset.get("item2entity", {}), dataset["_preloaded_weight"]
    return RunData(columns, dataset["field2id_token"], stored["rows"], tables, links, preloaded)


SPLITS = ("train", "valid", "test")
