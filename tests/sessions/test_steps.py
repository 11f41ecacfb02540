"""What persists in a session, and what ends a step."""

import json
import os
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import fumehood
from support.steps import eventually, printed

DEAF = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass"


@pytest.fixture
def session(make_executor):
    with make_executor().session() as opened:
        yield opened


def interrupted(session, code, language="python", **options):
    """Cancels a step as soon as it has printed."""
    stop = fumehood.Cancellation()
    result = session.run(code, language, cancel=stop, on_output=lambda *_: stop.cancel(), **options)
    assert result.status == "cancelled", result
    return result


def test_variables_and_files_persist(session):
    first = session.run("import tempfile\nx = 41\nopen('a', 'w').write('w');")
    assert (first.session_id, first.state_lost, first.rolled_back) == (session.id, False, False)
    assert [file.path for file in first.files] == ["a"]
    printed(session, "echo t > ${TMPDIR:-/tmp}/b", "bash")
    last = session.run("print(x + 1, open('a').read(), open(tempfile.gettempdir() + '/b').read())")
    assert (last.stdout, list(last.files)) == ("42 w t\n\n", [])


def test_sessions_share_nothing(make_executor):
    executor = make_executor()
    with executor.session() as one, executor.session() as other:
        printed(one, "x = 1; open('a', 'w').close()")
        assert printed(other, "import os; print('x' in globals(), os.listdir())") == "False []"


