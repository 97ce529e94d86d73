"""A replaced function of RecBole's is replaced wherever RecBole uses it."""

import re

import pytest

from recbole_siurec.paths import recbole_root
from recbole_siurec.recbole_adapter.patches.functions import RECBOLE_IMPORTERS

REPLACED = "create_dataset|ensure_dir|load_data_and_model|objective_function|run_recboles?"
# HyperTuning has an argument named `objective_function`, and imports none.
NO_IMPORTER = "recbole.trainer.hyper_tuning"


@pytest.mark.recbole_internals
def test_every_importer_of_a_replaced_function_is_known():
    importers = set()
    for path in recbole_root().rglob("*.py"):
        if re.search(rf"\b({REPLACED})\b", path.read_text("utf-8")):
            names = path.relative_to(recbole_root().parent).with_suffix("").parts
            importers.add(".".join(names).removesuffix(".__init__"))
    assert importers - {NO_IMPORTER} == set(RECBOLE_IMPORTERS)
