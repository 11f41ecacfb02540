"""`allowed_commands`. selftest's commands group has the copy, the memfd and the loader."""

import os
import shutil

import pytest

from support.attempts import program, succeeded

ONLY_PYTHON = {"allowed_commands": ["python3"]}
SETUP = """
import shutil, subprocess
def runs(*argv):
    assert subprocess.run(argv, stdout=subprocess.DEVNULL).returncode == 0
"""


def test_every_exec_in_the_tree_is_checked(run_either):
    attempts = {
        "python": "runs(sys.executable, '-c', 'pass'); runs('python3', '-c', 'pass')",
        "system": "assert os.system('id >/dev/null') == 0",
        "subprocess": "runs('id')",
        "spawn": "assert not os.waitpid(os.posix_spawnp('true', ['true'], os.environ), 0)[1]",
        "grandchild": "runs(sys.executable, '-c', 'import os; os.execvp(\"id\", [\"id\"])')",
        "renamed": "shutil.copy(shutil.which('id'), 'python3'); runs('./python3')",
        "in home": "runs(shutil.copy(shutil.which('id'), os.environ['HOME']))",
    }
    code = program(attempts, SETUP)
    assert succeeded(run_either(code, policy=ONLY_PYTHON)) == ["python"]
    assert succeeded(run_either(code)) == list(attempts)


def test_a_grant_makes_nothing_executable(make_executor, open_path):
    for folder in ("read", "work"):
        (open_path / folder).mkdir()
        shutil.copy(shutil.which("true"), open_path / folder / "python3")
    code = program(
        {name: f"runs('{open_path}/{name}/python3')" for name in ("read", "work")}, SETUP
    )
    grants = {"filesystem.read": [str(open_path / "read")], "work_dir": str(open_path / "work")}
    assert succeeded(make_executor(grants | ONLY_PYTHON).run(code)) == []
    assert succeeded(make_executor(grants).run(code)) == ["read", "work"]


def test_a_listed_shell_runs_only_what_is_listed(make_executor):
    executor = make_executor({"allowed_commands": ["bash", "env", "true"]})
    result = executor.run("env true && echo ran; env id; x=id; $x", language="bash")
    assert (result.stdout, result.exit_code) == ("ran\n", 126)


def test_an_unlisted_interpreter_or_program_is_rejected_before_it_starts(make_executor):
    executor = make_executor(ONLY_PYTHON)
    for result in (executor.run("echo ran", language="bash"), executor.exec(["echo", "ran"])):
        assert (result.status, result.stdout, result.exit_code) == ("rejected", "", None)
        assert "allowed_commands" in result.message


def test_an_empty_list_allows_nothing(make_executor):
    assert make_executor({"allowed_commands": []}).run("pass").status == "rejected"


def test_pip_is_a_script_and_can_be_allowed(make_executor):
    code = "import subprocess; subprocess.run(['pip', '--version'], check=True)"
    allowed = make_executor({"allowed_commands": ["python3", "pip"]})
    assert allowed.run(code).stdout.startswith("pip ")
    assert allowed.exec(["pip", "--version"]).stdout.startswith("pip ")


def test_the_layer_says_how_well_it_holds(make_executor, level):
    state = make_executor(ONLY_PYTHON).run("pass").isolation.layers["commands"].state
    assert state == ("enforced" if level == "namespaces" else "best_effort")


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_program_that_is_several_commands_is_not_called_enforced(
    make_executor, level, open_path, link
):
    shutil.copy(shutil.which("true"), open_path / "tools")
    for name in ("list", "remove"):
        link(open_path / "tools", open_path / name)

    def run(*names):
        allowed = [str(open_path / name) for name in names]
        policy = {"filesystem.read": [str(open_path)], "allowed_commands": allowed}
        return make_executor(policy).exec(allowed[:1])

    result = run("list", "tools")
    layer = result.isolation.layers["commands"]
    assert result.ok and layer.state == "best_effort" and "other commands" in layer.mechanism
    assert "list is the same file as remove" in " ".join(result.warnings)
    result = run("list", "tools", "remove")
    assert (result.isolation.layers["commands"].state == "enforced") == (level == "namespaces")
    assert not result.warnings


def test_other_names_for_one_tool_do_not_count(make_executor):
    result = make_executor({"allowed_commands": ["sh", "bash", "python3"]}).run("pass")
    assert result.ok and not result.warnings
