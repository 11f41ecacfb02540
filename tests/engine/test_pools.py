"""Templates and spares: what they preload, when they are replaced, and that none outlives us."""

import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.service import Service

LOADED = "import sys; print('sympy' in sys.modules)\n"
IMPORTS = LOADED + "if False:\n    import sympy"


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def test_auto_readies_a_template_for_what_the_code_imports(make_executor, run_warm):
    executor = make_executor()
    eventually(lambda: executor.run(IMPORTS).stdout == "True\n")
    assert run_warm(LOADED, executor).stdout == "False\n"


@pytest.mark.parametrize(
    ("preload", "templates"), [(["sqlite3"], {"sqlite3"}), ("auto", {"", "sympy"})]
)
def test_a_list_is_preloaded_and_nothing_else(binary, level, tmp_path, preload, templates):
    config = {"isolation": level, "python": sys.executable, "preload": preload}
    with Service(binary, tmp_path, config) as service:
        service.warm_up()
        result = service.run(IMPORTS + "\nprint('sqlite3' in sys.modules)").json
        assert result["stdout"] == f"False\n{preload != 'auto'}\n"
        assert service.run(IMPORTS).json["status"] == "ok"
        eventually(lambda: service.templates() >= templates)
        assert service.templates() == templates


def test_a_package_that_cannot_be_preloaded_costs_no_run(run_warm):
    assert run_warm("print(1)", policy={"preload": ["no_such_package"]}).stdout == "1\n"


def test_a_template_is_retired_when_its_packages_change(make_executor, run_warm, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    site = next(tmp_path.glob("venv/lib/*/site-packages"))
    (site / "versioned.py").write_text("VERSION = 1")
    executor = make_executor({"preload": ["versioned"]}, python=tmp_path / "venv/bin/python")
    code = "import versioned; print(versioned.VERSION)"
    assert run_warm(code, executor).stdout == "1\n"
    (site / "new").write_text("VERSION = 22")
    (site / "new").replace(site / "versioned.py")
    assert executor.run(code).stdout == "22\n"


def test_a_spare_does_not_keep_a_replaced_folder_or_file(make_executor, run_warm, tmp_path):
    work, granted = tmp_path / "work", tmp_path / "granted"
    work.mkdir()
    granted.write_text("old")
    executor = make_executor({"filesystem": {"read": [str(granted)]}}, work_dir=work)
    code = f"open('copy', 'w').write(open({str(granted)!r}).read())"
    assert run_warm(code, executor).ok
    work.rename(tmp_path / "moved")
    work.mkdir()
    assert executor.run(code).ok
    assert (work / "copy").read_text() == "old"
    (tmp_path / "draft").write_text("new")
    (tmp_path / "draft").replace(granted)
    assert executor.run(code).ok
    assert (work / "copy").read_text() == "new"
    assert (work / "copy").stat().st_uid == os.getuid()


SHARES = """
import sys, time, fumehood
work_dir, *others = sys.argv[1:]
def executor(**arguments):
    return fumehood.Executor(policy={"isolation": "namespaces"}, **arguments)
while not executor().run("pass").isolation.warm:
    time.sleep(0.02)
for python in others:
    assert executor(python=python).exec(["true"]).ok and executor().run("pass").ok
print(executor(work_dir=work_dir).run("pass").isolation.warm)
"""


@pytest.mark.needs_level("namespaces")  # a Landlock domain holds one set of writable folders
@pytest.mark.parametrize("others", [0, 17], ids=["at once", "after many other interpreters"])
def test_executors_with_their_own_work_dirs_share_a_template(tmp_path, others):
    """In an engine of its own: an old one's zone shows /etc as it was, and is then not shared."""
    (tmp_path / "work").mkdir()
    launchers = [tmp_path / f"python{number}" for number in range(others)]
    for launcher in launchers:
        launcher.write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
        launcher.chmod(0o755)
    command = [sys.executable, "-c", SHARES, tmp_path / "work", *launchers]
    assert subprocess.check_output(command, text=True, timeout=100) == "True\n"


def test_a_key_that_runs_could_read_is_refused(cli, tmp_path):
    (tmp_path / "keys").mkdir()
    key = tmp_path / "keys" / "key"
    key.write_text("k" * 40)
    key.chmod(0o600)
    options = ["--audit", tmp_path / "log", f"--set=audit.key_file={key}", "-c", "print(1)"]
    assert cli("run", *options).stdout == "1\n"
    refused = cli("run", "--read", key.parent, *options)
    assert (refused.returncode, refused.stdout) == (125, "")
    assert "audit.key_file" in refused.stderr


def descendants(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, task.read_text().split()):
            found += [child, *descendants(child)]
    return found


def litter_of(pid, temp):
    memberships = Path("/proc/self/cgroup").read_text().splitlines()
    folders = {temp} | {
        hierarchy / line.split(":", 2)[2].lstrip("/")
        for line in memberships
        for hierarchy in [Path("/sys/fs/cgroup"), *Path("/sys/fs/cgroup").iterdir()]
    }
    return [path for folder in folders for path in folder.glob(f"fumehood-*-{pid}-*")]


def is_dead(pidfd):
    return bool(select.select([pidfd], [], [], 0)[0])


@pytest.mark.parametrize("victims", ["engine", "keeper", "both"])
def test_nothing_outlives_a_kill(binary, cli, level, tmp_path, victims):
    script = "trap '' TERM; setsid sleep 60 & (sleep 60 &); echo began; sleep 60"
    options = ["run", f"--set=isolation={level}", "-l", "bash", "-c"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [binary, *options, script], stdout=subprocess.PIPE, env=environment
    ) as engine:
        assert engine.stdout.readline() == b"began\n"
        tree = eventually(lambda: len(found := descendants(engine.pid)) >= 6 and found)
        pidfds = [os.pidfd_open(pid) for pid in tree]
        assert level == "namespaces" or litter_of(engine.pid, tmp_path)
        if victims == "both":
            engine.send_signal(signal.SIGSTOP)
        if victims != "engine":
            signal.pidfd_send_signal(pidfds[0], signal.SIGKILL)
        if victims != "keeper":
            engine.kill()
        assert engine.wait() == (125 if victims == "keeper" else -signal.SIGKILL)
    eventually(lambda: all(map(is_dead, pidfds)))
    for pidfd in pidfds:
        os.close(pidfd)
    if victims == "both":  # with nobody left to clean up, the next engine does
        assert cli(*options, "sleep 0.2", env={"TMPDIR": tmp_path}).returncode == 0
    eventually(lambda: not litter_of(engine.pid, tmp_path))
