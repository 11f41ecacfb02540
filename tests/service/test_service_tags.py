"""A request's `metadata` and `traceparent`, on their way to its audit record."""

import json

import pytest

import fumehood

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
PARENT = f"00-{TRACE}-00f067aa0ba902b7-01"


def record_of(service, request_id):
    return next(each for each in service.records() if each["request_id"] == request_id)


def test_metadata_is_recorded_as_it_was_given(service):
    metadata = {"task": "17", "ü\n": '"</script>\x1b', "empty": ""}
    executor = service.executor()
    for result in (
        executor.run("pass", metadata=metadata),
        executor.exec(["true"], metadata=metadata),
    ):
        assert record_of(service, result.request_id)["metadata"] == metadata
    plain = record_of(service, executor.run("pass").request_id)
    assert (plain["metadata"], plain["trace_id"]) == ({}, None)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"task": 17}, "the value of 'task' must be a string"),
        ({"task": "a\0b"}, "without NULs"),
        ({"": "x"}, "a name is empty"),
        (["task"], "'metadata' must be an object"),
        ({str(n): "" for n in range(65)}, "more than 64 pairs"),
        ({"k": "é" * 2048}, "more than 4096 bytes"),
    ],
)
def test_wrong_metadata_is_refused_and_nothing_runs(service, metadata, cause):
    executor, before = service.executor(), len(service.records())
    with pytest.raises(fumehood.InvalidRequestError, match=cause):
        executor.run("pass", metadata=metadata)
    with pytest.raises(fumehood.InvalidRequestError, match=cause):
        executor.session(metadata=metadata)
    assert len(service.records()) == before


def test_every_record_of_a_session_has_its_metadata_beneath_the_calls_own(service):
    executor, whole = service.executor(), {"user": "u1", "step": "none"}
    with executor.session(metadata=whole) as session:
        assert session.metadata == executor.session(id=session.id).metadata == whole
        session.run("pass", metadata={"step": "1"})
        session.shell().run("true", metadata={"step": "2"})
        session.start(["true"], metadata={"step": "3"}).wait()
        session.write_file("a", "b")
        with pytest.raises(fumehood.InvalidRequestError, match="with its session's"):
            session.run("pass", metadata={"big": "x" * 4090})
    found = [each for each in service.records() if each["session_id"] == session.id]
    assert {each["metadata"]["user"] for each in found} == {"u1"}
    assert sorted((each["metadata"]["step"], each["language"]) for each in found) == [
        ("1", "python"),
        ("2", "bash"),
        ("3", "exec"),
        ("3", "start"),
        ("none", "session"),
        ("none", "upload"),
    ]


@pytest.mark.parametrize(
    ("header", "trace_id"),
    [
        (PARENT, TRACE),
        (f"01{PARENT[2:]}-more", TRACE),
        (f"{PARENT}-more", None),
        (f"ff{PARENT[2:]}", None),
        (PARENT.upper(), None),
        (PARENT[:-1], None),
        (PARENT.replace(TRACE, "0" * 32), None),
        (f"00-{TRACE}-{'0' * 16}-01", None),
        ("00", None),
    ],
)
def test_a_traceparent_gives_its_trace_id_or_is_ignored(service, header, trace_id):
    reply = service.request("POST /v1/exec", {"argv": ["true"]}, headers={"Traceparent": header})
    assert record_of(service, reply.json["request_id"])["trace_id"] == trace_id


def test_an_mcp_call_has_the_trace_of_its_meta_or_else_of_its_header(service):
    own = "1" * 32
    for meta, trace_id in ({}, TRACE), ({"traceparent": PARENT.replace(TRACE, own)}, own):
        params = {"name": "run_code", "arguments": {"code": "pass"}, "_meta": meta}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {"traceparent": PARENT, "Content-Type": "application/json"}
        assert "result" in service.request("POST /mcp", message, headers=headers).json
        assert service.records()[-1]["trace_id"] == trace_id


@pytest.mark.parametrize("remote", [False, True])
def test_the_command_line_labels_a_run_and_finds_it(service, cli, remote):
    where = ["--server", service.address] if remote else ["--audit", service.audit_path]
    env, labels = (
        {"FUMEHOOD_TOKEN": service.tokens["acme"]},
        [f"--metadata=é={remote}", "--metadata=b=c=d"],
    )
    assert cli("exec", *where, *labels, "true", env=env).returncode == 0
    found = cli("audit", "query", "--json", *labels, service.audit_path).stdout
    assert json.loads(found)["metadata"] == {"é": str(remote), "b": "c=d"}
    wrong = cli("exec", *where, "--metadata=task", "true", env=env)
    assert (wrong.returncode, "the value of 'task'" in wrong.stderr) == (125, True)


def test_each_call_on_a_session_is_recorded_under_its_own_trace(service):
    def call(number, line, body=b""):
        header = PARENT.replace(TRACE, f"{number:032}")
        reply = service.request(line, body, headers={"traceparent": header})
        assert reply.status < 300, reply
        return reply

    session_id = call(1, "POST /v1/sessions", {}).json["session_id"]
    route = f"/v1/sessions/{session_id}"
    call(2, f"POST {route}/exec", {"argv": ["true"]})
    call(3, f"PUT {route}/files/a", b"b")
    call(4, f"GET {route}/archive?path=a")
    call(5, f"DELETE {route}/files/a")
    call(6, f"DELETE {route}")
    found = [each for each in service.records() if each["session_id"] == session_id]
    assert [(each["language"], int(each["trace_id"])) for each in found] == [
        ("exec", 2),
        ("upload", 3),
        ("download", 4),
        ("remove", 5),
        ("session", 1),
    ]
