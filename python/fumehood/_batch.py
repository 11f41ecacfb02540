"""`map`: it takes a program from its caller only when there is about to be room for it."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sized
from contextvars import copy_context
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from ._cancel import Cancellation
from ._errors import InvalidRequestError
from ._options import Data
from ._result import Result

if TYPE_CHECKING:
    from concurrent.futures import Future

# A program, and the options of its run.
Job = tuple[Data, Mapping[str, Any]]

_MISSING: Any = object()


def _check_list(name: str, items: object, what: str) -> None:
    if isinstance(items, (str, bytes, bytearray, memoryview)) or not isinstance(items, Iterable):
        raise InvalidRequestError(f"{name} must be a list of {what}, not {type(items).__name__}")


def _paired(
    codes: Iterable[Data], stdins: Iterable[Data | None], options: Mapping[str, Any]
) -> Iterator[Job]:
    for count, (code, stdin) in enumerate(zip_longest(codes, stdins, fillvalue=_MISSING)):
        if code is _MISSING or stdin is _MISSING:
            short, long = ("codes", "stdins") if code is _MISSING else ("stdins", "codes")
            raise InvalidRequestError(f"{short} ended after {count}, and {long} has more")
        yield code, {**options, "stdin": stdin}


def jobs(
    codes: Iterable[Data], stdins: Iterable[Data | None] | None, options: Mapping[str, Any]
) -> Iterator[Job]:
    _check_list("codes", codes, "programs")
    if stdins is None:
        return ((code, options) for code in codes)
    _check_list("stdins", stdins, "inputs")
    if options.get("stdin") is not None:
        raise InvalidRequestError("give stdin, for all the programs, or stdins; not both")
    if isinstance(codes, Sized) and isinstance(stdins, Sized) and len(codes) != len(stdins):
        raise InvalidRequestError(
            f"stdins must have one input for each program: it has {len(stdins)} for {len(codes)}"
        )
    return _paired(codes, stdins, options)


def width(concurrency: int | None) -> int:
    if concurrency is None:
        return min(32, (os.cpu_count() or 1) + 4)
    if not isinstance(concurrency, int) or concurrency < 1:
        raise InvalidRequestError(f"concurrency must be 1 or more, not {concurrency!r}")
    return concurrency


class _Results:
    """In their programs' order. They share their `isolation`, which is most of a result's size."""

    def __init__(self) -> None:
        self.all: list[Any] = []
        self._isolations: deque[object] = deque(maxlen=4)

    def reserve(self) -> int:
        self.all.append(None)
        return len(self.all) - 1

    def put(self, place: int, result: Result) -> None:
        own = result.get("isolation")
        if own in self._isolations:
            result._fields["isolation"] = self._isolations[self._isolations.index(own)]
        elif own is not None:
            self._isolations.append(own)
        self.all[place] = result


def in_threads(
    run: Callable[[Data, Mapping[str, Any]], Result],
    todo: Iterator[Job],
    threads: int,
    cancel: Cancellation | None,
) -> list[Result]:
    """`todo` is read on the calling thread alone, since a database's cursor may be behind it."""
    from concurrent.futures import ThreadPoolExecutor
    from queue import SimpleQueue

    results = _Results()
    places: dict[Future[Result], int] = {}
    ended: SimpleQueue[Future[Result]] = SimpleQueue()

    def collect() -> None:
        future = ended.get()
        results.put(places.pop(future), future.result())  # raises at once, whichever it is

    abandon = Cancellation()
    if cancel and not cancel._subscribe(abandon.cancel):
        abandon.cancel()
    pool = ThreadPoolExecutor(threads, "fumehood-map")
    try:
        for code, options in todo:
            future = pool.submit(copy_context().run, run, code, {**options, "cancel": abandon})
            places[future] = results.reserve()
            future.add_done_callback(ended.put)
            while len(places) >= 2 * threads or not ended.empty():
                collect()
        while places:
            collect()
        return results.all
    finally:
        abandon.cancel()  # after Ctrl-C or an error, those in flight
        pool.shutdown(cancel_futures=True)
        if cancel:
            cancel._unsubscribe(abandon.cancel)


async def in_tasks(
    run: Callable[[Data, Mapping[str, Any]], Awaitable[Result]], todo: Iterator[Job], most: int
) -> list[Result]:
    import asyncio

    results = _Results()
    places: dict[asyncio.Future[Result], int] = {}
    ended: asyncio.Queue[asyncio.Future[Result]] = asyncio.Queue()

    async def collect() -> None:
        task = await ended.get()
        results.put(places.pop(task), task.result())

    try:
        for code, options in todo:
            task = asyncio.ensure_future(run(code, options))
            places[task] = results.reserve()
            task.add_done_callback(ended.put_nowait)
            if len(places) >= most:
                await collect()
        while places:
            await collect()
        return results.all
    finally:
        for left in places:
            if not left.cancel() and not left.cancelled():
                left.exception()  # or asyncio reports it, beside the one that we raise
