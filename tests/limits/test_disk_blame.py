"""A run is not charged for what others write."""

import contextlib
import json
import os
import subprocess
import time

import pytest

import fumehood
from support import hosts
from support.disks import fill, run_on_tmpfs

MIB = 1 << 20
WAITING = """
import os, time
open('own', 'wb').write(bytes(1 << 20))
os.mkdir('closed', 0)
time.sleep(0.1)
os.mkdir('began')
while not os.path.exists('done'):
    {pastime}
"""
PASTIMES = {"busy": "sum(range(10000))", "sleeping": "time.sleep(0.05)"}


@pytest.mark.parametrize("place", ["work/theirs", "elsewhere"])
@pytest.mark.parametrize("pastime", PASTIMES.values(), ids=PASTIMES)
def test_a_run_is_not_charged_for_what_the_host_writes(binary, level, tmp_path, pastime, place):
    """Its closed folder keeps a walk from seeing everything, as 200,000 files would."""
    work = tmp_path / "work"
    work.mkdir()
    command = [binary, "run", "--json", "--work-dir", work, f"--set=isolation={level}"]
    command += ["--set=limits.disk=512MiB", "-c", WAITING.format(pastime=pastime)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as engine:
        hosts.wait_until(lambda: (work / "began").exists() or engine.poll() is not None)
        time.sleep(0.1)
        fill(tmp_path / place, 700 * MIB)
        time.sleep(0.2)
        (work / "done").touch()
        result = json.loads(engine.stdout.read())
    (tmp_path / place).unlink()
    assert result["status"] == "ok", result


def test_nor_is_an_idle_session_that_once_wrote_much(make_executor, tmp_path):
    churn = "for _ in range(150): open('f', 'wb').write(bytes(1 << 20)); os.unlink('f')"
    with make_executor({"limits.disk": "128MiB"}, work_dir=tmp_path).session() as session:
        assert session.run(f"import os\n{churn}").ok
        time.sleep(1.5)  # it has been still, and a walk has found the folder empty
        fill(tmp_path / "theirs", 600 * MIB)
        time.sleep(0.2)
        assert session.run("open('f', 'w').write('a')").ok
        assert session.run("import time; time.sleep(0.1)").ok
    (tmp_path / "theirs").unlink()


@pytest.mark.parametrize("way", ["write_file", "files"])
def test_but_it_is_for_the_files_that_it_is_sent(make_executor, way):
    """Its code moves each out of the workspace, which at the landlock level writes nothing."""
    content, kept = bytes(16 * MIB), 0
    session = make_executor({"limits.disk": "64MiB"}).session()
    session.run("import shutil, tempfile, time; time.sleep(1.2)")
    with contextlib.suppress(fumehood.FumehoodError):
        for name in range(12):
            if way == "write_file":
                session.write_file("f", content)
            code = f"shutil.move('f', tempfile.gettempdir() + '/{name}'); time.sleep(0.05)"
            kept += session.run(code, files={"f": content} if way == "files" else {}).ok
    assert 2 <= kept < 12


FILLERS = {
    "python": "open('f', 'wb').write(bytes(16 << 20))",
    "tidy python": (
        "import tempfile\nwith tempfile.TemporaryFile(dir='.') as f: f.write(bytes(16 << 20))"
    ),
    "sh": "head -c 16000000 /dev/zero >f",
}


@pytest.mark.parametrize("name", FILLERS)
def test_a_full_disk_of_the_hosts_is_not_the_runs_limit(binary, level, tmp_path, name):
    result = run_on_tmpfs(binary, level, tmp_path, "4m", FILLERS[name], "-l", name.split()[-1])
    assert (result["status"], result["limit"]) == ("error", None), result
    assert "the host has no disk space left" in result["message"]


@pytest.mark.needs_level("namespaces")
def test_its_own_full_folder_is_the_limit_beside_a_small_disk(binary, tmp_path):
    code, limit = "open('/tmp/f', 'wb').write(bytes(16 << 20))", "--set=limits.disk=8MiB"
    result = run_on_tmpfs(binary, "namespaces", tmp_path, "4m", code, limit)
    assert (result["status"], result["limit"]) == ("limit", "disk"), result


def test_a_folder_is_not_walked_for_a_run_that_writes_nothing(binary, level, tmp_path):
    """Reading a folder whose time of access is older than its last change moves that time."""
    inner = tmp_path / "inner"
    inner.mkdir()
    code = "import os, time; time.sleep(0.2); os.mkdir('began'); time.sleep(1.2)"
    command = [binary, "run", "--work-dir", tmp_path, f"--set=isolation={level}", "-c", code]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as engine:
        hosts.wait_until(lambda: (tmp_path / "began").exists() or engine.poll() is not None)
        os.utime(inner, (1, 2))
        time.sleep(0.8)
        unread = inner.stat().st_atime == 1
    list(inner.iterdir())
    if inner.stat().st_atime == 1:
        pytest.skip("this file system keeps no times of access")
    assert unread
