"""A script behaves as one that lies in the workspace, and is in nobody's way there."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

BESIDE = {
    "python": "from pathlib import Path\n(Path(__file__).parent / 'out.txt').write_text('x')",
    "bash": 'cd /; cd "$(dirname "${BASH_SOURCE[0]}")" && printf x > out.txt',
    "sh": 'cd /; cd "$(dirname "$0")" && printf x > out.txt',
    "node": "require('fs').writeFileSync(__dirname + '/out.txt', require('./lib.js'))",
}
THERE = {"lib.js": "module.exports = 'x'", "main.py": "mine", "main.sh": "mine", "main.js": "mine"}


def paths(result):
    return [file.path for file in result.files]


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture(params=BESIDE)
def language(request):
    if request.param == "node" and not shutil.which("node"):
        pytest.skip("node is not installed")
    return request.param


@pytest.mark.parametrize("in_session", [False, True])
def test_a_file_beside_the_script(make_executor, tmp_path, language, in_session):
    for name, text in THERE.items():
        (tmp_path / name).write_text(text)
    executor = make_executor(work_dir=tmp_path)
    if in_session:
        named = {"filename": "step.py"} if language == "python" else {}
        with executor.session() as session:
            result = session.run(BESIDE[language], language, **named)
    else:
        result = executor.run(BESIDE[language], language)
    assert result.ok, result
    assert (paths(result), list(result.deleted)) == (["out.txt"], [])
    assert contents(tmp_path) == {**THERE, "out.txt": "x"}


def test_a_module_asks_where_the_script_lies(run_either, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/asker.py").write_text(
        "import __main__, os\nprint(os.path.dirname(__main__.__file__))"
    )
    result = run_either("import os, asker", work_dir=tmp_path, filename="sub/a.py")
    assert result.stdout == f"{tmp_path}/sub\n", result
    assert not list(tmp_path.glob("sub/a_*"))


def test_a_script_that_is_there_already_is_the_one_that_runs(run_either, tmp_path):
    (tmp_path / "a.py").write_text("print(__file__)")
    result = run_either("print(__file__)", work_dir=tmp_path, filename="a.py")
    assert result.stdout == f"{tmp_path}/a.py\n"
    assert os.listdir(tmp_path) == ["a.py"]


def test_runs_at_once_do_not_meet(make_executor, tmp_path):
    executor = make_executor(work_dir=tmp_path)

    def run(n):
        code = f'sleep 0.0{n}; cat "$0"'
        result = executor.run(code, "sh", filename="job.sh")
        return result.stdout == code, paths(result), list(result.deleted)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(10))) == [(True, [], [])] * 10
    assert not os.listdir(tmp_path)


def test_a_name_like_ours_hides_no_file(make_executor, tmp_path):
    result = make_executor(work_dir=tmp_path).run("echo x > a_fh01234567.py", "sh")
    assert paths(result) == ["a_fh01234567.py"]


def test_nothing_stays_after_a_timeout(make_executor, tmp_path):
    result = make_executor(work_dir=tmp_path).run('echo >> "$0"; sleep 9', "sh", timeout=0.2)
    assert result.status == "timeout"
    assert not os.listdir(tmp_path)


def test_git_does_not_take_the_script(make_executor, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    code = 'cd "$(dirname "$0")"; touch a; git add -A; git status --short'
    assert make_executor(work_dir=tmp_path).run(code, "sh").stdout == "A  a\n"


def test_a_program_that_never_asks_finds_the_workspace_empty(run_either, make_executor):
    assert run_either("import os, sys\nprint(os.listdir())").stdout == "[]\n"
    assert make_executor().run("ls -A; grep -r word .; true", "bash").stdout == ""


@pytest.mark.parametrize("asks", ["", "__file__"])
def test_python_can_take_any_name(run_either, asks):
    result = run_either(f"{asks}\nopen('main.py', 'x').write('other')\n1 / 0")
    assert paths(result) == ["main.py"]
    assert "    1 / 0\n" in result.stderr


@pytest.mark.parametrize("asks", ["", ': "$0"'])
def test_a_shell_can_take_any_name(make_executor, asks):
    code = f"{asks}\nyes 'echo other' | head -99 > main.sh\nmkdir .fumehood\necho end\n"
    result = make_executor().run(code, "bash")
    assert (result.stdout, paths(result)) == ("end\n", ["main.sh"])
