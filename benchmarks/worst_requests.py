"""The costliest requests within the server's limits, sent to `serve` on loopback one at a time.

While each is answered, `/health` is asked again and again. The most processor time that the
server spends during one such wait bounds how long the event loop was held. Memory is the server's
highest private memory, above what it had at rest.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil

from benchmarks.http_load import PROGRAM, listening
from recbole_siurec.inference.runs.open_run import OpenRun

Requests = dict[str, tuple[str, bytes | None]]


def costly_lists(run: OpenRun) -> Requests:
    best_sellers = 1 + np.argsort(-run.serving_arrays.popularity[1:])
    items = run.vocabulary.items.take_list(best_sellers[:10_000].tolist())
    busiest = 1 + np.argsort(-np.diff(run.serving_arrays.histories.starts)[1:])
    users = run.vocabulary.users.take_list(busiest[:1000].tolist())
    columns = list(run.vocabulary.catalog)
    caps = dict.fromkeys(columns, 2)
    long = {"history": {"a": items}}
    many = {"users": users, "top": 100}
    short = {str(n): list(islice(cycle(items), 10 * n, 10 * n + 10)) for n in range(1000)}
    ranking = long | {"user": "a", "items": items}
    bodies = {
        "one user, varied": ("/recommend", {"users": users[0], "diversity": 0.5}),
        "one user, with cells": ("/recommend", {"users": users[0], "top": 100, "with": columns}),
        "short history": ("/recommend", {"history": {"a": items[:300]}, "top": 100}),
        "long history": ("/recommend", long | {"top": 1000}),
        "long history, explained": ("/recommend", long | {"top": 1000, "explain": True}),
        "many users": ("/recommend", many),
        "many histories": ("/recommend", {"history": short, "top": 100}),
        "many strangers, long ids": ("/recommend", many | {"users": [x * 300 for x in short]}),
        "long lists": ("/recommend", {"users": users[:100], "top": 1000}),
        "many, explained": ("/recommend", {"users": users[:100], "top": 10, "explain": True}),
        "many, with cells": ("/recommend", many | {"with": columns}),
        "many, capped": ("/recommend", many | {"max_per": caps}),
        "many, only a few": ("/recommend", many | {"only": items[-50:]}),
        "many, varied": ("/recommend", many | {"top": 1, "diversity": 0.5, "candidates": 1000}),
        "rank": ("/rank", ranking),
        "rank, explained": ("/rank", ranking | {"items": items[:2000], "explain": True}),
        "rank, capped": ("/rank", ranking | {"max_per": caps, "with": columns}),
        "rank, unknown ids": ("/rank", {"user": "a", "items": [x[::-1] + "?" for x in items]}),
        "similar": ("/similar", {"item": items[0], "top": 1000, "with": columns}),
        "similar, unknown id": ("/similar", {"item": items[0][:-1] + "?"}),
        "where, no match": (
            "/similar",
            {"item": items[0], "where": {x: [-n - 1 for n in range(100)] for x in columns}},
        ),
    }
    return {name: (route, json.dumps(body).encode()) for name, (route, body) in bodies.items()}


def odd_requests() -> Requests:
    def repeated(
        part: bytes, count: int, start: bytes = b'{"block":[', end: bytes = b"]}"
    ) -> bytes:
        return start + b",".join(part.replace(b"#", b"%d" % n) for n in range(count)) + end

    nulls = b'"#":[' + b",".join([b"null"] * 55) + b"]"
    bodies = {
        "empty lists": repeated(b"[]", 340_000),
        "nested lists": repeated(b"[" * 100 + b"]" * 100, 5000),
        "many numbers": repeated(b"1#", 59_000),
        "empty texts": repeated(b'""', 340_000),
        "unknown fields": repeated(b'"#":0', 59_000, b"{", b"}"),
        "many people": repeated(b'"#":0', 59_000, b'{"history":{', b"}}"),
        "bad histories": repeated(nulls, 1000, b'{"history":{', b"}}"),
        "bad users": repeated(b"null", 59_000, b'{"users":['),
        "long numbers": repeated(b"9" * 4000, 250),
        "commas": repeated(b"", 1_000_000, b'{"users":"a","with":"', b'"}'),
    }
    query = "/similar?item=a" + "".join(f"&where={n}=" for n in range(5000))
    return {name: ("/recommend", x) for name, x in bodies.items()} | {"long query": (query, None)}


def ask(port: int, route: str, body: bytes | None) -> tuple[int, int]:
    """Return the answer's status and size."""
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST" if body else "GET", route, body)
        answer = connection.getresponse()
        return answer.status, sum(map(len, iter(lambda: answer.read(1 << 16), b"")))


def private_megabytes(server: psutil.Process) -> float:
    memory = server.memory_info()
    return (memory.rss - memory.shared) / 1e6


def processor_seconds(server: psutil.Process) -> float:
    times = server.cpu_times()
    return times.user + times.system


def measure(server: psutil.Process, port: int, requests: Requests) -> None:
    at_rest = private_megabytes(server)
    print(f"At rest: {at_rest:.0f} MB")
    print(f"{'':26}status  answer, MB  seconds  /health, ms  memory, MB")
    for name, request in requests.items():
        started = time.perf_counter()
        longest = highest = 0.0
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(ask, port, *request)
            while not answer.done():
                asked = processor_seconds(server)
                ask(port, "/health", None)
                longest = max(longest, processor_seconds(server) - asked)
                highest = max(highest, private_megabytes(server) - at_rest)
                time.sleep(0.002)
        status, size = answer.result()
        seconds = time.perf_counter() - started
        print(f"{name:26}{status:6}{size / 1e6:12.1f}{seconds:9.2f}", end="")
        print(f"{1000 * longest:13.0f}{highest:12.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run with a catalogue")
    parser.add_argument("--only", default="", help="a part of the names of the requests to send")
    options = parser.parse_args()
    requests = costly_lists(OpenRun(options.run)) | odd_requests()
    chosen = {name: request for name, request in requests.items() if options.only in name}
    with listening(PROGRAM, "serve", options.run) as (process, port):
        measure(psutil.Process(process.pid), port, chosen)


if __name__ == "__main__":
    main()
