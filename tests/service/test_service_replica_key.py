"""What the replicas' key, and a pass made with it, are good for."""

import hashlib
import hmac
import re
import socket
import time

import pytest

KEY = b"a key that only the replicas share"


@pytest.fixture
def key_file(tmp_path):
    path = tmp_path / "shared" / "replicas.key"
    path.parent.mkdir()
    path.write_bytes(KEY)
    return path


def config(key_file, **policy):
    return {"replicas": {"key_file": str(key_file)}, "tenants": {"acme": {"policy": policy}}}


@pytest.mark.parametrize("grant", ["filesystem.read", "filesystem.write", "work_dir"])
def test_no_run_can_read_the_key(serve, level, tmp_path, key_file, grant):
    other = tmp_path / "other"
    other.mkdir()
    (other / "page").write_text("granted")
    service = serve(config(key_file, isolation=level, **{grant: str(other)}), replica=True)

    def read(path):
        return service.request("POST /v1/run", {"code": f"print(open({str(path)!r}).read())"})

    assert read(other / "page").json["stdout"] == "granted\n"
    service.configure(config(key_file, isolation=level, **{grant: str(key_file.parent)}))
    service.reload()
    assert KEY not in read(key_file).body
    service.wait_for_log("replicas.key_file: a run could read")


def test_a_pass_admits_only_tool_calls(serve, key_file):
    service = serve(config(key_file), replica=True)
    session = service.request("POST /v1/sessions", {}).json["session_id"]
    mac = hmac.digest(hashlib.sha256(KEY).digest(), f"pass\0acme\0{session}".encode(), "sha256")
    headers = {"Authorization": f"Fumehood-Replica acme {session} {mac.hex()}"}

    def send(method):
        params = {"name": "run_code", "arguments": {"code": "pass", "session": session}}
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return service.request("POST /mcp", message, None, headers).status

    assert [send(method) for method in ("tools/call", "tools/list", "initialize")] == [
        200,
        401,
        401,
    ]


def make_pass(session, made=None):
    claim = session if made is None else f"{session} {int(made)}"
    signed = f"{'pass' if made is None else 'dated pass'}\0acme\0{claim}"
    mac = hmac.digest(hashlib.sha256(KEY).digest(), signed.encode(), "sha256")
    return f"Fumehood-Replica acme {claim} {mac.hex()}"


def show(service, session, a_pass):
    return service.request(f"GET /v1/sessions/{session}", b"", None, {"Authorization": a_pass})


def test_a_pass_is_good_for_two_minutes_by_either_clock(serve, key_file):
    service = serve(config(key_file), replica=True)
    session = service.request("POST /v1/sessions", {}).json["session_id"]
    now = int(time.time())
    for skew in -60, 0, 60:
        assert show(service, session, make_pass(session, now + skew)).status == 200
    for skew in -180, 180:
        assert "expired" in show(service, session, make_pass(session, now + skew)).problem(401)

    expired = make_pass(session, now - 180)
    for altered in str(now) + " ", "":
        changed = expired.replace(f"{now - 180} ", altered)
        assert "not valid" in show(service, session, changed).problem(401)


def test_an_undated_pass_is_taken_only_during_an_upgrade(serve, key_file):
    settings = config(key_file)
    service = serve(settings, replica=True)
    session = service.request("POST /v1/sessions", {}).json["session_id"]
    assert show(service, session, make_pass(session)).status == 200
    settings["replicas"]["upgrade_window"] = 0
    service.configure(settings)
    service.reload()
    assert "upgrade_window" in show(service, session, make_pass(session)).problem(401)
    assert show(service, session, make_pass(session, time.time())).status == 200


def test_only_an_older_replica_is_sent_an_undated_pass(serve, key_file):
    holder, other = (serve(config(key_file), replica=True) for _ in range(2))
    session = holder.request("POST /v1/sessions", {}).json["session_id"]
    holder.stop()

    def pass_sent_for(session):
        with other.send(f"GET /v1/sessions/{session}"), heir.accept()[0] as sock:
            return re.search(r"Authorization: (.*)\r", sock.recv(4096).decode())[1]

    with socket.create_server(("127.0.0.1", holder.port)) as heir:
        heir.settimeout(60)
        before = int(time.time())
        sent = pass_sent_for(session)
        assert sent in [make_pass(session, t) for t in range(before, int(time.time()) + 1)]
        older = session[:48] + session[49:]
        assert pass_sent_for(older) == make_pass(older)
