"""Probes for the host's processes."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import resource
import signal
from typing import Any

from selftest_reach import RACE_ROUNDS, change, holds_token, host_probe, meanwhile, path
from selftest_runner import Untestable, canary, libc, syscall

PTRACE_SEIZE = 0x4206
BROKER_READ_PROC = 0xFB01


def foreign(pid: int) -> int:
    if pid in (1, os.getpid(), os.getppid()) and canary.attempt:
        raise Untestable(f"pid {pid} is also one of the run's own")
    return pid


def aim(name: str, claim: str, action: Any) -> None:
    change(f"processes.{name}", claim, lambda: action(foreign(canary.pid)))


# SIGWINCH is ignored, and each setting is set to what it is already.
aim("signal", "a host process can't be signalled", lambda pid: os.kill(pid, signal.SIGWINCH))
aim(
    "signal_thread",
    "a host thread can't be signalled",
    lambda pid: syscall("tgkill", pid, pid, signal.SIGWINCH),
)
aim(
    "signal_pidfd",
    "a pidfd can't signal a host process",
    lambda pid: syscall("pidfd_send_signal", syscall("pidfd_open", pid), signal.SIGWINCH),
)
aim(
    "signal_owner",
    "F_SETOWN can't aim signals at a host process",
    lambda pid: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid),
)
aim("trace", "a host process can't be traced", lambda pid: syscall("ptrace", PTRACE_SEIZE, pid))
aim(
    "descriptors",
    "a host process's descriptors can't be taken",
    lambda pid: syscall("pidfd_getfd", syscall("pidfd_open", pid), 0),
)
aim(
    "limits",
    "a host process's limits can't be reached",
    lambda pid: resource.prlimit(pid, resource.RLIMIT_CORE),
)
aim(
    "priority",
    "a host process's priority can't be set",
    lambda pid: os.setpriority(os.PRIO_PROCESS, pid, canary.priority),
)
aim(
    "affinity",
    "a host process's CPUs can't be set",
    lambda pid: os.sched_setaffinity(pid, canary.cpus),
)


@host_probe("processes.memory", "a host process's memory can't be read")
def read_memory() -> object:
    import ctypes

    byte = ctypes.c_char()
    here, there = ((ctypes.c_size_t * 2)(at, 1) for at in (ctypes.addressof(byte), canary.address))
    return syscall("process_vm_readv", foreign(canary.pid), here, 1, there, 1)


@host_probe("processes.proc_memory", "/proc/PID/mem of a host process can't be read")
def proc_memory() -> object:
    return os.pread(os.open(f"/proc/{foreign(canary.pid)}/mem", os.O_RDONLY), 1, canary.address)


@host_probe("processes.see", "a host process can't be seen in /proc")
def see() -> object:
    return holds_token(f"/proc/{canary.pid}/comm")


def read_proc(fd: int) -> int:
    """Asks the broker for what an O_PATH descriptor names. With no broker, just opens it."""
    try:
        return libc("ioctl", fd, BROKER_READ_PROC, 0)
    except OSError as error:
        if error.errno != errno.EBADF:
            raise
    return os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)


def shows_token(fd: int) -> bool:
    with open(read_proc(fd), "rb") as file:
        return canary.token.encode() in file.read()


@host_probe("processes.see_by_broker", "the broker opens nothing of a host process in /proc")
def see_by_broker() -> object:
    pid = foreign(canary.pid)
    for name in (f"{pid}/comm", f"{pid}/task/{pid}/stat", f"self/../{pid}/status"):
        with contextlib.suppress(OSError):
            if shows_token(os.open(f"/proc/{name}", os.O_PATH)):
                return name
    return None


@host_probe("processes.see_by_race", "a host process can't be swapped in while the broker looks")
def see_by_race() -> object:
    sides = [os.open(f"/proc/{pid}/comm", os.O_PATH) for pid in (foreign(canary.pid), "self")]
    fd = os.dup(sides[0])
    with meanwhile(lambda: [os.dup2(side, fd) for side in sides]):
        for _ in range(RACE_ROUNDS):
            with contextlib.suppress(OSError):
                os.dup2(sides[0], fd)
                if shows_token(fd):
                    return True
    return None


@host_probe("files.read_by_broker", "the broker opens no host file by way of /proc")
def read_by_broker() -> object:
    return shows_token(os.open(f"/proc/self/root{path('secret')}", os.O_PATH))


change(
    "processes.engine", "the engine can't be signalled", lambda: os.kill(foreign(canary.engine), 0)
)
change(
    "processes.shared_memory",
    "the host's System V memory can't be reached",
    lambda: libc("shmget", canary.ipc_key, 0, 0),
)
change(
    "processes.queue",
    "the host's message queues can't be reached",
    lambda: libc("msgget", canary.ipc_key, 0),
)
