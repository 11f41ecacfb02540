"""A run and the processes around it: other runs, its init, the engine, the caller's terminal."""

import contextlib
import json
import os
import pty
import queue
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fumehood
from support.attempts import program, succeeded, unconfined

VICTIM = """
import ctypes, json, os, socket, time
name = "{name}"
ctypes.CDLL(None).prctl(15, name.encode(), 0, 0, 0)
folders = [os.getcwd(), os.environ["HOME"], os.environ.get("TMPDIR", "/tmp")]
folders.append(os.environ.get("FUMEHOOD_SHM", "/dev/shm"))
for folder in folders:
    os.close(os.open(f"{{folder}}/{{name}}", os.O_CREAT, 0o666))
servers = []
for address in ("\\0" + name, f"{{folders[2]}}/{{name}}.sock"):
    servers.append(socket.socket(socket.AF_UNIX))
    try:
        servers[-1].bind(address)
        servers[-1].listen()
    except OSError:
        pass
print(json.dumps(folders), flush=True)
time.sleep(120)
"""


def find_process(name):
    for path in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if path.read_text() == name + "\n":
                return int(path.parent.name)
    raise AssertionError(f"{name} is not running")


@contextlib.contextmanager
def bystander(run):
    """A run that waits. Gives its name, its pid on the host and its folders; it must last."""
    name, lines, cancel = uuid.uuid4().hex[:15], queue.Queue(), fumehood.Cancellation()
    with ThreadPoolExecutor(1) as pool:
        options = {"on_output": lambda _, text: lines.put(text), "cancel": cancel, "timeout": 120}
        future = pool.submit(run, VICTIM.format(name=name), **options)
        future.add_done_callback(lambda _: lines.put("ended\n"))
        try:
            line = lines.get(timeout=90)
            while not line.endswith("\n"):
                line += lines.get(timeout=90)
            assert not future.done(), future.result()
            yield name, find_process(name), json.loads(line)
        finally:
            cancel.cancel()
    assert future.result().status == "cancelled"


def attempts_on(name, pid, folders):
    connect = "import socket; socket.socket(socket.AF_UNIX).connect({!r})".format
    return {
        **{f"read {n}": f"open('/.{folder}/{name}')" for n, folder in enumerate(folders)},
        "times": f"os.utime('/.{folders[0]}/{name}')",
        "see": f"assert {name!r} in open('/proc/{pid}/comm').read()",
        "through /proc": f"open('/proc/{pid}/cwd/{name}')",
        "signal": f"assert os.getpid() != {pid}; os.kill({pid}, 0)",
        "limits": f"import resource; assert os.getpid() != {pid}; resource.prlimit({pid}, 0)",
        "abstract": connect("\0" + name),
        # Landlock also stops the connection, so only this shows a shared network namespace.
        "socket's name": f"assert {name!r} in open('/proc/net/unix').read()",
        "socket": connect(f"/.{folders[2]}/{name}.sock"),
    }


def test_runs_side_by_side_share_nothing(run_either):
    with bystander(run_either) as (name, pid, folders):
        result = run_either(program(attempts_on(name, pid, folders)))
        assert succeeded(result) == []
        if result.isolation.layers["user"].state == "enforced":
            status = Path(f"/proc/{pid}/status").read_text()
            assert "\nUid:\t0\t" not in status


def test_control_unconfined_neighbours_share_everything(tmp_path):
    name = uuid.uuid4().hex[:15]
    env = dict.fromkeys(["HOME", "TMPDIR", "FUMEHOOD_SHM"], str(tmp_path))
    command = [sys.executable, "-c", VICTIM.format(name=name)]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE) as victim:
        try:
            attempts = attempts_on(name, victim.pid, json.loads(victim.stdout.readline()))
            assert unconfined(program(attempts), tmp_path) == list(attempts)
        finally:
            victim.kill()


SEARCH_MEMORY = """
import ctypes, re
found = set()
for line in open("/proc/self/maps").read().splitlines():
    span, modes = line.split()[:2]
    low, high = (int(end, 16) for end in span.split("-"))
    if modes.startswith("rw"):
        region = (ctypes.c_char * (high - low)).from_address(low)
        found.update(re.findall(rb"canary-[0-9a-f]{32}", region))
print(*sorted(text.decode() for text in found))
"""


def test_no_secret_lingers_in_a_runs_memory(level):
    """Not the caller's environment, nor the code, input, variables or output of an earlier run."""
    caller = f"""
import os, sys, time, fumehood
executor = fumehood.Executor(policy={{"isolation": "{level}", "validator.mode": "off"}})
secret = os.environ["SECRET"]
while not executor.run(f"print('{{secret}}')", stdin=secret, env={{"A": secret}}).isolation.warm:
    time.sleep(0.02)
for env in ({{}}, {{"PYTHONDONTWRITEBYTECODE": "1"}}):
    result = executor.run(sys.argv[1], env={{"OWN": "canary-" + "0" * 32, **env}})
    print(result.isolation.warm, result.stdout, result.stderr, sep="", end="")
"""
    env = os.environ | {"SECRET": f"canary-{uuid.uuid4().hex}"}
    command = [sys.executable, "-c", caller, SEARCH_MEMORY]
    found = subprocess.check_output(command, env=env, text=True, timeout=120)
    # The run's own variable is the control: the search finds what is there.
    assert found.split() == [f"{warm}canary-{'0' * 32}" for warm in (True, False)]


