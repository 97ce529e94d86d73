"""Tell a database's URL from a path, and show it without its password."""

import re
from pathlib import PurePosixPath
from typing import TypeGuard

HIDDEN = "***"
_FILE_SCHEMES = "file|ftp|gs|hdfs|https?|s3"
# A misspelt URL must count as one too, or it would be shown whole, as a file that is missing.
_DATABASE_URL = re.compile(
    rf"\s*(?!(?:{_FILE_SCHEMES}):)(?:jdbc:)?[a-z][\w+]+:(?://|/?[^:/\\]*:.*@)", re.IGNORECASE
)
# The value runs to the next `&key=`, since a password may hold a raw `&`.
_PASSWORD_PARAMETER = re.compile(
    r"(?P<before>[?&;]\w*(?:password|passwd|pwd|secret|token|key|odbc_connect)=)"
    r"(?P<password>.*?)(?=&\w+=|\Z)",
    re.IGNORECASE | re.DOTALL,
)
# It runs to the last `@`. Without one the host was left out, and it stands where a port would.
_PASSWORD_AFTER_USER = re.compile(
    r"(?P<before>\A\s*(?:jdbc:)?[\w+]+:/{0,2}+[^:/\[]*:)"
    r"(?P<password>.*(?=@)|(?!\d*(?:[/?]|\Z))[^/]*)",
    re.DOTALL,
)
# A word that may be a URL, without the punctuation after it. `Path` makes one slash of two.
_URL_IN_TEXT = re.compile(r"""(?<![\w+])[\w+]{2,40}:/\S*[^\s.,:;'")]""")
# As in libpq's and ODBC's own notations, which a query may hold too.
_PASSWORD_KEYWORD = re.compile(r"(?i)(?<![?&\w])(password|pwd) ?= ?('[^']*'|[^\s';]+)")


def is_database_url(value: object) -> TypeGuard[str]:
    """Return whether a value is text that names a database, such as `sqlite:///shop.db`."""
    return isinstance(value, str) and _DATABASE_URL.match(value) is not None


def hide_password(url: str) -> str:
    """Return a URL with `***` for each password, also if the URL is malformed."""
    for pattern in (_PASSWORD_PARAMETER, _PASSWORD_AFTER_USER):
        url = pattern.sub(rf"\g<before>{HIDDEN}", url)
    return url


def find_passwords(url: str) -> list[str]:
    """Return the passwords that `hide_password` hides, as the URL spells them."""
    passwords = []
    for pattern in (_PASSWORD_PARAMETER, _PASSWORD_AFTER_USER):
        passwords += [match["password"] for match in pattern.finditer(url)]
        url = pattern.sub(rf"\g<before>{HIDDEN}", url)
    return [password for password in passwords if password]


def hide_passwords_in(text: str) -> str:
    """Return a message or a query with the password of each database in it hidden."""

    def hide(match: re.Match[str]) -> str:
        url = match[0]
        return hide_password(url) if is_database_url(re.sub(":/+", "://", url, count=1)) else url

    return _PASSWORD_KEYWORD.sub(rf"\1={HIDDEN}", _URL_IN_TEXT.sub(hide, text))


def hide_passwords_in_argument(argument: str) -> str:
    """Return a value, or `--flag=VALUE`, with its passwords hidden. A URL may hold spaces here."""
    flag = argument[: argument.find("=") + 1] if argument.startswith("-") else ""
    value = argument.removeprefix(flag)
    return flag + (hide_password(value) if is_database_url(value) else hide_passwords_in(value))


def database_name(url: str) -> str:
    """Return the name of a URL's database, or of its SQLite file, fit to be in a folder's name."""
    location = hide_password(url).partition("?")[0].rpartition("@")[2]
    name = PurePosixPath(location.split("://")[-1].partition("/")[2]).stem
    return re.sub(r"[^\w.-]+", "_", name) or "database"
