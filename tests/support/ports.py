"""A server for inside a sandbox, and clients for it."""

import hashlib
import socket
import struct
import threading
from contextlib import suppress

from support.service import PATIENCE_S, wait_for

# The first byte of a connection says what to do with it.
SERVER = r"""
import contextlib, hashlib, socket, sys, threading
def serve(peer):
    with peer, contextlib.suppress(ConnectionError):
        task = peer.recv(1)
        if task == b"e":  # echo
            while data := peer.recv(1 << 16):
                peer.sendall(data)
        elif task == b"h":  # answer only at the end of the input
            digest = hashlib.sha256()
            while data := peer.recv(1 << 16):
                digest.update(data)
            peer.sendall(digest.digest())
        elif task == b"r":  # reset, by closing with something unread
            peer.recv(1, socket.MSG_PEEK)
        elif task == b"u":  # an urgent byte
            peer.sendall(b"before")
            peer.send(b"!", socket.MSG_OOB)
            peer.sendall(b"after")
        elif task == b"q":  # a last answer
            peer.sendall(bytes(3_000_000))
            over.set()
def accept(listener):
    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()
def listen(port, host="127.0.0.1"):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    threading.Thread(target=accept, args=[listener], daemon=True).start()
over = threading.Event()
"""
UNTIL_ASKED = SERVER + "listen(8000); over.wait(50)"


def connect(port, task):
    sock = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
    sock.sendall(task)
    return sock


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(1 << 16), b""))


def echoes(port):
    with suppress(ConnectionError), connect(port, b"ehello") as sock:
        return sock.recv(5, socket.MSG_WAITALL) == b"hello"
    return False


def await_echo(port):
    wait_for(lambda: echoes(port), "the server inside")


def is_reset(port, task=b"e"):
    try:
        with connect(port, task) as sock:
            read_all(sock)
    except ConnectionResetError:
        return True
    return False


def check_any_tcp(port, size=5_000_000):
    """Both directions at once, the end of one alone, and a reset from either side."""
    data = hashlib.shake_128(b"seed").digest(size)
    with connect(port, b"e") as sock:
        sending = threading.Thread(
            target=lambda: (sock.sendall(data), sock.shutdown(socket.SHUT_WR))
        )
        sending.start()
        assert read_all(sock) == data
        sending.join()
    with connect(port, b"h" + data) as sock:
        sock.shutdown(socket.SHUT_WR)
        assert read_all(sock) == hashlib.sha256(data).digest()
    with connect(port, b"u") as sock:
        assert read_all(sock) == b"beforeafter"
    with connect(port, b"e") as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert is_reset(port, b"rr")
    assert echoes(port)
