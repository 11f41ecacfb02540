"""This process's own engine: started on first use, shared by all executors, gone when we are."""

from __future__ import annotations

import atexit
import os
import socket
import sys
import threading
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from ._body import ATTACHED, Body
from ._connection import NO_SIGNAL, READ_SIZE, Connection, call_blocking, dial_unix, finish
from ._errors import UnavailableError
from ._transport import Request, Transport

if TYPE_CHECKING:
    from subprocess import Popen

_START_TIMEOUT_S = 60
_STOP_TIMEOUT_S = 10
_FOLDER_MAX = 70  # leaves room for our own names in a socket's address
_RUN = (
    b"POST /v1/run HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n%b"
)


def _installed_places() -> list[str]:
    """Where an installer puts the wheel's script. No other folder above us is trusted."""
    site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    roots = [site]  # pip install --target
    if os.path.basename(site) in ("site-packages", "dist-packages"):
        roots.append(os.path.normpath(os.path.join(site, "../../..")))  # PREFIX/lib/python3.X/...
    return [os.path.join(root, "bin", "fumehood") for root in roots]


def find_binary() -> str:
    """FUMEHOOD_BINARY, else the one installed with this package, else the one on PATH."""
    import shutil

    if named := os.environ.get("FUMEHOOD_BINARY"):
        if found := shutil.which(named):
            return os.path.abspath(found)
        raise UnavailableError(f"FUMEHOOD_BINARY names {named!r}, which is not a program")
    for candidate in (*_installed_places(), "fumehood"):
        if found := shutil.which(candidate):
            return os.path.abspath(found)
    raise UnavailableError(
        "the fumehood program is neither beside this package nor on PATH: install it, name it "
        "in FUMEHOOD_BINARY, or give a server's url="
    )


def _make_folder() -> str:
    import tempfile

    for parent in (os.environ.get("XDG_RUNTIME_DIR"), tempfile.gettempdir()):
        if parent and len(os.fsencode(parent)) <= _FOLDER_MAX:
            with suppress(OSError):
                return tempfile.mkdtemp(prefix="fumehood-", dir=os.path.abspath(parent))
    return tempfile.mkdtemp(prefix="fumehood-", dir="/tmp")


def _relay(source: IO[bytes]) -> None:
    with open(source.fileno(), "rb", closefd=False) as lines:
        for line in lines:
            with suppress(OSError, ValueError):  # our standard output is closed
                print(line.decode(errors="replace"), end="", flush=True)


def _name_own_environment() -> dict[str, str]:
    """So that no run writes what this program will import, whichever Python the runs get."""
    return {"FUMEHOOD_CALLER_ENVIRONMENT": sys.prefix} if sys.prefix != sys.base_prefix else {}


