"""A host folder that sandboxed code can change, or name files in.

No link is followed: each part of a path is opened from the descriptor of the one before. Windows
has no such calls, but no run can reach its folders either, so there a check beforehand is enough.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ._options import StrPath

DRAFT_PREFIX = ".fumehood-draft-"  # as the engine's, which no result lists

_HAS_DIR_FD = os.open in os.supports_dir_fd
SAFELY = sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_TO_PASS = getattr(os, "O_PATH", os.O_RDONLY) | getattr(os, "O_DIRECTORY", 0) | SAFELY


def _parts(name: str) -> list[str]:
    parts = name.split("/")
    # Windows would read more into a name: other separators, drives, streams and short names.
    odd = "\0" if os.name == "posix" else "\0\\:~"
    if {"", ".", ".."} & set(parts) or any(character in name for character in odd):
        raise OSError(f"{name!r} is not a plain path inside the folder")
    return parts


def fold(part: str) -> str:
    """As a file system that ignores case, and final dots or spaces, compares it."""
    return part.lower().rstrip(". ")


def folded(name: str) -> list[str]:
    return [fold(part) for part in _parts(name)]


class HostFolder:
    """Names are relative, with forward slashes. Its methods raise OSError."""

    def __init__(self, path: StrPath) -> None:
        os.makedirs(path, exist_ok=True)
        self.path = Path(os.path.realpath(path))

    @contextmanager
    def entry(self, name: str, *, create: bool = False) -> Iterator[tuple[int | None, str]]:
        """The descriptor of the folder that holds `name`, and the name within it."""
        *above, last = _parts(name)
        if not _HAS_DIR_FD:
            target = self.path.joinpath(*above, last)
            if not self.is_direct(name):
                raise OSError(f"{target} passes through a link")
            if create:
                target.parent.mkdir(parents=True, exist_ok=True)
            yield None, str(target)
            return
        # From the root, since the folder itself may lie in one that a run can change.
        fd = os.open("/", _TO_PASS)
        try:
            for depth, part in enumerate([*self.path.parts[1:], *above], 1):
                if create and depth >= len(self.path.parts):
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=fd)
                fd, previous = os.open(part, _TO_PASS, dir_fd=fd), fd
                os.close(previous)
            yield fd, last
        finally:
            os.close(fd)

    @contextmanager
    def listing(self, prefix: str) -> Iterator[tuple[int | None, Iterator[os.DirEntry[str]]]]:
        """A folder's descriptor and entries, whose `path` is relative to that. `prefix` is empty,
        or ends in a slash."""
        with self.entry(prefix + "any") as (folder, last), ExitStack() as stack:
            where: int | str = os.path.dirname(last)
            if folder is not None:
                where = os.open(".", os.O_RDONLY, dir_fd=folder)
                stack.callback(os.close, where)
            yield folder, stack.enter_context(os.scandir(where))

    def is_direct(self, name: str) -> bool:
        """Whether no part of it is a link just now."""
        return Path(os.path.realpath(self.path / name)) == self.path / name


@contextmanager
def _draft(folder: int | None, name: str) -> Iterator[str]:
    """A name beside `name`, which takes its place if all goes well."""
    draft = os.path.join(os.path.dirname(name), DRAFT_PREFIX + os.urandom(8).hex())
    try:
        yield draft
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=folder)
        raise


@contextmanager
def whole_file(folder: int | None, name: str, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Replaces what is there by renaming, so that nothing is ever written through it."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | SAFELY
    with (
        _draft(folder, name) as draft,
        open(os.open(draft, flags, mode, dir_fd=folder), "wb") as file,
    ):
        yield file


def make_link(folder: int | None, name: str, target: str) -> None:
    with _draft(folder, name) as draft:
        os.symlink(target, draft, dir_fd=folder)
