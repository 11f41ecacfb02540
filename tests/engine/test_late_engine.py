"""When a program ended decides whether it timed out, however late the engine comes to look. And
what takes one caller long keeps no other waiting."""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.service import Service, wait_for

TIMEOUT_S = 1.5
WAIT = {
    "python": "import os, time\nopen('started', 'w').close()\n"
    "while not os.path.exists('go'): time.sleep(0.01)\nopen('ended', 'w').close()",
    "bash": "touch started; until [ -e go ]; do sleep 0.01; done; touch ended",
}
KINDS = ["run python", "run bash", "step python", "step bash", "atomic python"]


def run_behind_a_stopped_engine(service, work, kind, ends_in_time):
    where, language = kind.split()
    runner = service.executor() if where == "run" else service.executor().session()
    options = {"atomic": True} if where == "atomic" else {}
    with ThreadPoolExecutor() as threads:
        running = threads.submit(runner.run, WAIT[language], language, timeout=TIMEOUT_S, **options)
        wait_for((work / "started").exists)
        # The engine starts the clock in the turn in which it sends the code. Let that turn end.
        assert service.request("GET /healthz").status == 200
        service.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(0 if ends_in_time else TIMEOUT_S)
            (work / "go").touch()
            wait_for((work / "ended").exists)
            time.sleep(TIMEOUT_S if ends_in_time else 0.1)
        finally:
            service.process.send_signal(signal.SIGCONT)
        return running.result()


@pytest.mark.parametrize("ends_in_time", [True, False])
def test_the_programs_own_end_decides(binary, tmp_path, level, ends_in_time):
    def attempt(kind):
        work = tmp_path / kind / "work"
        work.mkdir(parents=True)
        config = {"tenants": {"acme": {"policy": {"isolation": level, "work_dir": str(work)}}}}
        with Service(binary, work.parent / "server", config) as service:
            result = run_behind_a_stopped_engine(service, work, kind, ends_in_time)
        return result.status, bool(result.rolled_back)

    with ThreadPoolExecutor(len(KINDS)) as threads:
        found = dict(zip(KINDS, threads.map(attempt, KINDS), strict=True))
    late = {kind: ("timeout", kind.startswith("atomic")) for kind in KINDS}
    assert found == (dict.fromkeys(KINDS, ("ok", False)) if ends_in_time else late)


def test_others_are_served_while_an_interpreter_is_slow_to_answer(make_executor, tmp_path):
    gate, wrapper = tmp_path / "gate", tmp_path / "slow-python"
    wait = f'for _ in $(seq 600); do [ -e "{gate}" ] && break; sleep 0.1; done'
    wrapper.write_text(f'#!/bin/sh\n{wait}\nexec "{sys.executable}" "$@"\n')
    wrapper.chmod(0o755)
    other = make_executor()
    with ThreadPoolExecutor() as threads:
        first = threads.submit(make_executor(python=wrapper).run, "print(1)")
        try:
            time.sleep(0.2)
            assert other.run("print(2)").stdout == "2\n"
            assert not first.done()
        finally:
            gate.touch()
        assert first.result().stdout == "1\n"
