"""Programs that need a loopback, /proc and names, unchanged."""

import sys

import pytest

ROOMY = {"limits": {"memory": "2GiB", "processes": 512, "open_files": 1024}}


@pytest.fixture
def output_of(make_executor):
    def run(code, **options):
        executor = make_executor(policy=ROOMY, python=sys.executable)
        result = executor.run(code, timeout=100, **options)
        assert result.ok, result.stdout + result.stderr
        return result.stdout

    return run


def test_duckdb_and_psutil_in_a_child(output_of):
    child = """
import duckdb, os, psutil, subprocess
sleeper = subprocess.Popen(["sleep", "60"], stdout=subprocess.DEVNULL)
print(duckdb.sql("select 42").fetchall(), [each.name() for each in psutil.Process().children()])
"""
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], check=True)"
    assert output_of(code) == "[(42,)] ['sleep']\n"


def test_a_jupyter_kernel(output_of):
    code = """
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(startup_timeout=90)
client.execute_interactive("print(6 * 7)", timeout=60)
manager.shutdown_kernel(now=True)
"""
    assert output_of(code) == "42\n"


SUITE = b"""
import asyncio, http.server, multiprocessing.managers, threading, urllib.request
import pytest

@pytest.mark.parametrize("round", range(120))
def test_http(round):
    address, handler = ("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler
    with http.server.HTTPServer(address, handler) as server:
        threading.Thread(target=server.handle_request).start()
        assert urllib.request.urlopen(f"http://localhost:{server.server_port}/").status == 200

def test_asyncio():
    async def main():
        server = await asyncio.start_server(lambda _, out: out.write(b"a"), "localhost", 0)
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname()[:2])
        return await reader.read(1)
    assert asyncio.run(main()) == b"a"

def test_manager():
    with multiprocessing.managers.SyncManager(("127.0.0.1", 0)) as manager:
        assert manager.list([1])[0] == 1
"""


def test_a_pytest_suite_that_starts_servers(output_of):
    code = "import pytest; raise SystemExit(pytest.main(['-q', 'test_suite.py']))"
    assert "122 passed" in output_of(code, files={"test_suite.py": SUITE})


def test_headless_chromium_loads_a_page_of_the_runs(output_of):
    code = """
import http.server, subprocess, threading
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
subprocess.run(
    ["/usr/lib/chromium/chromium", "--headless", "--no-sandbox", "--disable-gpu",
     "--disable-background-networking", "--disable-component-update",
     "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
     "--dump-dom", f"http://127.0.0.1:{server.server_port}/page.html"],
    check=True,
)
"""
    page = b"<body><script>document.body.append(6 * 7)</script></body>"
    assert "</script>42" in output_of(code, files={"page.html": page})
