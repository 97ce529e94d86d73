"""The routes that write to the store: events, changed cells, and people who are to be forgotten."""

from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from recbole_siurec.errors import InputError
from recbole_siurec.inference.runs.changed_cells import CellChange, check_cells
from recbole_siurec.server.body_types import MAX_CHEAP_BYTES
from recbole_siurec.server.live_bodies import EventsBody, ItemsBody, WritingBody, check_id
from recbole_siurec.server.metrics import Metrics
from recbole_siurec.server.reloading import RunReloader
from recbole_siurec.server.replies import reply
from recbole_siurec.server.store_client import StoreClient
from recbole_siurec.wording import preview

AnyBody = TypeVar("AnyBody", bound=WritingBody)


@dataclass(frozen=True)
class Writer:
    """Answers the requests that write. Each answer comes once the store has the change.

    Attributes:
        reloader: It holds the served run, against which ids and columns are checked.
        client: The store of live events.
        metrics: They count the events.
    """

    reloader: RunReloader[Any]
    client: StoreClient
    metrics: Metrics

    async def add_events(self, request: Request) -> Response:
        """Store a request's events, and say how many were new."""
        body = await _parse(request, EventsBody)
        events = [event.to_record() for event in body.events]
        n_stored = sum(await self.client.add_events(events))
        counts = {"stored": n_stored, "ignored": len(events) - n_stored}
        for outcome, count in counts.items():
            self.metrics.events.labels(outcome).inc(count)
        items = self.reloader.served.run.vocabulary.items
        item_ids = dict.fromkeys(event.item_id for event in events)
        unknown_ids = [item_id for item_id in item_ids if not items.index_of(item_id)]
        return _acknowledge(counts, "events", unknown_ids)

    async def change_items(self, request: Request) -> Response:
        """Store a request's cells, and say how many there were."""
        values = (await _parse(request, ItemsBody)).to_cells()
        cells = [
            CellChange(item_id, column, value, 0) for (item_id, column), value in values.items()
        ]
        unknown_ids = await run_in_threadpool(check_cells, self.reloader.served.run, cells)
        await self.client.write(lambda store: store.change_cells(values))
        return _acknowledge({"changed": len(values)}, "items", unknown_ids)

    async def forget_user(self, request: Request) -> Response:
        """Remove the user whom the path names, and say how many events were deleted."""
        try:
            user_id = check_id(request.path_params["user_id"])
        except ValueError as error:
            raise InputError(f"user_id: {error}.") from None
        are_sessions = self.reloader.served.run.vocabulary.users_are_sessions
        n_deleted = await self.client.write(
            lambda store: store.forget([user_id], are_sessions=are_sessions)
        )
        return reply({"deleted": n_deleted})


async def _parse(request: Request, body_cls: type[AnyBody]) -> AnyBody:
    content = await request.body()
    if len(content) > MAX_CHEAP_BYTES:
        return await run_in_threadpool(body_cls.from_json, content)
    return body_cls.from_json(content)


def _acknowledge(counts: dict[str, int], field: str, unknown_ids: list[str]) -> Response:
    if not unknown_ids:
        return reply(counts)
    warning = f"{field}: the run does not know {preview(unknown_ids)}. A later run may."
    return reply({**counts, "warnings": [warning]})
