"""The first process of a session. It outlives every interpreter, and runs none of their code.

That is why the validator's verdict on a step is taken here. It also starts programs, reaps and
signals. src/session/supervisor.h is the other side.
"""

from __future__ import annotations

import _signal
import gc
import os
import resource  # noqa: F401 - wait4() imports it, and must not look among the session's files
import select
from time import monotonic_ns

import _fumehood
import cells
import ending
import runner
import script
import worker
from channel import first, pack
from link import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from boot import Steps
    from channel import Channel, Frame, Pairs

# Python ignores these, and a program that it starts should not.
RESTORED_SIGNALS = (_signal.SIGPIPE, _signal.SIGXFSZ)
GROUPS_MAX = 256
ENOEXEC = 8
TIOCSCTTY = 0x540E


def number(frame: Frame, key: bytes) -> int:
    return int(first(frame, key) or b"0")


def remove_quietly(path: bytes) -> None:
    try:
        os.unlink(path)
    except OSError:
        return


def signal_group(group: int, signal: int = 0) -> bool:
    """False if it has no members."""
    try:
        os.killpg(group, signal)
    except OSError:
        return False
    return True


def spawn_on_terminal(
    path: bytes, argv: list[bytes], environment: dict[bytes, bytes], terminal: int
) -> int:
    """posix_spawn() could take a terminal as its own only by name, which a sandbox may not open."""
    import fcntl

    failure, tell_failure = os.pipe()
    try:
        if not (pid := os.fork()):
            try:
                os.setsid()
                fcntl.ioctl(terminal, TIOCSCTTY, 0)
                for place in range(3):
                    os.dup2(terminal, place)
                for signal in RESTORED_SIGNALS:
                    _signal.signal(signal, _signal.SIG_DFL)
                _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
                os.execve(path, argv, environment)
            except OSError as error:
                os.write(tell_failure, b"%d" % (error.errno or 0))
            finally:
                os._exit(1)
    except OSError:
        os.close(failure)
        raise
    finally:
        os.close(tell_failure)
    code = os.read(failure, 16)
    os.close(failure)
    if code:
        raise OSError(int(code), os.strerror(int(code)))
    return pid


def spawn(argv: list[bytes], environment: dict[bytes, bytes], streams: list[int]) -> int:
    """As execvp() would find and start it, in a process group of its own. A lone stream is its
    terminal."""

    def attempt(path: bytes, arguments: list[bytes]) -> int:
        if len(streams) == 1:
            return spawn_on_terminal(path, arguments, environment, streams[0])
        actions = [(os.POSIX_SPAWN_DUP2, fd, place) for place, fd in enumerate(streams)]
        return os.posix_spawn(
            path,
            arguments,
            environment,
            file_actions=actions,
            setpgroup=0,
            setsigmask=(),
            setsigdef=RESTORED_SIGNALS,
        )

    folders = [b""] if b"/" in argv[0] else environment.get(b"PATH", b"").split(b":")
    error: OSError = FileNotFoundError(2, os.strerror(2))
    for path in filter(os.path.exists, (os.path.join(folder, argv[0]) for folder in folders)):
        try:
            return attempt(path, argv)
        except OSError as refusal:
            if refusal.errno == ENOEXEC:
                return attempt(b"/bin/sh", [b"sh", path, *argv[1:]])
            error = refusal
    raise error


