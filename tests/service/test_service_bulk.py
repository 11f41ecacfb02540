"""Large requests and replies are not the event loop's work."""

import base64
import json
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.mcp_host import Host

MIB = 2**20
# Slow to parse, and then refused, so that parsing is all that there is to it.
PADDING = "\\" * (4 * MIB)


@contextmanager
def mostly_off_the_loop(pid):
    """Goes by the processor time of each thread, so the machine's load makes no difference."""

    def times():
        tasks = Path(f"/proc/{pid}/task")
        return {
            int(task): int((tasks / task / "schedstat").read_text().split()[0])
            for task in os.listdir(tasks)
        }

    before = times()
    yield
    spent = {task: ns - before.get(task, 0) for task, ns in times().items()}
    assert spent[pid] < sum(spent.values()) / 2


def ping(padding):
    return {"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {"padding": padding}}


def test_a_large_body_is_parsed_on_a_worker(serve):
    service = serve()
    with mostly_off_the_loop(service.process.pid):
        assert "padding" in service.run("", padding=PADDING).problem(400)
    with mostly_off_the_loop(service.process.pid):
        assert service.request("POST /mcp", ping(PADDING)).json["result"] == {}


def test_a_long_line_is_parsed_on_a_worker_and_in_its_turn(binary):
    with Host(binary) as host:
        lines = [json.dumps(ping(text) | {"id": len(text)}) for text in ("", PADDING, "ab")]
        host.ask("ping", version=None)
        with mostly_off_the_loop(host.process.pid):
            host.process.stdin.write("\n".join([*lines, ""]).encode())
            host.process.stdin.flush()
            assert [host.receive()["id"] for _ in lines] == [0, len(PADDING), 2]


@pytest.mark.parametrize("stream", [False, True])
def test_a_large_reply_is_encoded_on_a_worker(serve, stream):
    service = serve()
    service.warm_up()
    with mostly_off_the_loop(service.process.pid):
        reply = service.run(
            "open('a', 'wb').write(bytes(16 << 20))", return_files=True, stream=stream
        ).json
    (file,) = (reply["result"] if stream else reply)["files"]
    assert base64.b64decode(file["content_base64"]) == bytes(16 * MIB)


def test_a_client_may_leave_and_the_server_stop_while_a_body_is_parsed(serve):
    service = serve({"tenants": {"acme": {}}, "drain": {"timeout": "1ms"}})
    body = {"code": "", "padding": PADDING}
    service.send("POST /v1/run", body).close()
    assert service.run("pass").json["status"] == "ok"
    with service.send("POST /v1/run", body):
        for _ in range(50):  # each takes a turn of the loop, in which it reads on
            service.request("GET /healthz")
        service.stop()


def test_a_long_string_is_checked_as_a_short_one_is(service):
    for field, fault, cause in [
        ("stdin", b"\\x", "is not JSON"),
        ("stdin", b"\xff", "is not JSON"),
        ("stdin", b"\n", "is not JSON"),
        ("stdin_base64", b"!!!!", "not valid base64"),
        ("stdin", b'" oops "', "column 4029"),
    ]:
        body = b'{"code": "", "%b": "%b%b"}' % (field.encode(), b"A" * 4000, fault)
        assert cause in service.request("POST /v1/run", body).problem(400)


def test_only_a_private_server_takes_attachments(service):
    headers = {"Content-Type": "application/vnd.fumehood.attached"}
    assert service.request("POST /v1/run", b'{"code":"","stdin":1}\0a', headers=headers).problem(
        400
    )
    assert "Accept-Post" not in service.request("GET /healthz").headers
