"""uv, and pip with no network, install where pip does with one."""

import shutil
import sys
from pathlib import Path

import pytest

from support import index, web

ROOMY = {"limits.timeout": "2m"}
SYSTEM_PYTHON = "/usr/bin/python3"
VERSION = "import fh_plain; print(fh_plain.version)"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    index.build(folder, folder / "canary")
    real = Path(sys.executable).with_name("uv")
    launcher = f"import os, sys\ndef main(): os.execv('{real}', sys.argv)"
    index.add_wheel(folder, "uv", "1.0", {"fh_uv.py": launcher}, scripts="uv = fh_uv:main")
    with web.serve(folder) as server:
        yield server


@pytest.fixture
def online(site):
    return {**ROOMY, **web.allowing(site), "env": {"PIP_INDEX_URL": f"{site.url}/simple"}}


@pytest.fixture
def wheel(tmp_path_factory):
    path = index.add_plain(tmp_path_factory.mktemp("wheel"), "3.0")
    return {path.name: path.read_bytes()}


def shell(runner, script, **options):
    result = runner.run(script, "sh", **options)
    assert result.ok, result.stderr
    return result.stdout


def test_uv_installs_for_later_runs(make_executor, run_warm, run_cold, online, tmp_path):
    executor = make_executor(online, work_dir=tmp_path)
    assert shell(executor, "uv pip install fh-native && fh-plain") == "script 2.0\n"
    for run in run_warm, run_cold:
        assert run(VERSION, work_dir=tmp_path).stdout == "2.0\n"
    shell(executor, "uv pip show fh-plain && uv pip uninstall fh-plain")
    assert "ModuleNotFoundError" in executor.run(VERSION).stderr


def test_uv_leaves_the_runs_own_environment_alone(make_executor, online):
    script = f"""set -e
uv venv -q a; uv pip install --python a fh-plain==1.0
uv venv -q b; (. b/bin/activate; uv pip install fh-plain)
for python in a/bin/python b/bin/python python; do $python -c '{VERSION}' || echo none; done
"""
    assert shell(make_executor(online), script) == "1.0\n2.0\nnone\n"


def test_a_uv_that_pip_installed(make_executor, online, tmp_path):
    policy = {**online, "filesystem.read": [sys.prefix]}
    executor = make_executor(policy, work_dir=tmp_path, python=SYSTEM_PYTHON)
    shell(executor, "pip install uv")
    assert shell(executor, f"uv pip install fh-plain && python -c '{VERSION}'") == "2.0\n"
    script = f"uv venv -q && uv pip install fh-plain==1.0 && .venv/bin/python -c '{VERSION}'"
    assert shell(executor, script) == "1.0\n"


@pytest.mark.skipif(bool(shutil.which("uv", path="/usr/local/bin:/usr/bin")), reason="has uv")
def test_no_uv_seems_to_be_there_when_none_is(make_executor, online):
    assert not make_executor(online, python=SYSTEM_PYTHON).run("command -v uv", "sh").ok


@pytest.mark.parametrize("installer", ["pip", "python -m pip", "uv pip"])
def test_a_wheel_with_no_network(make_executor, wheel, installer):
    script = f"{installer} install -q ./*.whl && fh-plain"
    result = make_executor(ROOMY).run(script, "sh", files=wheel)
    assert (result.stdout, result.stderr) == ("script 3.0\n", "")
    assert not result.files and not result.denials


def test_from_python_and_for_later_runs(run_either, wheel, tmp_path):
    code = f"""
import subprocess, sys
subprocess.run([sys.executable, "-m", "pip", "install", "-q", *{list(wheel)}], check=True)
{VERSION}
"""
    assert run_either(code, files=wheel, policy=ROOMY, work_dir=tmp_path).stdout == "3.0\n"
    assert run_either(VERSION, work_dir=tmp_path).stdout == "3.0\n"


def test_in_a_session(make_executor, wheel):
    with make_executor(ROOMY).session() as session:
        assert not session.run(VERSION).ok
        assert session.run(f"%pip install {next(iter(wheel))}", files=wheel).ok
        assert session.run(VERSION).stdout == "3.0\n"


def test_a_work_directory_gets_no_folder_until_something_is_installed(make_executor, tmp_path):
    with make_executor(work_dir=tmp_path).session() as session:
        shell(session, "python -c pass")
    assert not list(tmp_path.iterdir())