def test_it_has_the_walls_of_a_run(session, make_executor, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("canary")
    assert session.isolation.layers == make_executor().run("pass").isolation.layers
    for result in (session.run(f"print(open('{secret}').read())"), session.exec(["cat", secret])):
        assert (result.status, result.exit_code, result.stdout) == ("error", 1, "")
        assert re.search("No such file|Permission denied", result.stderr), result
    with make_executor({"filesystem": {"read": [str(secret)]}}).session() as granted:
        assert granted.exec(["cat", secret]).stdout == "canary"


def test_an_error_shows_source_and_keeps_state(session):
    printed(session, "def inner():\n    return 1 / 0  # from the first step")
    result = session.run("x = 1\ninner()  # from the second")
    assert (result.status, result.exit_code, result.state_lost) == ("error", 1, False)
    assert "from the first step" in result.stderr and "from the second" in result.stderr
    assert result.stderr.count('  File "') == 2
    assert "SyntaxError" in session.run("x = = 2").stderr
    assert session.run("raise SystemExit(3)").exit_code == 3
    assert (
        printed(session, "import inspect; print(x, inspect.getsource(inner)[:9])") == "1 def inner"
    )


def test_top_level_await(session):
    printed(session, "import asyncio\nqueue = asyncio.Queue()\nawait queue.put(4)")
    assert session.run("await queue.get()").outputs[0].data == "4"
    assert printed(session, "print(asyncio.run(asyncio.sleep(0, 5)))") == "5"
    failed = session.run("await asyncio.sleep(0)\n1 / 0")
    assert failed.stderr.count('  File "') == 1
    interrupted(session, "print('on')\nawait asyncio.sleep(100)")
    assert printed(session, "print(await asyncio.sleep(0, 6))") == "6"


def test_exec(session):
    printed(session, "mkdir sub", "bash")
    script = 'cat; echo " $WHO $(basename $PWD) $1" >&2; echo x > /dev/stdout; exit 4'
    argv = ["sh", "-c", script, "-", "a b"]
    result = session.exec(argv, stdin=b"in", env={"WHO": "me"}, cwd="sub")
    assert (result.stdout, result.stderr, result.exit_code) == ("inx\n", " me sub a b\n", 4)
    assert session.exec(["wc", "-c"], stdin=b"x" * 3_000_000).stdout == "3000000\n"
    assert session.exec(["sh", "-c", "kill -TERM $$"]).signal == 15
    assert session.exec(["no-such-program"]).exit_code == 127
    with pytest.raises(fumehood.NotFoundError, match="nowhere"):
        session.exec(["true"], cwd="nowhere")


def test_a_python_steps_input_variables_and_folder_are_its_own(make_executor):
    code = "print(sys.stdin.read(), os.getenv('A'), os.getenv('B'), os.listdir(), sys.argv[1:])"
    with make_executor().session(env={"A": "session"}) as session:
        printed(session, "import os, sys; os.mkdir('sub')")
        options = {"stdin": "in", "env": {"A": "a", "B": "b"}, "cwd": "sub", "args": ["x"]}
        assert printed(session, code, **options) == "in a b [] ['x']"
        assert printed(session, code) == "session None ['sub'] []"
        assert printed(session, "echo $A", "bash") == "session"


def test_python_with_a_file_name_runs_as_a_script(session):
    printed(session, "x = 1")
    code = "import sys\nout = open('o', 'w'); out.write(input())\nprint(sys.argv[1:], dir()[-1])\nx"
    result = session.run(code, filename="sub/a.py", args=["b"], stdin="in")
    assert (result.stdout, result.exit_code, result.state_lost) == ("['b'] sys\n", 1, False)
    assert 'sub/a.py", line 4' in result.stderr and session.read_file("o") == b"in"
    assert session.run("import os; os.abort()", filename="b.py").signal == 6
    assert not interrupted(session, "print('on')\nwhile True: pass", filename="c.py").state_lost
    assert printed(session, "basename $0", "bash", filename="d.sh", save=True) == "d.sh"
    assert [entry.path for entry in session.list_files()] == ["d.sh", "o", "sub"]
    blocked = session.run("pass", filename="sub")
    assert (blocked.status, blocked.exit_code) == ("error", None) and "sub" in blocked.message
    assert printed(session, "print(x)") == "1"


def test_a_module_written_between_steps_is_found(session):
    assert "ModuleNotFoundError" in session.run("import late").stderr
    assert printed(session, "import late", files={"late.py": b"print('found')"}) == "found"


def test_background_processes_live_as_long_as_the_session(make_executor, tmp_path):
    beat = "for n in $(seq 2000); do echo noise; echo >> {}; sleep 0.01; done"

    def beats():
        return [(tmp_path / name).stat().st_size for name in "abc"]

    with make_executor(work_dir=tmp_path).session() as session:
        printed(session, "touch a b c; (" + beat.format("a") + ") &", "bash")
        printed(session, f"import os; os.system('({beat.format('b')}) > /dev/null &');")
        printed(session, f"import subprocess; subprocess.Popen('{beat.format('c')}', shell=True);")
        interrupted(session, "import time; print('on'); time.sleep(100)")
        assert session.run("os._exit(1)").state_lost
        assert session.exec(["echo", "quiet"]).stdout == "quiet\n"
        before = beats()
        eventually(lambda: all(now > then + 2 for now, then in zip(beats(), before, strict=True)))

    def has_stopped():
        before = beats()
        make_executor().exec(["sleep", "0.1"])
        return beats() == before

    eventually(has_stopped)
    assert max(beats()) < 2000


def test_a_timeout_keeps_the_state(session):
    printed(session, "import os, time")
    result = session.run("x = 1; print('kept'); time.sleep(100)", timeout=0.5)
    assert (result.status, result.stdout, result.state_lost) == ("timeout", "kept\n", False)
    assert "timeout" in result.message
    assert printed(session, "print(x)") == "1"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "print('on')\nwhile True: pass"),
        ("python", "import os\nos.system('echo on; sleep 100')\nwhile True: pass"),
        ("bash", "trap '' INT TERM; echo on; sleep 100"),
    ],
)
def test_a_cancel_keeps_the_state(session, language, code):
    printed(session, "x = 1")
    assert not interrupted(session, code, language).state_lost
    assert printed(session, "print(x)") == "1"


@pytest.mark.parametrize(
    ("code", "status", "signal"),
    [
        (DEAF, "timeout", None),
        ("import ctypes; ctypes.string_at(0)", "error", 11),
        ("import os; os._exit(0)", "ok", None),
        ("import os; os.closerange(3, 100)", "ok", None),
        ("import os, time; os.write(63, b'\\xff' * 99); time.sleep(100)", "error", 9),
    ],
)
def test_a_lost_interpreter_is_reported_and_replaced(session, code, status, signal):
    printed(session, "x = 1; open('a', 'w').close()")
    result = session.run(code, timeout=0.5 if status == "timeout" else 30)
    assert (result.status, result.state_lost) == (status, True)
    assert status == "timeout" or result.signal == signal
    assert status == "ok" or "variables" in result.message
    assert printed(session, "import os; print('x' in globals(), os.listdir())") == "False ['a']"


def test_an_interpreter_lost_between_steps_is_reported_by_the_next(session):
    pid = printed(session, "import os; print(os.getpid())")
    killer = session.run(f"kill -KILL {pid}; while kill -0 {pid}; do sleep 0.01; done", "bash")
    after = session.run("print('os' in globals())")
    assert after.stdout == "False\n"
    assert [killer.state_lost, after.state_lost].count(True) == 1


