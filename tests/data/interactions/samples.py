"""The same 48 interactions, to be written in many forms."""

from pathlib import Path

ROWS = [
    (str(user), str(101 + (2 * user + n) % 15), "4", str(1_700_000_000 + 10 * (6 * user - n)))
    for user in range(1, 9)
    for n in range(6)
]


HEADER = "user_id:token\titem_id:token\trating:float\ttimestamp:float"


PAIRS = {row[:2] for row in ROWS}


def as_text(rows=ROWS, separator="\t", header=HEADER):
    lines = [header.replace("\t", separator)] if header else []
    return "\n".join([*lines, *(separator.join(row) for row in rows)]) + "\n"


def write_file(name, content):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
