"""Listing, diffing, applying and discarding what a reviewed run changed."""

import asyncio
import json
import os
import pickle
import shutil
import subprocess
from pathlib import Path

import pytest

import fumehood
from support.repos import COMMIT, git
from support.reviews import Interrupted, check_agreement, check_recovery, picture
from support.service import wait_for
from support.trees import plant, stamps


def change(executor, script, **options):
    result = executor.exec(["sh", "-ec", script])
    assert result.ok, result
    return executor.changes(result.change_set, **options)


def kinds(changes):
    return {each.path: each.kind for each in changes}


@pytest.mark.parametrize("seed", [104])
def test_applying_patching_and_changing_directly_agree(make_executor, tmp_path, seed):
    check_agreement(make_executor, tmp_path, seed)


def test_named_paths_are_applied_and_discarded(reviewing, folder):
    script = "echo more >>README; rm -r docs; mkdir -p n/m o; touch n/m/x n/y o/z src/main.py"
    executor = reviewing()
    changes = change(executor, script)
    assert kinds(changes) == {"README": "modified", "docs/guide": "deleted"} | dict.fromkeys(
        ["n/m/x", "n/y", "o/z"], "added"
    )
    assert b"README" not in changes.diff(["docs"])
    assert changes.apply([]) == []
    for wrong in (["src"], ["../x"], [""], "README"):
        with pytest.raises(fumehood.InvalidRequestError):
            changes.apply(wrong)
    assert kinds(changes.apply([Path("n/m"), "./docs/"])).keys() == {"n/m/x", "docs/guide"}
    changes.discard(["README", "o/z"])
    assert kinds(changes) == kinds(executor.changes(changes.id)) == {"n/y": "added"}
    changes.apply()
    assert sorted(os.listdir(folder)) == [".env", "README", "keys", "n", "src"]
    assert (folder / "README").read_text() == "read me\n"
    with pytest.raises(fumehood.NotFoundError):
        executor.changes(changes.id)


@pytest.mark.parametrize("meanwhile", ["in the session", "after it"])
def test_conflicts_are_named_and_nothing_is_written(reviewing, folder, meanwhile):
    with reviewing().session() as session:
        session.exec(["sh", "-ec", "for f in README docs/guide new ok; do echo run >>$f; done"])
        if meanwhile == "after it":
            session.exec(["rm", "src/main.py"])
            session.close()
            wait_for(lambda: not json_of(session)["open"])
        times = (folder / "README").stat()
        plant(folder, {"README": "READ ME\n", "new": "", "src/main.py": "", "keys/notes": ""})
        os.utime(folder / "README", ns=(times.st_atime_ns, times.st_mtime_ns))
        (folder / "docs/guide").unlink()
        before, changes = stamps(folder), session.changes()
        with pytest.raises(fumehood.ConflictError, match="README") as caught:
            changes.apply()
        expected = ["README", "docs/guide", "new", *["src/main.py"] * (meanwhile == "after it")]
        assert (caught.value.paths, caught.value.status) == (expected, 409)
        assert pickle.loads(pickle.dumps(caught.value)).paths == expected
        assert [each.path for each in changes if each.conflict] == expected
        assert stamps(folder) == before
        assert kinds(changes.apply(["ok"])) == {"ok": "added"}


def json_of(session):
    command = [os.environ["FUMEHOOD_BINARY"], "changes", "list", "--json", session.changes().id]
    return json.loads(subprocess.check_output(command))


def test_a_folder_that_the_host_has_swapped_conflicts(reviewing, folder, tmp_path):
    other = plant(tmp_path / "other", {"guide": "older than the review\n"})
    with reviewing().session() as session:
        session.write_file("docs/guide", "run\n")
        shutil.rmtree(folder / "docs")
        other.rename(folder / "docs")
        with pytest.raises(fumehood.ConflictError):
            session.changes().apply()


def test_two_sessions_and_one_that_goes_on(reviewing, folder):
    executor = reviewing()
    with executor.session() as first, executor.session() as second:
        for session, text in ((first, "first"), (second, "second")):
            session.write_file("README", text)
            session.write_file("draft", text)
        first.changes().discard(["draft"])
        first.changes().apply()
        with pytest.raises(fumehood.ConflictError):
            second.changes().apply()
        assert list(first.changes()) == []
        first.write_file("README", "again")
        assert kinds(first.changes().apply()) == {"README": "modified"}
    assert (folder / "README").read_text() == "again"
    assert not (folder / "draft").exists()


