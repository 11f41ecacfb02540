"""A CodeEnvironment for AG2 1.x: `SandboxCodeTool(FumehoodCodeEnvironment())`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ag2.tools.code import CodeLanguage, CodeRunResult

from ._adapters.scripts import Scripts
from ._adapters.settings import AdapterOptions, Settings
from ._adapters.threads import in_thread
from ._errors import InvalidRequestError

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["FumehoodCodeEnvironment"]

_LANGUAGES = ("python", "bash", "javascript")


class FumehoodCodeEnvironment:
    """Runs each piece of code in a sandbox of its own. Files last in `work_dir`, which is a
    temporary folder unless given. It also takes `profile`, `policy`, `agent_id`, `url`, `token`,
    `ssl_context` and `max_output`."""

    def __init__(
        self,
        *,
        languages: Sequence[CodeLanguage] = ("python", "bash"),
        timeout: float | None = None,
        work_dir: Path | str | None = None,
        **options: Unpack[AdapterOptions],
    ) -> None:
        if not languages or not set(languages) <= set(_LANGUAGES):
            raise InvalidRequestError(f"languages must be some of {_LANGUAGES}, not {languages!r}")
        self._languages = tuple(languages)
        self._scripts = Scripts(Settings(**options), timeout=timeout, work_dir=work_dir)

    @property
    def supported_languages(self) -> tuple[CodeLanguage, ...]:
        return self._languages

    @property
    def work_dir(self) -> Path:
        return self._scripts.work_dir

    async def run(
        self, code: str, language: CodeLanguage, *, context: object = None
    ) -> CodeRunResult:
        outcome = await in_thread(
            lambda cancel: self._scripts.run_blocks([(language, code)], self._languages, cancel)
        )
        status = outcome.exit_code
        return CodeRunResult(
            output=outcome.output, exit_code=128 - status if status < 0 else status
        )

    async def aclose(self) -> None:
        """Removes a temporary work directory, and ends a server's session."""
        await in_thread(lambda _: self._scripts.stop())
