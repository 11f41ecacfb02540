"""Scripts that share a work directory, each in a process of its own: AutoGen's way, old and new."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from .._cancel import Cancellation
from .._errors import ForbiddenError, InvalidRequestError
from .._executor import Executor
from .._options import StrPath
from .._result import Result
from .._session import Session
from .figures import save_shown
from .folder import Folder, TemporaryFolder, refuse_git
from .redraws import settled
from .report import cap, exit_code, remarks
from .settings import Settings
from .workspace import Workspace

DEFAULT_TIMEOUT_S = 60


class Language(NamedTuple):
    engine_name: str | None  # None: it can only be saved
    extension: str


_POWERSHELL = Language("powershell", "ps1")
LANGUAGES = {
    "python": Language("python", "py"),
    "bash": Language("bash", "bash"),
    "sh": Language("sh", "sh"),
    "shell": Language("sh", "shell"),
    "pwsh": _POWERSHELL,
    "powershell": _POWERSHELL,
    "ps1": _POWERSHELL,
    "javascript": Language("node", "js"),
    "html": Language(None, "html"),
    "css": Language(None, "css"),
}

_FILENAME = re.compile(r"\ufeff?(?:#|//|/\*|<!--) ?filename:(.*?)(?:\*/|-->)?", re.IGNORECASE)
_SHELL_START = re.compile(r"\s*(?:#!.*\b(?:ba)?sh\b|(?:pip3?|python3?) +[-\w./])")
_PIP_INSTALL = re.compile(r"^pip install(?!.*-qqq)", re.MULTILINE)

# The generated names of scripts that are running. The same code twice at once must not share one.
_in_use: dict[Path, object] = {}


def language_of(tag: str, code: str) -> str:
    """The usual name for a fence's tag. With none it is Python, unless it starts as shell."""
    tag = tag.strip().lower()
    if not tag:
        return "bash" if _SHELL_START.match(code) else "python"
    return "python" if tag in ("py", "python3") else tag


def quiet_pip(code: str) -> str:
    return _PIP_INSTALL.sub("pip install -qqq", code)


def choose_timeout(timeout: float | None, settings: Settings) -> float | None:
    """None leaves it to the policy."""
    if timeout is None:
        return DEFAULT_TIMEOUT_S if settings.leaves_open("limits.timeout") else None
    if timeout < 1:
        raise InvalidRequestError("Timeout must be greater than or equal to 1.")
    return timeout


class Functions(NamedTuple):
    module: str
    source: str
    packages: Sequence[str]


def bundle_functions(
    module: str, functions: Sequence[Any], build: Callable[[Any], str]
) -> Functions | None:
    """`build` is the framework's own maker of the module's source."""
    if not module.isidentifier():
        raise InvalidRequestError("Module name must be a valid Python identifier")
    packages = [name for each in functions for name in getattr(each, "python_packages", ())]
    return Functions(module, build(functions), list(dict.fromkeys(packages))) if functions else None


class Outcome(NamedTuple):
    exit_code: int
    output: str
    code_file: str | None = None
    error: str = ""  # why the last script failed, without its standard output


class _Script(NamedTuple):
    language: str
    code: str
    filename: str
    keep: bool


class _Place:
    """A work directory and what runs in it."""

    def __init__(self, folder: Folder, executor: Executor) -> None:
        self.folder = folder
        self.executor = executor
        self.remote: Workspace | None = None
        self.prepared: Executor | Session | None = None  # where the functions are ready


