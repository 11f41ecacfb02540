"""Snapshots and paused sessions, as one user's engine keeps them."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fumehood
from support.steps import printed


def in_later_process(executor_policy, code):
    program = f"import fumehood; ex = fumehood.Executor(policy={executor_policy!r})\n{code}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_snapshot_is_listed_restored_later_and_deleted(keeper, store, level):
    executor = keeper()
    assert executor.snapshots() == []
    with executor.session(metadata={"task": "7"}) as session:
        printed(session, "x = 41; open('f', 'w').write('kept')")
        snapshot = session.snapshot()
    assert (snapshot.session_id, snapshot.warnings) == (session.id, [])
    assert executor.snapshots() == [snapshot]
    assert snapshot.size <= sum(file.stat().st_size for file in store.rglob("*") if file.is_file())
    assert all(not path.stat().st_mode & 0o077 for path in store.rglob("*"))
    code = (
        f"s = ex.session(snapshot={snapshot.id!r})\n"
        "print(s.metadata, s.run('print(x + 1, open(\"f\").read())').stdout)"
    )
    policy = {"isolation": level, "snapshots.dir": str(store)}
    assert in_later_process(policy, code) == "{'task': '7'} 42 kept"
    restored = executor.session(snapshot=snapshot)
    executor.delete_snapshot(snapshot.id)
    assert printed(restored, "print(x)") == "41"
    for id in (snapshot.id, "../own"):
        with pytest.raises(fumehood.NotFoundError):
            executor.session(snapshot=id)
        with pytest.raises(fumehood.NotFoundError):
            executor.delete_snapshot(id)


def test_a_paused_session_is_resumed_by_any_call_and_by_a_later_process(keeper, store, level):
    executor = keeper()
    session = executor.session()
    printed(session, "x = 1")
    session.write_file("f", "kept")
    mark = session.checkpoint()
    assert session.pause() == session.pause() == ["checkpoints do not come along"]
    assert session.state == executor.session(id=session.id).state == "paused"
    assert [(each.id, each.state) for each in executor.sessions() if each.id == session.id] == [
        (session.id, "paused")
    ]
    assert session.read_file("f") == b"kept"
    assert session.state == executor.session(id=session.id).state == "running"
    assert session.run("x += 1").warnings == ["checkpoints do not come along"]
    assert session.checkpoint() != mark
    session.pause()

    policy = {"isolation": level, "snapshots.dir": str(store)}
    code = f"s = ex.session(id={session.id!r}); print(s.run('x += 1; print(x)').stdout); s.pause()"
    assert in_later_process(policy, code) == "3"
    assert printed(session, "print(x)") == "3"
    session.pause()
    session.close()
    assert [path.name for path in store.glob("own/*")] == ["room.lock"]
    with pytest.raises(fumehood.NotFoundError):
        executor.session(id=session.id)


def test_a_store_that_is_full_refuses_and_loses_nothing(keeper, store):
    with keeper({"snapshots.max_size": "1MiB"}).session() as session:
        session.write_file("f", bytes(600_000))
        session.snapshot()
        for call in (session.snapshot, session.pause):
            with pytest.raises(fumehood.InvalidRequestError, match="snapshots.max_size"):
                call()
        assert len(session.read_file("f")) == 600_000
        assert len([path for path in store.glob("own/*") if path.is_dir()]) == 1


def test_a_stored_snapshot_of_format_1_opens_whole(keeper, store):
    """It was made at the namespaces level, by a session that had only a shell."""
    shutil.copytree(Path(__file__).with_name("format-1"), store / "own")
    (snapshot,) = keeper().snapshots()
    session = keeper().session(snapshot=snapshot)
    assert (session.metadata, session.state_lost, session.warnings) == ({"task": "7"}, False, [])
    look = """echo $A $MINE *; cat twin link "${TMPDIR:-/tmp}/t" ~/h
        stat -c '%a %h %.1Y' a; stat -c '%s %F' holes pipe"""
    assert session.shell().run(look).stdout.splitlines() == [
        "1 yes a empty holes link pipe twin",
        *("one", "one", "two", "three"),
        *("750 2 1234567890.5", "1048576 regular file", "0 fifo"),
    ]
