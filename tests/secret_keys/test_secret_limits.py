"""Hosts with a secret, together with the proxy's other parts, and with forks and snapshots."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import fumehood
from support import api, web
from support.service import Service


def copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Company(api.Handler):
    """Answers plain requests itself, and tunnels to the one server `behind` it."""

    def do_CONNECT(self):
        with socket.create_connection(self.server.behind) as far:
            self.begin()
            threading.Thread(target=copy, args=(far, self.connection), daemon=True).start()
            copy(self.connection, far)
        self.close_connection = True


def test_behind_a_company_proxy_only_tls_carries_it(make_executor, sites, key_file, certificate):
    with api.serve(handler=Company) as company:
        company.behind = sites.api.server_address
        hosts = [sites.api, sites.plain]
        policy = api.with_secret(key_file, certificate, hosts, proxy=f"http://u:p@{company.host}")
        policy["network"]["allow_private"].append("::1")
        code = f"call({sites.api.host!r}, '/'); call(to_proxy(), '{sites.plain.url}/')"
        assert make_executor(policy).run(api.CLIENT + code).ok
    assert api.keys_seen(sites.api) == [f"Bearer {api.VALUE}"]
    assert "Proxy-Authorization" not in sites.api.requests[0][2]
    assert [path for _, path, _ in company.requests] == [sites.api.host, f"{sites.plain.url}/"]
    assert "placeholder" in api.keys_seen(company)[1]
    assert all("Proxy-Authorization" in headers for _, _, headers in company.requests)


def test_a_client_that_knows_of_no_proxy(ask, sites):
    assert ask("call(http.client.HTTPSConnection(API), '/').getheader('X-Key')") == "KEY"
    assert ask("call(http.client.HTTPSConnection(RULED), '/admin').status") == 403
    assert api.keys_seen(sites.api) == [f"Bearer {api.VALUE}"]


def test_more_connections_than_the_proxy_serves_at_once(ask):
    code = "[call(connect(PLAIN, None), '/unsized').status for _ in range(140)]"
    assert ask(code) == [200] * 140


@pytest.mark.parametrize("request_", ["'/big'", "'/', 'PUT', bytes(2 << 20)"])
def test_bytes_are_counted(make_executor, sites, key_file, certificate, request_):
    policy = api.with_secret(key_file, certificate, [sites.api], max_bytes="1MiB")
    code = f"assert call({sites.api.host!r}, {request_}).status == 200"
    result = make_executor(policy).run(api.CLIENT + code)
    assert not result.ok and "network.max_bytes" in result.denials[0].hint


def test_the_proxy_is_as_confined_as_any(ask):
    ask("call(API, '/').status")
    for proxy in (proxies := web.proxies_of(fumehood._engine.ENGINE.pid)):
        status = Path(f"/proc/{proxy}/status").read_text()
        for line in "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2":
            assert line in status
    assert proxies


def test_a_host_that_runs_no_program_from_memory_is_named_as_the_cause(binary, level):
    """The setting belongs to a namespace of processes, so only the new one has it."""
    # As pid 1 it waits for the rest, or its end would kill a keeper that has cgroups to remove.
    forbid = """[ $$ = 1 ] && echo 2 >/proc/sys/vm/memfd_noexec && "$@"; status=$?
        while [ $$ = 1 ] && set -- /proc/[0-9]* && [ $# -gt 1 ]; do sleep 0.01; done
        exit $status"""
    apart = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", forbid, "sh"]
    if subprocess.run([*apart, "true"], capture_output=True).returncode:
        pytest.skip("setting vm.memfd_noexec takes root and Linux 6.3")
    run = [*apart, binary, "run", "--set", f"isolation={level}", "-c", "print(1)"]
    options = {"env": os.environ | {"KEY": api.VALUE}, "capture_output": True, "text": True}
    assert subprocess.run(run, **options).stdout == "1\n"
    done = subprocess.run([*run, "--secret", "KEY@a.example"], **options)
    assert (done.returncode, done.stdout) == (125, "") and "vm.memfd_noexec must be" in done.stderr


def test_a_fork_and_a_later_engine_can_use_what_a_session_holds(
    binary, level, tmp_path, sites, key_file, certificate
):
    config = api.with_secret(key_file, certificate, [sites.api]) | {"tenants": {"acme": {}}}
    config |= {
        "isolation": level,
        "python": sys.executable,
        "snapshots.dir": str(tmp_path / "kept"),
    }
    use = f"call({sites.api.host!r}, '/'); print(open(os.environ['NODE_EXTRA_CA_CERTS']).read())"
    with Service(binary, tmp_path / "first", config) as first, first.executor() as executor:
        session = executor.session()
        before = session.run(api.CLIENT + use)
        (fork,) = session.fork(1)
        assert fork.run(use).stdout == before.stdout
        snapshot = session.snapshot()
    kept = [file.read_bytes() for file in (tmp_path / "kept").rglob("*") if file.is_file()]
    assert any(b"NODE_EXTRA_CA_CERTS" in each for each in kept)  # its variables are there
    for secret in api.VALUE.encode(), api.AUTHORITY_KEY_START, b"PRIVATE KEY-----\nM":
        assert not any(secret in each for each in kept)
    with Service(binary, tmp_path / "later", config) as later, later.executor() as executor:
        after = executor.session(snapshot=snapshot.id).run(use)
    assert after.ok and after.stdout != before.stdout, after.stderr
    assert api.keys_seen(sites.api) == [f"Bearer {api.VALUE}"] * 3
