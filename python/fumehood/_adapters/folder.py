"""A work directory on the host, which sandboxed code can change, or name files in."""

from __future__ import annotations

import os
import shutil
import stat
import subprocess
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .._host_folder import SAFELY, HostFolder, folded, whole_file

FILE_MAX = 100 * 1024 * 1024

Stamp = tuple[int, int]


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns


def refuse_git(name: str) -> None:
    """Git runs what its folder holds."""
    if ".git" in folded(name):
        raise OSError(f"{name!r} belongs to git")


class Folder(HostFolder):
    def read(self, name: str) -> bytes:
        with self.entry(name) as (folder, last):
            fd = os.open(last, os.O_RDONLY | SAFELY, dir_fd=folder)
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
        refuse_git(name)
        with self.entry(name, create=True) as (folder, last):
            with whole_file(folder, last) as file:
                _keep_mode(file.fileno(), folder, last)
                file.write(content)
            return _stamp(os.stat(last, dir_fd=folder, follow_symlinks=False))

    def discard(self, name: str) -> None:
        with suppress(OSError), self.entry(name) as (folder, last):
            os.unlink(last, dir_fd=folder)

    def remove_unchanged(self, name: str, stamp: Stamp | None) -> None:
        """Removes an empty folder, or a regular file that still has this stamp."""
        refuse_git(name)
        with self.entry(name) as (folder, last):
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
        with suppress(OSError), self.listing(prefix) as (_, entries):
            return {entry.name: entry.stat(follow_symlinks=False) for entry in entries}
        return {}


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
