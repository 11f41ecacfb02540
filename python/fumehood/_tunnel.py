"""Listens on the caller's loopback, and carries each connection to a server as an upgraded call.

It has a thread and an event loop of its own, so it works whatever the caller's thread is doing.
"""

from __future__ import annotations

import asyncio
import logging
import socket
import struct
import threading
from contextlib import suppress

from ._connection import Connection
from ._errors import FumehoodError, InvalidRequestError
from ._transport import Transport

_OPEN_MAX = 256  # further connections wait their turn
_PIECE_SIZE = 2**18
_ACCEPT_RETRY_S = 0.1
_NOTHING_LISTENS = 502
_RESET = struct.pack("ii", 1, 0)


class Tunnels:
    def __init__(self, transport: Transport, line: str, port: int) -> None:
        self._transport = transport
        self._line = line
        self._has_complained = False
        try:
            self._listener = socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
        except OSError as error:
            raise InvalidRequestError(f"can't listen on 127.0.0.1:{port}: {error}") from None
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._serving = self._loop.create_task(self._serve())
        self._thread = threading.Thread(target=self._run, name="fumehood-forward", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._serving.cancel)
        if threading.current_thread() is not self._thread:  # where the garbage collector may be
            self._thread.join()

    def _run(self) -> None:
        with self._listener, suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._serving)
        self._loop.close()

    async def _serve(self) -> None:
        carrying: set[asyncio.Task[None]] = set()
        try:
            while True:
                while len(carrying) >= _OPEN_MAX:
                    await asyncio.wait(carrying, return_when=asyncio.FIRST_COMPLETED)
                try:
                    client, _ = await self._loop.sock_accept(self._listener)
                except OSError:  # out of descriptors, for now
                    await asyncio.sleep(_ACCEPT_RETRY_S)
                    continue
                carrying.add(task := asyncio.create_task(self._carry(client)))
                task.add_done_callback(carrying.discard)
        finally:
            await _cancel(*carrying)

    async def _carry(self, client: socket.socket) -> None:
        with client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)  # unless all has come
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                server = await self._transport.upgrade(self._line, blocking=False)
            except FumehoodError as error:
                self._complain(error)
                return
            inward = asyncio.create_task(self._carry_in(client, server))
            try:
                with suppress(OSError):
                    await self._carry_out(client, server)
            finally:
                server.hang_up()
                await _cancel(inward)

    async def _carry_in(self, client: socket.socket, server: Connection) -> None:
        while True:
            try:
                piece = await self._loop.sock_recv(client, _PIECE_SIZE)
            except OSError:
                server.hang_up()
                return
            await server.send_chunk(piece)
            if not piece:
                return
            await asyncio.sleep(0)  # a socket that is always ready would starve the others

    async def _carry_out(self, client: socket.socket, server: Connection) -> None:
        async def pass_on(piece: bytes) -> None:
            await self._loop.sock_sendall(client, piece)
            await asyncio.sleep(0)

        await server.read_chunks(pass_on)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 0, 0))
        client.shutdown(socket.SHUT_WR)
        while await server.receive():  # it hangs up once it has had all of ours
            pass

    def _complain(self, error: FumehoodError) -> None:
        if error.status != _NOTHING_LISTENS and not self._has_complained:
            self._has_complained = True
            logging.getLogger("fumehood").warning("can't forward port %d: %s", self.port, error)


async def _cancel(*tasks: asyncio.Task[None]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
