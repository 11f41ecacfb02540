"""The door of E2B's protocol, in plain HTTP. tests/slow/e2b has the real SDKs."""

import base64
import gzip
import json
import re
import struct

import pytest

from support.e2b_clients import envelope, make_service
from support.service import Service, wait_for

TENANTS = {"acme": {}, "other": {}}


class Box:
    def __init__(self, service, tenant="acme"):
        self.service = service
        made = service.request("POST /v2/sandboxes", {"templateID": "base"}, tenant).json
        self.id, self.token = made["sandboxID"], made["envdAccessToken"]
        self.traffic = made["trafficAccessToken"]
        self.headers = {"E2b-Sandbox-Id": self.id, "X-Access-Token": self.token}

    def ask(self, line, body=b"", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.service.request(line, body, None, self.headers | headers)


def messages(stream):
    while stream:
        end = 5 + struct.unpack(">I", stream[1:5])[0]
        yield json.loads(stream[5:end])
        stream = stream[end:]


@pytest.fixture(scope="module")
def service(binary, level, tmp_path_factory):
    config = {"isolation": level, "tenants": TENANTS}
    with make_service(binary, tmp_path_factory.mktemp("e2b"), config) as started:
        yield started


@pytest.fixture(scope="module")
def box(service):
    return Box(service)


def test_a_token_has_the_form_that_the_sdks_check(cli):
    assert re.fullmatch(
        "e2b_[0-9a-f]{64}", json.loads(cli("token", "--e2b", "--json").stdout)["token"]
    )


def test_it_is_off_until_it_is_asked_for(binary, tmp_path):
    with Service(binary, tmp_path) as service:
        service.request("POST /v2/sandboxes", {"templateID": "base"}).problem(404)
        service.configure({"server": {"e2b": True}, "tenants": {"acme": {}}})
        service.reload()
        assert service.request("POST /v2/sandboxes", {"templateID": "base"}).status == 201
        assert service.run("print(1)").json["stdout"] == "1\n"


@pytest.mark.parametrize(
    ("templates", "words"),
    [
        ("a", "map of names"),
        ({"a": {"limits": {"memroy": 1}}}, "limits.memory"),
        ({"a": {"snapshots": {"dir": "/nonesuch"}}}, "snapshots.dir"),
        ({"a": {"python": "/nonesuch"}}, "nonesuch"),
    ],
)
def test_a_bad_template_keeps_the_server_from_starting(cli, binary, tmp_path, templates, words):
    service = Service(binary, tmp_path, {"tenants": {"acme": {"templates": templates}}}, unix=True)
    done = cli("serve", "--config", service.config_path, "--listen", service.address)
    assert done.returncode
    assert words in done.stderr


def test_the_control_api_is_each_tenants_own(service, box):
    native = service.request("POST /v1/sessions").json["session_id"]
    for action in (
        "GET ",
        "DELETE ",
        "GET /metrics",
        "POST /connect",
        "POST /timeout",
        "POST /pause",
        "POST /fork",
        "POST /snapshots",
        "PUT /paused-retention",
    ):
        line = action.replace(" ", " /sandboxes/{}")
        for key in ("", box.token, box.traffic):
            assert service.request(line.format(box.id), b"", None, {"X-API-Key": key}).status == 401
        assert service.request(line.format(box.id), tenant="other").status == 404
        assert service.request(line.format(native)).status == 404
    assert service.request("GET /v2/sandboxes", tenant="other").json == []
    assert native not in service.request("GET /v2/sandboxes").body.decode()
    assert service.request(f"GET /sandboxes/{box.id}").json["envdAccessToken"] == box.token
    for line in ("GET /v2/sandboxes", "GET /v1/sessions"):
        assert box.token not in service.request(line).body.decode()
    assert box.token not in service.audit_path.read_text() + service.log


@pytest.mark.parametrize(
    ("port", "line", "body"),
    [
        (49983, "GET /health", b""),
        (49983, "POST /files?path=a", b""),
        (49983, "POST /process.Process/List", b""),
        (49983, "POST /filesystem.Filesystem/Stat", b""),
        (49999, "POST /execute", {"code": ""}),
    ],
)
def test_only_its_own_token_opens_a_sandbox(service, box, port, line, body):
    other = Box(service, "other")
    where = {"Host": f"{port}-{box.id}.a.invalid", "E2B_Traffic_Access_Token": box.traffic}
    for wrong in (
        "",
        box.token[:-1],
        box.token + "0",
        box.traffic,
        other.token,
        service.tokens["acme"],
    ):
        assert box.ask(line, body, **where, X_Access_Token=wrong).status == 401
    assert box.ask(line, body, **where, Origin="http://a.invalid").status == 403
    assert box.ask(line, body, **where).status in (200, 204)


def test_a_stream_says_why_it_was_refused(box):
    def refusal(body, **headers):
        [last] = messages(box.ask("POST /process.Process/Start", body, **headers).body)
        return last["error"]["code"]

    start = envelope({"process": {"cmd": "true"}})
    assert refusal(start, X_Access_Token="x") == "unauthenticated"
    for body in (
        b"",
        start[:-1],
        start + start,
        b"\1" + start[1:],
        envelope([]),
        envelope({"process": {"cmd": "a\0"}}),
        envelope({"process": {"cmd": "true", "envs": {"A=B": ""}}}),
    ):
        assert refusal(body) == "invalid_argument"
    *_, end, last = messages(box.ask("POST /process.Process/Start", start).body)
    assert (end["event"]["end"]["exitCode"], last) == (0, {})


def test_a_command_is_found_by_its_tag_and_gets_sigterm(service, box):
    start = {"process": {"cmd": "sleep", "args": ["50"]}, "tag": "mine"}
    headers = box.headers | {"Keepalive-Ping-Interval": 1}
    with service.send("POST /process.Process/Start", envelope(start), None, headers) as sock:
        seen = b""
        while b"keepalive" not in seen:
            seen += sock.recv(4096)
        signal = {"process": {"tag": "mine"}, "signal": "SIGNAL_SIGTERM"}
        assert box.ask("POST /process.Process/SendSignal", signal).status == 200
        while b'"end"' not in seen:
            seen += sock.recv(4096)
    assert b"signal: 15" in seen


def test_a_broken_upload_leaves_the_old_file(service, box):
    assert box.ask("POST /files?path=kept", b"old").status == 200
    packed, form = gzip.compress(b"new" * 1000), {"Content_Type": "multipart/form-data; boundary=B"}
    part = b'--B\r\nContent-Disposition: form-data; name="file"\r\n\r\nnew'
    for body, headers in (
        (packed[:-4], {"Content_Encoding": "gzip"}),
        (packed + b"trailing", {"Content_Encoding": "gzip"}),
        (b"", {"Content_Encoding": "gzip"}),
        (packed, {"Content_Encoding": "br"}),
        (part, form),
        (part.replace(b"file", b"else") + b"\r\n--B--", form),
        (part + b"\r\n--B--", {"Content_Type": "multipart/form-data"}),
    ):
        assert box.ask("POST /files?path=kept", body, **headers).status == 400
    service.send("POST /files?path=kept", b"new", None, box.headers | {"Content-Length": 9}).close()

    def names():
        return [
            each["name"] for each in box.ask("POST /filesystem.Filesystem/ListDir").json["entries"]
        ]

    wait_for(lambda: not any("draft" in name for name in names()))
    assert box.ask("GET /files?path=kept").body == b"old"
    assert box.ask("POST /files?path=kept", packed * 2, Content_Encoding="gzip").status == 200
    assert box.ask("GET /files?path=kept").body == b"new" * 2000


def test_what_is_unknown_is_not_taken_for_missing(service, box):
    assert box.ask("POST /filesystem.Filesystem/Copy").status == 501
    assert service.request(f"POST /sandboxes/{box.id}/refreshes").status == 501
    root = base64.b64encode(b"root:").decode()
    assert "no root" in box.ask("GET /health", Authorization=f"Basic {root}").json["message"]
    request = {"templateID": "base", "network": {"maskRequestHost": "a\r\nX: 1"}}
    assert "one line" in service.request("POST /v2/sandboxes", request).json["message"]


def test_streams_that_last_hold_up_no_drain(binary, level, tmp_path):
    with make_service(binary, tmp_path, {"isolation": level, "tenants": TENANTS}) as service:
        box = Box(service)
        asked = {
            "/process.Process/Start": {"process": {"cmd": "sleep", "args": ["600"]}},
            "/filesystem.Filesystem/WatchDir": {},
        }
        streams = [
            service.send(f"POST {path}", envelope(body), None, box.headers)
            for path, body in asked.items()
        ]
        assert all(b"200" in stream.recv(100) for stream in streams)
        assert box.ask("POST /filesystem.Filesystem/CreateWatcher").status == 200
        service.stop()
        for stream in streams:
            stream.close()


def test_user_home_is_a_key_of_any_policy(make_executor, level):
    code = "import os; print(os.path.samefile('.', os.environ['HOME']))"
    assert (
        make_executor({"user_home": True})
        .run(code + "; os.stat('/home/user/a')", files={"a": b""})
        .ok
    )
    assert make_executor({"user_home": True}).run(code).stdout == "True\n"
    assert make_executor().run(code).stdout == "False\n"
