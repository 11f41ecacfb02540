"""Our own failures and wrong calls. Whatever the code does is a Result instead."""

from __future__ import annotations


class FumehoodError(Exception):
    """The base of all that this package raises. `status` is the HTTP status, if there was one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class InvalidRequestError(FumehoodError, ValueError):
    """An argument or the policy is wrong. Nothing ran."""


class AuthenticationError(FumehoodError):
    """The server does not know the token. Nothing ran."""


class ForbiddenError(FumehoodError):
    """The request asks for more than the policy gives. Nothing ran."""


class NotFoundError(FumehoodError):
    """There is no such session, mark, file or change set."""


class BusyError(FumehoodError):
    """A queue or quota is full, or the session is in another step. Nothing ran."""


class ConflictError(FumehoodError):
    """The host has changed `paths` since the review began. Nothing was written."""

    def __init__(
        self, message: str, status: int | None = None, paths: list[str] | None = None
    ) -> None:
        super().__init__(message, status)
        self.paths = paths or []


class UnavailableError(FumehoodError):
    """The engine can't be started or reached, or can't confine or audit a run."""


class ConnectionLostError(FumehoodError):
    """No whole answer came to a request that was sent. The code may have run."""


_BY_STATUS: dict[int, type[FumehoodError]] = {
    400: InvalidRequestError,
    401: AuthenticationError,
    403: ForbiddenError,
    404: NotFoundError,
    409: BusyError,
    413: InvalidRequestError,
    429: BusyError,
    # A proxy gives these two when the server went away, perhaps with the request in hand.
    502: ConnectionLostError,
    503: UnavailableError,
    504: ConnectionLostError,
}


def error_for_status(status: int, message: str) -> FumehoodError:
    return _BY_STATUS.get(status, FumehoodError)(message, status)
