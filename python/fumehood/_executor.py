"""Executors: a policy, and the engine or server that runs code under it."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from ._body import Member, json_body
from ._changes import AsyncChanges, Changes, list_changes, list_changes_async
from ._client import Client, tracing
from ._closing import Closing
from ._connection import finish
from ._engine import ENGINE
from ._errors import InvalidRequestError
from ._options import (
    Data,
    ExecOptions,
    RunOptions,
    StrPath,
    data_member,
    list_member,
    member,
)
from ._policy import Amended, Policy, PolicySource
from ._result import Result, Snapshot
from ._session import AsyncSession, Session
from ._session_calls import _BaseSession, _quote
from ._transport import Remote, Request, Transport

if TYPE_CHECKING:
    import ssl

    from typing_extensions import Self, Unpack

_Session = TypeVar("_Session", bound=_BaseSession)


class _BaseExecutor:
    _blocking: bool

    def __init__(
        self,
        profile: str | None = None,
        policy: PolicySource | Amended = None,
        *,
        work_dir: StrPath | None = None,
        python: StrPath | None = None,
        agent_id: str | None = None,
        url: str | None = None,
        token: str | None = None,
        ssl_context: ssl.SSLContext | None = None,
        max_retry_wait: float = 30.0,
        pickle_token: bool = False,
    ) -> None:
        paths = {"work_dir": work_dir, "python": python}
        settings = {key: value for key, value in paths.items() if value is not None}
        if url is None and (token is not None or ssl_context is not None):
            raise InvalidRequestError("token and ssl_context are for a server: give its url too")
        if url is not None and settings:
            raise InvalidRequestError(f"{' and '.join(settings)} can't be set with a url")
        transport = ENGINE if url is None else Remote(url, token, ssl_context, max_retry_wait)
        encoded = Policy(profile, policy, settings, local=url is None)
        self._pickle_token = pickle_token
        self._connect(transport, encoded, agent_id)

    def _connect(self, transport: Transport, policy: Policy, agent_id: str | None) -> None:
        if policy.may_print:
            ENGINE.relay_stdout()
        self._client = Client(transport, policy, agent_id)
        self._sessions: weakref.WeakSet[_BaseSession] = weakref.WeakSet()

    def __getstate__(self) -> dict[str, Any]:
        """Its settings travel. Its engine, connections and sessions stay."""
        state = vars(self).copy()
        del state["_sessions"]
        client = state.pop("_client")
        remote = client.transport if isinstance(client.transport, Remote) else None
        server = remote.settings(with_token=self._pickle_token) if remote else None
        return state | {"_settings": (server, client.policy.settings(), client.agent_id)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        server, policy, agent_id = state.pop("_settings")
        vars(self).update(state)
        transport = Remote.from_settings(server) if server else ENGINE
        self._connect(transport, Policy.from_settings(policy, local=not server), agent_id)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        """Frameworks copy their tools, and with them an executor, whose settings never change."""
        return self

    async def _run(self, code: Data, language: str, options: Mapping[str, Any]) -> Result:
        client = self._client
        members: list[Member] = [*client.policy.members(), data_member("code", code)]
        if language != "python":
            members.append(member("language", language))
        members += client.common_members(options, RunOptions.__optional_keys__)
        return await client.execute("POST /v1/run", members, options, self._blocking)

    async def _exec(self, argv: Sequence[StrPath], options: Mapping[str, Any]) -> Result:
        client = self._client
        members: list[Member] = [*client.policy.members(), list_member("argv", argv)]
        members += client.common_members(options, ExecOptions.__optional_keys__)
        return await client.execute("POST /v1/exec", members, options, self._blocking)

    def _batch(self, options: Mapping[str, Any]) -> AbstractContextManager[None]:
        # A wrong one fails before any run.
        self._client.option_members(options, RunOptions.__optional_keys__)
        return spans.batch() if (spans := tracing()) else nullcontext()

    async def _validate(self, code: Data, language: str) -> list[str]:
        members = self._client.policy.members()
        members += [data_member("code", code), member("language", language)]
        answer = await self._client.call("POST /v1/validate", members, "violations", self._blocking)
        return list(answer["violations"])

    async def _list_sessions(self, kind: type[_Session]) -> list[_Session]:
        client = self._client
        answer = await client.call(
            "GET /v1/sessions", client.whereabouts(), "sessions", self._blocking
        )
        listed, family = answer["sessions"], self._sessions
        return [kind(client, {}, each["session_id"], family)._adopt(each) for each in listed]

    async def _list_snapshots(self) -> list[Snapshot]:
        client = self._client
        answer = await client.call(
            "GET /v1/snapshots", client.whereabouts(), "snapshots", self._blocking
        )
        return [Snapshot(each) for each in answer["snapshots"]]

    async def _delete_snapshot(self, id: str | Snapshot) -> None:
        client = self._client
        members = [*(client.whereabouts() or ()), *client.common_members({}, frozenset())]
        line = f"DELETE /v1/snapshots/{_quote(_snapshot_id(id))}"
        await client.perform(Request(line, json_body(members) if members else None), self._blocking)

    async def _close(self) -> None:
        for session in list(self._sessions):
            await session._leave(self._blocking)
        if not self._client.transport.is_private:
            self._client.transport.drop_idle()


def _snapshot_id(snapshot: str | Snapshot) -> str:
    id = snapshot.id if isinstance(snapshot, Snapshot) else snapshot
    if not (isinstance(id, str) and id):
        raise InvalidRequestError(f"{id!r} is not a snapshot's id")
    return id


def _restoring(snapshot: str | Snapshot | None, reseed: bool | None) -> dict[str, Any]:
    if snapshot is None and reseed is not None:
        raise InvalidRequestError("reseed is for a session from a snapshot")
    return {} if snapshot is None else {"snapshot": _snapshot_id(snapshot), "reseed": reseed}


class Executor(_BaseExecutor, Closing):
    """Runs code under one policy, each run in a sandbox of its own.

    `profile` is "standard", "strict" or "coding"; `policy` is a mapping of policy keys, or a policy
    file's path. With `url` (http://, https:// or unix:PATH) and `token`, a server runs the code,
    and the policy can only tighten the tenant's. A busy server is waited for as it asks, for up to
    `max_retry_wait` seconds.

    It is cheap to make, safe across threads, and needs no closing. It can be pickled. The token
    travels only with `pickle_token=True`; otherwise the copy takes its own FUMEHOOD_TOKEN.
    """

    _blocking = True

    def close(self) -> None:
        """Closes its sessions and connections. It can still be used afterwards."""
        finish(self._close())

    def run(self, code: Data, language: str = "python", **options: Unpack[RunOptions]) -> Result:
        """Runs a program in python, bash, sh or node. Whatever it does, a Result comes back.

        timeout       seconds, or a time such as "2m"
        limits        keys of the policy's `limits`, for this run: {"memory": "64MiB"}
        stdin         its standard input, as text or bytes: up to 512 MiB
        env           variables to add
        agent_id      for the audit record
        metadata      {name: text}, for the audit record
        files         {path: content} to put in the workspace first: up to 128 MiB in all
        executable    the paths among those that are to be executable
        return_files  fill in `content` for each of `result.files`
        raw_output    fill in `result.stdout_bytes` and `result.stderr_bytes`
        on_output     called with ("stdout" or "stderr", text) as output comes
        cancel        a Cancellation that stops the run and keeps its output
        args          the script's arguments
        filename      the script's name in the workspace
        save          keep the script under that name in the work directory
        """
        if not options and language == "python" and isinstance(code, str):
            result = self._client.run_plain(code)
            if result is not None:
                return result
        return finish(self._run(code, language, options))

    def exec(self, argv: Sequence[StrPath], **options: Unpack[ExecOptions]) -> Result:
        """Runs a command, with no shell. The options are those of `run`, up to `cancel`."""
        return finish(self._exec(argv, options))

    def changes(self, id: str | None, *, ignored: bool = False) -> Changes:
        """The changes of `result.change_set`; with `ignored`, also those that git ignores."""
        return list_changes(self._client, id, ignored)

    def validate(self, code: Data, language: str = "python") -> list[str]:
        """The validator's findings. Nothing runs."""
        return finish(self._validate(code, language))

    def map(
        self,
        codes: Iterable[Data],
        language: str = "python",
        *,
        stdins: Iterable[Data | None] | None = None,
        concurrency: int | None = None,
        **options: Unpack[RunOptions],
    ) -> list[Result]:
        """Runs programs in parallel, `concurrency` at a time. The results are in their order.

        `stdins` has an input for each program. Both may be generators, which are read only a
        little ahead of the runs.
        """
        from . import _batch

        def run(code: Data, each: Mapping[str, Any]) -> Result:
            return self.run(code, language, **each)

        todo, threads = _batch.jobs(codes, stdins, options), _batch.width(concurrency)
        with self._batch(options):
            return _batch.in_threads(run, todo, threads, options.get("cancel"))

    def session(
        self,
        *,
        env: Mapping[str, str] | None = None,
        agent_id: str | None = None,
        metadata: Mapping[str, str] | None = None,
        id: str | None = None,
        snapshot: str | Snapshot | None = None,
        reseed: bool | None = None,
    ) -> Session:
        """Opens a sandbox whose variables and files last from step to step.

        With `id`, attaches to one that is open. Then only its `close` ends it: leaving `with` or
        dropping it does not. With `snapshot`, it goes on from that, and `reseed` is as for a fork.
        """
        options = {"env": env, "agent_id": agent_id, "metadata": metadata}
        session = Session(self._client, options | _restoring(snapshot, reseed), id, self._sessions)
        finish(session._open())
        return session

    def sessions(self) -> list[Session]:
        """This tenant's sessions, running and paused, each attached as by `session(id=...)`."""
        return finish(self._list_sessions(Session))

    def snapshots(self) -> list[Snapshot]:
        """This tenant's, the oldest first."""
        return finish(self._list_snapshots())

    def delete_snapshot(self, id: str | Snapshot) -> None:
        """Sessions that came from it go on."""
        finish(self._delete_snapshot(id))


