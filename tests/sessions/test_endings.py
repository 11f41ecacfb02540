"""All that changes a session's files, or ends it, is recorded; and its caller is told the truth."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import fumehood
from support.service import Service, descendants, wait_for

MIB = 2**20
VERSION_1 = json.loads(
    (Path(__file__).parents[1] / "audit" / "v1" / "plain.jsonl").read_text().splitlines()[0]
)


@pytest.fixture
def serve(binary, tmp_path, level):
    def start(policy=None, **config):
        tenant = {"policy": {"isolation": level, **(policy or {})}}
        return Service(binary, tmp_path / "server", {"tenants": {"acme": tenant}, **config})

    return start


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def ending_of(service, session):
    def endings():
        return [each for each in service.records() if each["language"] == "session"]

    wait_for(endings, "the session's last record")
    (record,) = endings()
    assert record["session_id"] == session.id and record.keys() >= VERSION_1.keys()
    return record["reason"], record["status"]


def why_gone(session):
    with pytest.raises(fumehood.NotFoundError) as refusal:
        session.run("pass")
    return str(refusal.value)


def test_uploads_and_rollbacks_are_recorded(serve, work):
    with serve({"work_dir": str(work)}) as service:
        with service.executor().session() as session:
            mark = session.checkpoint()
            session.write_file("docs/a.txt", b"new")
            session.rollback(mark)
        assert ending_of(service, session) == ("closed", "ok")
        upload, rollback, _ = service.records()
    assert (upload["language"], upload["touched"]) == ("upload", [str(work / "docs/a.txt")])
    assert (rollback["language"], rollback["status"]) == ("rollback", "ok")
    assert upload.keys() >= VERSION_1.keys() <= rollback.keys()


def test_no_file_is_written_while_the_log_takes_no_record(serve, work):
    (work / "a.txt").write_text("old")
    with serve({"work_dir": str(work)}) as service, service.executor().session() as session:
        service.audit_path.unlink()
        service.audit_path.mkdir()
        with pytest.raises(fumehood.UnavailableError, match="audit log"):
            session.write_file("a.txt", b"new")
        service.audit_path.rmdir()
    assert {path.name: path.read_text() for path in work.iterdir()} == {"a.txt": "old"}


@pytest.mark.parametrize(
    ("bound", "reason", "words"), [("idle", "idle", "idle for 300ms"), ("age", "max_age", "age of")]
)
def test_a_session_that_has_expired_says_so(serve, bound, reason, words):
    with serve(sessions={bound: "300ms"}) as service:
        session = service.executor().session()
        assert ending_of(service, session) == (reason, "ok")
        assert words in why_gone(session)


def test_a_session_that_went_over_a_limit_says_which(serve, work):
    flood = "sleep 0.2; head -c 8M /dev/zero >big; sleep 20"
    with serve({"work_dir": str(work), "limits": {"disk": "2MiB"}}) as service:
        session = service.executor().session()
        assert session.run(f"({flood}) >/dev/null 2>&1 &", "bash").ok
        assert ending_of(service, session) == ("limit", "limit")
        assert "limit on disk space (2MiB)" in why_gone(session)


def test_stopping_the_server_is_recorded_as_the_reason(serve):
    with serve() as service:
        session = service.executor().session()
        service.stop()
        assert ending_of(service, session) == ("shutdown", "ok")


def test_another_tenant_learns_nothing_of_an_ended_session(binary, tmp_path):
    with Service(binary, tmp_path, {"tenants": {"acme": {}, "beta": {}}}) as service:
        with service.executor().session() as session:
            path = f"GET /v1/sessions/{session.id}"
        assert "ended because it was closed" in service.request(path).problem(404)
        unknown = service.request("GET /v1/sessions/none", tenant="beta").problem(404)
        assert service.request(path, tenant="beta").problem(404) == unknown


def kill_keepers(service):
    ours = descendants(service.process.pid)
    for pid in ours:
        with suppress(FileNotFoundError, ProcessLookupError):  # it has died with its keeper
            status = Path(f"/proc/{pid}/status").read_text()
            if f"\nPPid:\t{service.process.pid}\n" in status:
                os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("where", ["run", "cell", "shell step"])
def test_a_killed_keeper_is_not_the_programs_error(serve, work, where):
    python = "import time; open('started', 'w').close(); time.sleep(30)"
    code = ("touch started; sleep 30", "bash") if where == "shell step" else (python,)
    with serve({"work_dir": str(work)}) as service, ThreadPoolExecutor() as threads:
        runner = service.executor() if where == "run" else service.executor().session()
        running = threads.submit(runner.run, *code)
        wait_for((work / "started").exists)
        kill_keepers(service)
        result = running.result()
        assert (result.status, result.signal) == ("internal_error", None), result
        assert "no fault of the code" in result.message
        if where != "run":
            assert ending_of(service, runner) == ("killed", "internal_error")
            assert "killed from outside" in why_gone(runner)


def test_an_undone_step_says_what_was_not_undone(make_executor, work):
    (work / "docs").mkdir()
    with make_executor(work_dir=work).session() as session:
        result = session.run("rm -rf docs; false", "bash", atomic=True)
    assert not (work / "docs").exists()
    assert "only in part: changes to the host work directory are not undone" in result.message
    with make_executor().session() as session:
        assert session.run("false", "bash", atomic=True).message.endswith("; the step was undone")


def test_a_checkpoint_that_cannot_fork_is_not_called_too_large(serve):
    code = """
import subprocess
held = []
try:
    while len(held) < 20: held.append(subprocess.Popen(["sleep", "30"]))
except OSError: pass
"""
    with serve({"limits": {"processes": 6}}) as service, service.executor().session() as session:
        if session.run("pass").isolation.layers["processes"].state != "enforced":
            pytest.skip("only the watchdog counts processes here, and it refuses no fork")
        assert session.run(code).ok
        reply = service.request(f"POST /v1/sessions/{session.id}/checkpoint", {})
        assert "limits.processes" in reply.problem(503)


def test_an_interpreter_that_has_no_room_names_the_limit(make_executor):
    with make_executor({"limits": {"processes": 6}}).session() as session:
        ended = session.run("import os; os._exit(0)")
        if ended.isolation.layers["processes"].state != "enforced":
            pytest.skip("only the watchdog counts processes here, and it refuses no fork")
        with suppress(fumehood.FumehoodError):
            for _ in range(20):
                session.start(["sleep", "30"])
        result = session.run("pass")
        assert (result.status, result.limit) == ("limit", "processes")
        assert "limits.processes leaves no room for Python" in result.warnings
