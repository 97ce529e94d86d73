"""`serve`: a run behind FastAPI and uvicorn, which come with the extra `serve`."""
