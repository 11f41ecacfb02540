import asyncio
import io
import json
import os
import pickle
import re
import subprocess
import sys
import tarfile
import urllib.request
from pathlib import Path

import pytest
from agents import RunConfig, Runner, RunState, function_tool, set_tracing_disabled
from agents.sandbox import Manifest, SandboxAgent, SandboxPathGrant, SandboxRunConfig, errors
from agents.sandbox.entries import File, LocalDir
from agents.sandbox.manifest import Environment
from agents.sandbox.snapshot import LocalSnapshotSpec
from agents.sandbox.types import User
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

import fumehood
from fumehood.openai_agents import FumehoodSandboxClient, FumehoodSandboxClientOptions

set_tracing_disabled(True)


def last_answer(call):
    return call.input[-1]["output"]


def scripted(*turns):
    """Each turn is a tool's name and arguments, or a function of the last tool's answer that gives
    them. In the end it repeats that answer."""

    def step(turn):
        def reply(call):
            number = len(call.input)
            name, arguments = turn(last_answer(call)) if callable(turn) else turn
            if name != "apply_patch":
                return [function_call(name, arguments, call_id=f"{name}-{number}")]
            fields = {"call_id": f"patch-{number}", "name": name, "input": arguments}
            return [ResponseCustomToolCall(type="custom_tool_call", **fields)]

        return ModelStep.respond(reply)

    end = ModelStep.respond(lambda call: [assistant_message(last_answer(call))])
    return ScriptedModel([*map(step, turns), end])


def command(text, **options):
    return "exec_command", {"cmd": text, **options}


def patch(*lines):
    return "apply_patch", "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


async def run(client, *turns, **options):
    """What each tool answered."""
    agent = SandboxAgent(name="coder", model=scripted(*turns))
    config = RunConfig(sandbox=SandboxRunConfig(client=client, **options))
    result = await Runner.run(agent, "Go.", run_config=config, max_turns=20)
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


async def printed(session, text):
    result = await session.exec(text)
    assert result.ok(), result.stderr
    return result.stdout.decode()


@pytest.fixture
def client(where):
    return FumehoodSandboxClient(**where)


@pytest.fixture
async def session(client):
    options = FumehoodSandboxClientOptions(exposed_ports=(8000,))
    async with await client.create(options=options) as opened:
        yield opened


def test_the_snippet(snippet):
    model = scripted(command("read a b < n.txt; echo $((a * b))"))
    assert snippet("OpenAI Agents SDK", model).endswith("Output:\n42\n")


async def test_an_agent_patches_and_runs_its_files_and_sees_no_others(client, where, secret):
    Path("tools").mkdir()
    Path("tools/run").write_text('#!/bin/sh\necho $WORD; python3 "$1"\n')
    Path("tools/run").chmod(0o755)
    manifest = Manifest(
        entries={"a.py": File(content=b"print(6 * 6)\n"), "tools": LocalDir(src=Path("tools"))},
        environment=Environment(value={"WORD": "plum"}),
    )
    *_, ran, refused = await run(
        client,
        patch("*** Update File: a.py", "*** Move to: src/b.py", "-print(6 * 6)", "+import c"),
        patch("*** Add File: src/c.py", "+print(6 * 7)"),
        command("../tools/run b.py; ls ..", workdir="src"),
        command(f"cat {secret}"),
        manifest=manifest,
    )
    assert ran.endswith("Output:\nplum\n42\nsrc\ntools\n") and "exited with code 0" in ran
    assert "canary" not in refused and "cat: " in refused
    assert not fumehood.Executor(**where).sessions()


async def test_an_agent_types_into_a_terminal(client):
    def typing(chars):
        def turn(answer):
            number = int(re.search(r"session ID (\d+)", answer)[1])
            return "write_stdin", {"session_id": number, "chars": chars, "yield_time_ms": 30_000}

        return turn

    asks = command("test -t 0 && read a b && echo is $((a * b))", tty=True, yield_time_ms=0)
    waits = command("sleep 50", yield_time_ms=0)
    _, typed, _, refused = await run(client, asks, typing("6 7\n"), waits, typing("x"))
    assert "is 42\r\n" in typed and "exited with code 0" in typed
    assert "tty=true" in refused


async def test_a_model_is_shown_only_so_much_and_why_a_command_was_rejected():
    (long,) = await run(FumehoodSandboxClient(max_output=1000), command("seq 100000"))
    assert len(long) < 1200 and "\n1\n2\n" in long and long.endswith("100000\n")
    (rejected,) = await run(FumehoodSandboxClient(profile="strict"), command("ls"))
    assert "exited with code 126" in rejected and "allowed_commands" in rejected


