"""What every built-in model declares."""

import pytest

import recbole_siurec
from recbole_siurec.config.registry import builtin_models, find_model


def test_recboles_names_still_give_recboles_models():
    assert {find_model(name).source for name in ("NCL", "ItemKNN")} == {"recbole"}
    assert find_model("LightGCN++") == find_model("LightGCNpp")
    assert recbole_siurec.iALS.__name__ == "iALS"


@pytest.mark.parametrize("name", builtin_models())
def test_a_model_explains_itself_and_each_of_its_settings(name):
    model_cls = getattr(recbole_siurec, name)
    assert model_cls.__doc__
    fields = model_cls.Settings.model_fields
    assert [key for key, field in fields.items() if not field.description] == []
