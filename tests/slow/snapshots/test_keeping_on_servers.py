"""Forks, snapshots and pauses against servers: tenants, quotas, restarts and replicas."""

import asyncio
import itertools
import json
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import fumehood
from support.service import descendants, read_reply, wait_for
from support.steps import printed
from support.stores import forge, manifest_of


def states(service, tenant="acme"):
    return {each.id: each.state for each in service.executor(tenant).sessions()}


def is_sleep(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().startswith("sleep")


def count_busy(service):
    return sum(each["busy"] for each in service.request("GET /v1/sessions").json["sessions"])


def name_of(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()


def opened(service, code="x = 1", **options):
    session = service.executor(**options).session(metadata={"task": "7"})
    session.detach()
    printed(session, code)
    return session


def test_forks_are_all_made_within_the_quota_or_none_is(serve):
    service = serve({"tenants": {"acme": {"max_sessions": 3}}})
    parent = opened(service, max_retry_wait=0)
    with pytest.raises(fumehood.BusyError, match="room for 2 more"):
        parent.fork(3)
    assert len(states(service)) == 1
    forks = parent.fork(2)
    assert [printed(fork, "print(x)") for fork in forks] == ["1", "1"]
    records = [record for record in service.records() if record["language"] == "fork"]
    assert {record["session_id"] for record in records} == {fork.id for fork in forks}
    assert all(record["touched"] == [parent.id] for record in records)
    assert all(record["metadata"] == {"task": "7"} for record in records)


def test_the_spare_that_a_fork_takes_is_replaced_with_no_step_and_no_close(serve):
    service = serve({"server": {"max_spares": 1, "spare_idle": "1h"}})
    wait_for(lambda: opened(service).run("pass").isolation.warm, "a template")
    parent = opened(service)
    spares = wait_for(lambda: service.metric("fumehood_spares"), "a spare")
    for _ in range(2):
        parent.fork()[0].detach()
        wait_for(lambda: service.metric("fumehood_spares") >= spares, "the next spare")


def test_each_fork_has_limits_of_its_own(serve):
    parent = opened(serve({"limits": {"disk": "16MiB"}}), "open('a', 'wb').write(bytes(6 << 20))")
    forks = parent.fork(3)
    for fork in forks:
        printed(fork, "open('b', 'wb').write(bytes(6 << 20))")
    flood = "for n in range(200): open(f'c{n}', 'wb').write(bytes(1 << 20)); time.sleep(0.01)"
    assert forks[0].run("import time\n" + flood).limit == "disk"
    assert printed(forks[1], "print(1)") == "1"


def test_what_is_kept_is_the_tenants_own(serve):
    service = serve({"tenants": {"acme": {}, "beta": {}}})
    session, stranger = opened(service), service.executor("beta")
    snapshot = session.snapshot()
    session.pause()
    assert stranger.snapshots() == stranger.sessions() == []
    for attempt in (
        lambda: stranger.session(snapshot=snapshot.id),
        lambda: stranger.delete_snapshot(snapshot.id),
        lambda: stranger.session(id=session.id),
    ):
        with pytest.raises(fumehood.NotFoundError):
            attempt()
    for line in ("POST /v1/sessions/{}/checkpoint", "DELETE /v1/sessions/{}"):
        service.request(line.format(session.id), tenant="beta").problem(404)
    assert printed(session, "print(x)") == "1"
    service.executor().delete_snapshot(snapshot.id)
    actions = [
        (record["language"], record["touched"])
        for record in service.records()
        if record["tenant"] == "acme" and record.get("touched")
    ]
    assert actions == [
        ("snapshot", [snapshot.id]),
        ("pause", [session.id]),
        ("resume", [session.id]),
        ("delete_snapshot", [snapshot.id]),
    ]


def test_a_request_can_not_choose_the_folder_or_enlarge_it(serve, tmp_path):
    service = serve()
    for key, value in (("snapshots.dir", str(tmp_path / "mine")), ("snapshots.max_size", "99GiB")):
        for line in ("POST /v1/sessions", "GET /v1/snapshots"):
            assert key in service.request(line, {"policy": {key: value}}).problem(403)


def test_calls_that_come_together_all_reach_the_resumed_session(serve):
    service = serve()
    session = opened(service)
    for turn in range(3):
        session.pause()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n, turn=turn: session.write_file(f"{turn}-{n}", "x"), range(8)))
    assert len(session.list_files()) == 24
    assert sum(record["language"] == "resume" for record in service.records()) == 3


def test_no_write_that_races_a_pause_is_lost(serve):
    session = opened(serve())
    with ThreadPoolExecutor(2) as pool:
        writes = pool.submit(lambda: [session.write_file(str(n), "x") for n in range(60)])
        while not writes.done():
            session.pause()
        writes.result()
    assert len(session.list_files()) == 60


