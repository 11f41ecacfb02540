import asyncio
import gc
import json
import pickle
import subprocess
import sys

import pytest
from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import (
    Workspace,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

import fumehood
from fumehood.pydantic_ai import FumehoodWorkspace, FumehoodWorkspaceBackend
from support.service import wait_for


@pytest.fixture
async def make(where):
    made = []

    def make(ref=None, **options):
        made.append(FumehoodWorkspaceBackend(ref, **{**where, **options}))
        return made[-1]

    yield make
    for backend in made:
        await backend.close()


@pytest.fixture
def workspace(make):
    return Workspace(make())


class TestConformance(WorkspaceBackendSuite):
    @pytest.fixture
    def backend(self, make):
        return make()

    @pytest.fixture
    def fresh_backend(self, make):
        return make

    @pytest.fixture
    def attach_backend(self, make):
        return make

    @pytest.fixture
    def destroy_environment(self, make):
        return lambda backend: make(backend.ref).close()


def scripted(*commands):
    """Runs the commands in one turn, side by side, and then repeats what they printed."""

    def reply(messages, _):
        parts = messages[-1].parts
        if answers := [part.content for part in parts if isinstance(part, ToolReturnPart)]:
            return ModelResponse([TextPart("".join(answers))])
        return ModelResponse([ToolCallPart("shell", {"command": each}) for each in commands])

    return FunctionModel(reply)


async def shell(ctx: RunContext, command: str) -> str:
    result = await ctx.workspace.run(command, shell=True)
    return result.stdout + result.stderr


def test_the_snippet(snippet):
    assert snippet("Pydantic AI", scripted("echo $((6 * 7))")) == "42\n"


async def test_a_conversation_keeps_its_files_and_sees_no_others(where, secret):
    agent = Agent(tools=[shell], capabilities=[FumehoodWorkspace(env={"WORD": "plum"}, **where)])
    first = await agent.run("Go.", model=scripted(f"echo $WORD > note; cat {secret}"))
    async with first.workspace.backend:
        assert "canary" not in first.output and "cat: " in first.output
        read = scripted("cat note")
        again = await agent.run("Go on.", model=read, message_history=first.all_messages())
        other = await agent.run("Go.", model=read)
        await other.workspace.backend.close()
        assert again.output == "plum\n" and "No such file" in other.output
    with pytest.raises(WorkspaceUnavailableError, match="closed"):
        await agent.run("Go on.", model=read, message_history=first.all_messages())


async def test_the_tools_of_one_turn_run_side_by_side(make):
    model = scripted(
        *(f"touch {a}; until [ -e {b} ]; do sleep .01; done; echo {a}" for a, b in ("ab", "ba"))
    )
    assert (await Agent(model, tools=[shell]).run("Go.", workspace=make())).output == "a\nb\n"


async def test_more_commands_at_once_than_a_session_has_processes():
    async with FumehoodWorkspaceBackend() as backend:
        commands = [backend.run(f"sleep .1; echo {n}", shell=True) for n in range(100)]
        assert [int(each.stdout) for each in await asyncio.gather(*commands)] == [*range(100)]


async def test_files_outside_the_workspace_have_the_codes_rights(workspace, secret):
    temp = (await workspace.run("printenv TMPDIR || echo /tmp", shell=True)).stdout.strip()
    await asyncio.gather(*(workspace.write_bytes(f"{temp}/a/{n}", b"\xff") for n in "12"))
    await workspace.run(["ln", "-s", f"{temp}/a", "out"])
    await workspace.run(["ln", "-s", str(secret), "secret"])
    await workspace.run(["mkfifo", f"{temp}/pipe"])
    assert [entry.name for entry in await workspace.list_dir("out")] == ["1", "2"]
    assert await workspace.realpath("out/1") == f"{temp}/a/1"
    await workspace.move("out/1", "in/1")
    await workspace.copy("in", f"{temp}/b")
    assert await workspace.read_bytes(f"{temp}/b/1") == b"\xff"
    await workspace.remove(f"{temp}/b")
    assert not await workspace.exists(f"{temp}/b")
    for path in ("secret", str(secret), f"{temp}/pipe", "/dev/zero"):
        with pytest.raises(OSError):
            await workspace.read_bytes(path)
    with pytest.raises(OSError):
        await workspace.write_bytes("secret", b"changed")
    assert secret.read_text() == "canary"


async def test_files_in_the_workspace_need_no_program(level):
    policy = {"isolation": level, "allowed_commands": ["ln"]}
    async with FumehoodWorkspaceBackend(policy=policy) as backend:
        workspace = Workspace(backend)
        await workspace.make_dir("a/b")
        assert (await workspace.run(["ln", "-s", "a/b", "link"])).exit_code == 0
        await workspace.write_text("link/c", "text")
        await workspace.move("link/c", "link/d")
        assert [(each.name, each.size) for each in await workspace.list_dir("link")] == [("d", 4)]
        await workspace.remove("link")
        assert await workspace.read_text("a/b/d") == "text"
        assert (await workspace.run(["cat", "a/b/d"])).exit_code == 126


@pytest.mark.parametrize(("policys", "asked"), [("500ms", None), ("500ms", 50), ("25s", 0.5)])
async def test_the_shorter_timeout_holds(policys, asked):
    async with FumehoodWorkspaceBackend(policy={"limits": {"timeout": policys}}) as backend:
        with pytest.raises(WorkspaceTimeoutError, match="500ms"):
            await backend.run(["sleep", "20"], timeout=asked)


async def test_output_is_whole_or_an_error():
    async with FumehoodWorkspaceBackend() as backend:
        assert len((await backend.run("yes | head -c 2000000", shell=True)).stdout) == 2_000_000
    async with FumehoodWorkspaceBackend(policy={"limits": {"output": "4KiB"}}) as backend:
        with pytest.raises(WorkspaceOutputLimitError) as caught:
            await backend.run(["seq", "10000"])
        assert caught.value.limit == 4096 and caught.value.stdout.startswith("1\n2\n")


async def test_a_work_dir_is_a_host_folder_with_its_guards(level, tmp_path):
    (tmp_path / "work/.git/hooks").mkdir(parents=True)
    options = {"work_dir": tmp_path / "work", "policy": {"isolation": level}}
    async with FumehoodWorkspace(**options).backend() as backend:
        await Workspace(backend).write_text("a", "text")
        if level == "namespaces":
            with pytest.raises(PermissionError):
                await Workspace(backend).write_text(".git/hooks/pre-commit", "")
    assert (tmp_path / "work/a").read_text() == "text"


async def test_a_ref_outlives_its_process_on_a_server_or_when_paused(server, tmp_path):
    store = str(tmp_path / "store")
    places = [
        {"policy": {"isolation": each, "snapshots.dir": store}}
        for each in ("namespaces", "landlock")
    ]
    places.append({"agent_id": "first", **server.options})
    script = (
        "import asyncio, json, sys, fumehood.pydantic_ai as f\n"
        "for options in json.loads(sys.argv[1]):\n"
        "    backend = f.FumehoodWorkspaceBackend(**options)\n"
        "    asyncio.run(backend.run('echo plum > note', shell=True)); print(backend.ref.id)\n"
        "    'url' in options or asyncio.run(backend.pause())"
    )
    command = [sys.executable, "-c", script, json.dumps(places)]
    names = subprocess.check_output(command, text=True, cwd=fumehood.__path__[0] + "/..").split()
    assert server.records()[-1]["agent_id"] == "first"
    for name, options in zip(names, places, strict=True):
        ref = WorkspaceRef(provider="fumehood", id=name)
        async with FumehoodWorkspaceBackend(ref, **options) as backend:
            assert await Workspace(backend).read_text("note") == "plum\n"


async def test_a_backend_goes_on_after_something_else_has_paused_its_session(workspace, make):
    await workspace.write_text("a/note", "plum")
    await make(workspace.ref).pause()
    assert (await workspace.run(["cat", "note"], cwd="a")).stdout == "plum"
    assert await workspace.read_text("a/note") == "plum"


def test_without_detach_a_session_ends_with_the_result():
    agent = Agent(
        scripted("echo done"), tools=[shell], capabilities=[FumehoodWorkspace(detach=False)]
    )
    result = agent.run_sync("Go.")
    name = result.workspace.ref.id

    def is_open():
        gc.collect()
        return name in [session.id for session in fumehood.Executor().sessions()]

    assert is_open()
    del result
    wait_for(lambda: not is_open())


def test_wrong_arguments_are_named(server):
    foreign = WorkspaceRef(provider="local", id="/")
    assert FumehoodWorkspace().get_workspace(None, ref=foreign) is None
    with pytest.raises(ValueError, match="'local'"):
        FumehoodWorkspaceBackend(foreign)
    with pytest.raises(ValueError, match="work_dir"):
        FumehoodWorkspace(work_dir=".", **server.options)
    assert server.options["token"] not in repr(FumehoodWorkspace(**server.options))


async def test_a_pickled_capability_works_and_has_no_token():
    assert b"canary" not in pickle.dumps(
        FumehoodWorkspace(url="http://127.0.0.1:1", token="canary")
    )
    copy = pickle.loads(pickle.dumps(FumehoodWorkspace(env={"WORD": "plum"})))
    async with copy.backend() as backend:
        assert (await backend.run(["printenv", "WORD"])).stdout == "plum\n"


async def test_a_link_copied_over_its_own_target_loses_nothing(workspace):
    await workspace.run("echo data > file; ln -s file link", shell=True)
    with pytest.raises((OSError, ValueError)):
        await workspace.copy("link", "file")
    assert await workspace.read_bytes("file") == b"data\n"


async def test_names_stay_text(workspace):
    names = ["$(touch ran)", "a\nb", "-rf", "50%41", "x: No such file", "'\"\\"]
    temp = (await workspace.run("printenv TMPDIR || echo /tmp", shell=True)).stdout.strip()
    for folder in "in", f"{temp}/out\n":
        for name in names:
            await workspace.write_bytes(f"{folder}/{name}", name.encode())
    for name in names:
        await workspace.copy(f"in/{name}", f"copy/{name}")
        await workspace.run(["ln", "-s", "--", f"copy/{name}", f"link{name}"])
        for path in f"link{name}", f"{temp}/out\n/{name}":
            assert await workspace.read_bytes(path) == name.encode()
    assert {entry.name for entry in await workspace.list_dir("copy")} == set(names)
    assert not await workspace.exists("ran")


async def test_a_name_that_is_not_utf8_can_be_listed_and_read(workspace):
    await workspace.run(r"echo 1 > $'\xff'; ln -s $'\xff' link", shell=True)
    for entry in await workspace.list_dir("."):
        assert await workspace.read_bytes(entry.path) == b"1\n"
