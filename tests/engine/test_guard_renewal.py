"""A guard outlasts what the host does to its file."""

import concurrent.futures
import os
import resource
import time
from pathlib import Path

import pytest

import fumehood
from support.repos import git, make_repo, writable
from support.selftest import open_path  # noqa: F401
from support.service import Service

pytestmark = pytest.mark.needs_level("namespaces")

# Once the host has had its turn, reports whether the guard comes back with no call from outside.
WAIT_FOR_GUARD = """
import os, time
def wait(done):
    deadline = time.monotonic() + 10
    while not done() and time.monotonic() < deadline:
        time.sleep(0.005)
    return done()
os.mkdir("started")
wait(lambda: "changed" in open(".git/config").read())
guarded = wait(lambda: not os.access(".git/config", os.W_OK))
os.mkdir("guarded" if guarded else "open")
"""


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo")


@pytest.fixture
def executor(repo):
    with fumehood.Executor(policy={"isolation": "namespaces"}, work_dir=repo) as made:
        yield made


def wait_for(*paths):
    deadline = time.monotonic() + 30
    while not any(path.exists() for path in paths):
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_the_next_run_is_guarded_whatever_the_inode_number(executor, repo):
    for turn in range(3):
        assert writable(executor, ".git/config", ".git/description") == [".git/description"]
        time.sleep(0.05)  # for a spare to be built
        git(repo, "config", "a.b", str(turn))
        git(repo, "config", "a.c", str(turn))  # on ext4, this one takes the first number back
    assert writable(executor, ".git/config") == []


def test_a_work_dir_that_is_made_anew_is_used(make_executor, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    executor = make_executor(work_dir=work)
    for _ in range(3):
        assert executor.exec(["touch", "made"]).ok
        (work / "made").unlink()
        work.rmdir()
        work.mkdir()


def test_a_session_goes_on_and_stays_guarded(executor, repo):
    with executor.session() as session:
        session.run("kept = 1")
        for turn in range(5):
            git(repo, "branch", "x")
            git(repo, "branch", "-D", "x")
            git(repo, "config", "a.b", str(turn))
            assert writable(session, ".git/config") == []
        (repo / ".git/hooks").rename(repo / ".git/old-hooks")
        (repo / ".git/hooks").mkdir()
        assert writable(session, ".git/hooks/pre-commit") == []
        assert session.run("print(kept, open('.git/config').read()[-2])").stdout == "1 4\n"


def test_a_host_that_keeps_saving_does_not_end_it(executor, repo):
    def save():
        for turn in range(40):
            git(repo, "config", "a.b", str(turn))

    with executor.session() as session, concurrent.futures.ThreadPoolExecutor() as threads:
        saving = threads.submit(save)
        while not saving.done():
            assert session.run("pass").ok
        saving.result()
        assert writable(session, ".git/config") == []


def test_a_git_folder_that_is_made_anew_is_guarded(executor, repo):
    with executor.session() as session:
        session.run("pass")
        (repo / ".git").rename(repo / "old")
        git(repo, "init", "-q")
        assert writable(session, ".git/config", ".git/hooks/pre-commit") == []
        assert not session.exec(["mv", ".git", "moved"]).ok


def test_a_run_that_is_going_is_guarded_again(executor, repo):
    with concurrent.futures.ThreadPoolExecutor() as threads:
        running = threads.submit(executor.run, WAIT_FOR_GUARD)
        wait_for(repo / "started")
        git(repo, "config", "a.b", "changed")
        assert running.result().ok and (repo / "guarded").exists()


def test_so_is_a_process_between_steps(executor, repo):
    with executor.session() as session:
        session.run(
            f"import subprocess; p = subprocess.Popen(['python', '-c', {WAIT_FOR_GUARD!r}])"
        )
        wait_for(repo / "started")
        git(repo, "config", "a.b", "changed")
        wait_for(repo / "guarded", repo / "open")
        assert (repo / "guarded").exists()


def test_moving_what_lies_above_the_work_dir_does_not_shake_it_off(open_path):  # noqa: F811
    (open_path / "above").mkdir()
    repo = make_repo(open_path / "above/repo")
    if not repo.is_relative_to("/tmp"):
        pytest.skip("only in its own /tmp can a run rename the folders above a grant")
    executor = fumehood.Executor(policy={"isolation": "namespaces"}, work_dir=repo)
    with executor, executor.session() as session:
        assert session.run(f"import os; os.rename('{repo.parent}', '/tmp/moved')").ok
        git(repo, "config", "a.b", "c")
        assert "Read-only" in session.run("open('.git/config', 'a')").stderr


@pytest.mark.parametrize("cause", ["is gone", "has become a link"])
def test_a_guard_that_cannot_be_kept_ends_the_session(tmp_path, cause):
    kept = tmp_path / "kept"
    kept.write_text("canary")
    policy = {"isolation": "namespaces", "filesystem.read": [str(kept)]}
    executor = fumehood.Executor(policy=policy, work_dir=tmp_path)
    with executor, executor.session() as session:
        assert writable(session, "kept") == []
        kept.unlink()
        if "link" in cause:
            kept.symlink_to("other")
        try:
            said = session.run("open('kept', 'w')").message
        except fumehood.FumehoodError as error:
            said = str(error)
    assert f"{kept} {cause}" in said
    assert not kept.exists()


def test_and_a_run_with_no_blame_on_it(tmp_path):
    kept = tmp_path / "kept"
    kept.write_text("canary")
    policy = {"isolation": "namespaces", "filesystem.read": [str(kept)]}
    executor = fumehood.Executor(policy=policy, work_dir=tmp_path)
    with executor, concurrent.futures.ThreadPoolExecutor() as threads:
        running = threads.submit(executor.exec, ["sh", "-c", "mkdir started; sleep 20"])
        wait_for(tmp_path / "started")
        kept.unlink()
        result = running.result()
    assert result.status == "internal_error" and f"{kept} is gone" in result.message


def test_idle_pools_hold_only_a_share_of_the_descriptors(binary, tmp_path):
    grants = [tmp_path / f"work/{number}" for number in range(20)]
    for grant in grants:
        grant.mkdir(parents=True)
    policy = {"filesystem.write": list(map(str, grants))}
    with Service(
        binary, tmp_path / "service", {"tenants": {"acme": {"policy": policy}}}
    ) as service:
        resource.prlimit(service.process.pid, resource.RLIMIT_NOFILE, (400, 400))
        for number in range(5):
            tighter = {"limits.open_files": 100 + number}
            reply = service.request("POST /v1/run", {"code": "pass", "policy": tighter})
            assert reply.json["status"] == "ok"
        held = [os.path.realpath(fd) for fd in Path(f"/proc/{service.process.pid}/fd").iterdir()]
        assert 20 <= sum(path.startswith(str(tmp_path / "work")) for path in held) <= 50
