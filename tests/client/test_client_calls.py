"""What the Python classes do, through this process's own engine."""

import asyncio
import json
import logging
import pickle
import sys
from datetime import timedelta
from pathlib import Path

import pytest

import fumehood
from support import audit_logs
from support.service import wait_for

SLEEPER = "import time; print('started'); time.sleep(25)"


def test_run_has_every_field_as_an_attribute():
    result = fumehood.run("print(6 * 7)")
    assert (result.ok, result.status, result.exit_code, result.signal) == (True, "ok", 0, None)
    assert (result.stdout, result.stderr, result.truncated) == ("42\n", "", False)
    assert result.limit is None and result.message is None and len(result.request_id) == 36
    assert result.violations == result.denials == result.outputs == result.files == []
    assert result.usage.wall_ms >= 0 and result.isolation.level in ("namespaces", "landlock")
    layers = result.isolation.layers
    assert layers["filesystem"].state == layers.filesystem.state == "enforced"
    assert pickle.loads(pickle.dumps(result)) == json.loads(json.dumps(result.to_dict()))
    with pytest.raises(AttributeError):
        result.stdout = "changed"


def test_what_the_code_does_is_a_result(connect):
    executor = connect()
    failed = executor.run("1 / 0")
    assert (failed.ok, failed.exit_code) == (False, 1) and "ZeroDivisionError" in failed.stderr
    assert executor.run(SLEEPER, timeout=timedelta(seconds=0.1)).status == "timeout"
    assert connect("strict").run("import os").message == "rejected: import os"


@pytest.mark.parametrize("size", [0, 60_000, 900_000])
def test_answers_of_any_size_leave_the_connection_in_step(connect, size):
    executor = connect()
    for letter in "ab":
        assert executor.run(f"print('{letter}' * {size})").stdout == letter * size + "\n"


def test_input_arguments_and_environment(connect):
    code = "import os, sys; print(input(), os.environ['NAME'], sys.argv[1:], __file__[-6:])"
    options = {"stdin": "é\n", "env": {"NAME": "ü"}, "args": ["a b", Path("c")]}
    result = connect().run(code, filename="job.py", **options)
    assert result.stdout == "é ü ['a b', 'c'] job.py\n"
    assert connect().run("echo $((6 * 7))", "bash").stdout == "42\n"
    assert connect().exec(["echo", "$HOME; *"]).stdout == "$HOME; *\n"


def test_the_interpreter_is_the_clients_own_unless_the_policy_names_one(tmp_path):
    code = "import sys; print(sys.prefix)"
    file = tmp_path / "policy.yaml"
    file.write_text("limits: {memory: 512MiB}\n")
    for executor in (fumehood.Executor(), fumehood.Executor(policy=file)):
        assert executor.run(code).stdout == sys.prefix + "\n"
    file.write_text("python: /nowhere/python\n")
    with pytest.raises(fumehood.InvalidRequestError, match="/nowhere/python"):
        fumehood.Executor(policy=file).run(code)
    assert fumehood.Executor(policy=file, python=sys.executable).run(code).ok


def test_files_go_in_and_changed_files_come_out(connect):
    code = "open('out é.bin', 'wb').write(open('data/in.bin', 'rb').read()[::-1])"
    files = {"data/in.bin": b"\0\xff", Path("same.txt"): "text"}
    (file,) = connect().run(code, files=files, return_files=True).files
    assert (file.path, file.size, file.content) == ("out é.bin", 2, b"\xff\0")
    with pytest.raises(fumehood.InvalidRequestError, match="return_files=True"):
        _ = connect().run(code, files=files).files[0].content


def test_exact_bytes_on_request(connect):
    result = connect().exec(["cat"], stdin=b"\xff\0", raw_output=True)
    assert (result.stdout, result.stdout_bytes, result.stderr_bytes) == ("\ufffd\0", b"\xff\0", b"")
    assert connect().run(b"# coding: latin-1\nprint('\xe9')").stdout == "é\n"


def test_a_relative_work_dir_is_relative_to_where_the_executor_was_made(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path)
    executor = fumehood.Executor(work_dir="work")
    monkeypatch.chdir("/")
    assert executor.run("pass", filename="kept.py", save=True).ok
    assert (tmp_path / "work" / "kept.py").read_text() == "pass"


@pytest.mark.parametrize("in_file", [False, True])
def test_env_pass_takes_the_value_at_the_time_of_the_run(tmp_path, monkeypatch, in_file):
    policy = {"env_pass": ["PASSED"]}
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    executor = fumehood.Executor(policy=tmp_path / "policy.json" if in_file else policy)
    executor.run("pass")
    monkeypatch.setenv("PASSED", "late")
    monkeypatch.setenv("SECRET", "kept")
    monkeypatch.setenv("NOT_TEXT", "\udcff")
    assert executor.run("echo $PASSED$SECRET", "sh").stdout == "late\n"


