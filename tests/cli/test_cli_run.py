"""`run`, `exec` and `check`, on an engine of their own and with --server."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.service import wait_for

PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
WAITS = "import time; print('waiting'); time.sleep(25)"
PLOTS = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"


@pytest.fixture(scope="module")
def server(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    address = f"unix:{folder}/socket"
    command = [binary, "serve", "--listen", address, "--audit", folder / "audit.jsonl"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            wait_for((folder / "socket").exists)
            yield address
        finally:
            process.terminate()


@pytest.fixture(params=["local", "server"])
def where(request):
    return ["--server", request.getfixturevalue("server")] if request.param == "server" else []


def records(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def test_output_and_input_pass_untouched(cli, where):
    data = bytes(range(256)) * 8192  # past limits.output, which bounds only what a result keeps
    done = cli("exec", *where, "--", "sh", "-c", r"cat; printf '\377\033[1m' >&2", input=data)
    assert (done.returncode, done.stderr) == (0, b"\xff\x1b[1m")
    assert done.stdout == data


def test_arguments_and_variables(cli, where):
    code = "import os, sys; print(sys.argv[1:], *map(os.getenv, ['SET', 'PASSED', 'KEPT']))"
    flags = ["--env", "SET=a=b", "--env", "PASSED"]
    done = cli("run", *where, *flags, "-c", code, "--", "--json", "é", env={"PASSED": 1, "KEPT": 2})
    assert done.stdout == "['--json', 'é'] a=b 1 None\n"


def test_a_programs_options_are_never_ours(cli):
    assert cli("exec", "echo", "--read", "/", "--help").stdout == "--read / --help\n"


def test_code_from_standard_input(cli, where):
    assert cli("run", *where, "-", input="import sys; print([*sys.stdin])").stdout == "[]\n"


@pytest.mark.parametrize(
    ("call", "status", "said"),
    [
        (["run", "-c", "raise SystemExit(3)"], 3, ""),
        (["run", "-c", "import os; os.kill(os.getpid(), 15)"], 128 + 15, "signal"),
        (["run", "--timeout", "300ms", "-c", WAITS], 124, "timeout"),
        (["run", "--memory", "64MiB", "-c", "b'x' * 2**28"], 128 + 9, "memory"),
        (["run", "--profile", "strict", "-c", "import os"], 126, "rejected: import os"),
        (["exec", "--profile", "strict", "id"], 126, "rejected"),
        (["exec", "no-such-program"], 127, "no-such-program"),
    ],
)
def test_exit_status_and_the_sentence_on_standard_error(cli, where, call, status, said):
    done = cli(call[0], *where, *call[1:])
    assert done.returncode == status, done.stderr
    assert said in done.stderr
    assert done.stderr.partition("fumehood: if you trust")[0].count("fumehood: ") == bool(said)


def test_a_denial_is_explained_and_a_bug_is_not(cli, tmp_path):
    (tmp_path / "secret").write_text("canary")
    code = f"print(open('{tmp_path}/secret').read())"
    assert cli("run", "--read", tmp_path, "-c", code).stdout == "canary\n"
    ours = cli("run", "-c", code).stderr.splitlines()[-1]
    assert ours.startswith("fumehood: ")
    assert "filesystem.read" in ours
    assert cli("run", "-c", "1 / 0").stderr.endswith("ZeroDivisionError: division by zero\n")


def test_our_sentence_starts_a_line(cli):
    done = cli("run", "-l", "sh", "-c", "printf half >&2; kill -9 $$")
    assert done.stderr.startswith("half\nfumehood: ")


def test_json_is_one_result(cli, where):
    done = cli("run", *where, "--json", "-c", "print('out'); raise SystemExit('err')")
    result = json.loads(done.stdout)
    assert (result["status"], result["stdout"], result["stderr"]) == ("error", "out\n", "err\n")
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.parametrize(
    ("name", "code", "flags"),
    [
        ("plain", "print('ok')", []),
        ("my café.PY", "\ufeffprint('ok')\r\n", []),
        ("a.py", "#!/bin/sh\nprint('ok')", []),
        ("a.sh", "[[ $BASH ]] && echo ok\r\n", []),
        ("a.sh", "#!/bin/sh\n[ -z $BASH ] || shopt -qo posix && echo ok", []),
        ("tool", "\ufeff#!/usr/bin/env -S bash -e\r\necho ok\r\n", []),
        ("tool", "#!/bin/sh\recho ok\r", []),
        ("tool", "#! /usr/bin/python3.11\nprint('ok')", []),
        ("a.py", "echo ok", ["-l", "sh"]),
        ("a.js", "console.log('ok')", []),
        ("a.mjs", "import os from 'os'; console.log('ok')", []),
    ],
)
def test_the_language_of_a_file(cli, tmp_path, name, code, flags):
    if name.endswith("js") and not shutil.which("node"):
        pytest.skip("node is not installed")
    (tmp_path / name).write_text(code)
    done = cli("run", *flags, name, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("ok\n", "")


def test_utf16_is_refused_by_name(cli):
    assert b"is UTF-16" in cli("run", "-", input="print(1)".encode("utf-16")).stderr


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.py", b"import helper; print(__file__)\r\n"),
        ("a.sh", b'test -f "${0%/*}/helper.py" && echo "$0"\r\n'),
    ],
)
def test_a_file_in_the_work_dir_runs_in_place_and_is_left_alone(cli, level, tmp_path, name, code):
    script = tmp_path / "sub" / name
    script.parent.mkdir()
    (tmp_path / "sub/helper.py").touch()
    script.write_bytes(code.replace(b"\r", b"") if name == "a.sh" else code)
    script.chmod(0o555)
    before = script.stat()
    done = cli("run", "--set", f"isolation={level}", "--work-dir", ".", f"sub/{name}", cwd=tmp_path)
    assert done.stdout == f"{script}\n", done.stderr
    after = script.stat()
    assert (after.st_ino, after.st_mode, after.st_mtime_ns) == (
        before.st_ino,
        before.st_mode,
        before.st_mtime_ns,
    )


@pytest.mark.parametrize("code", [b"echo ok\r\n", b"#!/bin/sh\recho ok\r"], ids=["CRLF", "CR"])
def test_other_line_ends_in_the_work_dir_run_and_are_kept(cli, tmp_path, code):
    (tmp_path / "a.sh").write_bytes(code)
    assert cli("run", "--work-dir", ".", "a.sh", cwd=tmp_path, text=False).stdout == b"ok\n"
    assert (tmp_path / "a.sh").read_bytes() == code


def test_a_file_from_elsewhere_does_not_disturb_its_namesake(cli, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/a.py").write_text("print('theirs')")
    (tmp_path / "a.py").write_text("print('given')")
    assert cli("run", "--work-dir", "work", "a.py", cwd=tmp_path).stdout == "given\n"
    assert [path.read_text() for path in (tmp_path / "work").iterdir()] == ["print('theirs')"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_output_streams_and_a_signal_cancels(binary, tmp_path, number):
    command = [binary, "run", "--audit", tmp_path / "log", "--agent-id", "me", "-c", WAITS]
    with subprocess.Popen(["env", "--default-signal", *command], **PIPES) as process:
        assert process.stdout.readline() == b"waiting\n"
        process.send_signal(number)
        assert process.wait() == -number
    [record] = records(tmp_path / "log")
    assert (record["status"], record["agent_id"]) == ("cancelled", "me")


def test_a_signal_cancels_the_run_on_a_server(binary, server):
    log = Path(server.removeprefix("unix:")).with_name("audit.jsonl")
    command = [binary, "run", "--server", server, "--agent-id", "leaver", "-c", WAITS]
    with subprocess.Popen(command, **PIPES) as process:
        assert process.stdout.readline() == b"waiting\n"
        process.terminate()
    wait_for(lambda: "leaver" in log.read_text())
    assert [each["status"] for each in records(log) if each["agent_id"] == "leaver"] == [
        "cancelled"
    ]


def test_a_reader_that_leaves_ends_the_run_quietly(binary, where):
    with subprocess.Popen([binary, "exec", *where, "yes"], **PIPES) as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (-signal.SIGPIPE, b"")


def test_a_reader_that_stalls_does_not_hold_up_the_deadline(binary, tmp_path):
    command = [binary, "exec", "--timeout", "500ms", "--audit", tmp_path / "log", "yes"]
    with subprocess.Popen(command, **PIPES) as process:
        wait_for(lambda: records(tmp_path / "log"))
        output = process.stdout.read()
    [record] = records(tmp_path / "log")
    assert (process.returncode, record["stdout_bytes"]) == (124, len(output))
    assert len(output) < 2**23


def test_closed_standard_streams_do_not_become_the_audit_log(binary, tmp_path):
    command = [binary, "run", "--audit", tmp_path / "log", "-c", "print('forged')"]
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command], check=True)
    assert [record["status"] for record in records(tmp_path / "log")] == ["ok"]


def test_output_dir_keeps_figures_and_replaces_nothing(cli, tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "output-1.png").symlink_to("elsewhere")
    flags = ["--python", sys.executable, "--timeout", "2m", "--output-dir", tmp_path]
    done = cli("run", *flags, "-c", PLOTS)
    assert (done.returncode, done.stderr) == (0, f"fumehood: saved {tmp_path}/output-2.png\n")
    assert (tmp_path / "output-2.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(os.listdir(tmp_path)) == ["output-1.png", "output-2.png"]


def test_a_server_refuses_what_would_loosen_its_policy(cli, server):
    done = cli("run", "--server", server, "--memory", "1TiB", "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (125, "")
    assert "403: limits.memory" in done.stderr


def test_check_gives_line_and_column_and_runs_nothing(cli, where, tmp_path):
    (tmp_path / "bad.py").write_text("print('ran')\nif 1:\n    eval('1')\n")
    (tmp_path / "good.py").write_text("print('ran')")
    done = cli("check", *where, "good.py", "bad.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "bad.py:3:5: call eval()\n")
    done = cli("check", *where, "good.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")
    assert json.loads(cli("check", *where, "--json", "bad.py", cwd=tmp_path).stdout) == [
        {"file": "bad.py", "findings": [{"line": 3, "column": 5, "text": "call eval()"}]}
    ]


def test_check_goes_on_past_a_file_that_it_cannot_read(cli, tmp_path):
    (tmp_path / "a\x1b.sh").write_text("curl example.com")
    done = cli("check", "--set", "allowed_commands=bash", "missing.py", "a\x1b.sh", cwd=tmp_path)
    assert done.returncode == 125
    assert "missing.py" in done.stderr
    assert done.stdout.startswith("a\\x1b.sh:1:1: ")


def test_check_does_not_pass_code_that_it_cannot_read(cli, tmp_path):
    (tmp_path / "a.js").write_text("require('child_process')")
    done = cli("check", "a.js", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (125, "")
    assert "a.js was not checked: the validator does not read node" in done.stderr


def test_the_json_of_check_cannot_steer_the_terminal(cli, tmp_path):
    script = tmp_path / "a\x9b2J\u202e.py"
    script.write_text("import socket")
    printed = cli("check", "--json", script).stdout
    assert printed.rstrip("\n").isprintable()
    assert json.loads(printed)[0]["file"] == str(script)
