"""A session's interpreter: it runs steps in one `__main__`, and forks to make checkpoints."""

from __future__ import annotations

import _ast
import _signal
import builtins
import os
import sys
from time import monotonic_ns, process_time_ns

import _fumehood
import checkpoint
import display
import ending
import failure
import figures
import script
from channel import first

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from boot import Steps
    from channel import Frame
    from link import Link

TOP_LEVEL_AWAIT = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
IS_COROUTINE = 0x80
# Where a step's last expression leaves its value. No program can spell it.
VALUE = "<value>"
INTERRUPTED = 130


def save_source(path: bytes, source: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(source)


def compile_step(source: bytes, path: str) -> CodeType | Exception:
    try:
        tree = compile(source, path, "exec", _ast.PyCF_ONLY_AST | TOP_LEVEL_AWAIT, True)
        last = tree.body[-1] if tree.body else None
        if isinstance(last, _ast.Expr) and not source.rstrip().endswith(b";"):
            place: Any = {key: getattr(last, key) for key in last._attributes}
            target = _ast.Name(VALUE, _ast.Store(), **place)
            tree.body[-1] = _ast.Assign([target], last.value, **place)
        try:
            code: CodeType = compile(tree, path, "exec", TOP_LEVEL_AWAIT, True)
        except RecursionError:  # a tree may not be as deep as its source
            code = compile(source, path, "exec", TOP_LEVEL_AWAIT, True)
    except Exception as error:
        return error.with_traceback(None)
    return code


def without_our_frames(error: BaseException, path: str) -> BaseException:
    """Drops those of ours, and the event loop's, that stand above the step's own."""
    entry = start = error.__traceback__
    while entry and entry.tb_frame.f_code.co_filename != path:
        if entry.tb_frame.f_code.co_filename.startswith("<fumehood "):
            start = entry.tb_next
        entry = entry.tb_next
    return error.with_traceback(entry or start)


def ignore(*_: object) -> None:
    """Between steps an interrupt has come too late."""


class Worker:
    def __init__(self, link: Link, settings: Frame, folder: bytes) -> None:
        self.link = link
        self.folder = folder
        self.module_folders = script.enter({**settings, b"path": [b""]})
        self.names = vars(sys.modules["__main__"])
        del self.names["__file__"], self.names["__cached__"]
        self.names["__loader__"] = None
        vars(builtins)["display"] = display.display
        script.adapt_preloads(self.module_folders)
        self.on_interrupt = _signal.signal(_signal.SIGINT, ignore)
        self.loop: Any = None
        self.own_fds: set[int] = set()
        self.child_work = _fumehood.child_work()

    def serve(self) -> Steps:
        """Returns only in a fork that the program made, or when it has closed our channel."""
        self.announce(b"ready", [])
        while True:
            try:
                request = self.link.receive()
            except BaseException as error:  # raised by a signal handler of the program's
                if not self.link.is_ours():
                    return 1
                yield sys.__excepthook__, ending.details(without_our_frames(error, ""))
                continue
            if first(request, b"") == b"checkpoint":
                self.make_checkpoint()
                continue
            began = process_time_ns()
            status = yield from self.step(request)
            if not self.link.is_ours():
                return status
            self.finish_step(status, process_time_ns() - began)

    def announce(self, kind: bytes, facts: list[tuple[bytes, bytes]]) -> None:
        os.setpgid(0, 0)
        self.link.tell(kind, [(b"pid", b"%d" % os.getpid()), *facts])

    def finish_step(self, status: int, cpu_ns: int) -> None:
        """Whatever the step started keeps its process group, where no interrupt will reach it."""
        pairs = [(b"exit_code", b"%d" % status), (b"cpu_us", b"%d" % (cpu_ns // 1000))]
        pairs.append((b"at_us", b"%d" % (monotonic_ns() // 1000)))
        if _fumehood.child_work() != self.child_work or has_children():
            pairs.append((b"group", b"%d" % os.getpgrp()))
            _fumehood.leave_process_group()
            self.child_work = _fumehood.child_work()
        self.link.tell(b"done", pairs)

    def fork(self) -> bool:
        """True in the fork, which has the link that came with the request. If it can't be made,
        the engine sees that link close."""
        fd = self.link.fds.pop(0) if self.link.fds else -1
        if fd >= 0 and _fumehood.fork_orphan():
            self.link = ending.engine = self.link.replaced_by(fd)
            return True
        if fd >= 0:
            os.close(fd)
        self.child_work = _fumehood.child_work()
        return False

    def make_checkpoint(self) -> None:
        """The fork waits here, and returns as the session's interpreter if it is called on."""
        threads = [(b"threads", b"%d" % checkpoint.has_threads())]
        random = checkpoint.random_state()
        if not self.fork():
            return
        pause = checkpoint.Pause(random, {0, self.link.fd, *self.own_fds})
        self.announce(b"paused", threads + pause.facts())
        while True:
            request = self.link.receive()
            if first(request, b"") == b"resume" or self.fork():
                break
        pause.resume(request.get(b"moved", []))
        if self.loop:
            self.loop._default_executor = None  # its threads are gone
        self.child_work = _fumehood.child_work()
        self.announce(b"ready", [])

    def step(self, request: Frame) -> Steps:
        """Returns the exit status. An interrupt can surface anywhere in here, our code included."""
        undo: list[Any] = []
        try:
            _signal.signal(_signal.SIGINT, self.on_interrupt)
            self.set_scene(request, undo)
            status = yield from self.run(request)
        except KeyboardInterrupt:
            status = INTERRUPTED
        except BaseException as error:
            yield sys.__excepthook__, ending.details(without_our_frames(error, ""))
            status = 1
        while True:
            try:
                handler = _signal.signal(_signal.SIGINT, ignore)
                break
            except KeyboardInterrupt:
                continue
        self.on_interrupt = self.on_interrupt if handler in (ignore, None) else handler
        yield from undo
        yield from ending.flush_quietly(("stdout", "stderr"))
        _fumehood.flush_c_streams()
        return status if status >= 0 else INTERRUPTED

    def set_scene(self, request: Frame, undo: list[Any]) -> None:
        """A step's input, arguments, variables and folder are its own."""
        if b"input" in request:
            undo.append((replace_input, (os.dup(0),)))
            replace_input(self.link.take_fd())
        sys.argv = ["", *map(os.fsdecode, request.get(b"arg", ()))]
        for name in (assignment.partition(b"=")[0] for assignment in request.get(b"env", ())):
            if name in os.environb:
                undo.append((os.environb.update, ({name: os.environb[name]},)))
            else:
                undo.append((os.environb.pop, (name, None)))
        script.set_environment(request.get(b"env", []))
        if b"cwd" in request:
            undo.append((os.chdir, (os.getcwd(),)))
            os.chdir(first(request, b"cwd"))
        # Files may have come since the last step, and within one tick of the clock.
        for folder in self.module_folders:
            getattr(sys.path_importer_cache.get(folder), "invalidate_caches", int)()

    def run(self, request: Frame) -> Steps:
        source, place = first(request, b"code"), self.folder + b"/" + first(request, b"name")
        path = os.fsdecode(place)
        code = compile_step(source, path)
        error: BaseException | None
        if isinstance(code, Exception):
            error = code
        else:
            # Tracebacks and `inspect` read source from a file. Most steps will never need one.
            if any(isinstance(constant, type(code)) for constant in code.co_consts):
                yield save_source, (place, source)
            awaits = code.co_flags & IS_COROUTINE
            error = yield (self.run_coroutine, (code,)) if awaits else (code, self.names)
        value = self.names.pop(VALUE, None)
        if value is not None and error is None:
            error = yield display.display, (value,)
        del value
        status = 0
        if error is not None:
            yield save_source, (place, source)
            yield from ending.flush_quietly(("stdout",))
            status = yield from failure.report(without_our_frames(error, path))
            ending.forget_last_error()
        if "matplotlib.pyplot" in sys.modules:
            yield figures.end_step, ()
        return status

    def run_coroutine(self, code: CodeType) -> None:
        import asyncio
        import selectors

        if not self.loop or self.loop.is_closed():
            # Unlike epoll, poll keeps nothing in the kernel for a checkpoint to share.
            self.loop = asyncio.SelectorEventLoop(selectors.PollSelector())
            self.own_fds = set(self.loop._selector.get_map()) | {self.loop._csock.fileno()}
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(eval(code, self.names))
        try:
            self.loop.run_until_complete(task)
        finally:
            if not task.done():
                task.cancel()
                self.loop.run_until_complete(asyncio.wait([task]))


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def replace_input(fd: int) -> None:
    """Takes `fd`. A new stream has nothing buffered from the old one."""
    os.dup2(fd, 0)
    os.close(fd)
    stream = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)
    vars(sys).update(stdin=stream, __stdin__=stream)
