"""SIURec's defaults beside popularity and NormEASE, on any logs. Each file gets another seed.

python -m benchmarks.shapes FILE...
"""

import argparse
import tempfile
from pathlib import Path

import recbole_siurec
from benchmarks.tables import print_markdown

METRIC = "ndcg@10"


def row(file: Path, seed: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        ease, own = (
            recbole_siurec.run(model, file, seed=seed, output=Path(folder, model), **settings)
            for model, settings in (("NormEASE", {"item_neighbours": None}), ("SIURec", {}))
        )
    scores = [x[METRIC] for x in (own["baselines"]["popularity"], ease["test"], own["test"])]
    chosen = (own["chosen"][key] for key in ("reg_weight", "reach_weight", "alpha_factor"))
    return [str(file), *(f"{x:.4f}" for x in scores), ", ".join(f"{x:.2g}" for x in chosen)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    rows = [row(file, seed) for seed, file in enumerate(parser.parse_args().files)]
    print_markdown([f"test {METRIC}", "popularity", "NormEASE", "SIURec", "its choices"], rows)


if __name__ == "__main__":
    main()
