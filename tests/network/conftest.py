import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import web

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


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return web.make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def pages(tmp_path):
    folder = tmp_path / "pages"
    folder.mkdir()
    (folder / "hello").write_text("hello")
    return folder


@pytest.fixture
def site(pages):
    with web.serve(pages) as server:
        yield server


@pytest.fixture
def other_site(pages):
    with web.serve(pages) as server:
        yield server


@pytest.fixture
def tls_site(pages, certificate):
    with web.serve(pages, certificate) as server:
        yield server


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.jsonl"
