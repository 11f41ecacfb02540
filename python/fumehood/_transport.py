"""Requests over pooled connections. One that may have run is never sent again."""

from __future__ import annotations

import json
import os
import socket
import time
import weakref
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._body import Body, Stream
from ._connection import (
    Connection,
    Head,
    Sink,
    TlsConnection,
    call_blocking,
    dial_tcp,
    dial_unix,
    sleep,
)
from ._errors import (
    ConflictError,
    ConnectionLostError,
    FumehoodError,
    InvalidRequestError,
    UnavailableError,
    error_for_status,
)
from ._names import unquote

if TYPE_CHECKING:
    import ssl

_IDLE_MAX = 32
# Shorter than any usual server's or proxy's own idle timeout: a request that crosses their closing
# of the connection can't be told from one that ran.
_REMOTE_IDLE_S = 4.0
# A body of this size is sent only once the server agrees, or after the time for that is over.
_ASK_FIRST = 2**20
_ASK_S = 1.0
_CONTINUE = 100
_SWITCHING = 101
_NO_TOKEN = (
    ". This executor was pickled without its token: set FUMEHOOD_TOKEN where it is unpickled, or "
    "make it with pickle_token=True"
)

_transports: weakref.WeakSet[Transport] = weakref.WeakSet()


class Request:
    """One request, and from when it is sent until it is answered, its connection."""

    __slots__ = ("answer", "body", "connection", "line", "patient", "sink", "trace")

    def __init__(self, line: str, body: Body | Stream | None = None) -> None:
        self.line = line  # "METHOD /path"
        self.body = body or Body()
        self.sink: Sink | None = None  # takes the body of a success as it comes
        self.patient = True  # waits as Retry-After asks
        self.trace = ""  # a line for its head
        self.connection: Connection | None = None
        self.answer: Head | None = None  # of a success


class _NotDeliveredError(Exception):
    """The server can't have had the whole request."""


class _CallersError(Exception):
    """Carries an OSError of the caller's own callback, or files, past the handling of ours."""


