"""The labels in a catalogue's cell."""

import pytest

from recbole_siurec.data.catalog.labels import parse_labels


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("New, Sale;eco | new", ["new", "sale", "eco"]),
        ("Home > Tea &amp; Jam", ["home", "tea & jam"]),
        ('["Caf\\u00e9", "Men\'s", null, 3]', ["café", "men's", "3"]),
        ("[['Books', \"Kids' Art\"], ['Toys']]", ["books", "kids' art", "toys"]),
        ("[{'id': 16, 'name': 'Animation'}]", ["animation"]),
        ('{red,"dark blue"}', ["red", "dark blue"]),
        ("Acme, Inc.", ["acme, inc."]),
        ("Nuts\\, salted, >5 kg", ["nuts, salted", ">5 kg"]),
        ("[New] Tea [1 kg]", ["[new] tea [1 kg]"]),
        ("[]", []),
    ],
)
def test_a_cell_is_cut_into_its_labels(cell, labels):
    assert parse_labels(cell) == labels
