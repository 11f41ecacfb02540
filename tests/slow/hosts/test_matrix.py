"""Containment and limits on each kind of host. `make test` has the host as it is."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support import hosts
from support.hosts import Host

ROOT = Path(__file__).resolve().parents[3]
BOTH = ("namespaces", "landlock")
pytestmark = pytest.mark.timeout(900)

# The host, whether it has cgroups of its own, and its levels.
HOSTS = {
    "root, cgroup v1": (hosts.ROOT, True, BOTH),
    "user, cgroup v1": (hosts.ORDINARY, True, BOTH),
    "root, no cgroup": (Host(("no-cgroups",)), False, BOTH),
    "root in Docker": (Host(("no-cgroups", "masked-proc", "docker")), False, ["landlock"]),
    "user in Docker, Landlock ABI 1": (hosts.OLDEST, False, ["landlock"]),
    "user, no /proc": (Host(("no-cgroups", "masked-proc", "user")), False, ["namespaces"]),
    "user, no Landlock": (Host(("no-cgroups", "no-landlock", "user")), False, ["namespaces"]),
}
CASES = [
    pytest.param(host, cgroups, level, id=f"{name}, {level}")
    for name, (host, cgroups, levels) in HOSTS.items()
    for level in levels
]
FEW = ("limits", "files.read", "network.tcp", "processes.signal", "leftovers.daemon")
LIMITS = ("memory", "shared_memory", "memory_file", "processes", "disk", "file_size", "timeout")


@pytest.mark.parametrize(("host", "with_cgroups", "isolation"), CASES)
def test_selftest_finds_no_breach(host, with_cgroups, isolation):
    with hosts.staged(host) as stage, hosts.own_cgroups(stage) as cgroups:
        if with_cgroups and not cgroups:
            pytest.skip("no cgroup v1 is writable here")
        for cgroup in cgroups if with_cgroups else ():
            stage.give(cgroup)
        # The walls do not depend on cgroups, so where only those differ, a few probes will do.
        few = host.traits in ((), ("user",), ("no-cgroups",))
        passed, report = stage.selftest(isolation, *(FEW if few else ()))
    assert few or len(passed) >= 60
    assert passed >= {f"limits.{name}" for name in LIMITS}
    memory = report["isolation"]["layers"]["memory"]["mechanism"]
    assert memory == ("cgroup v1" if with_cgroups else "watchdog")


def test_the_containment_and_limit_tests_pass_as_a_user_with_no_cgroup():
    if os.geteuid() != 0:
        pytest.skip("`make test` runs them as this user")
    with hosts.staged(Host(("no-cgroups", "user"))) as stage:
        for folder in ("tests", "python"):
            shutil.copytree(ROOT / folder, stage.folder / folder)
        shutil.copy(ROOT / "pyproject.toml", stage.folder)
        shutil.copytree(hosts.HELPERS, hosts.common_folder() / "helpers")
        stage.env["FUMEHOOD_BINARY"] = stage.binary
        pytest_command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        pytest_command.append(f"--basetemp={stage.temp}/t")  # a socket's path must stay short
        # Of selftest's own tests, one has the probes; the rest are about its report.
        choice = ["tests/containment", "tests/limits", "-k", "not test_selftest or walls_hold"]
        done = stage.call(*pytest_command, *choice, timeout=800)
    assert done.returncode == 0, done.stdout + done.stderr
