"""A session's lasting shells."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._body import Member
from ._busy import OneAtATime
from ._client import Client
from ._closing import Closing
from ._connection import finish
from ._errors import NotFoundError
from ._options import CommandOptions, Data, data_member
from ._result import Result
from ._transport import Request

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class _BaseShell:
    _blocking: bool

    def __init__(self, client: Client, route: Callable[[], str], commands: OneAtATime) -> None:
        self._client = client
        self._route = route
        self._commands = commands

    async def _run(self, command: Data, options: Mapping[str, Any]) -> Result:
        members: list[Member] = [data_member("code", command)]
        members += self._client.option_members(options, CommandOptions.__optional_keys__)
        line = f"POST {self._route()}/run"
        return await self._commands.call(
            lambda: self._client.execute(line, members.copy(), options, self._blocking)
        )

    async def _close(self) -> None:
        with suppress(NotFoundError):  # it has ended with its session
            request = Request(f"DELETE {self._route()}")
            await self._commands.call(lambda: self._client.perform(request, self._blocking))


class Shell(_BaseShell, Closing):
    """From `Session.shell()`. Its folder, variables and functions last from command to command."""

    _blocking = True

    def run(self, command: Data, **options: Unpack[CommandOptions]) -> Result:
        """A timeout or a cancel interrupts the command, and keeps the shell."""
        return finish(self._run(command, options))

    def close(self) -> None:
        """Kills it and its jobs. A later command gets a fresh one."""
        finish(self._close())


class AsyncShell(_BaseShell):
    """`Shell` for asyncio. It may be awaited, as a session is, but is ready without."""

    _blocking = False

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def run(self, command: Data, **options: Unpack[CommandOptions]) -> Result:
        return await self._run(command, options)

    async def close(self) -> None:
        await self._close()
