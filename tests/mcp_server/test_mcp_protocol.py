"""`fumehood mcp`, message by message."""

import json
import signal

import pytest

from support.audit_logs import read
from support.mcp_host import META, STATELESS, Host, cancellation, envelope, request, text

EARLIER = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
TOOLS = [
    "run_code",
    "write_file",
    "read_file",
    "edit_file",
    "search_files",
    "shell",
    "start_process",
    "read_process",
    "write_process",
    "stop_process",
    "list_processes",
    "undo",
    "reset",
]
SLEEP = "import time; open('started', 'w').close(); time.sleep(25)"


def greeting(version):
    return {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "old host"}}


def test_discovery_needs_no_handshake(host):
    result = host.ask("server/discover")["result"]
    assert result["supportedVersions"] == [STATELESS, *EARLIER]
    assert result["capabilities"] == {"tools": {}}
    listed = host.ask("tools/list")["result"]
    assert [tool["name"] for tool in listed["tools"]] == TOOLS
    for each in (result, listed):
        assert (each["resultType"], each["cacheScope"]) == ("complete", "private")
        assert each["_meta"][META + "serverInfo"]["name"] == "fumehood"
        assert each["ttlMs"] > 0


@pytest.mark.parametrize("asked", [*EARLIER, STATELESS, "1999-01-01"])
def test_initialize_settles_on_an_earlier_revision(host, asked):
    result = host.ask("initialize", greeting(asked), version=None)["result"]
    assert result["protocolVersion"] == (asked if asked in EARLIER else EARLIER[0])
    host.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert host.ask("ping", version=None)["result"] == {}
    assert list(host.ask("tools/list", version=None)["result"]) == ["tools"]


def test_an_unknown_revision_is_told_the_known_ones(host):
    error = host.ask("tools/list", version="2099-01-01")["error"]
    assert error["code"] == -32022
    assert error["data"] == {"supported": [STATELESS, *EARLIER], "requested": "2099-01-01"}


@pytest.mark.parametrize(
    ("message", "code", "request_id"),
    [
        (b"{", -32700, None),
        (b"\xff", -32700, None),
        (b"[" * 100_000, -32700, None),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","method":"x"}', -32700, None),
        (b'"' + b"x" * 2**25 + b'"', -32700, None),
        (b"[]", -32600, None),
        (b"7", -32600, None),
        ({"id": 1, "method": "ping"}, -32600, 1),
        ({"jsonrpc": "2.0", "id": None, "method": "ping"}, -32600, None),
        ({"jsonrpc": "2.0", "id": 1.5, "method": "ping"}, -32600, None),
        ({"jsonrpc": "2.0", "id": 1e19, "method": "ping"}, -32600, None),
        (request(6729180304.0, "resources/list"), -32601, 6729180304),
        ({"jsonrpc": "2.0", "id": "a", "method": "ping\0"}, -32600, "a"),
        ({"jsonrpc": "2.0", "id": 1, "method": "ping", "params": []}, -32600, 1),
        (request(1, "resources/list"), -32601, 1),
        (request(1, "ping"), -32601, 1),
        (request(1, "server/discover", version=None), -32602, 1),
        (request(1, "tools/list", {"_meta": envelope(7)}, version=None), -32602, 1),
        (request(1, "tools/call", {"name": "sudo"}), -32602, 1),
        (request(1, "tools/call", {"name": "undo", "arguments": []}), -32602, 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_gets_its_error_and_harms_nothing(host, message, code, request_id):
    host.send(message)
    reply = host.receive()
    assert (reply["error"]["code"], reply.get("id")) == (code, request_id)
    assert ("id" in reply) == (request_id is not None)  # the schema has no null id
    assert host.ask("ping", version=None)["result"] == {}


def test_what_asks_for_no_answer_gets_none(host):
    for message in (b"", b" \r", cancellation(999), {"jsonrpc": "2.0", "id": 1, "result": {}}):
        host.send(message)
    host.send({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "run_code"}})
    host.send(b"\xef\xbb\xbf" + json.dumps(request("last", "ping", version=None)).encode() + b"\r")
    assert host.receive()["id"] == "last"


def test_a_batch_is_answered_as_one(host):
    call = {"name": "run_code", "arguments": {"code": "print(1)"}}
    host.send(
        [request("a", "tools/call", call, None), cancellation(0), request(0, "ping", {}, None)]
    )
    assert {reply["id"] for reply in host.receive()} == {"a", 0}


def test_the_description_states_the_policy(binary, host):
    def described(host):
        tool = host.ask("tools/list")["result"]["tools"][0]
        assert tool["inputSchema"]["required"] == ["code"]
        return tool["description"], tool["annotations"]["openWorldHint"]

    words, open_world = described(host)
    assert not open_world
    assert "timeout 30s, memory 1GiB" in words
    assert "The network is off" in words
    options = ["--profile", "strict", "--timeout", "7s", "--allow-host", "api.example.com"]
    with Host(binary, *options) as other:
        words, open_world = described(other)
    assert open_world
    for part in ("timeout 7s", "256MiB", "only api.example.com", "are python3", "subprocess"):
        assert part in words


def test_the_audit_log_names_the_client(binary, tmp_path):
    with Host(binary, "--audit", tmp_path / "log") as host:
        host.run("pass")
        host.ask("initialize", greeting(EARLIER[0]), version=None)
        host.ask("tools/call", {"name": "run_code", "arguments": {"code": ""}}, version=None)
    assert [each["agent_id"] for each in read(tmp_path / "log")] == ["bare host", "old host"]


@pytest.fixture
def sleeping(binary, tmp_path):
    """A host with one run in flight, whose id is 1."""
    work = tmp_path / "work"
    work.mkdir()
    with Host(binary, "--work-dir", work, "--audit", tmp_path / "log") as host:
        host.start("run_code", code=SLEEP)
        while not (work / "started").exists():
            assert text(host.run("print('meanwhile')")) == "meanwhile\n"
        yield host
    assert "cancelled" in [each["status"] for each in read(tmp_path / "log")]


def test_a_cancelled_call_stops_and_gets_no_reply(sleeping, tmp_path):
    sleeping.send(cancellation(1))
    while "cancelled" not in (tmp_path / "log").read_text():
        assert not sleeping.run("import time; time.sleep(0.05)")["isError"]


def test_the_end_of_input_cancels_what_is_slow(sleeping):
    assert sleeping.process.poll() is None


def test_a_signal_cancels_at_once(sleeping):
    sleeping.process.send_signal(signal.SIGTERM)
    assert sleeping.process.wait(timeout=20) == 0


def test_input_may_be_a_file_without_a_final_line_end(cli, tmp_path):
    (tmp_path / "in").write_text(json.dumps(request(1, "tools/list")))
    with (tmp_path / "in").open() as stdin:
        done = cli("mcp", stdin=stdin)
    assert (done.returncode, json.loads(done.stdout)["id"]) == (0, 1)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--audit", "stdout"], "carries the protocol"),
        (["--max-output", "10"], "at least 1KiB"),
        (["--python", "/no/such/python"], "/no/such/python"),
    ],
)
def test_a_setup_that_cannot_work_fails_at_the_start(cli, args, words):
    done = cli("mcp", *args)
    assert (done.returncode, done.stdout) == (125, "")
    assert words in done.stderr
