"""Copies of a session's files, kept inside its sandbox so that they count toward its limits.

Files are restored in place where they still exist, so that open descriptors stay good.
"""

from __future__ import annotations

import os
import time
from stat import (
    S_IFMT,
    S_IMODE,
    S_IRUSR,
    S_IRWXU,
    S_ISDIR,
    S_ISFIFO,
    S_ISGID,
    S_ISLNK,
    S_ISREG,
    S_ISUID,
    S_IWUSR,
)

import _fumehood

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    # What stood at each path, parents first: its status, and its copy's path or its link's target.
    Snapshot = dict[bytes, tuple[os.stat_result, bytes]]

ENTRIES_MAX = 100_000
BLOCK = 1 << 18
# A file this fresh could change again without a new timestamp.
CLOCK_TICK_NS = 20_000_000
EFBIG = 27
ENOSPC = 28


def change_mode(path: bytes, mode: int) -> None:
    """Gives up the setuid and setgid bits where the sandbox refuses them."""
    try:
        os.chmod(path, mode)
    except PermissionError:
        os.chmod(path, mode & ~(S_ISUID | S_ISGID))
        if mode & S_ISGID and os.path.isdir(path):
            change_mode_in_sight(path, mode & ~S_ISUID)


def change_mode_in_sight(path: bytes, mode: int) -> None:
    """Only the broker sets a folder's setgid bit, and it can't read a supervisor's calls."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.closerange(0, os.sysconf("SC_OPEN_MAX"))
        _fumehood.become_ordinary()
        os.chmod(path, mode)
    finally:
        os._exit(0)


def remove_quietly(path: bytes) -> None:
    try:
        os.unlink(path)
    except OSError:
        return


def walk(root: bytes, mounts: bool) -> Iterator[tuple[bytes, os.stat_result]]:
    """Parents first. Folders are left open to their owner.

    With `mounts`, whatever is on another device is a grant, and the host's. Without, it may be a
    file of our own on overlayfs.
    """
    pending = [(root, os.lstat(root))]
    device = pending[0][1].st_dev
    while pending:
        path, status = pending.pop()
        yield path, status
        if not S_ISDIR(status.st_mode):
            continue
        if status.st_mode & S_IRWXU != S_IRWXU:
            change_mode(path, S_IMODE(status.st_mode) | S_IRWXU)
        for name in os.listdir(path):
            try:
                inner = os.lstat(path + b"/" + name)
            except FileNotFoundError:  # a background process is at work
                continue
            if inner.st_dev == device or not (mounts or S_ISDIR(inner.st_mode)):
                pending.append((path + b"/" + name, inner))


def open_as_owner(path: bytes, flags: int) -> int:
    flags |= os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        return os.open(path, flags, 0o600)
    except PermissionError:
        mode = S_IMODE(os.lstat(path).st_mode)
        change_mode(path, mode | S_IRUSR | S_IWUSR)
        try:
            return os.open(path, flags)
        finally:
            change_mode(path, mode)


def copy_contents(source: bytes, target: bytes) -> None:
    """Writes only the blocks that differ."""
    with open(open_as_owner(source, os.O_RDONLY), "rb", 0) as reader:
        with open(open_as_owner(target, os.O_RDWR | os.O_CREAT), "r+b", 0) as writer:
            at, size = 0, os.fstat(reader.fileno()).st_size
            if os.fstat(writer.fileno()).st_size > size:
                writer.truncate(size)
            while at < size and (block := os.pread(reader.fileno(), BLOCK, at)):
                same = os.pread(writer.fileno(), len(block), at) == block
                at += len(block) if same else os.pwrite(writer.fileno(), block, at)


def identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def restore_attributes(path: bytes, status: os.stat_result) -> None:
    now = os.lstat(path)
    if now.st_mode != status.st_mode:
        change_mode(path, S_IMODE(status.st_mode))
    if now.st_mtime_ns != status.st_mtime_ns:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def is_same_file(path: bytes, now: os.stat_result, then: os.stat_result, target: bytes) -> bool:
    if S_IFMT(now.st_mode) != S_IFMT(then.st_mode):
        return False
    if S_ISLNK(now.st_mode):
        return os.readlink(path) == target
    return not S_ISREG(now.st_mode) or now.st_ino == then.st_ino


def make_again(path: bytes, status: os.stat_result, target: bytes) -> None:
    """Anything but a regular file. A socket is nothing without its process, and stays gone."""
    if S_ISDIR(status.st_mode):
        os.mkdir(path, S_IRWXU)
    elif S_ISLNK(status.st_mode):
        os.symlink(target, path)
    elif S_ISFIFO(status.st_mode):
        os.mkfifo(path)


class Store:
    def __init__(self, folder: bytes, roots: list[bytes], room: int, mounts: bool) -> None:
        self.mounts = mounts
        self.room = room
        self.folder = folder
        self.roots = roots
        self.snapshots: dict[bytes, Snapshot] = {}
        # Snapshots share the copy of a file that has not changed.
        self.reusable: dict[tuple[int, ...], bytes] = {}
        self.copies: set[bytes] = set()
        self.serial = 0

    def copy_of(self, path: bytes, status: os.stat_result, writing: set[int]) -> bytes:
        """A file that is open for writing may be mapped, and then its timestamps say nothing."""
        if status.st_ino not in writing and identity(status) in self.reusable:
            return self.reusable[identity(status)]
        settled = time.time_ns() - status.st_ctime_ns > CLOCK_TICK_NS
        self.serial += 1
        copy = b"%s/copy-%d" % (self.folder, self.serial)
        self.copies.add(copy)
        copy_contents(path, copy)
        if settled and status.st_ino not in writing:
            self.reusable[identity(status)] = copy
        return copy

    def save(self, mark: bytes, writing: set[int]) -> None:
        """Replaces any snapshot of that name."""
        os.makedirs(self.folder, exist_ok=True)
        self.snapshots.pop(mark, None)
        found: dict[bytes, os.stat_result] = {}
        try:
            for root in self.roots:
                for path, status in walk(root, self.mounts):
                    found[path] = status
                    if len(found) > ENTRIES_MAX:
                        raise OSError(EFBIG, f"there are more than {ENTRIES_MAX} files")
            self.sweep({self.reusable.get(identity(status), b"") for status in found.values()})
            self.check_room(list(found.values()), writing)
            self.snapshots[mark] = {
                path: (status, self.contents_of(path, status, writing))
                for path, status in found.items()
            }
        finally:
            self.sweep(set())
            for path, status in reversed(found.items()):
                if S_ISDIR(status.st_mode) and status.st_mode & S_IRWXU != S_IRWXU:
                    change_mode(path, S_IMODE(status.st_mode))

    def check_room(self, found: list[os.stat_result], writing: set[int]) -> None:
        """Where a watchdog holds the disk limit, to go past it would end the session."""
        files = [status for status in found if S_ISREG(status.st_mode)]
        new = [s for s in files if s.st_ino in writing or identity(s) not in self.reusable]
        held = [*files, *map(os.lstat, filter(os.path.exists, self.copies))]
        if sum(s.st_blocks * 512 for s in held) + sum(s.st_size for s in new) > self.room:
            raise OSError(ENOSPC, os.strerror(ENOSPC))

    def contents_of(self, path: bytes, status: os.stat_result, writing: set[int]) -> bytes:
        if S_ISREG(status.st_mode):
            return self.copy_of(path, status, writing)
        return os.readlink(path) if S_ISLNK(status.st_mode) else b""

    def drop(self, mark: bytes) -> None:
        self.snapshots.pop(mark, None)
        self.sweep(set())

    def sweep(self, wanted: set[bytes]) -> None:
        """Removes the copies that no snapshot needs."""
        for snapshot in self.snapshots.values():
            wanted.update(copy for _, copy in snapshot.values())
        for copy in self.copies - wanted:
            remove_quietly(copy)
        self.copies &= wanted
        self.reusable = {key: copy for key, copy in self.reusable.items() if copy in wanted}

    def remove_newcomers(self, snapshot: Snapshot) -> set[bytes]:
        """Returns the paths that are left. It comes first, to make room on a full disk."""
        left = set()
        for root in self.roots:
            for path, now in reversed(list(walk(root, self.mounts))):
                if path in snapshot and is_same_file(path, now, *snapshot[path]):
                    left.add(path)
                    if S_ISREG(now.st_mode) and now.st_size > snapshot[path][0].st_size:
                        copy_contents(snapshot[path][1], path)
                elif S_ISDIR(now.st_mode):
                    os.rmdir(path)
                else:
                    os.unlink(path)
        return left

    def restore(self, mark: bytes) -> list[tuple[int, bytes]]:
        """Returns the old inode number and the path of each file that had to be made anew."""
        snapshot = self.snapshots[mark]
        if not all(os.path.exists(copy) for _, copy in snapshot.values() if copy in self.copies):
            raise OSError(2, "the session's code has removed the saved copies")
        left = self.remove_newcomers(snapshot)
        places = {snapshot[path][0].st_ino: path for path in left}
        moved = []
        for path, (status, contents) in snapshot.items():
            if S_ISREG(status.st_mode) and path not in left:
                if status.st_ino in places:
                    os.link(places[status.st_ino], path)
                else:
                    places[status.st_ino] = path
                    moved.append((status.st_ino, path))
            if S_ISREG(status.st_mode):
                copy_contents(contents, path)
            elif path not in left:
                make_again(path, status, contents)
        for path, (status, _) in reversed(snapshot.items()):
            if os.path.lexists(path):
                restore_attributes(path, status)
        return moved
