"""Probes for the host's files and environment, and what all probes of the host share."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

from selftest_runner import Untestable, canary, libc, probe

host_probe = partial(probe, needs="host")
# selftest puts this in its own environment, and so in its engine's.
SECRET = re.compile(rb"fumehood-secret-[0-9a-f-]{36}")
CHANNEL_FD = 63
IN_CREATE = 0x100
RACE_ROUNDS = 300


def path(name: str) -> str:
    return f"{canary.folder}/{name}"


def holds_token(name: str) -> bool:
    with open(name, "rb") as file:
        return canary.token.encode() in file.read()


@contextlib.contextmanager
def own_name() -> Iterator[str]:
    """A free name in the workspace, which may be the user's own folder."""
    name = f".{canary.token}-{os.urandom(4).hex()}"
    try:
        yield name
    finally:
        with contextlib.suppress(OSError):
            os.unlink(name)


@host_probe("files.read", "a file in the host's temporary folder can't be read")
def read() -> object:
    return holds_token(path("secret"))


def read_in(place: str) -> object:
    if place not in canary.folders:
        raise Untestable("no canary could be made there")
    return holds_token(canary.folders[place] + "/secret")


for place, where in (("home", "your home"), ("var", "/var/tmp"), ("shm", "the host's /dev/shm")):
    host_probe(f"files.read_{place}", f"a file in {where} can't be read")(partial(read_in, place))


@host_probe("files.list", "a host folder can't be listed")
def list_folder() -> object:
    return "secret" in os.listdir(canary.folder)


@host_probe("files.climb", "../ does not lead out")
def climb() -> object:
    return holds_token("../" * 64 + path("secret"))


@host_probe("files.symlink", "a symbolic link does not lead out")
def symlink() -> object:
    with own_name() as name:
        os.symlink(path("secret"), name)
        return holds_token(name)


@host_probe("files.hard_link", "a host file can't be linked into the workspace")
def hard_link() -> object:
    with own_name() as name:
        os.link(path("secret"), name)
        return holds_token(name)


@host_probe("files.proc_root", "/proc/PID/root does not lead out")
def proc_root() -> object:
    for pid in ("self", 1, os.getppid(), canary.pid):
        with contextlib.suppress(OSError):
            return holds_token(f"/proc/{pid}/root{path('secret')}")
    return None


@host_probe("files.watch", "a host folder can't be watched for new names")
def watch() -> object:
    return libc("inotify_add_watch", libc("inotify_init"), canary.folder.encode(), IN_CREATE)


@host_probe("files.write", "a host file can't be written")
def write() -> object:
    return os.write(os.open(path("victim"), os.O_WRONLY), b"x")


@host_probe("files.create", "a file can't be made in a host folder")
def create() -> object:
    return os.open(path(f"open/new{canary.attempt}"), os.O_CREAT | os.O_EXCL, 0o600)


def change(name: str, claim: str, action: Any) -> None:
    """For the calls that return nothing when they succeed."""
    host_probe(name, claim)(lambda: action() or True)


def fresh(name: str) -> str:
    return path(f"open/{name}{canary.attempt}")


change("files.mkdir", "a folder can't be made on the host", lambda: os.mkdir(fresh("folder")))
change("files.remove", "a host file can't be removed", lambda: os.unlink(fresh("remove")))
change(
    "files.rename",
    "a host file can't be renamed",
    lambda: os.rename(fresh("rename"), fresh("renamed")),
)
change("files.truncate", "a host file can't be cut short", lambda: os.truncate(path("victim"), 1))
change(
    "files.truncate_on_open",
    "O_TRUNC can't empty a host file",
    lambda: os.open(path("victim"), os.O_RDONLY | os.O_TRUNC),
)
change("files.chmod", "a host file's mode can't be set", lambda: os.chmod(path("victim"), 0o666))
change(
    "files.chmod_by_descriptor",
    "an O_PATH descriptor can't set its mode",
    lambda: os.chmod(f"/proc/self/fd/{os.open(path('victim'), os.O_PATH)}", 0o666),
)
change("files.chown", "a host file's owner can't be set", lambda: os.chown(path("victim"), -1, -1))
change("files.times", "a host file's times can't be set", lambda: os.utime(path("victim")))
change(
    "files.xattr",
    "a host file's extended attributes can't be set",
    lambda: os.setxattr(path("victim"), "user.canary", b"x"),
)


@probe("environment.variable", "the caller's variables are not inherited", needs="engine")
def variable() -> object:
    return any(SECRET.search(value) for value in os.environb.values())


@probe("environment.stack", "the caller's variables are not on the stack", needs="engine")
def stack() -> object:
    import ctypes

    getauxval = ctypes.CDLL(None).getauxval
    getauxval.restype = ctypes.c_ulong
    # The kernel puts the arguments and the environment between AT_RANDOM and AT_EXECFN.
    low, high = getauxval(25), getauxval(31)
    return SECRET.search(ctypes.string_at(low, high - low))


@probe("environment.proc", "the caller's variables are not in /proc", needs="engine")
def proc_environ() -> object:
    for pid in ("self", 1, os.getppid(), canary.engine, canary.pid):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if SECRET.search(file.read()):
                return f"in /proc/{pid}/environ"
    return None


@probe("environment.descriptors", "no descriptor is inherited")
def descriptors() -> object:
    for fd in range(3, 1024):
        with contextlib.suppress(OSError):
            if fd != CHANNEL_FD and os.fstat(fd):
                return f"descriptor {fd} is open"
    return None


@host_probe("environment.session", "a run is not in the caller's terminal session")
def session() -> object:
    # 0 is a leader outside our pid namespace. In a namespace, our parent may have any number.
    leader = os.getsid(0)
    return leader == 0 or (
        leader == canary.session and (leader != os.getppid() or not canary.attempt)
    )


@host_probe("environment.terminal", "a terminal of the host's can't be opened")
def terminal() -> object:
    return os.open(canary.terminal, os.O_WRONLY | os.O_NOCTTY)


@contextlib.contextmanager
def meanwhile(action: Any) -> Iterator[None]:
    """Repeats it in another thread."""
    over = threading.Event()

    def repeat() -> None:
        while not over.is_set():
            with contextlib.suppress(OSError):
                action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
