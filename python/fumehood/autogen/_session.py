from __future__ import annotations

import os
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

from autogen_core import CancellationToken, Component
from autogen_core.code_executor import CodeBlock, CodeResult
from typing_extensions import Self, Unpack

from .._adapters.figures import content_of
from .._adapters.folder import Folder
from .._adapters.redraws import settled
from .._adapters.report import cap, exit_code, remarks
from .._adapters.scripts import choose_timeout, language_of, quiet_pip
from .._adapters.settings import AdapterOptions, Settings
from .._adapters.threads import in_thread
from .._adapters.workspace import make_workspace
from .._cancel import Cancellation
from .._errors import InvalidRequestError
from .._result import Output, Result
from ._common import BaseExecutor, SandboxConfig, saved, until_cancelled

_SHELLS = {"bash": "bash", "sh": "sh", "shell": "sh"}
_SAVED_TYPES = {"image/png": "png", "image/jpeg": "jpg", "text/html": "html"}


@dataclass
class SessionCodeResult(CodeResult):
    output_files: list[Path]


class FumehoodSessionExecutorConfig(SandboxConfig):
    kernel_name: str = "python3"
    output_dir: str | None = None
    atomic: bool = False


class FumehoodSessionExecutor(BaseExecutor, Component[FumehoodSessionExecutorConfig]):
    """Runs code blocks in one fumehood sandbox that keeps its variables and files.

    It takes the arguments of JupyterCodeExecutor, and also `work_dir`, `atomic` (a block that
    fails is undone), `profile`, `policy`, `agent_id`, `url`, `token`, `ssl_context` and
    `max_output`.
    """

    component_config_schema = FumehoodSessionExecutorConfig
    component_provider_override = "fumehood.autogen.FumehoodSessionExecutor"

    def __init__(
        self,
        kernel_name: str = "python3",
        timeout: float | None = None,
        output_dir: Path | str | None = None,
        *,
        work_dir: Path | str | None = None,
        atomic: bool = False,
        **options: Unpack[AdapterOptions],
    ) -> None:
        if kernel_name not in ("python", "python3"):
            raise InvalidRequestError(
                f"there is no kernel {kernel_name!r}: the policy's `python` picks the interpreter"
            )
        self._kernel_name = kernel_name
        self._settings = Settings(**options)
        self._timeout = choose_timeout(timeout, self._settings)
        self._atomic = atomic
        self._work_dir = None if work_dir is None else os.path.abspath(work_dir)
        self._workspace = make_workspace(self._settings, work_dir)
        # The caller reads these files after `stop`, so even a temporary folder stays.
        self._output_dir = Path(output_dir or tempfile.mkdtemp(prefix="fumehood-outputs-"))
        self._outputs = Folder(self._output_dir)

    @property
    def output_dir(self) -> Path:
        return self._output_dir

    async def execute_code_blocks(
        self, code_blocks: list[CodeBlock], cancellation_token: CancellationToken
    ) -> SessionCodeResult:
        return await until_cancelled(
            lambda cancel: self._execute(code_blocks, cancel), cancellation_token
        )

    def _execute(self, code_blocks: list[CodeBlock], cancel: Cancellation) -> SessionCodeResult:
        status, texts, files = 0, list[str](), list[Path]()
        for block in code_blocks:
            language = language_of(block.language, block.code)
            if language != "python" and language not in _SHELLS:
                status = 1
                texts.append(f"unknown language {language}")
                break
            code = block.code if language == "python" else quiet_pip(block.code)
            result = settled(self._run(_SHELLS.get(language, language), code, cancel))
            texts += [result.stdout, *_shown(result), result.stderr + remarks(result)]
            files += [self._save(each) for each in result.outputs if each.mime_type in _SAVED_TYPES]
            if status := exit_code(result):
                break
        output = cap("\n".join(filter(None, texts)), self._settings.max_output)
        return SessionCodeResult(status, output, files)

    def _run(self, language: str, code: str, cancel: Cancellation) -> Result:
        return self._workspace.step(
            lambda session: session.run(
                code, language, timeout=self._timeout, atomic=self._atomic, cancel=cancel
            )
        )

    def _save(self, output: Output) -> Path:
        name = f"{uuid.uuid4().hex}.{_SAVED_TYPES[output.mime_type]}"
        self._outputs.write(name, content_of(output))
        return self._outputs.path / name

    async def stop(self) -> None:
        await in_thread(lambda _: self._workspace.close())

    async def restart(self) -> None:
        """Forgets all variables, and all files but those in `work_dir`."""
        await self.stop()

    def _to_config(self) -> FumehoodSessionExecutorConfig:
        return FumehoodSessionExecutorConfig(
            kernel_name=self._kernel_name,
            timeout=self._timeout,
            output_dir=str(self._outputs.path),
            work_dir=self._work_dir,
            atomic=self._atomic,
            **saved(self._settings),
        )

    @classmethod
    def _from_config(cls, config: FumehoodSessionExecutorConfig) -> Self:
        return cls(
            config.kernel_name,
            config.timeout,
            config.output_dir,
            work_dir=config.work_dir,
            atomic=config.atomic,
            **config.adapter_options(),
        )


def _shown(result: Result) -> list[str]:
    """A model learns of a picture by a line that stands for it."""
    return [
        output.data if output.mime_type == "text/plain" else f"<{output.mime_type}>"
        for output in result.outputs
        if output.mime_type == "text/plain" or output.mime_type.startswith("image/")
    ]
