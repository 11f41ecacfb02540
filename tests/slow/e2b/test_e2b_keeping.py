"""Pauses, forks and snapshots."""

import threading

import e2b
import httpx
import pytest

from support.e2b_clients import make_service, web_options
from support.service import wait_for

STATE = "import os; x = 41; open('/home/user/f', 'w').write('kept')"
CHECK = "x + 1, open('/home/user/f').read(), open(os.path.expanduser('~/f')).read(), os.listdir()"
KEPT = "(42, 'kept', 'kept', ['f'])"


def state_of(box):
    return box.get_info().state.value


def test_a_pause_keeps_files_and_variables(sdk):
    box = sdk.create("greeter", envs={"A": "1"}, metadata={"task": "17"})
    box.run_code(STATE)
    assert box.pause() is True
    assert (box.beta_pause(), state_of(box), box.is_running()) == (False, "paused", False)
    [listed] = sdk.list(e2b.SandboxQuery(state=[e2b.SandboxState.PAUSED])).next_items()
    assert (listed.sandbox_id, listed.metadata) == (box.sandbox_id, {"task": "17"})
    with pytest.raises(e2b.TimeoutException, match="it is paused"):
        box.files.exists("f")
    for call in (lambda: box.set_timeout(5), box.create_snapshot):
        with pytest.raises(e2b.SandboxException, match="connect to it first"):
            call()
    box.connect()
    assert (state_of(box), box.run_code(CHECK).text) == ("running", KEPT)
    assert box.commands.run("echo $A $GREETING; cat /home/user/f").stdout == "1 hello\nkept"
    box.pause()
    assert (box.kill(), box.kill()) == (True, False)
    for call in (box.connect, box.pause, box.create_snapshot):
        with pytest.raises(e2b.SandboxNotFoundException):
            call()


def test_what_a_pause_loses_is_said(sync_box):
    context = sync_box.create_code_context()
    sync_box.run_code("y = 1", context=context)
    command = sync_box.commands.run("sleep 50", background=True)
    watch = sync_box.files.watch_dir("")
    sync_box.pause()
    with pytest.raises(e2b.TimeoutException, match="paused"):
        command.wait()
    sync_box.connect()
    assert sync_box.commands.list() == []
    with pytest.raises(e2b.SandboxException, match="paused"):
        watch.get_new_events()
    after = sync_box.run_code("y", context=context)
    assert after.error.name == "NameError"
    assert "these are lost" in "".join(after.logs.stderr)


def test_the_default_context_is_told_that_a_pause_kept_no_other(sync_box):
    sync_box.run_code("y = 1", context=sync_box.create_code_context())
    sync_box.pause()
    sync_box.connect()
    assert "contexts other than the default" in "".join(sync_box.run_code("1").logs.stderr)


@pytest.mark.parametrize("first", ["cell", "command"])
def test_the_first_result_tells_of_commands_that_were_left_behind(sync_box, first):
    sync_box.commands.run("sleep 50", background=True).disconnect()
    snapshot = sync_box.create_snapshot().snapshot_id
    restored = type(sync_box).create(snapshot)
    sync_box.delete_snapshot(snapshot)
    sync_box.pause()
    sync_box.connect()
    for box in (sync_box, restored):
        if first == "command":
            assert box.commands.run("true").stderr == ""
        assert "process" in "".join(box.run_code("1").logs.stderr)


def test_a_sandbox_that_is_busy_is_not_taken_for_paused(sync_box):
    refusals = []

    def try_to_pause(_):
        with pytest.raises(e2b.SandboxException, match="busy") as refusal:
            sync_box.pause()
        refusals.append(refusal)
        sync_box.files.write("go", "")

    code = "import os, time\nprint(end='x')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    assert sync_box.run_code(code, on_stdout=try_to_pause).error is None
    assert len(refusals) == 1


