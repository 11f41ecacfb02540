"""stat, make_dir, move and remove; and finding sessions."""

import asyncio
import gc
import os
import time

import pytest

import fumehood
from fumehood._adapters import transfer
from fumehood._adapters.workspace import Workspace
from support.service import Service


@pytest.fixture(scope="module")
def server(binary, level, tmp_path_factory):
    config = {"tenants": {"acme": {"policy": {"isolation": level}}, "beta": {}}}
    with Service(binary, tmp_path_factory.mktemp("service"), config) as started:
        yield started


@pytest.fixture
def session(server):
    with server.executor().session() as opened:
        yield opened


def names(session):
    return [entry.path for entry in session.list_files()]


def test_stat_describes_a_link_and_not_its_target(session):
    session.run("printf abc > a; chmod 640 a; ln -s a link; mkfifo pipe", "bash")
    found = session.stat("./a")
    assert (found.path, found.type, found.size, found.mode) == ("a", "file", 3, 0o640)
    assert abs(found.modified - time.time()) < 600 and found.target is None
    assert (session.stat("link").type, session.stat("link").target) == ("link", "a")
    assert [session.stat(name).type for name in (".", "pipe")] == ["directory", "other"]


def test_what_is_made_moved_and_removed_is_the_codes_and_is_recorded(server, session, tmp_path):
    (tmp_path / "local").touch()
    for _ in range(2):
        session.make_dir("a/b & c")
    assert session.run("touch 'a/b & c/file'; chmod 500 'a/b & c'", "bash").ok
    session.move("a", "new/place")
    assert names(session) == ["new", "new/place", "new/place/b & c", "new/place/b & c/file"]
    session.remove("new")
    session.upload(tmp_path / "local", "up")
    session.download("up", tmp_path / "local")
    assert names(session) == ["up"]
    top = session.exec(["pwd"]).stdout.strip() + "/"
    actions = [
        (record["language"], record["status"], *(p.removeprefix(top) for p in record["touched"]))
        for record in server.records()
        if record["session_id"] == session.id and "touched" in record
    ]
    assert actions[1:] == [
        ("make_dir", "ok", "a/b & c"),
        ("move", "ok", "a", "new/place"),
        ("remove", "ok", "new"),
        ("upload", "ok", "up"),
        ("download", "ok", "up"),
    ]


def test_wrong_calls_change_nothing(session):
    session.run("mkdir -p full/in; touch file", "bash")
    for call, paths, words in [
        ("stat", ["missing"], "missing: No such file"),
        ("remove", ["missing"], "missing: No such file"),
        ("move", ["missing", "a/b"], "missing: No such file"),
        ("make_dir", ["file"], "not a folder"),
        ("move", ["file", "full"], "full: it is a folder"),
        ("move", ["full/in", "full"], "not empty"),
        ("move", ["full", "full/a/b"], "into itself"),
        ("move", ["file", "../out"], "not a path inside"),
        ("move", [".", "a"], "the workspace itself"),
        ("remove", ["./"], "the workspace itself"),
        ("remove", [""], "path is empty"),
        ("stat", ["a\0b"], "NUL"),
    ]:
        with pytest.raises(fumehood.FumehoodError, match=words):
            getattr(session, call)(*paths)
    assert names(session) == ["file", "full", "full/in"]


def test_no_call_follows_a_link(session, tmp_path):
    tmp_path.chmod(0o777)
    (tmp_path / "canary").touch()
    session.run(f"mkdir in; touch file; ln -s {tmp_path} in/out", "bash")
    for call, *paths in [
        ("stat", "in/out/canary"),
        ("make_dir", "in/out/new"),
        ("remove", "in/out/canary"),
        ("move", "in/out/canary", "taken"),
        ("move", "file", "in/out/canary"),
    ]:
        with pytest.raises(fumehood.InvalidRequestError, match="a link"):
            getattr(session, call)(*paths)
    session.remove("in")
    assert (names(session), os.listdir(tmp_path)) == (["file"], ["canary"])