class Supervisor:
    def __init__(self, engine: Channel, settings: Frame) -> None:
        self.link = Link(engine.fd)
        self.settings = settings
        self.workspace = os.getcwdb()
        shared = os.environb.get(b"FUMEHOOD_SHM", b"/dev/shm")
        self.folder = shared + b"/.fumehood"
        self.groups: list[int] = []
        self.moves: dict[bytes, bytes] = {}
        self.scripts: dict[int, bytes] = {}
        self.stderr = os.dup(2)
        self.wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def take_charge(self) -> None:
        _fumehood.become_supervisor(number(self.settings, b"brokered") > 0)
        # The compiler's warnings are the worker's to give.
        null = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null, 2)
        os.close(null)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.set_wakeup_fd(self.wakeup[1], warn_on_full_buffer=False)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals() - {_signal.SIGCHLD})

    def become_worker(self, fd: int) -> Link:
        _fumehood.become_ordinary()
        _signal.set_wakeup_fd(-1)
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
        os.dup2(self.stderr, 2)
        os.environb.update(self.moves)
        for own in (self.stderr, *self.wakeup):
            os.close(own)
        return self.link.replaced_by(fd)

    def start_worker(self, request: Frame) -> Link | None:
        """Returns in the worker too, with its link. A refusal means that there is no room."""
        fd = self.link.take_fd()
        try:
            if not os.fork():
                if b"cwd" in request and os.access(first(request, b"cwd") + b"/", os.X_OK):
                    os.chdir(first(request, b"cwd"))
                return self.become_worker(fd)
        except BlockingIOError:
            why = b"limits.processes leaves no room for Python"
            try:
                os.write(fd, pack(b"refused", [(b"text", why)]))
            except OSError:  # the engine no longer waits
                pass
        os.close(fd)
        return None

    def revive(self, request: Frame) -> None:
        """Nothing of the image is read here, but only in the fork that is to become it. That waits
        until we have closed the file, or the image's code could open it again through /proc."""
        import image

        fd, stored = self.link.take_fd(), self.link.take_fd()
        closed, still_open = os.pipe()
        try:
            if not (pid := os.fork()):
                os.setpgid(0, 0)
                os.close(still_open)
                os.read(closed, 1)
                image.load(self.become_worker(fd), stored, request, self.settings)
            self.answer(request, [(b"pid", b"%d" % pid)])
        except OSError as error:
            self.refuse(request, error)
        for own in (fd, stored, closed, still_open):
            os.close(own)

    def note_moves(self, request: Frame) -> None:
        """For programs alone: a restored image has the say in it."""
        self.moves = {b"FUMEHOOD_MOVED": first(request, b"moved").replace(b"\0", b"")}

    def answer(self, request: Frame, pairs: Pairs) -> None:
        self.link.tell(b"answer", [(b"id", first(request, b"id")), *pairs])

    def review(self, request: Frame) -> None:
        request = {**self.settings, **request}
        _, findings = script.review(request, cells.TOP_LEVEL_AWAIT)
        if b"cell" in request and any(text.startswith("syntax error") for *_, text in findings):
            import magic_review

            self.answer(request, magic_review.review(request, cells.TOP_LEVEL_AWAIT))
        else:
            self.answer(request, script.finding_pairs(findings))

    def start_program(self, request: Frame) -> None:
        streams = [self.link.take_fd() for _ in range(1 if b"terminal" in request else 3)]
        argv = request[b"arg"]
        added = (assignment.partition(b"=") for assignment in request.get(b"env", ()))
        environment = {**os.environb, **self.moves, **{name: value for name, _, value in added}}
        path = b""
        try:
            if b"path" in request:
                argv.insert(number(request, b"script_at"), first(request, b"path"))
            elif b"code" in request:
                path = self.folder + b"/" + first(request, b"name")
                worker.save_source(path, first(request, b"code"))
                argv.insert(number(request, b"script_at"), path)
            os.chdir(first(request, b"cwd") or b".")
            pid = spawn(argv, environment, streams)
        except OSError as error:
            self.refuse(request, error)
        else:
            self.scripts[pid] = path
            self.announce(request, pid)
        finally:
            os.chdir(self.workspace)
            for fd in streams:
                os.close(fd)

    def start_script(self, request: Frame) -> Link | None:
        """Python in a process of its own. Returns in that process too, with its link."""
        *streams, fd = (self.link.take_fd() for _ in range(4))
        pid = -1
        try:
            os.chdir(first(request, b"cwd") or b".")
            if pid := os.fork():
                os.setpgid(pid, pid)
        except OSError as error:
            if pid < 0:
                self.refuse(request, error)
        if pid == 0:
            os.setpgid(0, 0)
            link = self.become_worker(fd)
            for place, stream in enumerate(streams):
                os.dup2(stream, place)
                os.close(stream)
            return link
        os.chdir(self.workspace)
        for unused in (*streams, fd):
            os.close(unused)
        if pid > 0:
            self.announce(request, pid)
        return None

    def refuse(self, request: Frame, error: OSError) -> None:
        self.answer(request, [(b"errno", b"%d" % (error.errno or 0))])

    def announce(self, request: Frame, pid: int) -> None:
        self.note_group({b"pid": [b"%d" % pid]})
        self.answer(request, [(b"pid", b"%d" % pid)])

    def note_group(self, request: Frame) -> None:
        """A step's process group, in which background processes may live on."""
        if len(self.groups) >= GROUPS_MAX:
            self.groups = list(filter(signal_group, self.groups))[-GROUPS_MAX // 2 :]
        self.groups.append(number(request, b"pid"))

    def kill_group(self, request: Frame) -> None:
        group = number(request, b"pid")
        if group > 1 and group != os.getpgrp():
            self.groups = [other for other in self.groups if other != group]
            signal_group(group, _signal.SIGKILL)

    def send_signal(self, request: Frame) -> None:
        pid, signal = number(request, b"pid"), number(request, b"signal")
        try:
            group = os.getpgid(pid)
            if pid > 1 and group != os.getpgrp():
                os.killpg(group, signal)
            elif pid > 1 and pid != os.getpid():
                os.kill(pid, signal)
        except OSError:
            self.link.tell(b"exited", [(b"pid", b"%d" % pid), (b"status", b"%d" % signal)])

    def signal_each(self, request: Frame) -> None:
        for pid in map(int, request.get(b"pid", ())):
            try:
                if pid > 1 and pid != os.getpid():
                    os.kill(pid, number(request, b"signal"))
            except OSError:
                continue
        self.answer(request, [])

    def count_groups(self, request: Frame) -> None:
        self.groups = list(filter(signal_group, self.groups))
        self.answer(request, [(b"processes", b"%d" % len(self.groups))])

    def reap(self) -> None:
        os.read(self.wakeup[0], 4096)
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            facts = {b"pid": pid, b"status": status, b"peak_kib": usage.ru_maxrss}
            facts[b"cpu_us"] = int((usage.ru_utime + usage.ru_stime) * 1e6)
            facts[b"at_us"] = monotonic_ns() // 1000
            self.link.tell(b"exited", [(key, b"%d" % value) for key, value in facts.items()])
            remove_quietly(self.scripts.pop(pid, b""))

    def serve(self) -> tuple[Link, Frame]:
        """Returns only in a fork, with the request that it was made for."""
        handlers: dict[bytes, Callable[[Frame], Link | None]] = {
            b"worker": self.start_worker,
            b"revive": self.revive,
            b"moves": self.note_moves,
            b"script": self.start_script,
            b"review": self.review,
            b"spawn": self.start_program,
            b"group": self.note_group,
            b"kill_group": self.kill_group,
            b"signal": self.send_signal,
            b"signal_each": self.signal_each,
            b"groups": self.count_groups,
        }
        watch = select.poll()
        watch.register(self.wakeup[0], select.POLLIN)
        watch.register(self.link.fd, select.POLLIN)
        while True:
            for fd, _ in watch.poll():
                self.link.read_more() if fd == self.link.fd else self.reap()
            while self.link.whole_size():
                request = self.link.receive()
                if link := handlers[first(request, b"")](request):
                    return link, request


def main(engine: Channel, settings: Frame) -> Steps:
    script.set_environment(settings.pop(b"env", []))
    supervisor = Supervisor(engine, settings)
    supervisor.take_charge()
    supervisor.link.tell(b"opened")
    link, request = supervisor.serve()
    ending.engine = link
    if first(request, b"") == b"worker":
        steps = worker.Worker(link, settings, supervisor.folder).serve()
    else:
        steps = runner.run(link, {**settings, **request, b"validator": [b"off"]})
    gc.freeze()
    return (yield from steps)
