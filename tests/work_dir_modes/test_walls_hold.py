"""How a hidden, guarded or foreign file could come within a run's reach, or an apply's."""

import fcntl
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import fumehood
from support import hosts
from support.repos import git
from support.service import wait_for
from support.trees import plant

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


def change(executor, script, **options):
    result = executor.exec(["sh", "-c", script + "\necho x >ok"])
    assert result.ok, result
    return executor.changes(result.change_set, **options)


def paths(changes):
    return {each.path for each in changes}


def test_a_files_name_is_never_read_as_a_pattern(reviewing, folder):
    plant(folder, {"z\n!.env\n.pem": "", "docs/real\r": "canary"})
    (folder / "docs/a.pem").symlink_to("real\r")
    executor = reviewing({"filesystem.hide": [".env", "*.pem"]})
    assert executor.run("grep -r canary .; cat README", language="sh").stdout == "read me\n"


def test_an_exception_for_folders_spares_no_link_to_a_file(reviewing, folder):
    (folder / "keys/link").symlink_to("../.env")
    executor = reviewing({"filesystem.hide": ["/keys/**", "!*/"]})
    assert executor.run("cat .env README", language="sh").stdout == "read me\n"


def test_a_run_can_not_bare_a_file_by_removing_the_link_that_hides_it(folder):
    (folder / "docs/.env").symlink_to("guide")

    def run(script, *hide):
        policy = {"isolation": "namespaces", "filesystem.hide": list(hide)}
        with fumehood.Executor(policy=policy, work_dir=folder) as executor:
            return executor.run(script, language="sh")

    assert "add '/docs/guide'" in run("rm docs/.env", ".env").message
    assert run("rm docs/.env; cat docs/guide README", ".env", "/docs/guide").stdout == "read me\n"


def test_nothing_is_added_to_a_hidden_folder(reviewing, folder):
    executor = reviewing({"filesystem.hide": ["/keys/"]})
    changes = change(executor, "mkdir -p keys/in; touch keys/new keys/in/new")
    assert paths(changes.apply()) == {"ok"}
    assert sorted(os.listdir(folder / "keys")) == ["notes", "server.pem"]


def test_no_link_is_put_on_the_way_to_a_guarded_name(reviewing, folder):
    git(folder, "init", "-q", "--template=")
    (folder / ".git/hooks").symlink_to("../docs/hooks")
    script = "mkdir -p own/hooks; touch own/hooks/pre-commit; rm -r docs; ln -s own docs"
    changes = change(reviewing(), script)
    assert [each.path for each in changes if each.caution] == ["own/hooks/pre-commit"]
    changes.apply()
    assert not (folder / ".git/hooks/pre-commit").exists()
    assert "docs is never applied: it is guarded" in changes.warnings


def test_ignored_files_do_not_go_unasked_with_their_folder(reviewing, folder):
    plant(folder, {".gitignore": "data/\n", "data/only-copy": "precious"})
    executor = reviewing()
    changes = change(executor, "rm -r data; ln -s docs data")
    with pytest.raises(fumehood.InvalidRequestError, match="data/only-copy, which git ignores"):
        changes.apply()
    assert (folder / "data/only-copy").exists()
    executor.changes(changes.id, ignored=True).apply()
    assert (folder / "data").is_symlink()


def test_what_is_too_deep_to_count_is_not_kept(cli, level, folder, tmp_path):
    script = "for n in $(seq 140); do mkdir d; cd d; done; echo x >uncounted"
    command = ["exec", "--review", f"--set=isolation={level}", "--", "sh", "-ec", script]
    done = cli(*command, cwd=folder, env={"XDG_STATE_HOME": tmp_path / "state"})
    assert "nested too deeply" in done.stderr
    assert not list((tmp_path / "state").rglob("uncounted"))


@needs_root
def test_root_copies_nothing_from_a_folder_that_others_may_only_list(reviewing, folder):
    os.chown(folder / "keys", 54321, 54321)
    (folder / "keys").chmod(0o744)
    assert reviewing().run("cat keys/notes README", language="sh").stdout == "read me\n"


@needs_root
@pytest.mark.parametrize("mode", [0o700, 0o755])
def test_root_writes_nothing_in_another_users_folder(reviewing, folder, mode):
    os.chown(folder / "keys", 54321, 54321)
    (folder / "keys").chmod(mode)
    changes = change(reviewing(), "mkdir -p keys/in; touch keys/new keys/in/new; rm keys/notes")
    assert paths(changes.apply()) == {"ok"}
    assert sorted(os.listdir(folder / "keys")) == ["notes", "server.pem"]


@needs_root
def test_a_folder_that_is_closed_to_the_user_spoils_no_other_change():
    with hosts.staged(hosts.ORDINARY) as stage:
        folder = stage.make_folder()
        (folder / "closed").mkdir(mode=0o700)
        code = "os.mkdir('closed'); open('closed/new', 'w'); open('ok', 'w')"
        result = stage.run(code, "--review", "--work-dir", folder)
        done = stage.call(stage.binary, "changes", "apply", result["change_set"])
        assert "applied 1 change" in done.stderr
        assert "closed/new is never applied" in done.stderr
        assert (sorted(os.listdir(folder)), os.listdir(folder / "closed")) == (["closed", "ok"], [])


def test_ctrl_c_stops_a_copy(binary, folder, tmp_path):
    """The store's lock holds the copy back, and a lease tells whether a file was opened."""
    store, log = tmp_path / "state/fumehood/changes/own", tmp_path / "log"
    store.mkdir(mode=0o700, parents=True)
    lock = os.open(store, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    command = [binary, "exec", "--review", "--set=isolation=landlock", "--audit", log, "true"]
    env = os.environ | {"XDG_STATE_HOME": str(tmp_path / "state")}
    waiter = re.compile(rf"-> FLOCK .*:{store.stat().st_ino} ")
    with (
        open(folder / "README") as leased,
        subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL) as engine,
    ):
        try:
            fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            wait_for(lambda: waiter.search(Path("/proc/locks").read_text()))
            engine.send_signal(signal.SIGINT)
            wait_for(lambda: log.exists() and "cancelled" in log.read_text())
        finally:
            os.close(lock)
        engine.wait()
        assert fcntl.fcntl(leased, fcntl.F_GETLEASE) == fcntl.F_WRLCK
    assert os.listdir(store) == []
