"""A home that lasts between runs."""

import os

import pytest

import fumehood
from support.repos import git, make_repo
from support.service import serve_tenant


@pytest.fixture
def run_with_home(cli, level):
    def run(home, *args, **options):
        flags = ["--set", f"isolation={level}", "--set", f"home={home}", *args]
        return cli("exec", *flags, "--", "sh", "-c", "echo kept >~/file", **options)

    return run


def test_it_is_made_and_lasts(make_executor, run_either, tmp_path):
    home = tmp_path / "not" / "yet"
    executor = make_executor(policy={"home": str(home)})
    code = "import os, pwd; print(os.path.expanduser('~'), pwd.getpwuid(os.getuid()).pw_dir)"
    assert run_either(code, executor).stdout.split() == [str(home)] * 2
    assert executor.exec(["sh", "-c", "echo kept >~/file"]).ok
    with executor.session() as session:
        assert session.run("cat ~/file", language="sh").stdout == "kept\n"
        assert session.shell().run("cat ~/file").stdout == "kept\n"
        assert session.start("cat ~/file").wait().stdout == "kept\n"
    assert (home / "file").stat().st_uid == os.getuid()
    assert home.stat().st_mode & 0o777 == 0o700


def test_what_a_run_left_there_does_not_run_before_the_validator(make_executor, tmp_path):
    policy = {"home": str(tmp_path), "validator": {"mode": "block"}}
    executor = make_executor(policy=policy, python="/usr/bin/python3")
    plant = """d=$(python3 -m site --user-site); mkdir -p "$d"
    echo 'import os; open(os.path.expanduser("~/ran"), "w"); print("ran")' >"$d/usercustomize.py"
    """
    assert executor.run(plant, language="sh").ok
    result = executor.run("import socket", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert (result.status, result.stdout) == ("rejected", "")
    assert not (tmp_path / "ran").exists()
    assert executor.exec(["python3", "-c", ""]).stdout == "ran\n"


@pytest.mark.parametrize("name", ["", "..", ".cargo", ".local", "tools", "later", "linked"])
def test_a_folder_that_the_host_uses_is_refused(run_with_home, tmp_path, name):
    user = tmp_path / "user"
    for folder in (".cargo", ".local/share", "tools/bin", "linked"):
        (user / folder).mkdir(parents=True)
    (user / "linked/bin").symlink_to(user / "tools/bin")
    path = ":".join(f"{user}/{top}/bin" for top in ("tools", "later", "linked"))
    env = {"HOME": user, "PATH": f"{path}:/usr/bin:/bin"}
    done = run_with_home(user / name, env=env)
    assert done.returncode == 125 and "for runs alone" in done.stderr
    assert not list(tmp_path.rglob("file"))
    assert run_with_home(user / ".cache" / "agent", env=env).returncode == 0


@pytest.mark.parametrize("name", ["link", "link/below"])
def test_a_link_that_a_run_could_have_made_is_refused(run_with_home, tmp_path, name):
    work, canary = tmp_path / "work", tmp_path / "canary"
    work.mkdir()
    canary.mkdir()
    (work / "link").symlink_to(canary)
    done = run_with_home(work / name, "--work-dir", work)
    assert done.returncode == 125 and "link" in done.stderr
    assert not list(canary.iterdir())


def test_pip_keeps_its_cache_only_there(make_executor, tmp_path):
    policy = {"network": {"allow": ["localhost:9"]}}
    command = ["sh", "-c", "echo $PIP_NO_CACHE_DIR"]
    assert make_executor(policy=policy).exec(command).stdout == "1\n"
    assert make_executor(policy=policy | {"home": str(tmp_path)}).exec(command).stdout == "\n"


def test_a_file_is_refused(run_with_home, tmp_path):
    (tmp_path / "plain").touch()
    assert "is not a folder" in run_with_home(tmp_path / "plain").stderr
    assert "Not a directory" in run_with_home(tmp_path / "plain" / "below").stderr


def test_neither_it_nor_a_script_shows_in_git_status(make_executor, tmp_path):
    repo = make_repo(tmp_path / "repo")
    executor = make_executor(work_dir=repo, policy={"home": str(repo / "home")})
    result = executor.run('touch ~/file; ls -A "$(dirname "$0")" >&2; git status -s', language="sh")
    assert "_fh" in result.stderr and result.stdout == ""
    assert git(repo, "status", "-s") == ""


def test_only_a_servers_operator_chooses_it(level, tmp_path):
    with serve_tenant({"isolation": level, "home": str(tmp_path / "home")}) as server:
        assert server.executor().exec(["sh", "-c", "echo $HOME"]).stdout == f"{tmp_path}/home\n"
        for home in (str(tmp_path / "other"), None):
            with pytest.raises(fumehood.FumehoodError, match="home: only the server's operator"):
                server.executor(policy={"home": home}).run("pass")
    assert not (tmp_path / "other").exists()
