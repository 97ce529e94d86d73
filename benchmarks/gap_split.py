"""A validation set for ML-1M that lies as far ahead of training as the paper's test set does.

The paper's test items follow the validation items, which are neither trained on nor hidden. Here
the last eighth of each user's training items plays that part, and the test set is not used.

python -m benchmarks.gap_split --data=DIR --output=ml-1m-gap
"""

import argparse
from pathlib import Path

import pandas as pd
from recbole.data.dataset import Dataset

from recbole_siurec.commands.train import find_data, read_splits
from recbole_siurec.config.settings import resolve


def frame_of(part: Dataset) -> pd.DataFrame:
    fields = (part.uid_field, part.iid_field)
    return pd.DataFrame({field: part.id2token(field, part.inter_feat[field]) for field in fields})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds ml-1m/")
    parser.add_argument("--output", type=Path, required=True)
    options = parser.parse_args()
    settings = resolve("SIURec", "ml-1m", "paper", flags={"data_path": options.data})[0].complete()
    parts = read_splits(settings, find_data(settings, "ml-1m"))
    train = frame_of(parts.train)
    by_user = train.groupby("user_id")["item_id"]
    early = by_user.cumcount() < by_user.transform("size") * 7 / 8
    options.output.mkdir(parents=True)
    train[early].to_csv(options.output / "train.csv", index=False)
    frame_of(parts.valid).to_csv(options.output / "valid.csv", index=False)
    print(parts.counts())


if __name__ == "__main__":
    main()
