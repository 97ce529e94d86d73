"""Replay `globo-clicks` over HTTP: post each click, and then ask for its session's list.

    python -m benchmarks.live_load --data=DIR [--runs=DIR] [--workers=N] [--store=URL]

A third of the way in, the link is moved to a copy of the run. After two thirds, every process
of the server is killed, and it is started again. A request that fails is sent again, as a shop
would. In the end the store must hold each acknowledged event exactly once.
"""

import argparse
import asyncio
import json
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

from benchmarks.http_load import PROGRAM, answers, exchange, free_port
from benchmarks.live_events import SETS, as_stored_events, prepare
from recbole_siurec.live.store import EventStore

Event = dict[str, Any]
DATA_SET = "globo-clicks"


class Server:
    """`serve` in processes of its own, which can be killed and started again on the same port."""

    def __init__(self, link: Path, flags: list[str]) -> None:
        self.port = free_port()
        self._words = [sys.executable, PROGRAM, "serve", link, f"--port={self.port}", *flags]
        self.start()

    def start(self) -> None:
        self._process = subprocess.Popen(self._words, stderr=subprocess.DEVNULL)
        while not answers(self.port):
            if self._process.poll() is not None:
                sys.exit("The server did not start.")
            time.sleep(0.05)

    def processes(self) -> list[psutil.Process]:
        parent = psutil.Process(self._process.pid)
        return [parent, *parent.children()]

    def megabytes(self) -> float:
        """Return the memory of all processes, with what they share counted once."""
        return sum(process.memory_full_info().pss for process in self.processes()) / 1e6

    def kill(self) -> None:
        for process in self.processes():
            process.kill()
        self._process.wait()

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()


@dataclass
class Replay:
    """The clicks that are still to be sent, and what became of the others."""

    clicks: Iterator[Event]
    port: int
    acknowledged: list[Event] = field(default_factory=list)
    pair_seconds: list[float] = field(default_factory=list)
    request_seconds: list[float] = field(default_factory=list)
    n_retried: int = 0
    sources: Counter[str] = field(default_factory=Counter)
    is_over: bool = False

    async def send_pairs(self) -> None:
        """Send pairs on one connection, each as soon as the last one is answered."""
        streams = None
        while not self.is_over and (click := next(self.clicks, None)):
            while True:
                with suppress(OSError, EOFError):
                    streams = streams or await asyncio.open_connection("127.0.0.1", self.port)
                    await self._send_pair(streams, click)
                    break
                streams = None
                self.n_retried += 1
                await asyncio.sleep(0.05)
        if streams:
            streams[1].close()

    async def _send_pair(self, streams: Any, click: Event) -> None:
        started = time.perf_counter()
        await _post(streams, "/events", {"events": [click]})
        stored = time.perf_counter()
        answer = await _post(streams, "/recommend", {"sessions": [click["session_id"]], "top": 20})
        ended = time.perf_counter()
        self.acknowledged.append(click)
        self.sources[json.loads(answer)["items"][0]["source"]] += 1
        self.pair_seconds.append(ended - started)
        self.request_seconds += [stored - started, ended - stored]


async def _post(streams: Any, route: str, body: object) -> bytes:
    status, content = await exchange(*streams, route, json.dumps(body).encode())
    if status != 200:
        raise OSError(content)
    return content


async def replay_all(replay: Replay, server: Server, switch: Any, options: Any) -> None:
    """Replay in three phases, and print the figures of each."""

    async def phase(name: str) -> None:
        first = len(replay.pair_seconds)
        started = time.perf_counter()
        await asyncio.sleep(options.seconds / 3)
        rate = (len(replay.pair_seconds) - first) / (time.perf_counter() - started)
        median, high = 1000 * np.quantile(replay.pair_seconds[first:], [0.5, 0.99])
        high_request = 1000 * np.quantile(replay.request_seconds[2 * first :], 0.99)
        print(
            f"{name:17} {rate:4.0f} pairs a second; a pair's median {median:.1f} ms and 99th "
            f"percentile {high:.1f} ms; a request's {high_request:.1f} ms; "
            f"{server.megabytes():.0f} MB"
        )

    senders = asyncio.gather(*(replay.send_pairs() for _ in range(options.connections)))
    await phase("at first")
    switch()
    await phase("across the switch")
    server.kill()
    await asyncio.to_thread(server.start)
    await phase("after the kill")
    replay.is_over = True
    await senders


def count_faults(store: str, acknowledged: list[Event]) -> tuple[int, int]:
    """Return how many acknowledged events the store lacks, and how many it has twice."""
    with closing(EventStore(store)) as opened:
        events = opened.read_events(after=0, limit=sys.maxsize)
    stored = Counter((event.session_id, event.item_id, event.time) for event in events)
    sent = {(click["session_id"], click["item_id"], click["time"]) for click in acknowledged}
    return len(sent - stored.keys()), stored.total() - len(stored)


def prepare_clicks(data: Path, run: Path) -> list[Event]:
    """Fit the run unless it is there, and return the clicks of the day after its log."""
    _, later = prepare(data / DATA_SET, SETS[DATA_SET], run)
    return [
        {"session_id": event.session_id, "item_id": str(event.item_id), "time": event.time}
        for event in as_stored_events(later)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the data sets")
    parser.add_argument("--runs", type=Path, help="a folder in which the run is kept and reused")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--connections", type=int, default=4)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--store", help="an empty one; the default is a temporary file")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        run = Path(options.runs or folder, DATA_SET).resolve()
        clicks = prepare_clicks(options.data, run)
        link = Path(folder, "current")
        link.symlink_to(run)
        newer = Path(folder, "newer")
        newer.symlink_to(shutil.copytree(run, Path(folder, "copy")))
        store = options.store or str(Path(folder, "events.sqlite"))
        server = Server(link, [f"--workers={options.workers}", f"--store={store}"])
        replay = Replay(iter(clicks), server.port)
        try:
            asyncio.run(replay_all(replay, server, lambda: newer.replace(link), options))
        finally:
            server.stop()
        n_lost, n_twice = count_faults(store, replay.acknowledged)
        if not options.store:
            n_bytes = Path(store).stat().st_size / len(replay.acknowledged)
            print(f"The store takes {n_bytes:.0f} bytes an event.")
    print(
        f"{len(replay.acknowledged):,} events acknowledged, with {replay.n_retried} retries: "
        f"{n_lost} lost, {n_twice} stored twice. Lists by source: {dict(replay.sources)}"
    )


if __name__ == "__main__":
    main()
