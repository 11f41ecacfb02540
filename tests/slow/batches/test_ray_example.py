"""examples/grade_on_ray.py, on a Ray cluster that has a network of its own, with only loopback."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples" / "grade_on_ray.py"
# The pid namespace ends whatever Ray leaves behind.
APART = ["unshare", *(["--map-root-user"] if os.geteuid() else []), "--net", "--pid", "--fork"]
APART += ["--kill-child", "--mount-proc", "sh", "-c", 'ip link set lo up && "$@"', "-"]
QUIET_RAY = {
    "RAY_ADDRESS": "local",
    "RAY_USAGE_STATS_ENABLED": "0",
    # On any system, this has a node take loopback for its address, and not ask for a route.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@pytest.mark.timeout(300)
def test_each_solution_gets_its_verdict(tmp_path):
    env = os.environ | QUIET_RAY | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    if subprocess.run([*APART, "true"], env=env, capture_output=True).returncode:
        pytest.skip("this host gives no private network namespace, and Ray must not run without")
    with tempfile.TemporaryDirectory(prefix="ray") as short:  # its sockets' paths are long
        env |= {"RAY_TMPDIR": short, "XDG_STATE_HOME": str(tmp_path)}
        done = subprocess.run(
            [*APART, sys.executable, EXAMPLE], env=env, capture_output=True, text=True, timeout=280
        )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-8:] == [
        "sum.cpp: accepted",
        "spin.cpp: time limit exceeded",
        "hog.cpp: memory limit exceeded",
        "typo.cpp: compilation error",
        "sum.py: accepted",
        "first_two.py: wrong answer",
        "crash.py: runtime error",
        "hog.py: memory limit exceeded",
    ]
    log = (tmp_path / "fumehood" / "audit.jsonl").read_text()
    records = [json.loads(line) for line in log.splitlines()]
    assert {each["agent_id"] for each in records} == {"grader"}
    assert sum(each["metadata"] == {"solution": "sum.cpp"} for each in records) == 2
