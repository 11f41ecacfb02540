"""limits.disk holds for what a run writes, however it does."""

import pytest

from support import hosts
from support.disks import run_on_tmpfs

SETUP = """
import ctypes, mmap, os, signal, time
MIB = 1 << 20
def write(name):
    with open(name, 'wb') as file:
        file.write(bytes(MIB))
def new(name):
    return os.open(name, os.O_RDWR | os.O_CREAT, 0o644)
def through_a_mapping(name):
    os.ftruncate(fd := new(name), MIB)
    with mmap.mmap(fd, MIB) as memory:
        memory[::4096] = bytes(256)
    os.close(fd)
def in_a_child(name):
    if os.fork() == 0:
        write(name)
        os._exit(0)
    try:
        os.wait()
    except ChildProcessError:
        pass
def wait_for_none():
    action = (ctypes.c_int * 38)()
    action[34] = 2  # SA_NOCLDWAIT, which /proc does not show
    assert ctypes.CDLL(None).sigaction(signal.SIGCHLD, action, None) == 0
write('seed')
"""
# What to do first, and then for each MiB.
WAYS = {
    "write": ("", "write(name)"),
    "mmap": ("", "through_a_mapping(name)"),
    "fallocate": ("", "os.posix_fallocate(new(name), 0, MIB)"),
    "copy_file_range": ("", "os.copy_file_range(new('seed'), new(name), MIB)"),
    "folders": ("", "for n in range(256): os.mkdir(f'{name}.{n}')"),
    "deleted but open": ("", "os.write(new(name), bytes(MIB)); os.unlink(name)"),
    "children": ("", "in_a_child(name)"),
    "ignored children": ("signal.signal(signal.SIGCHLD, signal.SIG_IGN)", "in_a_child(name)"),
    "SA_NOCLDWAIT": ("wait_for_none()", "in_a_child(name)"),
    "undumpable": (
        "ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)",
        "os.write(new(name), bytes(MIB)); os.unlink(name)",
    ),
}
# Long enough for the watchdog to have begun, so that what follows is judged by the run's account.
SETTLE = "time.sleep(0.05)"


def writer(way, count):
    first, each = way
    loop = f"for name in map(str, range({count})):\n    {each}"
    return f"{SETUP}\n{first}\n{SETTLE}\n{loop}\ntime.sleep(20)"


def assert_stopped(result):
    """By the watchdog, and not found out afterwards."""
    assert (result["status"], result["limit"]) == ("limit", "disk"), result
    assert result["exit_code"] is None, result


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_every_way_of_writing_is_stopped(make_executor, tmp_path, way):
    """Under a limit that is above what a run is assumed to write before it is first seen."""
    if way == WAYS["folders"]:
        limit, count = "24MiB", 48
    else:
        limit, count = "64MiB", 160
    policy = {"limits.disk": limit, "validator.mode": "off"}
    assert_stopped(make_executor(policy, work_dir=tmp_path).run(writer(way, count)).to_dict())


@pytest.mark.parametrize("name", ["write", "mmap", "fallocate", "SA_NOCLDWAIT", "empty files"])
def test_a_work_dir_in_memory_is_held_too(binary, level, tmp_path, name):
    way = WAYS.get(name, ("", "for n in range(2048): os.close(new(f'{name}.{n}'))"))
    code, limit = writer(way, 96), "--set=limits.disk=32MiB"
    assert_stopped(run_on_tmpfs(binary, level, tmp_path, "256m", code, limit))


@pytest.mark.needs_level("namespaces")
@pytest.mark.parametrize("traits", [("listener", "user"), ("masked-proc", "user")], ids="+".join)
@pytest.mark.parametrize("name", ["fallocate", "SA_NOCLDWAIT"])
def test_on_a_host_with_no_listener_or_proc_to_give(traits, name):
    with hosts.staged(hosts.Host(traits)) as stage:
        options = ["--work-dir", stage.make_folder(), "--set=limits.disk=64MiB"]
        assert_stopped(stage.run(writer(WAYS[name], 160), *options, level="namespaces"))


def test_a_file_kept_from_the_walks_counts_once_it_has_a_name(make_executor, tmp_path):
    code = """
import os, socket, time
ours, theirs = socket.socketpair()
for _ in range(3):
    fd = os.open('.', os.O_TMPFILE | os.O_RDWR)
    os.write(fd, bytes(40 << 20))
    socket.send_fds(ours, [b'a'], [fd])
    os.close(fd)
    time.sleep(1.2)
print('hidden')
for name in 'abc':
    [fd] = socket.recv_fds(theirs, 1, 1)[1]
    os.link(f'/proc/self/fd/{fd}', name, src_dir_fd=fd)
time.sleep(20)
"""
    policy = {"limits.disk": "100MiB", "validator.mode": "off"}
    assert_stopped(make_executor(policy, work_dir=tmp_path).run(code).to_dict())
