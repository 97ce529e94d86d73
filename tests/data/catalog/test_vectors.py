"""A catalogue's column of vectors."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_siurec import InputError
from recbole_siurec.config.settings import resolve
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.catalog.table import read_catalog
from recbole_siurec.io.report import ReadReport

SETTINGS = resolve(None, "x")[0].data
IDS = np.array([f"i{n}" for n in range(6)], object)
VECTORS = np.random.default_rng(0).normal(size=(6, 20)).astype(np.float32)
UNITS = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)


def read(cells, file=None, name="clip", **options):
    source = pd.DataFrame({"item_id": IDS[: len(cells)], name: list(cells)})
    if file == "items.csv":
        source.to_csv(file, index=False)
    elif file == "items.jsonl":
        source.to_json(file, orient="records", lines=True)
    elif file:
        source.to_parquet(file)
    return read_catalog(Path(file) if file else source, IDS, SETTINGS, ReadReport(), **options)


@pytest.mark.parametrize(
    ("file", "write"),
    [
        (None, lambda vector: vector),
        (None, lambda vector: vector.astype(float) * 1e-200),
        ("items.parquet", lambda vector: vector * 1e30),
        ("items.jsonl", np.ndarray.tolist),
        ("items.csv", np.ndarray.tolist),
        ("items.csv", str),  # NumPy's form, over several lines
        ("items.csv", repr),
        ("items.csv", list),  # [np.float32(0.1), ...]
        ("items.csv", lambda vector: " ".join(map(str, vector))),
    ],
)
def test_every_form_gives_the_same_unit_rows(file, write):
    catalog = read([None, *map(write, VECTORS[1:])], file)
    assert (catalog.column_types, catalog.columns) == ({"clip": "vector"}, {})
    vectors = Content.from_catalog(catalog, np.append(IDS, "unlisted")).vectors
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, np.pad(UNITS[1:], ((1, 1), (0, 0))), atol=1e-3)


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        (np.ones(19) / 3, "has 19 numbers, where most rows have 20"),
        (np.append(np.ones(19), np.nan), "holds nan"),
        (np.ones(2000) / 3, "is cut short"),
    ],
)
def test_a_faulty_vector_is_named_with_its_line(cell, problem):
    cells = [*VECTORS[:2].tolist(), cell, *VECTORS[3:].tolist()]
    with pytest.raises(InputError, match=f"items.csv, line 4: the vector in column clip {problem}"):
        read(cells, "items.csv")


@pytest.mark.parametrize(
    "cells",
    [[[16, 35], [16, 18], [35, 99]], [[38.5, 39], [40.5], [38.5, 39, 40]], ["1.5, 2.5"] * 2],
)
def test_lists_of_ids_and_sizes_are_no_vectors(cells):
    assert not read(cells, name="sizes").vectors


def test_later_rows_replace_vectors_and_must_have_their_width():
    catalog = read(VECTORS)
    later = {"adds": True, "vector_widths": catalog.vector_widths}
    updated = catalog.updated(read([VECTORS[5], None], **later)).vectors["clip"]
    np.testing.assert_allclose(updated, [UNITS[5], 0 * UNITS[1], *UNITS[2:]], atol=1e-3)
    with pytest.raises(InputError, match=r"row 1: .* where the run's catalogue has 20"):
        read(VECTORS[:, :8], **later)
    kept = catalog.updated(read(VECTORS[::-1], name="other", **later))
    np.testing.assert_array_equal(kept.vectors["clip"], catalog.vectors["clip"])


def test_wide_vectors_in_a_narrow_cone_are_reduced_and_spread():
    rng = np.random.default_rng(0)
    groups = np.arange(200) % 4
    wide = 5 + rng.normal(size=(4, 400))[groups] + 0.3 * rng.normal(size=(200, 400))
    ids = np.array([f"i{n}" for n in range(200)], object)
    frame = pd.DataFrame({"item_id": ids, "embedding": list(wide)})
    vectors = Content.from_catalog(read_catalog(frame, ids, SETTINGS, ReadReport()), ids).vectors
    assert vectors.shape == (200, 128)
    np.testing.assert_array_equal(vectors @ vectors.T > 0.5, groups[:, None] == groups)
