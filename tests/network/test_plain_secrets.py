"""Plain HTTP to a secret's host, at an address that looks public in a private network."""

import json
import sys
from pathlib import Path

import pytest

from support import api

# With the first on loopback, the second is local too, and yet not one of the host's own.
OWN, PUBLIC = "192.31.196.1", "192.31.196.2"
SERVE = f"""
import fcntl, socket, struct, subprocess, sys, threading
from socketserver import StreamRequestHandler, TCPServer
SIOCSIFADDR = 0x8916
address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton({OWN!r}))
fcntl.ioctl(socket.socket(), SIOCSIFADDR, address)
class Printer(StreamRequestHandler):
    def handle(self):
        while line := self.rfile.readline().strip():
            if line.startswith(b"Authorization"):
                print(line.split()[-1].decode(), flush=True)
        self.wfile.write(b"HTTP/1.0 204 Seen\\r\\n\\r\\n")
threading.Thread(target=TCPServer(({PUBLIC!r}, 80), Printer).serve_forever, daemon=True).start()
sys.exit(subprocess.run(sys.argv[1:]).returncode)
"""
CALLS = f"""
call(to_proxy(), "http://{PUBLIC}/")
call(connect("{PUBLIC}:80", None), "/")
"""


@pytest.mark.parametrize("is_listed", [False, True])
def test_the_value_goes_only_to_a_listed_address(binary, level, tmp_path, privately, is_listed):
    policy = Path(tmp_path, "policy.json")
    network = {"allow_private": [PUBLIC] if is_listed else []}
    policy.write_text(json.dumps({"isolation": level, "network": network}))
    run = [binary, "run", "--policy", policy, "--secret", f"KEY@{PUBLIC}", "-c", api.CLIENT + CALLS]
    output, _ = privately(sys.executable, "-c", SERVE, *run, KEY=api.VALUE)
    expected = api.VALUE if is_listed else "fumehood-placeholder-KEY-"
    assert [key.startswith(expected) for key in output.split()] == [True, True]
