"""Ordinary programs whose right answer is not simply that of a plain run."""

import os
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fumehood

LOOPBACK = """
import http.server, threading, urllib.request
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.handle_request).start()
print(urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/").status)
"""


def is_running(word):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in path.read_bytes():
                return True
        except OSError:
            continue
    return False


def wait_until_gone(word):
    deadline = time.monotonic() + 10
    while is_running(word) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not is_running(word)


def unique_seconds():
    return f"100.{uuid.uuid4().int % 10**12}"


@pytest.mark.parametrize("policy", [{}, {"network": {"allow": ["example.com"]}}])
def test_a_server_and_its_client(run_either, policy):
    result = run_either(LOOPBACK, policy=policy)
    assert (result.stdout, len(result.denials)) == ("204\n", 0), result


def test_random_numbers_differ(run_either):
    code = """
import random, secrets, tempfile, uuid
print(random.random(), uuid.uuid4(), secrets.token_hex(), tempfile.mktemp(dir=""))
"""
    policy = {"preload": ["random", "uuid", "tempfile"]}
    first, second = (run_either(code, policy=policy).stdout.split() for _ in range(2))
    assert len(first) == 4
    assert not set(first) & set(second)


def test_a_module_written_by_the_run_before(run_either, tmp_path):
    for n in (1, 22):
        assert run_either(f"open('made.py', 'w').write('N = {n}')", work_dir=tmp_path).ok
        assert run_either("import made; print(made.N)", work_dir=tmp_path).stdout == f"{n}\n"


@pytest.mark.parametrize("others", [0, 600])
def test_a_file_named_like_a_preloaded_module(run_warm, others):
    policy = {"preload": ["json"]}
    code = "import json; print(hasattr(json, 'MINE'), hasattr(json, 'loads'))"
    assert run_warm("import sys; print('json' in sys.modules)", policy=policy).stdout == "True\n"
    crowd = {f"f{n}": b"" for n in range(others)}
    for path, expected in {
        "json.py": "True False\n",
        "json/__init__.py": "True False\n",
        "json/data.txt": "False True\n",
    }.items():
        assert run_warm(code, policy=policy, files={path: b"MINE = 1", **crowd}).stdout == expected