class Transport:
    name: str
    is_private = False
    max_retry_wait = 30.0
    _dials = 1  # for one request that provably did not arrive
    _prefix = ""
    _token_advice = ""
    _headers = "Host: localhost\r\n"

    def __init__(self) -> None:
        # By whether they block. A deque's ends need no lock, so neither does a fork.
        self._idle: dict[bool, deque[Connection]] = {
            blocking: deque(maxlen=_IDLE_MAX) for blocking in (False, True)
        }
        _transports.add(self)

    async def _connect(self, blocking: bool) -> Connection:
        raise NotImplementedError

    def _is_fresh(self, connection: Connection) -> bool:
        return True

    def _proves_unread(self, error: OSError) -> bool:
        return False

    async def takes_attachments(self, blocking: bool) -> bool:
        return False

    def drop_idle(self) -> None:
        for idle in self._idle.values():
            idle.clear()

    async def perform(self, request: Request, *, blocking: bool) -> bytes:
        """The body of a success. Anything else raises."""
        waited = 0.0
        while True:
            head, body = await self._deliver(request, blocking)
            if 200 <= head.status < 300:
                request.answer = head
                return body
            delay = _retry_delay(head) if request.patient else None
            if delay is None or waited + delay > self.max_retry_wait:
                raise _problem(head, body, self._token_advice)
            waited += delay
            await sleep(delay, blocking=blocking)

    async def upgrade(self, line: str, *, blocking: bool) -> Connection:
        """A connection of its own, on which a chunked body now flows each way."""
        method, _, path = line.partition(" ")
        start = f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._headers}"
        try:
            connection = await self._connect(blocking)
            await connection.send(
                f"{start}Connection: Upgrade\r\nUpgrade: fumehood\r\n\r\n".encode()
            )
            head = await connection.read_head()
            if head.status == _SWITCHING:
                return connection
            body = await connection.read_body(head)
        except OSError as error:
            raise UnavailableError(f"can't reach {self.name}: {error}") from error
        raise _problem(head, body)

    async def _deliver(self, request: Request, blocking: bool) -> tuple[Head, bytes]:
        if connection := request.connection or self._take_idle(blocking):
            try:
                return await self._exchange(connection, request)
            except _NotDeliveredError:
                self.drop_idle()
        for _ in range(self._dials):
            try:
                connection = await self._connect(blocking)
            except OSError as error:
                raise UnavailableError(f"can't reach {self.name}: {error}") from error
            try:
                return await self._exchange(connection, request)
            except _NotDeliveredError as error:
                cause = str(error)
        raise UnavailableError(f"{self.name} did not take the request: {cause}")

    def _take_idle(self, blocking: bool) -> Connection | None:
        try:
            while not self._is_fresh(connection := self._idle[blocking].pop()):
                pass
        except IndexError:
            return None
        return connection

    async def _exchange(self, connection: Connection, request: Request) -> tuple[Head, bytes]:
        is_sent = request.connection is not None
        request.connection = connection
        try:
            answer = await self._converse(connection, request, is_sent)
        except BaseException:
            connection.hang_up()  # which cancels the run, as after Ctrl-C
            raise
        finally:
            request.connection = None
        if connection.reusable:
            connection.idle_since = time.monotonic()
            self._idle[connection.blocking].append(connection)
        return answer

    async def _send(self, connection: Connection, request: Request) -> Head | None:
        """Gives the head of an answer that came in place of leave to send the body."""
        body = request.body
        method, _, path = request.line.partition(" ")
        start = (
            f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._headers}{request.trace}"
            f"Content-Type: {body.content_type}\r\n"
        ).encode()
        if isinstance(body, Stream):
            return await _send_stream(connection, start, body)
        start += b"Content-Length: %d\r\n" % body.length
        if body.length < _ASK_FIRST:
            await connection.send(b"".join([start, b"\r\n", *body.pieces()]))
            return None
        await connection.send(start + b"Expect: 100-continue\r\n\r\n")
        head = await connection.await_head(_ASK_S)
        if head and head.status != _CONTINUE:
            connection.reusable = False
            return head
        for piece in body.pieces():
            await connection.send(piece)
        return None

    async def _converse(
        self, connection: Connection, request: Request, is_sent: bool
    ) -> tuple[Head, bytes]:
        sent, head = True, None
        try:
            if not is_sent:
                head = await self._send(connection, request)
        except OSError:  # a refusal may have come before the server closed, so still read
            sent = connection.reusable = False
        except _CallersError as carrier:
            raise carrier.args[0] from None
        try:
            while head is None or head.status == _CONTINUE:
                head = await connection.read_head()
        except OSError as error:
            if not sent or self._proves_unread(error):
                raise _NotDeliveredError(error) from None
            raise self._lost(error) from error
        sink = _guarded(request.sink) if request.sink and head.status == 200 else None
        try:
            return head, await connection.read_body(head, sink)
        except OSError as error:
            raise self._lost(error) from error
        except _CallersError as carrier:
            raise carrier.args[0] from None

    def _lost(self, error: OSError) -> ConnectionLostError:
        return ConnectionLostError(f"lost {self.name} ({error}); the code may have run")


