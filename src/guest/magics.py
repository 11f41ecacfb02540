"""Runs the magics that magic_syntax.py has found. A session loads this when it first meets one."""

from __future__ import annotations

import os
import sys
from _io import StringIO

import cells
import display
import figures
import library
import magic_kinds as kinds
import magic_syntax as syntax
import magic_timing
from failure import UsageError
from magic_call import Call, say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# They set what a session has no use for, or has already.
IGNORED = "%matplotlib %config %colors %xmode %pdb %pprint %autosave %aimport %gui".split()
EXTENSIONS = ("autoreload", "IPython.extensions.autoreload")
MARKUP = {
    "%%html": "text/html",
    "%%HTML": "text/html",
    "%%markdown": "text/markdown",
    "%%latex": "text/latex",
    "%%svg": "image/svg+xml",
    "%%javascript": "application/javascript",
    "%%js": "application/javascript",
}
SECRET_WORDS = ("key", "token", "secret")

# Does the validator block?
strict = False
reloads = False
last_folder = "."
pushed_folders: list[str] = []


def in_shell(name: str) -> Callable[[Call], Any]:
    """Only these need `subprocess`, which is slow to import."""

    def run(call: Call) -> Any:
        import magic_shell

        return getattr(magic_shell, name)(call)

    return run


def current_folder(_: object = None) -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise UsageError("the current folder no longer exists; use %cd to leave it") from None


def change_folder(folder: str, quiet: bool = False) -> None:
    global last_folder
    try:
        here = os.getcwd()
    except FileNotFoundError:
        here = last_folder
    try:
        os.chdir(os.path.expanduser(folder))
        last_folder = here
    except OSError as error:
        say(str(error))
    if not quiet:
        say(current_folder())


def cd(call: Call) -> None:
    words = call.words()
    folder = " ".join(word for word in words if word != "-q") or "~"
    change_folder(last_folder if folder == "-" else folder, "-q" in words)


def pushd(call: Call) -> None:
    pushed_folders.append(current_folder())
    cd(call)


def popd(_: Call) -> None:
    if not pushed_folders:
        raise UsageError("%popd has no %pushd to undo")
    change_folder(pushed_folders.pop())


def env(call: Call) -> Any:
    text = call.expanded()
    if not text:
        hidden = [key for key in os.environ if any(word in key.lower() for word in SECRET_WORDS)]
        return {**os.environ, **dict.fromkeys(hidden, "<hidden>")}
    name = text.replace("=", " ").split(" ")[0]
    if name == text and name not in os.environ:
        raise UsageError(f"the environment has no variable {name}")
    if name == text:
        return os.environ[name]
    value = text[len(name) :].lstrip()
    os.environ[name] = value[value.startswith("=") :].lstrip()
    say(f"env: {name}={os.environ[name]}")
    return None


def writefile(call: Call) -> None:
    words = call.words()
    paths = [word for word in words if word not in ("-a", "--append")]
    if len(paths) != 1:
        raise UsageError(f"{call.magic.name} takes one file name")
    path, appends = os.path.expanduser(paths[0]), len(words) > 1
    existed = os.path.exists(path)
    with open(path, "ab" if appends else "wb") as file:
        file.write(syntax.to_bytes(call.magic.body))
    say(f"{'Writing' if not existed else 'Appending to' if appends else 'Overwriting'} {path}")
    library.notice_new_modules()


def run(call: Call) -> None:
    """As a script, whose variables the session then has."""
    with library.OwnPath():
        import pkgutil  # noqa: F401 - runpy imports it late
        import runpy

    words = call.words()
    flags = []
    while words and words[0] in ("-i", "-m", "-n"):
        flags.append(words.pop(0))
    if not words or words[0].startswith("-"):
        raise UsageError("%run takes -i, -n or -m, then a script or a module, and its arguments")
    given = call.globals if "-i" in flags else None
    name = os.path.basename(words[0]).rpartition(".")[0] if "-n" in flags else "__main__"
    path = next(filter(os.path.exists, (words[0], words[0] + ".py")), words[0])
    before = sys.argv, sys.path
    sys.argv, sys.path = words, [os.path.dirname(os.path.abspath(path)), *sys.path]
    names = {}
    try:
        if "-m" in flags:
            names = runpy.run_module(words[0], given, name, alter_sys=True)
        else:
            names = runpy.run_path(path, given, name)
    except SystemExit as leaving:
        if leaving.code:
            raise
    finally:
        sys.argv, sys.path = before
    call.globals.update({key: value for key, value in names.items() if not key.startswith("__")})


class CapturedOutput:
    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return self.data


class Captured:
    """What `%%capture name` leaves."""

    def __init__(self, stdout: str, stderr: str, outputs: list[dict[str, Any]]) -> None:
        self.stdout, self.stderr = stdout, stderr
        self.outputs = list(map(CapturedOutput, outputs))

    def __str__(self) -> str:
        return self.stdout

    def show(self) -> None:
        sys.stdout.write(self.stdout)
        sys.stderr.write(self.stderr)
        display.display(*self.outputs)

    __call__ = show


