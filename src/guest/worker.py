"""A session's interpreter: it runs steps in one `__main__`, and forks to make checkpoints."""

from __future__ import annotations

import _signal
import builtins
import os
import sys
from _thread import _count as count_other_threads
from time import monotonic_ns, process_time_ns

import _fumehood
import cells
import display
import ending
import failure
import figures
import library
import notebook
import script
import streams
from channel import first, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any, Callable, NoReturn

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
        if isinstance(error, failure.UsageError) and not apart:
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
        self.settings = settings
        self.given_environment = dict(os.environb)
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
        self.keeps_threads = _fumehood.prepare_worker()
        self.child_work = _fumehood.child_work()

    def serve(self) -> Steps:
        """Returns only in a fork that the program made, or when it has closed our channel."""
        if self.keeps_threads:
            yield None, ()
        others: dict[bytes, Callable[[Frame], object]] = {
            b"checkpoint": self.make_checkpoint,
            b"image": self.make_image,
            b"release": id,  # its coming has let the threads go on
        }
        self.announce([])
        while True:
            try:
                request = self.link.receive()
            except BaseException as error:  # raised by a signal handler of the program's
                if not self.link.is_ours():
                    return 1
                yield sys.__excepthook__, ending.details(without_our_frames(error, ""))
                continue
            if first(request, b"") != b"step":
                others.get(first(request, b""), self.decline)(request)
                continue
            began = process_time_ns()
            status = yield from self.step(request)
            if not self.link.is_ours():
                return status
            self.finish_step(status, process_time_ns() - began)

    def announce(self, facts: list[tuple[bytes, bytes]]) -> None:
        os.setpgid(0, 0)
        self.link.tell(b"ready", [(b"pid", b"%d" % os.getpid()), *facts])

    def finish_step(self, status: int, cpu_ns: int) -> None:
        """Whatever the step started keeps its process group, where no interrupt will reach it."""
        pairs = [(b"exit_code", b"%d" % status), (b"cpu_us", b"%d" % (cpu_ns // 1000))]
        pairs.append((b"at_us", b"%d" % (monotonic_ns() // 1000)))
        if _fumehood.child_work() != self.child_work or has_children():
            pairs.append((b"group", b"%d" % os.getpgrp()))
            _fumehood.leave_process_group()
            self.child_work = _fumehood.child_work()
        self.link.tell(b"done", pairs)

    def decline(self, _: Frame) -> None:
        """The engine that restores an image may be a later one."""
        self.link.refuse("the interpreter was restored from an earlier release, and can't do that")

    def make_checkpoint(self, _: Frame) -> None:
        """The fork waits in here, and returns as the session's interpreter if it is called on. If
        there can be none, the engine sees the link close that came with the request."""
        answer = None
        if self.keeps_threads and self.link.fds:
            if count_other_threads() or has_children():
                import comeback

                comeback.before_fork()
            has_locks = "_multiprocessing" in sys.modules
            answer = _fumehood.fork_mark(self.link.fd, self.link.take_fd(), has_locks)
        elif self.link.fds:
            import checkpoint

            answer = checkpoint.fork_mark(self.link, {*self.own_fds, *cells.loop_fds})
        self.child_work = _fumehood.child_work()
        if answer is not None:
            self.link.renew()
            self.come_back(unpack(answer), None, [])

    def make_image(self, request: Frame) -> None:
        """Returns in every sandbox that restores it, too."""
        if not self.keeps_threads:
            self.link.refuse(
                "this interpreter can't be imaged: that takes CPython, with its GIL, on glibc"
            )
            return
        import comeback
        import image

        try:
            departure, pools = image.Departure(request, self.settings), comeback.find_pools()
            fork_link, output = self.link.fds
            comeback.before_fork()
        except Exception as error:
            self.link.refuse(f"the interpreter can't be imaged: {error!r}")
            return
        self.link.fds.clear()
        body = _fumehood.fork_image(self.link.fd, fork_link, output, departure.details)
        self.child_work = _fumehood.child_work()
        if body is None:
            return
        answer = unpack(body)
        self.link.renew()
        streams.renew()
        self.folder = first(answer, b"shared_memory") + b"/.fumehood"
        self.is_strict = first(answer, b"validator") == b"block"
        if self.between_steps:
            self.use_magics()
        try:
            warnings = image.settle(departure, answer, self.given_environment, self.module_folders)
        except Exception as error:
            self.give_up(error)
        facts = [(b"protocol", image.PROTOCOL), (b"moved", first(answer, b"moved"))]
        self.come_back(answer, pools, facts + [(b"warning", text) for text in warnings])

    def come_back(
        self, answer: Frame, pools: list[Any] | None, facts: list[tuple[bytes, bytes]]
    ) -> None:
        import comeback

        os.setpgid(0, 0)  # before any pool starts its workers
        try:
            warnings = answer.get(b"warning", []) + comeback.settle(answer, pools)
        except Exception as error:
            self.give_up(error)
        self.announce(facts + [(b"warning", text) for text in warnings])

    def give_up(self, error: Exception) -> NoReturn:
        """Rather than go on as an interpreter that may hang."""
        why = f"the interpreter could not be put in order again: {error!r}"
        self.link.tell(b"refused", [(b"text", why.encode(errors="replace"))])
        os._exit(1)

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
