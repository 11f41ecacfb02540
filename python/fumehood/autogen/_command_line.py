from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

from autogen_core import CancellationToken, Component
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors._common import (
    CommandLineCodeResult,
    build_python_functions_file,
    to_stub,
)
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from typing_extensions import Self, Unpack

from .._adapters.command_line import CommandLineBase
from .._adapters.scripts import Outcome, Scripts, bundle_functions
from .._adapters.settings import AdapterOptions, Settings
from .._adapters.threads import in_thread
from ._common import BaseExecutor, SandboxConfig, saved, until_cancelled


@dataclass
class ExecutionResult(CommandLineCodeResult):
    """From `execute_code`. `error` is None after a success."""

    error: str | None

    @property
    def is_success(self) -> bool:
        return self.exit_code == 0


class FumehoodCodeExecutorConfig(SandboxConfig):
    functions_module: str = "functions"
    cleanup_temp_files: bool = True
    python: str | None = None
    allowed_commands: list[str] | str | None = None


class FumehoodCodeExecutor(CommandLineBase, BaseExecutor, Component[FumehoodCodeExecutorConfig]):
    """Runs each code block in a fumehood sandbox of its own.

    It takes the arguments of LocalCommandLineCodeExecutor, and also `allowed_commands`, `profile`,
    `policy`, `agent_id`, `url`, `token`, `ssl_context` and `max_output`.
    """

    component_config_schema = FumehoodCodeExecutorConfig
    component_provider_override = "fumehood.autogen.FumehoodCodeExecutor"

    SUPPORTED_LANGUAGES: ClassVar[list[str]] = [
        *("bash", "shell", "sh"),
        *("pwsh", "powershell", "ps1"),
        "python",
    ]
    FUNCTION_PROMPT_TEMPLATE: ClassVar[str] = LocalCommandLineCodeExecutor.FUNCTION_PROMPT_TEMPLATE

    def __init__(
        self,
        timeout: float | None = None,
        work_dir: Path | str | None = None,
        functions: Sequence[Callable[..., Any]] = (),
        functions_module: str = "functions",
        cleanup_temp_files: bool = True,
        virtual_env_context: SimpleNamespace | None = None,
        *,
        allowed_commands: Sequence[str] | None = None,
        **options: Unpack[AdapterOptions],
    ) -> None:
        self._cleanup_temp_files = cleanup_temp_files
        self._allowed_commands = allowed_commands
        self._python = os.path.abspath(virtual_env_context.env_exe) if virtual_env_context else None
        scripts = Scripts(
            Settings(**options),
            timeout=timeout,
            work_dir=work_dir,
            python=self._python,
            allowed_commands=allowed_commands,
            functions=bundle_functions(functions_module, functions, build_python_functions_file),
            keep_files=not cleanup_temp_files,
        )
        super().__init__(scripts, work_dir, functions, functions_module)
        if work_dir is not None and self._scripts.work_dir == Path.cwd().resolve():
            warnings.warn(
                "The current directory as work_dir lets the code read and change all of it.",
                DeprecationWarning,
                stacklevel=2,
            )

    @property
    def cleanup_temp_files(self) -> bool:
        return self._cleanup_temp_files

    def format_functions_for_prompt(self, prompt_template: str = FUNCTION_PROMPT_TEMPLATE) -> str:
        """Fills in the template's `$module_name` and `$functions`."""
        return self._fill_in(prompt_template, to_stub)

    async def execute_code_blocks(
        self, code_blocks: list[CodeBlock], cancellation_token: CancellationToken
    ) -> CommandLineCodeResult:
        outcome = await self._execute(code_blocks, cancellation_token)
        return CommandLineCodeResult(outcome.exit_code, outcome.output, outcome.code_file)

    async def execute_code(
        self,
        code: str,
        language: str = "python",
        cancellation_token: CancellationToken | None = None,
    ) -> ExecutionResult:
        """Runs one block."""
        token = cancellation_token or CancellationToken()
        status, output, code_file, error = await self._execute([CodeBlock(code, language)], token)
        reason = (error.strip() or f"exit code {status}") if status else None
        return ExecutionResult(status, output, code_file, reason)

    async def _execute(self, code_blocks: list[CodeBlock], token: CancellationToken) -> Outcome:
        blocks = [(block.language, block.code) for block in code_blocks]
        return await until_cancelled(
            lambda cancel: self._scripts.run_blocks(blocks, self.SUPPORTED_LANGUAGES, cancel), token
        )

    async def stop(self) -> None:
        """Removes a temporary work directory, and ends a server's session."""
        await in_thread(lambda _: self._scripts.stop())

    async def restart(self) -> None:
        """Nothing needs restarting: each block starts afresh, and the work directory stays."""

    def _to_config(self) -> FumehoodCodeExecutorConfig:
        return FumehoodCodeExecutorConfig.model_validate(
            {
                **saved(self._scripts.settings),
                "timeout": self._scripts.timeout,
                "work_dir": self._work_dir and str(self._scripts.work_dir),
                "functions_module": self._functions_module,
                "cleanup_temp_files": self._cleanup_temp_files,
                "python": self._python,
                "allowed_commands": self._allowed_commands,
            }
        )

    @classmethod
    def _from_config(cls, config: FumehoodCodeExecutorConfig) -> Self:
        return cls(
            timeout=config.timeout,
            work_dir=config.work_dir,
            functions_module=config.functions_module,
            cleanup_temp_files=config.cleanup_temp_files,
            virtual_env_context=SimpleNamespace(env_exe=config.python) if config.python else None,
            allowed_commands=config.allowed_commands,
            **config.adapter_options(),
        )
