"""The way from a request for lists to its answer: parse it, add what the store knows, and pick."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.columns import Columns
from recbole_siurec.inference.requests.handler import RequestHandler
from recbole_siurec.live.records import ServedList, StoredEvent, stored_id
from recbole_siurec.live.store import Role
from recbole_siurec.server.bodies import Body, PersonalBody
from recbole_siurec.server.body_types import MAX_CHEAP_BYTES
from recbole_siurec.server.follower import StoreFollower
from recbole_siurec.server.live_people import describe_people, list_people
from recbole_siurec.server.metrics import Metrics
from recbole_siurec.server.reloading import RunReloader
from recbole_siurec.server.replies import reply_with_lists
from recbole_siurec.server.store_client import StoreClient

_STORE_DOWN = "The store cannot be read, so the answer lacks live events. /health says why."


class ListRoute(NamedTuple):
    """A route that answers with lists.

    Attributes:
        body_cls: Its request.
        make_blocks: The method of `RequestHandler` that answers it.
        is_logged: Whether its lists go to the log of served lists.
    """

    body_cls: type[Body]
    make_blocks: Callable[[RequestHandler], Iterable[Columns]]
    is_logged: bool = False


class _Lookup(NamedTuple):
    """What the store had for a request.

    Attributes:
        events_by_person: The events of each person who was asked for.
        last_event: The number of its last event, or None if it could not be read.
    """

    events_by_person: list[list[StoredEvent]]
    last_event: int | None


@dataclass(frozen=True)
class Answerer:
    """Answers requests for lists.

    Attributes:
        reloader: It holds the served run.
        store: The store of live events.
        follower: It knows the store's changes, and takes the served lists.
        metrics: They count the lists.
    """

    reloader: RunReloader[Any]
    store: StoreClient
    follower: StoreFollower
    metrics: Metrics

    async def answer(self, request: Request, route: ListRoute) -> Response:
        """Answer on the event loop if the request is known to be cheap, and else in a thread."""
        body, is_short = await _parse(request, route.body_cls)
        served = (
            self.reloader.served
        )  # read once, so that a reload cannot give one request two runs
        people = list_people(body) if isinstance(body, PersonalBody) else []
        lookup = await self._look_up(people)
        warnings = [_STORE_DOWN] if people and lookup.last_event is None else []

        def respond() -> Response:
            live = describe_people(
                people, lookup.events_by_person, served.run, self.follower.changes
            )
            query = body.with_sessions(live.sessions) if isinstance(body, PersonalBody) else body
            handler = RequestHandler(
                served.run, query, warnings.append, served.rules, live.strangers
            )
            blocks = route.make_blocks(handler)
            if isinstance(body, PersonalBody):
                blocks = self._count_lists(blocks)
            if route.is_logged and lookup.last_event is not None:
                blocks = self._log_lists(blocks, people, served.run.folder.name, lookup.last_event)
            return reply_with_lists(blocks, warnings)

        n_live_events = sum(map(len, lookup.events_by_person))
        if is_short and served.max_cheap_events and body.is_cheap(served, n_live_events):
            return respond()
        return await run_in_threadpool(respond)

    async def _look_up(self, people: list[tuple[Role, str]]) -> _Lookup:
        """Read the people's events, and any changes that another worker has just stored."""
        changes = self.follower.changes
        try:
            state, events_by_person = await self.store.read_people(people)
            if changes.is_behind(state):
                await self.store.read(partial(changes.catch_up, state))
        except InputError:  # lists are served whatever is wrong with the store
            self.metrics.store_failures.labels("read").inc()
            return _Lookup([[] for _ in people], None)
        return _Lookup(events_by_person, state.last_event)

    def _count_lists(self, blocks: Iterable[Columns]) -> Iterator[Columns]:
        """Pass the blocks on, and count their lists by source."""
        for block in blocks:
            for source, count in Counter(block["source"][block["rank"] == 1].tolist()).items():
                self.metrics.lists.labels(source).inc(count)
            yield block

    def _log_lists(
        self, blocks: Iterable[Columns], people: list[tuple[Role, str]], run: str, last_event: int
    ) -> Iterator[Columns]:
        """Pass the blocks on, and then hand the lists of these people to the follower."""
        now = time.time()
        item_ids = defaultdict(list)
        sources = {}
        for block in blocks:
            for person, item_id, source in zip(
                block["user_id"], block["item_id"], block["source"], strict=True
            ):
                item_ids[person].append(item_id)
                sources[person] = source
            yield block
        for role, person in people:
            if person in sources:
                user_id = stored_id(person) if role == "user_id" else None
                session_id = None if user_id else stored_id(person)
                self.follower.served_lists.append(
                    ServedList(
                        now, user_id, session_id, run, sources[person], item_ids[person], last_event
                    )
                )


async def _parse(request: Request, body_cls: type[Body]) -> tuple[Body, bool]:
    """Return a request's body, and whether it was short enough to be parsed on the event loop."""
    if request.method == "POST":
        content = await request.body()
        parse = partial(body_cls.from_json, content)
    else:
        content = request.scope["query_string"]
        parse = partial(body_cls.from_url, request.query_params)
    if len(content) > MAX_CHEAP_BYTES:
        return await run_in_threadpool(parse), False
    return parse(), True
