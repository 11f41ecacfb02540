"""File names in JSON. One that is not UTF-8, or starts with a quote, is quoted as git does it."""

from __future__ import annotations

import os


def unquote(name: str) -> str:
    """As `os.listdir` would give it."""
    if not name.startswith('"'):
        return os.fsdecode(name.encode())
    return os.fsdecode(name[1:-1].encode().decode("unicode_escape").encode("latin-1"))


def quote(name: str) -> str:
    raw = os.fsencode(name)
    return (
        '"'
        + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in raw)
        + '"'
    )
