"""A denial's hint is true, or there is none."""

import subprocess
import sys

import pytest

from support.repos import make_repo

# As the tools print them with no network.
MESSAGES = [
    "warning: spurious network error: [6] Could not resolve hostname "
    "(Could not resolve host: a.invalid)",
    "Caused by:\n  [6] Could not resolve hostname (Could not resolve host: a.invalid)",
    'a.go:2:8: Get "https://a.invalid/x": dial tcp: lookup a.invalid: no such host',
    "dial tcp: lookup a.invalid on [::1]:53: dial udp [::1]:53: socket: permission denied",
]


@pytest.mark.parametrize("message", MESSAGES)
def test_the_host_is_named_and_nothing_else(make_executor, message):
    result = make_executor().run("cat >&2; exit 1", "sh", stdin=message)
    assert [(denial.kind, denial.target) for denial in result.denials] == [("network", "a.invalid")]


@pytest.mark.parametrize("first", ['"report.csv"', '"report.csv", 3'])
def test_other_text_on_the_line_is_no_host(run_either, first):
    code = f"import socket\nprint({first}, socket.gethostbyname('a.invalid'))"
    assert [denial.target for denial in run_either(code).denials] == ["a.invalid"]


def test_the_machines_own_name_needs_no_grant(run_either):
    code = 'import socket\nprint("report.csv", socket.gethostbyname(socket.gethostname()))'
    assert not run_either(code).denials


@pytest.mark.needs_level("namespaces")
def test_a_guarded_environment(make_executor, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    executor = make_executor(
        {"isolation": "namespaces"}, work_dir=tmp_path, python=tmp_path / ".venv/bin/python"
    )
    (denial,) = executor.run("touch .venv/x", "sh").denials
    assert denial.hint.startswith(f"{tmp_path}/.venv/x is read-only because the host runs")
    assert not executor.run("cd .venv; touch x", "sh").denials


@pytest.mark.parametrize("command", ["config user.name a", "remote add o /x", "branch -m other"])
def test_git_works_or_says_what_would(make_executor, level, tmp_path, command):
    repo = make_repo(tmp_path / "repo")
    executor = make_executor(work_dir=repo)
    result = executor.run(f"git {command}", "sh")
    if level == "landlock":
        assert result.ok, result
        return
    (denial,) = result.denials
    assert (denial.kind, denial.target) == ("write", f"{repo}/.git/config")
    assert "git config --global" in denial.hint
    advised = "git config --global user.name a && git config user.name"
    assert executor.run(advised, "sh").stdout == "a\n"
