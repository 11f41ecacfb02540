"""A network and an IPC namespace go to a second run only if the first never used them."""

import contextlib
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fumehood

pytestmark = pytest.mark.needs_level("namespaces")

USES = {
    "datagram": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', 9))",
    "socket pair": "socket.socketpair()",
    "shared memory": "assert libc.shmget(7, 4096, 0o1600) >= 0",
    "semaphore": "libc.semget(7, 1, 0o1600)",
    "message queue": "libc.msgget(7, 0o1600)",
    "POSIX queue": "libc.mq_open(b'/canary', os.O_CREAT, 0o600, None)",
    "a child's own call": "os.fork() or os._exit(libc.syscall(SOCKET, 2, 2, 0) < 0); os.wait()",
}
FIRST = """
import ctypes, os, socket, time
libc = ctypes.CDLL(None)
SOCKET = {{"x86_64": 41, "aarch64": 198}}[os.uname().machine]
{use}
libc.prctl(15, b"{name}", 0, 0, 0)
while not os.path.exists("{name}"):
    time.sleep(0.002)
"""
# Each uses up the namespaces that it gets. Otherwise a few pairs could serve them all in turn.
LATER = """
import os, socket
print(os.stat("/proc/self/ns/net").st_ino, os.stat("/proc/self/ns/ipc").st_ino)
print(open("/proc/net/dev").read().split()[-16:].count("0"), len(list(open("/proc/sysvipc/shm"))))
socket.socket()
"""
LATER_RUNS = 24  # twice the spares and the vacant pairs that there can be


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def executor(folder):
    policy = {"isolation": "namespaces", "validator.mode": "off"}
    with fumehood.Executor(policy=policy, work_dir=folder) as executor:
        yield executor


def process_named(name):
    for path in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if path.read_text() == name + "\n":
                return path.parent
    return None


@contextlib.contextmanager
def namespaces_after(executor, folder, use):
    """Their numbers. We hold them, so that the kernel gives those numbers to no new namespace."""
    name = uuid.uuid4().hex[:15]
    with ThreadPoolExecutor(1) as threads, contextlib.ExitStack() as held:
        first = threads.submit(executor.run, FIRST.format(use=use, name=name))
        while not (process := process_named(name)):
            assert not first.done(), first.result()
            time.sleep(0.002)
        files = [held.enter_context((process / "ns" / kind).open()) for kind in ("net", "ipc")]
        (folder / name).touch()
        assert first.result().ok
        yield {str(os.fstat(file.fileno()).st_ino) for file in files}


def later_namespaces(executor):
    result = executor.run(LATER)
    *numbers, zero_counters, table_lines = result.stdout.split()
    assert (zero_counters, table_lines) == ("16", "1"), result
    return set(numbers)


@pytest.mark.parametrize("use", USES)
def test_no_later_run_gets_namespaces_that_were_used(executor, folder, use):
    with namespaces_after(executor, folder, USES[use]) as used:
        if use in ("semaphore", "message queue") and not has_memory_cgroup(executor):
            pytest.skip("with no memory cgroup, this call is refused")
        assert not any(later_namespaces(executor) & used for _ in range(LATER_RUNS))


def test_control_a_later_run_gets_those_that_were_not(executor, folder):
    with namespaces_after(executor, folder, "pass") as unused:
        assert any(later_namespaces(executor) == unused for _ in range(LATER_RUNS))


def has_memory_cgroup(executor):
    return "cgroup" in executor.run("pass").isolation.layers["memory"].mechanism


def test_a_signal_does_not_interrupt_the_making_of_a_socket(executor):
    result = executor.run("""
import signal, socket
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
for _ in range(500):
    socket.socket().close()
    socket.socketpair()
signal.setitimer(signal.ITIMER_REAL, 0)
""")
    assert result.ok, result
