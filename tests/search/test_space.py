"""Search spaces: how they are read, and what follows from them."""

from pathlib import Path

import pytest

import recbole_siurec
from recbole_siurec.config.registry import recbole_models_by_name
from recbole_siurec.config.settings import resolve
from recbole_siurec.config.text import read_yaml
from recbole_siurec.search.space import adapt_space, default_space, parse_space, read_space
from tests.helpers import ROOT


def points_of(space):
    return {dimension.key: dimension.points() for dimension in space}


@pytest.mark.parametrize(
    "text",
    [
        "n_layers\tchoice\t[1,2]\nlearner\tchoice\t['adam']\n",
        "\ufeffn_layers choice [1, 2]\r\n\r\nlearner choice [adam]",
        "# rates\n#epochs choice [1]\nn_layers choice [1,2]  # few\nlearner choice ['adam']\n",
    ],
)
def test_search_files_as_editors_save_them(text):
    Path("my.test").write_text(text)
    assert points_of(read_space(Path("my.test"))) == {"n_layers": [1, 2], "learner": ["adam"]}


def test_the_shipped_file_is_siurecs_space():
    settings, _ = resolve("SIURec", "x")
    shipped = points_of(adapt_space(read_space(ROOT / "hyper.test"), settings))
    assert shipped == points_of(adapt_space(default_space(settings), settings))
    assert {"reg_weight", "alpha_factor"} <= set(shipped)


@pytest.mark.parametrize("as_recbole", [False, True])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("loguniform 1e-4,1e-2", "samples from 1.0001 to 1.01005. .* write -9.210,-4.605"),
        ("loguniform 0.01,10", "write -4.605,2.303"),
        ("loguniform 0.2,0.9", "write -1.609,-0.105"),
        ("loguniform 10,500", "too large. For 10 to 500, write 2.303,6.215"),
        ("choice[1,2]", "line 2: expected `key kind values`"),
        ("choice", "line 2: choice takes"),
    ],
)
def test_a_line_that_would_search_something_else_is_refused(line, message, as_recbole):
    with pytest.raises(recbole_siurec.InputError, match=message):
        parse_space(f"n_layers choice [1,2]\nreg_weight {line}", "my.test", as_recbole)


def test_positive_logarithms_are_taken_and_their_range_is_told(caplog):
    (dimension,) = parse_space("item_l2 loguniform 2,7", "my.test")
    assert dimension.extremes() == pytest.approx([7.389, 1096.63], rel=1e-4)
    assert "samples from 7.38906 to 1096.63" in caplog.text


def test_every_default_space_fits_its_model():
    for name, text in read_yaml(ROOT / "properties" / "spaces.yaml").items():
        settings, _ = resolve(f"recbole.{name}", "data")
        assert settings.model.search_space() == text
        for dimension in adapt_space(parse_space(text, name), settings):
            for value in dimension.extremes():
                assert settings.with_layer({dimension.key: value}, name)[dimension.key] == value
    for entry in recbole_models_by_name().values():
        if entry.abilities.needs_knowledge_graph:
            assert entry.search_space(), entry.name


@pytest.mark.parametrize(
    ("line", "value", "at_edge"),
    [
        ("n_layers choice [2, 1, 3]", 3, True),
        ("n_layers choice [2, 1, 3]", 2, False),
        ("weight_decay choice [0, 1e-6]", 0, False),
        ("max_batches choice [1, 9]", 1, False),
        ("learning_rate loguniform -7,-2", 0.001, True),
        ("learning_rate loguniform -7,-2", 0.003, False),
        ("learner choice [adam, sgd]", "sgd", False),
    ],
)
def test_an_edge_is_an_end_beyond_which_the_setting_could_go(line, value, at_edge):
    settings = resolve("LightGCN", "data")[0]
    (dimension,) = adapt_space(parse_space(line, "space"), settings)
    assert dimension.is_at_edge(value, settings) == at_edge
