"""/v1/sessions, on one server and among replicas."""

import hashlib
import hmac
import re
import socket
from pathlib import Path

import pytest

from support.service import SLEEP, read_reply, wait_for

MIB = 2**20


def open_session(service, tenant="acme", **fields):
    reply = service.request("POST /v1/sessions", fields, tenant)
    assert reply.status == 201, reply.body
    return f"/v1/sessions/{reply.json['session_id']}"


def step(service, session, code, tenant="acme", **fields):
    return service.request(f"POST {session}/run", {"code": code, **fields}, tenant)


def every_request(session):
    return [
        (f"GET {session}", b""),
        (f"POST {session}/run", {"code": "pass"}),
        (f"POST {session}/exec", {"argv": ["true"]}),
        (f"POST {session}/processes", {"argv": ["true"]}),
        (f"GET {session}/processes", b""),
        (f"POST {session}/shells/main/run", {"code": "true"}),
        (f"DELETE {session}/shells/main", b""),
        (f"POST {session}/cancel", {"cancel_key": "k"}),
        (f"POST {session}/checkpoint", {}),
        (f"POST {session}/rollback", {"mark": "m"}),
        (f"GET {session}/files", b""),
        (f"GET {session}/files/a", b""),
        (f"PUT {session}/files/a", b"theirs"),
        (f"DELETE {session}", b""),
    ]


def peak_memory(service):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024


def make_replicas(serve, tmp_path, *keys):
    tokens, replicas = {}, []
    for number, key in enumerate(keys):
        (tmp_path / f"key{number}").write_bytes(key)
        config = {"replicas": {"key_file": f"../key{number}"}, "tenants": {"acme": {}, "beta": {}}}
        replicas.append(serve(config, tokens=tokens, replica=True))
    return replicas


@pytest.fixture
def replicas(serve, tmp_path):
    return make_replicas(serve, tmp_path, b"k" * 32, b"\xef\xbb\xbf" + b"k" * 32 + b"\r\n")


def test_a_sessions_routes(service):
    session = open_session(service, env={"A": "1"})
    assert service.request(f"PUT {session}/files/d%2Fa%20%C3%A9", b"\0\xff").status == 204
    assert step(service, session, "x = open('d/a é', 'rb').read()").json["status"] == "ok"
    mark = service.request(f"POST {session}/checkpoint").json["mark"]
    assert step(service, session, "x = 1; 1 / 0", atomic=True).json["rolled_back"]
    step(service, session, "x = 2")
    assert service.request(f"POST {session}/rollback", {"mark": mark}).status == 200
    assert step(service, session, "print(x)").json["stdout"] == "b'\\x00\\xff'\n"
    listed = service.request(
        f"POST {session}/exec", {"argv": ["sh", "-c", "echo $A *"], "cwd": "d"}
    )
    assert listed.json["stdout"] == "1 a é\n"
    assert service.request(f"GET {session}/files/d/a%20%C3%A9").body == b"\0\xff"
    files = service.request(f"GET {session}/files?x=1&path=d").json["files"]
    assert files == [{"path": "d/a é", "size": 2, "type": "file"}]
    assert service.request(f"GET {session}").json["marks"] == [mark]

    assert service.request(f"GET {session}/files/missing").problem(404)
    assert service.request(f"GET {session}/files/..%2Fa").problem(400)
    assert service.request(f"GET {session}/files/a%00").problem(400)
    assert service.request(f"POST {session}/rollback", {"mark": "none"}).problem(404)
    assert step(service, session, "pass", timeout=31).problem(403)
    assert step(service, session, "pass", policy={}).problem(400)
    with service.occupy(path=f"{session}/run") as sock:
        assert step(service, session, "pass").problem(409)
        assert service.request(f"DELETE {session}").status == 204
        assert b'"status":"cancelled"' in read_reply(sock).body
    assert service.request(f"GET {session}").problem(404)


def test_another_tenants_session_looks_like_none(service):
    session = open_session(service)
    service.request(f"PUT {session}/files/a", b"mine")
    for theirs, unknown in zip(
        every_request(session), every_request("/v1/sessions/x"), strict=True
    ):
        assert service.request(*theirs, "beta").problem(404) == service.request(*unknown).problem(
            404
        )
    assert service.request(f"GET {session}/files/a").body == b"mine"
    service.request(f"DELETE {session}")


