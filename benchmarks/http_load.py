"""`serve` on loopback under a bounded load, beside an empty route, with a switch in the middle.

Each connection sends its next request when the last one is answered.
"""

import argparse
import asyncio
import json
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

import numpy as np
from fastapi import FastAPI, Response

import recbole_siurec

PROGRAM = Path(__file__).parents[1] / "run_recbole_siurec.py"
empty = FastAPI()


@empty.post("/recommend")
async def nothing() -> Response:
    return Response(b"{}")


def answers(port: int) -> bool:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/health")
        return bool(connection.getresponse().status)
    return False


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


async def exchange(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, route: str, body: bytes
) -> tuple[int, bytes]:
    """Send one POST on an open connection, and return the answer's status and content."""
    head = f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    writer.write(head.encode() + body)
    answer = (await reader.readuntil(b"\r\n\r\n")).lower()
    content = await reader.readexactly(int(answer.split(b"content-length:")[1].split()[0]))
    return int(answer.split()[1]), content


@contextmanager
def listening(*words: object) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    port = free_port()
    words = sys.executable, *words, "--host=127.0.0.1", f"--port={port}"
    with subprocess.Popen(list(map(str, words)), stderr=subprocess.DEVNULL) as process:
        try:
            while not answers(port):
                if process.poll() is not None:
                    sys.exit("The server did not start.")
                time.sleep(0.1)
            yield process, port
        finally:
            process.terminate()


async def load(
    port: int, users: list[str], options: argparse.Namespace, midway: Callable[[], None]
) -> str:
    times, statuses = [], Counter()
    bodies = cycle([json.dumps({"users": [user]}).encode() for user in users])

    async def ask() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with suppress(OSError, EOFError):
            while (started := time.perf_counter()) < end:
                statuses["sent"] += 1
                status, _ = await exchange(reader, writer, "/recommend", next(bodies))
                statuses[status] += 1
                times.append(time.perf_counter() - started)
        writer.close()

    end = time.perf_counter() + options.seconds
    asyncio.get_running_loop().call_later(options.seconds / 2, midway)
    await asyncio.gather(*(ask() for _ in range(options.connections)))
    median, high, longest = 1000 * np.quantile(times, [0.5, 0.99, 1])
    return (
        f"{len(times) / options.seconds:7,.0f} a second; median {median:.1f} ms, 99th percentile "
        f"{high:.1f} ms, longest {longest:.0f} ms; {statuses['sent'] - statuses[200]} failed"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("next", type=Path, help="the run to switch to, such as update's")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--connections", type=int, default=4)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    users = recbole_siurec.load(options.run).user_ids[:10_000]
    with listening("-m", "uvicorn", "benchmarks.http_load:empty", "--no-access-log") as (_, port):
        print("empty route", asyncio.run(load(port, users, options, lambda: None)))
    with TemporaryDirectory() as folder:
        (link := Path(folder, "current")).symlink_to(options.run.resolve())
        (newer := Path(folder, "newer")).symlink_to(options.next.resolve())
        with listening(PROGRAM, "serve", link, f"--workers={options.workers}") as (_, port):
            print(
                "serve      ", asyncio.run(load(port, users, options, lambda: newer.replace(link)))
            )
            with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health") as answer:
                print("It ended on", json.load(answer)["run"])


if __name__ == "__main__":
    main()
