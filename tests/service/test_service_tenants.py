"""Tokens, what tenants keep apart, quotas and fair turns."""

import json
import resource
import time
from contextlib import ExitStack

import pytest

import fumehood
from support.service import Service, read_reply, sha256, wait_for


def enqueue(service, tenant, **fields):
    before = service.metric("fumehood_queued", tenant=tenant)
    sock = service.send("POST /v1/run", {"code": "print(1)", **fields}, tenant)
    service.await_metric("fumehood_queued", before + 1, tenant=tenant)
    return sock


def test_only_a_tenants_token_opens_the_door(service):
    token = service.tokens["acme"]
    wrong = ["", "Bearer", f"Bearer {token[:-1]}", f"Bearer {sha256(token)}", f"Basic {token}"]
    for value in wrong:
        reply = service.request("POST /v1/run", {"code": ""}, None, {"Authorization": value})
        assert token[:-1] not in reply.problem(401)
        assert reply.headers["WWW-Authenticate"].startswith("Bearer")
    for line in "POST /mcp", "POST /v1/sessions", "GET /v1/sessions/x/files/a", "POST /v1/cancel":
        assert service.request(line, tenant=None).problem(401)
    right = {"authorization": f"bearer  {token}"}
    assert service.request("POST /v1/run", {"code": ""}, None, right).status == 200


def test_a_made_token_works_with_the_lines_that_come_with_it(cli, binary, tmp_path):
    made = cli("token", "team-a")
    token = made.stderr.split()[-1]
    assert token not in made.stdout
    service = Service(binary, tmp_path)
    service.config_path.write_text(made.stdout)
    service.tokens["team-a"] = token
    with service:
        assert service.run("print(1)", "team-a").json["stdout"] == "1\n"

    other = json.loads(cli("token", "--json").stdout)
    assert other["token"] != token
    assert other["token_sha256"] == sha256(other["token"])
    refused = cli("token", "a\nb")
    assert (refused.returncode, "name" in refused.stderr) == (125, True)


def test_tenants_share_no_template_log_or_variable(serve, tmp_path):
    tenants = {
        name: {"policy": {"audit": {"sink": f"{name}.jsonl"}, "env": {name.upper(): "1"}}}
        for name in ("acme", "beta")
    }
    service = serve({"tenants": {**tenants, "twin1": {}, "twin2": {}}})

    def hash_seed(tenant):
        results = iter(lambda: service.run("print(hash('a'))", tenant).json, None)
        return wait_for(lambda: (result := next(results))["isolation"]["warm"] and result["stdout"])

    assert hash_seed("twin1") == hash_seed("twin1") != hash_seed("twin2")
    code = """
import os, tempfile
print({'ACME', 'BETA'} & set(os.environ), os.listdir(tempfile.gettempdir()))
tempfile.mkstemp()
"""
    for name in tenants:
        result = service.run(code, name).json
        assert result["stdout"] == f"{{'{name.upper()}'}} []\n"
        (line,) = (service.folder / f"{name}.jsonl").read_text().splitlines()
        assert json.loads(line)["request_id"] == result["request_id"]


def test_a_full_queue_answers_429_to_its_tenant_alone(serve):
    service = serve({"tenants": {"acme": {"max_concurrent": 1, "max_queued": 1}, "beta": {}}})
    with service.occupy() as running, enqueue(service, "acme") as queued:
        reply = service.run("pass")
        assert "queue is full" in reply.problem(429)
        assert reply.headers["Retry-After"] == "1"
        assert service.run("pass", "beta").json["status"] == "ok"
        running.close()
        assert read_reply(queued).json["stdout"] == "1\n"
    assert service.metric("fumehood_throttled_total", tenant="acme") == 1


