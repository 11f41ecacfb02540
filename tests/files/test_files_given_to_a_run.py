"""Standard input as a file, and files that arrive executable."""

import errno
import json
import re
import subprocess
from pathlib import Path

import pytest

import fumehood
from support.hosts import HELPERS
from support.service import serve_tenant

FAST_READ = "import os, sys; sys.stdout.write(os.read(0, os.fstat(0).st_size).decode())"
TAMPER = """
import errno, fcntl, json, mmap, os
def attempt(action, *args):
    try:
        action(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
size = os.fstat(0).st_size
print(json.dumps([
    attempt(os.pwrite, 0, b"x", 0),
    attempt(os.pwrite, 0, b"x", size),
    attempt(os.ftruncate, 0, 2**20),
    attempt(os.posix_fallocate, 0, 0, 2**20),
    attempt(mmap.mmap, 0, size),
    attempt(fcntl.fcntl, 0, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK),
]))
"""
SCRIPT = "#!/bin/sh\necho ran\n"


def test_input_has_a_size_and_can_be_read_again(run_either):
    code = f"{FAST_READ}\nsys.stdin.seek(2); print(input(), open('/dev/stdin').read(), end='')"
    assert run_either(code, stdin="1 2\n").stdout == "1 2\n2 1 2\n"


def test_input_comes_whole_behind_long_code_and_with_no_descriptor_to_spare(run_either):
    code = f"#{'x' * 2**20}\nimport os; print(len(os.read(0, os.fstat(0).st_size)))"
    result = run_either(code, stdin=bytes(3 * 2**20))
    assert result.stdout == f"{3 * 2**20}\n"
    if run_either.warm:  # a cold interpreter opens files to start
        assert run_either("print(input())", stdin="a", limits={"open_files": 3}).stdout == "a\n"


def test_commands_steps_and_the_command_line_get_a_file_too(make_executor, cli, level, tmp_path):
    executor, size = make_executor(), ["stat", "-L", "-c", "%F %s", "-"]
    assert executor.exec(size, stdin="abc").stdout == "regular file 3\n"
    with executor.session() as session:
        assert session.exec(size, stdin="abcd").stdout == "regular file 4\n"
        assert session.run(FAST_READ, stdin="cell").stdout == "cell"
        assert session.run(FAST_READ, stdin="script", filename="a.py").stdout == "script"
    (tmp_path / "in").write_text("skip the rest")
    with open(tmp_path / "in", "rb", buffering=0) as file:
        file.seek(5)
        done = cli("run", f"--set=isolation={level}", "-c", FAST_READ, stdin=file)
    assert done.stdout == "the rest"


def test_the_command_line_sends_a_server_a_file(cli, monkeypatch):
    with serve_tenant({}) as service:
        monkeypatch.setenv("FUMEHOOD_TOKEN", service.tokens["acme"])
        done = cli("exec", "--server", service.url, "stat", "-c%F %s", "-", input="abc")
    assert done.stdout == "regular file 3\n", done


def test_a_run_can_put_nothing_in_its_input(run_either):
    result = run_either(TAMPER, stdin="abc")
    assert json.loads(result.stdout) == ["EPERM"] * 6


def test_input_counts_against_no_limit_of_the_run(make_executor):
    limits = {"memory": "16MiB", "disk": "1MiB", "file_size": "1MiB"}
    result = make_executor().exec(["sh", "-c", "cat | wc -c"], stdin=bytes(2**25), limits=limits)
    assert (result.status, result.stdout) == ("ok", f"{2**25}\n")


def test_a_run_cannot_empty_its_input_by_name(run_either):
    code = "try: open('/dev/stdin', 'w')\nexcept PermissionError: pass\nprint(input())"
    assert run_either(code, stdin="abc").stdout == "abc\n"


def test_a_process_that_outlives_its_step_still_gets_the_input(make_executor):
    start = "import subprocess as s; late = s.Popen('until [ -e go ]; do sleep .01; done; cat >got'"
    with make_executor().session() as session:
        assert session.run(f"{start}, shell=True)", stdin="x" * 2**16).ok
        assert session.exec(["tee", "go"], stdin="another").ok
        assert session.run("late.wait()").ok
        assert session.read_file("got") == b"x" * 2**16