def capture(call: Call) -> None:
    words, code = call.words(), call.compile_body()
    texts = {name: StringIO() for name in ("stdout", "stderr")}
    taken = {name: texts[name] for name in texts if f"--no-{name}" not in words}
    before, outer = {name: getattr(sys, name) for name in taken}, figures.captured
    outputs: list[dict[str, Any]] = []
    vars(sys).update(taken)
    figures.captured = outer if "--no-display" in words else outputs
    try:
        if (value := call.run(code)) is not None:
            display.display(value)
        if "matplotlib.pyplot" in sys.modules:
            figures.end_step()
    finally:
        vars(sys).update(before)
        figures.captured = outer
        captured = Captured(texts["stdout"].getvalue(), texts["stderr"].getvalue(), outputs)
        call.globals.update({word: captured for word in words if word.isidentifier()})


def markup(call: Call) -> None:
    bundle = {MARKUP[call.magic.name]: call.magic.body, "text/plain": f"<{call.magic.name[2:]}>"}
    display.display(bundle, raw=True)


def load_extension(call: Call) -> None:
    if (name := " ".join(call.words())) not in EXTENSIONS:
        raise UsageError(f"a session can't load the extension {name!r}; it has only autoreload")


def set_autoreload(call: Call) -> None:
    global reloads
    import autoreload

    modes = [word for word in call.words() if not word.startswith("-")]
    autoreload.reload_changed()
    if modes and modes[0] != "now":
        reloads = modes[0] not in ("0", "off")


def between_steps() -> None:
    if reloads:
        import autoreload

        autoreload.reload_changed()


def variables(call: Call) -> list[str]:
    types = call.words()
    names = sorted(name for name in call.globals if not name.startswith("_"))
    return [name for name in names if not types or type(call.globals[name]).__name__ in types]


def who(call: Call) -> None:
    say("\t ".join(variables(call)) or "There are no variables.")


def whos(call: Call) -> None:
    rows = [("Variable", "Type", "Data/Info")]
    for name in variables(call):
        value = call.globals[name]
        rows.append((name, type(value).__name__, " ".join(str(value)[:200].split())[:50]))
    widths = [max(len(row[at]) for row in rows) + 3 for at in (0, 1)]
    say(
        "\n".join(name.ljust(widths[0]) + kind.ljust(widths[1]) + text for name, kind, text in rows)
    )


def reset(call: Call) -> None:
    for name in [name for name in call.globals if not name.startswith("__")]:
        del call.globals[name]


def delete(call: Call) -> None:
    for name in call.words():
        call.globals.pop(name, None)


def describe(call: Call) -> None:
    with library.OwnPath():
        import inspect
        import pydoc

    value = call.run(call.compile_line(call.magic))
    try:
        source = inspect.getsource(value) if call.magic.name == "%pinfo2" else ""
    except (OSError, TypeError):
        source = ""
    named = inspect.ismodule(value) or callable(value)
    say(source or pydoc.plain(pydoc.render_doc(value if named else type(value), "%s")))


MAGICS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(kinds.SHELL_LINES, in_shell("system")),
    **dict.fromkeys(("!!", "%sx", "%system"), in_shell("output_of")),
    **dict.fromkeys(kinds.SCRIPTS, in_shell("script")),
    "%pip": in_shell("pip"),
    **dict.fromkeys(("%time", "%%time"), magic_timing.time),
    **dict.fromkeys(("%timeit", "%%timeit"), magic_timing.timeit),
    **dict.fromkeys(("%prun", "%%prun"), magic_timing.prun),
    "%pwd": current_folder,
    "%cd": cd,
    "%pushd": pushd,
    "%popd": popd,
    **dict.fromkeys(("%env", "%set_env"), env),
    **dict.fromkeys(("%%writefile", "%%file"), writefile),
    "%run": run,
    "%%capture": capture,
    **dict.fromkeys(MARKUP, markup),
    **dict.fromkeys(("%load_ext", "%reload_ext"), load_extension),
    "%autoreload": set_autoreload,
    "%who_ls": variables,
    "%who": who,
    "%whos": whos,
    "%reset": reset,
    "%xdel": delete,
    **dict.fromkeys(("%pinfo", "%pinfo2"), describe),
    **dict.fromkeys(IGNORED, lambda _: None),
    "%lsmagic": lambda _: say(" ".join(sorted(MAGICS))),
}


def call_magic(number: int) -> Any:
    """Only a magic that was in a validated cell has a number."""
    magic, path = cells.magics[number]
    if magic.name not in MAGICS:
        raise UsageError(f"{magic.name} is not a magic that a session has; %lsmagic lists those")
    if magic.name.startswith("%%") and not magic.body:
        raise UsageError(f"{magic.name} is a cell magic, so it must be the first line of its step")
    return MAGICS[magic.name](Call(magic, path, sys._getframe(1), strict))
