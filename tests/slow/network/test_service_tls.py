"""The service's own TLS, and --server https://."""

import json
import os
import random
import shutil
import signal
import socket
import ssl
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

import fumehood
from support import web
from support.service import SLEEP, Service, descendants, read_reply, wait_for

SERVE = "import http.server as h; s = h.HTTPServer(('127.0.0.1', 8000), h.SimpleHTTPRequestHandler)"


def new_pair(folder, name="localhost"):
    folder.mkdir(exist_ok=True)
    return web.make_certificate(folder, name)


def config_for(certificate, server=(), **more):
    pair = {"tls_cert": str(certificate), "tls_key": str(certificate.with_name("key.pem"))}
    return {"server": pair | dict(server), "tenants": {"acme": {}}, **more}


@contextmanager
def serving(binary, folder, certificate, *, trust=None, server=(), more=None, **options):
    service = Service(binary, folder, config_for(certificate, server, **more or {}), **options)
    service.trust = ssl.create_default_context(cafile=trust or certificate)
    with service:
        yield service


@pytest.fixture
def certificate(tmp_path):
    return new_pair(tmp_path / "pair")


@pytest.fixture
def service(binary, tmp_path, certificate):
    with serving(binary, tmp_path / "service", certificate) as started:
        yield started


def helpers(service):
    found = []
    for pid in descendants(service.process.pid):
        with suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "fumehood-tls\n":
                found.append(pid)
    return found


def shown(service):
    with socket.create_connection(("127.0.0.1", service.port)) as sock:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return ssl.DER_cert_to_PEM_cert(context.wrap_socket(sock).getpeercert(True))


def exercise(opener, user, tmp_path):
    """A session that one server holds, used through another or the same."""
    data = random.Random(1).randbytes(12 << 20)
    (tmp_path / "up").write_bytes(data)
    with opener.executor(ssl_context=opener.trust).session() as held:
        session = user.executor(ssl_context=user.trust).session(id=held.id)
        session.upload(tmp_path / "up", "big")
        session.download("big", tmp_path / "down")
        assert (tmp_path / "down").read_bytes() == data
        assert session.run(SERVE).ok
        session.run("import threading; threading.Thread(target=s.serve_forever).start()")
        with session.forward(8000) as port:
            assert urllib.request.urlopen(f"{port.url}/big").read() == data


def test_files_and_ports(service, tmp_path):
    exercise(service, service, tmp_path)


def test_a_stream_comes_as_it_is_made_and_hanging_up_cancels(service):
    with service.send("POST /v1/run", {"code": SLEEP, "stream": True}) as sock:
        seen = b""
        while b"stdout" not in seen:
            seen += sock.recv(4096) or pytest.fail(repr(seen))
    wait_for(lambda: service.audit_path.exists() and service.records(), "the record")
    assert "cancelled" in json.dumps(service.records())


def test_many_clients_at_once_and_requests_sent_together(service):
    def ask(_):
        with service.connect() as sock:
            sock.sendall(
                service.head("GET /healthz") * 20 + service.head("GET /healthz", None, last)
            )
            return sock.makefile("rb").read().count(b"HTTP/1.1 200")

    last = {"Connection": "close"}
    with ThreadPoolExecutor(64) as pool:
        assert set(pool.map(ask, range(128))) == {21}
    (helper,) = helpers(service)
    if not os.geteuid():  # it lets nobody else look
        wait_for(lambda: len(os.listdir(f"/proc/{helper}/fd")) < 10, "its connections to close")


def test_a_refusal_is_read_though_the_body_is_not(binary, tmp_path, certificate):
    with serving(binary, tmp_path / "s", certificate, server={"max_body": "1KiB"}) as service:
        assert "1KiB" in service.run("#" * 300_000).problem(413)


def test_plain_http_is_told_and_nonsense_is_dropped(service):
    with socket.create_connection(("127.0.0.1", service.port), 60) as sock:
        sock.sendall(service.head("GET /healthz"))
        assert "https://" in read_reply(sock).problem(400)
    with socket.create_connection(("127.0.0.1", service.port), 60) as sock:
        sock.sendall(b"\x16\x03\x01\x00\x05hello")
        with suppress(ConnectionResetError):
            assert b"HTTP" not in sock.makefile("rb").read()
    assert service.run("print(1)").json["stdout"] == "1\n"


