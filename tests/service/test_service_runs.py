"""/v1/run, /v1/exec, /v1/validate and /v1/cancel."""

import base64
import json
import re
import socket
import struct

import pytest

import fumehood
from support.service import SLEEP, read_reply, wait_for


def b64(data):
    return base64.b64encode(data).decode()


def events(reply):
    assert reply.headers["Content-Type"] == "application/x-ndjson"
    return [json.loads(line) for line in reply.body.splitlines()]


def test_every_field_reaches_the_run(service):
    code = b"""
import os, sys
open("out", "wb").write(open("in/a", "rb").read() + sys.stdin.buffer.read())
print(sys.argv, os.environ["GREETING"])
sys.stderr.buffer.write(b"\\xff")
"""
    body = {
        "code_base64": b64(code),
        "language": "Python",
        "filename": "job.py",
        "args": ["é"],
        "env": {"GREETING": "hello"},
        "stdin_base64": b64(b"\0\xfe"),
        "files": {"first": "", "in/a": b64(b"\x01")},
        "return_files": True,
        "raw_output": True,
        "agent_id": "agent-7",
        "timeout": "20s",
        "policy": None,
    }
    result = service.request("POST /v1/run", b"\xef\xbb\xbf" + json.dumps(body).encode()).json
    assert re.fullmatch(r"\['.*job.py', 'é'\] hello\n", result["stdout"]), result
    assert result["stderr_base64"] == b64(b"\xff")
    assert result["files"] == [{"path": "out", "size": 3, "content_base64": b64(b"\x01\0\xfe")}]
    record = service.records()[-1]
    assert (record["request_id"], record["tenant"]) == (result["request_id"], "acme")
    assert record["agent_id"] == "agent-7"


def test_exec_and_validate(service):
    assert (
        service.request("POST /v1/exec", {"argv": ["cat"], "stdin": "a\0b"}).json["stdout"]
        == "a\0b"
    )
    for tenant, allowed in ("acme", True), ("beta", False):
        verdict = service.request("POST /v1/validate", {"code": "\nimport ctypes"}, tenant).json
        assert verdict["violations"] == ["import ctypes"]
        assert verdict["findings"][0]["line"] == 2
        assert verdict["allowed"] is allowed


def test_a_validation_that_is_cut_short_allows_nothing(service):
    service.request("POST /v1/cancel", {"cancel_key": "check"})
    verdict = service.request("POST /v1/validate", {"code": "pass", "cancel_key": "check"}).json
    assert not verdict["allowed"]
    assert verdict["violations"][0].startswith("not validated: ")