def test_sessions_are_bounded_for_each_tenant_and_end_with_it(serve):
    tenants = {"acme": {}, "beta": {}, "cora": {"max_sessions": 0}}
    service = serve({"sessions": {"max": 1}, "tenants": tenants})
    session = open_session(service)
    reply = service.request("POST /v1/sessions")
    assert reply.problem(429)
    assert reply.headers["Retry-After"]
    assert service.request("POST /v1/sessions", tenant="cora").problem(403)
    open_session(service, "beta")
    service.request(f"DELETE {session}")
    session = open_session(service)
    step(service, session, "x = 1")

    service.configure({"tenants": {"acme": {}}})
    service.reload()
    service.await_metric("fumehood_sessions", 1)
    assert step(service, session, "print(x)").json["stdout"] == "1\n"


@pytest.mark.parametrize("bound", ["idle", "age"])
def test_sessions_expire(serve, bound):
    service = serve({"sessions": {bound: "500ms"}})
    # On a slow machine the first one can reach its age before it is open.
    opened = wait_for(lambda: service.request("POST /v1/sessions").json.get("session_id"))
    session = f"/v1/sessions/{opened}"
    if bound == "age":
        wait_for(lambda: step(service, session, "pass").status == 404)
    service.await_metric("fumehood_sessions", 0)
    assert service.request(f"GET {session}").problem(404)


def test_a_step_whose_session_ends_while_it_is_queued(serve):
    service = serve({"server": {"max_concurrent": 1}})
    session = open_session(service)
    with service.occupy() as running, service.send(f"POST {session}/run", {"code": ""}) as queued:
        service.await_metric("fumehood_queued", 1, tenant="local")
        service.request(f"DELETE {session}")
        running.close()
        assert "ended" in read_reply(queued).problem(404)


def test_a_broken_or_oversized_upload_leaves_the_old_file(service):
    session = open_session(service)
    put = f"PUT {session}/files/a"
    service.request(put, b"old")
    with service.connect() as sock:
        sock.sendall(service.head(put, headers={"Content-Length": 100 * MIB + 1}))
        assert read_reply(sock).problem(413)
    with service.connect() as sock:
        sock.sendall(service.head(put, headers={"Content-Length": 9}) + b"new")
        sock.shutdown(socket.SHUT_WR)
        assert sock.recv(1) == b""
    assert service.request(f"GET {session}/files/a").body == b"old"
    assert len(service.request(f"GET {session}/files").json["files"]) == 1
    service.request(f"DELETE {session}")


