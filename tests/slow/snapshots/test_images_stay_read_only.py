"""An ordinary user's sandbox owns the store's files, and must still not write a shared image."""

import json
import shutil

import pytest

import fumehood
from support.hosts import ORDINARY, PYTHON, Host, staged

PROGRAM = '''
import glob, json, os, sys
sys.path.insert(0, ".")
import fumehood
executor = fumehood.Executor(policy={"isolation": "namespaces", "validator.mode": "off"})
session = executor.session()
session.run("x = 1")
session = executor.session(snapshot=session.snapshot())
(image,) = glob.glob(os.path.expanduser("~/.local/state/fumehood/snapshots/own/*/image"))
result = session.run("""
import os
stored = [line.split()[0] for line in open("/proc/self/maps") if line.split()[4] == "%d"]
places = [f"/proc/self/map_files/{span}" for span in stored]
pids = filter(str.isdigit, os.listdir("/proc"))
places += [f"/proc/{pid}/fd/{fd}" for pid in pids for fd in range(64)]
reached = 0
for place in places:
    try:
        reached += os.stat(place).st_ino == %d
    except OSError:
        pass
print(x, len(stored) > 0, reached)
""" % ((os.stat(image).st_ino,) * 2))
print(json.dumps(result.stdout.split() or result.stderr))
'''


@pytest.mark.needs_level("namespaces")
@pytest.mark.parametrize(
    ("host", "maps_the_store"), [(ORDINARY, "True"), (Host(("no-landlock", "user")), "False")]
)
def test_only_under_landlock_is_the_stored_file_itself_mapped(host, maps_the_store):
    with staged(host) as stage:
        shutil.copytree(fumehood.__path__[0], stage.folder / "fumehood")
        stage.env["FUMEHOOD_BINARY"] = stage.binary
        done = stage.call(PYTHON, "-c", PROGRAM)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["1", maps_the_store, "0"]
