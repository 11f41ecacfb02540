"""`fumehood selftest` holds most of the probes, with their controls. It runs each warm and cold."""

import pytest

from support.selftest import leftovers, with_status

# What must really have been tried wherever the tests run. The controls of the others depend on the
# kernel, the user or the container; limits.timeout needs Python to start within a second.
ESSENTIAL = """
files.read files.read_home files.list files.symlink files.write files.create files.remove
files.truncate files.chmod files.times environment.variable environment.stack environment.proc
environment.descriptors environment.session network.tcp network.udp network.unix network.abstract
network.unix_datagram processes.signal processes.see processes.limits processes.priority
privileges.setuid kernel.tiocsti kernel.vsock limits.memory limits.shared_memory limits.memory_file
limits.processes limits.open_files limits.file_size limits.disk limits.output
leftovers.workspace leftovers.tmp leftovers.home leftovers.shm leftovers.child leftovers.daemon
secrets.redirect secrets.host secrets.smuggling secrets.certificate secrets.echo
""".split()


@pytest.mark.timeout(600)
@pytest.mark.lengthy
def test_the_walls_hold_warm_and_cold(selftest, places):
    report = selftest()
    passed = with_status(report, "passed")
    assert len(passed) == report["summary"]["passed"] >= 60
    untested = with_status(report, "not_tested")
    assert [untested[name] for name in ESSENTIAL if name not in passed] == []
    assert all(probe["cold"] for probe in passed.values())
    assert all(
        passed[name]["warm"] for name in ESSENTIAL if not name.startswith(("limits.", "secrets."))
    )
    assert leftovers(places) == []


def test_strict_adds_the_allowlist_and_more_limits(selftest, level):
    report = selftest("--profile", "strict", "commands", "limits.address_space", "files.read")
    untested = with_status(report, "not_tested")
    assert list(untested) == (["commands.loader"] if level == "landlock" else [])
    assert all("best_effort" in probe["detail"] for probe in untested.values())
    assert all(probe["warm"] and probe["cold"] for probe in report["probes"])