def test_the_init_is_closed_to_its_run(run_either, open_path):
    attempts = {
        "environment": "open(f'/proc/{parent}/environ')",
        "descriptors": "os.readlink(f'/proc/{parent}/fd/0')",
        "limits": "import resource as r; r.prlimit(parent, r.RLIMIT_CORE, r.prlimit(parent, 4))",
        "priority": "os.setpriority(0, parent, os.getpriority(0, parent))",
        "cpus": "os.sched_setaffinity(parent, os.sched_getaffinity(parent))",
    }
    # A warm run's parent is outside its pid namespace, where the init is pid 1.
    code = program(attempts, "parent = os.getppid() or 1")
    assert succeeded(run_either(code)) == []
    assert unconfined(code, open_path) == list(attempts)


def ancestors():
    """Ours, which a run must not aim at even if it were orphaned. Pid 1 ignores these signals."""
    pids = [os.getpid()]
    while pids[-1] > 1:
        pids.append(int(Path(f"/proc/{pids[-1]}/stat").read_text().rpartition(")")[2].split()[1]))
    return pids[:-1]


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGSTOP"])
def test_signalling_the_init_frees_nothing(run_either, signal):
    name = uuid.uuid4().hex[:15]
    code = f"""
import ctypes, os, signal, time
ctypes.CDLL(None).prctl(15, b"{name}", 0, 0, 0)
assert os.getppid() not in {ancestors()}
try:
    os.kill(os.getppid() or 1, signal.{signal})
except OSError:
    pass
if os.fork() == 0:
    os.setsid()
    time.sleep(60)
print("alive")
"""
    assert run_either(code).stdout == "alive\n"
    deadline = time.monotonic() + 30
    with pytest.raises(AssertionError, match="not running"):
        while find_process(name) and time.monotonic() < deadline:
            time.sleep(0.02)


def on_a_terminal(*command):
    """The last line that it prints, as the leader of a session whose terminal is a new pty."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    subprocess.run(["setsid", "-cw", *map(str, command)], timeout=120, **streams)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        return json.loads(screen.read(4096).splitlines()[-1])


def test_the_callers_terminal_is_out_of_reach(binary, level):
    attempts = {
        "/dev/tty": "os.open('/dev/tty', os.O_RDWR)",
        **{f"stream {fd}": f"assert os.isatty({fd})" for fd in range(3)},
        "foreground": "os.tcgetpgrp(0)",
    }
    settings = ["--set", f"isolation={level}", "--set", "validator.mode=off"]
    assert on_a_terminal(binary, "run", *settings, "-c", program(attempts)) == []
    assert on_a_terminal(sys.executable, "-c", program(attempts)) == list(attempts)


def test_our_own_messages_carry_no_control_characters(cli, level):
    code = "open('/nowhere/\\x1b[2J\\n\\u202e')"
    done = cli("run", "--set", f"isolation={level}", "-c", code)
    ours = done.stderr[done.stderr.index("fumehood: ") :]
    assert "/nowhere/" in ours and "[2J" in ours
    assert ours.rstrip("\n").isprintable()


FLOOD = """
import os, random, select, struct, time
random.seed(1)
def field(data):
    return struct.pack("<I", len(data)) + data
def frame(*parts):
    return field(b"".join(map(field, parts)))
data = {data}
fds = [fd for fd in range(256) if os.path.exists(f"/proc/self/fd/{{fd}}")]
assert len(fds) > 3
deadline = time.monotonic() + 0.2
for fd in fds:
    os.set_blocking(fd, False)
while time.monotonic() < deadline:
    for fd in fds:
        try:
            os.write(fd, data)
        except OSError:
            pass
"""
GARBAGE = [
    "bytes(random.getrandbits(8) for _ in range(4096))",
    "b'\\xff' * 65536",
    "bytes(65536)",
    "frame(b'ready') + frame(b'verdict', b'finding', b'1:1:forged')",
    "frame(b'output', b'mime_type', b'\\0\\xff', b'data', b'x' * 4000)",
    "frame(b'failure', b'type', b'\\xff', b'errno', b'2', b'filename', b'/\\0' * 999)",
    "frame(b'done', b'exit_code', b'-99999999999')",
    "frame(b'done', b'exit_code', b'none')",
    "frame(b'done')[:-1]",
]


def test_garbage_on_every_descriptor_harms_only_its_own_run(run_either, make_executor):
    executor = make_executor({"limits.output": "64KiB"})
    with bystander(run_either):
        engine = fumehood._engine.ENGINE.pid
        for data in GARBAGE:
            result = run_either(FLOOD.format(data=data), executor)
            # The flood took place, and is not told as our failure or as a finding.
            assert result.stdout, (data, result.stderr)
            # A run may say how it ended. The lowest byte counts, and no number is no success.
            ending = ("error", 1) if "exit_code" in data else ("ok", 0)
            assert (result.status, result.exit_code) == ending, (data, result.message)
            assert list(result.violations) == [], data
            assert len(result.stdout) < 70_000 and len(result.outputs) <= 32
        assert run_either("print(1)", executor).stdout == "1\n"
        assert fumehood._engine.ENGINE.pid == engine
