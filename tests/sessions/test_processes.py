"""Processes beside a session's steps."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import fumehood
from support.service import Service, wait_for

# With no Python allowed, the session has a supervisor that needs none.
NO_PYTHON = ["bash", "sh", "cat", "sleep", "stty", "wc", "seq", "mkdir", "absent"]


@pytest.fixture(scope="module", params=["python", "no python"])
def session(level, request):
    policy = {"isolation": level, "limits": {"output": "64KiB"}, "validator": {"mode": "off"}}
    if request.param == "no python":
        policy["allowed_commands"] = NO_PYTHON
    with fumehood.Executor(policy=policy) as executor, executor.session() as opened:
        yield opened


def read_until(process, text):
    seen = ""
    while text not in seen:
        output = process.read(timeout=60)
        assert output.stdout, (seen, output)
        seen += output.stdout
    return seen


def test_input_output_and_result(session):
    assert session.run("mkdir -p sub", language="bash").ok
    p = session.start('read a; echo "$a $B ${PWD##*/}"; cat >&2; exit 3', cwd="sub", env={"B": "b"})
    assert p.running
    assert (p.read().stdout, p.wait(timeout=0.01)) == ("", None)
    p.write("a\n")
    assert read_until(p, "\n") == "a b sub\n"
    assert session.exec(["sh", "-c", "echo step"]).stdout == "step\n"
    p.write(b"rest")
    p.close_stdin()
    result = p.wait()
    assert (result.exit_code, result.stdout, result.stderr) == (3, "a b sub\n", "rest")
    assert result.request_id == p.id
    assert dict(p.read()) == {"stdout": "", "stderr": "rest", "dropped": 0, "running": False}
    assert not p.running
    with pytest.raises(fumehood.InvalidRequestError, match="has ended"):
        p.write("late")


def test_a_large_input_arrives_whole(session):
    p = session.start(["wc", "-c"])
    p.write(b"x" * 3_000_000)
    p.close_stdin()
    assert p.wait().stdout == "3000000\n"


def test_the_newest_output_is_kept_and_the_rest_is_counted(session):
    whole = "".join(f"é{n}\n" for n in range(1, 50001)).encode()
    p = session.start(["seq", "-f", "é%g", "50000"])
    assert p.wait().truncated
    output = p.read()
    assert 65530 < len(output.stdout.encode()) <= 65536
    assert output.stdout.encode() == whole[output.dropped :]
    assert (p.read().stdout, p.read().dropped) == ("", 0)


def test_a_character_is_never_split(session):
    p = session.start(r"printf 'a\303'; read; printf '\251'")
    assert read_until(p, "a") == "a"
    p.write("\n")
    assert read_until(p, "é") == "é"


def test_a_signal_reaches_the_whole_group(session):
    p = session.start("""trap : INT; sh -c 'echo ready; exec sleep 60'; echo "child $?" """)
    read_until(p, "ready")
    p.signal(signal.SIGINT)
    assert p.wait().stdout == "ready\nchild 130\n"
    p.signal(signal.SIGKILL)
    p = session.start(["sleep", "60"])
    p.signal(signal.SIGTERM)
    assert (p.wait().status, p.wait().signal) == ("error", signal.SIGTERM)


def test_many_at_once_are_listed_with_handles_of_their_own(session):
    with ThreadPoolExecutor(8) as threads:
        started = list(threads.map(lambda n: session.start(f"echo {n}; read"), range(8)))
    listed = {p.id: p for p in session.processes()}
    for n, p in enumerate(started):
        assert read_until(p, "\n") == read_until(listed[p.id], "\n") == f"{n}\n"
        assert listed[p.id].command == f"echo {n}; read"
        listed[p.id].write("\n")
    assert all(p.wait().ok for p in started)


def test_a_terminal(session):
    p = session.start("stty size; echo $TERM >&2; read; stty size; exec cat", tty=(100, 30))
    assert read_until(p, "color\r\n") == "30 100\r\nxterm-256color\r\n"
    p.resize(120, 40)
    p.write("typed\n")
    assert read_until(p, "120\r\n") == "typed\r\n40 120\r\n"
    p.write("x\n")
    read_until(p, "x\r\nx\r\n")
    p.write("\x03")
    assert p.wait().signal == signal.SIGINT
    p = session.start(["wc", "-c"], tty=True)
    p.write("abc")
    p.close_stdin()
    assert p.wait().stdout == "abc3\r\n"


@pytest.mark.parametrize("tty", [False, True])
def test_a_program_that_is_not_there_has_ended_already(session, tty):
    p = session.start(["absent"], tty=tty)
    assert not p.running
    assert (p.wait().exit_code, p.wait().message) == (127, "absent: program not found")


def test_the_shell_is_interrupted_under_either_supervisor(session):
    sh = session.shell()
    sh.run("A=1")
    assert sh.run("sleep 60", timeout=0.05).status == "timeout"
    assert sh.run("echo $A").stdout == "1\n"


def test_wrong_calls_name_their_cause(make_executor):
    with make_executor().session() as s:
        p = s.start(["sleep", "60"])
        p.close_stdin()
        for call, cause in [
            (lambda: s.start([]), "give either 'argv'"),
            (lambda: s.start("a\0b"), "holds a NUL"),
            (lambda: s.start("#" * 2**17), "write it to a file"),
            (lambda: s.start("true", cwd="nowhere"), "has no folder"),
            (lambda: s.start("true", tty=(0, 1)), "from 1 to 65535"),
            (lambda: p.signal(0), "signal's number"),
            (lambda: p.resize(1, 1), "has no terminal"),
            (lambda: p.write("x"), "input closed"),
            (lambda: p.read(timeout=-1), "0 or more"),
        ]:
            with pytest.raises(fumehood.FumehoodError, match=cause):
                call()
        assert [each.id for each in s.processes()] == [p.id]


def test_the_oldest_ended_process_makes_room_and_a_running_one_never(make_executor):
    with make_executor({"limits": {"processes": 128}}).session() as s:
        first, *others = (s.start(["cat"]) for _ in range(64))
        with pytest.raises(fumehood.BusyError, match="64 processes are running"):
            s.start(["cat"])
        others[0].close_stdin()
        others[0].wait()
        s.start(["cat"])
        assert first.running
        with pytest.raises(fumehood.NotFoundError, match="no process"):
            others[0].read()


def test_it_obeys_the_policy_and_counts_against_the_limits(make_executor, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("secret")
    policy = {"allowed_commands": ["bash", "cat", "python3"], "limits": {"memory": "96MiB"}}
    with make_executor({**policy, "validator": {"mode": "block"}}).session() as s:
        assert s.start(["id"]).wait().status == s.start("id").wait().status == "rejected"
        refused = s.start(["cat", canary]).wait()
        assert (refused.status, refused.stdout) == ("error", "")
        bystander = s.start(["cat"])
        hog = s.start(["python3", "-c", "import time; a = b'x' * (300 << 20); time.sleep(60)"])
        assert (hog.wait().status, hog.wait().limit) == ("limit", "memory")
        bystander.close_stdin()
        assert bystander.wait().ok


def test_going_back_leaves_processes_and_shells_running_and_says_so(make_executor):
    with make_executor().session() as s:
        mark = s.checkpoint()
        p, sh = s.start(["cat"]), s.shell()
        sh.run("A=1; echo > made")
        assert any("background processes" in warning for warning in s.rollback(mark))
        assert s.run("exit 1", language="bash", atomic=True).rolled_back
        p.write("alive\n")
        assert read_until(p, "\n") == "alive\n"
        assert sh.run("echo $A; ls").stdout == "1\n"


def test_start_and_end_are_audited(make_executor, tmp_path):
    log = tmp_path / "audit.jsonl"
    with make_executor({"audit": {"sink": str(log)}}).session() as s:
        ended, left = s.start("exit 4"), s.start(["sleep", "60"])
        ended.wait()
        command = s.shell().run("true")
    wait_for(lambda: '"language":"session"' in log.read_text(), "the session's end")
    records = list(map(json.loads, log.read_text().splitlines()))
    starts = [record for record in records if record["language"] == "start"]
    assert [record["touched"] for record in starts] == [[ended.id], [left.id]]
    by_id = {record["request_id"]: record for record in records}
    assert (by_id[ended.id]["exit_code"], by_id[left.id]["status"]) == (4, "cancelled")
    assert by_id[ended.id]["code_sha256"] == starts[0]["code_sha256"]
    assert by_id[command.request_id]["language"] == "bash"
    assert records[-1]["language"] == "session"


def test_a_host_with_no_python(binary, level, tmp_path):
    """The server finds its interpreter on PATH, and here there is none."""
    config = {"isolation": level, "tenants": {"acme": {}}}
    with Service(binary, tmp_path, config, env={"PATH": str(tmp_path)}) as service:
        s = service.executor().session()
        for call in (lambda: s.run("print(1)"), s.checkpoint):
            with pytest.raises(fumehood.InvalidRequestError, match="(?i)python"):
                call()
        assert s.shell().run("echo shell > f").ok
        assert s.start(["cat", "f"]).wait().stdout == "shell\n"


def test_what_needs_python_says_so_in_a_session_without(make_executor):
    with make_executor({"allowed_commands": ["bash"]}).session() as s:
        assert s.run("print(1)").status == "rejected"
        for call in (s.checkpoint, lambda: s.run("true", language="bash", atomic=True)):
            with pytest.raises(fumehood.ForbiddenError, match="need python3"):
                call()
        assert s.run("echo $1", language="bash", args=["a"]).stdout == "a\n"
        assert s.run("while :; do :; done", language="bash", timeout=0.05).status == "timeout"