def test_what_git_ignores_stays_pending_until_asked_for(reviewing, folder):
    plant(
        folder, {".gitignore": "node_modules/\n*.log\n", "kept.log": "", "src/.gitignore": "!a.log"}
    )
    git(folder, "init", "-q")
    git(folder, "add", "--force", "kept.log", "README")
    git(folder, "update-index", "--index-version", "4")
    executor = reviewing()
    script = (
        "mkdir -p node_modules/p; for f in node_modules/p/i node_modules/j b.log kept.log src/a.log"
    )
    changes = change(executor, script + "; do echo x >$f; done")
    assert kinds(changes).keys() == {"kept.log", "src/a.log"}
    summary = ["3 changes that git ignores stay pending until asked for (b.log, node_modules)"]
    assert changes.warnings == summary
    assert b"node_modules" not in changes.diff()
    git(folder, "update-index", "--index-version", "2")
    assert len(changes.apply()) == 2
    assert changes.warnings == summary
    assert not (folder / "node_modules").exists()
    assert len(changes.apply(["node_modules"])) == 2
    assert kinds(executor.changes(changes.id, ignored=True).apply()) == {"b.log": "added"}


def test_git_and_special_files_and_bits_are_never_applied(reviewing, folder):
    git(folder, "init", "-q")
    before = stamps(folder / ".git")
    script = """mkdir -p sub/.git/hooks sub/.GIT
        echo x | tee sub/.git/hooks/h sub/.GIT/config .envrc
        echo x >tool; chmod 777 tool; mkfifo pipe; ln -s /etc out; ln -s ../README src/near"""
    executor = reviewing()
    changes = change(executor, f"{COMMIT}; {script}")
    home = Path(os.environ["XDG_STATE_HOME"], "fumehood/changes/own", changes.id)
    assert kinds(changes).keys() == {"made", ".envrc", "tool", "out", "src/near"}
    assert {each.path for each in changes if each.caution} == {".envrc", "out"}
    next(home.glob("*/tool")).chmod(0o6777)  # which no run is let do
    for path in (".git", "sub", "pipe"):
        with pytest.raises(fumehood.ForbiddenError, match="never applied"):
            changes.apply([path])
    changes.apply()
    said = "\n".join(changes.warnings)
    assert all(part in said for part in ("commits", "left behind", "pipe is never", "check .envrc"))
    assert stamps(folder / ".git") == before
    assert not {"sub", "pipe"} & set(os.listdir(folder))
    assert (folder / "tool").stat().st_mode & 0o7777 == 0o755


def test_commits_alone_are_not_dropped_in_silence(reviewing, folder):
    git(folder, "init", "-q")
    changes = change(reviewing(), f"{COMMIT}; rm made")
    assert list(changes) == []
    assert "left behind" in changes.warnings[0]


def test_a_guarded_file_is_never_applied(level, folder):
    policy = {"isolation": level, "work_dir_mode": "review", "work_dir": str(folder)}
    text = (folder / "policy.json").write_text(json.dumps(policy))
    with fumehood.Executor(policy=folder / "policy.json") as executor:
        changes = change(executor, "echo '{}' >policy.json; echo x >ok")
        assert "policy.json is never applied: it is guarded" in changes.warnings
        assert kinds(changes.apply()) == {"ok": "added"}
    assert (folder / "policy.json").stat().st_size == text


def test_a_hidden_file_is_neither_deleted_nor_replaced_nor_shown(reviewing, folder):
    executor = reviewing({"filesystem.hide": [".env", "*.pem"]})
    changes = change(executor, "rm -rf keys .env || true; (echo x >.env) || true; echo x >ok")
    assert kinds(changes) == {"keys/notes": "deleted", "ok": "added"}
    assert b"canary" not in changes.diff()
    changes.apply()
    assert all("canary" in (folder / name).read_text() for name in (".env", "keys/server.pem"))


def test_apply_writes_nothing_outside_the_folder(reviewing, folder, tmp_path):
    outside = plant(tmp_path / "outside", {"canary": "canary", "in/canary": "canary"})
    for name in ("by-host", "second"):
        (folder / name).symlink_to(outside)
    (folder / "to-file").symlink_to(outside / "canary")
    os.link(outside / "in/canary", folder / "hard")
    before, executor = picture(outside), reviewing()
    changes = change(
        executor,
        f"""rm by-host to-file second; mkdir by-host; echo run | tee by-host/canary to-file hard
        rm -r docs; ln -s {outside} docs; ln -s {outside} first
        mkdir .fumehood-apply-000000000000; echo run >src/canary""",
    )
    assert b"+canary" not in changes.diff()
    # A link that an earlier apply wrote, in place of a folder that a later one writes in.
    later = change(executor, "echo run >docs/canary; mkdir first; echo run >first/canary")
    changes.apply(["by-host/canary", "to-file", "hard", "docs", "first", "second"])
    (folder / "src").rename(folder / "moved")
    (folder / "src").symlink_to(outside)
    for each, path in ((later, "docs/canary"), (later, "first/canary"), (changes, "src/canary")):
        assert b"-canary" not in each.diff([path])
        with pytest.raises(fumehood.ConflictError):
            each.apply([path])
    assert picture(outside) == before
    assert (folder / "by-host/canary").read_text() == (folder / "hard").read_text() == "run\n"


