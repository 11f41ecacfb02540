"""That the guest of tests/emulated/arm64.sh is the machine that we mean, and runs Python warm."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest

ARM64 = 183  # in an ELF header
UNIT_TESTS = Path(__file__).resolve().parents[2] / "unit"


def test_the_kernel_the_binary_and_the_processor_are_arm64(binary):
    assert os.uname().machine == "aarch64"
    assert ctypes.c_uint16.from_buffer_copy(binary.read_bytes(), 18).value == ARM64
    assert {"paca", "sve"} <= set(Path("/proc/cpuinfo").read_text().split())


def test_a_run(run_either, level):
    code = """
import os, subprocess, threading
thread = threading.Thread(target=print, args=[os.uname().machine])
thread.start(); thread.join()
subprocess.run("echo written >file; cat file", shell=True)
"""
    result = run_either(code)
    assert (result.stdout, result.isolation.level) == ("aarch64\nwritten\n", level), result


@pytest.mark.parametrize("name", sorted(path.stem for path in UNIT_TESTS.glob("*.c")))
def test_the_engines_unit_tests(binary, name, tmp_path):
    """Here a plain char has no sign, which the parsers must not mind."""
    command = [binary.parent / "unit" / name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