class Remote(Transport):
    """A server that someone else runs: http://, https:// or unix:PATH."""

    def __init__(
        self, url: str, token: str | None, context: ssl.SSLContext | None, max_retry_wait: float
    ) -> None:
        super().__init__()
        self.name = url
        self.max_retry_wait = max_retry_wait
        self._context = context
        self._has_own_context = context is not None
        self._token = token
        self._secure = False
        self._path: str | None = None
        if not isinstance(url, str) or not url.isprintable():
            raise InvalidRequestError(f"url must be one line of text, not {url!r}")
        if not url.startswith("unix:"):
            self._parse(url)
        elif hasattr(socket, "AF_UNIX"):
            self._path = os.path.abspath(url.removeprefix("unix:").removeprefix("//"))
        else:
            raise InvalidRequestError("this system has no Unix sockets: use an http(s) url")
        if token is not None:
            self._headers += f"Authorization: Bearer {_clean_token(token)}\r\n"

    def __getstate__(self) -> object:
        """Or its token would travel with whatever holds it, such as a list of changes."""
        raise TypeError("a connection to a server can't be pickled: pickle the executor instead")

    def settings(self, *, with_token: bool) -> dict[str, Any]:
        if self._has_own_context:
            raise TypeError(
                "an executor with an ssl_context can't be pickled: set SSL_CERT_FILE instead, or "
                "make the executor where it is used"
            )
        return {
            "url": f"unix:{self._path}" if self._path else self.name,
            "max_retry_wait": self.max_retry_wait,
            "needs_token": self._token is not None or bool(self._token_advice),
            "token": self._token if with_token else None,
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Remote:
        token = settings["token"]
        if settings["needs_token"] and token is None:
            token = os.environ.get("FUMEHOOD_TOKEN") or None
        remote = cls(settings["url"], token, None, settings["max_retry_wait"])
        if settings["needs_token"] and token is None:
            remote._token_advice = _NO_TOKEN
        return remote

    def _parse(self, url: str) -> None:
        from urllib.parse import quote, urlsplit

        if "@" in url:
            raise InvalidRequestError("url must hold no user name or password: use token=")
        try:
            parts = urlsplit(url)
            port, authority = parts.port, parts.netloc.encode("idna").decode()
        except ValueError as error:
            raise InvalidRequestError(f"url {url!r} is wrong: {error}") from None
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query:
            raise InvalidRequestError(
                f"url must be http://HOST:PORT, https://HOST:PORT or unix:PATH, not {url!r}"
            )
        self._secure = parts.scheme == "https"
        self._host, self._port = parts.hostname, port or (443 if self._secure else 80)
        self._prefix = quote(parts.path.rstrip("/"), safe="/%")
        self._headers = f"Host: {authority}\r\n"

    def _dial(self) -> socket.socket:
        if self._secure and self._context is None:
            import ssl

            self._context = ssl.create_default_context()
        return dial_unix(self._path) if self._path else dial_tcp(self._host, self._port)

    async def _connect(self, blocking: bool) -> Connection:
        sock = await call_blocking(self._dial, blocking=blocking)
        if not (self._secure and self._context):
            return Connection(sock, blocking=blocking)
        connection = TlsConnection(sock, self._context, self._host, blocking=blocking)
        await connection.shake_hands()
        return connection

    def _is_fresh(self, connection: Connection) -> bool:
        return time.monotonic() - connection.idle_since < _REMOTE_IDLE_S and connection.is_quiet()


async def _send_stream(connection: Connection, start: bytes, body: Stream) -> Head | None:
    """In chunks. Gives the head of an answer that came before the end."""
    pieces, blocking = body.pieces(), connection.blocking
    if connection.socket.family == getattr(socket, "AF_UNIX", None):  # TCP sizes its own buffer
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**21)

    def take() -> bytes:
        try:
            return next(pieces, b"")
        except OSError as error:
            raise _CallersError(error) from None

    before, is_first = start + b"Transfer-Encoding: chunked\r\n\r\n", True
    while piece := await call_blocking(take, blocking=blocking):
        if not (is_first or connection.is_quiet()) and (head := await connection.await_head(0.01)):
            connection.reusable = False
            return head
        await connection.send(b"%b%x\r\n" % (before, len(piece)))
        await connection.send(piece)
        before, is_first = b"\r\n", False
    await connection.send(before + b"0\r\n\r\n")
    return None


def _clean_token(token: str) -> str:
    """One read from a file may end in a newline, or start with a byte-order mark."""
    clean = token.lstrip("\ufeff").strip() if isinstance(token, str) else ""
    if not (clean and clean.isascii() and clean.isprintable()):
        raise InvalidRequestError("token must be one line of ASCII text")
    return clean


def _guarded(sink: Sink) -> Sink:
    async def guarded(piece: bytes) -> None:
        try:
            await sink(piece)
        except OSError as error:
            raise _CallersError(error) from None

    return guarded


def _retry_delay(head: Head) -> float | None:
    """The server gives Retry-After only with an answer to a request that did not run."""
    value = head.get(b"retry-after")
    if head.status not in (429, 503) or value is None:
        return None
    import random

    if value.isdigit():
        seconds = float(value)
    else:
        from email.utils import mktime_tz, parsedate_tz

        date = parsedate_tz(value.decode("latin-1"))
        if date is None:
            return None
        seconds = mktime_tz(date) - time.time()
    # Callers that were refused together should not return together.
    return max(seconds, 0.05) * random.SystemRandom().uniform(1, 1.25)


def _problem(head: Head, body: bytes, token_advice: str = "") -> FumehoodError:
    message = f"the server answered with HTTP status {head.status}"
    with suppress(ValueError, KeyError, TypeError):  # a proxy's own page is no problem document
        problem = json.loads(body)
        message = str(problem["detail"])
        if "paths" in problem:
            return ConflictError(message, head.status, [unquote(each) for each in problem["paths"]])
    return error_for_status(head.status, message + (token_advice if head.status == 401 else ""))


def _forget_connections() -> None:
    for transport in _transports:
        transport.drop_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_connections)
