"""A store that is damaged, forged, full or within a run's reach. Every probe is at a canary."""

import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import fumehood
from support.steps import printed
from support.stores import forge, rewrite


def record(kind, **pairs):
    def field(data):
        return struct.pack("<I", len(data)) + data

    texts = [kind, *(text for pair in pairs.items() for text in pair)]
    return field(b"".join(field(str(text).encode()) for text in texts))


def file(path, content=b"forged", mode=0o644):
    head = record("file", path=path, mode=mode, size=len(content))
    return head + record("data", at=0, size=len(content)) + content


@pytest.fixture
def kept(keeper, store):
    """An executor, and the id and the folder of a snapshot that it has made."""
    executor = keeper({"limits.disk": "16MiB"})
    with executor.session() as session:
        printed(session, "x = 1; open('f', 'w').write('kept')")
        id = session.snapshot().id
    return executor, id, store / "own" / id


@pytest.fixture
def canary():
    """A file that any run's user could change, if it got there."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = Path(folder, "canary")
        path.write_text("alive")
        path.chmod(0o666)
        yield path
        assert os.listdir(folder) == ["canary"]
        assert (path.read_text(), path.stat().st_nlink) == ("alive", 1)
        assert path.stat().st_mode & 0o7777 == 0o666


@pytest.mark.parametrize("name", ["manifest", "files", "image"])
def test_damage_is_found_even_in_what_was_read_before(kept, name):
    executor, id, folder = kept
    for _ in range(3):
        executor.session(snapshot=id).close()
    path = folder / name
    whole, stamps = path.read_bytes(), path.stat()
    path.chmod(0o600)
    with path.open("r+b") as opened:
        opened.seek(len(whole) // 2)
        opened.write(bytes([whole[len(whole) // 2] ^ 1]))
    os.utime(path, ns=(stamps.st_atime_ns, stamps.st_mtime_ns))
    for damage in (int, lambda: os.truncate(path, 9), path.unlink, lambda: os.mkfifo(path)):
        damage()
        with pytest.raises(fumehood.InvalidRequestError, match="damaged"):
            executor.session(snapshot=id)
        assert [snapshot.id for snapshot in executor.snapshots()] == [id]
    rewrite(path, whole)
    assert printed(executor.session(snapshot=id), "print(x)") == "1"


def test_a_later_format_and_another_name_are_refused(kept):
    executor, id, folder = kept
    other = id[:-1] + ("0" if id[-1] != "0" else "1")
    shutil.copytree(folder, folder.with_name(other))
    with pytest.raises(fumehood.InvalidRequestError, match="another name"):
        executor.session(snapshot=other)
    manifest = folder / "manifest"
    rewrite(manifest, manifest.read_bytes().replace(b"snapshot 1 ", b"snapshot 99 ", 1))
    with pytest.raises(fumehood.InvalidRequestError, match="format 99, from a later release"):
        executor.session(snapshot=id)


def test_a_damaged_paused_session_says_so_and_can_be_closed(keeper, store):
    session = keeper().session()
    session.pause()
    (files,) = store.glob("own/paused-*/files")
    rewrite(files, b"")
    with pytest.raises(fumehood.InvalidRequestError, match="damaged"):
        session.run("pass")
    session.close()
    assert not files.parent.exists()


def test_forged_files_stay_inside(kept, canary):
    executor, id, folder = kept
    root = record("root", name="workspace")
    forge(folder, files=root + file("control", mode=0o6755))
    session = executor.session(snapshot=id)
    assert printed(session, "stat -c %a control; cat control", "bash") == "755\nforged"
    way_out = record("link", path="out", target=canary.parent)
    for records in (
        file(canary),
        file("../" * 12 + str(canary)[1:]),
        way_out + file("out/canary"),
        way_out + file("out/new"),
        way_out + record("again", path="mine", target="out/canary"),
        record("again", path="mine", target=canary),
        record("root", name=canary.parent) + file("canary"),
        record("file", path="f", size=1) + record("data", at=0, size=1 << 40),
        record("device", path="d"),
        b"\xff" * 9,
    ):
        forge(folder, files=root + records)
        with pytest.raises(fumehood.InvalidRequestError):
            executor.session(snapshot=id)
    onto = record("link", path="f", target=canary)
    for records in (
        onto + file("f"),
        way_out + record("folder", path="out", mode=0) + record("gone", path="out/canary"),
    ):
        forge(folder, files=root + records)
        executor.session(snapshot=id).close()
    assert executor.sessions()[-1].id == session.id


def test_forged_files_keep_to_the_limits_and_off_the_host(kept, keeper, canary):
    executor, id, folder = kept
    root = record("root", name="workspace")
    forge(folder, files=root + file("big", bytes(17 << 20)))
    with pytest.raises(fumehood.InvalidRequestError, match=r"limits\.disk"):
        executor.session(snapshot=id)
    direct = keeper(work_dir=canary.parent)
    forge(folder, files=root + file("canary") + file("new"))
    with pytest.raises(fumehood.InvalidRequestError, match="no work_dir"):
        direct.session(snapshot=id)
    packages = record("root", name="packages") + file("new")
    forge(folder, fields={"workspace": "host", "image": None}, files=root + file("new") + packages)
    assert "2 of the session's files were left out" in direct.session(snapshot=id).warnings[0]


def test_long_links_count_against_the_disk(kept):
    executor, id, folder = kept
    links = (record("link", path=number, target="t" * 4000) for number in range(5000))
    forge(folder, files=record("root", name="workspace") + b"".join(links))
    with pytest.raises(fumehood.InvalidRequestError, match=r"limits\.disk"):
        executor.session(snapshot=id)


def test_a_file_whose_name_is_taken_is_said_to_be_left_out(kept):
    executor, id, folder = kept
    forge(folder, files=record("root", name="workspace") + file("f") + file("f", b"second"))
    assert "1 of the session's files were left out" in executor.session(snapshot=id).warnings[0]


def test_no_forged_name_leads_to_a_hidden_file(keeper, store, tmp_path):
    (work := tmp_path / "work").mkdir()
    for name in ("hidden", "control"):
        (work / name).write_text(name)
    executor = keeper(
        {"work_dir": str(work), "work_dir_mode": "review", "filesystem.hide": ["hidden"]}
    )
    id = executor.session().snapshot().id

    def linked_to(name):
        records = record("root", name="workspace") + record("again", path="mine", target=name)
        forge(store / "own" / id, files=records)
        return printed(executor.session(snapshot=id), "cat mine", "bash")

    assert linked_to("control") == "control"
    with pytest.raises(fumehood.InvalidRequestError, match="damaged"):
        linked_to("hidden")


def test_manifests_count_against_the_room(keeper, store):
    env = {f"V{number}": "v" * 1000 for number in range(60)}
    session = keeper({"snapshots.max_size": "200KiB"}).session(env=env)
    with pytest.raises(fumehood.InvalidRequestError, match=r"snapshots\.max_size"):
        for _ in range(5):
            session.snapshot()
    assert 100 << 10 < sum(path.stat().st_size for path in store.glob("own/*/*")) <= 200 << 10


def test_a_session_with_thousands_of_variables_is_resumed(keeper):
    session = keeper().session(env={f"V{number}": "v" for number in range(4100)})
    session.pause()
    assert printed(session, "echo $V4099", "bash") == "v"


def test_a_forged_image_costs_only_the_variables(kept):
    executor, id, folder = kept
    whole = (folder / "image").read_bytes()
    for image in (b"x", whole[: len(whole) // 2], random.Random(1).randbytes(1 << 20)):
        forge(folder, image=image)
        session = executor.session(snapshot=id)
        assert session.state_lost and "no variables" in session.warnings[0]
        result = session.run("print(open('f').read(), 'x' in dir())")
        assert (result.stdout, result.state_lost) == ("kept False\n", True)
        assert session.warnings[0] in result.warnings


def test_under_another_policy_the_files_come_back(kept, keeper, level):
    _, id, _ = kept
    other = {"namespaces": "landlock", "landlock": "namespaces"}[level]
    for policy in ({"allowed_commands": ["cat"]}, {"isolation": other}):
        session = keeper(policy).session(snapshot=id)
        assert session.state_lost and "no variables" in session.warnings[0]
        assert session.exec(["cat", "f"]).stdout == "kept"


def test_no_run_reaches_the_store(kept, store):
    executor, id, folder = kept
    probe = f"""