async def test_a_port_is_reached_from_the_host(session):
    await session.write(Path("index.html"), io.BytesIO(b"hello"))
    update = await session.pty_exec_start("python3 -m http.server 8000", yield_time_s=0)
    await printed(session, "until : 2>/dev/null </dev/tcp/127.0.0.1/8000; do sleep .02; done")
    endpoint = await session.resolve_exposed_port(8000)
    assert endpoint == await session.resolve_exposed_port(8000)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with await asyncio.to_thread(opener.open, endpoint.url_for("http")) as page:
        assert page.read() == b"hello"
    with pytest.raises(errors.ExposedPortUnavailableError):
        await session.resolve_exposed_port(8001)
    await session.pty_terminate_all()
    assert not (await session.exec(": </dev/tcp/127.0.0.1/8000")).ok()
    with pytest.raises(errors.PtySessionNotFoundError):
        await session.pty_write_stdin(session_id=update.process_id, chars="")


async def test_exec_gives_bytes_and_the_sdks_errors(session):
    result = await session.exec(r"printf '\377'; printf err >&2; exit 7")
    assert (result.stdout, result.stderr, result.exit_code) == (b"\xff", b"err", 7)
    assert (await session.exec("no-such-program", shell=False)).exit_code == 127
    with pytest.raises(errors.ExecTimeoutError):
        await session.exec("sleep 50", timeout=0.1)
    with pytest.raises(ValueError, match="one user"):
        await session.exec("id", user="root")


async def test_exec_never_gives_a_part_of_the_output():
    async with await FumehoodSandboxClient(
        policy={"limits": {"output": "4KiB"}}
    ).create() as session:
        with pytest.raises(errors.ExecTransportError, match=r"limits\.output"):
            await session.exec("seq 10000")


async def test_file_calls_stay_in_the_workspace(session, secret):
    await session.write(Path("a/b"), io.BytesIO(b"\xff"))
    await printed(session, f"ln -s a in; ln -s {secret} out; ln -s /usr/bin/env granted")
    assert (await session.read(Path("in/b"))).read() == b"\xff"
    assert "b" in [Path(entry.path).name for entry in await session.ls("a")]
    with pytest.raises(errors.WorkspaceReadNotFoundError):
        await session.read(Path("missing"))
    with pytest.raises(errors.WorkspaceArchiveWriteError, match="Is a directory"):
        await session.write(Path("a"), io.BytesIO())
    with pytest.raises(errors.ExecNonZeroError):
        await session.mkdir("a/b/c", parents=True)
    for path in ("granted", "../x", secret):
        with pytest.raises(errors.InvalidManifestPathError):
            await session.read(Path(path))
    with pytest.raises(errors.SandboxError):
        await session.read(Path("out"))


async def test_a_manifests_grant_opens_nothing_that_the_policy_closes(client, secret):
    async def read(path):
        manifest = Manifest(extra_path_grants=[SandboxPathGrant(path=str(path.parent))])
        async with await client.create(manifest=manifest) as session:
            return (await session.read(path)).read(4)

    assert await read(Path("/usr/bin/env")) == b"\x7fELF"
    with pytest.raises(errors.SandboxError):
        await read(secret)


@function_tool(needs_approval=True)
def deploy() -> str:
    return "deployed"


def interrupted_agent(*turns):
    return SandboxAgent(name="coder", model=scripted(*turns), tools=[deploy])


async def run_until_approval(options):
    manifest = Manifest(entries={"note": File(content=b"old\n")})
    sandbox = SandboxRunConfig(client=FumehoodSandboxClient(**options), manifest=manifest)
    agent = interrupted_agent(command("echo new > note; ln -s $PWD/note link"), ("deploy", {}))
    result = await Runner.run(agent, "Go.", run_config=RunConfig(sandbox=sandbox))
    return result.to_state().to_json()


@pytest.fixture(scope="module")
def interrupted(server, tmp_path_factory):
    """For each place, a client's arguments and the state of a run whose process has ended."""
    places = {level: {"policy": {"isolation": level}} for level in ("namespaces", "landlock")}
    places["remote"] = server.options
    script = (
        f"import asyncio, json, sys; sys.path[:0] = {sys.path!r}; import {__name__} as tests\n"
        f"print(json.dumps({{name: (options, asyncio.run(tests.run_until_approval(options)))"
        f" for name, options in {places!r}.items()}}))"
    )
    env = {**os.environ, "XDG_STATE_HOME": str(tmp_path_factory.mktemp("state"))}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], env=env))


@pytest.mark.parametrize("place", ["namespaces", "landlock", "remote"])
async def test_a_run_that_waits_for_approval_resumes_in_another_process(place, interrupted, server):
    options, saved = interrupted[place]
    assert server.options["token"] not in json.dumps(saved)
    agent = interrupted_agent(command("cat note link"))
    state = await RunState.from_json(agent, saved)
    state.approve(*state.get_interruptions())
    config = RunConfig(sandbox=SandboxRunConfig(client=FumehoodSandboxClient(**options)))
    result = await Runner.run(agent, state, run_config=config)
    assert result.final_output.endswith("Output:\nnew\nnew\n")