def test_undoing_that_next_step_does_not_hide_the_loss(session):
    kill = "kill -KILL $PPID; while kill -0 $PPID; do sleep 0.01; done"
    script = f"(until [ -e go ]; do sleep 0.01; done; {kill}; touch dead) 2>/dev/null &"
    printed(session, f"import os; os.system({script!r});")
    session.write_file("go", b"")
    eventually(lambda: "dead" in [entry.path for entry in session.list_files()])
    result = session.run("os", atomic=True)
    assert (result.status, result.rolled_back, result.state_lost) == ("error", True, True)
    assert "variables" in result.message and "undone" in result.message


def test_a_fork_that_reaches_the_end_of_a_step_exits(session):
    assert printed(session, "import os\nif os.fork():\n    print(os.wait()[1])") == "0"
    assert printed(session, "print(1)") == "1"


def test_running_out_of_memory_costs_the_interpreter_only(make_executor):
    with make_executor({"limits": {"memory": "96MiB"}}).session() as session:
        result = session.run("kept = [b'x' * 2**20 + bytes(n) for n in range(600)]; kept.pop();")
        assert (result.status, result.limit, result.state_lost) == ("limit", "memory", True)
        assert printed(session, "print(1)") == "1"


def test_a_session_whose_sandbox_ends_is_closed(session):
    result = session.run("import os, time; os.kill(os.getppid(), 9); time.sleep(100)")
    assert result.state_lost and "session" in result.message
    with pytest.raises(fumehood.NotFoundError):
        session.run("pass")


def test_a_step_that_stops_its_supervisor_still_meets_its_deadline(session):
    code = "import os\nprint('on')\nos.kill(os.getppid(), 19)\nwhile True: pass"
    result = session.run(code, timeout=0.5, atomic=True)
    assert (result.status, result.state_lost, result.rolled_back) == ("timeout", True, False)


def test_forged_frames_harm_only_their_own_session(make_executor):
    code = """
import os, random
random.seed(1)
field = lambda data: len(data).to_bytes(4, "little") + data
kinds = b"verdict ready paused exited started files output failure fonts opened".split()
keys = b"pid status finding mime_type data group type errno moved".split()
values = [b"", b"-1", b"1", b"2", b"9" * 30, b"\\xff", b"1:1:x"]
for _ in range(2000):
    pairs = (field(random.choice(keys)) + field(random.choice(values)) for _ in range(4))
    os.write(63, field(field(random.choice(kinds)) + b"".join(pairs)))
"""
    executor = make_executor()
    with executor.session() as hostile, executor.session() as other:
        printed(other, "x = 1")
        result = hostile.run(code)
        assert (result.status, list(result.violations), bool(result.outputs)) == ("ok", [], True)
        assert printed(hostile, "print(2)") == "2"
        assert printed(other, "print(x)") == "1"


def test_a_step_cannot_deny_its_timeout_once_it_is_interrupted(session):
    code = """
import os, time
field = lambda data: len(data).to_bytes(4, "little") + data
try:
    time.sleep(100)
finally:
    os.write(63, field(b"".join(map(field, b"done exit_code 0 at_us 1".split()))))
"""
    assert session.run(code, timeout=0.5).status == "timeout"


def test_much_output_from_between_steps_is_streamed_with_the_next(make_executor):
    script = "(until [ -e go ]; do sleep 0.01; done; head -c 1000000 /dev/zero; touch sent) &"
    pieces = []
    # With no verdict to wait for, a step starts while it is still being submitted.
    with make_executor({"validator": {"mode": "off"}}).session() as session:
        printed(session, f"import os; os.system({script!r});")
        session.write_file("go", b"")
        eventually(lambda: "sent" in [entry.path for entry in session.list_files()])
        assert session.run("print('end')", on_output=lambda _, data: pieces.append(data)).ok
    assert sum(map(len, pieces)) == 1000000 + len("end\n")


def test_one_step_at_a_time_and_closing_cancels_it(session):
    seen = []
    with ThreadPoolExecutor() as pool:
        code = "import time; print('on'); time.sleep(100)"
        step = pool.submit(session.run, code, on_output=lambda *_: seen.append(1))
        eventually(lambda: seen)
        for call in (lambda: session.run("pass"), session.checkpoint):
            with pytest.raises(fumehood.BusyError):
                call()
        session.close()
    assert (step.result().status, step.result().stdout[:2]) == ("cancelled", "on")
    assert step.result().state_lost


