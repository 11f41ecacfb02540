"""A run has a loopback of its own, even in the host's network namespace."""

import json
import select
import socket
import subprocess

import pytest

from support import hosts

stage = hosts.stage

HELPERS = """
V4, V6 = socket.AF_INET, socket.AF_INET6
def serve(host, port=0):
    server = socket.socket(V6 if ":" in host else V4)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind((host, port))
    server.listen()
    return server
def dial(host, port):
    client = socket.socket(V6 if ":" in host else V4)
    client.connect((host, port))
    return client
def real_name(server):
    raw, size = ctypes.create_string_buffer(16), ctypes.c_int(16)
    number = {"x86_64": 51, "aarch64": 204}[os.uname().machine]
    checked(libc.syscall(number, server.fileno(), raw, ctypes.byref(size)))
    return socket.inet_ntoa(raw[4:8]), int.from_bytes(raw[2:4], "big")
"""


@pytest.fixture
def host_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def test_sockets_behave_as_they_do_with_no_sandbox(stage):
    code = f"""{HELPERS}
import select
for bound, dialled in [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "localhost"),
                       ("127.0.0.1", "::ffff:127.0.0.1")]:
    server = serve(bound)
    port = server.getsockname()[1]
    client = dial(dialled, port)
    taken, peer = server.accept()
    client.send(b"a")
    outcomes[bound + " " + dialled] = [
        server.getsockname()[0], client.getsockname()[0], client.getpeername()[0], peer[0],
        taken.getsockname()[0], taken.getsockname()[1] == client.getpeername()[1] == port,
        peer[1] == client.getsockname()[1], peer == taken.getpeername(), taken.recv(1).decode()]
server = serve("127.0.0.1")
at = server.getsockname()
attempt("taken", serve, *at)
attempt("bound twice", server.bind, ("127.0.0.1", 0))
silent = socket.socket(V6)
silent.bind(("::1", at[1]))
attempt("other version", dial, "::1", at[1])
attempt("connected twice", dial(*at).connect, at)
options = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), (socket.SOL_SOCKET, socket.SO_RCVBUF, 8192),
           (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
client = socket.socket()
for option in options:
    client.setsockopt(*option)
client.bind(("127.0.0.1", 0))
source = client.getsockname()
client.setblocking(False)
outcomes["begun"] = client.connect_ex(at) in (0, errno.EINPROGRESS)
select.select([], [client], [])
outcomes["kept"] = [client.getsockopt(*option[:2]) for option in options]
outcomes["source"] = [client.getsockname() == source, os.get_blocking(client.fileno())]
server.close()
attempt("closed", dial, *at)
attempt("again", serve, *at)
for _ in range(300):
    with socket.socket() as finder:
        finder.bind(("127.0.0.1", 0))
        at = finder.getsockname()
with serve(*at):
    attempt("found free", dial, *at)
report()
"""
    inside = stage.probe(code)
    assert inside == stage.control(code)
    assert (inside["closed"], inside["found free"]) == ("ECONNREFUSED", "ok")


def test_a_wildcard_is_loopback_alone(stage, host_server):
    port = host_server.getsockname()[1]
    code = f"""{HELPERS}
port = {port}
six = serve("::", port)
dial("::1", port), dial("127.0.0.1", port)
four, bare = serve("0.0.0.0", port), socket.socket()
bare.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
bare.listen()
dial("127.0.0.1", port), dial("127.0.0.1", bare.getsockname()[1])
attempt("untie", four.setsockopt, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")
report(names=[four.getsockname(), six.getsockname()[:2], four.accept()[0].getsockname()],
       real=[real_name(server)[0][:4] for server in (four, bare)],
       device=four.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16).decode())
"""
    assert stage.probe(code) == {
        "names": [["0.0.0.0", port], ["::", port], ["127.0.0.1", port]],
        "real": ["127.", "127."],
        "device": "lo\0",
        "untie": "EPERM",
    }


