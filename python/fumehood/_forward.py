"""A port of a session, on the caller's own loopback."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._closing import Closing
from ._connection import call_blocking, finish
from ._errors import ConnectionLostError, InvalidRequestError
from ._transport import Request, Transport

if TYPE_CHECKING:
    from typing_extensions import Self

_PORT_MAX = 65535


def _check_port(name: str, port: int, lowest: int) -> int:
    if isinstance(port, bool) or not isinstance(port, int) or not lowest <= port <= _PORT_MAX:
        raise InvalidRequestError(f"{name} must be from {lowest} to {_PORT_MAX}, not {port!r}")
    return port


async def _have_engine_listen(transport: Transport, line: str) -> tuple[int, Callable[[], None]]:
    """Our own engine is on this machine, and moves the bytes faster than we could."""
    connection = await transport.upgrade(line, blocking=True)

    def stop() -> None:
        with suppress(OSError):
            finish(connection.send_chunk(b""))
            finish(connection.read_chunks(None))
        connection.hang_up()

    try:
        return int(await connection.read_chunk(None) or b""), stop
    except OSError as error:
        raise ConnectionLostError(f"lost {transport.name} ({error})") from error


def _stop_if_ours(stop: Callable[[], None], pid: int) -> None:
    if os.getpid() == pid:  # a forked child leaves its parent's listener alone
        stop()


class BaseForward:
    def __init__(
        self,
        transport: Transport,
        route: Callable[[], str],
        opened: set[BaseForward],
        port: int,
        local_port: int,
    ) -> None:
        self._transport = transport
        self._route = route
        self._opened = opened  # its session's
        self._inner_port = _check_port("port", port, 1)
        self._port = _check_port("local_port", local_port, 0)
        self._stop: Callable[[], object] | None = None

    @property
    def port(self) -> int:
        """The port on 127.0.0.1."""
        if self._stop is None:
            raise InvalidRequestError("the port is not open: await it, or use `async with`")
        return self._port

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def _open(self) -> None:
        if self._stop is not None:
            return
        transport, route = self._transport, self._route()
        line = f"GET {route}/ports/{self._inner_port}"
        if transport.is_private:
            self._port, stop = finish(_have_engine_listen(transport, f"{line}?listen={self._port}"))
        else:
            from ._tunnel import Tunnels

            finish(transport.perform(Request(f"GET {route}"), blocking=True))  # is it still there?
            tunnels = Tunnels(transport, line, self._port)
            self._port, stop = tunnels.port, tunnels.stop
        self._stop = weakref.finalize(self, _stop_if_ours, stop, os.getpid())
        self._stop.atexit = False
        self._opened.add(self)

    def _close(self) -> None:
        self._opened.discard(self)
        if self._stop is not None:
            self._stop()


class Forward(BaseForward, Closing):
    """From `Session.forward()`. It listens until it or its session is closed."""

    def close(self) -> None:
        """Stops listening, and resets the connections that are open."""
        self._close()


class AsyncForward(BaseForward):
    """`Forward` for asyncio. Awaiting it, or `async with`, opens it."""

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await call_blocking(self._open, blocking=False)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await call_blocking(self._close, blocking=False)
