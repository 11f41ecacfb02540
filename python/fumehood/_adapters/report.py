"""A Result as a model gets it."""

from __future__ import annotations

from .._errors import UnavailableError
from .._result import Result

STATE_LOST = (
    "The session was restarted, so the variables of earlier steps are gone, and files may be too."
)
SHELL_LOST = "The shell was restarted, so its folder and its variables are as at the start."

_EXIT_CODES = {"timeout": 124, "cancelled": 125, "rejected": 126}
_ENDINGS = {"timeout": "\nTimeout", "cancelled": "\nCancelled"}


def exit_code(result: Result, *, as_shell: bool = False) -> int:
    """Death by signal N is -N, or as a shell has it 128+N. Our own failure raises, so that it
    never looks like the program's."""
    if result.status == "internal_error":
        raise UnavailableError(result.message or "the engine failed")
    if result.status in _EXIT_CODES:
        return _EXIT_CODES[result.status]
    if result.signal:
        return 128 + result.signal if as_shell else -result.signal
    return result.exit_code or (0 if result.ok else 1)


def remarks(result: Result) -> str:
    """What follows the program's own output: only what that output can't have told."""
    never_ran = result.exit_code is None and not result.signal
    failed_unseen = result.status == "error" and (result.denials or never_ran)
    message = result.message if result.status in ("limit", "rejected") or failed_unseen else None
    if result.rolled_back:  # an older server keeps what was not undone out of its message
        said = result.message or "The step was undone"
        message = "; ".join([said, *(text for text in result.warnings if text not in said)])
    elif "could not be undone" in (result.message or ""):
        message = result.message
    if result.state_lost and not (message and "lost" in message):
        message = f"{message}\n{STATE_LOST}" if message else STATE_LOST
    told = mirror_notes(result) + (f"\n{message}" if message else "")
    return told + _ENDINGS.get(result.status, "")


def of_shell(result: Result) -> Result:
    """In a lasting shell's result, `state_lost` is about the shell alone."""
    if not result.state_lost:
        return result
    return Result({**result, "state_lost": False, "stderr": f"{result.stderr}\n{SHELL_LOST}"})


def mirror_notes(result: Result) -> str:
    """A line for each file that did not travel between a server and the work directory."""
    return "".join(f"\n{note}" for note in result.get("mirror_notes", ()))


def cap(text: str, limit: int | None) -> str:
    """At most `limit` bytes of UTF-8: the head and the tail, around a marker."""
    data = text.encode(errors="replace")
    if limit is None or len(data) <= limit:
        return text
    marker = "\n[... {} bytes left out ...]\n"
    half = (limit - len(marker.format(len(data)))) // 2
    head, tail = (part.decode(errors="ignore") for part in (data[:half], data[-half:]))
    return head + marker.format(len(data) - len((head + tail).encode())) + tail