class Scripts:
    def __init__(
        self,
        settings: Settings,
        *,
        timeout: float | None = None,
        work_dir: StrPath | None = None,
        python: StrPath | None = None,
        allowed_commands: Sequence[str] | None = None,
        functions: Functions | None = None,
        keep_files: bool = False,
    ) -> None:
        self.settings = settings
        self.timeout = choose_timeout(timeout, settings)
        self._python = None if python is None else os.path.abspath(python)
        self._keys = {} if allowed_commands is None else {"allowed_commands": allowed_commands}
        self._functions = functions
        self._keep_files = keep_files
        self._lock = threading.RLock()
        settings.executor(None, self._python, self._keys)  # a wrong argument fails now
        self._given = None if work_dir is None else Folder(work_dir)
        self._place: _Place | None = None

    def __deepcopy__(self, memo: object) -> Scripts:
        """Frameworks copy their tools. A copy must still mean the same work directory."""
        return self

    @property
    def work_dir(self) -> Path:
        return self._open().folder.path

    def stop(self) -> None:
        """Ends a server's session, and removes a temporary work directory."""
        place, self._place = self._place, None
        if place and place.remote:
            place.remote.close()
        if place and isinstance(place.folder, TemporaryFolder):
            place.folder.remove()

    def run_blocks(
        self,
        blocks: Iterable[tuple[str, str]],
        languages: Collection[str],
        cancel: Cancellation | None = None,
        save_only: Collection[str] = (),
    ) -> Outcome:
        """Runs (tag, code) pairs up to the first failure."""
        place = self._open()
        last, outputs, files = Outcome(0, ""), [], []
        for tag, code in blocks:
            name = language_of(tag, code)
            if name in languages:
                last = self._run_block(place, name, code, name in save_only, cancel)
            else:
                last = _refusal(f"\nunknown language {name}")
            outputs.append(last.output)
            files.append(last.code_file)
            if last.exit_code:
                break
        first = files[0] if files else None
        if first and not place.folder.is_direct(first):  # the caller would follow the code's link
            first = None
        limit = self.settings.max_output
        code_file = first and str(place.folder.path / first)
        return Outcome(
            last.exit_code, cap("".join(outputs), limit), code_file, cap(last.error, limit)
        )

    def _open(self) -> _Place:
        if place := self._place:
            return place
        with self._lock:
            if self._place is None:
                folder = self._given or TemporaryFolder()
                executor = self.settings.executor(folder.path, self._python, self._keys)
                self._place = _Place(folder, executor)
                if self.settings.url is not None:
                    self._place.remote = Workspace(executor, folder, self.settings.trusted_paths())
            return self._place

    def _run_block(
        self, place: _Place, name: str, code: str, save_only: bool, cancel: Cancellation | None
    ) -> Outcome:
        language = LANGUAGES[name]
        if language.engine_name in ("bash", "sh", "powershell"):
            code = quiet_pip(code)
        try:
            named = _named_file(code, place.folder.path)
        except ValueError:
            return _refusal("Filename is not in the workspace")
        if save_only or language.engine_name is None:
            return self._save(place, named or _generated_name(code, language), code, cancel)
        with self._script_name(place, named, code, language) as filename:
            keep = self._keep_files or named is not None
            result = self._run(place, _Script(language.engine_name, code, filename, keep), cancel)
        if isinstance(result, str):
            return _refusal(result)
        result = settled(result)
        output = result.stderr + result.stdout
        if shown := save_shown(result, code, place.folder):
            output += shown if output[-1:] in ("", "\n") else f"\n{shown}"
        output += remarks(result)
        return Outcome(exit_code(result), output, filename, result.stderr + remarks(result))

    def _save(
        self, place: _Place, filename: str, code: str, cancel: Cancellation | None
    ) -> Outcome:
        content = code.encode(errors="replace")
        try:
            if place.remote is None:
                self._write_as_a_run(place.executor, filename, content, cancel)
            elif place.remote.is_guarded(filename):
                raise OSError("it is part of the policy or of a Python environment")
            else:
                place.folder.write(filename, content)
        except OSError as error:
            return _refusal(f"Could not save {filename}: {error}")
        return Outcome(0, f"Code saved to {place.folder.path / filename}\n", filename)

    def _write_as_a_run(
        self, executor: Executor, filename: str, content: bytes, cancel: Cancellation | None
    ) -> None:
        """Through a sandbox, whose guards then decide. Raises OSError."""
        refuse_git(filename)  # which the landlock level can't guard
        try:
            result = executor.run(
                "", files={filename: content}, timeout=self.timeout, cancel=cancel
            )
        except (InvalidRequestError, ForbiddenError) as error:
            executor.run("", timeout=self.timeout)  # raises if the fault is the caller's
            raise OSError(str(error)) from None
        if not result.ok:
            raise OSError(result.message)

    @contextmanager
    def _script_name(
        self, place: _Place, named: str | None, code: str, language: Language
    ) -> Iterator[str]:
        if named:
            yield named
            return
        name, claim = _generated_name(code, language), object()
        while _in_use.setdefault(place.folder.path / name, claim) is not claim:
            name = _generated_name(code + os.urandom(8).hex(), language)
        try:
            yield name
        finally:
            if not self._keep_files:
                place.folder.discard(name)
            del _in_use[place.folder.path / name]

    def _run(self, place: _Place, script: _Script, cancel: Cancellation | None) -> Result | str:
        """Text, if the script's own name, size or language kept it from running."""
        refusal = None

        def run(where: Executor | Session) -> Result:
            nonlocal refusal
            if stopped := self._prepare(place, where, cancel):
                return stopped
            try:
                return self._start(where, script, cancel)
            except (InvalidRequestError, ForbiddenError) as error:
                refusal = error
                raise

        try:
            if place.remote is None:
                return run(place.executor)
            result = place.remote.step(run, also_fetch=script.filename if script.keep else None)
        except (InvalidRequestError, ForbiddenError) as error:
            if error is not refusal:
                raise
            # If an empty script is refused too, the fault is the caller's and not the model's.
            place.executor.run("", timeout=self.timeout)
            return str(error)
        return Result({**result, "state_lost": False})  # scripts keep no variables to lose

    def _start(
        self, where: Executor | Session, script: _Script, cancel: Cancellation | None
    ) -> Result:
        # Even a script that won't be kept runs from the work directory, as `__file__` shows.
        save = script.keep or isinstance(where, Executor)
        return where.run(
            script.code,
            script.language,
            filename=script.filename,
            save=save,
            timeout=self.timeout,
            cancel=cancel,
        )

    def _prepare(
        self, place: _Place, where: Executor | Session, cancel: Cancellation | None
    ) -> Result | None:
        """Installs and loads the functions, once for each folder or session. Returns the result
        of a cancelled attempt."""
        if self._functions is None:
            return None
        module, source, packages = self._functions
        with self._lock:
            if place.prepared is where:
                return None
            if packages:
                pip = ["python3", "-m", "pip", "install", "-q", *packages]
                result = where.exec(pip, timeout=self.timeout, cancel=cancel)
                if _stops_setup(result, "Pip install failed."):
                    return result
            result = self._start(where, _Script("python", source, f"{module}.py", True), cancel)
            if _stops_setup(result, "Functions failed to load:"):
                return result
            place.prepared = where
        return None


def _stops_setup(result: Result, failure: str) -> bool:
    if exit_code(result) and result.status != "cancelled":
        raise InvalidRequestError(f"{failure} {result.stderr}{result.stdout}{remarks(result)}")
    return not result.ok


def _refusal(text: str) -> Outcome:
    return Outcome(1, text, None, text)


def _generated_name(code: str, language: Language) -> str:
    return f"tmp_code_{sha256(code.encode(errors='replace')).hexdigest()}.{language.extension}"


def _named_file(code: str, work_dir: Path) -> str | None:
    """What a first-line `# filename:` asks for. ValueError if that is outside the folder. This
    only picks the name: whoever writes the file follows no link."""
    match = _FILENAME.fullmatch(code[:4096].partition("\n")[0].strip())
    if not match or not match[1].strip():
        return None
    return Path(os.path.realpath(work_dir / match[1].strip())).relative_to(work_dir).as_posix()
