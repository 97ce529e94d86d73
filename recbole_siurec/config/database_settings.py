"""The settings that say which table or query of a database is read."""

from pydantic import Field

from recbole_siurec.config.fields import Section

# For each argument that may be a database's URL, the key of its table and the key of its query.
TABLE_KEYS = {
    "events": ("table", "query"),
    "catalog": ("catalog_table", "catalog_query"),
    "user_table": ("user_table_name", "user_table_query"),
    "history": ("history_table", "history_query"),
    "session": ("session_table", "session_query"),
    "attributes": ("attributes_table", "attributes_query"),
}
ALL_TABLE_KEYS = {key for keys in TABLE_KEYS.values() for key in keys}


class DatabaseSettings(Section):
    """What is read from the arguments that are URLs of databases."""

    table: str | None = Field(
        None,
        description="This table is read from the first database URL, as in shop.events. It may be "
        "a view. Put a name that has a dot in double quotes.",
    )
    query: str | None = Field(
        None,
        description="This SQL query is read in place of a table. It is one statement, and on "
        "PostgreSQL, SQLite, MySQL and Oracle it cannot write. The order of rows settles ties, so "
        "add ORDER BY to get the same lists each time.",
    )
    catalog_table: str | None = Field(
        None,
        description="This table is the catalogue. It is in the database of --catalog, or else in "
        "that of the events.",
    )
    catalog_query: str | None = Field(None, description="This SQL query gives the catalogue.")
    user_table_name: str | None = Field(
        None,
        description="This table is the user table. It is in the database of --user_table, or else "
        "in that of the events.",
    )
    user_table_query: str | None = Field(None, description="This SQL query gives the user table.")
