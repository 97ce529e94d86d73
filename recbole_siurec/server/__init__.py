"""`serve`: a run behind FastAPI and uvicorn, which come with the extra `serve`.

A request passes `connections` (time-outs), `middleware` (token and size), `app` (routes), `bodies`
(types and limits) and `replies` (JSON). `reloading` keeps the served run current, and `workers`
shares it among processes.
"""
