"""File systems for tests of limits.disk."""

import json
import os
import subprocess
import sys

import pytest


def run_on_tmpfs(binary, level, folder, size, code, *options):
    """With a file system of its own as the work directory, in a private mount namespace."""
    if os.geteuid() != 0:
        pytest.skip("only root can mount one")
    mount = f'mount -t tmpfs -o size={size} x "$0" && exec "$@"'
    command = [binary, "run", "--json", "--python", sys.executable, "--work-dir", folder]
    command += [f"--set=isolation={level}", "--set=validator.mode=off", *options, "-c", code]
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", mount, folder, *command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def fill(path, size):
    with path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)
