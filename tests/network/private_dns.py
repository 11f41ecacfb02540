"""private_dns.py FOLDER COMMAND...: for new mount and network namespaces, with loopback alone.

Runs the command with a hosts file, a DNS server and web servers of its own, and then prints what
they were asked as JSON, to FOLDER/seen. Each web server answers with its own address, and
port 2525 greets and then echoes. If FOLDER
has an nsswitch.conf, that is used too.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
A, AAAA = 1, 28
# A name's answers in turn, of which the last stays.
ZONE = {
    "plain.test": [["127.0.0.1"]],
    "a.b.wild.test": [["127.0.0.1"]],
    "short.search.test": [["127.0.0.1"]],
    "unlisted.test": [["127.0.0.1"]],
    "inner.test": [["127.0.0.2"]],
    "mixed.test": [["127.0.0.2", "127.0.0.1"]],
    "rebinding.test": [["127.0.0.1"], ["127.0.0.2"]],
    "second.test": [["127.0.0.3", "127.0.0.1"]],
    "ninth.test": [["127.0.0.1"] * 8 + ["127.0.0.2"]],
    "half.test": [["127.0.0.2"]],
    "six.search.test": [[]],
}
ZONE_6 = {"six.search.test": ["::1"]}
NO_ANSWER = {("half.test", AAAA)}
seen = {"lookups": [], "requests": []}


def answer(query):
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1 : at + 1 + query[at]].decode())
        at += 1 + query[at]
    name = ".".join(labels)
    (kind,) = struct.unpack_from("!H", query, at + 1)
    if (name, kind) in NO_ANSWER:
        return None
    addresses = ZONE_6.get(name, [])
    if kind == A:
        seen["lookups"].append(name)
        turns = ZONE.get(name, [[]])
        addresses = turns.pop(0) if len(turns) > 1 else turns[0]
    head = query[:2] + struct.pack(
        "!5H", 0x8180 if name in ZONE else 0x8183, 1, len(addresses), 0, 0
    )
    packed = [
        socket.inet_pton(socket.AF_INET6 if ":" in a else socket.AF_INET, a) for a in addresses
    ]
    records = [struct.pack("!3HIH", 0xC00C, kind, 1, 0, len(data)) + data for data in packed]
    return head + query[12 : at + 5] + b"".join(records)


def serve_dns(server):
    while True:
        query, peer = server.recvfrom(512)
        if reply := answer(query):
            server.sendto(reply, peer)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = self.server.server_address[0]
        seen["requests"].append([address, self.path])
        self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{address}".encode())


class Greeter(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"welcome")
        while data := self.request.recv(4096):
            self.wfile.write(data)


class Site(ThreadingTCPServer):
    """Not an HTTPServer, which would look its own name up."""

    daemon_threads = True


def main(folder, *command):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    assert os.readlink("/proc/self/ns/mnt") != os.environ["OUTER_MOUNTS"]
    files = {
        "hosts": "127.0.0.1 Listed.test\n::1 listed-six.test\n",
        "resolv.conf": "nameserver 127.0.0.1\nsearch search.test\n",
    }
    for name, text in files.items():
        Path(folder, name).write_text(text)
    for name in *files, "nsswitch.conf":
        if Path(folder, name).exists():
            subprocess.run(["mount", "--bind", Path(folder, name), f"/etc/{name}"], check=True)
    dns = socket.socket(type=socket.SOCK_DGRAM)
    fcntl.ioctl(dns, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    sites = [Site((address, 80), Handler) for address in ("127.0.0.1", "127.0.0.2")]
    sites.append(Site(("127.0.0.1", 2525), Greeter))
    dns.bind(("127.0.0.1", 53))
    threading.Thread(target=serve_dns, args=(dns,), daemon=True).start()
    for site in sites:
        threading.Thread(target=site.serve_forever, daemon=True).start()
    status = subprocess.run(command).returncode
    Path(folder, "seen").write_text(json.dumps(seen))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
