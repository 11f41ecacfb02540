"""The calls of the protocol, which the blocking and the asyncio classes share."""

from __future__ import annotations

import codecs
import json
import os
import sys
import threading
from binascii import a2b_base64
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from json.encoder import encode_basestring_ascii
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ._body import Body, Member, attached_body, is_bulky, json_body
from ._cancel import Cancellation
from ._connection import finish
from ._engine import ENGINE
from ._errors import ConnectionLostError, FumehoodError, InvalidRequestError, error_for_status
from ._options import OutputHandler, member, option_members
from ._policy import Policy
from ._result import Result
from ._transport import Request, Transport
from ._turns import in_turn

if TYPE_CHECKING:
    from ._tracing import Span

_INFO = 20  # logging.INFO
_CANCEL_TRIES = 8
_CANCEL_PAUSE_S = 0.25
_WARNINGS_MAX = 256
_PLAIN_MAX = 65536

_decode = json.JSONDecoder().raw_decode
_warned: set[str] = set()


def tracing() -> ModuleType | None:
    """`_tracing`, if the application traces. One that never imported OpenTelemetry does not."""
    api = sys.modules.get("opentelemetry.trace")
    if api is None or not hasattr(api, "use_span"):  # another thread may be importing it
        return None
    from . import _tracing

    return _tracing if _tracing.is_on() else None


class Client:
    def __init__(self, transport: Transport, policy: Policy, agent_id: str | None) -> None:
        self.transport = transport
        self.policy = policy
        self.agent_id = agent_id
        self._agent_id = None if agent_id is None else member("agent_id", agent_id)
        self._plain_start = b""
        if transport is ENGINE and policy.is_constant:
            members = [*policy.members(), *filter(None, [self._agent_id]), b'"code":']
            self._plain_start = b"{" + b",".join(members)

    def run_plain(self, code: str) -> Result | None:
        """The commonest call, Python with no options, by the shortest way. None if it can't be."""
        if not (self._plain_start and len(code) <= _PLAIN_MAX and code.isascii()) or tracing():
            return None
        end = b',"audit_record":true}' if _audit_is_heard() else b"}"
        answer = ENGINE.post_run(self._plain_start + encode_basestring_ascii(code).encode() + end)
        fields = _decode(answer.decode())[0]
        if "audit_record" in fields or "warnings" in fields:
            _log(fields)
        return Result(fields)

    async def call(
        self, line: str, members: Sequence[Member] | None, expected: str, blocking: bool
    ) -> dict[str, Any]:
        """A call whose answer is an object that has the field `expected`."""
        request = Request(line, None if members is None else json_body(members))
        # Our own engine's sessions are all ours, so waiting would not free one.
        opens = line == "POST /v1/sessions" or line.endswith("/fork")
        request.patient = not (self.transport.is_private and opens)
        return self._parse(await self.perform(request, blocking), expected)

    def whereabouts(self) -> list[bytes] | None:
        """Our own engine has no policy but ours to say where snapshots and paused sessions are."""
        return self.policy.members() if self.transport.is_private else None

    async def perform(self, request: Request, blocking: bool) -> bytes:
        """Its turns are apart from those of runs, which may be waiting for what it does."""
        with self.span(request):
            return await in_turn(
                ("call", self.transport.name),
                lambda: self.transport.perform(request, blocking=blocking),
                blocking=blocking,
            )

    @contextmanager
    def span(self, request: Request) -> Iterator[Span | None]:
        """Where the application traces, the request is a span, and tells the server of it."""
        if not (spans := tracing()):
            yield None
            return
        server = None if self.transport.is_private else self.transport.name
        with spans.call(request.line, server) as span:
            request.trace = span.header()
            yield span

    def option_members(self, options: Mapping[str, Any], known: frozenset[str]) -> list[Member]:
        return option_members(options, known, local=self.transport.is_private) if options else []

    def common_members(self, options: Mapping[str, Any], known: frozenset[str]) -> list[Member]:
        members = self.option_members(options, known)
        if self._agent_id and options.get("agent_id") is None:
            members.append(self._agent_id)
        return members

    async def execute(
        self, line: str, members: list[Member], options: Mapping[str, Any], blocking: bool
    ) -> Result:
        """A run, an exec or a session's step."""
        request = Request(line)
        with self.span(request) as span:
            result = await in_turn(
                ("run", self.transport.name),
                lambda: self._execute(request, members, options, blocking),
                blocking=blocking,
            )
            if span:
                span.describe(result, options.get("metadata"))
            return result

    async def _execute(
        self, request: Request, members: list[Member], options: Mapping[str, Any], blocking: bool
    ) -> Result:
        on_output, cancel = options.get("on_output"), options.get("cancel")
        stream = _Stream(on_output, blocking) if on_output else None
        canceller = _Canceller(self.transport, request) if cancel else None
        if stream:
            members.append(b'"stream":true')
            request.sink = stream.feed
        if canceller:
            members.append(canceller.key)
        if self.transport.is_private and _audit_is_heard():
            members.append(b'"audit_record":true')
        request.body = await self._body(members, blocking)
        if canceller and cancel:
            body = await canceller.perform(cancel, blocking)
        else:
            body = await self.transport.perform(request, blocking=blocking)
        fields = await stream.result() if stream else self._parse(body, "status")
        if "audit_record" in fields or "warnings" in fields:
            _log(fields)
        return Result(fields)

    async def _body(self, members: list[Member], blocking: bool) -> Body:
        if is_bulky(members) and await self.transport.takes_attachments(blocking):
            return attached_body(members)
        return json_body(members)

    def _parse(self, body: bytes, expected: str) -> dict[str, Any]:
        try:
            fields = json.loads(body.decode())
        except ValueError:
            fields = None
        if not isinstance(fields, dict) or expected not in fields:
            raise FumehoodError(f"{self.transport.name} is not a fumehood server")
        return fields