def test_the_log_has_the_clients_own_address(service):
    with service.send("POST /v1/run", {}, None, {"Authorization": "Bearer wrong"}) as sock:
        read_reply(sock).problem(401)
        address = "{}:{}".format(*sock.getsockname())
    service.wait_for_log(address)


def test_silent_clients_are_cut_off_and_lock_nobody_out(binary, tmp_path, certificate):
    limits = {"client_timeout": "2s", "max_connections": 8}
    with (
        serving(binary, tmp_path / "s", certificate, server=limits) as service,
        ExitStack() as stack,
    ):
        silent = [
            stack.enter_context(socket.create_connection(("127.0.0.1", service.port), 60))
            for _ in range(30)
        ]
        silent[-1].sendall(b"\x16\x03\x01\x40")
        assert service.request("GET /healthz").status == 200
        assert [sock.recv(1) for sock in silent] == [b""] * 30


def test_reload(service, certificate, tmp_path):
    first, kept = certificate.read_text(), service.connect()
    second = new_pair(tmp_path / "second")
    shutil.copy(second, certificate)
    service.process.send_signal(signal.SIGHUP)
    service.wait_for_log("keeping the old TLS certificate: server.tls_key is not")
    assert shown(service) == first

    # The helper's successor has the pair that is in force, not the one on disk.
    os.kill(*wait_for(lambda: len(helpers(service)) == 1 and helpers(service)), signal.SIGKILL)
    service.wait_for_log("connections were lost")
    assert shown(service) == first
    kept.close()

    with service.connect() as kept:
        shutil.copy(second.with_name("key.pem"), certificate.with_name("key.pem"))
        service.config_path.write_text("not: [a configuration")
        service.process.send_signal(signal.SIGHUP)
        service.wait_for_log("a new TLS certificate")
        assert shown(service) == second.read_text()
        kept.sendall(service.head("GET /healthz"))
        assert read_reply(kept).status == 200
    wait_for(lambda: len(helpers(service)) == 1, "the old helper to leave")


def test_the_helper_is_confined(service):
    (helper,) = helpers(service)
    lines = Path(f"/proc/{helper}/status").read_text().splitlines()
    status = dict(line.split(":\t", 1) for line in lines if ":\t" in line)
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)) == ("2", "1", 0)
    service.stop()
    assert not Path(f"/proc/{helper}").exists()


