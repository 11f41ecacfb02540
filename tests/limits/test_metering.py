"""With no cgroup, memory that no process is charged for still counts against the limit."""

from textwrap import dedent

import pytest

from support import hosts

# Each piece is 16 MiB, and is touched in full before it is hidden.
PIECES = """
import mmap
SIZE, kept = 16 << 20, []
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
def memfd():
    fd = os.memfd_create("piece", os.MFD_ALLOW_SEALING)
    os.posix_fallocate(fd, 0, SIZE)
    return fd
def anonymous():
    address = libc.mmap(None, SIZE, 3, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS, -1, 0)
    ctypes.memset(address, 1, SIZE)
    return address
ours, theirs = socket.socketpair()
"""

HIDING = {
    "memfd": "memfd()",
    "memfd, closed but mapped": "fd = memfd(); libc.mmap(None, 1, 0, 1, fd, 0); os.close(fd)",
    "memfd in flight": "fd = memfd(); socket.send_fds(ours, [b'a'], [fd]); os.close(fd)",
    "memfd, sealed and held by its path": (
        "fd = memfd(); fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK); "
        "os.open(f'/proc/self/fd/{fd}', os.O_PATH); os.close(fd)"
    ),
    "mapping, dropped": "libc.madvise(ctypes.c_void_p(anonymous()), SIZE, mmap.MADV_DONTNEED)",
    "mapping, cut to a page": "libc.munmap(ctypes.c_void_p(anonymous()), SIZE - mmap.PAGESIZE)",
}
RELEASING = {
    "memfd": "os.close(memfd())",
    "mapping": "libc.munmap(ctypes.c_void_p(anonymous()), SIZE)",
}


@pytest.fixture(scope="module")
def stage():
    with hosts.staged(hosts.Host(("no-cgroups", "user"))) as made:
        yield made


def run(stage, level, code):
    result = stage.run(PIECES + dedent(code), "--memory", "128MiB", level=level)
    assert result["isolation"]["layers"]["memory"]["state"] == "best_effort"
    return result


@pytest.mark.parametrize("hide", HIDING.values(), ids=HIDING.keys())
def test_hidden_memory_is_counted(stage, level, hide):
    result = run(stage, level, f"for _ in range(12):\n    {hide}\ntime.sleep(20)")
    assert (result["status"], result["limit"]) == ("limit", "memory"), result


def test_a_little_of_each_kind_is_within_the_limit(stage, level):
    result = run(stage, level, "SIZE //= 2\n" + "\n".join(HIDING.values()) + "\ntime.sleep(0.1)")
    assert result["status"] == "ok", result


@pytest.mark.parametrize("release", RELEASING.values(), ids=RELEASING.keys())
def test_released_memory_is_not_counted(stage, level, release):
    result = run(stage, level, f"for _ in range(12):\n    {release}\n    time.sleep(0.01)")
    assert result["status"] == "ok", result


def test_with_too_many_mappings_to_read_released_memory_counts_too(stage, level):
    crowd = """
        start = libc.mmap(None, 30000 * mmap.PAGESIZE, 0, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0)
        for page in range(0, 30000, 2):
            libc.mprotect(ctypes.c_void_p(start + page * mmap.PAGESIZE), mmap.PAGESIZE, 1)
        if os.fork() == 0:
            time.sleep(20)
    """
    release = f"for _ in range(12):\n    {RELEASING['mapping']}\ntime.sleep(20)"
    result = run(stage, level, dedent(crowd) + release)
    assert (result["status"], result["limit"]) == ("limit", "memory"), result


def test_a_mapping_counts_once_however_many_share_it(stage, level):
    code = """
        address = anonymous()
        for _ in range(9):
            if os.fork() == 0:
                ctypes.memset(address, 2, SIZE)
                time.sleep(20)
        time.sleep(0.3)
    """
    assert run(stage, level, code)["status"] == "ok"


def test_a_memfd_that_was_released_can_never_be_filled_again(stage, level):
    code = """
        fd = memfd()
        path = f"/proc/self/fd/{os.open(f'/proc/self/fd/{fd}', os.O_PATH)}"
        attempt("held", os.pwrite, fd, b"a", SIZE)
        os.close(fd)
        for _ in range(1000):
            os.close(os.memfd_create("more than the broker holds at once"))
        attempt("released", os.write, os.open(path, os.O_RDWR), b"a")
        report()
    """
    assert run(stage, level, code)["stdout"] == '{"held": "ok", "released": "EPERM"}\n'
