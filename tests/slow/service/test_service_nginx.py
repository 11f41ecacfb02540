"""Two replicas behind a real nginx, configured by deploy/nginx/fumehood.conf."""

import asyncio
import filecmp
import itertools
import os
import ssl
import subprocess
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

import fumehood
from support import ports
from support.service import (
    SLEEP,
    Service,
    adapt,
    free_port,
    is_listening,
    reserve_port,
    running,
    wait_for,
)

MAIN = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log access.log;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    include fumehood.conf;
}
"""


@dataclass
class Site:
    replicas: list
    port: int
    certificate: str
    access_log: object
    plain_port: int  # with no TLS, for the command line

    def executor(self, kind=fumehood.Executor, host="localhost", tenant="acme", **options):
        options.setdefault("ssl_context", ssl.create_default_context(cafile=self.certificate))
        token = self.replicas[0].tokens[tenant]
        return kind(url=f"https://{host}:{self.port}", token=token, max_retry_wait=0, **options)

    def total(self, name, **labels):
        return sum(replica.metric(name, **labels) for replica in self.replicas)


def make_certificate(folder):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
    files = "-keyout key.pem -out certificate.pem"
    subprocess.run(
        f"{command} {names} {files}".split(), cwd=folder, check=True, capture_output=True
    )


@pytest.fixture
def site(binary, tmp_path):
    make_certificate(tmp_path)
    (tmp_path / "replicas.key").write_text(os.urandom(32).hex())
    config = {
        "drain": {"delay": "2s"},
        "replicas": {"key_file": "../replicas.key"},
        "tenants": {"acme": {}, "coder": {"policy": {"profile": "coding"}}},
    }
    with ExitStack() as stack:
        tokens = {}
        replicas = [
            stack.enter_context(
                Service(binary, tmp_path / name, config, tokens=tokens, replica=True)
            )
            for name in "ab"
        ]
        port = stack.enter_context(reserve_port()).getsockname()[1]
        plain_port = stack.enter_context(reserve_port()).getsockname()[1]
        places = {
            "127.0.0.1:8081": replicas[0].address,
            "127.0.0.1:8082": replicas[1].address,
            "listen 443": f"listen 127.0.0.1:{plain_port}; listen 127.0.0.1:{port}",
            "/etc/fumehood/tls": tmp_path,
        }
        (tmp_path / "fumehood.conf").write_text(adapt("nginx/fumehood.conf", places))
        (tmp_path / "nginx.conf").write_text(MAIN)
        stack.enter_context(running("nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"))
        wait_for(lambda: is_listening(port), "nginx")
        yield Site(
            replicas, port, tmp_path / "certificate.pem", tmp_path / "access.log", plain_port
        )


def test_the_client_verifies_https(site):
    assert site.executor().run("print(6 * 7)").stdout == "42\n"
    assert asyncio.run(site.executor(fumehood.AsyncExecutor).run("print(1)")).stdout == "1\n"
    with pytest.raises(fumehood.UnavailableError, match="self.signed"):
        site.executor(ssl_context=None).run("pass")
    with pytest.raises(fumehood.UnavailableError, match="mismatch"):
        site.executor(host="127.0.0.1").run("pass")
    assert sum(len(replica.records()) for replica in site.replicas) == 2


def test_output_streams_and_a_hang_up_cancels_through_the_proxy(site):
    def leave(stream, text):
        raise InterruptedError(text)

    with pytest.raises(InterruptedError, match="started"):
        site.executor().run(SLEEP, on_output=leave)
    (record,) = wait_for(lambda: [r for replica in site.replicas for r in replica.records()])
    assert record["status"] == "cancelled"


def test_a_cancel_works_whichever_replica_it_reaches(site):
    cancel = fumehood.Cancellation()
    result = site.executor().run(SLEEP, cancel=cancel, on_output=lambda *_: cancel.cancel())
    assert result.status == "cancelled"
    wait_for(lambda: site.total("fumehood_running", tenant="acme") == 0)


def test_a_port_is_forwarded_whichever_replica_is_asked(site):
    with site.executor().session() as session, session.forward(8000) as forward:
        assert session.run(ports.SERVER + "listen(8000)").ok
        for _ in range(2):
            ports.check_any_tcp(forward.port)
    assert site.total("fumehood_forwarded_total") >= 4


def test_a_terminal_and_a_published_port_pass_the_proxy(site, binary):
    port = free_port()
    code = ports.UNTIL_ASKED + "; print(sys.stdin.isatty(), input())"
    flags = ["--server", f"127.0.0.1:{site.plain_port}", "--tty", "--publish", f"{port}:8000"]
    env = {**os.environ, "FUMEHOOD_TOKEN": site.replicas[0].tokens["acme"]}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([binary, "run", *flags, "-c", code], env=env, **pipes) as run:
        try:
            ports.await_echo(port)
            ports.check_any_tcp(port)
            with ports.connect(port, b"q") as sock:
                ports.read_all(sock)
            assert run.communicate(b"typed\n", timeout=60)[0] == b"typed\r\nTrue typed\r\n"
        finally:
            run.kill()
    assert site.total("fumehood_forwarded_total") > 0


def test_a_session_keeps_its_state_whichever_replica_is_asked(site):
    content = os.urandom(20_000_000)
    with site.executor().session() as session:
        session.run("x = 0")
        for _ in range(6):
            assert session.run("x += 1").ok
        assert session.run("print(x)").stdout == "6\n"
        for name in "a/b c", "d?e%2F":
            session.write_file(name, content)
            assert session.read_file(name) == content
    assert site.total("fumehood_forwarded_total") > 0
    assert site.total("fumehood_sessions") == 0


def peak_bytes(replica):
    with open(f"/proc/{replica.process.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


@pytest.mark.timeout(600)
def test_a_gibibyte_passes_the_proxy_and_both_replicas_in_constant_memory(site, tmp_path):
    sent, back = tmp_path / "sent", tmp_path / "back"
    with sent.open("wb") as file:
        for start in range(0, 1 << 30, 1 << 24):
            file.seek(start)
            file.write(os.urandom(1 << 16))
        file.truncate(1 << 30)
    holder, other = site.replicas
    with holder.executor("coder").session() as opened:
        session = site.executor(tenant="coder").session(id=opened.id)

        def await_the_others_turn():
            before = other.metric("fumehood_forwarded_total")
            while other.metric("fumehood_forwarded_total") == before:
                session.stat(".")
            session.stat(".")  # the proxy takes them in turn

        tracemalloc.start()
        try:
            for move in lambda: session.upload(sent, "big"), lambda: session.download("big", back):
                await_the_others_turn()
                before = other.metric("fumehood_forwarded_total")
                move()
                assert other.metric("fumehood_forwarded_total") == before + 1
            assert tracemalloc.get_traced_memory()[1] < 16 << 20
        finally:
            tracemalloc.stop()
    assert filecmp.cmp(sent, back, shallow=False)
    assert max(map(peak_bytes, site.replicas)) < 64 << 20
    back.unlink()


def test_a_refusal_in_the_middle_of_an_upload_comes_through_the_proxy(site, tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(1 << 30)
    with site.executor().session() as session:
        for _ in site.replicas:
            with pytest.raises(fumehood.InvalidRequestError, match=r"limits\.file_size"):
                session.upload(tmp_path / "big", "big")


def test_restarts_and_rotations_under_load_fail_no_request(site):
    stop, numbers, done = threading.Event(), itertools.count(), []

    def load():
        executor = site.executor()
        while not stop.is_set():
            number = next(numbers)
            code = f"import time; time.sleep({number % 3 / 20}); print({number})"
            assert executor.run(code, agent_id=str(number)).stdout == f"{number}\n"
            done.append(number)

    def await_runs(replica):
        before = len(replica.records())
        wait_for(lambda: len(replica.records()) > before + 10 or any(c.done() for c in clients))

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(load) for _ in range(4)]
        try:
            for replica, other in [site.replicas, site.replicas[::-1]] * 2:
                replica.stop()
                other.reload()
                await_runs(other)
                replica.start()
                await_runs(replica)
        finally:
            stop.set()
    for client in clients:
        client.result()
    records = [record for replica in site.replicas for record in replica.records()]
    assert sorted(int(record["agent_id"]) for record in records) == sorted(done)
    assert {line.split()[8] for line in site.access_log.read_text().splitlines()} == {"200"}


def test_a_run_on_a_replica_that_dies_is_not_sent_to_the_other(site):
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(site.executor().run, SLEEP)
        wait_for(lambda: site.total("fumehood_running", tenant="acme"))
        other, holder = sorted(
            site.replicas, key=lambda r: r.metric("fumehood_running", tenant="acme")
        )
        holder.process.kill()
        holder.process.wait()
        with pytest.raises(fumehood.ConnectionLostError):
            call.result()
    assert other.metric("fumehood_queue_duration_seconds_count", tenant="acme") == 0
    other.stop()
    with pytest.raises(fumehood.UnavailableError, match="no replica is ready"):
        site.executor().run("pass")
