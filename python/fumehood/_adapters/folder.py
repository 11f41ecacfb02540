"""A host folder that sandboxed code can change, or name files in.

No link is followed: each part of a path is opened from the descriptor of the one before. Windows
has no such calls, but no run can reach its folders either, so there a check beforehand is enough.
"""

from __future__ import annotations

import os
import shutil
import stat
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._options import StrPath

FILE_MAX = 100 * 1024 * 1024
DRAFT_PREFIX = ".fumehood-draft-"  # as the engine's, which no result lists

_HAS_DIR_FD = os.open in os.supports_dir_fd
_SAFELY = sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_TO_PASS = getattr(os, "O_PATH", os.O_RDONLY) | getattr(os, "O_DIRECTORY", 0) | _SAFELY

Stamp = tuple[int, int]


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns


def _parts(name: str) -> list[str]:
    parts = name.split("/")
    # Windows would read more into a name: other separators, drives, streams and short names.
    odd = "\0" if os.name == "posix" else "\0\\:~"
    if {"", ".", ".."} & set(parts) or any(character in name for character in odd):
        raise OSError(f"{name!r} is not a plain path inside the work directory")
    return parts


def folded(name: str) -> list[str]:
    """Its parts, as a file system that ignores case, and final dots or spaces, compares them."""
    return [part.lower().rstrip(". ") for part in _parts(name)]


def refuse_git(name: str) -> None:
    """Git runs what its folder holds."""
    if ".git" in folded(name):
        raise OSError(f"{name!r} belongs to git")


class Folder:
    """Names are relative, with forward slashes. Its methods raise OSError."""

    def __init__(self, path: StrPath) -> None:
        os.makedirs(path, exist_ok=True)
        self.path = Path(os.path.realpath(path))

    @contextmanager
    def _entry(self, name: str, *, create: bool = False) -> Iterator[tuple[int | None, str]]:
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

    def is_direct(self, name: str) -> bool:
        """Whether no part of it is a link just now."""
        return Path(os.path.realpath(self.path / name)) == self.path / name

    def read(self, name: str) -> bytes:
        with self._entry(name) as (folder, last):
            fd = os.open(last, os.O_RDONLY | _SAFELY, dir_fd=folder)
        try:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode):
                raise OSError(f"{name!r} is not a regular file")
            if status.st_size > FILE_MAX:
                raise OSError(f"it is larger than {FILE_MAX >> 20} MiB")
            with open(fd, "rb", closefd=False) as file:
                return file.read(status.st_size)
        finally:
            os.close(fd)

    def write(self, name: str, content: bytes) -> Stamp:
        """Replaces what is there by renaming, so that nothing is ever written through it."""
        refuse_git(name)
        with self._entry(name, create=True) as (folder, last):
            draft = os.path.join(os.path.dirname(last), DRAFT_PREFIX + os.urandom(8).hex())
            fd = os.open(
                draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _SAFELY, 0o666, dir_fd=folder
            )
            try:
                with open(fd, "wb") as file:
                    _keep_mode(fd, folder, last)
                    file.write(content)
                os.replace(draft, last, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                os.unlink(draft, dir_fd=folder)
                raise
            return _stamp(os.stat(last, dir_fd=folder, follow_symlinks=False))

    def discard(self, name: str) -> None:
        with suppress(OSError), self._entry(name) as (folder, last):
            os.unlink(last, dir_fd=folder)

    def remove_unchanged(self, name: str, stamp: Stamp | None) -> None:
        """Removes an empty folder, or a regular file that still has this stamp."""
        refuse_git(name)
        with self._entry(name) as (folder, last):
            status = os.stat(last, dir_fd=folder, follow_symlinks=False)
            if stat.S_ISDIR(status.st_mode):
                os.rmdir(last, dir_fd=folder)
            elif stat.S_ISREG(status.st_mode) and _stamp(status) == stamp:
                os.unlink(last, dir_fd=folder)

    def scan(self, skip: Callable[[str, set[str]], bool]) -> dict[str, Stamp]:
        """Every regular file, but for folders that `skip` picks by their name and contents."""
        found, pending = {}, [""]
        while pending:
            prefix = pending.pop()
            entries = self._list(prefix)
            if prefix and skip(prefix.split("/")[-2], set(entries)):
                continue
            for name, status in entries.items():
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{prefix}{name}/")
                elif stat.S_ISREG(status.st_mode):
                    found[prefix + name] = _stamp(status)
        return found

    def _list(self, prefix: str) -> dict[str, os.stat_result]:
        with suppress(OSError), self._entry(prefix + "any") as (folder, last):
            if folder is None:
                return _entries(os.path.dirname(last))
            fd = os.open(".", os.O_RDONLY, dir_fd=folder)
            try:
                return _entries(fd)
            finally:
                os.close(fd)
        return {}


def _entries(folder: int | str) -> dict[str, os.stat_result]:
    with os.scandir(folder) as entries:
        return {entry.name: entry.stat(follow_symlinks=False) for entry in entries}


def _keep_mode(fd: int, folder: int | None, name: str) -> None:
    with suppress(FileNotFoundError):
        old = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
        if folder is not None and stat.S_ISREG(old):
            os.fchmod(fd, old & 0o777)


class TemporaryFolder(Folder):
    """Removed by `remove`, or when it is dropped. Not a TemporaryDirectory: before Python 3.11.8,
    its clean-up changes the mode of whatever a link inside it points at."""

    def __init__(self) -> None:
        super().__init__(tempfile.mkdtemp(prefix="fumehood-work-"))
        self.remove = weakref.finalize(self, _remove_tree, self.path, os.getpid())


def _remove_tree(path: Path, owner_pid: int) -> None:
    if os.getpid() != owner_pid:
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        # The code locked a folder, or nested them very deep. These two cope, and follow no link.
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            with suppress(OSError):
                subprocess.run([*command, path], stderr=subprocess.DEVNULL, check=False)
