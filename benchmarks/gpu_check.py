"""Everything that needs a GPU, within ten minutes: parity, the contracts and the benchmark.

python -m benchmarks.gpu_check [--data=DIR] [--output=runs/gpu-check.md]

Without --data, the benchmark takes RecBole's ml-100k.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import recbole
import torch

from benchmarks.tables import print_markdown

CHECKS = {
    "test_gpu_path": "Triton's kernels against the reference",
    "test_contract": "every model's contract",
    "test_on_gpu": "no waiting, equal bits from a seed, moving between devices",
}


def tests() -> tuple[list[list[object]], bool]:
    """A row for each file, and whether all passed."""
    with tempfile.TemporaryDirectory() as folder:
        report, workers = Path(folder, "report.xml"), min(12, os.cpu_count() or 1)
        command = [sys.executable, "-m", "pytest", "-q", f"-n{workers}", "--dist=worksteal"]
        command += ["--tb=short", "--show-capture=no", f"--junitxml={report}"]
        status = subprocess.run([*command, *(f"tests/{name}.py" for name in CHECKS)]).returncode
        cases = list(ElementTree.parse(report).iter("testcase"))
    rows: list[list[object]] = []
    for name, label in CHECKS.items():
        marks = [{x.tag for x in case} for case in cases if case.get("classname").endswith(name)]
        failed = sum(bool(mark & {"failure", "error"}) for mark in marks)
        skipped = sum("skipped" in mark for mark in marks)
        rows.append([label, len(marks) - failed - skipped, failed, skipped])
    return rows, status == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of the data sets")
    parser.add_argument("--output", type=Path, default=Path("runs/gpu-check.md"))
    options = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("This check needs a GPU, and torch sees none.")
    example = f"--data={Path(recbole.__file__).with_name('dataset_example')}", "--datasets=ml-100k"
    data = [f"--data={options.data}"] if options.data else example
    rows, passed = tests()
    timed = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", *data], stdout=subprocess.PIPE, text=True
    )
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with options.output.open("w", encoding="utf-8") as file, redirect_stdout(file):
        print(", ".join(f"{name} {version(name)}" for name in ("torch", "triton", "recbole")))
        print_markdown(["check", "passed", "failed", "skipped"], rows)
        print("", timed.stdout, sep="\n")
    print(options.output.read_text(encoding="utf-8"))
    sys.exit(not passed or timed.returncode)


if __name__ == "__main__":
    main()
