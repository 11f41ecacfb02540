"""Marks for an interpreter that has no native module. Its forks are plain ones, without threads."""

from __future__ import annotations

import _signal
import os
import select
import sys
from stat import S_ISREG, S_ISSOCK

import portable
from channel import first, pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from link import Link

# The flags of an open file that opening it again must repeat.
KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND
FDS_MAX = 65536
# These keep pools of native threads, which they do not start again after a fork.
THREADED_PACKAGES = ("polars", "duckdb", "jax", "tensorflow")


def has_openmp_threads() -> bool:
    try:
        with open("/proc/self/maps", "rb") as maps:
            return len(os.listdir("/proc/self/task")) > 1 and b"libgomp" in maps.read()
    except OSError:
        return False


def has_threads() -> bool:
    if len(sys._current_frames()) > 1 or any(name in sys.modules for name in THREADED_PACKAGES):
        return True
    return has_openmp_threads()


def open_descriptors() -> list[int]:
    try:
        return list(map(int, os.listdir("/proc/self/fd")))
    except OSError:
        fds = range(min(os.sysconf("SC_OPEN_MAX"), FDS_MAX))
        watch = select.poll()
        for fd in fds:
            watch.register(fd, 0)
        return list(set(fds) - {fd for fd, events in watch.poll(0) if events & select.POLLNVAL})


def random_state() -> Any:
    """`random` reseeds itself in a fork, and a checkpoint must go on with the same numbers."""
    generator = getattr(sys.modules.get("random"), "_inst", None)
    return generator and (generator, generator.getstate())


class Pause:
    """Made in the fork, before the interpreter that it came from moves on."""

    def __init__(self, random: Any, own_fds: set[int]) -> None:
        import fcntl

        self.random = random
        self.mask = _signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals())
        self.files: list[tuple[int, int, int, int]] = []
        self.has_sockets = self.has_unnamed_files = False
        for fd in set(open_descriptors()) - own_fds:
            try:
                status = os.fstat(fd)
                self.has_sockets |= S_ISSOCK(status.st_mode)
                if S_ISREG(status.st_mode):
                    flags = fcntl.fcntl(fd, fcntl.F_GETFL) & KEPT_FLAGS
                    self.files.append((fd, status.st_ino, flags, os.lseek(fd, 0, os.SEEK_CUR)))
                    self.has_unnamed_files |= not status.st_nlink and flags != os.O_RDONLY
            except OSError:
                continue
        try:
            self.folder = os.getcwdb()
        except OSError:
            self.folder = b"."

    def facts(self) -> list[tuple[bytes, bytes]]:
        pairs = [(b"writing", b"%d" % inode) for _, inode, flags, _ in self.files if flags]
        pairs.append((b"sockets", b"%d" % self.has_sockets))
        return [*pairs, (b"unnamed_files", b"%d" % self.has_unnamed_files)]

    def resume(self, moved: list[bytes]) -> None:
        """Forks share their offsets, and a file that was deleted has been made anew."""
        paths = {int(inode): path for inode, _, path in (entry.partition(b":") for entry in moved)}
        for fd, inode, flags, offset in self.files:
            try:
                if inode in paths:
                    fresh = os.open(paths[inode], flags)
                    os.dup2(fresh, fd, os.get_inheritable(fd))
                    os.close(fresh)
                os.lseek(fd, offset, os.SEEK_SET)
            except OSError:
                continue
        if os.path.isdir(self.folder):
            os.chdir(self.folder)
        if self.random:
            self.random[0].setstate(self.random[1])
        _signal.pthread_sigmask(_signal.SIG_SETMASK, self.mask)


def fork(link: Link) -> bool:
    """True in the fork, whose link is the one that came with the request."""
    fd = link.fds.pop(0) if link.fds else -1
    in_fork = fd >= 0 and portable.fork_orphan()
    if in_fork:
        os.dup2(fd, link.fd)
        link.renew()
        os.setpgid(0, 0)
    if fd >= 0:
        os.close(fd)
    return in_fork


def fork_mark(link: Link, own_fds: set[int]) -> bytes | None:
    """As the native module's."""
    if has_threads():
        link.refuse("threads are running, and this interpreter can't bring them back")
        return None
    random = random_state()
    if not fork(link):
        return None
    pause = Pause(random, {0, link.fd, *own_fds})
    link.tell(b"paused", [(b"pid", b"%d" % os.getpid()), *pause.facts()])
    while True:
        request = link.receive()
        if first(request, b"") == b"resume" or fork(link):
            break
    pause.resume(request.get(b"moved", []))
    return pack(b"resume")[4:]