@pytest.mark.parametrize(
    "source",
    [
        "import _thread, time; _thread.start_new_thread(time.sleep, (30,))",
        "kept = open(__file__)",
    ],
)
def test_a_package_that_cannot_be_forked_is_imported_by_the_run(make_executor, tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    site = next(tmp_path.glob("lib/*/site-packages"))
    (site / "restless.py").write_text(source + "\nimport os\nPID = os.getpid()\n")
    executor = make_executor({"preload": ["restless"]}, python=tmp_path / "bin/python")
    code = "import sys; early = 'restless' in sys.modules; import restless; print(early)"
    for _ in range(5):
        assert executor.run(code).stdout == "False\n"
        time.sleep(0.05)


def test_a_package_installed_after_the_start(run_either, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    python = tmp_path / "bin/python"
    assert "ModuleNotFoundError" in run_either("import late", python=python).stderr
    (next(tmp_path.glob("lib/*/site-packages")) / "late.py").write_text("print('found')")
    assert run_either("import late", python=python).stdout == "found\n"


@pytest.mark.parametrize("code", ["open('/dev/tty').read()", "import getpass; getpass.getpass()"])
def test_no_terminal_to_wait_on(run_either, code):
    assert run_either(code).status == "error"


def test_output_is_cleaned_and_whole(run_either):
    code = """
import os, time
os.write(1, b"\\xff|\\0|")
for byte in "é".encode():
    os.write(1, bytes([byte]))
    time.sleep(0.01)
open("/dev/stderr", "w").write("by path")
"""
    result = run_either(code)
    assert (result.stdout, result.stderr) == ("\ufffd|\0|é", "by path")


def test_a_flood_of_output_is_capped(run_warm):
    def peak_kib():
        status = Path(f"/proc/{fumehood._engine.ENGINE.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0])

    assert run_warm("pass").ok
    before = peak_kib()
    result = run_warm('print("x" * 500_000_000)')
    assert result.ok and result.truncated
    assert result.stdout.endswith("xx\n") and len(result.stdout) < 1.01 * 2**20
    assert peak_kib() - before < 100 * 1024


def test_a_timeout_keeps_output_and_leaves_nothing(run_either):
    seconds = unique_seconds()
    code = f"""
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.system("setsid sleep {seconds} &")
print("kept", end="")
time.sleep(100)
"""
    result = run_either(code, timeout=1)
    assert (result.status, result.stdout) == ("timeout", "kept")
    assert wait_until_gone(seconds)


def test_a_background_process_is_not_waited_for(make_executor):
    seconds = unique_seconds()
    result = make_executor().run(f"sleep {seconds} & echo done", "bash")
    assert (result.status, result.stdout) == ("ok", "done\n")
    assert wait_until_gone(seconds)


@pytest.mark.parametrize(
    "source",
    [
        b"x=a\r\nif true; then\r\n  echo $x\r\nfi\r\n",
        b"\xef\xbb\xbfecho a\n",
        b"x=a\rif true; then\r  echo $x\rfi\r",
        b"#!/bin/bash\rx=a\recho $x",
        b"\xef\xbb\xbf#!/bin/bash\recho a\r\n",
        # Here the CR is meant.
        b"echo 'a\r' | tr -d '\r'",
        b"# \recho b\necho a\n",
    ],
)
def test_shell_as_people_save_it(make_executor, source):
    result = make_executor().run(source, "bash")
    assert (result.stdout, result.stderr) == ("a\n", "")


def test_the_validator_reads_the_lines_that_the_shell_will(make_executor):
    executor = make_executor(policy={"allowed_commands": ["bash"]})
    findings = executor.validate("#!/bin/bash\nls\n", "bash")
    assert findings and executor.validate("#!/bin/bash\rls\r", "bash") == findings


def test_names_with_spaces_and_accents(run_either):
    code = "import os, sys; print(os.path.basename(__file__), sys.argv[1:]); 1 / 0"
    result = run_either(code, filename="my dossier/résumé 1.py", args=["a b", "é"])
    assert result.stdout == "résumé 1.py ['a b', 'é']\n"
    assert code in result.stderr


def test_a_name_that_the_workspace_has_taken_is_the_programs_error(run_either):
    result = run_either("pass", filename="sub", files={"sub/a": b""})
    assert (result.status, result.exit_code) == ("error", None)
    assert "sub: it is a folder" in result.message


def test_a_null_byte_is_the_programs_error(run_either):
    result = run_either(b"print(1)\0print(2)")
    assert (result.status, result.stdout) == ("error", "")
    assert "null bytes" in result.stderr


def test_hogs_leave_room_for_others(make_executor):
    spin = "import os\nos.fork(); os.fork()\nprint('on')\nwhile True: pass"
    fill = "import time\nkept = b'x' * 200_000_000\nprint('on')\ntime.sleep(100)"
    executor, stop, running = make_executor(), fumehood.Cancellation(), set()

    def hog(code):
        return executor.run(code, cancel=stop, on_output=lambda *_: running.add(code))

    with ThreadPoolExecutor() as pool:
        hogs = [pool.submit(hog, code) for code in (spin, fill)]
        while len(running) < 2 and not any(hog.done() for hog in hogs):
            time.sleep(0.01)
        answers = [executor.run("print(6 * 7)").stdout for _ in range(3)]
        stop.cancel()
    assert answers == ["42\n"] * 3
    assert [hog.result().status for hog in hogs] == ["cancelled"] * 2


def test_python_in_a_shell_is_the_chosen_one(make_executor):
    result = make_executor().run("python -c 'import sys; print(sys.prefix)'", "bash")
    assert os.path.samefile(result.stdout.strip(), sys.prefix)