async def test_resume_finds_a_session_that_was_never_shut_down(client, tmp_path):
    first = await client.create(snapshot=LocalSnapshotSpec(base_path=tmp_path))
    await first.start()
    await first.stop()
    await printed(first, "echo later > note; echo kept > ${TMPDIR:-/tmp}/scratch")
    saved = json.loads(json.dumps(client.serialize_session_state(first.state)))
    async with await client.resume(client.deserialize_session_state(saved)) as second:
        assert await printed(second, "cat note ${TMPDIR:-/tmp}/scratch") == "later\nkept\n"
    assert not await first.running()


async def test_a_live_session_that_has_expired_starts_again_from_its_snapshot(
    client, where, tmp_path
):
    async with await client.create(snapshot=LocalSnapshotSpec(base_path=tmp_path)) as session:
        await printed(session, "echo plum > note")
        await session.stop()
        fumehood.Executor(**where).session(id=session.state.sandbox_id).close()
        with pytest.raises(errors.ExecTransportError, match="closed"):
            await session.exec("true")
        model = scripted(command("cat note; pwd"))
        config = RunConfig(sandbox=SandboxRunConfig(session=session))
        result = await Runner.run(SandboxAgent(name="coder", model=model), "Go.", run_config=config)
        *_, word, top = result.final_output.split()
        assert word == "plum" and top in model.first_call.system_instructions


async def test_a_paused_session_keeps_more_than_its_workspace(client, where):
    async with await client.create(
        options=FumehoodSandboxClientOptions(pause_on_exit=True)
    ) as first:
        await printed(first, "mkdir a; echo plum > a/note; echo pear > ~/note")
    await client.delete(first)
    paused = fumehood.Executor(**where).session(id=first.state.sandbox_id)
    assert paused.state == "paused"
    saved = json.loads(json.dumps(client.serialize_session_state(first.state)))
    state = client.deserialize_session_state(saved)
    (read,) = await run(client, command("cat note ~/note", workdir="a"), session_state=state)
    assert read.endswith("Output:\nplum\npear\n")
    paused.close()


async def test_a_snapshot_has_modes_and_links_and_nothing_ephemeral(client, tmp_path):
    manifest = Manifest(entries={"key": File(content=b"fresh", ephemeral=True)})
    first = await client.create(manifest=manifest, snapshot=LocalSnapshotSpec(base_path=tmp_path))
    async with first:
        await printed(first, "echo stale > key; mkdir empty; ln -s /bin/sh sh; install /dev/null x")
    (kept,) = tmp_path.glob("*.tar")
    assert b"stale" not in kept.read_bytes()
    async with await client.resume(first.state) as second:
        assert await printed(second, "[ -d empty -a -x x ] && ./sh -c 'cat key'") == "fresh"


async def test_a_snapshot_opens_whatever_names_the_code_chose(client, session):
    await printed(session, r"touch 'a\b' c:d $'\xff' %5C")
    async with await client.create() as other:
        await other.hydrate_workspace(await session.persist_workspace())
        assert await printed(other, "ls -b") == await printed(session, "ls -b") != ""


@pytest.mark.parametrize("name", ["../out", "/tmp/out"])
async def test_an_archive_that_leads_out_is_refused_whole(session, name):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("first"))
        tar.addfile(tarfile.TarInfo(name))
    with pytest.raises(errors.WorkspaceArchiveWriteError, match="out"):
        await session.hydrate_workspace(io.BytesIO(data.getvalue()))
    assert await printed(session, "ls") == ""


async def test_a_work_dir_is_never_emptied_or_set_back(level, tmp_path):
    (work := tmp_path / "work").mkdir()
    client = FumehoodSandboxClient(work_dir=work, policy={"isolation": level})
    snapshot = LocalSnapshotSpec(base_path=tmp_path)
    manifest = Manifest(entries={"note": File(content=b"first")})
    async with await client.create(manifest=manifest, snapshot=snapshot) as first:
        assert (work / "note").read_text() == "first"
    (work / "note").write_text("edited")
    async with await client.resume(first.state) as second:
        assert await printed(second, "cat note") == "edited"
    async with await FumehoodSandboxClient().create(snapshot=snapshot) as private:
        pass
    with pytest.raises(ValueError, match="work_dir"):
        await client.resume(private.state)
    assert (work / "note").read_text() == "edited"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"root": "/srv"}, "root"),
        ({"users": [User(name="dev")]}, "one user"),
        ({"extra_path_grants": [SandboxPathGrant(path="/data", host_path="/srv")]}, "mount"),
    ],
)
async def test_what_a_manifest_cant_have_is_named(fields, words):
    with pytest.raises(ValueError, match=words):
        await FumehoodSandboxClient().create(manifest=Manifest(**fields))
    assert not fumehood.Executor().sessions()


def test_a_pickled_client_has_no_token():
    client = FumehoodSandboxClient(url="http://127.0.0.1:1", token="canary")
    assert b"canary" not in pickle.dumps(client)
