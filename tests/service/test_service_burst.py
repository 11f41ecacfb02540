"""A burst waits for processors and descriptors, and holds up nobody who needs neither."""

import asyncio
import json
import os
import resource
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import fumehood
from support.service import Service, wait_for

ROOMY = {"max_concurrent": 32}
CONFIG = {"server": ROOMY, "tenants": {"acme": ROOMY, "beta": {}}}
SPIN = "while True: pass"


def wrapped(binary, folder, prefix):
    wrapper = folder / "wrapper"
    wrapper.write_text(f'#!/bin/sh\n{prefix} "{binary}" "$@"\n')
    wrapper.chmod(0o755)
    return wrapper


@pytest.fixture(scope="module")
def narrow(binary, tmp_path_factory):
    """A server with one processor, whose runs share a folder."""
    folder, work = tmp_path_factory.mktemp("narrow"), tmp_path_factory.mktemp("work")
    work.chmod(0o777)
    program = wrapped(binary, folder, f"exec taskset -c {max(os.sched_getaffinity(0))}")
    acme = {**ROOMY, "policy": {"work_dir": str(work)}}
    with Service(program, folder, {**CONFIG, "tenants": {"acme": acme, "beta": {}}}) as service:
        service.warm_up()
        yield service


def gather(calls):
    async def together():
        return await asyncio.gather(*calls)

    return asyncio.run(together())


def test_busy_runs_take_turns(narrow):
    code = """
import time
began, until = time.time(), time.process_time() + 0.06
while time.process_time() < until: pass
print([began, time.time()])
"""
    executor = narrow.executor(kind=fumehood.AsyncExecutor)
    spans = [json.loads(r.stdout) for r in gather(executor.run(code) for _ in range(14))]
    assert narrow.metric("fumehood_processors") == 1
    assert max(sum(a <= began < b for a, b in spans) for began, _ in spans) <= 6


@pytest.mark.parametrize("steps", [False, True], ids=["runs", "steps"])
def test_those_that_wait_for_each_other_all_start(narrow, steps):
    count = 8 if steps else 20
    code = f"""
import glob, os, time
open("{count}-" + os.urandom(8).hex(), "w").close()
while len(glob.glob("{count}-*")) < {count}: time.sleep(0.02)
"""
    executor = narrow.executor(kind=fumehood.AsyncExecutor)

    async def step():
        async with executor.session() as session:
            return await session.run(code)

    results = gather(step() if steps else executor.run(code) for _ in range(count))
    assert [result.status for result in results] == ["ok"] * count


def test_endless_runs_hold_back_neither_another_tenant_nor_a_short_run(narrow):
    def waited_s(tenant):
        return narrow.metric("fumehood_queue_duration_seconds_sum", tenant=tenant)

    def count(name):
        return narrow.metric(f"fumehood_{name}", tenant="acme")

    with ExitStack() as spinners:
        for _ in range(16):
            spinners.enter_context(narrow.send("POST /v1/run", {"code": SPIN}))
        wait_for(lambda: count("running") + count("queued") == 16, "the burst")
        assert narrow.run("pass", "beta").json["status"] == "ok"
        assert waited_s("beta") < 0.5
        assert narrow.run("pass").json["status"] == "ok"
        assert count("running") + count("queued") == 16 and count("queued") >= 8
    wait_for(lambda: count("running") + count("queued") == 0, "the cancels")


def test_waiting_for_a_processor_does_not_fill_the_queue(binary, tmp_path):
    program = wrapped(binary, tmp_path, f"exec taskset -c {max(os.sched_getaffinity(0))}")
    config = {"tenants": {"acme": {"max_concurrent": 8, "max_queued": 0}}}
    with Service(program, tmp_path, config) as service, ExitStack() as spinners:
        for _ in range(8):
            spinners.enter_context(service.send("POST /v1/run", {"code": SPIN}))
        names = "fumehood_running", "fumehood_queued"
        wait_for(lambda: sum(service.metric(name, tenant="acme") for name in names) == 8)
        assert "queue is full" in service.run("pass").problem(429)


def test_a_cgroups_quota_counts(binary, tmp_path):
    lines = (line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines())
    ours = next((path for _, names, path in lines if "cpu" in names.split(",")), None)
    outer = Path(f"/sys/fs/cgroup/cpu{ours}/quota-{os.getpid()}")
    if not ours or not os.access(outer.parent, os.W_OK) or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two processors, and a version 1 cpu cgroup of our own")
    (inner := outer / "inner").mkdir(parents=True)
    try:
        (outer / "cpu.cfs_quota_us").write_text((outer / "cpu.cfs_period_us").read_text())
        program = wrapped(binary, tmp_path, f"echo 0 >{inner}/cgroup.procs; exec")
        with Service(program, tmp_path) as service:
            assert service.metric("fumehood_processors") == 1
    finally:
        for folder, _, _ in os.walk(outer, topdown=False):
            os.rmdir(folder)


@pytest.mark.lengthy
def test_a_burst_runs_out_of_descriptors_nowhere():
    """With more runs than descriptors, and more sleepers than they allow at once."""
    program = """
import asyncio, collections, resource, fumehood
resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))
async def main():
    executor = fumehood.AsyncExecutor()
    codes = ["import time; time.sleep(0.2)"] * 30 + ["pass"] * 400
    results = await asyncio.gather(*map(executor.run, codes))
    print(dict(collections.Counter(result.message or result.status for result in results)))
asyncio.run(main())
"""
    env = {**os.environ, "PYTHONPATH": str(Path(fumehood.__file__).parents[1])}
    ended = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("{'ok': 430}\n", "")


def test_a_call_from_within_on_output_waits_for_no_turn(monkeypatch):
    monkeypatch.setattr("fumehood._turns._WIDEST", 1)
    executor, inner = fumehood.AsyncExecutor(), []

    async def on_output(*_):
        inner.append(await asyncio.wait_for(executor.run("print(2)"), 30))

    asyncio.run(executor.run("print(end='1')", on_output=on_output))
    assert [result.stdout for result in inner] == ["2\n"]


@pytest.mark.parametrize("left", [1, 8, 12])
def test_a_server_that_is_short_of_descriptors_says_so(serve, left):
    service = serve()
    service.warm_up()
    pid = service.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    with ExitStack() as held:
        used, before = set(), None
        while used != before:  # until the last run's sandbox is gone, and the spares are built
            time.sleep(0.2)
            before, used = used, {int(name) for name in os.listdir(f"/proc/{pid}/fd")}
        free = [fd for fd in range(1024) if fd not in used]
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (free[left], limits[1]))
        # A new policy has no spare that could be had for nothing.
        reply = service.run("pass", policy={"limits": {"memory": "100MiB"}})
        cause = reply.problem(503)
        assert reply.headers["Retry-After"] == "1"
        wait_for(lambda: cause in service.log, "the log")
        for _ in range(left + 2):
            held.enter_context(service.connect())
        assert service.request("GET /healthz").status == 200
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert service.run("pass", policy={"limits": {"memory": "100MiB"}}).json["status"] == "ok"
