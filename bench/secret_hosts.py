"""What it costs to have the proxy end TLS and fill in a secret."""

import os
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fumehood
from bench.report import Row

VALUE = "sk-bench-0123456789abcdefghijklmnopqrstuvwxyz"
BLOCK = os.urandom(1_000_000)
BLOCKS = 100
# Prints the time of the first request, of one on the open connection, and of a download.
CLIENT = """
import http.client, os, ssl, statistics, sys, time
context, proxy = ssl.create_default_context(), os.environ.get("https_proxy")
link = http.client.HTTPSConnection(proxy[7:] if proxy else sys.argv[1], context=context)
if proxy:
    link.set_tunnel(sys.argv[1])
def fetch(path, room=bytearray(1 << 20)):
    start = time.perf_counter()
    link.request("GET", path, headers={"Authorization": os.environ["KEY"]})
    reply = link.getresponse()
    assert reply.status == 200
    while reply.readinto(room):
        pass
    return time.perf_counter() - start
print(fetch("/"), statistics.median(fetch("/") for _ in range(300)), fetch("/large"))
"""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        status = 200 if self.headers["Authorization"] == VALUE else 401
        head = b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n"
        if self.path == "/":
            self.wfile.write(head % (status, 2) + b"{}")
            return
        self.wfile.write(head % (status, BLOCKS * len(BLOCK)))
        for _ in range(BLOCKS):
            self.wfile.write(BLOCK)


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
        "-addext subjectAltName=DNS:localhost -keyout key.pem -out ca.pem".split(),
        cwd=folder,
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"localhost:{server.server_port}"
        finally:
            server.shutdown()


def medians(outputs: list[str]) -> list[float]:
    columns = zip(*(map(float, output.split()) for output in outputs), strict=True)
    return [1000 * statistics.median(column) for column in columns]


def level_rows(level: str, host: str, folder: Path, rounds: int) -> list[Row]:
    network = {"allow": [host], "allow_private": ["127.0.0.1"], "ca_file": str(folder / "ca.pem")}
    secrets = {"KEY": {"hosts": [host], "from_file": str(folder / "value")}}
    env = {"KEY": VALUE, "SSL_CERT_FILE": str(folder / "ca.pem")}
    direct, proxied = [], []
    with fumehood.Executor(
        policy={"isolation": level, "network": network, "secrets": secrets}
    ) as ex:
        for _ in range(rounds):
            command = [sys.executable, "-c", CLIENT, host]
            direct.append(subprocess.check_output(command, env=env, text=True))
            proxied.append(ex.run(CLIENT, args=[host]).stdout)
    (first, kept, large), (our_first, our_kept, our_large) = medians(direct), medians(proxied)
    size = BLOCKS * len(BLOCK) / 1000
    return [
        Row(
            f"a kept-alive request with a secret, {level}",
            our_kept - kept,
            "ms more than direct",
            at_most=0.5,
            detail=f"{our_kept:.2f} ms against {kept:.2f}",
        ),
        Row(
            f"100 MB from a host with a secret, {level}",
            large / our_large,
            "of the speed of direct TLS",
            at_least=0.5,
            detail=f"{size / our_large:.0f} MB/s against {size / large:.0f}",
        ),
        Row(
            f"a run's first request with a secret, {level}",
            our_first - first,
            "ms more than direct",
            detail=f"{our_first:.1f} ms against {first:.1f}",
        ),
    ]


def run(quick: bool) -> list[Row]:
    with tempfile.TemporaryDirectory() as name, serving(folder := Path(name)) as host:
        (folder / "value").write_text(VALUE)
        levels = ("namespaces", "landlock")
        return [
            row for each in levels for row in level_rows(each, host, folder, 3 if quick else 15)
        ]
