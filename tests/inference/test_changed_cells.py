"""Cells that change while a run is served, against a column that was stored with them."""

import time

import numpy as np
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.inference.runs.catalog_index import CatalogColumn
from recbole_siurec.inference.runs.changed_cells import CellChange, apply_cells, check_cells
from recbole_siurec.inference.runs.open_run import OpenRun
from tests.inference.test_rules_file import write_rules

# Each value as it is posted, and as a file would have it.
VALUES = {
    "category": [("Tea", "Tea"), (["a > b", "jam"], "a > b|jam"), (None, ""), (7, "7")],
    "price": [(0, "0"), (2.0, "2"), (" 3.5", "3.5"), (None, ""), (True, "true")],
}
WANTED = {
    "category": ["tea", "jam", "a > b", "b, jam", "", "7", "none"],
    "price": ["0", "[1,4)", "3.5", "true", ""],
}


@pytest.mark.parametrize("name", VALUES)
def test_a_changed_column_answers_as_a_stored_one_does(fitted, name):
    run = OpenRun(fitted)
    rng = np.random.default_rng(0)
    ids = run.vocabulary.items.all_texts
    items = np.arange(len(ids))
    cells = run.vocabulary.catalog_index.column(name, "").take_cells(items)
    for _ in range(5):
        before = run.vocabulary.catalog_index.column(name, "")
        cells_before = cells.tolist()
        changes = []
        for item in rng.integers(1, len(ids), 30):
            value, cells[item] = VALUES[name][rng.integers(len(VALUES[name]))]
            changes.append(CellChange(ids[item], name.upper(), value, time.time()))
        apply_cells(run, changes)
        assert before.take_cells(items).tolist() == cells_before  # for a list that is being made

        numbers = None
        if name == "price":
            numbers = np.array([cell.replace("true", "1") or "nan" for cell in cells], float)
        expected = CatalogColumn.from_cells(name, cells.tolist(), numbers, name == "price")
        column = run.vocabulary.catalog_index.column(name, "")
        assert column.take_cells(items).tolist() == cells.tolist()
        assert (column.cell_lengths(items) == expected.cell_lengths(items)).all()
        for value in WANTED[name]:
            assert set(column.items_with(value)) == set(expected.items_with(value)), value
        for item in items:
            assert sorted(column.labels_of(item)) == sorted(expected.labels_of(item))
        for label in ("tea", "jam", "b", "0", "2.5"):
            assert set(column.items_of(label)) == set(expected.items_of(label))


def test_the_files_rules_and_with_see_the_latest_change_and_no_score_does(fitted):
    run = recbole_siurec.load(fitted)
    path = write_rules("where_not: {price: 0}")
    items, scores = run.top("u1", 4, rules=path)
    now = time.time()
    apply_cells(run._run, [CellChange(item, "price", 0, now) for item in items[:2]])
    assert run.top("u1", 2, rules=path) == (items[2:], scores[2:])
    late_and_stale = [(items[0], "price", 9, now + 1), (items[1], "price", 9, now - 1)]
    unfit = [("gone", "price", 1, now), ("i1", "stock", 1, now), (items[1], "price", "x", now + 1)]
    apply_cells(run._run, [CellChange(*change) for change in unfit + late_and_stale])
    assert run.top("u1", 2, rules=path)[0] == items[::2]
    assert run.recommend("u1", 2, with_="price")["price"].tolist() == ["9", "0"]
    assert run.top("u1", 4) == (items, scores)


def test_a_check_names_unknown_items_and_refuses_what_does_not_fit(fitted):
    run = OpenRun(fitted)
    assert check_cells(run, [CellChange(id_, "Price", 1, 0) for id_ in ("x", "i1", "x")]) == ["x"]
    for column, value, message in [
        ("prise", 1, "Did you mean price"),
        ("price", "cheap", "price of i1 takes a number"),
        ("price", float("inf"), "takes a number"),
        ("price", [1, 2], "takes a number"),
        ("category", {"a": 1}, "takes a text, a number or a list"),
        ("category", False, "as the catalogue writes it"),
    ]:
        with pytest.raises(InputError, match=message):
            check_cells(run, [CellChange("i1", column, value, 0)])
