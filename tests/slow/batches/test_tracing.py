"""Spans, with the real SDK. Each test that sets one up has a process of its own, since a tracer
provider can't be taken back."""

import json
import subprocess
import sys
from textwrap import dedent

import pytest

from support.service import serve_tenant

SDK = """
import asyncio, atexit, json, sys, fumehood
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("application")
options = json.loads(sys.argv[1])
finished = exporter.get_finished_spans
atexit.register(lambda: print(json.dumps([json.loads(span.to_json()) for span in finished()])))
"""
CALLS = """
with tracer.start_as_current_span("task"):
    executor = KIND(**options)
    AWAIT executor.run("print('secret')")
    AWAIT executor.exec(["false"], metadata={"task": "17"})
    AWAIT executor.map(["pass"] * 2)
    session = AWAIT executor.session()
    AWAIT session.run("pass")
    AWAIT session.write_file("dir/secret", "")
    AWAIT session.shell().run("true")
    AWAIT session.close()
    try:
        AWAIT executor.run("pass", limits={"memory": "much"})
    except fumehood.InvalidRequestError:
        pass
"""
BLOCKING = CALLS.replace("KIND", "fumehood.Executor").replace("AWAIT ", "")
ASYNC = CALLS.replace("KIND", "fumehood.AsyncExecutor").replace("AWAIT", "await")
ASYNC = "async def main():" + ASYNC.replace("\n", "\n    ") + "\nasyncio.run(main())"


def printed_by(script, *args):
    done = subprocess.run(
        [sys.executable, "-c", dedent(script), *args], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(
    ("script", "remote"), [(BLOCKING, False), (ASYNC, True)], ids=["blocking", "asyncio"]
)
def test_each_call_is_a_span_whose_trace_is_in_the_audit_log(script, remote):
    with serve_tenant() as service:
        local = {"policy": {"audit": {"sink": str(service.audit_path)}}}
        text = printed_by(SDK + script, json.dumps(service.options if remote else local))
        records = service.records()
    *spans, task = json.loads(text)
    names = {span["context"]["span_id"]: span["name"] for span in (*spans, task)}
    assert [
        (span["name"].removeprefix("fumehood."), names[span["parent_id"]]) for span in spans
    ] == [
        ("run", "task"),
        ("exec", "task"),
        *[("run", "fumehood.map")] * 2,
        ("map", "task"),
        ("session.open", "task"),
        ("session.run", "task"),
        ("session.write_file", "task"),
        ("session.shell.run", "task"),
        ("session.close", "task"),
        ("run", "task"),
    ]
    assert [span["status"]["status_code"] for span in spans] == ["UNSET"] * 10 + ["ERROR"]
    assert (len(records), {f"0x{each['trace_id']}" for each in records}) == (
        8,
        {task["context"]["trace_id"]},
    )
    failed = {
        name.removeprefix("fumehood."): value for name, value in spans[1]["attributes"].items()
    }
    assert (failed["status"], failed["exit_code"], failed["metadata.task"]) == ("error", 1, "17")
    assert failed["request_id"] == records[1]["request_id"]
    assert failed["usage.cpu_ms"] == records[1]["usage"]["cpu_ms"]
    assert spans[6]["attributes"]["fumehood.session_id"] == records[-1]["session_id"]
    assert "secret" not in text
    assert service.tokens["acme"] not in text


def test_an_application_that_does_not_trace_loads_nothing_for_it():
    script = """
        import sys, fumehood
        def loaded():
            fumehood.run("pass"), fumehood.Executor().map(["pass"])
            return sorted(n for n in sys.modules if "opentelemetry" in n or "_tracing" in n)
        print(loaded())
        import opentelemetry.trace
        print("opentelemetry.sdk" in loaded())
    """
    assert printed_by(script) == "[]\nFalse\n"