def test_it_pauses_at_its_timeout_and_resumes_when_it_is_used(sync_sdk):
    box = sync_sdk.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    box.files.write("f", "kept")
    read = []
    for use in (
        lambda: box.files.read("f"),
        lambda: httpx.get(box.download_url("f"), **web_options).text,
    ):
        box.set_timeout(0)
        wait_for(lambda: state_of(box) == "paused")
        assert not box.is_running()
        threads = [threading.Thread(target=lambda u=use: read.append(u())) for _ in range(2)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        assert state_of(box) == "running"
    assert read == ["kept"] * 4


@pytest.mark.current
def test_retention(box, service):
    box.set_paused_retention(7200)
    box.pause()
    assert box.get_info().lifecycle["paused_retention"] == 7200
    with pytest.raises(e2b.SandboxException, match=r"sessions\.paused_age"):
        box.set_paused_retention(10**8)
    line = f"PUT /sandboxes/{box.sandbox_id}/paused-retention"
    assert service.request(line, {"pausedRetentionSeconds": 1}).status == 204
    wait_for(lambda: service.request(f"GET /v1/sessions/{box.sandbox_id}").status == 404)


@pytest.mark.current
def test_keeping_only_the_files_is_refused(sync_box):
    for call in (sync_box.pause, sync_box.create_snapshot):
        with pytest.raises(e2b.SandboxException, match="does not offer"):
            call(mode="filesystem")
    assert state_of(sync_box) == "running"


def test_a_paused_sandbox_outlasts_its_server(binary, level, tmp_path, point_at, sync_sdk):
    tenants = {"acme": {"policy": {"network": {"allow": ["a.invalid"]}}}, "other": {}}
    config = {"isolation": level, "snapshots": {"dir": str(tmp_path / "kept")}, "tenants": tenants}
    with make_service(binary, tmp_path / "service", config) as service:
        point_at(service)
        first, second = (sync_sdk.create(allow_internet_access=False) for _ in range(2))
        first.run_code(STATE)
        first.pause()
        second.pause()
        service.stop()
        service.start()
        with pytest.raises(e2b.SandboxNotFoundException):
            sync_sdk.connect(first.sandbox_id, api_key=service.tokens["other"])
        assert sync_sdk.connect(first.sandbox_id).run_code(CHECK).text == KEPT
        assert first.commands.run("echo $https_proxy").stdout == "\n"
        assert [each.state.value for each in sync_sdk.list().next_items()] == ["paused", "running"]


@pytest.mark.current
def test_forks_go_their_own_ways(box, sdk, service):
    box.run_code(STATE)
    one, two = box.fork(count=2)
    assert len({each.traffic_access_token for each in (box, one, two)}) == 3
    one.run_code("x = 0; open('/home/user/f', 'w').write('changed')")
    assert two.run_code(CHECK).text == box.run_code(CHECK).text == KEPT
    assert one.files.read("f") == "changed"
    with pytest.raises(e2b.RateLimitException, match="sessions"):
        sdk.create(api_key=service.tokens["other"], retries=0).fork()
    box.kill()
    with pytest.raises(e2b.SandboxNotFoundException):
        box.fork()


def test_a_snapshot_is_a_template(sdk, service):
    box, other = sdk.create("greeter"), {"api_key": service.tokens["other"]}
    box.run_code(STATE)
    plain, named = box.create_snapshot(), box.create_snapshot(name="mine")
    assert (plain.names, named.names) == ([], ["mine"])
    pages = box.list_snapshots(limit=1)
    assert pages.next_items() + pages.next_items() == [named, plain]
    assert (pages.has_next, sdk.create().list_snapshots().next_items()) == (False, [])
    with pytest.raises(e2b.SandboxException, match="a template's"):
        box.create_snapshot(name="base")
    box.kill()
    for name in (plain.snapshot_id, "mine"):
        with pytest.raises(e2b.SandboxException, match="no template or snapshot"):
            sdk.create(name, **other)
        assert sdk.delete_snapshot(name, **other) is False
        restored = sdk.create(name)
        assert restored.run_code(CHECK).text == KEPT
        assert restored.commands.run("echo $GREETING").stdout == "hello\n"
        assert (sdk.delete_snapshot(name), sdk.delete_snapshot(name)) == (True, False)


def test_a_deleted_name_does_not_stand_for_an_older_snapshot(sync_sdk, sync_box):
    for text in ("old", "new"):
        sync_box.files.write("f", text)
        sync_box.create_snapshot(name="twice")
    assert sync_sdk.create("twice").files.read("f") == "new"
    assert sync_sdk.delete_snapshot("twice") is True
    with pytest.raises(e2b.SandboxException, match="no template or snapshot"):
        sync_sdk.create("twice")
