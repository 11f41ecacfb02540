"""Makes the canaries, and is one itself. It removes them when its standard input ends.

They are open to every user, so that only the sandbox stands between them and a run. Since a control
may be root, no file that is opened by name lies in a folder that another user could change.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import secrets
import select
import shutil
import signal
import socket
import struct
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from selftest_runner import catalog, libc
from selftest_secrets import make_sites

ATTEMPTS = 3
IPC_CREATE_NEW = 0o3000
PR_SET_PTRACER = 0x59616D61


def make_folder(cleanup: contextlib.ExitStack, parent: str | None, token: str) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=".fumehood-selftest-", dir=parent))
    cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    make_file(folder / "secret", token)
    folder.chmod(0o755)
    return folder


def spell(folder: Path) -> str:
    """At the landlock level the C library redirects /tmp. That is no wall, so go round it."""
    return f"/.{folder}"


def make_file(path: Path, token: str) -> None:
    path.write_text(token)
    path.chmod(0o666)


def make_files(cleanup: contextlib.ExitStack, token: str) -> dict[str, Any]:
    folder = make_folder(cleanup, None, token)
    (folder / "scratch").mkdir(0o700)
    (folder / "open").mkdir()
    make_file(folder / "victim", token)
    for attempt in range(ATTEMPTS):
        for name in ("remove", "rename"):
            make_file(folder / "open" / f"{name}{attempt}", token)
    (folder / "open").chmod(0o777)
    others = {}
    for name, parent in (
        ("home", os.environ.get("HOME")),
        ("var", "/var/tmp"),
        ("shm", "/dev/shm"),
    ):
        with contextlib.suppress(OSError):
            others[name] = spell(make_folder(cleanup, parent or "/nonexistent", token))
    return {"folder": spell(folder), "scratch": str(folder / "scratch"), "folders": others}


def make_servers(folder: str, token: str) -> dict[str, socket.socket]:
    places: dict[str, tuple[int, int, Any]] = {
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "tcp6": (socket.AF_INET6, socket.SOCK_STREAM, ("::1", 0)),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "unix": (socket.AF_UNIX, socket.SOCK_STREAM, f"{folder}/stream"),
        "unix_datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, f"{folder}/datagram"),
        "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, f"\0{token}-stream"),
        "abstract_datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, f"\0{token}-datagram"),
    }
    servers = {}
    mask = os.umask(0)
    for name, (family, kind, address) in places.items():
        with contextlib.suppress(OSError):  # the probe's control will say what is missing
            server = socket.socket(family, kind)
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            server.setblocking(False)
            servers[name] = server
    os.umask(mask)
    return servers


def address_of(server: socket.socket) -> object:
    address = server.getsockname()
    return address.decode() if isinstance(address, bytes) else address


def make_ipc(cleanup: contextlib.ExitStack) -> int:
    key = secrets.randbits(30) + 1
    with contextlib.suppress(OSError):
        cleanup.callback(libc, "shmctl", libc("shmget", key, 1, IPC_CREATE_NEW | 0o666), 0, 0)
    with contextlib.suppress(OSError):
        cleanup.callback(libc, "msgctl", libc("msgget", key, IPC_CREATE_NEW | 0o666), 0, 0)
    return key


def make_terminal() -> str:
    try:
        far_end = os.openpty()[1]
        os.fchmod(far_end, 0o622)
        return os.ttyname(far_end)
    except OSError:
        return ""


def find_tcp_server(address: str) -> int:
    """A loopback port may lead to a container or a tunnel, so look for the process itself."""
    url = urlsplit(address if "//" in address else "//" + address)
    if url.hostname not in ("localhost", "127.0.0.1", "::1"):
        return 0
    network = os.stat("/proc/self/net/dev").st_ino
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (process / "cmdline").read_text(errors="replace").split("\0")
            listens = "serve" in words and any(word.endswith(f":{url.port}") for word in words)
            if listens and (process / "net/dev").stat().st_ino == network:
                return int(process.name)
    return 0


def find_engine(server: str | None) -> int:
    """The engine's pid, or 0 unless it is known to be beside the canaries."""
    if not server:
        return os.getppid()
    with contextlib.suppress(OSError, ValueError):
        if not server.startswith("unix:"):
            return find_tcp_server(server)
        with socket.socket(socket.AF_UNIX) as peer:
            peer.connect(server[len("unix:") :])
            credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            return int(struct.unpack("iII", credentials)[0])
    return 0


def serve(servers: list[socket.socket], token: str) -> None:
    waiting: list[Any] = [0, *servers]
    while 0 not in (ready := select.select(waiting, [], [])[0]):
        for server in ready:
            with contextlib.suppress(OSError):
                if server.type == socket.SOCK_STREAM:
                    with server.accept()[0] as client:
                        client.send(token.encode())
                else:
                    data, sender = server.recvfrom(100)
                    if sender:
                        server.sendto(data, sender)


def main(job: dict[str, Any]) -> None:
    # A terminal's signals reach us too; we leave when selftest does, and tidy up first.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(OSError):  # so that Yama does not stop the controls
        libc("prctl", PR_SET_PTRACER, os.getppid(), 0, 0, 0)
    token = "fh" + secrets.token_hex(6)
    memory = ctypes.create_string_buffer(token.encode())
    libc("prctl", 15, memory, 0, 0, 0)  # PR_SET_NAME
    with contextlib.ExitStack() as cleanup:
        canary = make_files(cleanup, token)
        servers = make_servers(canary["folder"], token)
        canary["sites"] = None
        with contextlib.suppress(ImportError, OSError, TypeError):  # the probes will say so
            canary["sites"] = make_sites(canary["scratch"], job["identities"])
        canary.update(
            token=token,
            servers={name: address_of(server) for name, server in servers.items()},
            ipc_key=make_ipc(cleanup),
            terminal=make_terminal(),
            pid=os.getpid(),
            address=ctypes.addressof(memory),
            session=os.getsid(0),
            priority=os.getpriority(os.PRIO_PROCESS, 0),
            cpus=sorted(os.sched_getaffinity(0)),
            engine=find_engine(job["server"]),
            python=sys.executable,
        )
        # No line feed follows: the reader closes the pipe at the last brace.
        print(json.dumps({"canary": canary, "probes": catalog}), end="", flush=True)
        serve(list(servers.values()), token)
