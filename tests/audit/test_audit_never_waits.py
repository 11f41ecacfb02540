"""What is done within a call on the loop, and what waits its turn for a worker."""

import fcntl
import hashlib
import json
import os
import select
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import fumehood
from support.audit_logs import OK, Writer, family, read, write
from support.service import Service, read_reply


@contextmanager
def locked(log):
    with open(f"{log}.d/lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX, 1)
        yield


@contextmanager
def full_pipe():
    reading, writing = os.pipe()
    os.write(writing, b"\n" * fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ))
    with open(reading) as reader, open(writing, "w") as stdout:
        yield reader, stdout


def next_records(reader, count):
    lines = filter(str.strip, reader)
    return [next(lines) for _ in range(count)]


def ids(log):
    return [record["request_id"] for record in read(*family(log))]


@pytest.mark.parametrize("store_code", ["false", "true"])
def test_a_small_record_for_a_ready_file_takes_no_thread(log, store_code):
    with Writer(log, store_code=store_code) as writer:
        for name in map(str, range(300)):
            assert writer.begin(name, hurry=True) == writer.finish(name, hurry=True) == "ok"
        assert len(os.listdir(f"/proc/{writer.process.pid}/task")) == 1
        assert len(read(log)) == 300


def test_behind_a_lock_all_waits_in_order_and_nothing_is_answered_early(log, verify):
    with Writer(log) as writer:
        assert writer.begin("a") == writer.begin("b") == "ok"
        with locked(log):
            assert writer.finish("b", hurry=True) == "pending"
            writer.ask(note="end", language="session", result=OK, hurry=True)
            assert writer.finish("a", hurry=True) == writer.begin("c", hurry=True) == "pending"
            assert read(log) == []
        assert writer.awaited() == [("b", "ok"), ("a", "ok"), ("c", "ok")]
        assert writer.finish("c", hurry=True) == "ok"
    assert (ids(log), verify(log)["ok"]) == (["b", "end", "a", "c"], True)


def test_closing_writes_what_still_waits(log):
    with Writer(log) as writer, locked(log):
        for name in "abc":
            writer.ask(note=name, language="session", result=OK, hurry=True)
    assert ids(log) == ["a", "b", "c"]


def kill_a_writer_in_mid_record(log):
    with Writer(log) as doomed:
        doomed.begin("victim")
        doomed.ask(die_at=3)
        assert doomed.finish("victim") == ""


@pytest.mark.parametrize(
    ("size", "trouble"),
    [
        ("64KiB", lambda log: write(log, 200)),
        ("1GiB", lambda log: log.rename(f"{log}-0")),
        ("1GiB", kill_a_writer_in_mid_record),
    ],
    ids=["our rotation", "another's rotation", "recovery"],
)
def test_rotation_and_recovery_are_left_to_a_worker(log, verify, size, trouble):
    with Writer(write(log), max_size=size) as writer:
        writer.begin("late")
        trouble(log)
        assert writer.finish("late", hurry=True) == "pending"
        assert writer.awaited() == [("late", "ok")]
    assert (ids(log)[-1], verify(log)["ok"]) == ("late", True)


def test_long_code_is_hashed_and_stored_beside_other_records(log):
    code = "é" * 2**20
    with Writer(log, store_code="true") as writer:
        assert writer.begin("long", code=code, hurry=True) == "pending"
        assert writer.begin("short", hurry=True) == writer.finish("short", hurry=True) == "ok"
        assert writer.awaited() == [("long", "ok")]
        writer.finish("long")
    digest = hashlib.sha256(code.encode()).hexdigest()
    assert (read(log)[1]["code_sha256"], read(log)[1]["code_length"]) == (digest, len(code))
    assert Path(f"{log}.d/code/{digest}").read_text() == code


# Were each of them to wait its own 5 s, this would take minutes.
@pytest.mark.timeout(60)
def test_a_stalled_reader_stops_runs_and_loses_no_record(tmp_path, verify):
    names = [str(number) for number in range(30)]
    env = {"XDG_STATE_HOME": str(tmp_path)}
    with full_pipe() as (reader, stdout), Writer("stdout", stdout=stdout, env=env) as writer:
        assert {writer.begin(name) for name in names} == {"ok"}
        assert {writer.finish(name, hurry=True) for name in names} == {"pending"}
        assert writer.begin("refused", hurry=True) == "pending"
        why = "can't write the audit log stdout: its reader has stalled"
        assert writer.awaited() == [(name, why) for name in [*names, "refused"]]

        os.read(reader.fileno(), 2**20)
        assert writer.begin("after") == writer.finish("after") == "ok"
        lines = next_records(reader, 31)
    assert [json.loads(line)["request_id"] for line in lines] == [*names, "after"]
    assert verify("-", input="".join(lines))["records"] == 31


def test_a_server_keeps_its_timeouts_and_other_logs_while_one_is_locked(binary, tmp_path, verify):
    log = tmp_path / "slow" / "log.jsonl"
    config = {"tenants": {"acme": {}, "slow": {"policy": {"audit": {"sink": str(log)}}}}}
    with Service(binary, tmp_path, config) as service, ExitStack() as calls:
        with locked(log):
            held = calls.enter_context(service.send("POST /v1/run", {"code": "pass"}, "slow"))
            for _ in range(3):
                body = {"code": "import time; time.sleep(9)", "timeout": 0.1}
                assert service.request("POST /v1/run", body).json["status"] == "timeout"
                assert service.request("GET /healthz").status == 200
            assert (read(log), select.select([held], [], [], 0)[0]) == ([], [])
        result = read_reply(held).json
        assert (result["status"], result.get("warnings")) == ("ok", None)
        assert ids(log) == [result["request_id"]]
    assert verify(log)["ok"]


def test_a_server_writes_runs_and_actions_to_a_stream_in_order(binary, tmp_path, verify):
    address, shipped = f"unix:{tmp_path}/s", tmp_path / "shipped"
    command = [binary, "serve", "--listen", address, "--audit", "stdout"]
    env = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    with (
        shipped.open("w") as stdout,
        subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, env=env) as server,
    ):
        try:
            assert b"listening on" in server.stderr.readline()
            with fumehood.Executor(url=address) as executor:
                assert executor.run("#" * 2**17).ok
                session = executor.session()
                session.write_file("a.txt", b"text")
                assert [Path(path).name for path in read(shipped)[-1]["touched"]] == ["a.txt"]
                assert session.run("pass").request_id == read(shipped)[-1]["request_id"]
                server.terminate()
                assert server.wait(30) == 0
        finally:
            server.kill()
    assert [each["language"] for each in read(shipped)] == ["python", "upload", "python", "session"]
    assert verify("-", input=shipped.read_text())["records"] == 4
