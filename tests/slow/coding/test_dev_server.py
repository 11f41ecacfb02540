"""Vite in a session: started, fetched from the host, and read in its log."""

import signal
import time
import urllib.request

from support.service import serve_tenant

PATIENCE_S = 120


def read_until(process, wanted):
    log, deadline = "", time.monotonic() + PATIENCE_S
    while wanted not in log:
        assert time.monotonic() < deadline, log
        was_running = process.running
        output = process.read(timeout=1)
        log += output.stdout + output.stderr
        assert was_running or wanted in log, log
    return log


def fetch(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=PATIENCE_S) as answer:
        return answer.read().decode()


def policy_of(project):
    network = {"allow": [project.host], "allow_private": ["127.0.0.1"]}
    return {"profile": "coding", "work_dir": str(project.folder), "network": network}


def develop(executor):
    with executor.session() as session:
        shell = session.shell()
        installed = shell.run("npm ci")
        assert installed.ok, installed
        server = session.start(["npm", "run", "dev"])
        assert "5173" in read_until(server, "Local")
        with session.forward(5173) as port:
            assert "/@vite/client" in fetch(port.url)
            assert "a - b" in fetch(f"{port.url}/total.js")
            assert shell.run("sed -i 's/a - b/a + b/' total.js").ok
            read_until(server, "page reload")
            assert "a + b" in fetch(f"{port.url}/total.js")
        server.signal(signal.SIGTERM)
        assert server.wait(timeout=PATIENCE_S) is not None


def test_with_our_own_engine(make_executor, make_project):
    develop(make_executor(policy=policy_of(make_project("node"))))


def test_against_a_server(level, make_project):
    with serve_tenant({"isolation": level, **policy_of(make_project("node"))}) as server:
        develop(server.executor())
