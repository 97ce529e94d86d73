"""`serve`: a run behind FastAPI and uvicorn, which come with the extra `serve`.

A request passes `connections` (time-outs), `metrics`, `middleware` and `origins` (who may ask, and
how much), and `app` (routes). `answering` then makes lists from its `bodies`, or `writing` stores
its `live_bodies`, both through `store_client`. `replies` turns the answer into JSON.

In the background, `reloading` keeps the served run current, and `follower` keeps up with the store.
`workers` shares the run among processes.
"""
