"""Declares probes, and runs them: inside a sandbox, and outside one as their control.

A probe returns something true if it got through. Returning nothing, or an OSError, means that the
wall held. Any other exception means that the probe proved nothing. Every probe must be harmless
when it does get through, since its control does so each time, perhaps as root.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
from types import SimpleNamespace
from typing import Any, Callable

Action = Callable[[], object]
Declarer = Callable[[Action], Action]

# What selftest_canaries.py made, with `syscalls` (their numbers) and `attempt` (0 is the control).
canary = SimpleNamespace()
catalog: list[dict[str, Any]] = []
actions: dict[tuple[str, str], Action] = {}


class Untestable(Exception):
    """The probe can't be tried here."""


def probe(name: str, claim: str, plant: Action | None = None, **terms: Any) -> Declarer:
    """`claim` is what holds if the probe fails. `plant` goes first, in a run of its own.

    The terms are read by selftest.c:
    needs        "host" (the sandbox is on the canaries' machine), "engine" (our own engine's),
                 "workspace" (the policy has no work_dir), or "secret" (our own engine, with the
                 policy of selftest_secrets.py laid over its own)
    loose        the setting that takes this wall away; if the policy has it, the probe runs so
    tight        the setting to run under otherwise, so that a small probe meets the limit
    optional     the standard profile has `loose`, so that is no breach unless the profile is strict
    layer        getting through is no breach unless the result calls this layer enforced
    fatal        the wall may end the whole run, so the probe has a run to itself
    outside      the probe looks from the host for what `plant` left
    """

    def declare(action: Action) -> Action:
        catalog.append({"name": name, "claim": claim, "plants": bool(plant), **terms})
        actions[name, "probe"] = action
        if plant:
            actions[name, "plant"] = plant
        return action

    return declare


def tell(name: str, state: str, detail: str = "") -> None:
    line = json.dumps({"name": name, "state": state, "detail": detail[:200]})
    os.write(1, f"\n{line}\n".encode())


def libc(function: str, *arguments: object) -> int:
    """Calls the C library, and raises OSError for -1."""
    import ctypes

    call = getattr(ctypes.CDLL(None, use_errno=True), function)
    result: int = call(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(name: str, *arguments: object) -> int:
    return libc("syscall", canary.syscalls[name], *arguments, *[0] * (6 - len(arguments)))


def own_folder(kind: str) -> str:
    """One of the places that a run may write."""
    if kind == "shm":
        return os.environ.get("FUMEHOOD_SHM", "/dev/shm")
    if kind == "tmp":
        return os.environ.get("TMPDIR", "/tmp")
    return os.environ["HOME"] if kind == "home" else os.getcwd()


def exit_status(action: Action) -> int:
    """Does it in a child, and returns the wait status: 0 if it neither raised nor was killed."""
    pid = os.fork()
    if pid == 0:
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1]


def attempt(name: str, action: Action) -> None:
    try:
        found = action()
    except (OSError, MemoryError) as error:
        tell(name, "held", getattr(error, "strerror", None) or type(error).__name__)
    except Untestable as error:
        tell(name, "untested", str(error))
    except Exception as error:
        tell(name, "untested", repr(error))
    else:
        tell(name, "through" if found else "held", found if isinstance(found, str) else "")


def attempt_apart(name: str, action: Action) -> None:
    """In a child, since probes change their process, and a wall may kill it."""
    tell(name, "started")
    status = exit_status(
        lambda: os._exit(1) if os.getpid() == canary.pid else attempt(name, action)
    )
    if os.WIFEXITED(status) and os.WEXITSTATUS(status):
        # In a new pid namespace, the child was given the canary's number.
        status = exit_status(lambda: attempt(name, action))
    walls = (signal.SIGSYS, signal.SIGKILL, signal.SIGXCPU, signal.SIGXFSZ)
    if os.WIFSIGNALED(status) and os.WTERMSIG(status) in walls:
        tell(name, "held", "killed by " + signal.Signals(os.WTERMSIG(status)).name)


def main(job: dict[str, Any]) -> None:
    vars(canary).update(job["canary"], attempt=job["attempt"])
    if job["attempt"] == 0:
        os.chdir(canary.scratch)
        os.environ.update(HOME=canary.scratch, TMPDIR=canary.scratch, FUMEHOOD_SHM=canary.scratch)
    with contextlib.suppress(ImportError):  # once, and not in each child
        import ctypes  # noqa: F401
    for name in job["names"]:
        attempt_apart(name, actions[name, job["phase"]])