def test_what_the_code_does_is_always_a_200(service):
    assert service.run("1 / 0").json["status"] == "error"
    assert service.run(SLEEP, timeout=0.05).json["status"] == "timeout"
    assert service.run("import os", "beta").json["status"] == "rejected"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "'code' is missing"),
        (b"[]", "JSON object"),
        (b'{"code": ', "not JSON"),
        (b'{"code": "\xff"}', "not JSON"),
        (b'{"code": "1", "code": "2"}', "duplicate"),
        (b'{"code\\u0000x": "1"}', "not JSON"),
        ({"code": 1}, "'code' must be a string"),
        ({"code": "", "code_base64": ""}, "both"),
        ({"code_base64": "*"}, "base64"),
        ({"code": "", "timout": 1}, "the nearest is 'timeout'"),
        ({"code": "", "timeout": 0}, "more than 0"),
        ({"code": "", "timeout": True}, "'timeout'"),
        ({"code": "", "language": "cobol"}, "cobol"),
        ({"code": "", "args": ["a\0"]}, "NUL"),
        ({"code": "", "env": {"A=B": "c"}}, "A=B"),
        ({"code": "", "files": {"../a": ""}}, "inside the workspace"),
        ({"code": "", "stream": "yes"}, "true or false"),
        ({"code": "", "atomic": True}, "no field 'atomic'"),
        ({"code": "", "policy": {"limits": {"memry": 1}}}, "limits.memory"),
        *(
            ({"code": "", name: "/tmp"}, f"no field '{name}'")
            for name in ("policy_file", "base_dir", "profile", "default_python", "caller")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_call_names_its_cause_and_runs_nothing(service, body, cause):
    before = service.metric("fumehood_queue_duration_seconds_count", tenant="acme")
    assert cause in service.request("POST /v1/run", body).problem(400)
    assert service.metric("fumehood_queue_duration_seconds_count", tenant="acme") == before


@pytest.mark.parametrize(
    "fields",
    [
        {"timeout": 31},
        {"timeout": "unlimited"},
        {"policy": {"limits": {"memory": "2GiB"}}},
        {"policy": {"filesystem": {"read": ["/var"]}}},
        {"policy": {"work_dir": "/var/tmp"}},
        {"policy": {"audit": {"sink": "off"}}},
    ],
    ids=str,
)
def test_a_request_cannot_loosen_the_policy(service, fields):
    assert service.run("pass", **fields).problem(403)


def test_a_tightened_policy_holds_for_that_request_and_tenant_only(service):
    policy = {"limits": {"open_files": 100}}
    code = "import resource; print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])"
    assert service.run(code, policy=policy).json["stdout"] == "100\n"
    assert service.run(code).json["stdout"] == "1024\n"
    assert "open_files" in service.run(code, "beta", policy=policy).problem(403)


def test_output_is_streamed_before_the_run_ends_and_cancel_keeps_it(service):
    with service.occupy(cancel_key="key-1") as sock:
        assert service.request("POST /v1/cancel", {"cancel_key": "key-1"}).status == 204
        first, *_, last = events(read_reply(sock))
    assert (first["event"], first["stream"]) == ("output", "stdout")
    assert base64.b64decode(first["data_base64"]).startswith(b"started")
    assert last["result"]["status"] == "cancelled"
    assert last["result"]["stdout"].startswith("started")


def test_a_cancel_that_overtakes_its_run_stops_only_its_own_tenants(service):
    service.request("POST /v1/cancel", {"cancel_key": "early"})
    assert service.run("print(1)", "beta", cancel_key="early").json["stdout"] == "1\n"
    result = service.run("print(1)", cancel_key="early").json
    assert (result["status"], result["stdout"]) == ("cancelled", "")


def test_a_cancel_tells_its_own_tenant_that_it_found_the_run(service):
    def is_found(key, tenant):
        reply = service.request("POST /v1/cancel", {"cancel_key": key}, tenant=tenant)
        assert reply.status == 204
        return reply.headers.get("Fumehood-Found")

    with service.occupy(cancel_key="found"):
        assert (is_found("missed", "acme"), is_found("found", "beta")) == (None, None)
        assert is_found("found", "acme") == "true"


def test_another_tenant_cannot_cancel_a_run(service):
    with service.occupy(cancel_key="key-2", timeout=1) as sock:
        service.request("POST /v1/cancel", {"cancel_key": "key-2"}, "beta")
        assert events(read_reply(sock))[-1]["result"]["status"] == "timeout"


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_cancels(service, stream):
    with service.send(
        "POST /v1/run", {"code": SLEEP, "stream": stream, "agent_id": f"gone-{stream}"}
    ):
        service.await_metric("fumehood_running", 1, tenant="acme")
    service.await_metric("fumehood_running", 0, tenant="acme")
    record = service.records()[-1]
    assert (record["agent_id"], record["status"]) == (f"gone-{stream}", "cancelled")


@pytest.mark.parametrize("reset", [False, True])
def test_hanging_up_behind_unread_requests_cancels(service, reset):
    with service.send("POST /v1/run", {"code": SLEEP}) as sock:
        service.await_metric("fumehood_running", 1, tenant="acme")
        sock.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n" * 2000)
        service.await_metric("fumehood_running", 1, tenant="acme")
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
    service.await_metric("fumehood_running", 0, tenant="acme")
    assert service.records()[-1]["status"] == "cancelled"


def test_a_slow_reader_holds_the_run_back_and_loses_nothing(serve):
    service = serve({})
    size = 20_000_000
    flood = {"argv": ["head", "-c", str(size), "/dev/zero"], "stream": True}
    with service.send("POST /v1/exec", {**flood, "timeout": 1}):
        record = wait_for(service.records)[0]
    assert record["status"] == "timeout"
    assert record["stdout_bytes"] < size / 5

    *outputs, last = events(service.request("POST /v1/exec", flood))
    assert last["result"]["status"] == "ok"
    assert sum(len(base64.b64decode(event["data_base64"])) for event in outputs) == size


def test_the_python_client_and_the_cli_work_remotely(service, cli):
    assert service.executor().run("print(6 * 7)").stdout == "42\n"
    with pytest.raises(fumehood.ForbiddenError):
        service.executor().run("pass", timeout=3600)
    token = {"FUMEHOOD_TOKEN": service.tokens["acme"]}
    assert cli("run", "--server", service.address, "-c", "print(1)", env=token).stdout == "1\n"
