"""A session's CPU time is neither lost between its steps nor counted twice."""

import os

import pytest

from support.service import Service, wait_for

BURN_MS = 250
BURN = f"""
import time
until = time.thread_time() + {BURN_MS / 1000}
while time.thread_time() < until:
    pass
"""
HIDE_CGROUPS = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    'mount -t tmpfs -o ro x /sys/fs/cgroup && exec "$@"',
    "-",
]


@pytest.mark.parametrize("cgroups", [True, False], ids=["host", "no cgroups"])
def test_a_sessions_records_add_up_to_what_it_used(binary, tmp_path, level, cgroups):
    if not cgroups and os.geteuid():
        pytest.skip("only root can hide the cgroups; an ordinary user usually has none anyway")
    config = {"tenants": {"acme": {"policy": {"isolation": level}}}}
    with Service(binary, tmp_path, config, prefix=() if cgroups else HIDE_CGROUPS) as service:
        with service.executor().session() as session:
            session.write_file(
                "burn.py",
                f"import os, sys\nopen(sys.argv[1]).read()\n{BURN}print('done', flush=True)",
            )
            session.run("import os, subprocess, sys, time\nfor name in 'abc': os.mkfifo(name)")
            step = session.run(BURN)
            # This one works within a step, and both results may count it.
            process = session.start("python3 -S burn.py a; echo >c")
            session.run("open('a', 'w').close(); open('c').read()")
            assert process.wait().ok
            # This one works between steps, and is never reaped.
            session.run(
                "p = subprocess.Popen(['python3', '-S', 'burn.py', 'b'], stdout=open('log', 'w'))"
            )
            opener = session.start("echo >b")
            wait_for(lambda: session.read_file("log").startswith(b"done"), "the process")
            assert opener.wait().ok
        records = service.records()
        total = sum(each["usage"]["cpu_ms"] for each in records)
        assert service.metric("fumehood_cpu_seconds_total", tenant="acme") == pytest.approx(
            total / 1000
        )
    [own] = [each for each in records if each["request_id"] == step.request_id]
    assert own["usage"]["cpu_ms"] == pytest.approx(step.usage.cpu_ms, abs=30)
    assert records[-1]["usage"]["peak_memory_bytes"] >= step.usage.peak_memory_bytes > 0
    # Starting the interpreters takes far less than one more burn.
    assert 3 * BURN_MS - 20 <= total < 4 * BURN_MS
