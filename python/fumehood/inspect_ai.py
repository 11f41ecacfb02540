"""A sandbox environment for Inspect AI: `Task(..., sandbox="fumehood")`."""

from __future__ import annotations

import errno
import os
import ssl
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Literal, overload

import anyio.to_thread
from inspect_ai.tool import Tool, tool
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxUserUnsupportedError,
    sandbox,
    sandboxenv,
)
from pydantic import BaseModel, ConfigDict, Field, SecretStr
from pydantic.json_schema import SkipJsonSchema

from ._adapters import transfer
from ._adapters.places import is_within
from ._adapters.redraws import last_state, settled
from ._adapters.report import exit_code, of_shell, remarks
from ._adapters.settings import Settings
from ._adapters.threads import in_thread
from ._adapters.workspace import make_workspace
from ._cancel import Cancellation
from ._errors import ForbiddenError, InvalidRequestError
from ._result import Result
from ._session import Session

__all__ = ["FumehoodSandboxConfig", "FumehoodSandboxEnvironment", "lasting_bash"]

_CANNOT_EXECUTE = 126
# Inspect installs what serves bash_session, text_editor and exec_remote under this name.
_TOOLS = ".da7be258e003d428"


class FumehoodSandboxConfig(BaseModel):
    """Inspect writes this into its logs, so `token` and `ssl_context` are left out there. Without
    a token, FUMEHOOD_TOKEN is used."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    profile: str | None = None
    policy: dict[str, Any] | str | None = None
    agent_id: str | None = None
    url: str | None = None
    token: SecretStr | None = Field(default=None, exclude=True)
    ssl_context: SkipJsonSchema[ssl.SSLContext | None] = Field(default=None, exclude=True)

    def __hash__(self) -> int:  # Inspect keeps configurations in sets, and a dict has no hash
        return hash((self.profile, self.agent_id, self.url))

    def __deepcopy__(self, memo: object = None) -> FumehoodSandboxConfig:
        """Inspect copies samples, and an SSLContext can't be copied."""
        return self.model_copy(update={"policy": deepcopy(self.policy)})


def _settings(config: object, task_name: str) -> Settings:
    if config is None or isinstance(config, str):
        config = FumehoodSandboxConfig(policy=config)
    if not isinstance(config, FumehoodSandboxConfig):
        raise InvalidRequestError(
            "a fumehood sandbox takes a policy file's path or a FumehoodSandboxConfig, "
            f"not {type(config).__name__}"
        )
    token = config.token.get_secret_value() if config.token else None
    return Settings(
        profile=config.profile,
        policy=config.policy,
        agent_id=config.agent_id or task_name,
        url=config.url,
        token=token or (os.environ.get("FUMEHOOD_TOKEN") if config.url else None),
        ssl_context=config.ssl_context,
    )


def _refuse_user(user: str | None) -> None:
    if user is not None:
        raise SandboxUserUnsupportedError(f"a fumehood sandbox has one user, and can't be {user!r}")


def _with_tools_in_tmp(cmd: list[str]) -> list[str]:
    """It puts them in /var/tmp, which a sandbox lacks. Other commands stay as they are."""
    if not any(word.removeprefix("/var/tmp/").startswith(_TOOLS) for word in cmd):
        return cmd
    return [word.removeprefix("/var") if is_within(word, "/var/tmp") else word for word in cmd]


@sandboxenv(name="fumehood")
class FumehoodSandboxEnvironment(SandboxEnvironment):  # type: ignore[misc, unused-ignore]
    """One fumehood session for each sample."""

    def __init__(self, config: SandboxEnvironmentConfigType | None, task_name: str) -> None:
        super().__init__()
        settings = _settings(config, task_name)
        keys = {"limits.output": SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE}
        self._workspace = make_workspace(
            settings, None, keys if settings.leaves_open("limits.output") else None
        )

    @classmethod
    def config_files(cls) -> list[str]:
        return ["fumehood.yaml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return FumehoodSandboxConfig(**config)

    @classmethod
    def default_concurrency(cls) -> int | None:
        return 16  # the sessions that a tenant may have by default

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        return {"default": cls(config, task_name)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                await anyio.to_thread.run_sync(environment.as_type(cls)._workspace.close)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _refuse_user(user)
        cmd = _with_tools_in_tmp(cmd)
        # A step's own `cwd` must lie in the workspace.
        argv = cmd if cwd is None else ["/bin/sh", "-c", 'cd -- "$0" && exec "$@"', cwd, *cmd]

        result = await self._step(
            lambda s, **options: s.exec(argv, stdin=input, env=env, **options), timeout
        )
        status = exit_code(result, as_shell=True)
        if result.status == "timeout":
            raise TimeoutError(result.message)
        if result.status == "rejected" or (status == _CANNOT_EXECUTE and _was_refused(result)):
            raise PermissionError(errno.EACCES, result.message or result.stderr, cmd[0])
        # Scorers and Inspect's own tools read standard output as data, so that stays exact.
        errors = last_state(result.stderr) + remarks(result)
        return ExecResult(status == 0, status, result.stdout, errors)

    async def _step(self, call: Callable[..., Result], timeout: int | None) -> Result:
        def run(session: Session, cancel: Cancellation) -> Result:
            try:
                return call(session, timeout=timeout, cancel=cancel)
            except ForbiddenError:
                if timeout is None:
                    raise
            # Nothing ran. Inspect's own calls ask for minutes, and a tenant may have less.
            return call(session, cancel=cancel)

        return await in_thread(lambda cancel: self._workspace.step(lambda s: run(s, cancel)))

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        _refuse_user(user)
        data = contents.encode() if isinstance(contents, str) else contents
        await in_thread(lambda cancel: transfer.write(self._workspace, file, data, cancel))

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        _refuse_user(user)
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        try:
            data = await in_thread(
                lambda cancel: transfer.read(self._workspace, file, limit, cancel)
            )
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            shown = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR
            raise OutputLimitExceededError(limit_str=shown, truncated_output=None) from None
        return data.decode() if text else data


@tool
def lasting_bash(timeout: int | None = None) -> Tool:
    """As Inspect's `bash`, but in the sample's lasting shell."""

    async def execute(command: str) -> str:
        """Runs a command in bash. The folder, variables and functions last to the next command.

        Args:
          command: The bash command to run.

        Returns:
          What the command printed.
        """
        environment = sandbox().as_type(FumehoodSandboxEnvironment)
        result = settled(
            await environment._step(
                lambda s, **options: of_shell(s.shell().run(command, **options)), timeout
            )
        )
        status = exit_code(result, as_shell=True)
        ending = f"\nExit code {status}" if result.status == "error" else ""
        return result.stdout + result.stderr + remarks(result) + ending

    return execute


def _was_refused(result: Result) -> bool:
    return not result.stdout and "permission denied" in f"{result.stderr}{result.message}".lower()