@pytest.mark.lengthy
def test_a_folder_with_more_names_than_a_walk_sorts(tmp_path):
    (tmp_path / "many").mkdir()
    (tmp_path / "one").touch()
    for number in range(17_000):
        os.link(tmp_path / "one", tmp_path / "many" / str(number))
    with fumehood.Executor(work_dir=tmp_path).session() as session:
        session.remove("many")
    assert os.listdir(tmp_path) == ["one"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's files")
def test_the_calls_have_the_codes_rights_and_not_roots(make_executor, tmp_path):
    (theirs := tmp_path / "work/theirs").mkdir(0o700, parents=True)
    (theirs / "canary").touch()
    os.chown(theirs, 12345, 12345)
    with make_executor(work_dir=tmp_path / "work").session() as session:
        assert not session.exec(["ls", "theirs"]).ok
        for call, *paths in [
            ("remove", "theirs"),
            ("download", "theirs", tmp_path / "taken"),
            ("upload", theirs / "canary", "theirs/new"),
        ]:
            with pytest.raises(fumehood.ForbiddenError):
                getattr(session, call)(*paths)
    assert (os.listdir(theirs), theirs.stat().st_mode & 0o777) == (["canary"], 0o700)


@pytest.mark.needs_level("namespaces")
def test_guards_hold_against_every_call(tmp_path):
    work, guarded = tmp_path / "work", [".git/config", ".git/hooks/pre-commit", "data/kept"]
    for name in [*guarded, "free"]:
        for top, text in (work, "canary"), (tmp_path / "planted", "planted"):
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(text)
    policy = {"isolation": "namespaces", "filesystem.read": [str(work / "data/kept")]}
    attempts = [("make_dir", ".git/hooks/new"), ("upload", tmp_path / "planted", ".")]
    for name in *guarded, ".git", ".git/hooks", "data":
        attempts += [("remove", name), ("move", name, "away"), ("move", "free", name)]
        attempts += [("upload", tmp_path / "planted/free", name)]
    with fumehood.Executor(policy=policy, work_dir=work).session() as session:
        for call, *paths in attempts:
            with pytest.raises(fumehood.ForbiddenError, match="the policy protects it"):
                getattr(session, call)(*paths)
        session.move("free", "moved")
        session.remove("moved")
    assert {(work / name).read_text() for name in guarded} == {"canary"}
    assert os.listdir(work / ".git/hooks") == ["pre-commit"]


def test_a_tenant_finds_its_own_sessions_and_no_others(server, session):
    executor = server.executor()
    with executor.session() as second:
        found = [(each.id, each.state) for each in executor.sessions()]
        assert found == [(session.id, "running"), (second.id, "running")]
    assert [each.id for each in executor.sessions()] == [session.id]
    assert repr(executor.sessions()) == f"[<Session {session.id}>]"
    assert server.executor("beta").sessions() == []
    with pytest.raises(fumehood.NotFoundError, match="no such session"):
        server.executor("beta").session(id=session.id)


@pytest.mark.parametrize("local", [True, False])
def test_only_close_ends_an_attached_session(server, make_executor, local):
    connect = make_executor if local else server.executor
    owner = connect().session()
    owner.run("x = 42")
    with connect() as executor, executor.session(id=owner.id) as attached:
        assert attached.run("print(x)").stdout == "42\n"
        assert owner.id in [each.id for each in executor.sessions()]
    del attached
    gc.collect()
    assert owner.run("x").ok
    with pytest.raises(fumehood.InvalidRequestError, match="env is for a new session"):
        connect().session(id=owner.id, env={})
    connect().session(id=owner.id).close()
    with pytest.raises(fumehood.NotFoundError, match="it was closed"):
        owner.run("x")


def test_attaching_under_asyncio(server, session):
    async def main():
        async with server.executor(kind=fumehood.AsyncExecutor) as executor:
            (listed,) = await executor.sessions()
            await listed.run("x = 1")
            async with executor.session(id=listed.id) as attached:
                await attached.run("x += 1")

    asyncio.run(main())
    assert session.run("print(x)").stdout == "2\n"


@pytest.mark.parametrize("is_large", [False, True])
def test_an_adapter_moves_the_workspaces_files_with_no_step(server, monkeypatch, is_large):
    monkeypatch.setattr(transfer, "FILE_MAX", 0 if is_large else 1)
    workspace, before = Workspace(server.executor()), len(server.records())
    transfer.write(workspace, "a/b", b"\xff", None)
    assert transfer.read(workspace, "a/b", 1, None) == b"\xff"
    for path, limit, words in ("a", 1, "directory"), ("c", 1, "No such"), ("a/b", 0, "too large"):
        with pytest.raises(OSError, match=words):
            transfer.read(workspace, path, limit, None)
    assert [record["language"] for record in server.records()[before:]] == ["upload", "download"]
    workspace.close()
