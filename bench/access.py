"""A keystroke's echo under --tty, and a download through a forwarded port."""

import hashlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fumehood
from bench.report import Row

SIZE = 200_000_000
TOKEN = "benchmark"
SERVER = f"""
import socket, threading
listener = socket.create_server(("127.0.0.1", 0))
def serve(block=bytes(1_000_000)):
    while True:
        with listener.accept()[0] as peer:
            for _ in range({SIZE} // len(block)):
                peer.sendall(block)
threading.Thread(target=serve).start()
print(listener.getsockname()[1], flush=True)
"""
# It echoes for itself, as a shell or an editor does, so each key goes all the way in and out.
ECHOES = ["sh", "-c", "stty raw -echo; printf .; exec cat"]


@contextmanager
def serving(level: str) -> Iterator[str]:
    """The address of a server on loopback."""
    digest = hashlib.sha256(TOKEN.encode()).hexdigest()
    config = {"isolation": level, "tenants": {"bench": {"token_sha256": digest}}}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "config.json")).write_text(json.dumps(config))
        command = [os.environ["FUMEHOOD_BINARY"], "serve", "--config", str(path)]
        command += ["--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert server.stderr
                yield next(line for line in server.stderr if "listening on" in line).split()[-1]
            finally:
                server.terminate()


def echo_row(where: str, flags: list[str], rounds: int) -> Row:
    outer, inner = os.openpty()
    command = [os.environ["FUMEHOOD_BINARY"], "exec", "--tty", *flags, "--", *ECHOES]
    env = {**os.environ, "FUMEHOOD_TOKEN": TOKEN}
    times = []
    with subprocess.Popen(command, stdin=inner, stdout=inner, stderr=inner, env=env) as process:
        os.close(inner)
        try:
            assert os.read(outer, 1) == b"."
            for _ in range(rounds):
                time.sleep(0.005)  # as for a person, everything is asleep when the key comes
                start = time.perf_counter()
                os.write(outer, b"k")
                assert os.read(outer, 1) == b"k"
                times.append(1000 * (time.perf_counter() - start))
        finally:
            process.terminate()
    os.close(outer)
    detail = f"95th percentile {statistics.quantiles(times, n=20)[-1]:.2f} ms"
    return Row(f"a keystroke's echo, {where}", statistics.median(times), "ms", None, 2, detail)


def download(port: int) -> float:
    room, size, start = bytearray(1 << 20), 0, time.perf_counter()
    with socket.create_connection(("127.0.0.1", port)) as connection:
        while got := connection.recv_into(room):
            size += got
    assert size == SIZE
    return time.perf_counter() - start


def port_row(where: str, executor: fumehood.Executor, direct_port: int, rounds: int) -> Row:
    with executor, executor.session() as session:
        forward = session.forward(int(session.run(SERVER).stdout))
        pairs = [(download(forward.port), download(direct_port)) for _ in range(rounds)]
    ours, theirs = (SIZE / 1e6 / statistics.median(times) for times in zip(*pairs, strict=True))
    return Row(
        f"200 MB through a forwarded port, {where}",
        ours / theirs,
        "of the direct speed",
        at_least=0.5,
        detail=f"{ours:.0f} MB/s against {theirs:.0f}",
    )


def run(quick: bool) -> list[Row]:
    keys, downloads = (40, 3) if quick else (500, 15)
    rows = []
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as direct:
        try:
            assert direct.stdout
            port = int(direct.stdout.readline())
            for level in "namespaces", "landlock":
                rows.append(echo_row(level, ["--set", f"isolation={level}"], keys))
                executor = fumehood.Executor(policy={"isolation": level})
                rows.append(port_row(level, executor, port, downloads))
            with serving("namespaces") as address:
                rows.append(echo_row("on a server", ["--server", address], keys))
                executor = fumehood.Executor(url=f"http://{address}", token=TOKEN)
                rows.append(port_row("on a server", executor, port, downloads))
        finally:
            direct.kill()
    return rows
