"""FumehoodSessionExecutor, in the place of AutoGen's JupyterCodeExecutor."""

import asyncio
import subprocess
import sys

import pytest
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeExecutor
from test_autogen_executor import EXAMPLES, execute

from fumehood._adapters import workspace
from fumehood.autogen import FumehoodCodeExecutor, FumehoodSessionExecutor
from support.service import serve_tenant


@pytest.fixture
def make(tmp_path):
    return lambda **arguments: FumehoodSessionExecutor(output_dir=tmp_path / "out", **arguments)


def test_state_lasts_until_a_restart(make):
    executor = make()
    assert execute(executor, "x = 41", "print('a')\nx + 1").output == "a\n\n42"
    failed = execute(executor, "1 / 0", "x = 0")
    assert failed.exit_code == 1 and "ZeroDivisionError" in failed.output
    assert execute(executor, "x").output == "41"
    asyncio.run(executor.restart())
    assert "NameError" in execute(executor, "x").output


def test_shell_blocks_and_notebook_escapes(make):
    cell = "%matplotlib inline\n!echo b >> log\nprint(open('log').read().split())"
    assert execute(make(), ("bash", "echo a > log"), cell).output == "['a', 'b']\n"
    assert execute(make(), "for n in 1, 2:\n  x = !echo {n}\n%time x").output.endswith("['2']")
    assert execute(make(), ("rust", "")).exit_code == 1


def test_html_is_saved(make):
    executor = make()
    result = execute(executor, "class Page:\n  def _repr_html_(self): return '<b>é</b>'\nPage()")
    (file,) = result.output_files
    assert (file.parent, file.suffix) == (executor.output_dir, ".html")
    assert file.read_bytes() == "<b>é</b>".encode()


def test_a_timeout_and_a_cancel_keep_the_state(make):
    executor, token = make(timeout=2), CancellationToken()
    result = execute(executor, "x = 1; import time; print('so far'); time.sleep(25)")
    assert result.exit_code == 124 and result.output.startswith("so far\n")
    token.cancel()
    assert execute(executor, "x = 2", token=token).exit_code == 125
    assert execute(executor, "x").output == "1"


def test_the_model_is_told_when_its_variables_are_gone(make):
    executor = make()
    assert "variables" in execute(executor, "import os; os._exit(1)").output
    executor._workspace._session.close()  # as if it had expired
    assert "variables" in execute(executor, "pass").output
    assert execute(executor, "pass").output == ""


def test_it_reloads_with_its_settings(make):
    saved = make(profile="strict", atomic=True).dump_component().model_dump(mode="json")
    loaded = CodeExecutor.load_component(saved)
    assert execute(loaded, "import os").exit_code == 126
    assert "undone" in execute(loaded, "x = 1", "x = 2; 1 / 0").output
    assert execute(loaded, "x").output == "1"
    with pytest.raises(ValueError, match="ir"):
        make(kernel_name="ir")


def test_a_remote_session_mirrors_the_work_dir(make, tmp_path):
    with serve_tenant() as server:
        executor = make(work_dir=tmp_path / "work", **server.options)
        (tmp_path / "work" / "in").write_text("text")
        execute(executor, "x = open('in').read()", "with open('out', 'w') as f: f.write(x * 2)")
        assert (tmp_path / "work" / "out").read_text() == "texttext"


def test_a_remote_block_deletes_here_only_what_is_safe_to(make, tmp_path, monkeypatch):
    work = tmp_path / "work"
    for name in ("docs/a", "turns/a", "moves", "too big", "repo/.git"):
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text("four" if name == "too big" else "x")
    monkeypatch.setattr(workspace, "FETCH_MAX", 3)
    with serve_tenant() as server:
        executor = make(work_dir=work, **server.options)
        assert not execute(executor, "!rm -r docs turns repo; mv moves turns").exit_code
        assert not execute(executor, "!mv 'too big' renamed").exit_code
    left = sorted(path.relative_to(work).as_posix() for path in work.rglob("*"))
    assert left == ["repo", "repo/.git", "too big", "turns"]


@pytest.mark.parametrize("ending", ["false", "sleep 20", "touch /usr/x"])
def test_the_model_is_told_what_was_not_undone(make, tmp_path, ending):
    (tmp_path / "work/docs").mkdir(parents=True)
    executor = make(work_dir=tmp_path / "work", atomic=True, timeout=1 if "sleep" in ending else 60)
    output = execute(executor, ("bash", f"rm -rf docs; {ending}")).output
    assert not (tmp_path / "work/docs").exists()
    assert output.count("work directory are not undone") == 1, output


@pytest.mark.lengthy
def test_the_analysis_example(tmp_path):
    command = [sys.executable, EXAMPLES / "autogen_analysis.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "KeyError" in done.stdout and "undone" in done.stdout
    (picture,) = tmp_path.glob("*.png")
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_progress_bar_gives_its_last_state(make):
    bar = "import sys\nfor n in range(101): print(f'\\r{n}%', end='', file=sys.stderr)"
    for executor in (make(), FumehoodCodeExecutor()):
        assert execute(executor, bar).output == "100%"