def start_waiting(stage, code):
    """A run that prints a line, and goes on when it is sent one."""
    program = stage.make_file(stage.make_folder(), "run.py", hosts.PRELUDE + code)
    settings = ["--set", "isolation=landlock", "--set", "validator.mode=off", "--audit", "off"]
    command = [stage.binary, "run", "--python", hosts.PYTHON, *settings, program]
    return stage.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_two_runs_and_the_host_share_a_port_and_reach_only_themselves(stage, host_server):
    port = host_server.getsockname()[1]
    first = f"""{HELPERS}
import select
server, other = serve("127.0.0.1", {port}), serve("127.0.0.1")
print(json.dumps([real_name(server), real_name(other), other.getsockname()]), flush=True)
sys.stdin.readline()
print(len(select.select([server, other], [], [], 0)[0]))
"""
    with start_waiting(stage, first) as running:
        places = json.loads(running.stdout.readline())
        second = f"""{HELPERS}
for place in {places} + [("127.0.0.1", {port})]:
    attempt(str(place), dial, *place)
server = serve("127.0.0.1", {port})
dial("127.0.0.1", {port}).send(b"a")
report(own=server.accept()[0].recv(1).decode())
"""
        inside = stage.probe(second)
        assert running.communicate("\n")[0] == "0\n"
    assert inside.pop("own") == "a"
    assert list(inside.values()) == ["ECONNREFUSED"] * 4
    assert not select.select([host_server], [], [], 0)[0]


def test_another_run_is_not_reached_through_the_proxy(stage, host_server):
    first = f"""{HELPERS}
import select
server = serve("127.0.0.1")
print(json.dumps(real_name(server)), flush=True)
sys.stdin.readline()
print(len(select.select([server], [], [], 0)[0]))
"""
    with start_waiting(stage, first) as running:
        host, port = json.loads(running.stdout.readline())
        hosts_own = "{}:{}".format(*host_server.getsockname())
        second = f"""{HELPERS}
for place in ("{host}:{port}", "[::ffff:{host}]:{port}", "{hosts_own}"):
    client = dial("127.0.0.1", int(os.environ["http_proxy"].rsplit(":")[-1]))
    client.send(f"CONNECT {{place}} HTTP/1.1\\r\\nHost: {{place}}\\r\\n\\r\\n".encode())
    outcomes[place] = client.recv(12).decode()[-3:]
report()
"""
        wide = ["--allow-host", "any", "--set", "network.allow_private=[127.0.0.0/8]"]
        answers = stage.probe(second, *wide)
        assert running.communicate("\n")[0] == "0\n"
    assert list(answers.values()) == ["403", "403", "200"]


@pytest.mark.parametrize("end", ["server.close()", "server.shutdown(socket.SHUT_RD)"])
def test_nobody_can_listen_where_the_runs_listener_was(stage, end):
    code = f"""{HELPERS}
server = socket.socket()
server.bind(("127.0.0.1", 0))
server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
server.listen()
place = real_name(server)
{end}
print(json.dumps(place), flush=True)
sys.stdin.readline()
"""
    with start_waiting(stage, code) as running:
        usurper = f"""
            host, port = {running.stdout.readline().strip()}
            def usurp(host, *options):
                with socket.socket() as server:
                    server.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
                    for option in options:
                        server.setsockopt(socket.SOL_SOCKET, option, 1)
                    server.bind((host, port))
                    server.listen()
            attempt("there", usurp, host, socket.SO_REUSEADDR)
            attempt("wildcard", usurp, "0.0.0.0", socket.SO_REUSEADDR)
            attempt("shared wildcard", usurp, "0.0.0.0", socket.SO_REUSEADDR, socket.SO_REUSEPORT)
            report()
        """
        during = stage.control(usurper)
        running.communicate("\n")
    assert set(during.values()) == {"EADDRINUSE"}
    assert set(stage.control(usurper).values()) == {"ok"}


def test_the_ports_of_a_run_are_bounded(stage):
    code = f"""{HELPERS}
held = []
attempt("many", lambda: [held.append(serve("127.0.0.1")) for _ in range(200)])
held.pop().close()
attempt("after closing", serve, "127.0.0.1")
report()
"""
    assert stage.probe(code) == {"many": "ENOBUFS", "after closing": "ok"}


@pytest.mark.lengthy
def test_the_selftest_tries_the_loopback(stage):
    names = ("own_port", "closed_listener", "address_race", "listen_outward")
    stage.selftest("landlock", *(f"network.{name}" for name in names))


def test_a_web_server_and_its_client_share_a_run(run_either, host_server):
    port = host_server.getsockname()[1]
    code = f"""
import subprocess, sys, time, urllib.request
command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "{port}"]
subprocess.Popen(command, stdout=subprocess.DEVNULL)
for _ in range(600):
    try:
        print(urllib.request.urlopen("http://localhost:{port}/page").read().decode())
        break
    except OSError:
        time.sleep(0.05)
"""
    result = run_either(code, files={"page": b"served"})
    assert (result.stdout, list(result.denials)) == ("served\n", []), result
