"""A downloaded folder writes nothing outside its target, whatever the code or the server does."""

import os
import tarfile

import pytest

import fumehood
from fumehood._unpack import Unpacker

FILE, FOLDER, LINK = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "outside").mkdir()
    (folder / "canary").write_text("canary")
    yield folder
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"canary": "canary"}
    assert set(os.listdir(tmp_path)) <= {"outside", "target"}


@pytest.fixture
def session(make_executor):
    return make_executor().session()


def test_links_that_lead_out_are_left_out_and_named(session, tmp_path, outside):
    script = f"""mkdir -p a/b; ln -s {outside} absolute; ln -s ../../outside a/up
        ln -s ../.. a/b/top; ln -s a/b/top/.. crooked; ln -s ../b a/b/fine"""
    assert session.run(script, "bash").ok
    warnings = session.download(".", target := tmp_path / "target")
    assert [warning.split("'")[1] for warning in warnings] == ["a/up", "absolute", "crooked"]
    links = {str(path.relative_to(target)) for path in target.rglob("*") if path.is_symlink()}
    assert links == {"a/b/top", "a/b/fine"}


def test_nothing_is_written_through_what_is_there(session, tmp_path, outside):
    (target := tmp_path / "target").mkdir()
    (target / "folder").symlink_to(outside)
    (target / "soft").symlink_to(outside / "canary")
    os.link(outside / "canary", target / "hard")
    for name in "folder/canary", "soft", "hard":
        session.write_file(name, "planted")
    for path, local in ("folder", "folder"), ("soft", "soft"):
        with pytest.raises(OSError, match="follows no link"):
            session.download(path, target / local)
    session.download(".", target)
    assert {(target / name).read_text() for name in ("folder/canary", "soft", "hard")} == {
        "planted"
    }


def test_only_a_new_git_folder_is_written(session, tmp_path):
    (tmp_path / ".git/hooks").mkdir(parents=True)
    for name in ".git/hooks/pre-commit", "new/.git/HEAD", "file":
        session.write_file(name, "planted")
    (warning,) = session.download(".", tmp_path)
    assert "'.git' was left out" in warning and not os.listdir(tmp_path / ".git/hooks")
    assert (tmp_path / "new/.git/HEAD").exists() and (tmp_path / "file").exists()


def test_no_link_leads_a_later_download_into_git(session, tmp_path):
    (tmp_path / ".git/hooks").mkdir(parents=True)
    assert session.run("ln -s .git/hooks dist; echo planted >file", "sh").ok
    warnings = session.download(".", tmp_path)
    session.download("file", tmp_path / "dist/pre-commit")
    assert not os.listdir(tmp_path / ".git/hooks")
    assert "'dist' was left out" in warnings[0]


def unpack(local, *entries, end=bytes(1024)):
    unpacker = Unpacker(str(local))
    try:
        for name, kind, target in entries:
            info = tarfile.TarInfo(str(name))
            info.type, info.linkname, info.mode = kind, str(target), 0o7777
            info.size = 7 * (kind == FILE)
            content = b"planted".ljust(512, b"\0") if info.size else b""
            unpacker.feed([bytes([byte]) for byte in info.tobuf(tarfile.GNU_FORMAT) + content])
        unpacker.feed([end])
        return unpacker.result()
    finally:
        unpacker.close()


def test_a_server_that_lies_gets_no_further(tmp_path, outside):
    top, target = (".", FOLDER, ""), tmp_path / "target"
    for entries in [
        [(".", LINK, outside)],
        [top, ("../outside/canary", FILE, "")],
        [top, (outside / "canary", FILE, "")],
        [top, ("hard", tarfile.LNKTYPE, outside / "canary")],
        [top, ("device", tarfile.CHRTYPE, "")],
        [top, ("x" * 10_000, FILE, "")],
    ]:
        with pytest.raises(fumehood.FumehoodError, match="can't be trusted"):
            unpack(target, *entries)
    (target / "mine").symlink_to(outside)
    for entries in [
        [top, ("mine/canary", FILE, "")],
        [top, ("here", LINK, "."), ("here/up", LINK, "../outside")],
    ]:
        with pytest.raises(NotADirectoryError):
            unpack(target, *entries)
    unpack(target, top, ("setuid", FILE, ""))
    assert (target / "setuid").stat().st_mode & 0o7000 == 0


def test_a_file_that_is_cut_short_replaces_nothing(tmp_path):
    (tmp_path / "kept").write_text("old")
    info = tarfile.TarInfo("kept")
    info.size = 1000
    with pytest.raises(fumehood.ConnectionLostError, match="cut short"):
        unpack(tmp_path / "kept", end=info.tobuf() + b"new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"kept": "old"}
