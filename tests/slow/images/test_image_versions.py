"""Undo and forks on each Python that can be imaged. The other tests have Debian's."""

import os

import pytest

from support.states import EVENT_LOOP, PROCESS_POOLS, THREADS
from support.steps import printed


def python_in(variable):
    if variable not in os.environ:
        pytest.skip(f"tests/suites/images.sh sets {variable}")
    return os.environ[variable] + "/bin/python"


@pytest.mark.parametrize(
    "variable", ["TEST_OLDEST_IMAGED", "TEST_3_12", "TEST_3_13", "TEST_NEWEST"]
)
def test_threads_and_pools_come_back(make_executor, variable):
    executor = make_executor({"python": python_in(variable)})
    for state in (THREADS, EVENT_LOOP, PROCESS_POOLS):
        with executor.session() as session:
            printed(session, state.make)
            (fork,) = session.fork()
        with fork:
            assert fork.run(state.spoil + "; 1 / 0", atomic=True).rolled_back
            result = fork.run(state.look)
            assert (result.stdout.strip(), result.stderr) == (state.seen, "")


def test_an_interpreter_without_the_native_module_is_told(make_executor):
    with make_executor({"python": python_in("TEST_FREE_THREADED")}).session() as session:
        printed(session, "import threading; x = 1; open('kept', 'w').close()")
        (fork,) = session.fork()
        assert fork.state_lost and "can't be imaged" in " ".join(fork.warnings)
        assert fork.run("ls", "bash").stdout == "kept\n"

        assert session.run("x = 2; 1 / 0", atomic=True).rolled_back
        printed(session, "threading.Timer(99, int).start()")
        result = session.run("x += 2; 1 / 0", atomic=True)
        assert not result.rolled_back and "can't bring them back" in result.message
        assert printed(session, "print(x)") == "3"
