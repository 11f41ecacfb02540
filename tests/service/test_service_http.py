"""What the server makes of HTTP itself: syntax, sizes, slow clients and connections."""

import json
import socket
from contextlib import ExitStack, suppress

import pytest

from support.service import read_reply, wait_for

RUN = json.dumps({"code": "print(6 * 7)"}).encode()
POST = b"POST /v1/run HTTP/1.1\r\nHost: test\r\n"


def exchange(service, data):
    with service.connect() as sock:
        sock.sendall(data)
        return read_reply(sock)


def is_closed(sock):
    with suppress(ConnectionResetError):
        return sock.recv(1) == b""
    return True


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        (POST + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n", 400, "twice"),
        (POST + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n", 400, "can't go with"),
        (POST + b"Transfer-Encoding: gzip, chunked\r\n\r\n", 400, "chunked"),
        (POST + b"Content-Length: +2\r\n\r\n", 400, "number"),
        (POST + b"Content-Length: 18446744073709551617\r\n\r\n", 400, "number"),
        (POST + b"Content-Length : 2\r\n\r\n", 400, "NAME: VALUE"),
        (POST + b"A: b\r\n folded: c\r\n\r\n", 400, "one line"),
        (POST + b"Authorization: a\r\nauthorization: b\r\n\r\n", 400, "twice"),
        (POST + b"A: b\0c\r\n\r\n", 400, "control character"),
        (POST + b"A: b\r\n" * 64 + b"\r\n", 431, "64 headers"),
        (POST + b"A: " + b"b" * 17_000, 431, "16KiB"),
        (b"GET /healthz HTTP/1.1\nHost: test\n\n", 400, "CRLF"),
        (b"GET /healthz HTTP/1.1\r\n\r\n", 400, "Host"),
        (b"GET /healthz\r\n\r\n", 400, "request line"),
        (b"GET healthz HTTP/1.0\r\n\r\n", 400, "start with /"),
        (b"PRI * HTTP/2.0\r\n\r\n", 505, "HTTP/1.1"),
        (b"\x16\x03\x01\x02\x00\x01", 400, "not plain HTTP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_heads_are_refused_and_end_the_connection(service, data, status, cause):
    with service.connect() as sock:
        sock.sendall(data)
        assert cause in read_reply(sock).problem(status)
        assert is_closed(sock)


def test_routes_and_methods(service):
    assert "no such route" in service.request("GET /v1/nothing").problem(404)
    reply = service.request("GET /v1/run")
    assert reply.problem(405)
    assert reply.headers["Allow"] == "POST"
    assert service.request("GET /healthz", tenant=None).body == b"ok\n"
    assert service.request("GET /readyz?probe=1", tenant=None).status == 200
    assert exchange(service, b"\r\nGET http://test/healthz HTTP/1.0\r\n\r\n").status == 200


def test_head_is_get_without_the_content(service):
    session = "/v1/sessions/" + service.request("POST /v1/sessions", {}).json["session_id"]
    for name, size in (("big", 3_000_000), ("empty", 0)):
        assert service.request(f"PUT {session}/files/{name}", bytes(size)).status == 204
    for path in ("/files", "/files/big", "/files/empty", "/files/missing", "/marks"):
        got = service.request(f"GET {session}{path}")
        with service.connect() as sock:
            last = service.head("GET /healthz", headers={"Connection": "close"})
            sock.sendall(service.head(f"HEAD {session}{path}") + last)
            head, _, rest = sock.makefile("rb").read().decode().partition("\r\n\r\n")
        assert head.startswith(f"HTTP/1.1 {got.status}") and rest.startswith("HTTP/1.1 200")
        for name in ("Content-Length", "Content-Type"):
            assert f"{name}: {got.headers[name]}" in head.split("\r\n")
    assert service.request(f"HEAD {session}/files/big", tenant=None).status == 401
    assert service.request(f"HEAD {session}").status == 200
    assert service.request(f"HEAD {session}/run").status == 405
    assert service.request(f"POST {session}/files/big").headers["Allow"] == "GET, HEAD, PUT, DELETE"
    assert service.request(f"DELETE {session}").status == 204


def test_pipelined_requests_are_answered_in_order(service):
    run = service.head("POST /v1/run", headers={"content-LENGTH": len(RUN)}) + RUN
    refused = service.head("POST /v1/run", None, {"Content-Length": len(RUN)}) + RUN
    last = service.head("HEAD /healthz", headers={"Connection": "Close"})
    with service.connect() as sock:
        sock.sendall(run + refused + run + last)
        replies = sock.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [reply[:3] for reply in replies] == [b"200", b"401", b"200", b"200"]
    assert replies[-1].endswith(b"\r\n\r\n")


def test_a_chunked_body_sent_a_byte_at_a_time(service):
    head = service.head("POST /v1/run", headers={"Transfer-Encoding": "Chunked"})
    body = b"5;x=y\r\n%s\r\n%X\r\n%s\r\n0\r\nA: b\r\n\r\n" % (RUN[:5], len(RUN) - 5, RUN[5:])
    with service.connect() as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in head + body:
            sock.send(bytes([byte]))
        assert read_reply(sock).json["stdout"] == "42\n"


@pytest.mark.parametrize("body", [b"x\r\n", b"1\r\nab\r\n", b"1\na\r\n", b"f" * 16 + b"\r\n"])
def test_malformed_chunks(service, body):
    head = service.head("POST /v1/run", headers={"Transfer-Encoding": "chunked"})
    assert "chunked" in exchange(service, head + body).problem(400)


def test_continue_is_sent_only_for_a_body_that_is_wanted(service):
    headers = {"Expect": "100-continue", "Content-Length": len(RUN)}
    with service.connect() as sock:
        sock.sendall(service.head("POST /v1/run", None, headers))
        assert sock.recv(12) == b"HTTP/1.1 401"
    with service.connect() as sock:
        sock.sendall(service.head("POST /v1/run", "acme", headers))
        assert sock.recv(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        sock.sendall(RUN)
        assert read_reply(sock).json["stdout"] == "42\n"


@pytest.mark.parametrize(("tenant", "status"), [(None, 401), ("acme", 413)])
def test_a_body_is_refused_before_any_of_it_is_sent(service, tenant, status):
    head = service.head("POST /v1/run", tenant, {"Content-Length": 2**20 + 1})
    assert exchange(service, head).problem(status)


def test_the_body_limit_is_exact_and_holds_for_chunks(service):
    assert service.request("POST /v1/run", RUN.ljust(2**20)).json["stdout"] == "42\n"
    assert "1MiB" in service.request("POST /v1/run", RUN.ljust(2**22)).problem(413)
    head = service.head("POST /v1/run", headers={"Transfer-Encoding": "chunked"})
    assert "1MiB" in exchange(service, head + (b"10000\r\n" + b" " * 2**16 + b"\r\n") * 17).problem(
        413
    )


def test_open_bodies_count_against_their_own_tenant_only(service):
    head = service.head("POST /v1/run", headers={"Content-Length": 2**20, "Expect": "100-continue"})
    with service.connect() as first, service.connect() as second:
        for sock in first, second:
            sock.sendall(head)
            assert sock.recv(12) == b"HTTP/1.1 100"
        assert "2MiB in all" in service.run("pass").problem(429)
        assert service.run("pass", "beta").status == 200
    wait_for(lambda: service.run("pass").status == 200)


def test_json_is_bounded_before_it_is_parsed(service):
    assert "nested" in service.request("POST /v1/run", b"[" * 100_000).problem(400)
    assert "values" in service.request("POST /v1/run", [[]] * 100_000).problem(413)
    code = "print(len('" + "[{," * 50_000 + '\\"' + "'))"
    assert service.run(code).json["stdout"] == "150001\n"


def test_pages_need_a_listed_origin(service):
    for path in "/v1/run", "/mcp":
        reply = service.request(f"POST {path}", RUN, headers={"Origin": "https://other.example"})
        assert "allowed_origins" in reply.problem(403)
    listed = {"Origin": "https://App.example"}
    assert service.request("POST /v1/run", RUN, headers=listed).status == 200


def test_slow_and_idle_clients_are_dropped(serve):
    times = {"client_timeout": "500ms", "idle_timeout": "600ms"}
    service = serve({"server": times, "tenants": {"acme": {}}})
    with ExitStack() as stack:
        silent, head, body, drip = (stack.enter_context(service.connect()) for _ in range(4))
        head.sendall(POST)
        body.sendall(service.head("POST /v1/run", headers={"Content-Length": 9}) + b"{")
        drip.sendall(service.head("POST /v1/run", headers={"Content-Length": 60_000}))
        idle = stack.enter_context(service.send("GET /healthz"))
        patient = stack.enter_context(
            service.send("POST /v1/run", {"code": "import time; time.sleep(1)"})
        )

        def drips_in_vain():
            drip.send(b" ")
            with suppress(BlockingIOError):
                return drip.recv(12, socket.MSG_PEEK)

        drip.setblocking(False)
        assert wait_for(drips_in_vain) == b"HTTP/1.1 408"
        assert is_closed(silent)
        assert "500ms" in read_reply(head).problem(408)
        assert "500ms" in read_reply(body).problem(408)
        assert read_reply(idle).status == 200
        assert is_closed(idle)
        assert read_reply(patient).json["status"] == "ok"


def test_a_client_that_does_not_read_its_reply_is_dropped(serve):
    config = {"server": {"client_timeout": "500ms"}, "limits": {"output": "8MiB"}}
    service = serve(config)
    with service.send("POST /v1/run", {"code": "print('x' * 4_000_000)"}) as sock:
        sock.recv(1)
        service.await_metric("fumehood_connections", 1)
        assert len(sock.makefile("rb").read()) < 4_000_000


def test_unread_replies_count_against_their_tenant(serve):
    config = {"server": {"max_body": "1MiB", "client_timeout": "1h"}, "limits": {"output": "8MiB"}}
    service = serve(config)
    with service.send("POST /v1/run", {"code": "print('x' * 3_000_000)"}) as sock:
        sock.recv(1, socket.MSG_PEEK)
        assert "unread replies" in service.request("POST /v1/sessions").problem(429)
        assert len(read_reply(sock).json["stdout"]) == 3_000_001
        assert service.run("pass").status == 200


def test_connections_are_bounded_but_silent_ones_lock_nobody_out(serve):
    service = serve({"server": {"max_connections": 2}, "tenants": {"acme": {}}})
    with ExitStack() as stack:
        silent = [stack.enter_context(service.connect()) for _ in range(10)]
        assert service.run("pass").status == 200
        assert is_closed(silent[0])
        stack.enter_context(service.occupy())
        stack.enter_context(service.occupy())
        reply = service.request("GET /healthz")
        assert "max_connections" in reply.problem(503)
        assert reply.headers["Retry-After"] == "1"


def test_a_stranger_who_never_reads_locks_nobody_out(serve):
    service = serve({"server": {"max_connections": 1}, "tenants": {"acme": {}}})
    with service.connect() as stranger:
        stranger.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(1000):
                stranger.sendall(service.head("GET /metrics", None) * 1000)
        assert service.run("pass").status == 200