@pytest.mark.parametrize(("size", "later_inputs"), [(2**16 + 1, 0), (9999, 4)])
def test_a_session_cannot_hoard_its_steps_inputs(make_executor, size, later_inputs):
    with make_executor().session() as session:
        held = session.run(
            "import os; kept = os.dup(0); os.fstat(kept).st_blocks > 0", stdin="x" * size
        )
        for _ in range(later_inputs):
            session.run("pass", stdin="x")
        later = session.run("print(os.fstat(kept).st_blocks, os.pread(kept, 9, 0))")
    assert (held.outputs[0].data, later.stdout) == ("True", "0 b''\n")


def test_input_is_no_way_past_the_command_allowlist(make_executor):
    code = """
import os
try:
    os.fchmod(0, 0o755)
except OSError:
    pass
os.execve(0, ["echo", "escaped"], {})
"""
    executor = make_executor({"allowed_commands": ["python3"], "validator": {"mode": "off"}})
    result = executor.run(code, stdin=Path("/bin/echo").read_bytes())
    assert (result.stdout, "PermissionError" in result.stderr) == ("", True)


@pytest.mark.parametrize("in_work_dir", [False, True])
def test_only_the_named_files_are_executable(make_executor, tmp_path, in_work_dir):
    (tmp_path / "old").write_text("")
    (tmp_path / "old").chmod(0o640)
    executor = make_executor(work_dir=tmp_path if in_work_dir else None)
    files = {"bin/a.out": SCRIPT, "old": SCRIPT, "data": SCRIPT}
    script = "bin/a.out; ./old; test -x data || echo plain"
    result = executor.run(script, "sh", files=files, executable=[Path("bin/a.out"), "old"])
    assert (result.stdout, result.files) == ("ran\nran\nplain\n", [])
    assert (tmp_path / "old").stat().st_mode & 0o7777 == (0o750 if in_work_dir else 0o640)


def test_a_step_and_a_large_file_can_be_executable(make_executor):
    program = {
        "files": {"echo": Path("/bin/echo").read_bytes() + bytes(2**17)},
        "executable": ["echo"],
    }
    executor = make_executor()
    assert executor.exec(["./echo", "run"], **program).stdout == "run\n"
    with executor.session() as session:
        assert session.exec(["./echo", "step"], **program).stdout == "step\n"


def test_executable_does_not_lift_a_policy_that_forbids_executing(make_executor):
    executor = make_executor({"filesystem": {"exec_workspace": False}})
    result = executor.exec(["./a"], files={"a": Path("/bin/true").read_bytes()}, executable=["a"])
    assert (result.status, result.exit_code) == ("error", 126)


@pytest.mark.parametrize(
    ("executable", "cause"),
    [(["b"], "names 'b', which is not in 'files'"), ("a", "a list of paths"), ([1], "a path")],
)
def test_a_wrong_executable_is_refused(executable, cause):
    with pytest.raises(fumehood.InvalidRequestError, match=cause):
        fumehood.run("pass", files={"a": ""}, executable=executable)


@pytest.mark.parametrize(
    ("failure", "commands", "outcome"),
    [
        # As before Linux 6.3, which can't make a file in memory that may not be executed.
        (errno.EINVAL, "any", ("ok", "regular file\n")),
        (errno.EINVAL, "[stat]", ("ok", "fifo\n")),
        (errno.EPERM, "any", ("internal_error", "")),
    ],
)
def test_where_the_kernel_refuses_the_file(binary, tmp_path, failure, commands, outcome):
    (tmp_path / "in").write_text("abc")
    command = [binary, "exec", "--json", f"--set=allowed_commands={commands}", "stat", "-c%F", "-"]

    def run(*tampering):
        tracer = [HELPERS / "tamper", "-c", "memfd_create", "-o", tmp_path / "log", *tampering]
        with open(tmp_path / "in") as file:
            done = subprocess.run([*tracer, "--", *command], stdin=file, capture_output=True)
        result = json.loads(done.stdout)
        return result["status"], result["stdout"]

    run()  # the first may also ask the interpreter where it lives
    (tmp_path / "log").unlink()
    assert run() == ("ok", "regular file\n")
    last = re.findall(r"memfd_create:\d+@0", (tmp_path / "log").read_text())[-1]
    assert run("-e", str(failure), "-f", last) == outcome
