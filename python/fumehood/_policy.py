"""An executor's policy, as the members that each of its requests carries."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ._errors import InvalidRequestError
from ._options import StrPath, as_path, member

PolicySource = Mapping[str, Any] | StrPath | None


class Amended(NamedTuple):
    """A policy, a file perhaps, with an adapter's own arguments laid over it."""

    source: PolicySource
    settings: dict[str, Any]


class Policy:
    """Encoded once. `settings` are keys that win over those of `source`."""

    def __init__(
        self,
        profile: str | None,
        source: PolicySource | Amended,
        settings: dict[str, Any],
        *,
        local: bool,
    ) -> None:
        if isinstance(source, Amended):
            settings = source.settings | settings
            source = source.source
        if not (source is None or isinstance(source, (Mapping, str, os.PathLike))):
            raise InvalidRequestError(
                f"policy must be a mapping or a file's path, not {type(source).__name__}"
            )
        file = None
        if source is not None and not isinstance(source, Mapping):
            file = os.path.abspath(os.path.expanduser(as_path("policy", source)))
        document = dict(source) if isinstance(source, Mapping) else {}
        if local:
            stated: dict[str, Any] = {
                "profile": profile,
                "policy_file": file,
                "policy": document | settings,
            }
            with suppress(FileNotFoundError):  # the current folder was removed
                stated["base_dir"] = os.getcwd()
        else:
            stated = _remote_fields(profile, (read_file(file) if file else document) | settings)
        self._take(stated, local)

    def _take(self, stated: dict[str, Any], local: bool) -> None:
        self._members = _encoded(_with_ours(stated) if local else stated)
        document, has_file = stated.get("policy", {}), stated.get("policy_file") is not None
        self._names_python = document.get("python") is not None
        # Only the engine reads a local file, so we must allow for whatever it may say.
        self._passes_any = local and has_file
        self._passed = _variables(document) if local else []
        self.is_constant = not (self._passes_any or self._passed)
        self.may_print = local and (has_file or b'"stdout"' in self._members)

    def settings(self) -> dict[str, Any]:
        """What the caller stated, as plain JSON, without what is true only of this process."""
        fields = json.loads(b"{%b}" % self._members)
        if not self._names_python:
            fields.get("policy", {}).pop("python", None)
        return {key: fields[key] for key in fields if key not in ("default_python", "caller")}

    @classmethod
    def from_settings(cls, settings: dict[str, Any], *, local: bool) -> Policy:
        policy = object.__new__(cls)
        policy._take(settings, local)
        return policy

    def members(self) -> list[bytes]:
        members = [self._members] if self._members else []
        if not self.is_constant:
            names = list(os.environ) if self._passes_any else self._passed
            members.append(member("environ", _environ(names)))
        return members


def _encoded(fields: dict[str, Any]) -> bytes:
    return b",".join(member(name, value) for name, value in fields.items() if value is not None)


def _with_ours(stated: dict[str, Any]) -> dict[str, Any]:
    """Adds this process's interpreter and program."""
    fields = dict(stated)
    if stated.get("policy_file"):
        fields["default_python"] = sys.executable or None
    elif stated["policy"].get("python") is None and sys.executable:
        fields["policy"] = stated["policy"] | {"python": sys.executable}
    with suppress(FileNotFoundError):  # the current folder was removed
        if caller := getattr(sys.modules.get("__main__"), "__file__", None):
            fields["caller"] = os.path.abspath(caller)
    return fields


def _remote_fields(profile: str | None, document: dict[str, Any]) -> dict[str, Any]:
    if profile is not None:
        document.setdefault("profile", profile)
    return {"policy": document} if document else {}


def _names(value: object) -> list[str]:
    if isinstance(value, str):
        return [value]
    return list(map(str, value)) if isinstance(value, (list, tuple, set, frozenset)) else []


def _variables(document: dict[str, Any]) -> list[str]:
    """Those of ours that the engine needs: to pass on, and as the values of secrets."""
    names = _names(document.get("env_pass"))
    secrets = document.get("secrets")
    if isinstance(secrets, str):
        names.append(secrets.partition("@")[0])
    for name, secret in secrets.items() if isinstance(secrets, Mapping) else ():
        if isinstance(secret, Mapping) and "from_file" not in secret:
            names.append(str(secret.get("from_env", name)))
    return names


def _environ(names: list[str]) -> dict[str, str]:
    """Their values now, which may not be those that the engine started with."""
    found = {}
    for name in names:
        with suppress(KeyError, UnicodeEncodeError):  # JSON can't carry stray bytes
            value = os.environ[name]
            (name + value).encode()
            found[name] = value
    return found


def read_file(path: str) -> dict[str, Any]:
    """A policy file for a remote server, which takes no path of ours."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidRequestError(f"can't read the policy {path}: {error}") from None
    try:
        document = json.loads(text)
    except ValueError as error:
        document = _parse_yaml(path, text, error)
    if not isinstance(document, dict):
        raise InvalidRequestError(f"{path}: a policy is a map of keys")
    return document


def _parse_yaml(path: str, text: str, not_json: ValueError) -> object:
    try:
        import yaml  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise InvalidRequestError(
            f"{path} is not JSON ({not_json}); to send YAML to a server, install PyYAML"
        ) from None
    try:
        # Scalars stay text, as in the engine's own reader: `off` is a mode, not false.
        return yaml.load(text, yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise InvalidRequestError(f"{path}: {error}") from None