def test_files_as_editors_save_them(binary, tmp_path, certificate):
    trust = shutil.copy(certificate, tmp_path / "trust.pem")
    for path in certificate, certificate.with_name("key.pem"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").strip())
    with serving(binary, tmp_path / "s", certificate, trust=trust) as service:
        assert service.request("GET /healthz").status == 200


def test_what_is_wrong_at_the_start_is_named(binary, tmp_path, certificate):
    key = certificate.with_name("key.pem")
    web.openssl(key.parent, "pkey -in key.pem -aes128 -passout pass:word -out locked.pem")
    (tmp_path / "cut.pem").write_text((certificate.read_text() * 2)[:-100])
    expired = web.issue(tmp_path / "old", certificate, days=-1)
    other = new_pair(tmp_path / "other").with_name("key.pem")
    for words, config in {
        "go together": {"server": {"tls_cert": str(certificate)}, "tenants": {"acme": {}}},
        "server.tls_cert: can't read": config_for(tmp_path / "missing.pem"),
        "not a regular file": config_for(certificate, {"tls_key": str(tmp_path)}),
        "no whole certificate": config_for(certificate, {"tls_cert": str(key)}),
        "no private key": config_for(certificate, {"tls_key": str(certificate)}),
        "needs a password": config_for(certificate, {"tls_key": str(key.with_name("locked.pem"))}),
        "is not the key of": config_for(certificate, {"tls_key": str(other)}),
        "is damaged": config_for(certificate, {"tls_cert": str(tmp_path / "cut.pem")}),
        "has expired": config_for(expired),
        "server.tls_key": config_for(certificate, filesystem={"read": [str(key.parent)]}),
    }.items():
        service = Service(binary, tmp_path / "s", config)
        with pytest.raises(AssertionError, match=words):
            service.start()
        assert service.process.returncode == 125


def replica(binary, tmp_path, name, certificate, tokens, trust=None, **keys):
    (tmp_path / "replica.key").write_text("k" * 40)
    more = {"replicas": {"key_file": str(tmp_path / "replica.key"), **keys}}
    return serving(
        binary, tmp_path / name, certificate, trust=trust, more=more, tokens=tokens, replica=True
    )


@pytest.mark.parametrize("shared", [True, False], ids=["one certificate", "one authority"])
def test_replicas_pass_requests_on(binary, tmp_path, certificate, shared):
    pairs = [certificate if shared else web.issue(tmp_path / name, certificate) for name in "ab"]
    tokens, keys = {}, {} if shared else {"ca_file": str(certificate)}
    with (
        replica(binary, tmp_path, "one", pairs[0], tokens, certificate, **keys) as one,
        replica(binary, tmp_path, "two", pairs[1], tokens, certificate, **keys) as two,
    ):
        exercise(one, two, tmp_path)
        session = one.request("POST /v1/sessions", {}).json["session_id"]
        one.stop()
        assert "gone" in two.request(f"POST /v1/sessions/{session}/run", {"code": "1"}).problem(404)


@pytest.mark.parametrize("fault", ["self-signed", "IP address mismatch"])
def test_a_replica_must_prove_itself(binary, tmp_path, certificate, fault):
    """The one has the right name from nobody, and the other a wrong name from the authority."""
    if fault == "self-signed":
        theirs = new_pair(tmp_path / "theirs")
    else:
        theirs = web.issue(tmp_path / "theirs", certificate, "DNS:other.test")
    tokens = {}
    with (
        replica(binary, tmp_path, "one", theirs, tokens) as one,
        replica(binary, tmp_path, "two", certificate, tokens) as two,
    ):
        one.trust.check_hostname, one.trust.verify_mode = False, ssl.CERT_NONE
        session = one.request("POST /v1/sessions", {}).json["session_id"]
        two.request(f"POST /v1/sessions/{session}/run", {"code": "1"}).problem(502)
        two.wait_for_log(fault)


@pytest.fixture
def remotely(binary, service):
    def run(subcommand, *arguments, url=service.url, **env):
        return subprocess.run(
            [binary, *subcommand.split(), "--server", url, *map(str, arguments)],
            env={
                **os.environ,
                "FUMEHOOD_TOKEN": service.tokens["acme"],
                "SSL_CERT_FILE": "",
                **env,
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    return run


def test_the_command_line(remotely, certificate):
    trust = "--server-ca", certificate
    assert remotely("run", *trust, "-c", "print('x' * 900_000)").stdout == "x" * 900_000 + "\n"
    assert remotely("exec", *trust, "--tty", "--", "echo", "hi").stdout.strip() == "hi"
    assert "the server answered 403" in remotely("changes list", *trust).stderr
    assert remotely("check", *trust, "-c", "print(1)").returncode == 0
    for name in "FUMEHOOD_SERVER_CA", "SSL_CERT_FILE":
        assert remotely("run", "-c", "print(1)", **{name: str(certificate)}).stdout == "1\n"


def test_the_command_line_publishes_a_port(binary, service, certificate):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [binary, "run", "--server", service.url, "--server-ca", certificate]
    code = f"{SERVE}; print('up'); s.handle_request(); s.handle_request()"
    with subprocess.Popen(
        [*command, "-p", f"{port}:8000", "-c", code],
        env={**os.environ, "FUMEHOOD_TOKEN": service.tokens["acme"]},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline() == b"up\n"
        assert [urllib.request.urlopen(f"http://127.0.0.1:{port}").status for _ in "12"] == [
            200
        ] * 2
    assert process.returncode == 0


def test_the_command_line_verifies_the_server(remotely, service, certificate, tmp_path):
    other, trust = new_pair(tmp_path / "other"), ("--server-ca", certificate)
    with web.serve(tmp_path) as plain:
        for words, arguments, url in [
            ("--server-ca FILE", (), service.url),
            ("self-signed", ("--server-ca", other), service.url),
            ("IP address mismatch", trust, f"https://{service.address}"),
            ("can't read", ("--server-ca", tmp_path / "missing"), service.url),
            ("holds no certificate", ("--server-ca", other.with_name("key.pem")), service.url),
            ("use https://", (), service.address),
            ("is for --server https", trust, service.address),
            ("TLS: ", trust, f"https://{plain.host}"),
        ]:
            done = remotely("run", *arguments, "-c", "print(1)", url=url)
            assert (done.returncode, done.stdout) == (125, "") and words in done.stderr, done
    assert not service.audit_path.exists() or not service.records()
    with pytest.raises(fumehood.FumehoodError):
        service.executor().run("print(1)")