def test_mcp_is_under_the_same_quotas(serve):
    service = serve({"tenants": {"acme": {"max_concurrent": 1, "max_queued": 0}}})
    params = {"name": "run_code", "arguments": {"code": "pass"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    assert not service.request("POST /mcp", message).json["result"]["isError"]
    with service.occupy():
        result = service.request("POST /mcp", message).json["result"]
    assert result["isError"]
    assert "queue is full" in result["content"][0]["text"]


def test_the_client_waits_as_a_429_tells_it_to(serve):
    service = serve({"tenants": {"acme": {"max_concurrent": 1, "max_queued": 0}}})
    with service.occupy(), pytest.raises(fumehood.BusyError):
        service.executor(max_retry_wait=0).run("pass")
    service.await_metric("fumehood_running", 0, tenant="acme")
    with service.occupy(timeout=1):
        start = time.monotonic()
        assert service.executor().run("print(1)").stdout == "1\n"
        waited = time.monotonic() - start
    assert waited >= service.metric("fumehood_throttled_total", tenant="acme") - 1


def test_runs_per_minute(serve):
    service = serve({"tenants": {"acme": {"runs_per_minute": 2}, "beta": {"runs_per_minute": 60}}})
    assert [service.run("pass").status for _ in range(2)] == [200, 200]
    service.reload()
    reply = service.run("pass")
    assert "2 runs a minute" in reply.problem(429)
    assert 1 < int(reply.headers["Retry-After"]) <= 31

    def validate():
        return service.request("POST /v1/validate", {"code": "", "language": "sh"}, "beta").status

    assert 429 in (validate() for _ in range(200))
    wait_for(lambda: validate() == 200, "the allowance to come back")


def test_turns_go_round_the_tenants_whatever_their_backlog(serve):
    config = {"server": {"max_concurrent": 1}, "tenants": {"acme": {}, "beta": {}, "cora": {}}}
    service = serve(config)
    with ExitStack() as stack:
        running = stack.enter_context(service.occupy())
        waiting = [
            stack.enter_context(enqueue(service, tenant, agent_id=f"{tenant[0]}{number}"))
            for tenant, count in (("acme", 4), ("beta", 2), ("cora", 1))
            for number in range(count)
        ]
        running.close()
        assert {read_reply(sock).json["status"] for sock in waiting} == {"ok"}
    order = [record["agent_id"] for record in service.records()[1:]]
    assert order == ["b0", "c0", "a0", "b1", "a1", "a2", "a3"]


def test_a_queued_run_that_is_cancelled_is_recorded_and_never_runs(serve):
    service = serve({"tenants": {"acme": {"max_concurrent": 1}}})
    with service.occupy():
        with enqueue(service, "acme", cancel_key="k") as sock:
            service.request("POST /v1/cancel", {"cancel_key": "k"})
            assert read_reply(sock).json["status"] == "cancelled"
        enqueue(service, "acme").close()
        wait_for(lambda: len(service.records()) == 2)
        assert {(r["status"], r["stdout_bytes"]) for r in service.records()} == {("cancelled", 0)}


def test_a_queued_wrong_call_still_gets_its_status(serve):
    service = serve({"tenants": {"acme": {"max_concurrent": 1}}})
    with service.occupy() as running, enqueue(service, "acme", language="x", stream=True) as sock:
        running.close()
        assert "language" in read_reply(sock).problem(400)


def test_a_tenant_cannot_hold_every_connection(serve):
    service = serve({"tenants": {"acme": {"max_concurrent": 1, "max_queued": 0}, "beta": {}}})
    head = service.head("POST /v1/cancel", headers={"Content-Length": 2, "Expect": "100-continue"})
    with ExitStack() as stack:
        answers = []
        for _ in range(66):
            sock = stack.enter_context(service.connect())
            sock.sendall(head)
            answers.append(sock.recv(12)[-3:])
        assert answers == [b"100"] * 65 + [b"429"]
        assert service.run("pass", "beta").status == 200


def test_metrics_count_what_happened(serve, tmp_path):
    service = serve({"limits": {"memory": "64MiB"}, "tenants": {"acme": {}, "beta": {}}})
    service.warm_up()
    before = service.metrics()
    service.run("import ctypes")
    service.run("x = b'x' * 200_000_000")
    service.run(f"open('/var/{tmp_path.name}/canary')")
    service.run("pass", None)
    changes = {name: value - before[name] for name, value in service.metrics().items()}
    expected = {
        'fumehood_runs_total{tenant="acme",status="ok"}': 1,
        'fumehood_runs_total{tenant="acme",status="limit"}': 1,
        'fumehood_runs_total{tenant="acme",status="error"}': 1,
        'fumehood_runs_total{tenant="beta",status="ok"}': 0,
        'fumehood_limits_total{tenant="acme",limit="memory"}': 1,
        'fumehood_violating_runs_total{tenant="acme"}': 1,
        'fumehood_denials_total{tenant="acme",kind="read"}': 1,
        'fumehood_nonzero_exits_total{tenant="acme"}': 1,
        'fumehood_run_duration_seconds_bucket{tenant="acme",le="+Inf"}': 3,
        'fumehood_queue_duration_seconds_count{tenant="acme"}': 3,
        'fumehood_http_problems_total{code="401"}': 1,
    }
    assert {name: changes[name] for name in expected} == expected
    assert before['fumehood_warm_runs_total{tenant="acme"}'] == 1

    for _ in range(6):
        service.run("print('x' * 200_000)", "beta")
    assert service.metric("fumehood_large_output_runs_total", tenant="beta") == 6
    assert service.metric("fumehood_loops_total", tenant="beta") == 1


def test_a_failing_audit_sink_is_counted_and_stops_runs(serve):
    service = serve()
    assert service.run("pass").json["status"] == "ok"
    size = service.audit_path.stat().st_size
    limits = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    with service.occupy():
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (size, limits[1]))
    service.await_metric("fumehood_audit_failures_total", 1, tenant="acme")
    refused = service.run("pass")
    assert "audit" in refused.problem(503)
    assert service.metric("fumehood_start_failures_total", tenant="acme") == 1
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, limits)
    wait_for(lambda: service.run("pass").status == 200, "the sink to take records again")


def test_metrics_can_have_a_token(serve):
    config = {"server": {"metrics_token_sha256": sha256("scraper")}, "tenants": {"acme": {}}}
    service = serve(config)
    assert service.request("GET /metrics").problem(401)
    scraper = {"Authorization": "Bearer scraper"}
    assert service.request("GET /metrics", headers=scraper).status == 200
    assert service.request("POST /v1/run", {"code": ""}, headers=scraper).problem(401)
