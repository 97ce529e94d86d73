"""`update --catalog`: a run's catalogue with other cells, and a new run that needs no training.

A model learns what items are from their words, labels and vectors. Stock and prices change far more
often, so a run takes them without being trained, and every score stays as it was.
"""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.config.settings import FREE_ON_RESUME
from recbole_siurec.data.array_types import TextIds
from recbole_siurec.data.catalog.table import Catalog, read_catalog
from recbole_siurec.data.loading import TableLike, digest_file_heads, resolve_table
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.runs.packing import make_catalog_columns
from recbole_siurec.io.databases.urls import DatabaseTable
from recbole_siurec.io.report import ReadReport
from recbole_siurec.storage import archive, run_folder
from recbole_siurec.storage.atomic import write_text
from recbole_siurec.storage.folder import JobFolder
from recbole_siurec.wording import pluralise, preview

logger = logging.getLogger(__name__)
_VOCABULARY = ("serving", "names")  # the keys that lead to it in the weights' file


class CatalogUpdate:
    """A newer catalogue for a run. It may have only some of the rows and some of the columns.

    Attributes:
        source: The newer catalogue, as a path that exists or in memory.
    """

    def __init__(self, run: OpenRun, source: TableLike | DatabaseTable) -> None:
        """Prepare to update the catalogue of `run` from `source`."""
        self._old = run.arrays.catalog
        if not self._old and run.arrays.settings.model.abilities.has_ranker:
            raise InputError(
                "catalog: this run's ranker was taught without one. Use fit to add it."
            )
        self._read_at = time.time()
        table = resolve_table(source, "catalog")
        assert table is not None
        self.source = table
        self._run = run
        self._updated: Catalog | None = None

    def read(self, known_items: TextIds) -> Catalog:
        """Return the run's catalogue with the newer cells. Only the first call reads them.

        Args:
            known_items: The items with events, by which the column of ids is found.

        Raises:
            InputError: The newer one would change nothing, or a cell does not suit its column.
        """
        if not self._updated:
            report = ReadReport()
            if self._old:
                self._updated = self._read_onto(self._old, known_items, report)
            else:
                settings = self._run.arrays.settings.data
                self._updated = read_catalog(
                    self.source, known_items, settings, report, started=self._read_at
                )
            report.log_choices()
            for warning in report.warnings:
                logger.warning(warning)
        return self._updated

    def _read_onto(self, old: Catalog, known_items: TextIds, report: ReadReport) -> Catalog:
        known = pd.unique(np.append(known_items, old.id_list))
        settings = self._run.arrays.settings.data
        newer = read_catalog(
            self.source,
            known,
            settings,
            report,
            adds=True,
            vector_widths=old.vector_widths,
            started=self._read_at,
        )
        newer_names = old.match_columns(newer)
        _check_columns(old, newer, list(newer_names.values()), report)
        is_whole = len(newer_names) == len(old.column_types)
        if not is_whole and newer_names.keys().isdisjoint(old.descriptive_columns):
            newer = _drop_unknown_items(newer, known, report)
        return old.updated(newer)

    def needs_training(self) -> bool:
        """Return whether the run has to learn from the newer catalogue, and log the reason."""
        reason = self._find_reason_to_train()
        if reason:
            logger.info("The model is trained again, as %s.", reason)
        return reason is not None

    def _find_reason_to_train(self) -> str | None:
        run = self._run
        old = self._old
        if not old:
            return "the run had no catalogue"
        if run.weights.version < archive.FORMAT_VERSION or not run.weights.value(key="serving"):
            return "the run is stored in an older format"
        item_ids = run.arrays.item_ids[1:]
        catalog = self.read(item_ids)
        new_items = pd.Index(catalog.id_list).difference(old.id_list).difference(item_ids)
        if len(new_items):
            return f"the catalogue has {pluralise(len(new_items), 'new item')}"
        # This gives a blank row to each item that had events but no row.
        before = old.updated(Catalog(catalog.ids, {}, {}, {}))
        for name in catalog.descriptive_columns:
            if name in catalog.vectors:
                is_same = np.array_equal(before.vectors[name], catalog.vectors[name])
            else:
                is_same = before.columns[name].equals(catalog.columns[name])
            if not is_same:
                return f"the column {name} has changed"
        return None

    def store_without_training(
        self, folder: JobFolder, changes: dict[str, Any], started: float
    ) -> dict[str, Any]:
        """Copy the run into a new folder, with the newer cells for its rules.

        Args:
            folder: The new folder, which is claimed here.
            changes: The result's entries that say what the update did.
            started: The `time.perf_counter()` at which the update began.

        Returns:
            The content of the new `result.json`, with the folder added as `output`.
        """
        run = self._run
        arrays = run.arrays
        catalog = self.read(arrays.item_ids[1:])
        heads = list(dict.fromkeys([*arrays.data.source_heads, *digest_file_heads(self.source)]))
        data = replace(arrays.data, catalog=catalog.to_stored(), source_heads=heads)
        columns = make_catalog_columns(catalog, arrays.item_ids)
        vocabulary = replace(run.vocabulary, catalog=columns, source_heads=heads)
        result = run.result | changes
        result |= {"added": {"events": 0, "users": 0, "items": 0}, "trained": False}

        job = run.manifest.model_dump(exclude_unset=True)
        job |= {"fingerprint": data.fingerprint(), "command": "update"}
        settings = arrays.settings
        name = Path(settings.machine.checkpoint_dir, f"{settings.model.name}-{settings.dataset}")
        with folder.claim(job, FREE_ON_RESUME, name) as manifest:
            if finished_result := folder.result():
                return finished_result
            path = folder.path
            write_text(path / run_folder.SETTINGS, settings.as_yaml())
            archive.save(
                path / run_folder.DATA, data.to_stored(), run_folder.make_data_stamp(manifest)
            )
            stamp = run_folder.make_weights_stamp(manifest, result) | {"written": run.trained_at}
            archive.save_changed(
                path / run_folder.WEIGHTS, run.weights, _VOCABULARY, vocabulary.to_stored(), stamp
            )
            result["seconds"] = result["seconds"] | {"total": time.perf_counter() - started}
            return folder.finish(result)


def _check_columns(old: Catalog, newer: Catalog, matched: list[str], report: ReadReport) -> None:
    """Warn of the columns of `newer` that are not `matched`, and refuse it if none is."""
    others = [name for name in newer.column_types if name not in matched]
    hint = suggestion(others[0], old.column_types) if others else ""
    advice = f"{hint} Use fit to add a column."
    if old.column_types and not matched:
        names = preview(list(old.column_types))
        raise InputError(f"catalog: it has none of the run's columns, which are {names}.{advice}")
    if others:
        report.warnings.append(
            f"catalog: ignored {preview(others)}, which the run's catalogue lacks.{advice}"
        )


def _drop_unknown_items(newer: Catalog, known: TextIds, report: ReadReport) -> Catalog:
    """Return a catalogue's rows of `known` items. A warehouse lists more than the shop sells."""
    is_known = pd.Index(newer.id_list).isin(known)
    if is_known.all():
        return newer
    unknown = newer.id_list[~is_known]
    items = f"{pluralise(len(unknown), 'item')} that the run does not know"
    if not is_known.any():
        raise InputError(f"catalog: it has only {items}, and describes none: {preview(unknown)}.")
    report.warnings.append(
        f"catalog: ignored {items}, as it does not describe them: {preview(unknown)}."
    )
    return newer.take(np.flatnonzero(is_known))