def test_a_file_that_a_pause_overtakes_is_asked_for_again(serve):
    service = serve()
    session = opened(service)
    headers = {"Content-Length": 4, "Expect": "100-continue"}
    with service.connect() as sock:
        sock.sendall(service.head(f"PUT /v1/sessions/{session.id}/files/slow", headers=headers))
        assert sock.recv(99).startswith(b"HTTP/1.1 100")
        session.pause()
        assert session.list_files() == []
        sock.sendall(b"late")
        reply = read_reply(sock)
    assert "send it again" in reply.problem(503) and reply.headers["Retry-After"]


def test_a_pause_leaves_no_process(serve):
    service = serve()
    session = opened(service, "import ctypes; ctypes.CDLL(None).prctl(15, b'its python')  # a name")
    session.start(["sleep", "77"])
    wait_for(lambda: any(map(is_sleep, descendants(service.process.pid))))
    assert "its python" in map(name_of, descendants(service.process.pid))
    session.pause()
    assert not any(map(is_sleep, descendants(service.process.pid)))
    assert "its python" not in map(name_of, descendants(service.process.pid))


def test_a_busy_session_is_not_paused(serve):
    service = serve()
    session = opened(service)
    with service.occupy(path=f"/v1/sessions/{session.id}/run"):
        service.request(f"POST /v1/sessions/{session.id}/pause").problem(409)
    assert states(service) == {session.id: "running"}


def test_idle_sessions_pause_and_leave_the_quota_and_their_processes(serve):
    service = serve({"sessions": {"idle": "300ms", "on_idle": "pause", "max": 2}})
    sessions = []
    for n in range(4):
        sessions.append(opened(service, f"x = {n}"))
        sessions[-1].start(["sleep", "77"])
    wait_for(lambda: set(states(service).values()) == {"paused"})
    wait_for(lambda: not any(map(is_sleep, descendants(service.process.pid))))
    results = [session.run("print(x)") for session in sessions]
    assert [result.stdout for result in results] == ["0\n", "1\n", "2\n", "3\n"]
    assert all("sleep 77" in result.warnings[0] for result in results)


def test_paused_sessions_are_bounded_and_expire(serve, store):
    service = serve({"sessions": {"max_paused": 1, "paused_age": "1h"}})
    old, new = opened(service), opened(service)
    old.pause()
    with pytest.raises(fumehood.InvalidRequestError, match="1 sessions are paused"):
        new.pause()
    (lock,) = store.glob("*/paused-*/lock")
    expires = int(lock.stat().st_mtime)
    assert manifest_of(lock.parent)["expires"] == expires
    os.utime(lock, (0, expires - 3602))
    assert states(service)[old.id] == "paused"  # as in a copy that has not kept the times
    forge(lock.parent, fields={"expires": expires - 3602})
    with pytest.raises(fumehood.NotFoundError, match="expired"):
        old.run("pass")
    service.reload()
    wait_for(lambda: not lock.exists())
    new.pause()
    assert states(service) == {new.id: "paused"}


@pytest.mark.parametrize(("verb", "count"), [("pause", 4), ("snapshot", 32)])
def test_interpreters_that_stall_hold_up_no_other_tenant(serve, verb, count):
    service = serve({"tenants": {"acme": {"max_sessions": count}, "beta": {}}})
    naming = "import ctypes; ctypes.CDLL(None).prctl(15, b'stalls')"
    sessions = [opened(service, naming) for _ in range(count)]
    other = opened(service, tenant="beta")
    pids = [pid for pid in descendants(service.process.pid) if name_of(pid) == "stalls"]
    assert len(pids) == count
    with ThreadPoolExecutor(count) as pool:
        try:
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
            calls = [pool.submit(getattr(session, verb)) for session in sessions]
            wait_for(lambda: count_busy(service) == count)
            getattr(other, verb)()
            assert not any(call.done() for call in calls)
        finally:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)
    assert printed(other, "print(x)") == "1"
    assert printed(sessions[0], "print(ctypes.__name__)") == "ctypes"


def test_an_idle_session_that_can_not_be_paused_goes_on(serve):
    service = serve({"sessions": {"idle": "100ms", "on_idle": "pause", "max_paused": 0}})
    session = opened(service)
    service.wait_for_log("can't pause the session")
    assert printed(session, "print(x)") == "1"


