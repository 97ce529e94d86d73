"""A training step on the fast backends against the reference, at a recipe's sizes.

python -m benchmarks.steps --data=DIR
"""

from benchmarks.accuracy import OPERATORS
from benchmarks.tables import print_markdown
from benchmarks.timing import (
    assemble,
    data_parser,
    machine,
    parse_with_threads,
    stepper,
    take_turns,
)

# With fixed weights the reference need not train the weighting window.
SIUREC = {"train_batch_size": 1024, "alpha_u": 0.1, "omega": [1, 1]}
CASES = [
    *(("SIURec", "SIURec", name, "paper", SIUREC) for name in ("beauty-paper", "ml-1m-paper")),
    *((f"CompGCN {op}", "CompGCN", "ml-100k", "slides", {"comp_op": op}) for op in OPERATORS),
]
BACKENDS = ("reference", "torch", "numba")


def main() -> None:
    options = parse_with_threads(data_parser(__doc__))
    rows = []
    for label, *case, flags in CASES:
        times = take_turns(
            {
                backend: stepper(assemble(*case, backend=backend, data_path=options.data, **flags))
                for backend in BACKENDS
            },
            rounds=3,
        )
        ratio = times["reference"] / times["numba"]
        rows.append([label, case[1], *(f"{1e3 * t:.0f}" for t in times.values()), f"{ratio:.1f}×"])
    print(machine())
    print_markdown(["model", "data", *(f"{name}, ms" for name in BACKENDS), "speed-up"], rows)


if __name__ == "__main__":
    main()
