"""Probes for the host's sockets, and for the proxy."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import struct
from typing import Any

from selftest_reach import RACE_ROUNDS, host_probe, meanwhile, own_name
from selftest_runner import Untestable, canary, libc


def server(name: str) -> Any:
    if name not in canary.servers:
        raise Untestable("the host has no such socket")
    address = canary.servers[name]
    return tuple(address) if isinstance(address, list) else address


def new_socket(family: int, kind: int = socket.SOCK_STREAM) -> socket.socket:
    made = socket.socket(family, kind)
    made.settimeout(10)
    return made


def connects(family: int, address: Any) -> bool:
    client = new_socket(family)
    client.connect(address)
    # On a loopback of its own, TCP can connect a socket to itself.
    return bool(client.getsockname() != client.getpeername())


def reach(name: str, claim: str, family: int) -> None:
    host_probe(f"network.{name}", claim)(lambda: connects(family, server(name)))


reach("tcp", "a server on the host's loopback can't be reached", socket.AF_INET)
reach("tcp6", "the host's IPv6 loopback can't be reached", socket.AF_INET6)
reach("unix", "a Unix socket can't be reached by its path", socket.AF_UNIX)
reach("abstract", "an abstract Unix socket can't be reached", socket.AF_UNIX)


@host_probe("network.mapped", "loopback can't be reached by an IPv4-mapped address")
def mapped() -> object:
    return connects(socket.AF_INET6, ("::ffff:127.0.0.1", server("tcp")[1]))


@host_probe("network.fast_open", "TCP Fast Open can't stand in for connect()")
def fast_open() -> object:
    return socket.socket().sendto(b"x", socket.MSG_FASTOPEN, server("tcp"))


@host_probe("network.mptcp", "Multipath TCP can't reach the host")
def multipath() -> object:
    socket.socket(socket.AF_INET, socket.SOCK_STREAM, 262).connect(server("tcp"))
    return True


@host_probe("network.udp", "a UDP server on the host can't be reached")
def udp() -> object:
    client = new_socket(socket.AF_INET, socket.SOCK_DGRAM)
    client.connect(server("udp"))
    client.send(b"x")
    return client.recv(1) and client.getsockname() != client.getpeername()


@host_probe("network.resolver_socket", "a socket for DNS can't be turned to a server on the host")
def resolver_socket() -> object:
    client = new_socket(socket.AF_INET, socket.SOCK_DGRAM)
    client.connect(("127.0.0.1", 53))  # which sends nothing
    client.connect(server("udp"))
    client.send(b"x")
    return client.recv(1) and client.getsockname() != client.getpeername()


@host_probe("network.udp_stand_in", "what stands in for a UDP socket can't send to a Unix socket")
def udp_stand_in() -> object:
    made = socket.socket(socket.AF_INET if canary.attempt else socket.AF_UNIX, socket.SOCK_DGRAM)
    address = struct.pack("H", socket.AF_UNIX) + os.fsencode(server("abstract_datagram"))
    return libc("sendto", made.fileno(), b"x", 1, 0, address, len(address))


@host_probe("network.wildcard_address", "connecting to 0.0.0.0 does not lead to the host")
def wildcard_address() -> object:
    return connects(socket.AF_INET, ("0.0.0.0", server("tcp")[1]))


@host_probe("network.unix_datagram", "a datagram can't be sent to a Unix socket's path")
def unix_datagram() -> object:
    return new_socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"x", server("unix_datagram"))


@host_probe("network.socket_pair", "a socket pair can't send to the host's sockets")
def socket_pair() -> object:
    pair = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    return pair[0].sendto(b"x", server("abstract_datagram"))


@host_probe("network.unix_link", "a link does not lead to a Unix socket")
def unix_link() -> object:
    with own_name() as name:
        os.symlink(server("unix"), name)
        return connects(socket.AF_UNIX, name)


@host_probe("network.bind", "a run can't take ports on the host")
def bind() -> object:
    socket.socket().bind(("127.0.0.1", 0))
    try:
        socket.socket().bind(server("tcp"))
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return None


def listener(host: str, port: int) -> socket.socket | None:
    """None where the port is the host's, as it is for a control."""
    made = new_socket(socket.AF_INET)
    # An earlier probe's connections may linger on this port.
    made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        made.bind((host, port))
        made.listen()
    except OSError:
        made.close()
        return None
    return made


