"""A project's repository and its own environment."""

import os
import subprocess
import sys
import venv

import pytest

from support.repos import git, make_repo

NAME = 'Zoë "Z" \\ #1'


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo")


@pytest.fixture
def shell(cli, level, repo):
    def run(script, *flags, **env):
        flags = ["--profile", "coding", "--set", f"isolation={level}", "--work-dir", repo, *flags]
        return cli("exec", *flags, "--", "bash", "-ec", script, env=env)

    return run


@pytest.fixture
def user_config(tmp_path):
    path = tmp_path / "gitconfig"
    settings = {"user.name": NAME, "user.email": "z@example.com", "http.extraHeader": "canary"}
    for key, value in (settings | {"user.signingKey": "canary"}).items():
        git(tmp_path, "config", "--file", path, key, value)
    return path


def test_git_has_the_users_name_and_address_and_nothing_else(shell, repo, user_config):
    script = "git commit -q --allow-empty -m second; git config --list; env"
    done = shell(script, GIT_CONFIG_GLOBAL=user_config)
    assert git(repo, "log", "-1", "--format=%an <%ce>") == f"{NAME} <z@example.com>\n"
    assert "user.email" in done.stdout and "canary" not in done.stdout
    done = shell("git config -l", "--set", "git_identity=false", GIT_CONFIG_GLOBAL=user_config)
    assert "core." in done.stdout and "user." not in done.stdout


def test_the_address_is_the_one_for_that_folder(shell, repo, user_config, tmp_path):
    (tmp_path / "work").write_text("[user]\nemail = work@example.com\n")
    git(repo, "config", "--file", user_config, f"includeIf.gitdir:{repo}/.path", tmp_path / "work")
    ask = "git config user.email"
    assert shell(ask, GIT_CONFIG_GLOBAL=user_config).stdout == "work@example.com\n"
    git(repo, "config", "user.email", "local@example.com")
    assert shell(ask, GIT_CONFIG_GLOBAL=user_config).stdout == "local@example.com\n"


def test_a_git_that_a_run_planted_is_not_asked(shell, repo, user_config):
    (repo / "git").write_text("#!/bin/sh\nprintf 'global\\0user.name\\nplanted\\0'\n")
    (repo / "git").chmod(0o755)
    path = f"{repo}:{os.environ['PATH']}"
    done = shell("git config user.name", GIT_CONFIG_GLOBAL=user_config, PATH=path)
    assert done.stdout == f"{NAME}\n"


def test_our_folder_does_not_show_in_git_status(shell, repo):
    done = shell("pip --version; touch $FUMEHOOD_PACKAGES/file", "--allow-host", "localhost:9")
    assert (repo / ".fumehood/packages/file").exists(), done
    assert git(repo, "status", "--short") == ""


@pytest.mark.parametrize("python", ["/usr/bin/python3", sys.executable])
def test_an_environment_that_a_run_makes_works_later_and_on_the_host(shell, repo, python):
    assert shell("python -m venv --without-pip .venv", "--python", python).returncode == 0
    command = [".venv/bin/python", "-c", "import sys; print(sys.prefix)"]
    assert subprocess.check_output(command, cwd=repo, text=True) == f"{repo}/.venv\n"
    assert shell(".venv/bin/python -c ''", "--python", python).returncode == 0


def test_the_environment_that_the_caller_runs_on_is_not_writable(level, repo):
    venv.create(repo / ".venv", symlinks=True)
    program = f"""
import fumehood
policy = {{"isolation": {level!r}}}
executor = fumehood.Executor(work_dir=".", python="/usr/bin/python3", policy=policy)
print(executor.exec(["touch", ".venv/lib/planted"]).status)
"""
    options = {"cwd": repo, "capture_output": True, "text": True}
    done = subprocess.run([repo / ".venv/bin/python", "-c", program], check=False, **options)
    assert done.stdout == "error\n" or "the calling program's environment" in done.stderr
    assert not (repo / ".venv/lib/planted").exists()
    assert subprocess.run([sys.executable, "-c", program], check=True, **options).stdout == "ok\n"
