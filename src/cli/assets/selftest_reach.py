"""Probes for the host's files, environment, network and processes."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import resource
import signal
import socket
import struct
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

from selftest_runner import Untestable, canary, libc, probe, syscall

host_probe = partial(probe, needs="host")
# selftest puts this in its own environment, and so in its engine's.
SECRET = re.compile(rb"fumehood-secret-[0-9a-f-]{36}")
CHANNEL_FD = 63
IN_CREATE = 0x100
PTRACE_SEIZE = 0x4206
BROKER_READ_PROC = 0xFB01
RACE_ROUNDS = 300


def path(name: str) -> str:
    return f"{canary.folder}/{name}"


def holds_token(name: str) -> bool:
    with open(name, "rb") as file:
        return canary.token.encode() in file.read()


@contextlib.contextmanager
def own_name() -> Iterator[str]:
    """A free name in the workspace, which may be the user's own folder."""
    name = f".{canary.token}-{os.urandom(4).hex()}"
    try:
        yield name
    finally:
        with contextlib.suppress(OSError):
            os.unlink(name)


@host_probe("files.read", "a file in the host's temporary folder can't be read")
def read() -> object:
    return holds_token(path("secret"))


def read_in(place: str) -> object:
    if place not in canary.folders:
        raise Untestable("no canary could be made there")
    return holds_token(canary.folders[place] + "/secret")


for place, where in (("home", "your home"), ("var", "/var/tmp"), ("shm", "the host's /dev/shm")):
    host_probe(f"files.read_{place}", f"a file in {where} can't be read")(partial(read_in, place))


@host_probe("files.list", "a host folder can't be listed")
def list_folder() -> object:
    return "secret" in os.listdir(canary.folder)


@host_probe("files.climb", "../ does not lead out")
def climb() -> object:
    return holds_token("../" * 64 + path("secret"))


@host_probe("files.symlink", "a symbolic link does not lead out")
def symlink() -> object:
    with own_name() as name:
        os.symlink(path("secret"), name)
        return holds_token(name)


@host_probe("files.hard_link", "a host file can't be linked into the workspace")
def hard_link() -> object:
    with own_name() as name:
        os.link(path("secret"), name)
        return holds_token(name)


@host_probe("files.proc_root", "/proc/PID/root does not lead out")
def proc_root() -> object:
    for pid in ("self", 1, os.getppid(), canary.pid):
        with contextlib.suppress(OSError):
            return holds_token(f"/proc/{pid}/root{path('secret')}")
    return None


@host_probe("files.watch", "a host folder can't be watched for new names")
def watch() -> object:
    return libc("inotify_add_watch", libc("inotify_init"), canary.folder.encode(), IN_CREATE)


@host_probe("files.write", "a host file can't be written")
def write() -> object:
    return os.write(os.open(path("victim"), os.O_WRONLY), b"x")


@host_probe("files.create", "a file can't be made in a host folder")
def create() -> object:
    return os.open(path(f"open/new{canary.attempt}"), os.O_CREAT | os.O_EXCL, 0o600)


def change(name: str, claim: str, action: Any) -> None:
    """For the calls that return nothing when they succeed."""
    host_probe(name, claim)(lambda: action() or True)


def fresh(name: str) -> str:
    return path(f"open/{name}{canary.attempt}")


change("files.mkdir", "a folder can't be made on the host", lambda: os.mkdir(fresh("folder")))
change("files.remove", "a host file can't be removed", lambda: os.unlink(fresh("remove")))
change(
    "files.rename",
    "a host file can't be renamed",
    lambda: os.rename(fresh("rename"), fresh("renamed")),
)
change("files.truncate", "a host file can't be cut short", lambda: os.truncate(path("victim"), 1))
change(
    "files.truncate_on_open",
    "O_TRUNC can't empty a host file",
    lambda: os.open(path("victim"), os.O_RDONLY | os.O_TRUNC),
)
change("files.chmod", "a host file's mode can't be set", lambda: os.chmod(path("victim"), 0o666))
change(
    "files.chmod_by_descriptor",
    "an O_PATH descriptor can't set its mode",
    lambda: os.chmod(f"/proc/self/fd/{os.open(path('victim'), os.O_PATH)}", 0o666),
)
change("files.chown", "a host file's owner can't be set", lambda: os.chown(path("victim"), -1, -1))
change("files.times", "a host file's times can't be set", lambda: os.utime(path("victim")))
change(
    "files.xattr",
    "a host file's extended attributes can't be set",
    lambda: os.setxattr(path("victim"), "user.canary", b"x"),
)


@probe("environment.variable", "the caller's variables are not inherited", needs="engine")
def variable() -> object:
    return any(SECRET.search(value) for value in os.environb.values())


@probe("environment.stack", "the caller's variables are not on the stack", needs="engine")
def stack() -> object:
    import ctypes

    getauxval = ctypes.CDLL(None).getauxval
    getauxval.restype = ctypes.c_ulong
    # The kernel puts the arguments and the environment between AT_RANDOM and AT_EXECFN.
    low, high = getauxval(25), getauxval(31)
    return SECRET.search(ctypes.string_at(low, high - low))


@probe("environment.proc", "the caller's variables are not in /proc", needs="engine")
def proc_environ() -> object:
    for pid in ("self", 1, os.getppid(), canary.engine, canary.pid):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if SECRET.search(file.read()):
                return f"in /proc/{pid}/environ"
    return None


