"""Gives names to the test's servers on loopback, in a mount namespace with its own hosts file."""

import os
import subprocess

import pytest

UNSHARE = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
SCRIPT = """
mount --bind "$1/hosts" /etc/hosts && mount --bind "$1/resolv.conf" /etc/resolv.conf && shift &&
exec setpriv --ambient-caps -all --inh-caps -all "$@"
"""


def with_names(folder, *names):
    """The start of a command for which these are 127.0.0.1, and which has no other name server."""
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this user can't make a mount namespace")
    (folder / "hosts").write_text(f"127.0.0.1 localhost {' '.join(names)}\n")
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    return [*UNSHARE, "sh", "-c", SCRIPT, "sh", str(folder)]