def _audit_is_heard() -> bool:
    logging = sys.modules.get("logging")  # a program that never imported it has no handler
    return logging is not None and logging.getLogger("fumehood.audit").isEnabledFor(_INFO)


def _log(fields: dict[str, Any]) -> None:
    import logging

    if record := fields.pop("audit_record", None):
        logging.getLogger("fumehood.audit").info("%s", json.dumps(record), extra={"audit": record})
    for warning in fields.get("warnings", ()):
        if warning not in _warned and len(_warned) < _WARNINGS_MAX:
            _warned.add(warning)
            logging.getLogger("fumehood").warning("%s", warning)


class _Stream:
    """Reads the lines of a streamed answer, and hands on output as whole characters."""

    def __init__(self, handler: OutputHandler, blocking: bool) -> None:
        self._handler = handler
        self._blocking = blocking
        self._partial: list[bytes] = []
        self._result: dict[str, Any] | None = None
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {name: decoder("replace") for name in ("stdout", "stderr")}

    async def feed(self, piece: bytes) -> None:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            line, self._partial = b"".join([*self._partial, end]), []
            if line.strip():
                await self._take(line)
        self._partial.append(rest)

    async def result(self) -> dict[str, Any]:
        await self.feed(b"\n")
        if self._result is None:
            raise ConnectionLostError("the answer ended with no result; the code may have run")
        for name, decoder in self._decoders.items():
            await self._emit(name, decoder.decode(b"", final=True))
        return self._result

    async def _take(self, line: bytes) -> None:
        name = text = ""
        try:
            event = json.loads(line)
            if event["event"] == "output":
                name = event["stream"]
                text = self._decoders[name].decode(a2b_base64(event["data_base64"]))
            elif event["event"] == "result":
                self._result = dict(event["result"])
            elif event["event"] == "error":
                problem = event["error"]
                raise error_for_status(problem["status"], problem["detail"])
        except FumehoodError:
            raise
        except (ValueError, KeyError, TypeError):
            raise ConnectionLostError("the answer is garbled; the code may have run") from None
        await self._emit(name, text)

    async def _emit(self, name: str, text: str) -> None:
        outcome = self._handler(name, text) if text else None
        if isinstance(outcome, Awaitable):
            if self._blocking:
                raise InvalidRequestError("an async on_output needs an AsyncExecutor")
            await outcome


class _Canceller:
    """Asks the server to cancel one request, which then still gets its result."""

    def __init__(self, transport: Transport, request: Request) -> None:
        self.key = member("cancel_key", os.urandom(16).hex())
        self._transport = transport
        self._request = request
        self._answered = threading.Event()

    async def perform(self, cancel: Cancellation, blocking: bool) -> bytes:
        try:
            if not cancel._subscribe(self._start):
                await self._ask(blocking)  # ahead of the run, so that it never starts
                self._start()
            return await self._transport.perform(self._request, blocking=blocking)
        finally:
            self._answered.set()
            cancel._unsubscribe(self._start)

    def _start(self) -> None:
        threading.Thread(target=self._insist, name="fumehood-cancel", daemon=True).start()

    def _insist(self) -> None:
        """Behind a load balancer every try may reach another replica, and then hanging up is what's
        left. Once the run is found, it may take its time to stop."""
        tries, is_found = 0, self._transport.is_private
        while not self._answered.is_set():
            is_found |= finish(self._ask(True))
            tries += 1
            if self._answered.wait(_CANCEL_PAUSE_S) or is_found:
                continue
            if tries >= _CANCEL_TRIES and (connection := self._request.connection):
                connection.hang_up()

    async def _ask(self, blocking: bool) -> bool:
        # Beside the request's own route, so that a step's reaches the replica with its session.
        request = Request(f"{self._request.line.rpartition('/')[0]}/cancel", json_body([self.key]))
        request.patient = False
        with suppress(FumehoodError):  # the run's own request reports a server that is gone
            await self._transport.perform(request, blocking=blocking)
        return bool(request.answer and request.answer.get(b"fumehood-found"))
