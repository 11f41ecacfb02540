"""A server goes on while nobody reads its standard error."""

import fcntl
import http.client
import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.service import wait_for


def get(address, path):
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(20)
        client.connect(str(address))
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        reply = http.client.HTTPResponse(client)
        reply.begin()
        assert reply.status == 200
        return reply.read().decode()


def reloads(address):
    return int(re.search(r"^fumehood_rotations_total (\d+)", get(address, "/metrics"), re.M)[1])


@contextmanager
def stalled_server(binary, folder):
    config, address = folder / "config.yaml", folder / "s"
    config.write_text("audit: {sink: off}")
    reading, writing = os.pipe()
    os.write(writing, b"\n" * fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ))
    command = [binary, "serve", "--config", config, "--listen", f"unix:{address}"]
    with subprocess.Popen(command, stderr=writing) as server, open(reading) as errors:
        os.close(writing)
        try:
            wait_for(lambda: str(address) in Path("/proc/net/unix").read_text(), "its socket")
            yield server, address, errors
        finally:
            server.kill()


def test_it_serves_and_stops(binary, tmp_path):
    with stalled_server(binary, tmp_path) as (server, address, _):
        assert get(address, "/healthz")
        server.terminate()
        assert server.wait(20) == 0


@pytest.mark.lengthy
def test_lines_wait_for_the_reader_and_those_too_many_are_counted(binary, tmp_path):
    with stalled_server(binary, tmp_path) as (server, address, errors):
        assert get(address, "/healthz")
        (tmp_path / "config.yaml").write_text('"' + "\\x01" * 100 + '": 1')
        for done in range(400):
            server.send_signal(signal.SIGHUP)
            while reloads(address) == done:
                pass
        lines = []
        while "were dropped" not in (line := errors.readline()):
            assert line
            lines += [line] if line.strip() else []
        assert lines[0].startswith("fumehood: listening on")
        assert all(each.startswith("fumehood: keeping the old config") for each in lines[1:])
        assert int(re.search(r"\d+", line)[0]) == 400 - len(lines[1:])
