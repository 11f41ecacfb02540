"""Each release opens what earlier ones stored."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.steps import printed

ROOT = Path(__file__).resolve().parents[3]
# For each format, a commit that writes it. A new format adds a row, and no row ever goes.
COMMITS = {1: "133e08c759e3a0e6fe4ec46fd18a13cf186bdcb9"}

WRITER = """
import sys, fumehood
executor = fumehood.Executor(policy={"isolation": sys.argv[1], "snapshots.dir": sys.argv[2]})
session = executor.session(env={"MINE": "yes"})
session.shell().run("mkdir sub; cd sub; A=1")
session.run('''
import concurrent.futures, sqlite3
numbers = iter(range(9)); next(numbers)
pool = concurrent.futures.ThreadPoolExecutor(1); pool.submit(int).result()
database = sqlite3.connect(":memory:"); database.execute("create table t as select 7")
open("lines", "w").write("a\\\\nb\\\\n"); lines = open("lines", "rb", 0); lines.read(2)
''')
print(session.snapshot().id, session.id)
session.pause()
"""
LOOK = """
rows = database.execute("select * from t")
print(next(numbers), pool.submit(abs, -2).result(), *rows, lines.read())
"""


def build(commit):
    """Its tree, with the binary in build/. It is kept, since a commit never changes."""
    known = ["git", "-C", ROOT, "cat-file", "-e", f"{commit}^{{commit}}"]
    if subprocess.run(known, capture_output=True).returncode:
        pytest.skip(f"this copy of the source has no history, and so not {commit}")
    tree = Path(os.environ.get("FUMEHOOD_RELEASES", ROOT / "build/releases"), commit)
    if not (tree / "CMakeLists.txt").exists():
        tree.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
    configure = ["cmake", "-S", tree, "-B", tree / "build", "-GNinja", "-DCMAKE_BUILD_TYPE=None"]
    subprocess.run(configure, check=True)
    subprocess.run(["cmake", "--build", tree / "build", "--target", "fumehood"], check=True)
    return tree


@pytest.mark.timeout(900)
@pytest.mark.parametrize("format", COMMITS)
def test_what_a_release_wrote_comes_back_whole(keeper, store, level, format):
    tree = build(COMMITS[format])
    env = {"FUMEHOOD_BINARY": str(tree / "build/fumehood"), "PYTHONPATH": str(tree / "python")}
    command = [sys.executable, "-c", WRITER, level, store]
    snapshot, paused = subprocess.check_output(command, env=os.environ | env, text=True).split()
    manifest = store / "own" / snapshot / "manifest"
    assert manifest.read_bytes().startswith(b"fumehood-snapshot %d " % format)
    executor = keeper()
    for session in (executor.session(snapshot=snapshot), executor.session(id=paused)):
        mark = session.checkpoint()
        (fork,) = session.fork()
        assert printed(session, LOOK) == printed(fork, LOOK) == r"1 2 (7,) b'b\n'"
        session.rollback(mark)
        assert printed(session, LOOK) == r"1 2 (7,) b'b\n'"
        assert session.shell().run("echo $A $MINE ${PWD##*/}").stdout == "1 yes sub\n"


def test_the_format_that_is_written_has_its_row(keeper, store):
    id = keeper().session().snapshot().id
    assert int((store / "own" / id / "manifest").read_bytes().split()[1]) == max(COMMITS)
