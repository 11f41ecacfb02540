"""The calls of a session that the frameworks' adapters stand on."""

import asyncio
import gc
import io
import tarfile

import pytest

import fumehood
from fumehood._adapters import transfer
from fumehood._adapters.commands import Commands
from support.service import serve_tenant, wait_for


@pytest.fixture(scope="module")
def server(level):
    with serve_tenant({"isolation": level, "limits": {"timeout": "90s"}}) as running:
        yield running


@pytest.fixture
def session(server):
    with server.executor().session() as opened:
        yield opened


def test_a_session_tells_its_workspace_and_limits(session, level, tmp_path):
    assert session.run("pwd -P", "bash").stdout == f"{session.workspace}\n"
    assert (session.has_work_dir, dict(session.limits)) == (False, {"timeout": 90, "output": 2**20})
    policy = {"isolation": level, "limits": {"timeout": "unlimited"}}
    with fumehood.Executor(policy=policy, work_dir=tmp_path).session() as local:
        assert (local.has_work_dir, local.workspace) == (True, str(tmp_path))
        assert local.limits.timeout is None


def test_a_process_with_a_timeout_is_killed_with_its_group(session):
    process = session.start("sleep 50 & echo $!; wait", timeout=0.3)
    result = process.wait()
    assert result.status == "timeout" and "300ms" in result.message
    wait_for(lambda: not session.run(f"kill -0 {result.stdout or '%'}", "bash").ok)
    with pytest.raises(fumehood.InvalidRequestError, match="more than 0"):
        session.start("true", timeout=0)


def test_a_process_gives_its_exact_bytes(session):
    assert session.start(r"printf '\377\0'", raw_output=True).wait().stdout_bytes == b"\xff\0"


def test_a_listing_of_one_folder(session, server):
    session.write_file("a/b/c", "")
    session.write_file("a/d", "")
    assert [entry.path for entry in session.list_files("a", recursive=False)] == ["a/b", "a/d"]
    refused = server.request(f"GET /v1/sessions/{session.id}/files?recursive=no")
    assert "true or false" in refused.problem(400)


def test_a_detached_session_ends_only_when_closed(server):
    with server.executor() as executor, executor.session() as opened:
        opened.detach()
    name = opened.id
    del opened
    gc.collect()
    found = server.executor().session(id=name)
    assert found.run("true", "bash").ok
    found.close()
    with pytest.raises(fumehood.NotFoundError):
        server.executor().session(id=name)


def test_a_tar_goes_out_and_in_with_every_link(session, server):
    session.run("mkdir a; echo hi > a/f; ln -s /usr/bin a/out", "bash")
    session.download_tar("a", archive := io.BytesIO())
    with tarfile.open(fileobj=io.BytesIO(archive.getvalue())) as tar:
        assert sorted(member.linkname for member in tar) == ["", "", "/usr/bin"]

    async def copy():
        executor = server.executor(kind=fumehood.AsyncExecutor)
        async with executor, executor.session(id=session.id) as twin:
            await twin.upload_tar(io.BytesIO(archive.getvalue()), "b")
            await twin.download_tar("b/f", one := io.BytesIO())
        return one.getvalue()

    assert b"hi\n" in asyncio.run(copy())
    assert session.stat("b/out").target == "/usr/bin"


def test_an_adapter_still_moves_files_where_a_server_does_not_tell_its_workspace(session):
    del session._description()["workspace"]
    transfer.write(Commands(session), "a/b", b"\xff", None)
    assert transfer.read(Commands(session), "a/b", 1, None) == session.read_file("a/b") == b"\xff"
