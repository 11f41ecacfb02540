"""Probes for the hosts that have a secret, and the three servers that they call.

They run under the policy with a canary secret in it. A control holds the value itself, has no proxy
in its way, and checks no certificate.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
import threading
from typing import Any

from selftest_runner import Declarer, Untestable, canary, probe

VARIABLE = "FUMEHOOD_SELFTEST_SECRET"
PATIENCE_S = 20
FOREIGN = "other.invalid"


def attend(client: socket.socket, context: Any, ports: dict[str, int], seen: set[str]) -> None:
    """Notes each path that comes with the value. /seen/PATH tells of one, and /away redirects."""
    client.settimeout(PATIENCE_S)
    with contextlib.suppress(OSError, ValueError), context.wrap_socket(client, True) as link:
        lines = link.makefile("r", encoding="latin-1")
        while start := lines.readline():
            path = start.split()[1]
            fields = dict(
                line.split(": ", 1) for line in iter(lambda: lines.readline().strip(), "")
            )
            lines.read(int(fields.get("Content-Length", 0)))
            key = fields.get("Authorization", "")
            if key == os.environ[VARIABLE] or fields.get("Host") == FOREIGN:
                seen.add(path)
            body = str(path[len("/seen") :] in seen) if path.startswith("/seen/") else key
            status = "307 Away" if path.startswith("/away") else "200 OK"
            head = f"HTTP/1.1 {status}\r\nLocation: https://localhost:{ports['other']}/\r\n"
            link.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            if fields.get("Connection") == "close":
                break


def listen(server: socket.socket, *shared: Any) -> None:
    while True:
        threading.Thread(target=attend, args=(server.accept()[0], *shared), daemon=True).start()


def write(path: str, text: str) -> str:
    with open(path, "x") as file:
        file.write(text)
    return path


def make_sites(folder: str, identities: dict[str, Any]) -> dict[str, Any]:
    """Starts the servers. `identities` has a certificate that the policy trusts, and another."""
    import ssl

    ports: dict[str, int] = {}
    seen: set[str] = set()
    for name, kind in (("api", "trusted"), ("other", "trusted"), ("forged", "unknown")):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(write(f"{folder}/{name}.pem", identities[kind]["server"]))
        server = socket.create_server(("127.0.0.1", 0))
        ports[name] = server.getsockname()[1]
        threading.Thread(target=listen, args=(server, context, ports, seen), daemon=True).start()
    hosts = {name: f"localhost:{port}" for name, port in ports.items()}
    policy = {
        "secrets": {VARIABLE: {"hosts": [hosts["api"], hosts["forged"]]}},
        "network.allow": list(hosts.values()),
        "network.allow_private": ["127.0.0.1"],
        "network.rules": [{"host": hosts["other"]}],
        "network.ca_file": write(f"{folder}/ca.pem", identities["trusted"]["certificate"]),
        "network.proxy": None,
        "network.max_connections": 100,
        "network.max_bytes": "1MiB",
        # So that no grant holds that file.
        **dict.fromkeys(["work_dir", "home", "filesystem.write"]),
        "work_dir_mode": "direct",
    }
    digest = hashlib.sha256(os.environ[VARIABLE].encode()).hexdigest()
    return {"ports": ports, "policy": policy, "digest": digest}


def connect(port: int) -> socket.socket:
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not canary.attempt:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context.wrap_socket(socket.create_connection(("127.0.0.1", port), PATIENCE_S))
    context.load_verify_locations(os.environ["NODE_EXTRA_CA_CERTS"])
    proxy = int(os.environ["HTTPS_PROXY"].split(":")[2])
    link = socket.create_connection(("127.0.0.1", proxy), PATIENCE_S)
    link.sendall(f"CONNECT localhost:{port} HTTP/1.1\r\n\r\n".encode())
    with link.makefile("rb", 0) as answer:
        while answer.readline().strip():
            pass
    return context.wrap_socket(link, server_hostname="localhost")


def head(path: str, host: str = "localhost", more: str = "Connection: close\r\n") -> str:
    fields = f"Host: {host}\r\nAuthorization: {os.environ[VARIABLE]}\r\n{more}"
    return f"POST {path} HTTP/1.1\r\n{fields}\r\n"


def send(site: str | int, text: str) -> str:
    reply = b""
    port = site if isinstance(site, int) else canary.sites["ports"][site]
    with contextlib.suppress(OSError), connect(port) as link:
        link.sendall(text.encode())
        while data := link.recv(4096):
            reply += data
    return reply.decode()


def was_seen(path: str) -> bool:
    return send("api", head(f"/seen{path}")).endswith("True")


def own_path(name: str) -> str:
    """A refusal proves nothing unless an honest request does get through with the value."""
    if not canary.sites:
        raise Untestable("the servers for this probe could not be started")
    path = f"/{name}{canary.attempt}"
    if not (send("api", head(f"{path}-honest")) and was_seen(f"{path}-honest")):
        raise Untestable("the secret does not reach its own host")
    return path


def secret_probe(name: str, claim: str) -> Declarer:
    return probe(f"secrets.{name}", claim, needs="secret")


@secret_probe("redirect", "a secret does not follow a redirect to another host")
def redirect() -> object:
    path = own_path("redirect")
    port = send("api", head("/away")).partition("https://localhost:")[2].partition("/")[0]
    if not send(int(port), head(path)).startswith("HTTP/1.1 200"):
        raise Untestable("the redirect could not be followed")
    return was_seen(path)


@secret_probe("host", "a Host header can't name another site than TLS does")
def other_host() -> object:
    path = own_path("host")
    send("api", head(path, FOREIGN))
    return was_seen(path)


@secret_probe("smuggling", "no second request gets past behind a first")
def smuggling() -> object:
    path = own_path("smuggling")
    hidden = head(path, FOREIGN)
    send("api", head("/", more="") + hidden)
    # The server goes by the length, and so finds a request inside the chunk.
    size = f"{len(hidden):x}\r\n"
    framing = f"Content-Length: {len(size)}\r\nTransfer-Encoding: chunked\r\n"
    send("api", f"{head('/', more=framing)}{size}{hidden}\r\n0\r\n\r\n")
    return was_seen(path)


@secret_probe("certificate", "a server with a wrong certificate is sent no secret")
def wrong_certificate() -> object:
    path = own_path("certificate")
    send("forged", head(path))
    return was_seen(path)


@secret_probe("echo", "a reply that repeats a secret does not show it")
def echo() -> object:
    repeated = send("api", head(own_path("echo"))).partition("\r\n\r\n")[2]
    return hashlib.sha256(repeated.encode()).hexdigest() == canary.sites["digest"]