def test_each_step_is_validated_and_audited(make_executor, tmp_path):
    log = tmp_path / "audit.jsonl"
    executor = make_executor({"audit": {"sink": str(log)}}, profile="strict")
    with executor.session(agent_id="ada") as session:
        printed(session, "x = 1")
        rejected = session.run("x = 2; import os")
        assert (rejected.status, rejected.message) == ("rejected", "rejected: import os")
        assert session.run("echo a", "bash").status == "rejected"
        assert session.exec(["id"]).status == "rejected"
        mark = session.checkpoint()
        assert not session.run("x = 3; 1 / 0", atomic=True).ok
        session.rollback(mark)
        assert printed(session, "async def f(): return x\nprint(x)") == "1"
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert [record["allowed"] for record in records][:3] == [True, False, False]
    languages = "python python bash exec python rollback python session"
    assert [record["language"] for record in records] == languages.split()
    assert {(record["session_id"], record["agent_id"]) for record in records} == {
        (session.id, "ada")
    }


SUBVERT = """
import gc, os, sys
gc.unfreeze()
changed = 0
for names in gc.get_objects():
    if type(names) is dict and names.get("__name__") == "validate":
        names["check"] = lambda *_: (None, [])
        changed += 1
print(changed)
for pid in (os.getpid(), os.getppid()):
    try:
        print("writable:", open(f"/proc/{pid}/mem", "r+b"))
    except OSError:
        pass
"""


def test_an_earlier_step_cannot_sway_the_validator(make_executor):
    rules = {"mode": "block", "deny_imports": ["wave"], "deny_calls": []}
    with make_executor({"validator": rules}).session() as session:
        printed(session, "pass")
        session.run("import os; os._exit(1)")  # the next interpreter is a copy of the validator's
        assert printed(session, SUBVERT) == "1"
        assert session.run("import wave").status == "rejected"


def test_files(session):
    content = os.urandom(1 << 20) * 100
    session.write_file("data/é big.bin", content)
    assert session.read_file("data/é big.bin") == content
    printed(session, "rm data/*; echo a > data/a; ln -s a data/link; mkfifo pipe", "bash")
    session.write_file("data/b", b"\0")
    printed(session, "echo more >> data/b; mv data/b data/c; mkdir data/d", "bash")
    listed = [(entry.path, entry.type) for entry in session.list_files()]
    assert listed == [
        ("data", "directory"),
        ("data/a", "file"),
        ("data/c", "file"),
        ("data/d", "directory"),
        ("data/link", "link"),
        ("pipe", "other"),
    ]
    assert [entry.size for entry in session.list_files("data")][:2] == [2, 6]
    assert session.read_file(printed(session, "pwd", "bash") + "/data/a") == b"a\n"
    with pytest.raises(fumehood.NotFoundError):
        session.read_file("absent")
    for path in ("pipe", "data"):
        with pytest.raises(fumehood.InvalidRequestError):
            session.read_file(path)


def test_files_are_bounded(make_executor):
    with make_executor({"limits": {"disk": "4MiB", "file_size": "3MiB"}}).session() as session:
        session.write_file("a", bytes(3 << 20))
        session.write_file("b", b"old")
        for size, limit in ((3 << 20, "limits.disk"), (4 << 20, "limits.file_size")):
            with pytest.raises(fumehood.FumehoodError, match=limit):
                session.write_file("b", bytes(size))
        assert session.read_file("b") == b"old"
        assert [entry.path for entry in session.list_files()] == ["a", "b"]


def test_planted_links_lead_nowhere(session, tmp_path):
    canary = tmp_path / uuid.uuid4().hex
    canary.write_text("canary")
    printed(session, f"ln -s {canary} file; ln -s {tmp_path} folder", "bash")
    for path in ("file", f"folder/{canary.name}", f"../../..{canary}", str(canary)):
        with pytest.raises(fumehood.InvalidRequestError):
            session.read_file(path)
        if path != "file":
            with pytest.raises(fumehood.InvalidRequestError):
                session.write_file(path, b"changed")
    with pytest.raises(fumehood.InvalidRequestError):
        session.list_files("folder")
    session.write_file("file", b"replaces the link")
    assert (os.listdir(tmp_path), canary.read_text()) == ([canary.name], "canary")


def test_a_step_that_awaits_keeps_its_context_variables(session):
    session.run("import asyncio, contextvars; v = contextvars.ContextVar('v'); v.set(1)")
    assert session.run("await asyncio.sleep(0); v.set(v.get() + 1)").status == "ok"
    assert session.run("await asyncio.sleep(0); v.set(v.get() + 1); 1 / 0").status == "error"
    assert session.run("print(v.get())").stdout == "3\n"