class _Process:
    """A running `fumehood serve --private`. It exits when its standard input is closed, which the
    kernel does however we end."""

    def __init__(self) -> None:
        import subprocess

        binary = find_binary()
        self.path = os.path.join(_make_folder(), "engine")
        self.takes_attachments: bool | None = None  # until it has been asked
        self._relay: threading.Thread | None = None
        try:
            self.popen: Popen[bytes] = subprocess.Popen(
                [binary, "serve", "--private", "--listen", f"unix:{self.path}"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd="/",
                env=os.environ | _name_own_environment(),
                start_new_session=True,  # Ctrl-C is the caller's to handle
            )
        except OSError as error:
            self._remove_folder()
            raise UnavailableError(f"can't start {binary}: {error}") from error
        try:
            self._await_ready(binary)
        except BaseException:
            self.stop()
            raise

    def _await_ready(self, binary: str) -> None:
        import select

        assert self.popen.stdout
        poller = select.poll()
        poller.register(self.popen.stdout, select.POLLIN)
        if not poller.poll(_START_TIMEOUT_S * 1000) or self.popen.stdout.read(6) != b"ready\n":
            self.stop()
            raise UnavailableError(
                f"{binary} did not start (exit status {self.popen.returncode}); "
                "its standard error says why"
            )

    def relay_stdout(self) -> None:
        if self._relay is None:
            self._relay = threading.Thread(target=_relay, args=(self.popen.stdout,), daemon=True)
            self._relay.start()

    def stop(self) -> None:
        import subprocess

        assert self.popen.stdin and self.popen.stdout
        self.popen.stdin.close()
        try:
            self.popen.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            self.popen.wait()
        if self._relay:
            self._relay.join(1)
        self.popen.stdout.close()
        self._remove_folder()

    def disown(self) -> None:
        """In a forked child, which must not keep its parent's engine alive."""
        assert self.popen.stdin and self.popen.stdout
        self.popen.stdin.close()
        self.popen.stdout.close()
        self.popen.returncode = 0

    def _remove_folder(self) -> None:
        """The engine does this itself, unless it was killed."""
        with suppress(OSError):
            os.unlink(self.path)
        with suppress(OSError):
            os.rmdir(os.path.dirname(self.path))


class Engine(Transport):
    name = "the fumehood engine"
    is_private = True
    _dials = 2  # a dying engine's socket still queues connections

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.RLock()
        self._process: _Process | None = None
        self._relaying = False

    @property
    def pid(self) -> int | None:
        process = self._process
        return process.popen.pid if process else None

    def relay_stdout(self) -> None:
        """From now on, prints what the engine prints: the records of `audit.sink: stdout`."""
        with self._lock:
            self._relaying = True
            if self._process:
                self._process.relay_stdout()

    async def takes_attachments(self, blocking: bool) -> bool:
        """The program may be of an older release than this package."""
        if (process := self._process) and process.takes_attachments is not None:
            return process.takes_attachments
        head, _ = await self._deliver(Request("GET /healthz"), blocking)
        takes = ATTACHED.encode() in (head.get(b"accept-post") or b"")
        if process := self._process:
            process.takes_attachments = takes
        return takes

    def post_run(self, body: bytes) -> bytes:
        """`perform` for a blocking run, in one send and one receive. After a pause the processor's
        caches are cold, and the general path's layers would take as long as a warm run does."""
        idle = self._idle[True]
        try:
            connection = idle.pop()
        except IndexError:
            return self._perform_run(body, None)
        try:
            connection.socket.sendall(_RUN % (len(body), body), NO_SIGNAL)
            data = connection.socket.recv(READ_SIZE)
        except (BrokenPipeError, ConnectionResetError):  # see _proves_unread
            return self._perform_run(body, None)
        except BaseException:
            connection.hang_up()
            raise
        head, _, answer = data.partition(b"\r\n\r\n")
        if head.startswith(b"HTTP/1.1 200") and b"Length: %d\r" % len(answer) in head + b"\r":
            idle.append(connection)
            return answer
        connection.unread = data
        return self._perform_run(body, connection)

    def _perform_run(self, body: bytes, sent_on: Connection | None) -> bytes:
        request = Request("POST /v1/run", Body([body]))
        request.connection = sent_on
        return finish(self.perform(request, blocking=True))

    def stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
            self.drop_idle()
            if process:
                process.stop()

    def _dial(self) -> socket.socket:
        if sys.platform != "linux":
            raise UnavailableError("code runs only on Linux: give a Linux server's url= and token=")
        with self._lock:
            if self._process:
                # It died, or a cleaner of temporary files took its socket.
                with suppress(ConnectionRefusedError, FileNotFoundError):
                    return dial_unix(self._process.path)
                self.stop()
            self._process = _Process()
            if self._relaying:
                self._process.relay_stdout()
            return dial_unix(self._process.path)

    async def _connect(self, blocking: bool) -> Connection:
        return Connection(await call_blocking(self._dial, blocking=blocking), blocking=blocking)

    def _proves_unread(self, error: OSError) -> bool:
        # Linux resets a Unix socket only if its peer closed with some of our bytes still unread.
        return isinstance(error, ConnectionResetError)

    def _after_fork_in_child(self) -> None:
        process, self._process = self._process, None
        self._lock = threading.RLock()
        if process:
            process.disown()


ENGINE = Engine()
atexit.register(ENGINE.stop)
if hasattr(os, "register_at_fork"):
    # The lock keeps a fork from copying the pipe of an engine that is only half started.
    os.register_at_fork(
        before=lambda: ENGINE._lock.acquire(),
        after_in_parent=lambda: ENGINE._lock.release(),
        after_in_child=ENGINE._after_fork_in_child,
    )