@pytest.mark.parametrize("verb", ["pause", "resume"])
def test_a_shortage_of_descriptors_costs_no_variables(serve, verb):
    """With one more each time, so that each call that needs one is the first to go without."""
    service = serve()
    session, pid = opened(service, max_retry_wait=0), service.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    if verb == "resume":
        session.pause()
    for room in itertools.count():
        used = set(map(int, os.listdir(f"/proc/{pid}/fd")))
        free = (fd for fd in itertools.count() if fd not in used)
        limit = next(itertools.islice(free, room, None))
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, limits[1]))
        try:
            session.pause() if verb == "pause" else session.run("pass")
            break
        except fumehood.UnavailableError:
            assert room < 200
        finally:
            resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert room and printed(session, "print(x)") == "1"


def test_a_restart_loses_no_session_and_no_tightening(serve):
    config = {"sessions": {"on_shutdown": "pause"}, "drain": {"timeout": "100ms"}}
    first = serve(config)
    tight, busy = opened(first, policy={"limits.open_files": 99}), opened(first, "x = 2")
    with first.occupy(path=f"/v1/sessions/{busy.id}/run"):
        first.stop()
    second = serve(config | {"limits": {"processes": 77}})
    assert states(second) == {tight.id: "paused", busy.id: "paused"}
    tight, busy = (second.executor().session(id=each.id) for each in (tight, busy))
    assert (tight.state, tight.metadata) == ("paused", {"task": "7"})
    assert printed(busy, "print(x)") == "2"
    assert printed(tight, "ulimit -n", "bash") == "99"
    hashes = [
        [record["policy_hash"] for record in service.records() if record["session_id"] == busy.id]
        for service in (first, second)
    ]
    assert not set(hashes[0]) & set(hashes[1])


@pytest.fixture
def replica(serve, tmp_path):
    (tmp_path / "key").write_text("k" * 40)
    config = {"replicas": {"key_file": str(tmp_path / "key")}, "sessions": {"on_shutdown": "pause"}}
    return lambda: serve(config, replica=True)


def test_replicas_that_race_for_a_session_resume_it_once(replica, store):
    first, *others = replica(), replica(), replica()
    id = opened(first).id
    first.stop()
    for turn in range(3):
        views = [service.executor().session(id=id) for service in others]
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda n: views[n].write_file(f"{turn}-{n}", "x"), (0, 1)))  # noqa: B023
        assert [printed(view, "x += 1; print(x)") for view in views] == [
            str(2 * turn + 2),
            str(2 * turn + 3),
        ]
        assert len(views[0].list_files()) == 2 * turn + 2
        views[turn % 2].pause()
    resumes = [r for service in others for r in service.records() if r["language"] == "resume"]
    assert len(resumes) == 3
    views[0].close()
    assert [path.name for path in store.glob("*/*")] == ["room.lock"]


def test_a_snapshot_restores_on_another_replica(replica):
    first, second = replica(), replica()
    restored = second.executor().session(snapshot=opened(first).snapshot())
    assert printed(first.executor().session(id=restored.id), "print(x)") == "1"


def test_mcp_resumes_a_session(serve):
    service = serve()
    session = opened(service)
    session.pause()
    arguments = {"code": "print(x + 41)", "session": session.id}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    message["params"] = {"name": "run_code", "arguments": arguments}
    assert "42" in json.dumps(service.request("POST /mcp", message).json["result"]["content"])


def test_the_async_twins(serve):
    async def use(executor):
        session = await executor.session()
        await session.run("x = 1")
        (fork,) = await session.fork()
        snapshot = await fork.snapshot()
        assert await fork.pause() == []
        restored = await executor.session(snapshot=snapshot.id)
        assert await executor.snapshots() == [snapshot]
        await executor.delete_snapshot(snapshot.id)
        return [(await each.run("print(x)")).stdout for each in (fork, restored)]

    assert asyncio.run(use(serve().executor(kind=fumehood.AsyncExecutor))) == ["1\n", "1\n"]


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_command_line(serve, keeper, cli, store, is_remote):
    service = serve() if is_remote else None
    session = (service.executor() if service else keeper()).session(metadata={"k": "a\x1bb"})
    where = ["--server", service.url] if service else [f"--set=snapshots.dir={store}"]
    env = {"FUMEHOOD_TOKEN": service.tokens["acme"]} if service else {}

    def snapshots(*words):
        return cli("snapshots", *words, *where, env=env)

    id = session.snapshot().id
    session.pause()
    assert snapshots("list").stdout.startswith(id)
    assert "\x1b" not in snapshots("list").stdout
    assert json.loads(snapshots("list", "--json").stdout)["snapshots"][0]["snapshot_id"] == id
    assert snapshots("list", "--paused").stdout.startswith(session.id)
    assert snapshots("delete", id).returncode == 0
    assert snapshots("delete", "--paused", session.id).returncode == 0
    assert snapshots("list").stdout == snapshots("list", "--paused").stdout == ""
    assert "there is no snapshot" in snapshots("delete", id).stderr
