"""A training epoch of FastSASRec beside one of RecBole's SASRec, in CPU seconds.

python -m benchmarks.sequential --data=DIR --threads=1

The two take turns. RecBole's epoch takes minutes, so it is timed on some of its shuffled batches,
which all cost the same, and scaled to the whole epoch.

RecBole's SASRec takes a softmax over all items, which is its default.
"""

import time
from collections.abc import Callable
from itertools import islice
from statistics import median

from benchmarks.tables import print_markdown
from benchmarks.timing import assemble, data_parser, machine, parse_with_threads
from recbole_siurec.training.setup import TrainingSetup

# RecBole's default sizes, under FastSASRec's names.
SIZES_OF_RECBOLE = {"embedding_size": 64, "n_layers": 2, "n_heads": 2, "inner_size": 256}


def epoch_timer(training: TrainingSetup, max_batches: int | None = None) -> Callable[[], float]:
    """One call trains on an epoch's first batches, and gives the CPU seconds of a whole epoch."""
    trainer = training.trainer
    batches = trainer._prepare(training.train_data)

    def time_epoch() -> float:
        started = time.process_time()
        timed = list(islice(batches, max_batches))
        trainer._train_epoch(timed, 0)
        return (time.process_time() - started) * len(batches) / len(timed)

    return time_epoch


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--dataset", default="beauty-order/events.parquet")
    parser.add_argument("--batches", type=int, default=2, help="RecBole's batches in each round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parse_with_threads(parser)
    log = options.data / options.dataset
    stock = assemble("SASRec", log)
    timers = {
        "RecBole's SASRec": epoch_timer(stock, options.batches),
        "FastSASRec": epoch_timer(assemble("FastSASRec", log)),
        "FastSASRec, at RecBole's sizes": epoch_timer(
            assemble("FastSASRec", log, **SIZES_OF_RECBOLE)
        ),
    }
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(options.rounds)]
    seconds = {name: median(times[name] for times in rounds) for name in timers}
    slowest = seconds["RecBole's SASRec"]
    print(machine())
    print(
        f"RecBole's is timed on {options.batches} of its {len(stock.train_data)} batches a round."
    )
    print_markdown(
        ["model", "an epoch, CPU s", "speed-up"],
        [[name, f"{value:.1f}", f"{slowest / value:.0f}×"] for name, value in seconds.items()],
    )


if __name__ == "__main__":
    main()
