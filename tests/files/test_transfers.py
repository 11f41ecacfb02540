"""Uploads and downloads of files and folders."""

import asyncio
import io
import os
import random
import stat
import subprocess
import tarfile
import tracemalloc

import pytest

import fumehood
from support.service import read_reply, serve_tenant, wait_for

LONG = "/".join(["long" * 20] * 4)


@pytest.fixture(scope="module")
def server(level):
    limits = {"disk": "8MiB", "file_size": "6MiB"}
    with serve_tenant({"isolation": level, "limits": limits}) as started:
        yield started


@pytest.fixture
def session(server):
    with server.executor().session() as opened:
        yield opened


def picture(top):
    def content(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_file() and path.read_bytes()

    return {
        str(path.relative_to(top)): (stat.filemode(path.lstat().st_mode), content(path))
        for path in top.rglob("*")
    }


@pytest.fixture
def tree(tmp_path):
    top, bytes_from = tmp_path / "tree", random.Random(1).randbytes
    (top / LONG).mkdir(parents=True)
    (top / "empty").mkdir(0o700)
    for size in 0, 1, 511, 512, 513, 2**19, 2**20 + 1:
        (top / f"size {size}").write_bytes(bytes_from(size))
    for name, mode in {"tool": 0o755, "secret": 0o600, f"{LONG}/read-only": 0o444}.items():
        (top / name).write_text("#!/bin/sh\necho ran")
        (top / name).chmod(mode)
    (top / os.fsdecode(b"\xff\n\xc3\xa9?#%41")).write_text("odd")
    (top / "far").symlink_to(f"{LONG}/read-only")
    (top / LONG / "up").symlink_to("../../../../tool")
    (top / "dangling").symlink_to("nothing")
    return top


@pytest.mark.parametrize("where", ["local", "work_dir", "server"])
def test_a_folder_comes_back_as_it_went(make_executor, server, tmp_path, tree, where):
    (tmp_path / "work").mkdir()
    work_dir = tmp_path / "work" if where == "work_dir" else None
    executor = server.executor() if where == "server" else make_executor(work_dir=work_dir)
    with executor.session() as session:
        for _ in "the first time", "over what is there":
            session.upload(tree, "in/here")
            assert session.download("in/here", tmp_path / "new/back") == []
            assert picture(tmp_path / "new/back") == picture(tree)
        result = session.run(f"cd in/here; {LONG}/up && echo >> secret && rmdir empty", "bash")
        assert (result.status, result.stdout) == ("ok", "ran\n")


def test_the_twins_under_asyncio(server, tmp_path, tree):
    async def main():
        async with server.executor(kind=fumehood.AsyncExecutor).session() as session:
            await session.upload(tree, "a")
            await session.make_dir("b")
            await session.move("a", "b")
            assert (await session.stat("b/tool")).mode == 0o755
            assert await session.download("b", tmp_path / "back") == []
            await session.remove("b")
            assert await session.list_files() == []

    asyncio.run(main())
    assert picture(tmp_path / "back") == picture(tree)


def test_a_file_takes_the_name_that_it_is_given_and_no_setuid(session, tmp_path, tree):
    (tree / "tool").chmod(0o6750)
    (tmp_path / "link").symlink_to(tree / "tool")
    session.upload(tmp_path / "link", "bin/renamed")
    assert session.stat("bin/renamed").mode == 0o750
    session.download("bin/renamed", tmp_path / "back")
    assert picture(tmp_path)["back"] == ("-rwxr-x---", b"#!/bin/sh\necho ran")


def test_a_file_past_100_mib_takes_little_memory(tmp_path):
    with open(tmp_path / "big", "wb") as file:
        file.seek(101 << 20)
        file.write(b"end")
    with fumehood.Executor().session() as session:
        tracemalloc.start()
        try:
            session.upload(tmp_path / "big", "big")
            session.download("big", tmp_path / "back")
            assert tracemalloc.get_traced_memory()[1] < 8 << 20
        finally:
            tracemalloc.stop()
    with open(tmp_path / "back", "rb") as file:
        assert (file.seek(101 << 20), file.read()) == (101 << 20, b"end")
    (tmp_path / "back").unlink()


def test_the_policy_bounds_an_upload_and_the_session_lives(session, tmp_path):
    (tmp_path / "two").mkdir()
    for name, size in {"huge": 1 << 30, "two/a": 5 << 20, "two/b": 5 << 20}.items():
        with open(tmp_path / name, "wb") as file:
            file.truncate(size)
    session.write_file("kept", "old")
    with pytest.raises(fumehood.InvalidRequestError, match=r"kept: larger than limits\.file_size"):
        session.upload(tmp_path / "huge", "kept")
    with pytest.raises(fumehood.InvalidRequestError, match=r"only the first 2 .*limits\.disk"):
        session.upload(tmp_path / "two", "two")
    with pytest.raises(fumehood.InvalidRequestError, match=r"limits\.disk"):
        session.upload(tmp_path / "two/a", "kept")
    assert [entry.size for entry in session.list_files()] == [3, 0, 5 << 20]
    assert session.run("print(open('kept').read())").stdout == "old\n"


def test_a_download_that_cannot_be_whole_writes_nothing(session, tmp_path):
    script = """mkdir holes shut; echo > shut/a; echo > shut/z; chmod 0 shut/z; mkfifo pipe
        truncate -s 3M holes/{a,b,c}; ln -s holes link; mkdir -p $(printf 'd/%.0s' {1..130})"""
    assert session.run(script, "bash").ok
    refusals = {
        "holes": r"larger than limits\.disk",
        "pipe": "not a regular file",
        "link": "a link",
        "link/a": "a link",
        "d": "too deep",
        "missing": "No such file",
        "../..": "not a path inside the workspace",
        "shut": "shut/z: Permission denied",
    }
    for path, words in refusals.items():
        with pytest.raises(fumehood.FumehoodError, match=words):
            session.download(path, tmp_path / "back")
    assert not os.listdir(tmp_path)


def test_wrong_uploads_are_named(session, tmp_path, tree):
    session.run("mkdir folder; touch file; ln -s folder link", "bash")
    for local, path, words in [
        (tree / "tool", "folder", "folder: it is a folder"),
        (tree, "file", "not a folder"),
        (tree, "link", "link"),
        (tree / "tool", "link/tool", "a link"),
        (tree, "../out", "not a path inside"),
        (tree, "", "path is empty"),
        ("", "a", "local is empty"),
        (os.devnull, "a", "neither a file nor a folder"),
    ]:
        with pytest.raises(fumehood.InvalidRequestError, match=words):
            session.upload(local, path)
    with pytest.raises(FileNotFoundError, match="missing"):
        session.upload(tmp_path / "missing", "a")
    assert [entry.path for entry in session.list_files()] == ["file", "folder", "link"]


@pytest.mark.parametrize("dialect", ["gnu", "pax", "ustar"])
def test_the_routes_speak_with_tar(server, session, tmp_path, tree, dialect):
    if dialect == "ustar":  # which has room for only so long a name
        (tree / "far").unlink()
        (tree / LONG).rename(tree / LONG.split("/")[0] / ("x" * 80))
        (tree / LONG).parent.rmdir()
        (tree / LONG).parent.parent.rmdir()
        (tree / LONG.split("/")[0] / ("x" * 80) / "up").unlink()
    route = f"/v1/sessions/{session.id}/archive?path=."
    archive = subprocess.check_output(["tar", "-c", f"--format={dialect}", "-C", tree, "."])
    assert server.request(f"PUT {route}", archive).status == 204
    (back := tmp_path / "back").mkdir()
    subprocess.run(
        ["tar", "-xp", "-C", back], input=server.request(f"GET {route}").body, check=True
    )
    assert picture(back) == picture(tree)


def archive_of(*entries):
    """Each is a name, a type, and a link's target."""
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w") as archive:
        for name, kind, target in entries:
            info = tarfile.TarInfo(str(name))
            info.type, info.linkname = kind, str(target)
            archive.addfile(info)
    return made.getvalue()


def test_no_archive_reaches_out_of_its_folder(server, session, tmp_path):
    file, link = tarfile.REGTYPE, tarfile.SYMTYPE
    (tmp_path / "canary").write_text("canary")
    tmp_path.chmod(0o777)
    for words, archive in [
        ("leads out", archive_of(("../beside", file, ""))),
        ("leads out", archive_of((tmp_path / "canary", file, ""))),
        ("a link", archive_of(("out", link, tmp_path), ("out/canary", file, ""))),
        ("hard link", archive_of(("hard", tarfile.LNKTYPE, tmp_path / "canary"))),
        ("not a plain file", archive_of(("device", tarfile.CHRTYPE, ""))),
        ("no target", archive_of(("empty", link, ""))),
        ("cut short", archive_of(("out", link, tmp_path))[:512]),
        ("cut short", b""),
        ("after the end", archive_of() + b"more"),
        ("compressed", b"\x1f\x8b" * 512),
    ]:
        reply = server.request(f"PUT /v1/sessions/{session.id}/archive?path=in", archive)
        assert words in reply.problem(400)
    assert [entry.path for entry in session.list_files()] == ["in", "in/out"]
    assert picture(tmp_path) == {"canary": ("-rw-r--r--", b"canary")}


def half_upload(server, session):
    info = tarfile.TarInfo(".")
    info.size = 1 << 20
    sock = server.connect()
    line = f"PUT /v1/sessions/{session.id}/archive?path=kept"
    sock.sendall(server.head(line, headers={"Content-Length": 2 << 20}) + info.tobuf() + b"new")
    wait_for(lambda: len(session.list_files()) == 2, "the draft")
    return sock


def test_an_upload_that_breaks_off_leaves_the_old_file(server, session):
    session.write_file("kept", "old")
    half_upload(server, session).close()
    wait_for(lambda: server.records()[-1]["status"] == "error", "its record")
    assert [(entry.path, entry.size) for entry in session.list_files()] == [("kept", 3)]


def test_a_stalled_transfer_ends_with_its_session(server, session):
    session.write_file("kept", bytes(6 << 20))
    line = f"GET /v1/sessions/{session.id}/archive?path=kept"
    with half_upload(server, session) as sending, server.send(line) as receiving:
        assert receiving.recv(12) == b"HTTP/1.1 200"
        session.close()
        assert "it was closed" in read_reply(sending).problem(404)
        wait_for(lambda: server.records()[-1]["language"] == "session", "the session's end")
