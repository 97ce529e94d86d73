import yaml

import recbole_siurec
from recbole_siurec.config.registry import builtin_models
from tests.helpers import ROOT

CITATION = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))


def test_it_names_this_version():
    assert CITATION["version"] == recbole_siurec.__version__


def test_every_published_model_has_its_paper():
    cited = {name for paper in CITATION["references"] for name in paper["keywords"]}
    assert builtin_models().keys() - cited == {"Auto", "Cooccurrence"}
    assert cited - builtin_models().keys() == {"RecBole", "baskets", "diversity", "nas"}