import os
reached = 0
for flags in (os.O_RDONLY, os.O_WRONLY):
    for path in ({str(folder / "image")!r}, {str(folder / "manifest")!r}, {str(store)!r}):
        try: os.close(os.open(path, flags)); reached += 1
        except OSError: pass
print(reached)
"""
    assert int(subprocess.check_output([sys.executable, "-c", probe])) >= 3
    assert printed(executor.session(snapshot=id), probe) == "0"


@pytest.mark.parametrize("key", ["filesystem.read", "filesystem.write", "work_dir"])
def test_a_policy_that_grants_its_store_is_refused(keeper, store, key):
    (store / "own").mkdir(parents=True)
    for granted in (store.parent, store / "own"):
        with pytest.raises(fumehood.InvalidRequestError, match=r"snapshots\.dir"):
            keeper({key: str(granted) if key == "work_dir" else [str(granted)]}).run("pass")


def test_a_policy_that_grants_the_usual_store_goes_on_without_it(make_executor, level):
    state = Path(os.environ["XDG_STATE_HOME"])
    with make_executor().session() as session:
        snapshot = session.snapshot()
    manifest = state / "fumehood/snapshots/own" / snapshot.id / "manifest"
    (state / "control").write_text("seen")
    executor = make_executor({"filesystem.read": [str(state)]})
    with executor.session() as session:
        assert session.exec(["cat", state / "control"]).stdout == "seen"
        result = session.exec(["cat", manifest])
        if level == "namespaces":
            assert not result.ok
        else:
            assert any("can reach the snapshots" in warning for warning in result.warnings)
        for call in (session.snapshot, session.pause, lambda: executor.session(snapshot=snapshot)):
            with pytest.raises(fumehood.InvalidRequestError, match=r"snapshots\.dir"):
                call()
        assert len(session.fork()) == 1


FULL_DISK = """
import os, sys, fumehood
policy = {"isolation": sys.argv[1], "snapshots.dir": sys.argv[2]}
with fumehood.Executor(policy=policy).session() as session:
    session.run("x = os.urandom(9 << 20) if (os := __import__('os')) else 0")
    for call in (session.snapshot, session.pause):
        try:
            call()
        except fumehood.UnavailableError as error:
            print("No space left" in str(error), os.listdir(sys.argv[2] + "/own"))
    print(session.run("print(len(x) >> 20)").stdout, end="")
"""


def test_a_full_disk_is_the_hosts_fault_and_loses_nothing(store, level):
    if os.geteuid() != 0:
        pytest.skip("only root can mount a small disk")
    store.mkdir()
    mount = 'mount -t tmpfs -o size=4M,mode=700 x "$0" && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", mount, store, sys.executable, "-c", FULL_DISK]
    output = subprocess.check_output([*command, level, store], text=True, timeout=60)
    assert output == "True []\nTrue []\n9\n"


def test_what_a_crash_left_is_cleared_away(kept):
    executor, id, folder = kept
    for name in ("draft-old", "draft-new", "gone-1"):
        shutil.copytree(folder, folder.with_name(name))
    os.utime(folder.with_name("draft-old"), (0, 0))
    assert [snapshot.id for snapshot in executor.snapshots()] == [id]
    assert {path.name for path in folder.parent.iterdir()} == {id, "draft-new", "room.lock"}
