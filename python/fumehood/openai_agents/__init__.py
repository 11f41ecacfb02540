"""A sandbox for the OpenAI Agents SDK: `SandboxRunConfig(client=FumehoodSandboxClient())`."""

from ._client import FumehoodSandboxClient, FumehoodSandboxClientOptions
from ._session import FumehoodSandboxSession, FumehoodSandboxSessionState

__all__ = [
    "FumehoodSandboxClient",
    "FumehoodSandboxClientOptions",
    "FumehoodSandboxSession",
    "FumehoodSandboxSessionState",
]
