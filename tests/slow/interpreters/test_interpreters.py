"""Run by tests/suites/interpreters.sh, which names the interpreters in the environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.plain import plain, sandboxed
from support.programs import LANGUAGE
from support.steps import check_pools, printed

SYSTEM = Path(sys.base_prefix, "bin/python3")
OLDEST, NEWEST, FREE_THREADED = (
    Path(os.environ[f"TEST_{name}"], "bin/python") for name in ("OLDEST", "NEWEST", "FREE_THREADED")
)
PREFIX = "import sqlite3, ssl, sys; print(sys.prefix)"
# Without the native module our frames lie beneath the program's, and the exit is a status.
NEEDS_NATIVE = {
    "its_own_source",
    "warnings",
    "print_stack",
    "stack_at_exit",
    "interrupt",
}


def check_chosen(executor, prefix, has_pip=False):
    assert executor.run(PREFIX).stdout == f"{prefix}\n"
    for name in ("python", "python3"):
        assert executor.run(f"{name} -c '{PREFIX}'", "bash").stdout == f"{prefix}\n"
    if has_pip:
        assert str(prefix) in executor.run("pip --version", "bash").stdout


def test_a_venv_by_a_relative_path_with_spaces(make_executor, run_warm, tmp_path, monkeypatch):
    venv = tmp_path / "my project" / "the venv"
    subprocess.run([SYSTEM, "-m", "venv", venv], check=True)
    monkeypatch.chdir(venv.parent)
    executor = make_executor(python="the venv/bin/python")
    check_chosen(executor, venv, has_pip=True)
    assert run_warm(PREFIX, executor).stdout == f"{venv}\n"


def test_a_uv_venv_over_an_interpreter_elsewhere(make_executor, run_warm, tmp_path):
    subprocess.run([os.environ["TEST_UV"], "venv", "-q", "-p", NEWEST, tmp_path / "v"], check=True)
    executor = make_executor(python=tmp_path / "v/bin/python")
    check_chosen(executor, tmp_path / "v")
    assert run_warm(PREFIX, executor).ok


def test_conda(make_executor):
    check_chosen(make_executor(python=OLDEST), OLDEST.parent.parent, has_pip=True)


def test_a_shim(make_executor, tmp_path):
    """As pyenv's is: a script that looks up a version, and execs that interpreter."""
    (tmp_path / "shims").mkdir()
    (tmp_path / "version").write_text(str(NEWEST))
    shim = tmp_path / "shims/python"
    shim.write_text(f'#!/usr/bin/env bash\nexec "$(cat {tmp_path}/version)" "$@"\n')
    shim.chmod(0o755)
    check_chosen(make_executor(python=shim), NEWEST.parent.parent)


def test_pyenvs_own_shim(cli):
    pyenv = shutil.which("pyenv")
    if not pyenv:
        pytest.skip("pyenv is not installed; test_a_shim has a script of its kind")
    shim = subprocess.check_output([pyenv, "root"], text=True).strip() + "/shims/python3"
    expected = subprocess.check_output([shim, "-c", PREFIX], text=True)
    assert cli("run", "--python", shim, "-c", PREFIX).stdout == expected


def test_no_python_on_the_path(cli, tmp_path):
    env = {"PATH": tmp_path}
    missing = cli("run", "-c", "print(1)", env=env)
    assert missing.returncode == 125 and "python3" in missing.stderr
    script = f"python -c '{PREFIX}'"
    found = cli("run", "--python", NEWEST, "--json", "-l", "bash", "-c", script, env=env)
    assert json.loads(found.stdout)["stdout"] == f"{NEWEST.parent.parent}\n"


@pytest.mark.parametrize("name", LANGUAGE)
def test_the_oldest_python_is_as_plain(run_cold, name):
    assert sandboxed(run_cold, LANGUAGE[name], python=OLDEST) == plain(LANGUAGE[name], OLDEST)


@pytest.mark.parametrize("name", LANGUAGE)
def test_the_newest_python_is_as_plain(run_either, name):
    assert sandboxed(run_either, LANGUAGE[name], python=NEWEST) == plain(LANGUAGE[name], NEWEST)


@pytest.mark.parametrize("name", sorted(LANGUAGE.keys() - NEEDS_NATIVE))
def test_one_that_cannot_load_the_native_module_is_as_plain(run_cold, name):
    got = sandboxed(run_cold, LANGUAGE[name], python=FREE_THREADED)
    assert got == plain(LANGUAGE[name], FREE_THREADED)


@pytest.mark.parametrize("python", [OLDEST, NEWEST, FREE_THREADED], ids=lambda p: p.parts[-3])
def test_a_session(make_executor, python):
    with make_executor(python=python).session() as session:
        printed(session, "import asyncio, os; x = await asyncio.sleep(0, 1); os.system('true');")
        mark = session.checkpoint()
        assert session.run("x = 2; os.abort()", atomic=True).rolled_back
        assert session.run("x").outputs[0].data == "1"
        assert not session.run("x = 3\nwhile True: pass", timeout=0.3).state_lost
        session.rollback(mark)
        assert printed(session, "print(x)") == "1"


@pytest.mark.parametrize("python", [OLDEST, NEWEST, FREE_THREADED], ids=lambda p: p.parts[-3])
def test_process_pools_in_a_session(make_executor, python):
    with make_executor(python=python).session() as session:
        check_pools(session)


def test_pandas_with_pyarrow_is_preloaded(run_warm):
    code = "import sys; print('pyarrow' in sys.modules); import pandas; pandas.Series(['a']).sum()"
    result = run_warm(code, policy={"preload": ["pandas"]})
    assert (result.status, result.stdout) == ("ok", "True\n")


@pytest.mark.parametrize("ending", ["figure", "figure.show()"])
def test_plotly(make_executor, ending):
    code = "import plotly.graph_objects as go\nfigure = go.Figure(go.Bar(y=[31337]))\n"
    with make_executor().session() as session:
        result = session.run(code + ending)
    assert result.ok, result
    assert "31337" in {output.mime_type: output.data for output in result.outputs}["text/html"]
