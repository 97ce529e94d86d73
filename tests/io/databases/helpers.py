import pandas as pd
import pytest
import sqlalchemy

from recbole_siurec.io.databases.engines import create_engine_for

on_each_database = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)


def execute(url, *statements):
    """Run statements as they are written and commit them. Gives the rows of the last."""
    with create_engine_for(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        for statement in statements:
            result = connection.exec_driver_sql(
                statement, execution_options={"no_parameters": True}
            )
        return list(map(tuple, result)) if result.returns_rows else None


def store(url, **frames: pd.DataFrame):
    """Make a table of each frame."""
    with create_engine_for(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        for name, frame in frames.items():
            frame.to_sql(name, connection, index=False, if_exists="replace")
