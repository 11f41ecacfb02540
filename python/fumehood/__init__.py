"""Run code that an AI agent wrote, each time in a sandbox of its own.

>>> import fumehood
>>> fumehood.run("print(6 * 7)").stdout
'42\\n'
"""

from ._cancel import Cancellation
from ._changes import AsyncChanges, Change, Changes
from ._errors import (
    AuthenticationError,
    BusyError,
    ConflictError,
    ConnectionLostError,
    ForbiddenError,
    FumehoodError,
    InvalidRequestError,
    NotFoundError,
    UnavailableError,
)
from ._executor import AsyncExecutor, Executor, run
from ._forward import AsyncForward, Forward
from ._process import AsyncProcess, Process, ProcessOutput
from ._result import (
    Denial,
    Entry,
    File,
    Isolation,
    Layer,
    Link,
    Mark,
    Output,
    Result,
    Snapshot,
    Stat,
    StepLimits,
    Usage,
)
from ._session import AsyncSession, Session
from ._shell import AsyncShell, Shell

__all__ = [
    "AsyncChanges",
    "AsyncExecutor",
    "AsyncForward",
    "AsyncProcess",
    "AsyncSession",
    "AsyncShell",
    "AuthenticationError",
    "BusyError",
    "Cancellation",
    "Change",
    "Changes",
    "ConflictError",
    "ConnectionLostError",
    "Denial",
    "Entry",
    "Executor",
    "File",
    "ForbiddenError",
    "Forward",
    "FumehoodError",
    "InvalidRequestError",
    "Isolation",
    "Layer",
    "Link",
    "Mark",
    "NotFoundError",
    "Output",
    "Process",
    "ProcessOutput",
    "Result",
    "Session",
    "Shell",
    "Snapshot",
    "Stat",
    "StepLimits",
    "UnavailableError",
    "Usage",
    "run",
]
