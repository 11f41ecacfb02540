import pytest


@pytest.fixture
def store(tmp_path):
    return tmp_path / "snapshots"


@pytest.fixture
def keeper(make_executor, store):
    """keeper(policy, **arguments) is an executor whose snapshots go to this test's `store`."""
    return lambda policy=None, **arguments: make_executor(
        {"snapshots.dir": str(store), **(policy or {})}, **arguments
    )
