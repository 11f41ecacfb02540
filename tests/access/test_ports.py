"""forward() and --publish. Every server is the test's own."""

import asyncio
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import fumehood
from support import ports, web
from support.service import is_listening


@pytest.fixture
def executor(is_remote, server, make_executor):
    return server.executor() if is_remote else make_executor()


@pytest.fixture
def session(executor):
    with executor.session() as opened:
        assert opened.run(ports.SERVER + "listen(8000)").ok
        yield opened


def test_a_forward_carries_any_tcp_from_loopback_alone(session):
    with session.forward(8000) as forward:
        assert forward.url == f"http://127.0.0.1:{forward.port}"
        ports.check_any_tcp(forward.port)
        with ThreadPoolExecutor(20) as pool:
            assert all(pool.map(ports.echoes, [forward.port] * 40))
        with open("/proc/net/tcp") as table:
            rows = [row.split() for row in table]
        suffix = f":{forward.port:04X}"
        assert [r[1] for r in rows if r[3] == "0A" and r[1].endswith(suffix)] == [
            f"0100007F{suffix}"
        ]
        left_open = ports.connect(forward.port, b"ehi")
        assert left_open.recv(2) == b"hi"
    with left_open, pytest.raises(ConnectionResetError):
        left_open.recv(1)
    assert not is_listening(forward.port)


def test_a_forward_reaches_its_own_session_and_nothing_else(executor, session, tmp_path):
    with web.serve(tmp_path) as of_the_host, executor.session() as other:
        assert ports.is_reset(other.forward(8000).port)
        assert ports.is_reset(session.forward(of_the_host.server_port).port, b"GET / HTTP/1.0\n\n")
        assert of_the_host.connections == 0
        late = other.forward(8001)
        assert ports.is_reset(late.port)
        assert other.run(ports.SERVER + "listen(8001, '0.0.0.0')").ok
        assert ports.echoes(late.port)
        for wrong in 0, 65536, "80", True:
            with pytest.raises(fumehood.InvalidRequestError, match="port must be"):
                other.forward(wrong)
        with pytest.raises(fumehood.InvalidRequestError, match="in use"):
            other.forward(8000, local_port=of_the_host.server_port)
    assert not is_listening(late.port)
    with pytest.raises(fumehood.NotFoundError):
        other.forward(8000)


@pytest.mark.needs_level("namespaces")
def test_a_crowd_at_a_stalled_server_does_not_end_its_session(make_executor, tmp_path):
    """Each connection holds up the init, which a step asks about git's guards."""
    (tmp_path / ".git/hooks").mkdir(parents=True)
    executor = make_executor({"isolation": "namespaces"}, work_dir=tmp_path)
    with executor.session() as session, ExitStack() as stack:
        assert session.run("import socket; s = socket.create_server(('', 8000), backlog=0)").ok
        forwards = [session.forward(8000) for _ in range(45)]
        for forward in forwards * 8:
            stack.enter_context(ports.connect(forward.port, b""))
        result = session.run("s.close()")
        assert result.ok, result
        assert session.run(ports.SERVER + "listen(8001)").ok
        assert ports.echoes(session.forward(8001).port)


def test_asyncio_forwards_and_a_listener_on_ipv6_is_found(is_remote, server, level):
    options = server.options if is_remote else {"policy": {"isolation": level}}

    async def fetch():
        async with fumehood.AsyncExecutor(**options).session() as session:
            if not (await session.run(ports.SERVER + "listen(8000, '::1')")).ok:
                pytest.skip("this host has no IPv6")
            async with session.forward(8000) as forward:
                assert ports.echoes(forward.port)
            return forward.port

    assert not is_listening(asyncio.run(fetch()))


def test_publish_carries_any_tcp_and_the_last_answer(binary, where):
    code = ports.UNTIL_ASKED + "; print(input())"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([binary, "run", *where, "-p", "0:8000", "-c", code], **pipes) as run:
        try:
            port = int(re.search(rb"127.0.0.1:(\d+)", run.stderr.readline())[1])
            ports.await_echo(port)
            ports.check_any_tcp(port)
            run.stdin.write(b"typed\n")
            run.stdin.flush()
            with ports.connect(port, b"q") as sock:
                assert len(ports.read_all(sock)) == 3_000_000
            assert run.communicate(timeout=60) == (b"typed\n", b"") and run.returncode == 0
        finally:
            run.kill()
    assert not is_listening(port)


def test_publish_refuses_what_it_cannot_do(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {f"{taken.getsockname()[1]}": "in use"}
        cases |= dict.fromkeys(["0", "", "x", "70000", "1:0", "0.0.0.0:80:80"], "HOST_PORT:PORT")
        for flag, cause in cases.items():
            done = cli("exec", "--publish", flag, "--", "echo", "ran")
            assert (done.returncode, done.stdout) == (125, "") and cause in done.stderr


OWN_SITE = """
import http.server, sys, threading, urllib.request
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        secret = self.headers["Proxy-Authorization"]
        self.wfile.write(f"HTTP/1.0 200 OK\\r\\n\\r\\nown {self.path} {secret}".encode())
own = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
threading.Thread(target=own.serve_forever, daemon=True).start()
for url in "http://localhost:8000/a", "http://127.0.0.1:8000/b", *sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url).read().decode())
    except OSError as error:
        print(error.code)
"""


def test_a_port_of_the_hosts_loopback_leaves_the_run_its_own(make_executor, tmp_path):
    (tmp_path / "page").write_text("the host's")
    with web.serve(tmp_path) as allowed, web.serve(tmp_path) as other:
        urls = [f"{allowed.url}/page", f"{other.url}/page"]
        result = make_executor(policy=web.allowing(allowed)).run(OWN_SITE, args=urls)
        assert result.stdout.splitlines() == ["own /a None", "own /b None", "the host's", "403"]
        assert [denial.target for denial in result.denials] == [other.host]
        assert other.connections == 0
        # The password of a company's proxy is in each request that is written for it.
        policy = web.allowing(allowed, proxy=f"http://user:secret@{other.host}")
        result = make_executor(policy=policy).run(OWN_SITE)
        assert result.stdout.splitlines() == ["own /a None", "own /b None"]
        assert other.connections == 0
