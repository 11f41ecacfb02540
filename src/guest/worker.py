"""A session's interpreter: it runs steps in one `__main__`, and forks to make checkpoints."""

from __future__ import annotations

import _signal
import builtins
import os
import sys
from time import monotonic_ns, process_time_ns

import _fumehood
import cells
import checkpoint
import display
import ending
import failure
import figures
import library
import notebook
import script
import streams
from channel import first

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any, Callable

    from boot import Steps
    from channel import Frame
    from link import Link

INTERRUPTED = 130


def save_source(path: bytes, source: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(source)


def without_our_frames(error: BaseException, path: str) -> BaseException:
    """Drops those of ours, and the event loop's, that stand above the step's own."""
    entry = start = error.__traceback__
    while entry and entry.tb_frame.f_code.co_filename != path:
        if entry.tb_frame.f_code.co_filename.startswith("<fumehood "):
            start = entry.tb_next
        entry = entry.tb_next
    return error.with_traceback(entry or start)


def show_error(
    kind: type[BaseException], error: BaseException, start: TracebackType | None
) -> None:
    """Without a magic's frames, and the library's that it called. A denial has needed those."""
    entry = start
    while entry:
        below, in_ours = entry.tb_next, False
        while below:
            name = below.tb_frame.f_code.co_filename
            if not (in_ours := name.startswith("<fumehood ") or (in_ours and library.holds(name))):
                break
            below = below.tb_next
        entry.tb_next = below
        entry = below
    sys.__excepthook__(kind, error, start)


def report(error: BaseException, apart: bool = False) -> Steps:
    """As in a notebook, an error is seen whatever has become of sys.stderr and sys.excepthook."""
    yield streams.mend, ()
    yield from ending.flush_quietly(("stdout", "stderr"))
    theirs = {name: getattr(sys, name, None) for name in ("stderr", "excepthook")}
    vars(sys).update(stderr=streams.outputs["stderr"].stream, excepthook=show_error)
    try:
        if isinstance(error, failure.UsageError):
            yield ending.complain, (f"UsageError: {error}",)
            return 1
        return (yield from (failure.report_apart if apart else failure.report)(error))
    finally:
        vars(sys).update(theirs)
        ending.forget_last_error()


def ignore(*_: object) -> None:
    """Between steps an interrupt has come too late."""


class Worker:
    def __init__(self, link: Link, settings: Frame, folder: bytes) -> None:
        self.link = link
        self.folder = folder
        library.folders = sys.path.copy()
        self.module_folders = script.enter({**settings, b"path": [b""]})
        self.names = vars(sys.modules["__main__"])
        del self.names["__file__"], self.names["__cached__"]
        self.names["__loader__"] = None
        vars(builtins)["display"] = display.display
        script.adapt_preloads(self.module_folders)
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, "")  # imports follow the current folder
        notebook.install()
        self.on_interrupt = _signal.signal(_signal.SIGINT, ignore)
        self.is_strict = first(settings, b"validator") == b"block"
        self.between_steps: Callable[[], None] | None = None
        self.own_fds = streams.keep(link.fd)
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
            if first(request, b"") in (b"image", b"release"):
                if request[b""] == [b"image"]:
                    self.link.refuse("this interpreter can't be imaged")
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
        pause = checkpoint.Pause(random, {0, self.link.fd, *self.own_fds, *cells.loop_fds})
        self.announce(b"paused", threads + pause.facts())
        while True:
            request = self.link.receive()
            if first(request, b"") == b"resume" or self.fork():
                break
        pause.resume(request.get(b"moved", []))
        if cells.loop:
            cells.loop._default_executor = None  # its threads are gone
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
        yield streams.mend, ()
        yield from undo
        yield from ending.flush_quietly(("stdout", "stderr"))
        _fumehood.flush_c_streams()
        return status if status >= 0 else INTERRUPTED

    def set_scene(self, request: Frame, undo: list[Any]) -> None:
        """A step's input, arguments, variables and folder are its own."""
        if b"input" in request:
            undo.append((streams.replace_input, (os.dup(0),)))
            streams.replace_input(self.link.take_fd())
        sys.argv = ["", *map(os.fsdecode, request.get(b"arg", ()))]
        for name in (assignment.partition(b"=")[0] for assignment in request.get(b"env", ())):
            if name in os.environb:
                undo.append((os.environb.update, ({name: os.environb[name]},)))
            else:
                undo.append((os.environb.pop, (name, None)))
        script.set_environment(request.get(b"env", []))
        if b"cwd" in request:
            here = os.open(".", os.O_PATH)  # it may have no name any more
            undo += [(os.fchdir, (here,)), (os.close, (here,))]
            os.chdir(first(request, b"cwd"))
        # Files may have come since the last step, and within one tick of the clock.
        for folder in (*self.module_folders, current_folder()):
            getattr(sys.path_importer_cache.get(folder), "invalidate_caches", int)()

    def run(self, request: Frame) -> Steps:
        source, place = first(request, b"code"), self.folder + b"/" + first(request, b"name")
        path = os.fsdecode(place)
        error: BaseException | None
        known = len(cells.magics)
        try:
            code = cells.compile_cell(source, path)
        except Exception as refusal:
            error = refusal.with_traceback(None)
        else:
            # Tracebacks and `inspect` read source from a file. Most steps will never need one.
            if len(cells.magics) > known:
                self.use_magics()
                yield save_source, (place, source)
            elif any(isinstance(constant, type(code)) for constant in code.co_consts):
                yield save_source, (place, source)
            if self.between_steps:
                yield self.between_steps, ()
            awaits = code.co_flags & cells.IS_COROUTINE
            error = (
                yield (cells.run_coroutine, (code, self.names)) if awaits else (code, self.names)
            )
        value = self.names.pop(cells.VALUE, None)
        if value is not None and error is None:
            error = yield display.display_own, (value,)
        del value
        status = 0
        if error is not None:
            yield save_source, (place, source)
            status = yield from report(without_our_frames(error, path), b"errors_apart" in request)
        if self.between_steps:
            yield self.between_steps, ()
        if notebook.StandIn.in_use:
            notebook.withdraw_stand_in()
        if "matplotlib.pyplot" in sys.modules:
            yield figures.end_step, ()
        return status

    def use_magics(self) -> None:
        import magic_syntax
        import magics

        magics.strict = self.is_strict
        vars(builtins)[magic_syntax.CALL] = magics.call_magic
        self.between_steps = magics.between_steps


def current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
