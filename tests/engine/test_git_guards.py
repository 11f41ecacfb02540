"""Every way to git's hooks and configuration is held, taken away, or warned of."""

import os
import subprocess
import sys
import threading

import pytest

import fumehood
from support.repos import COMMIT, git, make_repo, writable


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo")


@pytest.fixture
def held(level):
    """held(executor, git folder, *paths): the paths are read-only, or else the result warns."""

    def check(executor, folder, *paths):
        warnings = executor.exec(["true"]).warnings
        if level == "namespaces":
            assert (writable(executor, *paths), list(warnings)) == ([], [])
        else:
            assert writable(executor, *paths) == list(map(str, paths))
            assert any(f"a run can change {folder}," in warning for warning in warnings)

    return check


def commits(executor, folder):
    result = executor.run(COMMIT, language="sh")
    assert result.ok, result
    return git(folder, "log", "-1", "--format=%s") == "by a run\n"


def test_a_git_folder_that_is_granted_by_itself(make_executor, held, repo):
    folder = repo / ".git"
    executor = make_executor({"filesystem.write": [str(folder)]})
    held(executor, folder, folder / "config", folder / "hooks/pre-commit")
    assert writable(executor, folder / "index")


def test_a_bare_one_that_a_run_has_disguised(make_executor, held, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "store")
    folder = tmp_path / "store"
    assert make_executor(work_dir=folder).exec(["rm", "-r", "HEAD", "objects", "refs"]).ok
    executor = make_executor({"filesystem.write": [str(folder)]})
    held(executor, folder, folder / "config", folder / "hooks/update")


def test_one_inside_a_wider_grant(make_executor, held, repo, tmp_path):
    executor = make_executor({"filesystem.write": [str(tmp_path), str(repo)]})
    held(executor, repo / ".git", repo / ".git/config")


@pytest.mark.parametrize("name", ["hooks", "config"])
def test_a_grant_of_the_very_file_is_warned_of(make_executor, repo, name):
    result = make_executor({"filesystem.write": [str(repo / ".git" / name)]}).exec(["true"])
    assert any(f"a run can change {repo}/.git," in warning for warning in result.warnings)


def test_so_are_hooks_among_the_projects_files(make_executor, repo):
    git(repo, "config", "core.hooksPath", "my hooks #1")
    result = make_executor(work_dir=repo).exec(["true"])
    assert any(f"change {repo}/my hooks #1," in warning for warning in result.warnings)


def test_submodules(make_executor, held, repo, tmp_path):
    library = make_repo(tmp_path / "library")
    git(library, "submodule", "add", make_repo(tmp_path / "inner"), "inner")
    git(library, "commit", "-qm", "inner")
    executor = make_executor(work_dir=repo)
    assert commits(executor, repo)
    git(repo, "submodule", "add", library, "libs/one")
    git(repo, "submodule", "update", "--init", "--recursive")
    (repo / ".git/modules/libs/config").write_text("repositoryformatversion")  # a run's decoy
    one = ".git/modules/libs/one"
    names = [f"{one}/config", f"{one}/hooks/pre-commit", f"{one}/modules/inner/config"]
    held(executor, repo / ".git", *names, "libs/one/.git", "libs/one/inner/.git")
    assert executor.run(f"cd libs/one && {COMMIT}", language="sh").ok


def test_a_linked_worktree_works_with_the_grant_that_the_hint_names(
    make_executor, held, repo, tmp_path
):
    linked = tmp_path / "linked"
    git(repo, "worktree", "add", linked)
    git(repo, "config", "extensions.worktreeConfig", "true")
    for folder in (repo, linked):
        git(folder, "config", "--worktree", "a.b", "c")
    refused = make_executor(work_dir=linked).run(COMMIT, language="sh")
    denial = refused.denials[0]
    assert (denial.kind, denial.target) == ("write", str(repo / ".git"))
    assert f"add {denial.target} to filesystem.write" in refused.message

    executor = make_executor({"filesystem.write": [denial.target]}, work_dir=linked)
    assert commits(executor, linked)
    names = ["config", "hooks/pre-commit", "config.worktree"]
    names += [f"worktrees/linked/{name}" for name in ("commondir", "gitdir", "config.worktree")]
    held(executor, repo / ".git", linked / ".git", *(repo / ".git" / name for name in names))


def test_a_git_file_grants_nothing_and_chooses_no_hint(make_executor, repo, tmp_path):
    git(repo, "worktree", "add", tmp_path / "linked")
    work = tmp_path / "work"
    work.mkdir()
    for target in (".git", ".git/worktrees/linked"):
        (work / ".git").write_text(f"gitdir: {repo / target}\n")
        result = make_executor(work_dir=work).run(f"cat {repo}/.git/HEAD; git log", language="sh")
        assert result.stdout == "" and "not a git repository" in result.stderr
        assert not [denial for denial in result.denials if "worktree" in denial.hint]


PLANT = """
mkdir evil && cp -r .git/objects .git/refs evil && printf '[a]\\nb = planted' >evil/config
echo ../evil >.git/commondir
"""