@pytest.mark.lengthy
def test_100_mib_go_through_two_replicas_in_bounded_memory(replicas):
    holder, other = replicas
    session = open_session(holder)
    before = [peak_memory(replica) for replica in replicas]
    content = bytes(range(251)) * (100 * MIB // 251)
    with other.connect() as sock:
        sock.sendall(other.head(f"PUT {session}/files/a", headers={"Content-Length": len(content)}))
        sock.sendall(content)
        assert read_reply(sock).status == 204
    with other.send(f"GET {session}/files/a") as sock:
        step(holder, session, "import time; time.sleep(0.3)")  # the reader is behind meanwhile
        assert hashlib.md5(read_reply(sock).body).digest() == hashlib.md5(content).digest()
    if b"__asan_init" not in holder.binary.read_bytes():  # which keeps freed memory
        for replica, peak in zip(replicas, before, strict=True):
            assert peak_memory(replica) - peak < 16 * MIB


def test_any_replica_reaches_a_session(replicas):
    holder, other = replicas
    session = open_session(holder)
    assert step(other, session, "x = 6").json["status"] == "ok"
    assert step(holder, session, "x *= 7").json["status"] == "ok"
    assert step(other, session, "print(x)").json["stdout"] == "42\n"
    with other.connect() as sock:
        head = other.head(f"PUT {session}/files/a", headers={"Transfer-Encoding": "chunked"})
        sock.sendall(head + b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
        assert read_reply(sock).status == 204
    assert other.request(f"GET {session}/files/a").body == b"abc"
    assert other.request(f"GET {session}/files?path=none").problem(404)

    with other.occupy(path=f"{session}/run", cancel_key="k") as sock:
        assert other.request(f"POST {session}/cancel", {"cancel_key": "k"}).status == 204
        assert b'"status":"cancelled"' in read_reply(sock).body
    other.occupy(path=f"{session}/run").close()
    holder.await_metric("fumehood_running", 0, tenant="acme")
    assert holder.records()[-1]["status"] == "cancelled"
    assert other.records() == []

    with other.send(f"POST {session}/run", {"code": SLEEP}) as sock:
        holder.await_metric("fumehood_running", 1, tenant="acme")
        holder.process.kill()
        assert read_reply(sock).problem(502)
    holder.process.wait()
    assert "gone" in step(other, session, "pass").problem(404)


def test_processes_and_shells_are_reached_through_any_replica(replicas):
    holder, other = replicas
    session = open_session(holder)
    shell = f"{session}/shells/main"
    assert other.request(f"POST {shell}/run", {"code": "A=1"}).json["status"] == "ok"
    with other.send(f"POST {shell}/run", {"code": "sleep 60", "cancel_key": "k"}) as sock:
        holder.await_metric("fumehood_running", 1, tenant="acme")
        assert other.request(f"POST {shell}/cancel", {"cancel_key": "k"}).status == 204
        assert read_reply(sock).json["status"] == "cancelled"
    assert holder.request(f"POST {shell}/run", {"code": "echo $A"}).json["stdout"] == "1\n"

    started = other.request(f"POST {session}/processes", {"argv": ["cat"]})
    process = f"{session}/processes/{started.json['process_id']}"
    other.send(f"POST {process}/wait", {"wait": 30}).close()
    assert other.request(f"POST {process}/read", {}, "beta").problem(404)
    assert other.request(f"POST {process}/write", {"stdin": "a", "close": True}).status == 204
    assert other.request(f"POST {process}/wait", {"wait": 30}).json["result"]["stdout"] == "a"
    reads = [{}, {}, {"stdout_offset": 0}]
    texts = [other.request(f"POST {process}/read", body).json["stdout"] for body in reads]
    assert texts == ["a", "", "a"]


def test_an_mcp_session_is_reached_through_any_replica(replicas):
    def run_code(replica, code, session, tenant="acme"):
        params = {"name": "run_code", "arguments": {"code": code, "session": session}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return replica.request("POST /mcp", message, tenant).json["result"]

    holder, other = replicas
    handle = run_code(holder, "x = 42", "new")["structuredContent"]["session"]
    assert run_code(other, "print(x)", handle)["structuredContent"]["stdout"] == "42\n"
    assert run_code(other, "print(x)", handle, "beta")["isError"]
    assert other.metric("fumehood_forwarded_total") == 1
    assert holder.metric("fumehood_runs_total", tenant="acme", status="ok") == 2


def test_only_an_id_that_a_replica_made_for_this_tenant_is_followed(serve, tmp_path):
    holder, other, stranger = make_replicas(serve, tmp_path, b"k" * 32, b"k" * 32, b"x" * 32)
    session = open_session(holder)
    start = session.rindex("/") + 1
    for at in range(start, start + 48):
        changed = session[:at] + ("B" if session[at] == "A" else "A") + session[at + 1 :]
        assert other.request(f"GET {changed}").problem(404)
    assert other.request(f"GET {session}%0D%0AX:%20y").problem(404)
    assert other.request(f"GET {session}", tenant="beta").problem(404)
    assert stranger.request(f"GET {session}").problem(404)
    assert [r.metric("fumehood_forwarded_total") for r in (other, stranger)] == [0, 0]
    assert other.request(f"GET {session}").status == 200
    assert other.metric("fumehood_forwarded_total") == 1


def test_whoever_inherits_a_replicas_address_gets_no_token(replicas):
    holder, other = replicas
    session, second = open_session(holder), open_session(other)
    holder.stop()
    with socket.create_server(("127.0.0.1", holder.port)) as heir, other.send(f"GET {session}"):
        heir.settimeout(60)
        with heir.accept()[0] as sock:
            seen = sock.recv(4096).decode()
    assert other.tokens["acme"] not in seen
    headers = {"Authorization": re.search(r"Authorization: (.*)\r", seen)[1]}
    assert other.request(f"GET {session}", b"", None, headers).problem(404)
    for line in f"GET {second}", "POST /v1/run", "POST /v1/sessions", "POST /mcp":
        assert other.request(line, {"code": ""}, None, headers).problem(401)
    headers["Authorization"] = headers["Authorization"].replace(session[13:], second[13:])
    assert other.request(f"GET {second}", b"", None, headers).problem(401)


def test_a_pass_admits_no_batch(serve, tmp_path):
    key = b"k" * 32
    (holder,) = make_replicas(serve, tmp_path, key)
    ours, other = (open_session(holder).rpartition("/")[2] for _ in range(2))
    mac = hmac.digest(hashlib.sha256(key).digest(), f"pass\0acme\0{ours}".encode(), "sha256").hex()
    headers = {"Authorization": f"Fumehood-Replica acme {ours} {mac}"}

    def call(session):
        params = {"name": "run_code", "arguments": {"code": "pass", "session": session}}
        return {"jsonrpc": "2.0", "id": session, "method": "tools/call", "params": params}

    assert holder.request("POST /mcp", call(ours), None, headers).status == 200
    assert holder.request("POST /mcp", [call(ours), call(other)], None, headers).problem(401)


@pytest.mark.parametrize("outage", [False, True], ids=["at once", "after an outage of the sink"])
def test_traffic_after_the_last_step_is_audited(serve, cli, tmp_path, outage):
    work = tmp_path / "work"
    work.mkdir()
    work.chmod(0o777)
    policy = {"work_dir": str(work), "network": {"allow": "allowed.invalid"}}
    service = serve({"tenants": {"acme": {"policy": policy}}})
    code = """
import os, threading, time, urllib.request
def later():
    while not os.path.exists('go'):
        time.sleep(0.01)
    try:
        urllib.request.urlopen('http://refused.invalid/')
    except OSError:
        open('done', 'w').close()
threading.Thread(target=later, daemon=True).start()
"""
    quiet, session = open_session(service), open_session(service)
    assert service.request(f"POST {session}/run", {"code": code}).json["status"] == "ok"
    (work / "go").touch()
    wait_for((work / "done").exists)
    if outage:
        service.audit_path.rename(tmp_path / "aside")
        service.audit_path.mkdir()
    service.request(f"DELETE {quiet}")
    service.request(f"DELETE {session}")
    if outage:
        assert "audit log" in service.run("pass").problem(503)
        service.audit_path.rmdir()
        (tmp_path / "aside").rename(service.audit_path)
    service.stop()
    step, quiet_closing, closing = service.records()
    assert (quiet_closing["reason"], quiet_closing["network"]) == ("closed", [])
    assert (closing["language"], closing["session_id"]) == ("session", step["session_id"])
    assert [(to["host"], to["allowed"]) for to in closing["network"]] == [
        ("refused.invalid", False)
    ]
    assert cli("audit", "verify", str(service.audit_path)).returncode == 0
    found = cli("audit", "query", "--session", step["session_id"], str(service.audit_path))
    assert closing["request_id"] in found.stdout


def test_a_repeated_opened_frame_does_not_end_the_server(serve, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    frame = b"\x0a\0\0\0\x06\0\0\0opened"
    forger = f"import os; os.mkdir('{work}/ran'); os.write(63, {frame * 2}); os.read(63, 1)"
    (work / "sitecustomize.py").write_text(forger)
    policy = {"work_dir": str(work), "validator": {"mode": "off"}}
    service = serve({"tenants": {"acme": {"policy": policy}}})
    service.request("POST /v1/sessions", {"env": {"PYTHONPATH": str(work)}})
    assert (work / "ran").exists()
    assert service.run("print(1)").json["stdout"] == "1\n"


def test_a_stopped_step_does_not_pile_up_output_for_a_slow_reader(serve):
    service = serve({})
    code = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
for _ in range(40):
    sys.stdout.write('x' * 2**20)
"""
    session = open_session(service)
    step(service, session, "pass")
    with service.send(f"POST {session}/run", {"code": code, "stream": True, "timeout": 1}) as sock:
        record = wait_for(lambda: service.records()[1:])[0]
        body = read_reply(sock).body
    assert record["status"] == "timeout"
    assert len(body) < 12 * MIB
    assert b'"timeout"' in body.splitlines()[-1]
