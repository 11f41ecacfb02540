"""The allowlist proxy, from inside a run. Every server is the test's own, on loopback."""

import hashlib
import os
import random
import shutil
import socket
import struct
import subprocess
import threading
import time
from email.utils import parsedate_to_datetime

import pytest

from support import web
from support.proxied import PRELUDE, lines, logged


def targets(result):
    return [denial.target for denial in result.denials if denial.kind == "network"]


def test_urllib_reaches_an_allowed_host_and_no_other(
    run_either, site, tls_site, other_site, certificate, log
):
    urls = [f"{each.url}/hello" for each in (site, tls_site, other_site)]
    (plain, secure, refused), result = lines(
        run_either,
        f"for url in {urls}: print(get(url))",
        policy=logged(web.allowing(site, tls_site), log),
        files={"ca.pem": certificate.read_bytes()},
    )
    assert plain == secure == "hello"
    assert "403" in refused and "network.allow" in refused
    assert other_site.connections == 0
    assert targets(result) == [other_site.host]
    assert f"--allow-host {other_site.host}" in result.denials[0].hint
    rows = web.read_record(log)["network"]
    assert [(row["host"], row["port"], row["allowed"]) for row in rows] == [
        ("localhost", site.server_port, True),
        ("localhost", tls_site.server_port, True),
        ("localhost", other_site.server_port, False),
    ]
    assert rows[0]["address"] == "127.0.0.1" and rows[0]["connections"] == 1
    assert rows[0]["bytes_sent"] > 0 and rows[0]["bytes_received"] > len("hello")


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl_by_the_command_line(cli, level, site, tls_site, certificate):
    script = f"""curl -sS {site.url}/hello; curl -sS --proxytunnel {site.url}/hello
        curl -sS --cacert {certificate} {tls_site.url}/hello
        echo chunks | curl -sS -X POST -T - {site.url}/echo"""
    done = cli(
        *("run", "-l", "sh", "--set", f"isolation={level}", "--read", certificate),
        *("--allow-host", site.host, "--allow-host", tls_site.host),
        *("--set", "network.allow_private=127.0.0.0/8", "-c", script),
    )
    assert (done.stdout, done.stderr) == ("hellohellohellochunks\n", "")


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_clones(make_executor, pages, site, tls_site, certificate):
    subprocess.run(
        "git init -q source && cd source && echo cloned >file && git add file && "
        "git -c user.name=test -c user.email=test@localhost commit -qm file && "
        "git update-server-info",
        shell=True,
        check=True,
        cwd=pages,
    )
    result = make_executor(policy=web.allowing(site, tls_site)).run(
        f"git clone -q {site.url}/source/.git a && cat a/file && "
        f"GIT_SSL_CAINFO=$PWD/ca.pem git clone -q {tls_site.url}/source/.git b && cat b/file",
        language="sh",
        files={"ca.pem": certificate.read_bytes()},
    )
    assert result.stdout == "cloned\ncloned\n", result.stderr


def test_large_transfers_at_once_arrive_whole(make_executor, pages, site):
    contents = [random.Random(seed).randbytes(3_000_000) for seed in range(4)]
    for number, content in enumerate(contents):
        (pages / str(number)).write_bytes(content)
    code = f"""
import hashlib, time
from concurrent.futures import ThreadPoolExecutor
def there_and_back(number):
    answer = urllib.request.urlopen(f"{site.url}/{{number}}")
    time.sleep(0.05)  # so that the proxy has to hold data back
    echoed = urllib.request.urlopen("{site.url}/echo", answer.read()).read()
    return hashlib.sha256(echoed).hexdigest()
print(*ThreadPoolExecutor(4).map(there_and_back, range(4)), sep="\\n")
"""
    digests, _ = lines(make_executor(policy=web.allowing(site)), code)
    assert digests == [hashlib.sha256(content).hexdigest() for content in contents]


def test_there_is_no_way_round_the_proxy(make_executor, site, other_site):
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(site.server_address)
        code = f"""
for kind, address in [
    (socket.SOCK_STREAM, {other_site.server_address}), (socket.SOCK_DGRAM, {site.server_address})
]:
    try:
        direct = socket.socket(type=kind)
        direct.connect(address)
        direct.send(b"x")
    except OSError:
        pass
print(get("{site.url}/hello"))
"""
        assert lines(make_executor(policy=web.allowing(site)), code)[0] == ["hello"]
        assert (site.connections, other_site.connections) == (1, 0)
        datagrams.sendto(b"control", site.server_address)
        assert datagrams.recv(100) == b"control"


def test_a_listed_host_on_loopback_needs_allow_private_too(make_executor, site, log):
    port = site.server_port
    spellings = ["localhost", "LocalHost.", "127.0.0.1", "127.1", "0x7f000001", "[::ffff:7f00:1]"]
    code = f"""
for host in {spellings}:
    print(ask(f"GET http://{{host}}:{port}/hello HTTP/1.0\\r\\n\\r\\n").recv(12).decode())
"""
    for allow in ["any"], [site.host, f"127.0.0.1:{port}"]:
        closed = make_executor(policy=logged({"network": {"allow": allow}}, log))
        answers, result = lines(closed, code)
        assert answers == ["HTTP/1.1 403"] * len(spellings)
        assert {"network.allow_private" in denial.hint for denial in result.denials} == {True}
        assert web.destinations(log).keys() == {
            ("localhost", "private_address"),
            ("127.0.0.1", "private_address"),
        }
    assert site.connections == 0
    opened = make_executor(policy=web.allowing(allow=["any"]))
    assert lines(opened, code)[0] == ["HTTP/1.1 200"] * len(spellings)


