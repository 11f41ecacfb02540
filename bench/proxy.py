"""A 100 MB download through the proxy, and what the proxy costs a run that does not use it."""

import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fumehood
from bench.report import Row

SIZE = 100_000_000
BLOCK = bytes(1_000_000)
# Prints how long one download takes. The first, short one starts the proxy and loads the modules.
DOWNLOAD = """
import sys, time, urllib.request
urllib.request.urlopen(sys.argv[1]).read(1)
start, size = time.perf_counter(), 0
with urllib.request.urlopen(sys.argv[1]) as answer:
    while block := answer.read(1 << 20):
        size += len(block)
assert size == int(sys.argv[2])
print(time.perf_counter() - start)
"""
# Prints the median times to have a connection to the server: directly, and by asking the proxy.
CONNECT = """
import os, socket, statistics, sys, time
host, port = sys.argv[1].split(":")
def direct():
    return socket.create_connection((host, int(port)))
def tunnel():
    proxy = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
    proxy.sendall(f"CONNECT {host}:{port} HTTP/1.1\\r\\n\\r\\n".encode())
    assert b" 200 " in proxy.recv(100)
    return proxy
times = {direct: [], tunnel: []}
for _ in range(int(sys.argv[2])):
    for way, taken in times.items():
        start = time.perf_counter()
        with way():
            taken.append(1000 * (time.perf_counter() - start))
print(*map(statistics.median, times.values()))
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        try:
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % SIZE)
            for _ in range(SIZE // len(BLOCK)):
                self.wfile.write(BLOCK)
        except ConnectionError:
            pass


@contextmanager
def serving() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def download_row(executor: fumehood.Executor, level: str, host: str, rounds: int) -> Row:
    args = [f"http://{host}/", str(SIZE)]
    direct, proxied = [], []
    for _ in range(rounds):
        direct.append(
            float(subprocess.check_output([sys.executable, "-c", DOWNLOAD, *args], env={}))
        )
        proxied.append(float(executor.run(DOWNLOAD, args=args).stdout))
    ours, theirs = (SIZE / 1e6 / statistics.median(times) for times in (proxied, direct))
    return Row(
        f"100 MB through the proxy, {level}",
        ours / theirs,
        "of the direct speed",
        at_least=0.5,
        detail=f"{ours:.0f} MB/s against {theirs:.0f}",
    )


def connect_row(executor: fumehood.Executor, level: str, host: str, rounds: int) -> Row:
    direct, tunnel = map(float, executor.run(CONNECT, args=[host, str(rounds)]).stdout.split())
    return Row(
        f"a connection with no proxy settings, {level}",
        direct / tunnel,
        "times the time of a tunnel",
        detail=f"{direct:.2f} ms against {tunnel:.2f}",
    )


def unused_row(executor: fumehood.Executor, offline: fumehood.Executor, rounds: int) -> Row:
    times: dict[fumehood.Executor, list[float]] = {executor: [], offline: []}
    for _ in range(rounds):
        for each, taken in times.items():
            time.sleep(0.02)  # for the next spare
            start = time.perf_counter()
            if each.run("print(1)").isolation.warm:
                taken.append(1000 * (time.perf_counter() - start))
    on, off = (statistics.median(taken) for taken in times.values())
    return Row(
        "print(1) with the network on but unused",
        on / off,
        "times the time with it off",
        detail=f"{on:.2f} ms against {off:.2f}",
    )


def run(quick: bool) -> list[Row]:
    rows = []
    with serving() as host:
        network = {"allow": [host], "allow_private": ["127.0.0.1"]}
        for level in "namespaces", "landlock":
            with fumehood.Executor(policy={"isolation": level, "network": network}) as executor:
                rows.append(download_row(executor, level, host, 5 if quick else 15))
                rows.append(connect_row(executor, level, host, 50 if quick else 400))
        with fumehood.Executor(policy={"network": network}) as on, fumehood.Executor() as off:
            rows.append(unused_row(on, off, 40 if quick else 300))
    return rows