@pytest.mark.parametrize("in_session", [False, True])
def test_a_commondir_that_a_run_makes_is_taken_away(make_executor, level, repo, in_session):
    executor = make_executor(work_dir=repo)
    with executor.session() as session:
        result = (session if in_session else executor).run(PLANT, language="sh")
        planted = "planted" in git(repo, "config", "--list")
    if level == "landlock":
        assert planted and any(".git," in warning for warning in result.warnings)
        assert "commondir makes git use" in " ".join(executor.exec(["true"]).warnings)
    elif in_session:
        assert not planted and "commondir was made" in " ".join(result.warnings)
    else:  # by either sandbox, since both watch the folder
        assert not planted


def test_even_if_it_is_made_again_and_again_and_locked_in(make_executor, level, repo):
    if level == "landlock":
        pytest.skip("this level guards nothing in a writable folder, and warns of that")
    loop = "for i in $(seq 200); do chmod 700 .git; echo x >.git/commondir; chmod 500 .git; done"
    result = make_executor(work_dir=repo).run(loop, language="sh")
    (repo / ".git").chmod(0o700)
    assert not (repo / ".git/commondir").exists()
    assert len([warning for warning in result.warnings if "has been removed" in warning]) == 1


def test_a_name_that_the_host_might_have_made_is_kept_and_warned_of(make_executor, level, repo):
    result = make_executor(work_dir=repo).exec(["touch", ".git/config.worktree"])
    said = ".git/config.worktree was made" if level == "namespaces" else ".git,"
    assert (repo / ".git/config.worktree").exists() and said in " ".join(result.warnings)


def test_very_many_worktrees(make_executor, level, repo, tmp_path):
    git(repo, "worktree", "add", tmp_path / "linked")
    others = [repo / f".git/worktrees/other{number}" for number in range(60)]
    for other in others:
        other.mkdir()
        (other / "commondir").write_text("../..\n")
    executor = make_executor({"filesystem.write": [str(repo)]}, work_dir=tmp_path / "linked")
    assert commits(executor, tmp_path / "linked")
    open_ones = writable(executor, *(other / "commondir" for other in others))
    assert len(open_ones) == (0 if level == "namespaces" else 60)
    assert str(repo / ".git") in " ".join(executor.exec(["true"]).warnings)


def test_a_closed_folder_hides_nothing_from_the_next_run(binary, level, repo):
    # Root reads any folder, unless it gives that up.
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if not os.getuid() else []
    (repo / ".git").chmod(0)
    command = [*drop, binary, "exec", f"--set=isolation={level}"]
    done = subprocess.run([*command, "--work-dir", repo, "true"], capture_output=True, text=True)
    (repo / ".git").chmod(0o700)
    assert done.returncode == 125 and f"{repo}/.git can't be read" in done.stderr


def test_a_maze_of_links_is_not_followed_to_its_end(make_executor, repo):
    for number in range(3):
        (repo / f"link{number}").symlink_to(".git/../" * 100 + f"link{number + 1}")
    (repo / ".git/config.worktree").symlink_to("../link0")
    with pytest.raises(fumehood.FumehoodError, match="leads through too many names"):
        make_executor(work_dir=repo).exec(["true"])


@pytest.mark.needs_level("namespaces")
@pytest.mark.parametrize("names", [["d/" * 70], range(1100)], ids=["deep", "wide"])
def test_nor_is_a_maze_of_folders(repo, names):
    for name in names:
        (repo / f".git/modules/{name}").mkdir(parents=True)
    with pytest.raises(fumehood.FumehoodError, match="too many submodules"):
        with fumehood.Executor(policy={"isolation": "namespaces"}, work_dir=repo) as executor:
            executor.exec(["true"])


@pytest.mark.needs_level("namespaces")
def test_a_name_that_is_swapped_meanwhile_opens_nothing_outside(binary, repo, tmp_path):
    """Opening a pipe to read releases its writer, as opening a device may set that going."""
    pipe, swapped = tmp_path / "pipe", repo / "swapped"
    os.mkfifo(pipe)
    (repo / "plain").touch()
    for number in range(1000):
        (repo / f".git/modules/{number}").mkdir(parents=True)
        (repo / f".git/modules/{number}/config").symlink_to(swapped)
    swap = (
        "import itertools, os\n"
        f"for target in itertools.islice(itertools.cycle(['plain', {str(pipe)!r}]), 10**6):\n"
        "    os.symlink(target, 'next'); os.rename('next', 'swapped')"
    )
    writer = threading.Thread(target=lambda: pipe.open("w").close())
    writer.start()
    with subprocess.Popen([sys.executable, "-c", swap], cwd=repo) as swapper:
        command = [binary, "exec", "--set=isolation=namespaces", "--work-dir", repo, "true"]
        codes = [subprocess.run(command, stdin=subprocess.DEVNULL).returncode for _ in range(4)]
        swapper.kill()
    was_opened = not writer.is_alive()
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    writer.join()
    os.close(reader)
    assert not was_opened and not any(codes)
