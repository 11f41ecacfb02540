"""A program gives what it would give with no sandbox."""

import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.plain import plain, sandboxed
from support.programs import PYTHON, SHELL, Program

TOOLS = {"git": "git", "c_program": "cc"}


@pytest.mark.parametrize("name", PYTHON)
def test_python(run_either, name):
    assert sandboxed(run_either, PYTHON[name]) == plain(PYTHON[name])


def test_text_that_could_not_be_written_at_the_end_is_a_failure(run_either):
    code = "import os, sys; sys.stdout.reconfigure(write_through=False); print(1); os.close(1)"
    assert run_either(code).exit_code == 120


def test_text_that_has_only_reached_a_buffer_is_written(run_either):
    code = "import sys; sys.stdout.reconfigure(write_through=True); print(1)"
    assert run_either(code, policy={"env": {"PYTHONUNBUFFERED": ""}}).stdout == "1\n"


@pytest.mark.parametrize("name", SHELL)
def test_shell(make_executor, name):
    if not shutil.which(TOOLS.get(name, "bash")):
        pytest.skip(f"{TOOLS[name]} is not installed")
    got = sandboxed(make_executor().run, SHELL[name], language="bash")
    assert got == plain(SHELL[name], "bash", "main.sh")


STATEMENTS = [
    "print(n, sorted(globals()))",
    "n += 1",
    "print('é', n, file=sys.stderr)",
    "out.write(str(n))",
    "out = open('out.txt', 'a')",
    "atexit.register(print, 'at exit', n)",
    "keep = Noisy()",
    "keep = None",
    "import json; print(json.dumps([n]))",
    "import warnings; warnings.warn(str(n))",
    "import threading; threading.Thread(target=int).start()",
    "sys.stdout = sys.stderr",
    "print(sys.stdin.readline())",
    "sys.exit(n)",
    "1 / (n - 1)",
    "import os; os._exit(n)",
    "def broken(:",
]
OPENING = """\
import atexit, sys
n, out = 0, open('out.txt', 'w')
class Noisy:
    def __del__(self):
        print('dropped')
"""


@settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.sampled_from(STATEMENTS), min_size=2, max_size=8))
def test_warm_and_cold_agree(run_warm, run_cold, statements):
    source = OPENING + "\n".join(statements) + "\n"
    program = Program(source, files={"out.txt": b"old"}, stdin=b"a\nb\n")
    warm = sandboxed(run_warm, program)
    assert warm == sandboxed(run_cold, program)
    assert warm == plain(program)
