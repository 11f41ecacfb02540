"""Stands in for the native module in an interpreter that can't load it.

Runs are as confined as ever. They end by the interpreter's own, slower way, and a program that
walks its stack finds our frames beneath its own.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Callable

    from boot import Steps


def call(action: Any, arguments: Any) -> BaseException | None:
    try:
        if isinstance(arguments, dict):
            exec(action, arguments)
        else:
            action(*arguments)
    except BaseException as error:
        return error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
    return None


def drive(steps: Steps) -> int:
    answer = None
    try:
        while True:
            answer = call(*steps.send(answer))
    except StopIteration as stop:
        return int(stop.value if stop.value >= 0 else 128 - stop.value)


def compile_source(source: bytes, path: bytes) -> CodeType:
    return compile(source, os.fsdecode(path), "exec", dont_inherit=True)


def can_end_early() -> bool:
    return False


def flush_c_streams() -> None:
    if "ctypes" in sys.modules:
        sys.modules["ctypes"].CDLL(None).fflush(None)


def become_supervisor(brokered: bool) -> None:
    import ctypes

    set_child_subreaper = 36
    if ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0):
        raise OSError("can't become a subreaper")


def become_ordinary() -> None:
    """There is nothing to undo: a subreaper's forks are not subreapers."""


def through_child(action: Callable[[], bool]) -> int:
    """Returns the pid of a child that has called `action` and ended, or -1 if there could be
    none. Returns 0 in any process where `action` is true."""
    try:
        child = os.fork()
    except OSError:
        return -1
    if child:
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        return child
    try:
        if action():
            return 0
    except OSError:
        pass
    os._exit(0)


def prepare_worker() -> bool:
    """Threads can't be taken across a fork, and no image can be made."""
    return False


def fork_orphan() -> bool:
    child = through_child(lambda: not os.fork())
    if child > 0:
        os.waitpid(child, 0)
    return not child


def leave_process_group() -> None:
    def found_group() -> bool:
        os.setpgid(0, 0)
        return False

    founder = through_child(found_group)
    if founder > 0:
        os.setpgid(0, founder)
        os.waitpid(founder, 0)


def child_work() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
