"""Under review a run may do anything in the folder, and the host's does not change."""

import os
import subprocess
from pathlib import Path

import pytest

import fumehood
from support.repos import COMMIT, git, make_repo
from support.steps import eventually
from support.trees import SURVEY, plant, stamps

HAVOC = """
echo more >> README; chmod 755 src/main.py; rm -r docs; mv src lib; ln -s README link
mkdir docs; echo new > docs/new; cat README lib/deep/er/data
"""


def shell(executor, script):
    result = executor.run(script, language="sh")
    assert result.ok and not result.stderr, result
    return result


def test_the_hosts_folder_does_not_change(reviewing, folder):
    before = stamps(folder)
    executor = reviewing()
    result = shell(executor, HAVOC)
    assert result.stdout == "read me\nmore\n0123456789"
    assert stamps(folder) == before
    assert result.change_set
    written = ["README", "docs/new", "lib/deep/er/data", "lib/main.py"]
    assert [file.path for file in result.files] == written
    gone = ["docs/guide", "src", "src/deep", "src/deep/er", "src/deep/er/data", "src/main.py"]
    assert (result.deleted, [link.path for link in result.links]) == (gone, ["link"])
    assert shell(executor, "cat README").stdout == "read me\n"


def test_warm_and_cold(run_either, folder):
    code = "import os; os.rename('src', 'lib'); print(open('lib/main.py').read(), end='')"
    result = run_either(code, policy={"work_dir_mode": "review"}, work_dir=folder)
    assert (result.stdout, (folder / "lib").exists()) == ("print(1)\n", False)


def test_a_run_that_changes_nothing_leaves_nothing(reviewing):
    result = reviewing().run("print(open('README', 'r+').read(), __file__ > '')")
    assert (result.stdout, result.change_set, result.deleted) == ("read me\n True\n", None, [])


def test_the_folder_keeps_its_path_where_the_level_allows(reviewing, folder, level):
    seen = shell(reviewing(), "pwd").stdout.strip()
    assert (seen == str(folder)) == (level == "namespaces")


@pytest.mark.needs_level("namespaces")
def test_it_is_an_overlay_where_one_can_be(folder):
    policy = {"isolation": "namespaces", "work_dir_mode": "review"}
    store = subprocess.check_output(["stat", "-fc%T", os.environ["XDG_STATE_HOME"]], text=True)
    if store.strip() not in ("ext2/ext3", "xfs", "btrfs"):
        pytest.skip(f"{store.strip()} may not be able to hold an overlay's changes")
    with fumehood.Executor(work_dir=folder, policy=policy) as executor:
        assert shell(executor, "stat -fc%T .").stdout == "overlayfs\n"


def test_the_hosts_path_is_no_way_in(reviewing, folder):
    before = stamps(folder)
    done = reviewing().run(f"echo x > {folder}/README; rm {folder}/.env; echo tried", language="sh")
    assert done.stdout == "tried\n", done
    assert stamps(folder) == before


def test_files_that_are_sent_stay_apart_too(reviewing, folder):
    before = stamps(folder)
    with reviewing().session() as session:
        session.write_file("docs/guide", "written")
        step = session.run("cat docs/guide sent", language="sh", files={"sent": "!"})
        assert (step.stdout, session.read_file("README")) == ("written!", b"read me\n")
        session.move("src", "lib")
        session.remove("keys")
        assert (
            shell(session, "ls . lib").stdout.split()
            == ".: README docs lib sent lib: deep main.py".split()
        )
    assert stamps(folder) == before


def test_git_does_all_its_work(make_executor, tmp_path):
    repo = make_repo(tmp_path / "repo")
    plant(repo, {"src/a": "a"})
    git(repo, "add", "-A")
    before = stamps(repo)
    executor = make_executor({"work_dir_mode": "review"}, work_dir=repo)
    script = f"set -e; git mv src lib; git config x.y z; {COMMIT}\ngit log -1 --format=%s"
    result = executor.run(script, language="sh")
    assert (result.stdout.splitlines()[-1], list(result.warnings)) == ("by a run", []), result
    assert stamps(repo) == before


def test_sessions_on_one_folder_each_have_their_own(reviewing):
    executor = reviewing()
    with executor.session() as first, executor.session() as second:
        one, two = shell(first, "echo 1 > README"), shell(second, "rm -r docs")
        assert one.change_set != two.change_set
        assert shell(first, "cat README docs/guide").stdout == "1\nguide\n"
        assert shell(second, "cat README; ls").stdout == "read me\nREADME\nkeys\nsrc\n"


RENAMES = {
    "plain": "os.rename('src', 'lib')",
    "slashes": "os.rename('./src/', os.getcwd() + '/docs/lib/')",
    "by descriptor": "fd = os.open('src', 0); os.rename('deep', 'lib', src_dir_fd=fd)",
    "changed first": "open('src/deep/x', 'w'); os.remove('src/main.py'); os.rename('src', 'lib')",
    "over an empty one": "os.remove('docs/guide'); os.rename('src', 'docs')",
    "read-only inside": "os.chmod('src/deep', 0o555); os.rename('src', 'lib')",
    "exchange": "assert not ctypes.CDLL(None).renameat2(-100, b'src', -100, b'docs', 2)",
    "refused": "try: os.rename('src', 'docs')\nexcept OSError as error: print(error.strerror)",
}


