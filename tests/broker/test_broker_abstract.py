"""At the landlock level a run has abstract Unix sockets of its own, and none of the host's."""

import contextlib
import json
import socket
import subprocess

import pytest

from support import hosts

stage = hosts.stage

HELPERS = """
def unix():
    return socket.socket(socket.AF_UNIX)
def bound(name):
    made = unix()
    made.bind(name)
    return made
"""


def test_they_behave_as_the_kernels_do(stage):
    code = rf"""{HELPERS}
name = b"\0{stage.folder.name}\0\xff"
server = bound(name)
attempt("taken", bound, name)
attempt("twice", server.bind, name + b"2")
attempt("early", unix().connect, name)
server.listen()
attempt("shorter", unix().connect, name[:-1])
attempt("longer", unix().connect, name + b"\0")
client = unix()
client.connect(name)
client.send(b"a")
taken = server.accept()[0]
outcomes["read"] = taken.recv(1).decode()
outcomes["names"] = [server.getsockname(), taken.getsockname(), client.getpeername()] == [name] * 3
server.close()
attempt("closed", unix().connect, name)
for _ in range(100):
    bound(name).close()
longest = name.ljust(108, b"x")
outcomes["longest"] = bound(longest).getsockname() == longest
attempt("too long", lambda: checked(libc.bind(client.fileno(), b"\1\0" + longest + b"x", 111)))
automatic = [bound(""), bound("")]
outcomes["automatic"] = [len(each) for each in {{each.getsockname() for each in automatic}}]
report()
"""
    inside = stage.probe(code)
    assert inside == stage.control(code)
    assert (inside["read"], inside["names"], inside["taken"]) == ("a", True, "EADDRINUSE")


def test_their_number_is_bounded_and_a_static_program_can_use_the_name_it_sees(stage):
    code = f"""{HELPERS}
import ctypes
held = [bound("") for _ in range(64)]
attempt("one more", bound, "")
held.pop().close()
server = bound("")
server.listen()
real, size = ctypes.create_string_buffer(110), ctypes.c_int(110)
checked(ctypes.CDLL("libc.so.6").getsockname(server.fileno(), real, ctypes.byref(size)))
path = real.raw[2:].rstrip(bytes(1))
attempt("by its file", unix().connect, path)
report(is_path=path.startswith(b"/"))
"""
    assert stage.probe(code) == {"one more": "ENOBUFS", "by its file": "ok", "is_path": True}


def test_neither_the_host_nor_another_run_meets_the_name(stage):
    name = f"\0{stage.folder.name}"
    code = f"""
import socket, sys, json, os
server = socket.socket(socket.AF_UNIX)
server.bind({name!r})
server.listen()
folders = [".", *(os.environ[each] for each in ("TMPDIR", "HOME", "FUMEHOOD_SHM"))]
print(json.dumps([each for folder in folders for each in os.listdir(folder)]), flush=True)
sys.stdin.read()
"""
    options = ["--python", hosts.PYTHON, "--audit", "off", "--set", "isolation=landlock"]
    command = [stage.binary, "exec", *options, "--", hosts.PYTHON, "-c", code]
    with contextlib.ExitStack() as stack:
        run = stack.enter_context(
            stage.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert "abstract" not in str(json.loads(run.stdout.readline()))
        other = f"{HELPERS}\nattempt('connect', unix().connect, {name!r})\n"
        other += f"attempt('bind', bound, {name!r})\nreport()"
        assert stage.probe(other) == {"connect": "ECONNREFUSED", "bind": "ok"}
        ours = stack.enter_context(socket.socket(socket.AF_UNIX))
        with pytest.raises(ConnectionRefusedError):
            ours.connect(name)
        ours.bind(name)
        assert run.poll() is None


def test_the_selftest_tries_them(stage):
    stage.selftest("landlock", "network.abstract", "network.abstract_bind", "network.abstract_race")
