"""A run can't hold the lock of a pipe that the engine uses, and copying works all the same."""

import json
import shutil
import time

import pytest

from support.attempts import program, succeeded, unconfined

HOLD_S = 8

# The kernel's own calls. In a sandbox, those of the C library only read and write.
RAW = """
import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
NUMBERS = {"x86_64": (275, 40), "aarch64": (76, 71)}[os.uname().machine]
def raw(*args):
    if libc.syscall(*map(ctypes.c_long, args)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
splice = lambda source, sink, count: raw(NUMBERS[0], source, 0, sink, 0, count, 0)
sendfile = lambda sink, source, count: raw(NUMBERS[1], sink, source, 0, count)
"""

# Each call sleeps with the pipe's lock held, until the alarm ends its process. The engine comes to
# the output as the program ends, and to the input as soon as it has room.
HOLD = f"""
import fcntl, os, signal, socket, time
near, far = socket.socketpair()
near.setblocking(False); near.send(bytes(1 << 22)); near.setblocking(True)
if os.fork() == 0:
    signal.alarm({HOLD_S})
    try:
        {{call}}
    except OSError as error:
        os.write(2, error.strerror.encode())
    os._exit(0)
time.sleep(1)
"""
CALLS = {
    "splice to output": "splice(near.fileno(), 1, 1)",
    "sendfile to output": "sendfile(1, near.fileno(), 1)",
}
FROM_INPUT = (
    "fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 20); time.sleep(0.2); "
    "os.read(0, 1 << 19); splice(0, near.fileno(), 1)"
)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_engine_does_not_wait_for_a_call_that_sleeps_in_a_pipe(make_executor, run_warm, call):
    executor = make_executor()
    run_warm("pass", executor)
    began = time.monotonic()
    result = run_warm(RAW + HOLD.format(call=call), executor, stdin=bytes(1 << 22))
    assert time.monotonic() - began < HOLD_S - 1
    assert (result.status, result.stderr) == ("ok", "Invalid argument")


def test_nor_for_one_that_sleeps_in_the_pipe_of_relayed_input(cli, level):
    began = time.monotonic()
    code = RAW + HOLD.format(call=FROM_INPUT)
    done = cli("run", "--json", f"--set=isolation={level}", "-c", code, input=bytes(1 << 22))
    assert time.monotonic() - began < HOLD_S - 1
    result = json.loads(done.stdout)
    assert (result["status"], result["stderr"]) == ("ok", "Invalid argument")


def test_nor_for_the_c_librarys_call(make_executor, run_warm):
    executor = make_executor()
    run_warm("pass", executor)
    began = time.monotonic()
    result = run_warm(HOLD.format(call="os.splice(near.fileno(), 1, 1)"), executor)
    assert time.monotonic() - began < HOLD_S - 1
    assert (result.status, result.stderr) == ("ok", "")


def test_no_call_moves_pages_through_a_pipe(run_either, tmp_path):
    setup = f"""{RAW}
(source, filler), (_, sink) = os.pipe(), os.pipe()
os.write(filler, b"data")
piece = (ctypes.c_void_p * 2)(ctypes.cast(b"a", ctypes.c_void_p), 1)
"""
    attempts = {
        "splice": "splice(source, sink, 1)",
        "tee": "assert libc.tee(source, sink, 1, 0) == 1",
        "vmsplice": "assert libc.vmsplice(sink, piece, 1, 0) == 1",
        "sendfile": "sendfile(sink, os.open(os.__file__, os.O_RDONLY), 1)",
    }
    refused_anyway = {"copy_file_range": "os.copy_file_range(source, sink, 1)"}
    code = program(attempts | refused_anyway, setup)
    assert unconfined(code, tmp_path) == list(attempts)
    assert succeeded(run_either(code)) == []


CONTENT = bytes(range(251)) * 200


def test_python_copies_and_sends_files(run_either):
    code = """
import asyncio, os, shutil, socket
data = open("a", "rb").read()
for source in "a", os.__file__:  # on this file system, and on another
    shutil.copy(source, "b")
    print(open("b", "rb").read() == open(source, "rb").read())
async def send_in_a_loop(sock, file):
    sock.setblocking(False)
    await asyncio.get_running_loop().sock_sendfile(sock, file)
for send in socket.socket.sendfile, lambda *both: asyncio.run(send_in_a_loop(*both)):
    near, far = socket.socketpair()
    with near:
        send(near, open("a", "rb"))
    print(far.makefile("rb").read() == data)
"""
    result = run_either(code, files={"a": CONTENT})
    assert (result.stdout, result.stderr) == ("True\n" * 4, "")


def test_the_shells_tools_copy_files(make_executor):
    script = """set -e
for source in a /bin/sh; do
    cp $source b; cat $source > c; cat $source | tee d | cat > e
    for copy in b c d e; do cmp $source $copy; done
done
cat a | grep -c . > /dev/null
"""
    result = make_executor().run(script, "sh", files={"a": CONTENT})
    assert result.ok, result


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_node_copies_files(make_executor):
    script = """
const fs = require("fs");
for (const source of ["a", "/bin/sh"]) {
    fs.copyFileSync(source, "b");
    console.log(fs.readFileSync("b").equals(fs.readFileSync(source)));
}
"""
    result = make_executor().run(script, "node", files={"a": CONTENT})
    assert (result.stdout, result.stderr) == ("true\n" * 2, "")