def test_output_comes_during_the_run_and_cancelling_keeps_it(connect):
    cancel, seen = fumehood.Cancellation(), []

    def on_output(stream, text):
        seen.append(text)
        if text.endswith("\n"):
            cancel.cancel()

    result = connect().run(SLEEPER, on_output=on_output, cancel=cancel)
    assert (result.status, result.stdout, "".join(seen)) == ("cancelled", "started\n", "started\n")


def test_a_run_that_is_cancelled_beforehand_does_not_start(connect, tmp_path):
    cancel = fumehood.Cancellation()
    cancel.cancel()
    result = connect(work_dir=tmp_path).run("open('ran', 'w')", cancel=cancel)
    assert result.status == "cancelled" and not (tmp_path / "ran").exists()


def test_on_output_gets_whole_characters_from_both_streams(connect):
    seen = {"stdout": "", "stderr": ""}

    def on_output(stream, text):
        seen[stream] += text

    code = r"printf '\303'; sleep 0.05; printf '\251'; printf 'bad\303' >&2"
    connect().run(code, "sh", on_output=on_output)
    assert seen == {"stdout": "é", "stderr": "bad\ufffd"}


@pytest.mark.parametrize("error", [KeyboardInterrupt, FileNotFoundError])
def test_an_exception_in_the_caller_stops_the_run(tmp_path, error):
    log = tmp_path / "audit.jsonl"

    def on_output(*_):
        raise error

    with pytest.raises(error):
        fumehood.Executor(policy={"audit.sink": log}).run(SLEEPER, on_output=on_output)
    assert wait_for(lambda: audit_logs.read(log), "the record")[0]["status"] == "cancelled"


def test_cancelling_a_task_stops_its_run(tmp_path):
    log = tmp_path / "audit.jsonl"

    async def main():
        started = asyncio.Event()

        async def on_output(*_):
            started.set()

        async with fumehood.AsyncExecutor(policy={"audit.sink": log}) as executor:
            task = asyncio.create_task(executor.run(SLEEPER, on_output=on_output))
            await started.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(main())
    assert wait_for(lambda: audit_logs.read(log), "the record")[0]["status"] == "cancelled"


def test_map_runs_in_parallel_and_keeps_the_order(connect, tmp_path):
    waits = "until [ -e made ]; do sleep 0.01; done; echo first"
    results = connect(work_dir=tmp_path).map([waits, ": > made; echo second"], "sh")
    assert [result.stdout for result in results] == ["first\n", "second\n"]
    assert connect().map([]) == []


def test_validate_runs_nothing(connect, tmp_path):
    code = "import os\nopen('ran', 'w')"
    assert connect("strict", work_dir=tmp_path).validate(code) == ["import os", "call open()"]
    assert connect(work_dir=tmp_path).validate(code) == []
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda make: make().run(None), "code must be str or bytes"),
        (lambda make: make().run("\ud800"), "code"),
        (lambda make: make().run("", "cobol"), "cobol"),
        (lambda make: make().run("", timeot=1), "timeot"),
        (lambda make: make().run("", timeout=0), "timeout"),
        (lambda make: make().run("", timeout=float("nan")), "timeout"),
        (lambda make: make().run("", files={"../out": b""}), r"\.\./out"),
        (lambda make: make().run("", files={"a": 1}), r"files\['a'\]"),
        (lambda make: make().run("", on_output="print"), "on_output"),
        (lambda make: make().exec("ls -l"), "argv must be a list"),
        (lambda make: make().map("print(1)"), "codes must be a list"),
        (lambda make: make().map([""], concurrency=0), "concurrency"),
        (lambda make: make().map([""], cancel=True), "cancel"),
        (lambda make: make("lax").run(""), "lax"),
        (lambda make: make(policy={"limits": {"memroy": 1}}).run(""), "memroy"),
        (lambda make: make(policy="/nowhere.yaml").run(""), "nowhere.yaml"),
        (lambda make: make(policy=3), "policy must be"),
        (lambda make: make(token="secret"), "url"),
        (lambda make: make(url="unix:/nowhere", work_dir="."), "work_dir"),
    ],
)
def test_a_wrong_call_raises_and_names_its_cause(connect, call, cause):
    with pytest.raises(fumehood.InvalidRequestError, match=cause):
        call(connect)


def test_code_past_the_maximum_is_refused():
    with pytest.raises(fumehood.InvalidRequestError, match="16 ?MiB"):
        fumehood.run("#" * ((16 << 20) + 1))


def test_audit_records_go_to_the_logger(connect, caplog):
    executor = connect(agent_id="default")
    with caplog.at_level(logging.INFO, "fumehood.audit"):
        results = [executor.run("pass"), executor.run("pass", agent_id="line\nbreak")]
    logged = [record for record in caplog.records if record.name == "fumehood.audit"]
    assert [record.audit["agent_id"] for record in logged] == ["default", "line\nbreak"]
    for record, result in zip(logged, results, strict=True):
        assert json.loads(record.getMessage())["request_id"] == result.request_id
        assert "\n" not in record.getMessage() and "audit_record" not in result
