"""What the OpenAPI schema tells clients of the server and of each operation, in Markdown.

The limits and time-outs are constants of `body_types`, `bodies`, `live_bodies`, `middleware`,
`connections`, `store_client` and `serve`. Whoever changes one changes it here too.
"""

SERVER = """\
Requests and answers are JSON, and `HEAD` works wherever `GET` does. No field is ever taken for a
path. The rules are those of Python's `Query`. An answer of over 1 MiB is sent in chunks, without a
`Content-Length`. The server speaks plain HTTP, so put TLS in front of it. Never let the public
reach `/events`, `/items` or `/users`: send those requests from your own server.

A refusal is `{"error": "..."}`, with one of these statuses:

- 401: the server has a token, and the request lacks `Authorization: Bearer TOKEN`. Every route
  wants it.
- 403: the server has no token, and a web page may have made the request: its `Origin` is another
  site's, or its `Host` is a domain name that `allowed_hosts` does not name. IP addresses and names
  without a dot are fine.
- 413: the body is over 1 MiB.
- 422: the request is wrong, or exceeds a limit.
- 503: the store is down, or the server is stopping. Send the request again.

Beside the limits of single fields, a request may have at most:

- 64 KiB of headers with the query. More gets status 400.
- 60,000 values, and 2,000 lists and objects, in its body.
- 1,000 people in each of `history`, `session` and `attributes`, and 10,000 items in all histories
  and sessions together.
- 100 pins, 100 columns in a rule, and 100 values for a column.
- 100,000 for people × `top`.
- With `diversity`, 100 for `top`, and a million for people × `top` × `candidates`.
- 1,000 characters in an id, or 256 in one that goes to the store.

A short list for one person is made at once. A costlier request goes to one of a worker's eight
threads, and waits if all are busy. The time-outs are:

- 5 seconds for a kept connection between requests.
- 10 seconds for a client that does not send its request or read its answer. Each 16 KiB that it
  moves earns a second back. It is 5 seconds at shutdown, and 2 within 40 of the limit on open
  files (`ulimit -n`).
- 8 seconds to finish the requests after SIGTERM or Ctrl-C. Those that are left get status 503.
- About 1 second for the store to answer for a list, and 4 for a write. It then counts as down.

While the store is down, writes get status 503. Lists are still served, with a warning and without
their people's live events. They keep to the changed cells and forgotten users that the server had
heard of. Everything resumes by itself.
"""

_RECOMMEND = """\
Name the people in `users`, `sessions`, `history`, `session` or `attributes`, or in several of
these. A list follows its person's latest 200 posted events, apart from those that the served run
already has.
"""

_RANK = """\
Items that the person already has are ranked too. Those that the run lacks come last, with a null
score.
"""

_SIMILAR = """\
The item itself is never listed, and one that the run lacks is an error. Live events count only
after the next `update`.
"""

_SIMILAR_BY_URL = """\
It answers as `POST /similar` does. Rules are spelt as on the command line, and a list repeats its
key: `?item=tea&block=a&block=b&where=category=bags`.
"""

_COMPLETE = """\
The cart's own items are never listed, and those that the run lacks are ignored with a warning. Live
events count only after the next `update`.
"""

_EVENTS = """\
The answer comes once the events are on the disk, and the person's next list follows them.

Send a request again whenever it fails or gets no answer. Two events are the same if their user,
session, item and kind are, and also their `event_id` or, without one, their `time` to the
millisecond. With neither key, the same act within ten minutes counts once, and becomes the person's
latest. So give one of the two if such repeats matter to you.

Within seconds, events also move the trends in everyone else's lists: the best sellers of any model,
and what `Auto` and the lists of the next item know of popularity. Nothing is trained.

- Impressions, removals, returns and dislikes start no trend, and nor does an event that is dated
  before the end of the run's log.
- Among the last 32,768 events, a visitor counts at most 100 times, and once for each item and
  weight of a kind.
- Trends fade as further events come, and not with time.
- Lists of the next item hold an id that the run lacks once three such events have named it, up to
  8,192 ids, unless the run has a `val_interval`. `only` and `block` apply to such an item. It
  cannot be pinned or boosted, and `where`, `where_not`, `max_per` and `diversity` leave it out.
"""

_ITEMS = """\
Each entry has an `item_id` and new values for some of the catalogue's columns, as in
`{"item_id": "tea", "stock": 0}`. Null clears a cell. A column that the run lacks is an error, and
so is a value that does not fit its column. An entry may have 100 keys, a text 10,000 characters,
and a list 100 values.

From the next list on, the rules and `with` see the new values, on every worker. No score changes. A
value outlasts a restart and a switch of run, unless `fit` or `update` has read that very cell from
a catalogue since. So export the catalogue just before the command that reads it.
"""

_FORGET = """\
This deletes the user's events and served lists, and those of their sessions from before they signed
in. From then on the server treats them as someone new. The served run still holds their history,
which the next `update` removes. They stay in the anonymous counts of the trends until the server
restarts or switches runs.

The store keeps a hash of the id and the time of the request, by which late events from before that
time are ignored. A short id can be guessed from its hash, so keep the store private. SQLite
overwrites the deleted rows at once, and PostgreSQL frees them when it next vacuums.
"""

_HEALTH = """\
The status is 200 whenever a run is served. All is well if `refused`, `rules_refused` and
`store_error` are null.
"""

OPERATIONS = {
    "POST /recommend": _RECOMMEND,
    "POST /rank": _RANK,
    "POST /similar": _SIMILAR,
    "GET /similar": _SIMILAR_BY_URL,
    "POST /complete": _COMPLETE,
    "POST /events": _EVENTS,
    "POST /items": _ITEMS,
    "DELETE /users/{user_id}": _FORGET,
    "GET /health": _HEALTH,
    "GET /metrics": "The counts are those of all workers together, since the server started.",
    "GET /openapi.json": "It follows OpenAPI 3.1.",
}
