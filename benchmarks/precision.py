"""What gathering from bfloat16 does to accuracy: three seeds on three data sets, with and without.

python -m benchmarks.precision --data=DIR

It is resumable, and runs one process on each core.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from statistics import mean, stdev

import torch

import recbole_siurec
from benchmarks.speed import DATASETS
from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser

# With their own defaults, these two would take days.
SHORT = {"lr_schedule": "cosine", "learning_rate": 0.05, "max_batches": 25, "epochs": 16}
SHORT |= {"eval_step": 8, "contrast_rows": 1024}
MODELS = {
    "SIURec": {"graph_trials": 0, "start_sweeps": 0},
    "LightGCN": {key: value for key, value in SHORT.items() if key != "contrast_rows"},
    "XSimGCL": SHORT,
}
SEEDS = (1, 2, 3)


def validation(folder: Path, model: str, data: Path, amp: bool, seed: int) -> float:
    output = folder / f"{model}-{data.name}-{amp}-{seed}"
    own = MODELS[model] | {"enable_amp": amp, "seed": seed, "split_seed": 1, "use_gpu": False}
    result = recbole_siurec.run(model, data, output=output, resume=output.exists(), **own)
    return result["valid"]["ndcg@10"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs/precision"))
    options = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(None, context, torch.set_num_threads, (1,)) as pool:
        runs = {
            (model, name, amp): [
                pool.submit(validation, options.output, model, options.data / name, amp, seed)
                for seed in SEEDS
            ]
            for model, name, amp in product(MODELS, DATASETS, (False, True))
        }

    def cell(*key: object) -> str:
        scores = [run.result() for run in runs[key]]
        return f"{mean(scores):.4f} ± {stdev(scores):.4f}"

    print_markdown(
        ["validation NDCG@10", "", *DATASETS],
        (
            [model, "bfloat16" if amp else "float32", *(cell(model, x, amp) for x in DATASETS)]
            for model, amp in product(MODELS, (False, True))
        ),
    )


if __name__ == "__main__":
    main()
