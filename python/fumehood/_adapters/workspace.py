"""A session as an adapter needs it: opened on first use, one step at a time, and opened again
after it expired. With a server, it keeps a host folder and the session's workspace alike."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from .._errors import ForbiddenError, InvalidRequestError, NotFoundError
from .._executor import Executor
from .._host_folder import folded
from .._options import StrPath
from .._result import Result
from .._session import Session
from .folder import Folder, Stamp
from .settings import Settings

# For one step. Sparse or linked files take no room on the server, but would here.
FETCH_MAX = 512 * 1024 * 1024
LISTED_MAX = 10_000  # a result lists no more files than this
_NAMED_MAX = 5

_log = logging.getLogger("fumehood")


def _stays_on_host(name: str, contents: set[str]) -> bool:
    return name in (".git", "__pycache__") or "pyvenv.cfg" in contents


class _Unsent(NamedTuple):
    stamp: Stamp
    reason: str


class Workspace:
    def __init__(
        self, executor: Executor, mirror: Folder | None = None, trusted: Iterable[str] = ()
    ) -> None:
        """`trusted` are paths on the host that nothing from the server may replace."""
        self._executor = executor
        self._mirror = mirror
        self._trusted = _names_within(mirror, trusted) if mirror else []
        self._lock = threading.RLock()
        self._session: Session | None = None
        self._sent: dict[str, Stamp] = {}
        self._unsent: dict[str, _Unsent] = {}

    def __deepcopy__(self, memo: object) -> Workspace:
        """Frameworks copy their tools. A copy must still mean the same session."""
        return self

    def step(self, call: Callable[[Session], Result], also_fetch: str | None = None) -> Result:
        """`also_fetch` names the step's own script, which no result lists as changed."""
        with self._lock:
            try:
                return self._step(call, also_fetch)
            except NotFoundError:  # the session had ended, so nothing ran
                if self._session is None:
                    raise
                self.close()
            return Result({**self._step(call, also_fetch), "state_lost": True})

    def close(self) -> None:
        """A step in flight ends as cancelled."""
        session, self._session = self._session, None
        if session:
            session.close()

    def is_guarded(self, name: str, new: Container[str] = ()) -> bool:
        """Whether the mirror keeps its own file of that name. `new` are coming with it."""
        parts = folded(name)
        if any(parts[: len(trusted)] == trusted for trusted in self._trusted):
            return True
        return self._mirror is not None and _is_in_a_venv(self._mirror, name, new)

    def explain_unsent(self) -> list[str]:
        """Sentences for a model, on the files that it may expect and won't find."""
        reasons = {name: unsent.reason for name, unsent in self._unsent.items()}
        return _explain(reasons, "not sent to the sandbox")

    def _step(self, call: Callable[[Session], Result], also_fetch: str | None) -> Result:
        session = self._session
        if session is None:
            session = self._session = self._executor.session()
            self._sent, self._unsent = {}, {}
        if self._mirror is None:
            return call(session)
        self._send(self._mirror, session)
        result = call(session)
        script = [also_fetch] if also_fetch and result.status != "rejected" else []
        missed = self._bring_back(self._mirror, session, result, script)
        notes = [*self.explain_unsent(), *_explain(missed, "not copied back from the sandbox")]
        return Result({**result, "mirror_notes": notes})

    def _bring_back(
        self, mirror: Folder, session: Session, result: Result, also: list[str]
    ) -> dict[str, str]:
        """A deleted file may only have moved, so it stays here unless all the others arrived.
        Returns the reason for each that should have come and did not."""
        names = dict.fromkeys([*also, *(file.path for file in result.files)])
        folders = {folder for name in names for folder in _above(name)}
        in_the_way = {
            name
            for name in result.deleted
            if name in folders or any(place in names for place in (name, *_above(name)))
        }
        self._remove(mirror, in_the_way)
        missed = self._fetch(mirror, session, names)
        if not missed and len(result.files) < LISTED_MAX:
            self._remove(mirror, set(result.deleted) - in_the_way)
        return {name: reason for name, reason in missed.items() if reason}

    def _remove(self, mirror: Folder, names: set[str]) -> None:
        """Only what the server had from here, and as it had it. What stays is sent again."""
        for name in sorted(names, reverse=True):
            stamp = self._sent.pop(name, None)
            with suppress(OSError):
                if not self.is_guarded(name):
                    mirror.remove_unchanged(name, stamp)

    def _send(self, mirror: Folder, session: Session) -> None:
        unsent = {}
        for name, stamp in mirror.scan(_stays_on_host).items():
            if (known := self._unsent.get(name)) and known.stamp == stamp:
                unsent[name] = known
            elif self._sent.get(name) != stamp:
                try:
                    session.write_file(name, mirror.read(name))
                    self._sent[name] = stamp
                except (OSError, InvalidRequestError, ForbiddenError) as error:
                    _log.warning("%r was not sent to the server: %r", name, str(error))
                    unsent[name] = _Unsent(stamp, str(error))
        self._unsent = unsent

    def _fetch(self, mirror: Folder, session: Session, names: Collection[str]) -> dict[str, str]:
        """Returns those that did not come, each with a reason unless it never does."""
        room, missed = FETCH_MAX, {}
        for name in names:
            try:
                if {"__pycache__", ".git"} & set(name.split("/")) or self.is_guarded(name, names):
                    missed[name] = ""
                    continue
                if name in self._unsent:
                    raise OSError("it would replace the file that was not sent")
                content = session.read_file(name) if room >= 0 else b""
                if (room := room - len(content)) < 0:
                    raise OSError(f"a step brings back at most {FETCH_MAX >> 20} MiB")
                self._sent[name] = mirror.write(name, content)
            except (OSError, InvalidRequestError, ForbiddenError, NotFoundError) as error:
                _log.warning("%r was not brought back: %r", name, str(error))
                missed[name] = str(error)
        return missed


def _explain(reasons: Mapping[str, str], what: str) -> list[str]:
    lines = [f"{name!r} was {what}: {reasons[name]}." for name in sorted(reasons)[:_NAMED_MAX]]
    more = len(reasons) - len(lines)
    return [*lines, f"{more} more files were {what}."] if more else lines


def _above(name: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(name).parents]


def _names_within(mirror: Folder, paths: Iterable[str]) -> list[list[str]]:
    """Of each path, where it leads and, as a link can be replaced too, its own last name."""
    places = {
        place
        for path in map(Path, paths)
        for place in (path.resolve(), path.parent.resolve() / path.name)
        if mirror.path in place.parents
    }
    return [folded(place.relative_to(mirror.path).as_posix()) for place in places]


def _is_in_a_venv(mirror: Folder, name: str, new: Container[str]) -> bool:
    """The host runs what its own environments hold, and has no use for the server's."""
    markers = (str(folder / "pyvenv.cfg") for folder in PurePosixPath(name).parents)
    return any(marker in new or os.path.lexists(mirror.path / marker) for marker in markers)


def make_workspace(
    settings: Settings, work_dir: StrPath | None, keys: Mapping[str, Any] | None = None
) -> Workspace:
    folder = None if work_dir is None else Folder(work_dir)
    executor = settings.executor(folder.path if folder else None, keys=keys)
    return Workspace(executor, None if settings.url is None else folder, settings.trusted_paths())
