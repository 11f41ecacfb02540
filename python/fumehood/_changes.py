"""Changes that wait for review: listing, diffing, applying and discarding them."""

from __future__ import annotations

import os
from binascii import a2b_base64
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from ._client import Client
from ._connection import finish
from ._errors import InvalidRequestError, NotFoundError
from ._names import quote, unquote
from ._options import StrPath, as_path, member
from ._result import Record

Paths = Iterable[StrPath] | None


class Change(Record):
    """One path that the run added, modified or deleted."""

    __slots__ = ()
    path: str
    kind: Literal["added", "modified", "deleted"]
    type: Literal["file", "link", "folder"]
    conflict: bool
    caution: str | None


class _BaseChanges:
    """The changes as they were when they were last listed, applied or discarded."""

    _blocking: bool

    def __init__(self, client: Client, id: str | None) -> None:
        if id is None:
            raise InvalidRequestError(
                "there is no change set: work_dir_mode is not review, or the run changed nothing"
            )
        if not isinstance(id, str) or not (id.isascii() and id.isalnum()):
            raise InvalidRequestError(f"{id!r} is not the id of a change set")
        self._client = client
        self._ignored = False
        self._changes: list[Change] = []
        self._is_spent = False
        self.id = id
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[Change]:
        return iter(self._changes)

    def __len__(self) -> int:
        return len(self._changes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}: {len(self)} pending>"

    async def _call(self, verb: str, paths: Paths = None, ignored: bool = False) -> dict[str, Any]:
        members = [*self._client.policy.members(), *self._client.common_members({}, frozenset())]
        if isinstance(paths, (str, bytes, os.PathLike)):
            raise InvalidRequestError(f"paths must be a list, such as [{paths!r}]")
        if paths is not None:
            members.append(member("paths", [quote(as_path("paths", path)) for path in paths]))
        members.append(member("ignored", ignored))
        if self._is_spent and not paths:
            return {"changes": [], "warnings": self.warnings, "diff_base64": ""}
        line = f"POST /v1/changes/{self.id}/{verb}"
        return await self._client.call(line, members, "changes", self._blocking)

    async def _list(self, ignored: bool, *, may_be_spent: bool = False) -> None:
        try:
            answer = await self._call("list", None, ignored)
        except NotFoundError as error:
            if not may_be_spent:
                raise
            self._is_spent, self.warnings = True, [str(error)]
            return
        self._ignored = ignored
        self._changes = _unpack(answer)
        self.warnings = answer["warnings"]

    async def _diff(self, paths: Paths) -> bytes:
        return a2b_base64((await self._call("diff", paths, self._ignored))["diff_base64"])

    async def _settle(self, verb: str, paths: Paths) -> list[Change]:
        answer = await self._call(verb, paths, self._ignored)
        done = _unpack(answer)
        gone = {change.path for change in done}
        self._changes = [change for change in self._changes if change.path not in gone]
        self.warnings = answer["warnings"]
        return done

    async def _revert(self) -> None:
        warnings = (await self._call("revert"))["warnings"]
        await self._list(self._ignored)
        self.warnings = warnings


def _unpack(answer: dict[str, Any]) -> list[Change]:
    return [Change({**change, "path": unquote(change["path"])}) for change in answer["changes"]]


class Changes(_BaseChanges):
    """From `Session.changes()` or `Executor.changes()`. Iterating gives each `Change`.

    `warnings` has what the last listing, apply or discard had to say: what git ignores, commits
    that are left behind, and files that the host may execute.
    """

    _blocking = True

    def diff(self, paths: Paths = None) -> bytes:
        """A patch that `git apply` takes, of all changes or of those files and folders."""
        return finish(self._diff(paths))

    def apply(self, paths: Paths = None) -> list[Change]:
        """Writes them to the folder, and returns them; or raises ConflictError, and writes none."""
        return finish(self._settle("apply", paths))

    def discard(self, paths: Paths = None) -> list[Change]:
        """Drops them, and returns them."""
        return finish(self._settle("discard", paths))

    def revert(self) -> None:
        """Takes back an apply that was interrupted."""
        finish(self._revert())


class AsyncChanges(_BaseChanges):
    """`Changes` for asyncio."""

    _blocking = False

    async def diff(self, paths: Paths = None) -> bytes:
        return await self._diff(paths)

    async def apply(self, paths: Paths = None) -> list[Change]:
        return await self._settle("apply", paths)

    async def discard(self, paths: Paths = None) -> list[Change]:
        return await self._settle("discard", paths)

    async def revert(self) -> None:
        await self._revert()


def list_changes(
    client: Client, id: str | None, ignored: bool, *, may_be_spent: bool = False
) -> Changes:
    """With `may_be_spent`, the id is known to be right, so a set that is gone had nothing left."""
    changes = Changes(client, id)
    finish(changes._list(ignored, may_be_spent=may_be_spent))
    return changes


async def list_changes_async(
    client: Client, id: str | None, ignored: bool, *, may_be_spent: bool = False
) -> AsyncChanges:
    changes = AsyncChanges(client, id)
    await changes._list(ignored, may_be_spent=may_be_spent)
    return changes
