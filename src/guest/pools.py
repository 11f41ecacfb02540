"""Process pools in a session. Only a fork has the functions that steps have defined."""

from __future__ import annotations

import sys
from _io import BytesIO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FUNCTION = type(lambda: None)


def attach_context(context: Any) -> None:
    """The default from Python 3.14 on is a fork server. set_start_method() still works."""
    context._default_context._default_context = context._concrete_contexts["fork"]


def attach_reduction(reduction: Any) -> None:
    """dump() pickles for a process that is not a fork. That process would fail to load what a
    step defined, and whoever waits for it would wait for ever."""

    class Pickler(reduction.ForkingPickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, (FUNCTION, type)) and value.__module__ == "__main__":
                if not hasattr(sys.modules["__main__"], "__file__"):
                    raise reduction.pickle.PicklingError(
                        f"{value.__qualname__} was defined in a step, so only a forked process "
                        "has it: use the start method 'fork', or import it from a file"
                    )
            return NotImplemented

    reduction.dump = lambda value, file, protocol=None: Pickler(file, protocol).dump(value)


def attach_pool(pool: Any) -> None:
    """A pool gives an error in sending a task to whoever waits for that task."""
    plain_setup = pool.Pool._setup_queues

    def setup_queues(self: Any) -> None:
        plain_setup(self)
        writer = self._inqueue._writer

        def send(task: Any) -> None:
            data = BytesIO()
            sys.modules["multiprocessing.reduction"].dump(task, data)
            writer.send_bytes(data.getbuffer())

        if self._ctx.get_start_method() != "fork":
            self._quick_put = send

    pool.Pool._setup_queues = setup_queues
