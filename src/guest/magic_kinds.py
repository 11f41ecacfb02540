"""What each magic does with its text. The validator and the magics themselves both go by this."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from magic_syntax import Magic

# The rest of the line is Python. Each has its options that take a value, and those that don't.
PYTHON_LINES = {
    "time": ("", ""),
    "timeit": ("nrp", "qotc"),
    "prun": ("ls", "q"),
    "pinfo": ("", ""),
    "pinfo2": ("", ""),
}
PYTHON_BODIES = ("%%time", "%%timeit", "%%prun", "%%capture")
# The rest of the line goes to a shell, after these words.
SHELL_LINES = {
    **dict.fromkeys(("!", "!!", "%sx", "%system"), ""),
    **{f"%{name}": f"{name} " for name in "ls cat cp mv rm mkdir rmdir uv conda mamba".split()},
    "%ll": "ls -l ",
}
# The first of these that may be started is the shell.
SHELLS = ("bash", "sh")
# The body is the input of this program. `%%script` names its own.
SCRIPTS = {f"%%{name}": f"{name} " for name in "bash sh python python3 perl ruby".split()}
SCRIPTS["%%script"] = ""
PYTHONS = ("python", "python3")
# Python that does the same, so that a magic is no way around the validator's lists.
EQUIVALENTS = {
    **dict.fromkeys(("%cd", "%pushd", "%popd"), "import os; os.chdir()"),
    **dict.fromkeys(("%env", "%set_env"), "import os"),
    **dict.fromkeys(("%%writefile", "%%file"), "open()"),
    "%run": "import runpy",
    "%autoreload": "import importlib",
}


def python_line(magic: Magic) -> tuple[dict[str, str], Magic] | None:
    letters = PYTHON_LINES.get(magic.name.lstrip("%"))
    return magic.options(*letters) if letters else None


def script_words(magic: Magic) -> tuple[list[str], dict[str, str]]:
    """The command of a script, as it is written, and IPython's own options."""
    command, options = [], {}
    words = iter((SCRIPTS[magic.name] + magic.rest).split())
    for word in words:
        if word in ("--out", "--err"):
            options[word] = next(words, "")
        elif word in ("--bg", "--no-raise-error"):
            options[word] = ""
        else:
            command.append(word)
    if command and command[0].rpartition("/")[2] in SHELLS and "-s" in command:
        after = command.index("-s") + 1
        if not "".join(command[after:]).startswith(("-", "+")):
            command.insert(after, "--")  # so that no value is taken for an option
    return command, options
