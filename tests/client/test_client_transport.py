"""The client against a scripted server, for the faults that a real one can't be made to show."""

import json
import ssl
import time
from contextlib import ExitStack
from email.utils import formatdate

import pytest

import fumehood
from support import web
from support.service import free_port, wait_for

RESULT = json.dumps({"status": "ok", "stdout": "é" * 70_000}).encode()
CLOSE = object()


def answer(status=200, body=RESULT, headers=""):
    return f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


def problem(status, headers=""):
    return answer(status, b'{"detail": "the cause"}', headers)


class Scripted(web.Handler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.wfile.write(self.server.script.pop(0))
        if self.server.script[:1] == [CLOSE]:
            self.connection.shutdown(2)
            self.server.script.pop(0)
            self.close_connection = True


@pytest.fixture
def scripted(tmp_path):
    with ExitStack() as stack:

        def start(*script, certificate=None):
            site = stack.enter_context(web.serve(tmp_path, certificate, Scripted))
            site.script, site.bodies = list(script), []
            return site

        yield start


def test_a_request_carries_the_token_and_nothing_of_the_host(connect, scripted):
    site = scripted(answer())
    policy = {"limits": {"memory": "64MiB"}}
    connect("strict", policy, url=f"{site.url}/base/", token="\ufeffsecret\r\n").run("1")
    ((_, path, headers),) = site.requests
    assert (path, headers["Authorization"]) == ("/base/v1/run", "Bearer secret")
    assert json.loads(site.bodies[0]) == {"policy": {**policy, "profile": "strict"}, "code": "1"}


def test_a_policy_file_is_read_here_and_sent(scripted, tmp_path):
    site, file = scripted(answer()), tmp_path / "policy.json"
    file.write_bytes(b'\xef\xbb\xbf{"validator":\r\n {"mode": "block"}}\r\n')
    fumehood.Executor(policy=file, url=site.url).run("")
    assert json.loads(site.bodies[0])["policy"] == {"validator": {"mode": "block"}}


@pytest.mark.parametrize(
    "script",
    [
        [b"HTTP/1.0 200 OK\r\n\r\n" + RESULT, CLOSE],
        [
            b"HTTP/1.1 200 OK\r\nTRANSFER-ENCODING: Chunked\r\n\r\n"
            + b"3;x=y\r\n%b\r\n%x\r\n%b\r\n" % (RESULT[:3], len(RESULT) - 3, RESULT[3:])
            + b"0\r\nTrailer: x\r\n\r\n"
        ],
        [answer(headers="Connection: close\r\n"), CLOSE],
        [answer(), CLOSE],
    ],
    ids=["until closed", "chunked", "says it will close", "closes when idle"],
)
def test_answers_as_proxies_give_them(connect, scripted, script):
    site = scripted(*script, answer())
    executor = connect(url=site.url)
    assert executor.run("").stdout == "é" * 70_000
    wait_for(lambda: len(site.script) == 1, "the server")
    assert executor.run("").ok and len(site.requests) == 2


@pytest.mark.parametrize(
    "fault",
    [b"", answer()[:-5], b"SSH-2.0\r\n\r\n", b"x" * 200_000, problem(502), problem(504)],
    ids=["silence", "cut short", "not HTTP", "endless head", "502", "504"],
)
def test_a_request_that_may_have_run_is_not_sent_again(connect, scripted, fault):
    site = scripted(answer(), fault, CLOSE, answer())
    executor = connect(url=site.url)
    executor.run("")
    with pytest.raises(fumehood.ConnectionLostError):
        executor.run("")
    assert len(site.requests) == 2 and site.connections == 1


def test_a_stream_without_a_result_is_a_lost_connection(connect, scripted):
    site = scripted(answer(body=b'{"event":"output","stream":"stdout","data_base64":"eA=="}\n'))
    with pytest.raises(fumehood.ConnectionLostError):
        connect(url=site.url).run("", on_output=lambda *_: None)


def test_retry_after_is_honoured(connect, scripted):
    past = f"Retry-After: {formatdate(0, usegmt=True)}\r\n"
    site = scripted(problem(429, "Retry-After: 1\r\n"), problem(503, past), answer())
    start = time.monotonic()
    assert connect(url=site.url).run("").ok
    assert time.monotonic() - start >= 1 and len(site.requests) == 3


@pytest.mark.parametrize(
    ("refusal", "error"),
    [
        (problem(400), fumehood.InvalidRequestError),
        (problem(401), fumehood.AuthenticationError),
        (problem(403), fumehood.ForbiddenError),
        (problem(404), fumehood.NotFoundError),
        (problem(409), fumehood.BusyError),
        (problem(429, "Retry-After: 3600\r\n"), fumehood.BusyError),
        (problem(500, "Retry-After: 0\r\n"), fumehood.FumehoodError),
        (problem(503), fumehood.UnavailableError),
        (problem(307, "Location: /elsewhere\r\n"), fumehood.FumehoodError),
    ],
    ids=lambda value: value[9:12].decode() if isinstance(value, bytes) else "",
)
def test_a_refusal_is_a_typed_error(scripted, refusal, error):
    site = scripted(refusal, answer())
    with pytest.raises(error, match="the cause") as raised:
        fumehood.Executor(url=site.url).run("")
    assert raised.value.status == int(refusal[9:12]) and len(site.requests) == 1


@pytest.mark.parametrize("body", [b"<html>", b"[]", b"{}"])
def test_some_other_server_is_named_as_such(scripted, body):
    site = scripted(answer(body=body), answer(body=body))
    for call in (fumehood.Executor.run, fumehood.Executor.validate):
        with pytest.raises(fumehood.FumehoodError, match="not a fumehood server"):
            call(fumehood.Executor(url=site.url), "")


def test_no_server_is_a_typed_error(connect, tmp_path):
    for url in (f"http://127.0.0.1:{free_port()}", f"unix:{tmp_path}/none"):
        with pytest.raises(fumehood.UnavailableError, match="can't reach"):
            connect(url=url).run("")


def test_https_is_verified(connect, scripted, tmp_path, monkeypatch):
    certificate = web.make_certificate(tmp_path)
    site = scripted(answer(), answer(), answer(), certificate=certificate)
    trusting = ssl.create_default_context(cafile=certificate)
    with pytest.raises(fumehood.UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        connect(url=site.url, token="secret").run("")
    with pytest.raises(fumehood.UnavailableError, match="mismatch"):
        connect(url=site.url.replace("localhost", "127.0.0.1"), ssl_context=trusting).run("")
    assert not site.requests
    executor = connect(url=site.url, ssl_context=trusting)
    assert executor.run("#" * 300_000).stdout == executor.run("").stdout == "é" * 70_000
    assert json.loads(site.bodies[0])["code"] == "#" * 300_000
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert connect(url=site.url).run("").ok


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": "localhost:80"},
        {"url": "ftp://localhost"},
        {"url": "http://localhost:port"},
        {"url": "http://user:secret@localhost"},
        {"url": "http://localhost/\r\nX: y"},
        {"url": "http://localhost", "token": "secret\r\nX: y"},
        {"url": "http://localhost", "token": ""},
    ],
)
def test_a_wrong_address_or_token_is_refused_without_repeating_secrets(arguments):
    with pytest.raises(fumehood.InvalidRequestError) as raised:
        fumehood.Executor(**arguments)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("late", [b"", b"HTTP/1.1 100 Continue\r\n\r\n"], ids=["never", "late"])
def test_a_large_body_is_sent_though_no_leave_comes(connect, scripted, monkeypatch, late):
    monkeypatch.setattr(Scripted, "handle_expect_100", lambda _: True)
    monkeypatch.setattr("fumehood._transport._ASK_S", 0.02)
    site = scripted(late + answer())
    assert connect(url=site.url).run("", stdin="x" * 2**20).ok
    assert site.requests[0][2]["Expect"] == "100-continue"
    assert json.loads(site.bodies[0])["stdin"] == "x" * 2**20
