"""A rules file in terms of one run's items. It is looked up once, and not for each request."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.config.text import read_small_text
from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.damaged_ids import check_not_damaged
from recbole_siurec.inference.requests.ids import Warn, read_distinct_ids
from recbole_siurec.inference.requests.rule_lookup import resolve_rules
from recbole_siurec.inference.rules import Rules, Slots
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.shop_rules.new_items import find_new_items
from recbole_siurec.inference.shop_rules.reading import (
    FileRule,
    RulesFile,
    at_line,
    parse_rules_file,
)


class ShopRules:
    """The rules of a file for one run. Threads may share it.

    Attributes:
        file: The file.
        warnings: They tell of the file's ids and values that matched no item at first.
    """

    def __init__(self, file: RulesFile, run: OpenRun) -> None:
        """Look up the rules of `file` in `run`.

        Raises:
            InputError: The run lacks a column, a value does not suit its column, or an id is
                damaged.
        """
        self.file = file
        self.warnings: list[str] = []
        self._vocabulary = run.vocabulary
        version = run.vocabulary.catalog_index.version
        by_ids = [rule for rule in file.rules if _names_items(rule)]
        self._by_cells = [rule for rule in file.rules if not _names_items(rule)]
        self._rules_by_ids = self._resolve_all(by_ids, self.warnings.append)
        self._is_new = np.ones(len(run.vocabulary.items), bool)
        new_items = file.new_items
        if new_items and (new_items.days is not None or not new_items.where):
            with at_line(file.path, new_items.line):
                self._is_new = find_new_items(run, new_items.days)
        self._resolved = version, self._resolve_cells(self.warnings.append)

    @property
    def rules(self) -> Rules:
        """The rules. Those that read the catalogue are looked up again after its cells change."""
        version, rules = self._resolved
        current_version = self._vocabulary.catalog_index.version
        if version != current_version:
            rules = self._resolve_cells(warn=lambda _: None)
            self._resolved = current_version, rules
        return rules

    def _resolve_cells(self, warn: Warn) -> Rules:
        """Return all the rules, with those that read the catalogue as its cells now are."""
        rules = self._resolve_all(self._by_cells, warn).under(self._rules_by_ids)
        new_items = self.file.new_items
        if not new_items:
            return rules
        is_ruled_out = self._resolve_all(new_items.where, warn).blocked
        is_new = self._is_new if is_ruled_out is None else self._is_new & ~is_ruled_out
        items: NDArray[np.int64] = 1 + np.flatnonzero(is_new[1:])  # without the padding
        if not len(items):
            warn(f"{self.file.path}, line {new_items.line}: new_items: no item is new.")
        return rules.under(Rules(slots=Slots(items, new_items.ranks)))

    def _resolve_all(self, file_rules: Iterable[FileRule], warn: Warn) -> Rules:
        rules = Rules()
        for rule in file_rules:
            rules = self._resolve(rule, warn).under(rules)
        return rules

    def _resolve(self, rule: FileRule, warn: Warn) -> Rules:
        path = self.file.path
        with at_line(path, rule.line):
            self._refuse_damaged_ids(rule)
            self._refuse_unquoted_interval(rule)
            return resolve_rules(
                rule.query, self._vocabulary, lambda text: warn(f"{path}, line {rule.line}: {text}")
            )

    def _refuse_damaged_ids(self, rule: FileRule) -> None:
        """Check every unknown id, where a request can afford to check only its first few."""
        index_of = self._vocabulary.items.index_of
        for field, ids in (("only", rule.query.only), ("block", rule.query.block)):
            item_ids = read_distinct_ids(ids or [], "item", self._vocabulary)
            unknown_ids = [item_id for item_id in item_ids if not index_of(item_id)]
            check_not_damaged(field, unknown_ids, "item", index_of)

    def _refuse_unquoted_interval(self, rule: FileRule) -> None:
        name = rule.bracketed_column
        column = self._vocabulary.catalog_index.find_column(name) if name else None
        if name and column and column.numbers is not None:
            low, high = (rule.query.where or rule.query.where_not or {})[name]
            raise InputError(
                f'{name}: write an interval in quotes, as "[{low},{high}]", or two single values '
                f'as ["{low}", "{high}"].'
            )


def _names_items(rule: FileRule) -> bool:
    query = rule.query
    return query.only is not None or query.block is not None or query.pin is not None


class RulesFileCache:
    """Keeps the rules of the files that a run's requests name, until a file's text changes."""

    def __init__(self, run: OpenRun) -> None:
        """Start without any file for `run`."""
        self._run = run
        self._by_path: dict[Path, ShopRules] = {}

    def get(self, path: str | os.PathLike[str], warn: Warn) -> ShopRules:
        """Return the rules in the file at `path`. Their warnings go to `warn` when they are new."""
        path = Path(path).expanduser()
        text = read_small_text(path)
        shop_rules = self._by_path.get(path)
        if not shop_rules or shop_rules.file.text != text:
            shop_rules = ShopRules(parse_rules_file(path, text), self._run)
            self._by_path[path] = shop_rules
            for warning in shop_rules.warnings:
                warn(warning)
        return shop_rules
