"""One HTTP/1.1 connection, for blocking and asyncio callers alike.

All the client's logic is written once, as coroutines. Over a blocking connection they never
suspend, so `finish` runs them to their end with no event loop. `http.client` is not used because
it is blocking only, and parsing headers with it takes a good part of a warm run's time.
"""

from __future__ import annotations

import socket
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    import ssl

T = TypeVar("T")
Sink = Callable[[bytes], Awaitable[None]]

CONNECT_TIMEOUT_S = 10.0
READ_SIZE = 65536
NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)  # for programs that restore SIGPIPE
_BULK_SIZE = 2**19
_WAIT_ALL = getattr(socket, "MSG_WAITALL", 0)
_HEAD_MAX = 65536
# A run may be silent for long, so only these probes can tell that a remote host has vanished.
_KEEPALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """The value of a coroutine that uses blocking connections only."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        value: T = stop.value
        return value
    coroutine.close()
    raise RuntimeError("a blocking call tried to wait on an event loop")


class Head(NamedTuple):
    status: int
    lines: bytes  # in lower case, each ended by CRLF

    def get(self, name: bytes) -> bytes | None:
        start = self.lines.find(b"\r\n" + name + b":")
        if start < 0:
            return None
        start += len(name) + 3
        return self.lines[start : self.lines.index(b"\r\n", start)].strip()


class Connection:
    """Its methods raise OSError, also for an answer that is cut short or is not HTTP."""

    def __init__(self, sock: socket.socket, *, blocking: bool) -> None:
        self.socket = sock
        self.blocking = blocking
        self.reusable = True
        self.idle_since = 0.0
        self.unread = b""
        sock.setblocking(blocking)

    def __del__(self) -> None:
        self.socket.close()

    def hang_up(self) -> None:
        """Unlike closing, this reaches the server even if a forked child holds the socket."""
        self.reusable = False
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def is_quiet(self) -> bool:
        """False if the server has closed this idle connection."""
        self.socket.setblocking(False)
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        finally:
            self.socket.setblocking(self.blocking)
        return False

    async def send(self, data: bytes | memoryview) -> None:
        if self.blocking:
            self.socket.sendall(data, NO_SIGNAL)
        else:
            import asyncio

            await asyncio.get_running_loop().sock_sendall(self.socket, data)

    async def receive(self, size: int = READ_SIZE) -> bytes:
        if self.blocking:
            return self.socket.recv(size)
        import asyncio

        return await asyncio.get_running_loop().sock_recv(self.socket, size)

    async def _receive_promised(self, size: int) -> bytes:
        """Of bytes that are known to be on their way, a large part costs less than many small."""
        if self.blocking and size > READ_SIZE:
            return self.socket.recv(min(size, _BULK_SIZE), _WAIT_ALL)
        return await self.receive(max(READ_SIZE, min(size, _BULK_SIZE)))

    async def await_head(self, seconds: float) -> Head | None:
        """None if none comes in that time."""
        if self.blocking:
            self.socket.settimeout(seconds)
            try:
                with suppress(TimeoutError):
                    return await self.read_head()
            finally:
                self.socket.settimeout(None)
            return None
        import asyncio

        with suppress(asyncio.TimeoutError):
            return await asyncio.wait_for(self.read_head(), seconds)
        return None

    async def read_head(self) -> Head:
        lines = (await self._read_until(b"\r\n\r\n")).lower() + b"\r\n"
        if not lines.startswith(b"http/1.") or not lines[9:12].isdigit():
            raise ConnectionError("the answer is not HTTP")
        head = Head(int(lines[9:12]), lines)
        if lines.startswith(b"http/1.0") or head.get(b"connection") == b"close":
            self.reusable = False
        return head

    async def read_body(self, head: Head, sink: Sink | None = None) -> bytes:
        """The body; or nothing, if there is a `sink` to take it piece by piece."""
        length = head.get(b"content-length")
        if length is not None:
            return await self._read_exactly(_number(length, 10), sink)
        if head.status == 204:
            return b""
        if head.get(b"transfer-encoding") == b"chunked":
            return await self.read_chunks(sink)
        return await self._read_to_end(sink)

    async def _more(self, promised: int = 0) -> bytes:
        data = await self._receive_promised(promised)
        if not data:
            raise ConnectionError("the connection was closed")
        return data

    async def _read_until(self, mark: bytes) -> bytes:
        while mark not in self.unread:
            if len(self.unread) > _HEAD_MAX:
                raise ConnectionError("the answer is not HTTP")
            self.unread += await self._more()
        found, _, self.unread = self.unread.partition(mark)
        return found

    async def _read_exactly(self, size: int, sink: Sink | None) -> bytes:
        pieces = []
        while size:
            data = self.unread or await self._more(size)
            piece, self.unread = data[:size], data[size:]
            size -= len(piece)
            if sink:
                await sink(piece)
            else:
                pieces.append(piece)
        return b"".join(pieces)

    async def send_chunk(self, data: bytes) -> None:
        """With no data, the last one."""
        await self.send(b"%x\r\n%b\r\n" % (len(data), data))

    async def read_chunk(self, sink: Sink | None) -> bytes | None:
        """None for the last one."""
        size = _number((await self._read_until(b"\r\n")).partition(b";")[0], 16)
        if not size:
            return None
        piece = await self._read_exactly(size, sink)
        await self._read_until(b"\r\n")
        return piece

    async def read_chunks(self, sink: Sink | None) -> bytes:
        pieces = []
        while (piece := await self.read_chunk(sink)) is not None:
            if piece:
                pieces.append(piece)
        while await self._read_until(b"\r\n"):  # trailers
            pass
        return b"".join(pieces)

    async def _read_to_end(self, sink: Sink | None) -> bytes:
        self.reusable = False
        pieces = []
        while data := self.unread or await self.receive():
            self.unread = data
            pieces.append(await self._read_exactly(len(data), sink))
        return b"".join(pieces)


class TlsConnection(Connection):
    """TLS in memory, since asyncio's socket calls take no SSLSocket."""

    def __init__(
        self, sock: socket.socket, context: ssl.SSLContext, host: str, *, blocking: bool
    ) -> None:
        import ssl

        super().__init__(sock, blocking=blocking)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)

    async def shake_hands(self) -> None:
        if self.blocking:
            self.socket.settimeout(CONNECT_TIMEOUT_S)
            await self._pump(self._tls.do_handshake)
            self.socket.settimeout(None)
            return
        import asyncio

        try:
            await asyncio.wait_for(self._pump(self._tls.do_handshake), CONNECT_TIMEOUT_S)
        except asyncio.TimeoutError:  # not an OSError before Python 3.11
            raise TimeoutError("timed out") from None

    async def send(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while view:
            view = view[self._tls.write(view[:READ_SIZE]) :]
            await self._flush()

    async def receive(self, size: int = READ_SIZE) -> bytes:
        return await self._pump(lambda: self._tls.read(size))

    async def _receive_promised(self, size: int) -> bytes:
        return await self.receive()

    async def _flush(self) -> None:
        if self._outgoing.pending:
            await super().send(self._outgoing.read())

    async def _pump(self, step: Callable[[], T]) -> T:
        import ssl

        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                await self._flush()
            if data := await super().receive():
                self._incoming.write(data)
            else:
                self._incoming.write_eof()


def _number(text: bytes, base: int) -> int:
    with suppress(ValueError):
        if (number := int(text, base)) >= 0:
            return number
    raise ConnectionError("the answer is not HTTP")


def dial_unix(path: str) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    try:
        sock.connect(path)
    except BaseException:
        sock.close()
        raise
    return sock


def dial_tcp(host: str, port: int) -> socket.socket:
    sock = socket.create_connection((host, port), CONNECT_TIMEOUT_S)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        with suppress(AttributeError, OSError):  # systems differ in which they have
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return sock


async def call_blocking(function: Callable[[], T], *, blocking: bool) -> T:
    if blocking:
        return function()
    import asyncio

    return await asyncio.to_thread(function)


async def sleep(seconds: float, *, blocking: bool) -> None:
    if blocking:
        time.sleep(seconds)
    else:
        import asyncio

        await asyncio.sleep(seconds)
