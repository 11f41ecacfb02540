"""What a session has, at its full size, through checkpoints, forks and pauses."""

import os
import zipfile
from pathlib import Path

from support.steps import printed


def test_a_large_file_leaves_room_for_an_atomic_step(make_executor):
    with make_executor({"limits.file_size": "300MiB"}).session() as session:
        fill = (
            "with open('a.csv', 'wb') as f:\n  for _ in range(280): f.write(b'1,2\\n' * (1 << 18))"
        )
        printed(session, fill)
        printed(session, "x = 1", atomic=True)
        assert session.run("open('a.csv', 'w').write('lost'); 1 / 0", atomic=True).rolled_back
        assert printed(session, "wc -lc < a.csv", "bash").split() == [
            str(280 << 18),
            str(280 << 20),
        ]


def test_installed_packages_come_along_with_or_without_a_network(keeper, tmp_path):
    wheel = tmp_path / "tiny-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "answer = 42")
        archive.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1"
        )
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    online, offline = keeper({"network.allow": ["unused.invalid"]}), keeper()
    for first, second in ((online, offline), (offline, online)):
        with first.session() as session:
            session.upload(wheel, wheel.name)
            printed(session, f"pip install -q --no-index {wheel.name}", "bash")
            printed(session, "x = 1")
            copies = [*session.fork(), second.session(snapshot=session.snapshot())]
        for copy in copies:
            assert printed(copy, "import tiny; print(tiny.answer + x)") == "43"
            assert printed(copy, "python -c 'import tiny; print(tiny.answer)'", "bash") == "42"


def test_changes_under_review_last_through_a_pause_in_one_set(keeper, tmp_path):
    (folder := tmp_path / "work").mkdir()
    executor = keeper({"work_dir_mode": "review"}, work_dir=folder)
    with executor.session() as session:
        session.write_file("first", "1")
        session.pause()
        while_paused = session.changes()
        assert [change.path for change in while_paused] == ["first"]
        session.write_file("second", "2")
    changes = session.changes()
    assert [change.path for change in changes] == ["first", "second"]
    assert not list(folders_of_set(while_paused.id))
    changes.apply()
    assert sorted(path.name for path in folder.iterdir()) == ["first", "second"]


def folders_of_set(id):
    return Path(os.environ["XDG_STATE_HOME"]).glob(f"fumehood/changes/*/{id}")


def test_a_chain_can_not_outgrow_the_limit_on_memory(make_executor):
    session = make_executor({"limits.memory": "128MiB"}).session()
    printed(session, "import os; held = []")
    for _ in range(5):
        printed(session, "held.append(os.urandom(1 << 20) * 80)")
        (session,) = session.fork()
        if session.state_lost:
            break
    assert "more than limits.memory" in session.warnings[0]
