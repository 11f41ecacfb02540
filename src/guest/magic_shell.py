"""Magics that start a program."""

from __future__ import annotations

import os
import select
import sys

import ending
import library
import magic_kinds as kinds
import magic_syntax as syntax
import streams
from failure import UsageError

with library.OwnPath():
    import codecs
    import subprocess
    import tempfile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from magic_call import Call

    # Takes a program's output. None leaves it on the session's own stream.
    Sink = Callable[[str], object] | None

POLL_MS = 50
READ_SIZE = 1 << 20
KEEPERS = ("--out", "--err")


class Lines(list):  # type: ignore[type-arg]
    """What `x = !command` gives."""

    s = spstr = property(" ".join)
    n = nlstr = property("\n".join)
    l = list = property(lambda self: self[:])  # noqa: E741

    def grep(self, pattern: Any, prune: bool = False) -> Lines:
        with library.OwnPath():
            import re

        test = re.compile(pattern, re.IGNORECASE).search if isinstance(pattern, str) else pattern
        return Lines(line for line in self if bool(test(line)) != prune)

    def fields(self, *places: int) -> Any:
        rows = [line.split() for line in self]
        if not places:
            return rows
        chosen = ([row[at] for at in places if -len(row) <= at < len(row)] for row in rows)
        return Lines(" ".join(row) for row in chosen if row)


def sink_of(name: str) -> Sink:
    stream = getattr(sys, name, None)
    ending.flush(stream)
    return None if stream is None or streams.is_direct(name) else stream.write


def copy_output(process: Any, sinks: dict[int, Any]) -> None:
    """Until the program ends. What it left in the background may keep the pipes open."""
    decoders = {fd: codecs.getincrementaldecoder("utf-8")("replace") for fd in sinks}
    watch = select.poll()
    for fd in sinks:
        watch.register(fd, select.POLLIN)
    ended = False
    while decoders and not ended:
        ended = process.poll() is not None
        for fd, _ in watch.poll(0 if ended else POLL_MS):
            data = os.read(fd, READ_SIZE)
            sinks[fd](decoders[fd].decode(data, not data))
            if not data:
                watch.unregister(fd)
                del decoders[fd]


def run(argv: list[str], sinks: list[Sink], stdin: Any = None) -> int:
    """With one sink, errors go where the output does."""
    ends = [sink and subprocess.PIPE for sink in sinks] + [subprocess.STDOUT]
    with subprocess.Popen(argv, stdin=stdin, stdout=ends[0], stderr=ends[1]) as process:
        try:
            pipes = zip((process.stdout, process.stderr), sinks)
            copy_output(process, {pipe.fileno(): sink for pipe, sink in pipes if pipe})
            return process.wait()
        except BaseException:
            process.kill()
            raise
        finally:
            library.notice_new_modules()


def run_line(call: Call, sink: Sink) -> None:
    command = kinds.SHELL_LINES[call.magic.name] + call.expanded(for_shell=True)
    for shell in kinds.SHELLS:
        try:
            call.globals["_exit_code"] = run([shell, "-c", command], [sink])
            return
        except (FileNotFoundError, PermissionError):
            if shell == kinds.SHELLS[-1]:
                raise


def system(call: Call) -> None:
    run_line(call, sink_of("stdout"))


def output_of(call: Call) -> Lines:
    pieces: list[str] = []
    run_line(call, pieces.append)
    return Lines("".join(pieces).splitlines())


def pip(call: Call) -> None:
    """With no shell, so that `pandas>=2` is a requirement and not a redirection."""
    words = call.words()
    if {"|", "||", "&&", ";", ">", "2>&1"}.intersection(words):
        raise UsageError("%pip takes only pip's arguments; write !pip for a shell's syntax")
    call.globals["_exit_code"] = run(["pip", *words], [sink_of("stdout")])


def script(call: Call) -> None:
    """The body is the program's input."""
    command, options = kinds.script_words(call.magic)
    if not command:
        raise UsageError("%%script needs a program")
    program = sys.executable if command[0] in kinds.PYTHONS else command[0]
    argv = [program, *call.words(call.expanded(" ".join(command[1:])))]
    kept: dict[str, list[str]] = {key: [] for key in ("--out", "--err") if key in options}
    sinks = [kept[key].append if key in kept else sink_of(f"std{key[2:]}") for key in KEEPERS]
    with tempfile.TemporaryFile() as source:
        source.write(syntax.to_bytes(call.magic.body))
        source.seek(0)
        if "--bg" in options:
            subprocess.Popen(argv, stdin=source)
            return
        status = run(argv, sinks, source)
    call.globals.update({options[key]: "".join(pieces) for key, pieces in kept.items()})
    if status and "--no-raise-error" not in options:
        raise subprocess.CalledProcessError(status, " ".join(command))
