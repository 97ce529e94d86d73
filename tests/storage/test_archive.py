"""Nested values go into a safetensors file, and come back, without a pickle."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse as sp

from recbole_siurec import InputError
from recbole_siurec.storage import archive
from recbole_siurec.storage.packed_values import Shared


def save_and_read(value):
    archive.save(Path("file"), value)
    return archive.read(Path("file"))


def test_values_come_back_with_their_types():
    plain = {"text": "é", 3: (1, 2.5, None), (1, 2): [True, {}]}
    matrix = sp.coo_array(np.eye(3, dtype=np.float32))
    value = save_and_read({"plain": plain, "ids": np.array(["a", "été"]), "matrix": matrix}).value()
    assert value["plain"] == plain
    assert value["ids"].tolist() == ["a", "été"]
    assert isinstance(value["matrix"], sp.coo_array)
    np.testing.assert_array_equal(value["matrix"].toarray(), np.eye(3))


@pytest.mark.parametrize("shape", [(), (0, 2), (3,), (3, 5)])
def test_safetensors_reads_every_type_and_each_array_is_aligned(monkeypatch, shape):
    monkeypatch.setattr(archive, "_MIN_MAPPED_BYTES", 0)
    types = ["bool", "uint8", "int16", "float16", "int32", "float32", "uint64", "float64"]
    values = 7 * np.random.default_rng(0).random(shape)
    arrays = {name: np.asarray(values).astype(name) for name in types}
    archive.save(Path("file"), arrays)
    by_library = safetensors.numpy.load_file("file")
    mapped = archive.read(Path("file"), mapped=True).arrays
    for name, array in arrays.items():
        np.testing.assert_array_equal(by_library[name], array, strict=True)
        assert mapped[name].flags.aligned


def test_arrays_whose_paths_are_taken_are_kept_apart():
    stored = {"tree": np.array([1]), "a": {"b": np.array([2])}, "a/b": np.array([3])}
    value = save_and_read(stored).value()
    assert [value["tree"], value["a"]["b"], value["a/b"]] == [1, 2, 3]


def test_only_shared_values_reuse_an_array():
    table = np.arange(4)
    file = save_and_read({"first": table, "second": table, "last": Shared(third=table)})
    assert file.arrays.keys() == {"first", "second", "tree"}
    assert file.value(key="last")["third"].tolist() == [0, 1, 2, 3]


def test_a_value_that_needs_a_pickle_is_refused_by_its_path():
    with pytest.raises(InputError, match="model/cache: a set cannot be saved"):
        archive.save(Path("file"), {"model": {"cache": {1}}})
    assert not list(Path().iterdir())
