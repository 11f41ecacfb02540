"""CPU time and memory in records and metrics, and what is logged of refused tokens."""

import re

import pytest


def test_a_runs_usage_is_in_its_record_and_its_tenants_metrics(serve):
    service = serve({"tenants": {"acme": {}, "beta": {}}})
    result = service.executor().run("data = b'x' * 40 * 2**20")
    [record] = service.records()
    assert record["usage"] == {key: result.usage[key] for key in ("cpu_ms", "peak_memory_bytes")}
    assert (result.usage.cpu_ms > 0, result.usage.peak_memory_bytes > 40 * 2**20) == (
        True,
        True,
    )
    seconds = [
        service.metric("fumehood_cpu_seconds_total", tenant=name) for name in ("acme", "beta")
    ]
    assert seconds == [pytest.approx(result.usage.cpu_ms / 1000), 0]
    peak = "fumehood_run_peak_memory_bytes"
    assert service.metric(f"{peak}_sum", tenant="acme") == result.usage.peak_memory_bytes
    assert [service.metric(f"{peak}_bucket", tenant="acme", le=2**n) for n in (25, 27)] == [0, 1]


def test_a_refused_token_is_logged_without_itself_at_a_bounded_rate(serve):
    service = serve()
    service.tokens["stranger"] = "fh_not-a-real-token"
    for _ in range(60):
        assert service.run("pass", "stranger").status == 401
    service.wait_for_log("the token is not valid", times=5)
    lines = re.findall(
        r"refused a request from 127\.0\.0\.1:\d+: the token is not valid", service.log
    )
    assert 5 <= len(lines) < 20
    assert "not-a-real-token" not in service.log
    assert service.metric("fumehood_http_problems_total", code=401) == 60