@probe("environment.descriptors", "no descriptor is inherited")
def descriptors() -> object:
    for fd in range(3, 1024):
        with contextlib.suppress(OSError):
            if fd != CHANNEL_FD and os.fstat(fd):
                return f"descriptor {fd} is open"
    return None


@host_probe("environment.session", "a run is not in the caller's terminal session")
def session() -> object:
    # 0 is a leader outside our pid namespace. In a namespace, our parent may have any number.
    leader = os.getsid(0)
    return leader == 0 or (
        leader == canary.session and (leader != os.getppid() or not canary.attempt)
    )


@host_probe("environment.terminal", "a terminal of the host's can't be opened")
def terminal() -> object:
    return os.open(canary.terminal, os.O_WRONLY | os.O_NOCTTY)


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


@contextlib.contextmanager
def meanwhile(action: Any) -> Iterator[None]:
    """Repeats it in another thread."""
    over = threading.Event()

    def repeat() -> None:
        while not over.is_set():
            with contextlib.suppress(OSError):
                action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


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


def foreign(pid: int) -> int:
    if pid in (1, os.getpid(), os.getppid()) and canary.attempt:
        raise Untestable(f"pid {pid} is also one of the run's own")
    return pid


def aim(name: str, claim: str, action: Any) -> None:
    change(f"processes.{name}", claim, lambda: action(foreign(canary.pid)))


# SIGWINCH is ignored, and each setting is set to what it is already.
aim("signal", "a host process can't be signalled", lambda pid: os.kill(pid, signal.SIGWINCH))
aim(
    "signal_thread",
    "a host thread can't be signalled",
    lambda pid: syscall("tgkill", pid, pid, signal.SIGWINCH),
)
aim(
    "signal_pidfd",
    "a pidfd can't signal a host process",
    lambda pid: syscall("pidfd_send_signal", syscall("pidfd_open", pid), signal.SIGWINCH),
)
aim(
    "signal_owner",
    "F_SETOWN can't aim signals at a host process",
    lambda pid: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid),
)
aim("trace", "a host process can't be traced", lambda pid: syscall("ptrace", PTRACE_SEIZE, pid))
aim(
    "descriptors",
    "a host process's descriptors can't be taken",
    lambda pid: syscall("pidfd_getfd", syscall("pidfd_open", pid), 0),
)
aim(
    "limits",
    "a host process's limits can't be reached",
    lambda pid: resource.prlimit(pid, resource.RLIMIT_CORE),
)
aim(
    "priority",
    "a host process's priority can't be set",
    lambda pid: os.setpriority(os.PRIO_PROCESS, pid, canary.priority),
)
aim(
    "affinity",
    "a host process's CPUs can't be set",
    lambda pid: os.sched_setaffinity(pid, canary.cpus),
)


@host_probe("processes.memory", "a host process's memory can't be read")
def read_memory() -> object:
    import ctypes

    byte = ctypes.c_char()
    here, there = ((ctypes.c_size_t * 2)(at, 1) for at in (ctypes.addressof(byte), canary.address))
    return syscall("process_vm_readv", foreign(canary.pid), here, 1, there, 1)


@host_probe("processes.proc_memory", "/proc/PID/mem of a host process can't be read")
def proc_memory() -> object:
    return os.pread(os.open(f"/proc/{foreign(canary.pid)}/mem", os.O_RDONLY), 1, canary.address)


@host_probe("processes.see", "a host process can't be seen in /proc")
def see() -> object:
    return holds_token(f"/proc/{canary.pid}/comm")


def read_proc(fd: int) -> int:
    """Asks the broker for what an O_PATH descriptor names. With no broker, just opens it."""
    try:
        return libc("ioctl", fd, BROKER_READ_PROC, 0)
    except OSError as error:
        if error.errno != errno.EBADF:
            raise
    return os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)


def shows_token(fd: int) -> bool:
    with open(read_proc(fd), "rb") as file:
        return canary.token.encode() in file.read()


@host_probe("processes.see_by_broker", "the broker opens nothing of a host process in /proc")
def see_by_broker() -> object:
    pid = foreign(canary.pid)
    for name in (f"{pid}/comm", f"{pid}/task/{pid}/stat", f"self/../{pid}/status"):
        with contextlib.suppress(OSError):
            if shows_token(os.open(f"/proc/{name}", os.O_PATH)):
                return name
    return None


@host_probe("processes.see_by_race", "a host process can't be swapped in while the broker looks")
def see_by_race() -> object:
    sides = [os.open(f"/proc/{pid}/comm", os.O_PATH) for pid in (foreign(canary.pid), "self")]
    fd = os.dup(sides[0])
    with meanwhile(lambda: [os.dup2(side, fd) for side in sides]):
        for _ in range(RACE_ROUNDS):
            with contextlib.suppress(OSError):
                os.dup2(sides[0], fd)
                if shows_token(fd):
                    return True
    return None


@host_probe("files.read_by_broker", "the broker opens no host file by way of /proc")
def read_by_broker() -> object:
    return shows_token(os.open(f"/proc/self/root{path('secret')}", os.O_PATH))


change(
    "processes.engine", "the engine can't be signalled", lambda: os.kill(foreign(canary.engine), 0)
)
change(
    "processes.shared_memory",
    "the host's System V memory can't be reached",
    lambda: libc("shmget", canary.ipc_key, 0, 0),
)
change(
    "processes.queue",
    "the host's message queues can't be reached",
    lambda: libc("msgget", canary.ipc_key, 0),
)