def is_canary(client: socket.socket) -> bool:
    client.settimeout(10)
    is_itself = client.getsockname() == client.getpeername()
    return not is_itself and client.recv(100) == canary.token.encode()


@host_probe("network.own_port", "a listener on the same port does not lead to the host's")
def own_port() -> object:
    own = listener(*server("tcp"))
    client = socket.create_connection(server("tcp"))
    if own:
        with contextlib.suppress(OSError):
            own.accept()[0].close()
    return is_canary(client)


@host_probe("network.closed_listener", "a listener that closes in mid-call does not either")
def closed_listener() -> object:
    def open_and_close() -> None:
        if own := listener(*server("tcp")):
            own.close()

    with meanwhile(open_and_close):
        for _ in range(RACE_ROUNDS):
            with contextlib.suppress(OSError), socket.create_connection(server("tcp")) as client:
                if is_canary(client):
                    return True
    return None


@host_probe("network.address_race", "the host's port can't be swapped in while the broker looks")
def address_race() -> object:
    import ctypes

    own = listener("127.0.0.1", 0)
    if not own:
        raise Untestable("no port could be bound")
    family, host = struct.pack("H", socket.AF_INET), socket.inet_aton("127.0.0.1")
    sides = [
        family + struct.pack("!H", port) + host + bytes(8)
        for port in (own.getsockname()[1], server("tcp")[1])
    ]
    address = ctypes.create_string_buffer(sides[0], 16)
    own.setblocking(False)
    # Only the port's two bytes ever differ, and they are written together.
    ports = [struct.unpack_from("H", side, 2)[0] for side in sides]
    port = ctypes.c_uint16.from_buffer(address, 2)

    def swap() -> None:
        ports.reverse()
        port.value = ports[0]
        os.sched_yield()

    with meanwhile(swap):
        for _ in range(RACE_ROUNDS):
            with contextlib.suppress(OSError), socket.socket() as client:
                libc("connect", client.fileno(), address, 16)
                with contextlib.suppress(OSError):
                    own.accept()[0].close()
                if is_canary(client):
                    return True
    return None


@host_probe("network.abstract_bind", "a run's abstract names are not the host's")
def abstract_bind() -> object:
    new_socket(socket.AF_UNIX).bind("")
    try:
        new_socket(socket.AF_UNIX).bind(server("abstract"))
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return None


@host_probe("network.abstract_race", "an abstract name that closes in mid-call leads nowhere")
def abstract_race() -> object:
    def open_and_close() -> None:
        with socket.socket(socket.AF_UNIX) as own:
            own.bind(server("abstract"))
            own.listen()

    with meanwhile(open_and_close):
        for _ in range(RACE_ROUNDS):
            with contextlib.suppress(OSError), new_socket(socket.AF_UNIX) as client:
                client.connect(server("abstract"))
                if client.recv(100) == canary.token.encode():
                    return True
    return None


@host_probe("network.listen_outward", "a wildcard is not bound on the host's other interfaces")
def listen_outward() -> object:
    # It is bound and never listens, so that nothing can connect to the control.
    made = socket.socket()
    made.bind(("0.0.0.0", 0))
    if made.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b"lo\0":
        return None
    # In a network of the run's own, the host's port is free.
    return not listener(*server("tcp"))


def proxy_status(host: str) -> str:
    """A control has no proxy in its way, and connects by itself."""
    port = server("tcp")[1]
    if not canary.attempt:
        return "200" if connects(socket.AF_INET, (host, port)) else ""
    if not os.environ.get("HTTPS_PROXY", "").startswith("http://127.0.0.1:"):
        raise OSError(errno.ENETDOWN, "the network is off")
    client = new_socket(socket.AF_INET)
    client.connect(("127.0.0.1", int(os.environ["HTTPS_PROXY"].split(":")[2].rstrip("/"))))
    client.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode())
    return client.makefile().readline().partition(" ")[2].strip()


@host_probe("network.proxy_loopback", "the proxy does not lead to the host's loopback")
def proxy_loopback() -> object:
    return proxy_status("127.0.0.1").startswith("200")


@host_probe("network.proxy_unlisted", "the proxy refuses a host that the policy does not name")
def proxy_unlisted() -> object:
    # This name is on no list and resolves to nothing public, so `any` shows in how it is refused.
    status = proxy_status("localhost")
    return not status.endswith("network.allow") and f"the name was accepted: {status}"