@pytest.mark.parametrize("code", RENAMES.values(), ids=RENAMES)
def test_renaming_a_folder_is_as_without_review(reviewing, make_executor, folder, code):
    (folder / "src/link").symlink_to("main.py")
    code = f"import ctypes, os\n{code}\nos.system({SURVEY!r})"
    reviewed = reviewing().run(code)
    direct = make_executor(work_dir=folder).run(code)
    assert (reviewed.status, reviewed.stdout) == ("ok", direct.stdout), reviewed


@pytest.mark.needs_level("namespaces")
def test_a_folder_too_large_to_move_is_left_whole(folder):
    plant(folder, {f"src/{n}": "x" * 2**20 for n in range(3)})
    policy = {"isolation": "namespaces", "work_dir_mode": "review", "limits.disk": "2MiB"}
    code = "import os\ntry: os.rename('src', 'lib')\nfinally: print(sorted(os.listdir('src')))"
    with fumehood.Executor(work_dir=folder, policy=policy) as executor:
        result = executor.run(code)
    assert result.stdout == "['0', '1', '2', 'deep', 'main.py']\n"
    assert (result.status, result.limit) == ("limit", "disk")


FILL = "for n in range(200): file = open(f'f{n}', 'wb'); file.write(bytes(2**20)); file.flush(); "


@pytest.mark.parametrize("then", ["pass", "held.append(file); os.remove(f'f{n}')"])
def test_changes_count_against_the_disk_limit(reviewing, then):
    code = f"import os, time\nheld = []\n{FILL}{then}; time.sleep(0.01)"
    result = reviewing({"limits.disk": "16MiB"}).run(code)
    assert (result.status, result.limit) == ("limit", "disk")


def test_the_folders_own_size_does_not(reviewing, folder):
    plant(folder, {"large": "x" * 2**23})
    assert shell(reviewing({"limits.disk": "4MiB"}), "sleep 0.05; echo x > small").change_set


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_folder_that_no_overlay_can_cover_is_copied(folder):
    """Its group is not that of the run, which is root here."""
    os.chown(folder, 0, 4321)
    policy = {"work_dir_mode": "review", "user": "root"}
    before = stamps(folder)
    with fumehood.Executor(work_dir=folder, policy=policy) as executor:
        result = shell(executor, f"{HAVOC}stat -f -c ' %T' .")
    assert result.change_set and stamps(folder) == before
    assert "overlay" not in result.stdout


def test_grants_that_would_reach_the_folder_are_refused(reviewing, folder):
    for granted in folder / "docs", folder.parent:
        with pytest.raises(fumehood.InvalidRequestError, match="must not change"):
            reviewing({"filesystem.write": [str(granted)]}).run("pass")


def test_review_needs_a_folder(make_executor):
    with pytest.raises(fumehood.InvalidRequestError, match="review needs a work_dir"):
        make_executor({"work_dir_mode": "review"}).run("pass")


def test_no_run_reaches_another_set(reviewing):
    executor = reviewing()
    result = shell(executor, "echo canary > a-canary")
    store = Path(os.environ["XDG_STATE_HOME"], "fumehood/changes")
    made = next(store.glob(f"*/{result.change_set}/*/a-canary"))
    result = executor.run(f"cat {made}; echo forged > {made}", language="sh")
    assert (result.stdout, made.read_text()) == ("", "canary\n")


def test_nor_does_one_whose_grant_holds_the_store(cli, level, folder, tmp_path):
    env = {"XDG_STATE_HOME": tmp_path / "state"}
    options = ["exec", f"--set=isolation={level}", "--audit=off"]
    assert cli(*options, "--review", "--", "touch", "new", cwd=folder, env=env).returncode == 0
    forged = tmp_path / "state/fumehood/changes/forged"
    options += [f"--set=filesystem.write={tmp_path / 'state'}"]
    done = cli(*options, "--", "touch", forged, env=env)
    if level == "namespaces":
        assert not forged.exists()
    else:
        assert "a run can alter the changes that wait for review" in done.stderr
        refused = cli(*options, "--review", "--", "true", cwd=folder, env=env)
        assert refused.returncode == 125
        assert "it holds the changes that wait for review" in refused.stderr


def test_a_closed_session_that_changed_nothing_has_no_changes(reviewing):
    with reviewing().session() as session:
        id = shell(session, "true").change_set
    store = Path(os.environ["XDG_STATE_HOME"], "fumehood/changes")
    eventually(lambda: not list(store.glob(f"*/{id}")))
    changes = session.changes()
    assert (list(changes), changes.diff(), changes.apply()) == ([], b"", [])
