"""A session's upload and download. Import it late: `tarfile` is slow to load."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from ._body import Stream
from ._client import Client
from ._connection import call_blocking
from ._errors import ConnectionLostError
from ._pack import pack
from ._transport import Request
from ._unpack import Unpacker

# Under asyncio, so much is gathered for each turn of a thread.
_BATCH = 2**20


async def _send(
    client: Client, route: str, pieces: Callable[[], Iterator[bytes]], blocking: bool
) -> None:
    try:
        await client.perform(Request(f"PUT {route}", Stream(pieces, "application/x-tar")), blocking)
    except ConnectionLostError as error:
        raise _broken_off("upload", error) from error


async def _receive(
    client: Client, route: str, feed: Callable[[list[bytes]], object], blocking: bool
) -> None:
    batch: list[bytes] = []
    size = 0

    async def write() -> None:
        nonlocal batch, size
        pieces, batch, size = batch, [], 0
        await call_blocking(partial(feed, pieces), blocking=blocking)

    async def take(piece: bytes) -> None:
        nonlocal size
        batch.append(piece)
        size += len(piece)
        if blocking or size >= _BATCH:
            await write()

    request = Request(f"GET {route}")
    request.sink = take
    await client.perform(request, blocking)
    await write()


async def upload(client: Client, route: str, local: str, blocking: bool) -> None:
    await _send(client, route, partial(pack, local), blocking)


async def upload_tar(client: Client, route: str, archive: IO[bytes], blocking: bool) -> None:
    start = archive.tell()

    def pieces() -> Iterator[bytes]:
        archive.seek(start)
        while piece := archive.read(_BATCH):
            yield piece

    await _send(client, route, pieces, blocking)


async def download_tar(client: Client, route: str, archive: IO[bytes], blocking: bool) -> None:
    await _receive(client, route, archive.writelines, blocking)


async def download(client: Client, route: str, local: str, blocking: bool) -> list[str]:
    unpacker = Unpacker(local)
    try:
        await _receive(client, route, unpacker.feed, blocking)
        warnings = unpacker.result()
    except ConnectionLostError as error:
        raise _broken_off("download", error) from error
    finally:
        unpacker.close()
    if warnings:
        import logging

        logging.getLogger("fumehood").warning("download to %r: %s", local, " ".join(warnings))
    return warnings


def _broken_off(what: str, error: ConnectionLostError) -> ConnectionLostError:
    return ConnectionLostError(
        f"the {what} broke off: a file changed meanwhile, or the session or its server is gone. "
        "Some files may have arrived, each of them whole",
        error.status,
    )
