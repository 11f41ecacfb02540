"""A code executor for AG2 Classic and AutoGen 0.2, whose package is `autogen`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar

from autogen.coding import (
    CodeBlock,
    CodeExtractor,
    LocalCommandLineCodeExecutor,
    MarkdownCodeExtractor,
)
from autogen.coding.base import CommandLineCodeResult
from autogen.coding.func_with_reqs import _build_python_functions_file, to_stub

from ._adapters.command_line import CommandLineBase
from ._adapters.scripts import LANGUAGES, Scripts, bundle_functions
from ._adapters.settings import AdapterOptions, Settings

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["FumehoodCodeExecutor"]


class FumehoodCodeExecutor(CommandLineBase):
    """Runs each code block in a fumehood sandbox of its own.

    It takes the arguments of LocalCommandLineCodeExecutor, and also `allowed_commands`, `profile`,
    `policy`, `agent_id`, `url`, `token`, `ssl_context` and `max_output`. Without a `work_dir` it
    uses a temporary one, since the current folder would show the code your project and its secrets.
    """

    SUPPORTED_LANGUAGES: ClassVar[list[str]] = list(LANGUAGES)
    DEFAULT_EXECUTION_POLICY: ClassVar[dict[str, bool]] = {
        name: name not in ("javascript", "html", "css") for name in LANGUAGES
    }
    FUNCTION_PROMPT_TEMPLATE: ClassVar[str] = LocalCommandLineCodeExecutor.FUNCTION_PROMPT_TEMPLATE

    def __init__(
        self,
        timeout: float | None = None,
        virtual_env_context: SimpleNamespace | None = None,
        work_dir: Path | str | None = None,
        functions: Sequence[Callable[..., Any]] = (),
        functions_module: str = "functions",
        execution_policies: Mapping[str, bool] | None = None,
        *,
        allowed_commands: Sequence[str] | None = None,
        **options: Unpack[AdapterOptions],
    ) -> None:
        self.execution_policies = {**self.DEFAULT_EXECUTION_POLICY, **(execution_policies or {})}
        scripts = Scripts(
            Settings(**options),
            timeout=timeout,
            work_dir=work_dir,
            python=virtual_env_context.env_exe if virtual_env_context else None,
            allowed_commands=allowed_commands,
            functions=bundle_functions(functions_module, functions, _build_python_functions_file),
            keep_files=True,
        )
        super().__init__(scripts, work_dir, functions, functions_module)

    @property
    def code_extractor(self) -> CodeExtractor:
        return MarkdownCodeExtractor()

    def format_functions_for_prompt(self, prompt_template: str = FUNCTION_PROMPT_TEMPLATE) -> str:
        """Fills in the template's `$module_name` and `$functions`."""
        return self._fill_in(prompt_template, to_stub)

    def execute_code_blocks(self, code_blocks: list[CodeBlock]) -> CommandLineCodeResult:
        outcome = self._scripts.run_blocks(
            [(block.language, block.code) for block in code_blocks],
            self.SUPPORTED_LANGUAGES,
            save_only=[name for name in LANGUAGES if not self.execution_policies.get(name)],
        )
        return CommandLineCodeResult(
            exit_code=outcome.exit_code, output=outcome.output, code_file=outcome.code_file
        )

    def restart(self) -> None:
        """Nothing needs restarting: each block starts afresh, and the work directory stays."""

    def stop(self) -> None:
        """Removes a temporary work directory, and ends a server's session."""
        self._scripts.stop()