def test_nor_does_it_read_outside_while_the_run_swaps_links(reviewing, folder, tmp_path):
    outside = plant(tmp_path / "outside", {"f": "canary"})
    swapper = f"""import os, time
os.mkdir("d"); open("d/f", "w").write("inside"); os.symlink({str(outside)!r}, "l")
if not os.fork():
    for _ in range(20000):
        for old, new in ("dx", "ld", "dl", "xd"):
            os.rename(old, new)
            time.sleep(0.0001)
    os._exit(0)
"""
    before = stamps(outside)
    with reviewing({"validator.mode": "off"}).session() as session:
        assert session.run(swapper).ok
        for _ in range(8):
            try:
                assert b"canary" not in session.changes().diff()
                session.changes().apply()
            except fumehood.FumehoodError as error:
                assert "still being changed" in str(error)
    assert stamps(outside) == before
    assert b"canary" not in [content for _, content in picture(folder).values()]


def test_git_reads_nothing_that_the_run_wrote(reviewing, folder, tmp_path, cli):
    git(folder, "init", "-q")
    touch = f"touch {tmp_path}/ran"
    evil = f"[diff]\nexternal = {touch}\nnoprefix\n[core]\nfsmonitor = {touch}\n"
    script = (
        f"printf '{evil}' | tee .gitconfig >>.git/config || true; echo '* -diff' >.gitattributes"
    )
    changes = change(reviewing(), script + "; echo seen >README")
    changes.apply([".gitconfig", ".gitattributes"])
    done = cli("changes", "diff", changes.id, cwd=folder, env={"HOME": folder})
    assert "--- a/README\n+++ b/README\n@@ -1 +1 @@\n-read me\n+seen\n" in done.stdout
    assert not (tmp_path / "ran").exists()


def test_a_hostile_tree_is_bounded(reviewing, folder):
    code = """import os
open("sparse", "w").truncate(100 << 20)
for _ in range(300):
    os.mkdir("d"); os.chdir("d")
open("deep", "w").close()
"""
    executor = reviewing()
    changes = executor.changes(executor.run(code).change_set)
    assert kinds(changes) == {"sparse": "added"}
    assert "nested too deeply" in changes.warnings[0]
    with pytest.raises(fumehood.InvalidRequestError, match="name fewer paths"):
        changes.diff()
    changes.apply()
    assert (folder / "sparse").stat()[6] == 100 << 20 > (folder / "sparse").stat().st_blocks * 512


def test_a_killed_apply_is_finished_or_taken_back(cli, make_executor, tmp_path):
    """tests/slow/changes kills it at every step."""
    trial = Interrupted(make_executor, tmp_path)
    assert check_recovery(cli, trial, "renameat2:9@0", revert=True)
    trial.renew()
    trial.tampered("apply", "-k", "-f", "renameat2:12@0")
    assert (trial.folder / "edit").read_text() == "new\n"
    (trial.folder / "edit").write_text("the user's\n")
    changes = trial.executor.changes(trial.id)
    assert "interrupted" in changes.warnings[0]
    with pytest.raises(fumehood.InvalidRequestError, match="interrupted"):
        changes.discard()
    changes.revert()
    assert (trial.folder / "edit").read_text() == "the user's\n"
    assert (trial.folder / changes.warnings[0].split()[-1]).read_text() == "old\n"
    assert [each.path for each in changes if each.conflict] == ["edit"]


def test_a_killed_discard_leaves_nothing_that_is_not_listed(cli, make_executor, tmp_path):
    trial = Interrupted(make_executor, tmp_path)
    trial.renew()
    steps = trial.steps("discard")
    renames = [step for step in steps if step.startswith("renameat")]
    assert len(renames) >= 2  # of the emptied list, and of the set
    for step in renames:
        trial.renew()
        trial.tampered("discard", "-k", "-f", step)
        assert "failed" in trial.log.read_text(), step
        is_listed = trial.id in cli("changes", "list", "--all").stdout
        kept = Path(os.environ["XDG_STATE_HOME"]).glob(f"fumehood/changes/*/*{trial.id}")
        assert any(kept) == is_listed, step


def test_async(level, folder):
    async def review():
        policy = {"isolation": level, "work_dir_mode": "review"}
        executor = fumehood.AsyncExecutor(policy=policy, work_dir=folder)
        async with executor.session() as session:
            await session.exec(["touch", "a", "b"])
            changes = await session.changes()
            assert b"a/a b/a" in await changes.diff()
            await changes.apply(["a"])
            assert kinds(await (await executor.changes(changes.id)).discard()) == {"b": "added"}
        with pytest.raises(fumehood.InvalidRequestError, match="changed nothing"):
            await executor.changes((await executor.run("pass")).change_set)

    asyncio.run(review())
    assert (folder / "a").exists()
