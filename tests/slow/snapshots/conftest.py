from contextlib import ExitStack
from itertools import count

import pytest

from support.service import Service


@pytest.fixture
def store(tmp_path):
    return tmp_path / "snapshots"


@pytest.fixture
def keeper(make_executor, store):
    """keeper(policy, **arguments) is an executor whose snapshots go to this test's `store`."""
    return lambda policy=None, **arguments: make_executor(
        {"snapshots.dir": str(store), **(policy or {})}, **arguments
    )


@pytest.fixture
def serve(binary, tmp_path, store, level):
    """serve(config, **arguments of Service) starts a server. All share `store` and their tokens."""
    names, tokens = count(), {}
    common = {"isolation": level, "snapshots": {"dir": str(store)}, "tenants": {"acme": {}}}
    with ExitStack() as stack:
        yield lambda config=None, **arguments: stack.enter_context(
            Service(
                binary,
                tmp_path / str(next(names)),
                common | (config or {}),
                tokens=tokens,
                **arguments,
            )
        )