def test_another_name_does_not_reach_the_server(make_executor, site, tls_site, certificate, log):
    code = f"""
print(get("{site.url}/hello", Host="other.test"))
context = ssl.create_default_context(cafile="ca.pem")
context.check_hostname = False
for name in "other.test", None, "localhost":
    try:
        print(context.wrap_socket(tunnel("{tls_site.host}"), server_hostname=name).version())
    except OSError:
        print("cut")
"""
    (header, *handshakes), result = lines(
        make_executor(policy=logged(web.allowing(site, tls_site), log)),
        code,
        files={"ca.pem": certificate.read_bytes()},
    )
    assert "403" in header and site.connections == 0
    assert handshakes == ["cut", "cut", "TLSv1.3"]
    assert targets(result) == [site.host, tls_site.host]
    assert web.destinations(log)["localhost", "wrong_name"]["connections"] == 2


def test_another_protocol_passes_on_its_own_port(make_executor):
    def greet_and_echo():
        with server.accept()[0] as peer:
            peer.sendall(b"ready")
            peer.sendall(peer.makefile("rb").read())

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=greet_and_echo, daemon=True).start()
        host = f"127.0.0.1:{server.getsockname()[1]}"
        code = f"""
peer = tunnel("{host}")
print(peer.recv(5).decode())
peer.sendall(b"ping")
peer.shutdown(socket.SHUT_WR)
print(peer.makefile().read())
"""
        assert lines(make_executor(policy=web.allowing(allow=[host])), code)[0] == ["ready", "ping"]


def test_connections_are_limited_for_each_run(make_executor, site):
    executor = make_executor(policy=web.allowing(site, max_connections=2))
    code = f"for _ in range(3): print(get('{site.url}/hello'))"
    with executor.session() as session:
        for runner in executor, executor, session, session:
            answers, result = lines(runner, code)
            assert answers[:2] == ["hello", "hello"] and "max_connections" in answers[2]
            assert ["network.max_connections" in denial.hint for denial in result.denials] == [True]
    assert site.connections == 8


def test_bytes_are_limited_in_both_directions(make_executor, pages, site, log):
    (pages / "small").write_text("x" * 900_000)
    (pages / "large").write_text("x" * 1_100_000)
    executor = make_executor(policy=logged(web.allowing(site, max_bytes="1MiB"), log))
    assert lines(executor, f"print(len(get('{site.url}/small')))")[0] == ["900000"]
    for call in f"'{site.url}/large'", f"'{site.url}/echo', bytes(1_100_000)":
        result = executor.run(PRELUDE + f"urllib.request.urlopen({call}).read()")
        assert not result.ok
        assert "network.max_bytes" in result.denials[0].hint
        passed = web.destinations(log)["localhost", None]
        assert 0 < passed["bytes_sent"] + passed["bytes_received"] <= 1 << 20


def test_garbage_and_floods_harm_only_their_own_connections(make_executor, site, other_site, log):
    code = f"""
print(ask("\\x00\\x1b[2J").recv(12).decode())
idle = [ask("GET ") for _ in range(150)]
for each in idle: each.close()
print(get("{site.url}/hello"))
for port in range(1, 401):
    with ask(f"CONNECT refused.localhost:{{port}} HTTP/1.1\\r\\n\\r\\n") as proxy:
        assert proxy.recv(12) == b"HTTP/1.1 403"
print(get("{other_site.url}/hello"))
"""
    executor = make_executor(policy=logged(web.allowing(site, other_site), log))
    answers, result = lines(executor, code)
    assert answers[:2] == ["HTTP/1.1 400", "hello"]
    # What the record has no room to name does not happen, and is counted.
    assert "Too many destinations" in answers[2] and other_site.connections == 0
    assert sum(row["connections"] for row in web.read_record(log)["network"]) == 403
    assert result.denials[0].target == "the proxy" and len(result.denials) <= 32
    assert {(None, "malformed"), ("localhost", None)} <= web.destinations(log).keys()


def test_a_dead_host_is_recorded_but_is_no_denial(make_executor, log):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        executor = make_executor(policy=logged(web.allowing(allow=[host]), log))
        (answer,), result = lines(executor, f"print(get('http://{host}/'))")
    assert "502" in answer and not result.denials
    assert web.destinations(log).keys() == {("127.0.0.1", "unreachable")}


@pytest.mark.parametrize("reset", [False, True])
def test_a_download_that_the_server_breaks_off_does_not_pass_for_whole(make_executor, pages, reset):
    class Breaking(web.Handler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\npart")
            self.close_connection = True
            if reset:
                self.request.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0)
                )
                os.close(self.request.detach())

    with web.serve(pages, handler=Breaking) as site:
        (answer,), _ = lines(make_executor(policy=web.allowing(site)), f"print(get('{site.url}'))")
    assert "reset by peer" in answer if reset else answer == "part", answer


def test_the_proxys_own_answers_are_dated(make_executor, site):
    code = f"""
for host in "{site.host}", "refused.localhost:1":
    print(ask(f"CONNECT {{host}} HTTP/1.1\\r\\n\\r\\n").recv(999).decode().splitlines()[1])
"""
    answers, _ = lines(make_executor(policy=web.allowing(site)), code)
    dates = [parsedate_to_datetime(line.removeprefix("Date: ")).timestamp() for line in answers]
    assert dates == [pytest.approx(time.time(), abs=600)] * 2


def test_loopback_is_the_runs_own_unless_the_policy_names_it(run_either):
    code = """
import http.server, threading
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(get(f"http://127.0.0.1:{server.server_port}/mine"))
"""
    policy = {"network": {"allow": ["unused.test"]}}
    result = run_either(PRELUDE + code, policy=policy, files={"mine": b"mine"})
    assert result.stdout == "mine\n" and not result.denials, result
