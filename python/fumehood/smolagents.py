"""An executor for smolagents: `CodeAgent(..., executor=FumehoodPythonExecutor())`."""

from __future__ import annotations

import ast
import inspect
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smolagents.local_python_executor import (
    BASE_PYTHON_TOOLS,
    CodeOutput,
    InterpreterError,
    PythonExecutor,
)

from ._adapters import bridge
from ._adapters.actions import amend
from ._adapters.redraws import settled
from ._adapters.report import STATE_LOST, cap, exit_code, mirror_notes, remarks
from ._adapters.settings import AdapterOptions, Settings
from ._adapters.workspace import make_workspace
from ._errors import FumehoodError, InvalidRequestError, UnavailableError
from ._result import Result
from ._session import Session

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["FumehoodPythonExecutor"]

_ANNOUNCEMENT = re.compile(bridge.ANNOUNCEMENT.format("([0-9a-f]{16})"))
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_ANNOUNCEMENT_SIZE = len(bridge.ANNOUNCEMENT.format("0" * 16))
# Models that were tuned on its own interpreter use these with no import.
_FROM_MATH = [name for name, tool in BASE_PYTHON_TOOLS.items() if tool.__module__ == "math"]


class _Calls:
    """Serves one step's calls to tools. All that it reads is the code's, and so hostile."""

    def __init__(self, tools: dict[str, Callable[..., Any]]) -> None:
        self.final: list[Any] = []
        self._tools = tools
        self._tail = ""
        self._served: set[str] = set()

    def watch(self, session: Session, stream: str, text: str) -> None:
        if stream != "stderr":
            return
        text = self._tail + text
        self._tail = text[1 - _ANNOUNCEMENT_SIZE :]
        for key in _ANNOUNCEMENT.findall(text):
            if key not in self._served and not self.final:
                with suppress(FumehoodError):  # the code announced a call that it never made
                    self._serve(session, key)

    def _serve(self, session: Session, key: str) -> None:
        request = session.read_file(bridge.CALL_FILE.format(key))
        self._served.add(key)
        answer_file = bridge.ANSWER_FILE.format(key)
        try:
            session.write_file(answer_file, json.dumps({"value": self._call(request)}))
        except Exception as error:
            session.write_file(
                answer_file, json.dumps({"error": f"{type(error).__name__}: {error}"})
            )

    def _call(self, request: bytes) -> Any:
        name, arguments = json.loads(request)
        if name not in self._tools:
            raise NameError(f"there is no tool {name!r}")
        args, kwargs = bridge.decode(arguments)
        # It would make a Tool wrap strings as images or audio, which it then reads from our disk.
        if "sanitize_inputs_outputs" in kwargs:
            raise TypeError("sanitize_inputs_outputs is not an input of the tool")
        value = self._tools[name](*args, **kwargs)
        if name != bridge.FINAL_ANSWER:
            return bridge.encode(value)
        self.final.append(value)
        return None


def _unquoted(shown: str) -> str:
    """The agent shows its model a value's `str`, and a session gives its `repr`."""
    if _QUOTED.fullmatch(shown):
        with suppress(SyntaxError, ValueError):
            return str(ast.literal_eval(shown))
    return shown


class FumehoodPythonExecutor(PythonExecutor):  # type: ignore[misc, unused-ignore]
    """Runs the agent's code in one fumehood session. Tools stay on the host, and only data passes
    between the two. It also takes `profile`, `policy`, `agent_id`, `url`, `token`, `ssl_context`
    and `max_output`.
    """

    def __init__(
        self,
        *,
        timeout: float | None = None,
        work_dir: Path | str | None = None,
        **options: Unpack[AdapterOptions],
    ) -> None:
        self.state = {"_print_outputs": ""}  # where the agent finds what a failed step printed
        self._timeout = timeout
        self._settings = Settings(**options)
        self._workspace = make_workspace(self._settings, work_dir)
        self._tools: dict[str, Callable[..., Any]] = {}
        self._variables: dict[str, Any] = {}  # encoded
        self._unsent: set[str] | None = None  # None once the sandbox is up to date
        self._equipped: Session | None = None

    def send_tools(self, tools: dict[str, Any]) -> None:
        self._tools = dict(tools)
        self._unsent = self._unsent or set()

    def send_variables(self, variables: dict[str, Any]) -> None:
        for name, value in variables.items():
            try:
                self._variables[name] = bridge.encode(value)
            except TypeError as error:
                raise InvalidRequestError(f"variable {name!r}: {error}") from None
            self._unsent = {name, *(self._unsent or ())}

    def __call__(self, code_action: str) -> CodeOutput:
        calls, limit = _Calls(self._tools), self._settings.max_output
        self.state["_print_outputs"] = ""
        code = amend(code_action, self._tools)
        result = self._workspace.step(lambda session: self._run(session, code, calls))
        errors = _ANNOUNCEMENT.sub("", result.stderr)
        if exit_code(result) and not calls.final:
            self.state["_print_outputs"] = cap(result.stdout, limit and limit // 2)
            reason = (errors + remarks(result)).strip() or result.message or result.status
            raise InterpreterError(cap(reason, limit and limit // 2))
        logs = result.stdout + errors + mirror_notes(result)
        logs += f"\n{STATE_LOST}" if result.state_lost else ""
        shown = [output.data for output in result.outputs if output.mime_type == "text/plain"]
        value = cap(_unquoted(shown[-1]), limit and limit // 2) if shown else None
        logs = self.state["_print_outputs"] = cap(logs, limit and limit // (2 if shown else 1))
        return CodeOutput(calls.final[0] if calls.final else value, logs, bool(calls.final))

    def cleanup(self) -> None:
        self._workspace.close()

    def _run(self, session: Session, code: str, calls: _Calls) -> Result:
        if self._equipped is not session:
            self._unsent = set(self._variables)
        if self._unsent is not None:
            self._equip(session, self._unsent)
            self._equipped, self._unsent = session, None
        result = session.run(
            code,
            timeout=self._timeout,
            on_output=lambda stream, text: calls.watch(session, stream, text),
        )
        if result.state_lost:
            self._equipped = None
        return settled(result)

    def _equip(self, session: Session, names: set[str]) -> None:
        """As a module, which removes its own file: it is ours, and not for the validator."""
        module = f"_fumehood_{os.urandom(8).hex()}"
        variables = json.dumps({"dict": [[name, self._variables[name]] for name in names]})
        from_math = [] if self._equipped is session else _FROM_MATH  # the code may rebind them
        call = f"install(globals(), {list(self._tools)!r}, {variables!r}, {from_math!r})\n"
        session.write_file(f"{module}.py", inspect.getsource(bridge) + call)
        result = session.run(f"from {module} import *")
        if not result.ok:
            raise UnavailableError(
                f"the tools and variables could not be sent: {result.stderr}{remarks(result)}"
            )
