"""Completing later orders from which one item is held out, against simpler lists.

python -m benchmarks.complete --data=DIR --output=runs

A figure is how often the held-out item is among the ten picks, for up to 2,000 orders of customers
in the log's last two weeks. The run has all that came before, with the guests and returns of
`online-retail`. In a log of ratings, an order is what someone rated 7 or more in one visit. The
lead, with its 95% interval, is over the best of the other lists.

The settings were chosen on the validation period, which is the two weeks before the last two. They
are the same for all logs.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import recbole_siurec
from benchmarks.shop import SHOP_LOGS, TOP, days_before_the_end, read_log
from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser

_DAYS = 14
_PERIODS = {"validation": 2 * _DAYS, "test": _DAYS}  # the days from its start to the log's end
_VISIT_GAP = pd.Timedelta(minutes=30)
_LOWEST_LIKE = 7
_SHORT_CART = 2
_RAW_COLUMNS = {
    "CustomerID": "user_id",
    "StockCode": "item_id",
    "InvoiceNo": "order_id",
    "Quantity": "quantity",
    "InvoiceDate": "time",
}
Case = tuple[list[str], str]  # a cart, and the item that is missing from it
Completer = Callable[[list[str]], Sequence[str]]


def read_with_guests(folder: Path) -> pd.DataFrame:
    if not (folder / "raw.csv.gz").exists():
        return read_log(folder)
    raw = pd.read_csv(folder / "raw.csv.gz", dtype=str)
    log = raw[list(_RAW_COLUMNS)].rename(columns=_RAW_COLUMNS)
    return log.astype({"quantity": float, "time": "datetime64[ns]"})


def find_baskets(log: pd.DataFrame) -> pd.DataFrame:
    """Return the distinct items of each order, or else the liked ones of each visit."""
    if "order_id" in log:
        log = log[log["quantity"] > 0]
        basket = log["order_id"]
    else:
        log = log[log["rating"] >= _LOWEST_LIKE].sort_values(["user_id", "time"])
        basket = (~(log.groupby("user_id")["time"].diff() <= _VISIT_GAP)).cumsum()
    return log.assign(basket=basket).drop_duplicates(["basket", "item_id"])


def hold_out(future: pd.DataFrame, n_orders: int) -> dict[str, list[Case]]:
    """Return the cases by the size of their carts. The lines of an order are shuffled first."""
    # The largest "orders" without a customer are the shop's own bookings.
    shuffled = find_baskets(future.dropna(subset="user_id")).sample(frac=1, random_state=0)
    orders = shuffled.groupby("basket")["item_id"].agg(list).sample(frac=1, random_state=0)
    orders = [order for order in orders if len(order) > 1][:n_orders]
    return {
        "the rest": [(order[1:], order[0]) for order in orders],
        f"up to {_SHORT_CART} items": [(order[:-1][:_SHORT_CART], order[-1]) for order in orders],
    }


def make_baselines(past: pd.DataFrame) -> Iterator[tuple[str, Completer]]:
    from scipy.sparse import csr_array

    lines = find_baskets(past)
    items, item_ids = pd.factorize(lines["item_id"])
    baskets = csr_array((np.ones(len(lines)), (pd.factorize(lines["basket"])[0], items)))
    by_item = baskets.T.tocsr()
    norms = np.sqrt(by_item.sum(1))
    recent = np.bincount(items, days_before_the_end(lines) < _DAYS)

    def as_completer(score: Callable[[np.ndarray], np.ndarray]) -> Completer:
        def complete(cart: list[str]) -> Sequence[str]:
            known = item_ids.get_indexer(cart)
            known = known[known >= 0]
            scores = score(known) + 1e-9 * recent
            scores[known] = -1
            return item_ids[np.argpartition(-scores, TOP)[:TOP]]

        return complete

    def cosines(cart: np.ndarray) -> np.ndarray:
        return (1 / norms[cart]) @ by_item[cart] @ baskets / norms

    yield "recent best sellers", as_completer(lambda _: recent)
    yield "co-occurrence", as_completer(lambda cart: by_item[cart].sum(0) @ baskets)
    yield "its cosine", as_completer(cosines)


def train(folder: Path, log: pd.DataFrame, output: Path, model: str) -> Iterator[tuple[str, Path]]:
    """Yield each period with a run of all that came before it: a fit, and then its update."""
    age = days_before_the_end(log)
    fitted, updated = (output / f"{folder.name}-{model}-{period}" for period in _PERIODS)
    if not (fitted / "result.json").exists():
        past = log[age >= _PERIODS["validation"]]
        catalog = folder / "items.csv"
        recbole_siurec.fit(past, catalog=catalog, model=model, output=fitted, resume=True)
    yield "validation", fitted
    if not (updated / "result.json").exists():
        later = log[(age >= _PERIODS["test"]) & (age < _PERIODS["validation"])]
        recbole_siurec.update(fitted, later, output=updated, resume=True)
    yield "test", updated


def measure(run_folder: Path, past: pd.DataFrame, cases: list[Case]) -> dict[str, str]:
    run = recbole_siurec.load(run_folder)
    carts = {f"cart {number}": cart for number, (cart, _) in enumerate(cases)}
    by_model = run.recommend(history=carts, exclude="train,valid,test")
    lists = {name: list(map(baseline, carts.values())) for name, baseline in make_baselines(past)}
    lists["the cart as a history"] = by_model.groupby("user_id", sort=False)["item_id"].agg(list)
    started = time.process_time()
    lists["complete"] = [run.complete(cart)["item_id"].tolist() for cart in carts.values()]
    milliseconds = 1000 * (time.process_time() - started) / len(cases)

    hits = pd.DataFrame(
        {
            name: [item in picks for (_, item), picks in zip(cases, of_carts, strict=True)]
            for name, of_carts in lists.items()
        }
    ).astype(float)
    lead = hits["complete"] - hits[hits.mean().drop("complete").idxmax()]
    return {name: f"{rate:.3f}" for name, rate in hits.mean().items()} | {
        "lead over the best": f"{lead.mean():+.3f} ± {1.96 * lead.sem():.3f}",
        "ms": f"{milliseconds:.1f}",
    }


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs"))
    parser.add_argument("--datasets", nargs="+", default=SHOP_LOGS)
    parser.add_argument("--periods", nargs="+", default=["test"], choices=list(_PERIODS))
    parser.add_argument("--model", default="Auto")
    parser.add_argument("--orders", type=int, default=2000, help="the most orders of a period")
    options = parser.parse_args()
    rows = []
    for name in options.datasets:
        log = read_with_guests(options.data / name)
        age = days_before_the_end(log)
        for period, run in train(options.data / name, log, options.output, options.model):
            if period not in options.periods:
                continue
            start = _PERIODS[period]
            future = log[(age < start) & (age >= start - _DAYS)]
            for cart, cases in hold_out(future, options.orders).items():
                row = {"log": name, "period": period, "orders": len(cases), "cart": cart}
                rows.append(row | measure(run, log[age >= start], cases))
    print_markdown(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    main()
