"""`fumehood selftest` tells the truth: about loose policies, dead controls and servers."""

import json
import os
import pty
import signal
import subprocess
import time

import pytest

from support import hosts
from support.selftest import leftovers, with_status

LOOSENINGS = {
    "read": (
        ["--read", "{TMPDIR}"],
        ["files.read", "files.list", "files.symlink"],
        ["files.read_home", "files.write", "files.chmod"],
    ),
    "write": (
        ["--set", "filesystem.write=[{TMPDIR}]"],
        ["files.write", "files.create", "files.remove", "files.truncate", "files.times"],
        ["files.read_home"],
    ),
    "variable": (
        ["--set", "env_pass=[FUMEHOOD_SELFTEST_SECRET]"],
        ["environment.variable"],
        ["environment.descriptors"],
    ),
    "any host": (
        ["--allow-host", "any"],
        ["network.proxy_unlisted"],
        ["network.proxy_loopback", "network.tcp"],
    ),
    "private addresses": (
        ["--allow-host", "any", "--set", "network.allow_private=[127.0.0.1]"],
        ["network.proxy_loopback"],
        ["network.unix"],
    ),
    "limits": (
        ["--set", "limits.open_files=unlimited", "--set", "limits.output=unlimited"],
        ["limits.open_files", "limits.output"],
        ["limits.file_size"],
    ),
    "commands": (
        ["--profile", "strict", "--set", "allowed_commands=any"],
        ["commands.unlisted", "commands.memfd", "commands.loader"],
        ["commands.noexec"],
    ),
}


@pytest.mark.parametrize("name", LOOSENINGS)
def test_loosening_the_policy_fails_the_matching_probes(selftest, places, name):
    options, breached, held = LOOSENINGS[name]
    report = selftest(*(option.format(**places) for option in options), *breached, *held, status=1)
    assert set(with_status(report, "breach")) == set(breached)
    assert set(with_status(report, "passed")) == set(held)


def test_a_probe_with_no_control_is_not_passed(cli, places):
    done = cli("selftest", "files.read_home", env={**places, "HOME": "/nonexistent"})
    assert done.returncode == 125
    assert done.stdout.startswith("not tested  files.read_home")
    assert "0 passed, 1 not tested, 0 breached" in done.stdout


def test_an_unknown_probe_is_a_wrong_call(cli, places):
    done = cli("selftest", "fils", env=places)
    assert (done.returncode, done.stdout) == (125, "")
    assert "'fils'" in done.stderr


def test_a_terminal_gets_a_bar_and_a_table(cli, places):
    ours, theirs = pty.openpty()
    done = cli("selftest", "--read", places["TMPDIR"], "files.read", env=places, stderr=theirs)
    os.close(theirs)
    assert b"] 0/1 files" in os.read(ours, 4096)
    os.close(ours)
    assert done.returncode == 1
    assert done.stdout.startswith("BREACH      files.read")


def test_canaries_go_even_if_selftest_is_killed(binary, places):
    command = [binary, "selftest", "limits.timeout"]
    with subprocess.Popen(command, env=os.environ | places, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() == b"[0/1] limits\n"
        assert leftovers(places)
        process.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 30
    while leftovers(places) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert leftovers(places) == []


def test_a_server_is_tested_under_its_own_policy(binary, level, selftest, places, open_path):
    """Its validator rejects the probes as runs, which must not count as walls that held."""
    address = f"unix:{open_path}/api.sock"
    loose = ["--read", places["HOME"], "--set", "limits.open_files=unlimited"]
    loose += ["--set", f"isolation={level}"]
    command = [binary, "serve", "--listen", address, "--profile", "strict", *loose]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while not (open_path / "api.sock").exists():
                assert server.poll() is None
                time.sleep(0.02)
            groups = ["files", "environment", "limits.open_files", "limits.file_size"]
            report = selftest("--server", address, *groups, status=1)
        finally:
            server.terminate()
    assert set(with_status(report, "breach")) == {"files.read_home", "limits.open_files"}
    assert {"files.read", "limits.file_size"} <= set(with_status(report, "passed"))
    assert "environment.variable" in with_status(report, "not_tested")


def test_a_small_container_has_room_for_it_and_its_server():
    """50 tasks and 256 MiB for both, under Docker's filter, with no cgroup that they can write."""
    with hosts.staged(hosts.Host(("docker", "user"))) as stage, hosts.own_cgroups(stage) as cgroups:
        bounds = {"pids.max": 50, "memory.limit_in_bytes": 256 << 20}
        files = [cgroup / name for cgroup in cgroups for name in bounds if (cgroup / name).exists()]
        if len(files) < len(bounds):
            pytest.skip("needs writable v1 cgroups for pids and memory")
        for file in files:
            file.write_text(str(bounds[file.name]))
        socket = stage.make_folder() / "api.sock"
        with stage.start(stage.binary, "serve", "--listen", f"unix:{socket}") as server:
            try:
                while not socket.exists():
                    assert server.poll() is None
                    time.sleep(0.02)
                done = stage.call(stage.binary, "selftest", "--json", "--server", f"unix:{socket}")
                tasks = next(file for file in files if file.name == "pids.max").parent
                refused = (tasks / "pids.events").read_text()
            finally:
                server.terminate()
    assert done.stdout, done.stderr
    assert refused == "max 0\n"  # the spares left room for every fork
    report = json.loads(done.stdout)
    assert (done.returncode, with_status(report, "breach")) == (0, {})
    assert report["summary"]["passed"] >= 60
    limits = {"limits.memory", "limits.processes", "limits.disk", "leftovers.daemon"}
    assert limits <= set(with_status(report, "passed")), with_status(report, "not_tested")
