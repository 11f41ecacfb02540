"""Gives pools of processes new workers, after a rollback or in a restored image.

The old ones are gone, or have gone on with a step that was undone: they may hold a queue's lock, or
answer a task that was never given. So each pool is set up again in place, with its own arguments.
"""

from __future__ import annotations

import _signal
import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

LOST_WORK = "tasks that a pool of processes had in hand are lost, and raise an error"
TERMINATE = "TERMINATE"


def lost() -> Exception:
    return RuntimeError("the process that had this task did not come back with the session")


def kill(workers: list[Any]) -> None:
    for worker in workers:
        try:
            worker._popen._send_signal(_signal.SIGKILL)
        except (OSError, AttributeError):  # it has ended, or has been closed
            continue


class Pool:
    """multiprocessing's."""

    @staticmethod
    def is_open(pool: Any) -> bool:
        has_work = pool._state == "RUN" or (pool._state == "CLOSE" and pool._cache)
        return bool(has_work and hasattr(pool._inqueue, "_reader"))

    @staticmethod
    def let_go(pool: Any) -> list[Any]:
        pool._terminate.cancel()
        for thread in (pool._worker_handler, pool._task_handler, pool._result_handler):
            thread._state = TERMINATE
        return list(pool._pool)

    @staticmethod
    def start_again(pool: Any, kind: Any) -> int:
        jobs, was_closed = list(pool._cache.values()), pool._state == "CLOSE"
        dict.clear(pool._cache)
        arguments = pool._processes, pool._initializer, pool._initargs, pool._maxtasksperchild
        kind.__init__(pool, *arguments, pool._ctx)
        if was_closed:
            pool.close()
        for job in jobs:
            if hasattr(job, "_items"):
                with job._cond:
                    job._items.append((False, lost()))
                    job._length = job._index = job._index + 1
                    job._cond.notify_all()
            else:
                job._success, job._value = False, lost()
                job._event.set()
        return len(jobs)


class Executor:
    """That of concurrent.futures, and loky's, which joblib uses."""

    @staticmethod
    def is_open(pool: Any) -> bool:
        flags = getattr(pool, "_flags", None)
        return pool._call_queue is not None and not (flags and flags.shutdown and not flags.broken)

    @staticmethod
    def let_go(pool: Any) -> list[Any]:
        """Its manager ends when it finds no executor, and must then signal no old pid."""
        workers = list(pool._processes.values())
        pool._processes.clear()
        if manager := pool._executor_manager_thread:
            manager.executor_reference = lambda: None
            manager.pending_work_items = {}
            manager.work_ids_queue = type(pool._work_ids)()
        return workers

    @staticmethod
    def start_again(pool: Any, kind: Any) -> int:
        futures = [item.future for item in list(pool._pending_work_items.values())]
        arguments = {"initializer": pool._initializer, "initargs": pool._initargs}
        if hasattr(pool, "_flags"):
            arguments.update(timeout=pool._timeout, context=pool._context, env=pool._env)
            arguments["job_reducers"] = pool._call_queue._reducers
            arguments["result_reducers"] = pool._result_queue._reducers
        else:
            arguments["mp_context"] = pool._mp_context
            if getattr(pool, "_max_tasks_per_child", None):
                arguments["max_tasks_per_child"] = pool._max_tasks_per_child
        kind.__init__(pool, pool._max_workers, **arguments)
        for future in futures:
            if not future.done():
                future.set_exception(lost())
        return len(futures)


KINDS: tuple[tuple[str, str, type[Pool | Executor]], ...] = (
    ("multiprocessing.pool", "Pool", Pool),
    ("concurrent.futures.process", "ProcessPoolExecutor", Executor),
    ("joblib.externals.loky.process_executor", "ProcessPoolExecutor", Executor),
    ("loky.process_executor", "ProcessPoolExecutor", Executor),
)


def with_subclasses(kind: Any) -> list[Any]:
    return [kind, *(each for sub in type.__subclasses__(kind) for each in with_subclasses(sub))]


def find() -> list[Any]:
    """Each with its library's class and our way with it. An object refers to its class."""
    known = {
        each: (kind, way)
        for module, name, way in KINDS
        if (kind := getattr(sys.modules.get(module), name, None))
        for each in with_subclasses(kind)
    }
    found = []
    for pool in gc.get_referrers(*known) if known else ():
        try:
            if type(pool) in known and known[type(pool)][1].is_open(pool):
                found.append((pool, *known[type(pool)]))
        except (AttributeError, TypeError):  # it is half made
            continue
    return found


def renew(pools: list[Any], when_let_go: Callable[[], None]) -> list[bytes]:
    """Returns warnings."""
    try:
        workers = [worker for pool, _, way in pools for worker in way.let_go(pool)]
    finally:
        when_let_go()
    kill(workers)
    unfinished = sum(way.start_again(pool, kind) for pool, kind, way in pools)
    return [LOST_WORK.encode()] if unfinished else []
