"""The arguments that every adapter takes."""

from __future__ import annotations

import json
import os
import ssl
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from typing import Any, TypedDict

from .._errors import InvalidRequestError
from .._executor import Executor
from .._options import StrPath, member
from .._policy import Amended, PolicySource

MAX_OUTPUT = 32 * 1024
_MAX_OUTPUT_MIN = 256


class SandboxOptions(TypedDict, total=False):
    profile: str | None
    policy: PolicySource
    agent_id: str | None
    url: str | None
    token: str | None
    ssl_context: ssl.SSLContext | None


class AdapterOptions(SandboxOptions, total=False):
    max_output: int | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    profile: str | None = None
    policy: PolicySource = None
    agent_id: str | None = None
    url: str | None = None
    token: str | None = dataclass_field(default=None, repr=False)
    ssl_context: ssl.SSLContext | None = None
    max_output: int | None = MAX_OUTPUT  # in bytes, of what a model is shown; None for all

    def __post_init__(self) -> None:
        cap = self.max_output
        if cap is not None and (not isinstance(cap, int) or cap < _MAX_OUTPUT_MIN):
            raise InvalidRequestError(
                f"max_output must be None or at least {_MAX_OUTPUT_MIN} bytes, not {cap!r}"
            )
        if isinstance(self.policy, Mapping):
            plain = json.loads(b"{%b}" % member("policy", self.policy))["policy"]
            object.__setattr__(self, "policy", plain)
        elif isinstance(self.policy, (str, os.PathLike)):
            object.__setattr__(self, "policy", os.path.abspath(os.path.expanduser(self.policy)))

    def __deepcopy__(self, memo: object) -> Settings:
        """Frameworks copy their tools, and an SSLContext can't be copied."""
        return self

    def leaves_open(self, key: str) -> bool:
        """Whether an adapter's own default for a dotted key would override no one's choice."""
        document = {} if self.policy is None else self.policy
        if self.url is not None or not isinstance(document, Mapping):
            return False
        group, _, name = key.partition(".")
        nested = document.get(group)
        stated = key in document or (isinstance(nested, Mapping) and name in nested)
        return not stated and (self.profile or document.get("profile")) in (None, "standard")

    def trusted_paths(self) -> list[str]:
        """What this process executes or obeys. Only a local engine guards them for us."""
        paths = [sys.prefix, sys.base_prefix]
        return [*paths, self.policy] if isinstance(self.policy, str) else paths

    def executor(
        self,
        work_dir: StrPath | None = None,
        python: StrPath | None = None,
        keys: Mapping[str, Any] | None = None,
    ) -> Executor:
        """With a server, the work directory is not its concern: a Workspace mirrors it."""
        return Executor(
            self.profile,
            Amended(self.policy, dict(keys or {})),
            work_dir=work_dir if self.url is None else None,
            python=python,
            agent_id=self.agent_id,
            url=self.url,
            token=self.token,
            ssl_context=self.ssl_context,
        )
