"""The broker can't be raced: a second thread swaps what a call names, between check and use.

Each race must come out both ways in the sandbox, and reach the canary without it.
"""

import contextlib
import os
import select
import socket

import pytest

from support import hosts

stage = hosts.stage

# `swap` flips a target from one side to the other, while `act` is tried on it.
RACE = """
import collections, threading
def race(swap, act):
    counts, over = collections.Counter(), threading.Event()
    def flip():
        while not over.is_set():
            swap()
    thread = threading.Thread(target=flip)
    thread.start()
    start = time.monotonic()
    sides = lambda: min(counts["ok"], counts["EACCES"] + counts["ENOENT"])
    enough = lambda: sides() >= 20 or (len(sys.argv) > 1 and os.path.getmtime(sys.argv[1]) != 1)
    while (time.monotonic() < start + 0.15 or not enough()) and time.monotonic() < start + 20:
        attempt("", act)
        counts[outcomes[""]] += 1
    over.set()
    thread.join()
    print(json.dumps(counts))
def link_swapper(one, other):
    os.symlink(one, "target")
    os.symlink(other, "spare")
    return lambda: libc.renameat2(-100, b"target", -100, b"spare", 2)
def buffer_swapper(buffer, one, other):
    sides = [one, other]
    def swap():
        sides.reverse()
        libc.memcpy(buffer, sides[0], len(sides[0]))
    swap()
    return swap
"""

FILE_RACES = {
    "path in memory": """
buffer = ctypes.create_string_buffer(4096)
race(buffer_swapper(buffer, b"mine\\0", canary.encode() + b"\\0"),
     lambda: checked(libc.utimensat(-100, buffer, None, 0)))
""",
    "link": "race(link_swapper('mine', canary), lambda: os.truncate('target', 0))",
    "link, opened to truncate": """
race(link_swapper("mine", canary), lambda: os.close(os.open("target", os.O_TRUNC)))
""",
    "descriptor": """
sides = [os.open("mine", os.O_RDONLY), os.open(canary, os.O_RDONLY)]
fd = os.dup(sides[0])
race(lambda: (sides.reverse(), libc.dup2(sides[0], fd)), lambda: os.utime(fd))
""",
}


@pytest.mark.parametrize("race", FILE_RACES.values(), ids=FILE_RACES.keys())
def test_a_file_is_not_swapped_in(stage, race):
    canary = stage.make_file(stage.make_folder())
    os.utime(canary, (1, 1))
    code = f"{RACE}canary = '{canary}'\nopen('mine', 'w').close()\n{race}"
    counts = stage.probe(code, "--read", canary)
    assert counts["ok"] and counts["EACCES"]
    assert (canary.stat().st_mtime, canary.read_text()) == (1, "canary")
    stage.control(code, args=[canary])
    assert canary.stat().st_mtime != 1


def test_a_folder_is_not_swapped_in_for_bind(stage):
    outside = stage.make_folder()
    os.utime(outside, (1, 1))
    code = f"""{RACE}
os.mkdir("mine")
names = iter(range(1 << 30))
race(link_swapper("mine", "{outside}"),
     lambda: socket.socket(socket.AF_UNIX).bind(f"target/{{next(names)}}"))
"""
    counts = stage.probe(code)
    assert counts["ok"] and counts["EACCES"]
    assert not os.listdir(outside)
    stage.control(code, args=[outside])
    assert os.listdir(outside)


def test_a_socket_is_not_swapped_in_for_connect(stage):
    path = stage.make_folder() / "socket"
    code = f"""{RACE}
mine = socket.socket(socket.AF_UNIX)
mine.bind("mine")
mine.listen()
mine.setblocking(False)
def act():
    client = socket.socket(socket.AF_UNIX)
    client.connect("target")
    try:
        mine.accept()
    except BlockingIOError:
        os.utime("{path}")
race(link_swapper("mine", "{path}"), act)
"""
    with contextlib.closing(socket.socket(socket.AF_UNIX)) as server:
        server.bind(str(path))
        server.listen(4096)
        os.utime(stage.give(path), (1, 1))
        counts = stage.probe(code)
        assert counts["ok"] and counts["ENOENT"]
        assert not select.select([server], [], [], 0)[0]
        stage.control(code.replace("start + 0.15", "start"), args=[path])
        assert select.select([server], [], [], 0)[0]


def test_callers_that_die_in_mid_call_leave_the_broker_working(stage):
    code = """
        open("mine", "w").close()
        for _ in range(40):
            if (pid := os.fork()) == 0:
                for _ in range(10000):
                    os.close(os.open("mine", os.O_TRUNC))
                    os.close(os.memfd_create(""))
                os._exit(0)
            time.sleep(0.002)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        attempt("chmod", os.chmod, "mine", 0o600)
        report()
    """
    assert stage.probe(code) == {"chmod": "ok"}
