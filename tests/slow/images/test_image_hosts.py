"""Threads and images for an ordinary user, on the kinds of host that people have."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fumehood
from support import hosts
from support.states import EVENT_LOOP, THREADS

TRIAL = """
import json, os, sys
sys.path.insert(0, ".")
os.environ["FUMEHOOD_BINARY"], make, spoil, look = sys.argv[1:]
import fumehood
with fumehood.Executor(policy={"python": sys.executable}) as executor:
    session = executor.session()
    session.run(make)
    warnings = session.run(spoil + "; 1 / 0", atomic=True).warnings
    (fork,) = session.fork()
    forked = fork.warnings or fork.run(look).stdout
    print(json.dumps([session.run(look).stdout, forked, warnings]))
"""


@pytest.mark.parametrize(
    "host",
    [hosts.ORDINARY, hosts.OLDEST, hosts.Host(("no-cgroups", "masked-proc", "user"))],
    ids=["ordinary", "oldest", "no proc"],
)
def test_threads_come_back_and_an_image_needs_proc(host):
    make, look = THREADS.make + EVENT_LOOP.make, THREADS.look + EVENT_LOOP.look
    spoil, has_proc = THREADS.spoil, "masked-proc" not in host.traits
    with hosts.staged(host) as stage:
        shutil.copytree(Path(fumehood.__file__).parent, stage.folder / "fumehood")
        done = stage.call(hosts.PYTHON, "-c", TRIAL, stage.binary, make, spoil, look)
    assert done.returncode == 0, done.stderr
    undone, forked, warnings = json.loads(done.stdout)
    assert undone == f"{THREADS.seen}\n{EVENT_LOOP.seen}\n"
    assert forked == undone if has_proc else "without /proc" in forked[0]
    assert any("no /proc" in warning for warning in warnings) != has_proc


SAVE = """
import fumehood, json, sys
with fumehood.Executor(policy=json.loads(sys.argv[1])) as executor, executor.session() as session:
    session.run("import threading; x = 1; threading.Timer(99, int).start()")
    print(session.snapshot().id)
"""


def test_a_clock_that_has_gone_back_is_told(make_executor, level, tmp_path):
    """As it has after the machine was started again."""
    later = ["unshare", "--time", "--monotonic", "1000000"]
    if subprocess.run([*later, "true"], capture_output=True).returncode:
        pytest.skip("there is no making a time namespace here")
    policy = {"snapshots.dir": str(tmp_path), "isolation": level}
    saved = subprocess.check_output(
        [*later, sys.executable, "-c", SAVE, json.dumps(policy)],
        cwd=Path(fumehood.__file__).parents[1],
        text=True,
    )
    with make_executor(policy).session(snapshot=saved.strip()) as session:
        assert "may wake late" in session.warnings[0]
        assert session.run("print(x, threading.Event().wait(0.01))").stdout == "1 False\n"
