"""What the two executors share: their saved settings, and cancellation."""

from __future__ import annotations

import ssl
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeExecutor
from pydantic import BaseModel, ConfigDict, Field, SecretStr
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import Self

from .._adapters.settings import MAX_OUTPUT, AdapterOptions, Settings
from .._adapters.threads import in_thread
from .._cancel import Cancellation

T = TypeVar("T")

# AutoGen drops every None from a saved configuration, which would bring the default back.
_UNLIMITED = "unlimited"


class BaseExecutor(CodeExecutor):
    """AutoGen 0.4 leaves `async with` to each executor."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.stop()

    async def start(self) -> None:
        """Nothing needs starting: the first block does it."""


class SandboxConfig(BaseModel):
    # A misspelt key must not quietly leave the default policy in force.
    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)

    timeout: float | None = None
    work_dir: str | None = None
    profile: str | None = None
    policy: dict[str, Any] | str | None = None
    agent_id: str | None = None
    url: str | None = None
    token: SecretStr | None = None
    ssl_context: SkipJsonSchema[ssl.SSLContext | None] = Field(default=None, exclude=True)
    max_output: int | Literal["unlimited"] = MAX_OUTPUT

    def adapter_options(self) -> AdapterOptions:
        return {
            "profile": self.profile,
            "policy": self.policy,
            "agent_id": self.agent_id,
            "url": self.url,
            "token": self.token.get_secret_value() if self.token else None,
            "ssl_context": self.ssl_context,
            "max_output": self.max_output if isinstance(self.max_output, int) else None,
        }


def saved(settings: Settings) -> dict[str, Any]:
    return {**vars(settings), "max_output": settings.max_output or _UNLIMITED}


async def until_cancelled(work: Callable[[Cancellation], T], token: CancellationToken) -> T:
    cancellation = Cancellation()
    token.add_callback(cancellation.cancel)  # runs under the token's lock, and never waits
    return await in_thread(work, cancellation)
