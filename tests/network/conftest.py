import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

UNSHARE = ["unshare", "--mount", "--net", *(["--map-root-user"] if os.geteuid() else [])]


@pytest.fixture
def privately(tmp_path):
    """Runs a command in the private network; returns its output and what the servers saw."""
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this user can't make a private network")

    def run(*command, **env):
        script = Path(__file__).with_name("private_dns.py")
        done = subprocess.run(
            [*UNSHARE, sys.executable, script, tmp_path, *command],
            env={**os.environ, **env, "OUTER_MOUNTS": os.readlink("/proc/self/ns/mnt")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, json.loads((tmp_path / "seen").read_text())

    return run
