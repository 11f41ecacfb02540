"""Puts right what Python's libraries remember of a process, in a copy that goes on in its place.

No handler for a fork has run, since the copy has all its threads. But it has another pid, and the
processes that it started are no longer its children.
"""

from __future__ import annotations

import os
import sys
from time import sleep

import children
import process_pools
from channel import first

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from channel import Frame

LAUNCH_WAITS, LAUNCH_WAIT_S = 1000, 0.0005
TRACKERS = (
    "multiprocessing.resource_tracker",
    "joblib.externals.loky.backend.resource_tracker",
    "loky.backend.resource_tracker",
)


def renumber_threads(threading: Any, pairs: list[bytes]) -> None:
    ids = {int(old): int(new) for old, _, new in (pair.partition(b":") for pair in pairs)}
    for thread in list(getattr(threading, "_active", {}).values()):
        thread._native_id = ids.get(getattr(thread, "_native_id", 0), os.getpid())


def frames_of_threads() -> Iterator[Any]:
    frame: Any
    for frame in sys._current_frames().values():
        while frame:
            yield frame
            frame = frame.f_back


def wait_for_launches() -> None:
    """Before a fork. A thread that is starting a program has both ends of its pipes for a moment,
    and would wait for ever on one whose other end a mark had kept."""
    popen = getattr(sys.modules.get("subprocess"), "Popen", None)
    launch = getattr(getattr(popen, "__init__", None), "__code__", None)
    for _ in range(LAUNCH_WAITS if launch else 0):
        children.guard_awaited(frames_of_threads())
        if not any(frame.f_code is launch for frame in frames_of_threads()):
            return
        sleep(LAUNCH_WAIT_S)


def before_fork() -> None:
    """What lets other threads run comes first, or one could begin a launch after the wait."""
    children.note_statuses()
    wait_for_launches()


def reclaim_loops(events: Any) -> None:
    """Before Python 3.12, a thread's running loop counts only in the process that started it."""
    for frame in frames_of_threads():
        loop: Any = frame.f_locals.get("self") if frame.f_code.co_name == "run_forever" else None
        if hasattr(loop, "_ready"):
            loop._ready.appendleft(events.Handle(events._set_running_loop, (loop,), loop))
            loop._write_to_self()


def adopt(process: Any) -> None:
    """It can't be waited for any more, but its end still shows on its sentinel."""
    child = process._popen

    def poll(flag: int = os.WNOHANG) -> Any:
        import select

        if child.returncode is None:
            watch = select.poll()
            watch.register(child.sentinel, select.POLLIN)
            if watch.poll(0 if flag else None):
                child.returncode = children.UNKNOWN_STATUS
        return child.returncode

    def send_signal(number: int) -> None:
        if poll() is None:  # or its pid may be another's
            os.kill(child.pid, number)

    process._parent_pid = os.getpid()
    if child is not None:
        child.poll, child._send_signal = poll, send_signal


def forget_tracker(tracker: Any) -> None:
    """The next one has not heard of what this one tracked, and would print an error when told to
    let go of it."""
    send = type(tracker)._send

    def introduce_and_send(command: str, *resource: str) -> None:
        if command == "UNREGISTER":
            send(tracker, "REGISTER", *resource)
        send(tracker, command, *resource)

    vars(tracker).update(_fd=None, _pid=None, _send=introduce_and_send)


def forget_helpers(is_restored: bool) -> None:
    """Each has a process of its own, which it starts again when it has none."""
    if server := getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None):
        server._forkserver_pid = None
    for module in TRACKERS if is_restored else ():
        if tracker := getattr(sys.modules.get(module), "_resource_tracker", None):
            forget_tracker(tracker)


def find_pools() -> list[Any]:
    return process_pools.find() if "multiprocessing.process" in sys.modules else []


def settle(answer: Frame, pools: list[Any] | None) -> list[bytes]:
    """Returns warnings. `pools` were found before an image was made, or are to be found now."""
    if threading := sys.modules.get("threading"):
        renumber_threads(threading, answer.get(b"thread", []))
    if b"thread" in answer and sys.version_info < (3, 12) and "asyncio.events" in sys.modules:
        reclaim_loops(sys.modules["asyncio.events"])
    for process in list(getattr(sys.modules.get("multiprocessing.process"), "_children", ())):
        adopt(process)
    is_restored = first(answer, b"") == b"revived"
    warnings = children.adopt(is_restored) if first(answer, b"company") == b"1" else []
    forget_helpers(is_restored)
    pools = find_pools() if pools is None else pools
    return warnings + process_pools.renew(pools, lambda: close_far_ends(answer))


def close_far_ends(answer: Frame) -> None:
    """Whoever waits for a process that did not come along now learns that it has ended."""
    for fd in answer.get(b"far_end", ()):
        os.close(int(fd))
