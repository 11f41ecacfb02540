"""Imports of ours in a session, whatever its steps have done to the module path."""

from __future__ import annotations

import sys

# The module path before the session's folders were added.
folders: list[str] = []


class OwnPath:
    def __enter__(self) -> None:
        self.theirs = getattr(sys, "path", [])
        sys.path = folders.copy()

    def __exit__(self, *_: object) -> None:
        sys.path = self.theirs


def notice_new_modules() -> None:
    """Files may have come within one tick of the clock."""
    for finder in list(sys.path_importer_cache.values()):
        if type(finder).__name__ == "FileFinder":
            finder.invalidate_caches()  # type: ignore[union-attr]


def holds(path: str) -> bool:
    """Is this file part of Python, or of an installed package?"""
    installed = "/site-packages/" in path or "/dist-packages/" in path
    return installed or path.startswith(("<frozen ", f"{sys.base_prefix}/lib/python"))