class AsyncExecutor(_BaseExecutor):
    """`Executor` for asyncio, on any number of event loops. Cancelling a task stops its run."""

    _blocking = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._close()

    async def run(
        self, code: Data, language: str = "python", **options: Unpack[RunOptions]
    ) -> Result:
        return await self._run(code, language, options)

    async def exec(self, argv: Sequence[StrPath], **options: Unpack[ExecOptions]) -> Result:
        return await self._exec(argv, options)

    async def changes(self, id: str | None, *, ignored: bool = False) -> AsyncChanges:
        return await list_changes_async(self._client, id, ignored)

    async def validate(self, code: Data, language: str = "python") -> list[str]:
        return await self._validate(code, language)

    async def map(
        self,
        codes: Iterable[Data],
        language: str = "python",
        *,
        stdins: Iterable[Data | None] | None = None,
        concurrency: int | None = None,
        **options: Unpack[RunOptions],
    ) -> list[Result]:
        from . import _batch

        todo, tasks = _batch.jobs(codes, stdins, options), _batch.width(concurrency)
        with self._batch(options):
            return await _batch.in_tasks(
                lambda code, each: self._run(code, language, each), todo, tasks
            )

    def session(
        self,
        *,
        env: Mapping[str, str] | None = None,
        agent_id: str | None = None,
        metadata: Mapping[str, str] | None = None,
        id: str | None = None,
        snapshot: str | Snapshot | None = None,
        reseed: bool | None = None,
    ) -> AsyncSession:
        """Use it as `async with executor.session() as s`, or `s = await executor.session()`."""
        options = {"env": env, "agent_id": agent_id, "metadata": metadata}
        return AsyncSession(
            self._client, options | _restoring(snapshot, reseed), id, self._sessions
        )

    async def sessions(self) -> list[AsyncSession]:
        return await self._list_sessions(AsyncSession)

    async def snapshots(self) -> list[Snapshot]:
        return await self._list_snapshots()

    async def delete_snapshot(self, id: str | Snapshot) -> None:
        await self._delete_snapshot(id)


@cache
def _default_executor() -> Executor:
    return Executor()


def run(code: Data, language: str = "python", **options: Unpack[RunOptions]) -> Result:
    """`Executor.run` under the standard profile."""
    return _default_executor().run(code, language, **options)
