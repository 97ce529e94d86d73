"""The server under clients that stall, trickle or arrive all at once, and while it shuts down."""

import asyncio
import errno
import json
import logging
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress

from recbole_siurec.server import answering, connections
from recbole_siurec.server.log_filter import quieten_log
from recbole_siurec.server.middleware import ShutdownMiddleware
from recbole_siurec.server.replies import reply_with_lists
from tests.server.servers import serve_in_thread, wait_until

HEADERS = b"POST /recommend HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
NEVER = 10**6  # checks


def is_answered(client):
    return client.recv(100).startswith(b"HTTP/1.1 200")


def test_clients_that_stall_trickle_or_never_read_are_cut_off(thread_server):
    body = json.dumps({"users": [f"{n:0900}" for n in range(200)], "top": 100}).encode()
    beginnings = [
        b"",
        b"GET /hea",
        HEADERS % 50 + b'{"us',
        HEADERS % len(body) + body,  # its long answer is never read
        HEADERS % 100_000,  # its body trickles in
    ]
    with ExitStack() as stack:
        for beginning in beginnings:
            client = stack.enter_context(thread_server.connect())
            client.sendall(beginning)

        def trickle_and_see_all_closed():
            with suppress(OSError):
                client.send(b" ")
            return not thread_server.connections

        wait_until(trickle_and_see_all_closed)
    assert thread_server.ask("/health")[0] == 200


def test_a_steady_upload_and_a_slow_answer_outlast_the_time_out(thread_server, monkeypatch):
    def reply_after_upload(*arguments):
        upload_done.wait(30)
        return reply_with_lists(*arguments)

    upload_done = threading.Event()
    monkeypatch.setattr(answering, "reply_with_lists", reply_after_upload)
    costly_body = b'{"users": ["u1", "u2"]}'  # so a thread waits, and not the event loop
    chunks = [b'{"users": "u1"', *[b" " * 30_000] * 30, b"}"]
    with thread_server.connect() as waiting, thread_server.connect() as uploading:
        waiting.sendall(HEADERS % len(costly_body) + costly_body)
        uploading.sendall(HEADERS % sum(map(len, chunks)))
        for chunk in chunks:  # 0.8 s in all, against a time-out of 0.5 s
            uploading.sendall(chunk)
            time.sleep(0.025)
        upload_done.set()
        assert is_answered(waiting)
        assert is_answered(uploading)


def test_near_the_limit_of_descriptors_idle_clients_go_sooner(thread_server, monkeypatch):
    monkeypatch.setattr(connections, "_TIMEOUT_CHECKS", NEVER)
    with thread_server.connect(), thread_server.connect():
        monkeypatch.setattr(connections, "_max_connections", lambda: 1)
        wait_until(lambda: len(thread_server.connections) <= 1)


def test_shutdown_finishes_a_request_and_does_not_wait_for_a_stalled_one(reloader, monkeypatch):
    monkeypatch.setattr(connections, "_TIMEOUT_CHECKS", NEVER)
    monkeypatch.setattr(connections, "_TIMEOUT_CHECKS_AT_SHUTDOWN", 20)
    with serve_in_thread(reloader) as server, server.connect() as stalled, server.connect() as late:
        server.uvicorn.config.timeout_graceful_shutdown = None
        for client in (stalled, late):
            client.sendall(HEADERS % 15 + b'{"users"')
        wait_until(lambda: len(server.uvicorn.server_state.tasks) == 2)
        server.uvicorn.should_exit = True
        wait_until(lambda: not server.uvicorn.servers[0].is_serving())
        late.sendall(b': "u1"}')
        assert is_answered(late)
        server.thread.join(30)
        assert not server.thread.is_alive()


def test_a_request_that_shutdown_cancels_gets_status_503():
    async def cancelled_route(scope, receive, send):
        raise asyncio.CancelledError

    async def send(message):
        messages.append(message)

    messages = []
    asyncio.run(ShutdownMiddleware(cancelled_route)({"type": "http"}, None, send))
    assert messages[0]["status"] == 503


def test_a_lack_of_descriptors_is_one_line_in_the_log(caplog):
    async def fail_to_accept():
        quieten_log()
        context = {"message": "accept", "exception": OSError(errno.EMFILE, "Too many open files")}
        for _ in range(100):
            asyncio.get_running_loop().call_exception_handler(context)

    with caplog.at_level(logging.WARNING):
        asyncio.run(fail_to_accept())
    (record,) = caplog.records
    assert "descriptors" in record.message
    assert record.exc_info is None


def test_a_burst_of_connections_waits_in_the_queue():
    async def connect_without_accepting():
        connections.accept_few_at_once()
        loop = asyncio.get_running_loop()
        server = await loop.create_server(asyncio.Protocol, "127.0.0.1", 0, backlog=100)
        address = server.sockets[0].getsockname()
        with closing(server), ExitStack() as stack:
            for _ in range(60):  # one that found the queue full would time out
                stack.enter_context(socket.create_connection(address, timeout=5))

    asyncio.run(connect_without_accepting())
