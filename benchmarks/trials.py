"""The tuning behind `--recipe=table2`, on validation alone. Run it again to resume.

python -m benchmarks.trials beauty-paper --data=DIR --output=runs
"""

import json
import re
from pathlib import Path

from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser
from recbole_siurec.config.settings import resolve
from recbole_siurec.config.text import read_yaml
from recbole_siurec.jobs.train import find_data, read_parts
from recbole_siurec.paths import PROPERTIES
from recbole_siurec.search.trial import run_trial
from recbole_siurec.storage.atomic import read_json, write_json

TRIALS = Path(__file__).with_name("studies") / "trials.yaml"
PROTOCOL = PROPERTIES / "recipe" / "table2" / "overall.yaml"


def main() -> None:
    listed = read_yaml(TRIALS)
    parser = data_parser(__doc__)
    parser.add_argument("dataset", choices=listed)
    parser.add_argument("--output", type=Path, default=Path("runs"))
    parser.add_argument("--only", default="", help="a pattern for the model")
    options = parser.parse_args()
    folder, parts, table = options.output / "trials", None, []
    folder.mkdir(parents=True, exist_ok=True)
    for model, plan in listed[options.dataset].items():
        if not re.search(options.only, model):
            continue
        settings, _ = resolve(model, options.dataset, None, PROTOCOL, {"data_path": options.data})
        settings = settings.completed()
        parts = parts or read_parts(settings, find_data(settings, options.dataset)).without_test()
        file = folder / f"{options.dataset}-{model}.json"
        done = read_json(file) if file.is_file() else {}
        for trial in plan["trials"]:
            params = plan.get("shared", {}) | trial
            if (key := json.dumps(params, sort_keys=True)) not in done:
                done[key] = run_trial(settings, params, parts)
                write_json(file, done)
            valid = done[key].get("valid") or {"recall@20": 0, "ndcg@20": 0}
            figures = (f"{valid[name]:.4f}" for name in ("recall@20", "ndcg@20"))
            table.append([model, json.dumps(trial), *figures, f"{done[key].get('seconds', 0):.0f}"])
    print_markdown(["model", "trial", "valid recall@20", "valid ndcg@20", "seconds"], table)


if __name__ == "__main__":
    main()
