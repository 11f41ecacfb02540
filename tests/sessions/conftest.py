import pytest

from support.steps import printed


@pytest.fixture(scope="module")
def shared_session(level):
    import fumehood

    with fumehood.Executor(policy={"isolation": level}) as executor, executor.session() as opened:
        printed(opened, "import io, os, sys; name = 'w'")
        yield opened, opened.checkpoint()


@pytest.fixture
def notebook(shared_session):
    """A session that is as new for each test, with `io`, `os`, `sys` and `name = 'w'`."""
    session, start = shared_session
    yield session
    session.rollback(start)
