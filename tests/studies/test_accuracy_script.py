"""The script behind the accuracy tables, `python -m benchmarks.accuracy`."""

from pathlib import Path

from benchmarks.accuracy import Row, run_best
from tests.helpers import SMALL

QUICK = SMALL | {"epochs": 4, "learning_rate": 0.03, "train_batch_size": 256}


def test_a_row_chooses_its_weight_by_its_own_validation_metric(planted):
    settings = QUICK | {"topk": [20], "valid_metric": "NDCG@20"}
    row = Row("row", "LightGCN", str(planted), settings, reg_weights=(100, 0))
    assert run_best(row, Path(), Path("runs"), None)[0] == "row, L2 0"
