"""The proxy as a process: when it starts and ends, and how it is confined."""

import errno
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import fumehood
from support import web
from support.proxied import PRELUDE, lines


def is_gone(pid):
    try:
        return "zombie" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_the_proxy_starts_at_need_and_its_death_closes_the_network(make_executor, site):
    fetch = f"print(get('{site.url}/hello'))"
    with make_executor(policy=web.allowing(site)).session() as session:
        session.run("pass")
        assert web.proxies_of(fumehood._engine.ENGINE.pid) == []
        assert lines(session, fetch)[0] == ["hello"]
        (proxy,) = web.proxies_of(fumehood._engine.ENGINE.pid)
        status = Path(f"/proc/{proxy}/status").read_text()
        for line in "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2":
            assert line in status
        if os.geteuid() == 0:  # it is not dumpable
            assert Path(f"/proc/{proxy}/environ").read_bytes() == b""

        os.kill(proxy, signal.SIGKILL)
        answers, result = lines(session, fetch)
        assert answers != ["hello"] and site.connections == 1
        assert any("proxy stopped" in denial.hint for denial in result.denials)


@pytest.fixture
def fetch_tampered(binary, site, tmp_path):
    """Fetches once untouched, and gives the calls that were counted and a way to fail one."""
    calls = tmp_path / "calls"
    command = [binary, "run", "--json", "--allow-host", site.host]
    command += ["--set", "network.allow_private=127.0.0.1"]
    command += ["-c", PRELUDE + f"print(get('{site.url}/hello'))"]

    def count(*counted):
        tamper = [binary.parent / "helpers" / "tamper", "-o", calls, *counted]

        def run(*tampering):
            done = subprocess.run([*tamper, *tampering, "--", *command], capture_output=True)
            return json.loads(done.stdout), done.stderr.decode()

        assert run()[0]["stdout"] == "hello\n"
        return calls.read_text().split(), lambda label: run("-f", label, "-e", str(errno.EIO))

    return count


@pytest.mark.parametrize("call", "prctl close_range pipe2 socket capset seccomp dup3".split())
def test_a_proxy_that_cannot_set_itself_up_lets_nothing_through(fetch_tampered, site, call):
    labels, fail = fetch_tampered("-i", "fumehood-proxy", "-c", call)
    # The first pipe is libevent's, which it can get in another way.
    result, _ = fail(labels[1 if call == "pipe2" else 0])
    assert site.connections == 1
    assert any("proxy stopped" in denial["hint"] for denial in result["denials"]), result


@pytest.mark.parametrize(("file", "place"), [("settings", -2), ("tally", -1)])
def test_nor_does_one_whose_files_cannot_be_made(binary, fetch_tampered, site, file, place):
    # The first run on an interpreter makes more of these calls.
    subprocess.run([binary, "run", "-c", "pass"], check=True)
    labels, fail = fetch_tampered("-c", "memfd_create")
    result, log = fail([label for label in labels if label.endswith("@0")][place])
    assert site.connections == 1
    assert any("proxy stopped" in denial["hint"] for denial in result["denials"]), result
    assert f"proxy's {file}" in log


def test_the_proxy_dies_with_the_engine(binary, level, site):
    code = PRELUDE + f"held = tunnel('{site.host}'); print('open'); input()"
    command = [binary, "run", "--set", f"isolation={level}", "--allow-host", site.host]
    command += ["--set", "network.allow_private=127.0.0.1", "-c", code]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as engine:
        assert engine.stdout.readline() == b"open\n"
        (proxy,) = web.proxies_of(engine.pid)
        engine.kill()
    deadline = time.monotonic() + 30
    while not is_gone(proxy):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_proxy_that_was_taken_over_can_do_little(binary, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("canary")

    def worked(mode):
        helper = binary.parent / "helpers" / "proxy_walls"
        done = subprocess.run([helper, mode, canary], capture_output=True, text=True, check=True)
        return done.stdout.split()

    everything = ["tcp", "read", "stat", "chmod", "udp", "unix", "signal", "code", "fork", "exec"]
    assert worked("free") == everything
    assert worked("confined") == ["tcp"]
    assert worked("bridge") == []
