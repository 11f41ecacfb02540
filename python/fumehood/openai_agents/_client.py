"""What makes and resumes the SDK's sandbox sessions."""

from __future__ import annotations

import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from agents.sandbox import Manifest
from agents.sandbox.session import (
    BaseSandboxClient,
    BaseSandboxClientOptions,
    Dependencies,
    Instrumentation,
    SandboxSession,
    SandboxSessionState,
)
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot

from .._adapters.commands import unmirrored_executor
from .._adapters.settings import AdapterOptions, Settings
from .._errors import InvalidRequestError
from ._session import FumehoodSandboxSession, FumehoodSandboxSessionState

if TYPE_CHECKING:
    from typing_extensions import Unpack


class FumehoodSandboxClientOptions(BaseSandboxClientOptions):  # type: ignore[misc, unused-ignore]
    """The policy and the server are the client's, so that no saved state can choose them."""

    type: Literal["fumehood"] = "fumehood"
    exposed_ports: tuple[int, ...] = ()
    pause_on_exit: bool = False  # keep all of the session on disk, and not only its workspace


class FumehoodSandboxClient(BaseSandboxClient[Any]):  # type: ignore[misc, unused-ignore]
    """It also takes `profile`, `policy`, `agent_id`, `url`, `token`, `ssl_context` and
    `max_output`."""

    backend_id = "fumehood"
    supports_default_options = True

    def __init__(
        self,
        *,
        work_dir: Path | str | None = None,
        instrumentation: Instrumentation | None = None,
        dependencies: Dependencies | None = None,
        **options: Unpack[AdapterOptions],
    ) -> None:
        settings = Settings(**options)
        self._max_output = settings.max_output
        self._executor = unmirrored_executor(settings, work_dir)
        self._instrumentation = instrumentation
        self._dependencies = dependencies

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: FumehoodSandboxClientOptions | None = None,
    ) -> SandboxSession:
        name = uuid.uuid4()
        state = FumehoodSandboxSessionState(
            session_id=name,
            manifest=self._validate_manifest_for_create(manifest or Manifest()),
            snapshot=resolve_snapshot(snapshot, str(name)),
            **(options or FumehoodSandboxClientOptions()).model_dump(),
        )
        return await self.resume(state)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        if not isinstance(state, FumehoodSandboxSessionState):
            raise TypeError(f"the state is of a {state.type!r} sandbox, not of fumehood")
        state.assert_path_grants_rebound()
        _check_manifest(state.manifest)
        session = FumehoodSandboxSession(state, self._executor, self._max_output)
        await session._ensure_backend_started()  # the SDK may ask for the root before it starts it
        return self._wrap_session(session, instrumentation=self._instrumentation)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        await session._inner._shutdown_backend()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, FumehoodSandboxSessionState)


def _check_manifest(manifest: Manifest) -> None:
    if manifest.users or manifest.groups:
        raise InvalidRequestError("a fumehood sandbox has one user: leave out users and run_as")
    if manifest.mount_targets() or any(grant.host_path for grant in manifest.extra_path_grants):
        raise InvalidRequestError(
            "a fumehood sandbox can't mount anything: grant a host folder with the policy's "
            "filesystem.read or filesystem.write, or give the client a work_dir"
        )
