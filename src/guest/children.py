"""Programs that `subprocess` started are no children of a copy of the interpreter. It would take
each for one that has ended with status 0, so here they are given their true status, or 255."""

from __future__ import annotations

import gc
import os
import sys
from time import sleep

from process_pools import with_subclasses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

# As multiprocessing and asyncio report a process whose status can't be learnt.
UNKNOWN_STATUS = 255
LOST_STATUS = b"the exit status of a program that was running is lost, and reads as 255"
PEEK = os.WEXITED | os.WNOHANG | os.WNOWAIT
POLL_S = 0.005


def kinds() -> list[Any]:
    popen = getattr(sys.modules.get("subprocess"), "Popen", None)
    return with_subclasses(popen) if isinstance(popen, type) else []


def unfinished(candidates: Iterable[Any]) -> list[Any]:
    known = kinds()
    return [
        each
        for each in candidates
        if type(each) in known and vars(each).get("_child_created") and each.returncode is None
    ]


def find() -> list[Any]:
    return unfinished(gc.get_referrers(*kinds())) if kinds() else []


def peek(kind: int, pid: int) -> int | None:
    """The status of a child that has ended. It is left for its owner to collect."""
    try:
        end = os.waitid(kind, pid, PEEK)
    except ChildProcessError:
        return None
    if end is None:
        return None
    return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status


def guard(child: Any) -> None:
    """A thread that is waiting for it may go on in the copy before anything else does."""
    parent = os.getpid()

    def handle(*arguments: Any) -> None:
        if os.getpid() == parent:
            type(child)._handle_exitstatus(child, *arguments)
        else:
            child.returncode = vars(child).get("_status_at_fork", UNKNOWN_STATUS)

    vars(child).setdefault("_handle_exitstatus", handle)


def guard_awaited(frames: Iterable[Any]) -> None:
    """`frames` are those of all threads."""
    own = getattr(sys.modules.get("subprocess"), "__dict__", None)
    for child in unfinished(each.f_locals.get("self") for each in frames if each.f_globals is own):
        guard(child)


def note_statuses() -> None:
    for child in find() if peek(os.P_ALL, 0) is not None else ():
        if (status := peek(os.P_PID, child.pid)) is not None:
            child._status_at_fork = status


def exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def watch(child: Any) -> None:
    """It runs on after a rollback, and its end can still be seen."""

    def poll(*_: Any, **__: Any) -> Any:
        if child.returncode is None and not exists(child.pid):
            child.returncode = UNKNOWN_STATUS
        return child.returncode

    def try_wait(flags: int) -> tuple[int, int]:
        while poll() is None:
            if flags & os.WNOHANG:
                return 0, 0
            sleep(POLL_S)
        return child.pid, UNKNOWN_STATUS << 8

    child._internal_poll, child._try_wait = poll, try_wait


def adopt(is_restored: bool) -> list[bytes]:
    """Returns warnings."""
    warnings = []
    for child in find():
        child.returncode = vars(child).get("_status_at_fork")
        if child.returncode is None:
            warnings = [LOST_STATUS]
            if is_restored:
                child.returncode = UNKNOWN_STATUS
            else:
                watch(child)
    return warnings
