import pytest


@pytest.fixture
def url(request, tmp_path):
    """An empty database: SQLite, unless the test is marked `on_each_database`."""
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/shop.db"
