"""No call takes more of the disk for one file than limits.file_size."""

import pytest

from support.attempts import program, succeeded, unconfined

MIB = 1 << 20
SETUP = f"""
import ctypes, fcntl, struct
MIB, KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE, INSERT_RANGE = {MIB}, 1, 2, 16, 32
def allocate(name, mode, length):
    fd = os.open(name, os.O_RDWR | os.O_CREAT, 0o644)
    assert ctypes.CDLL(None).fallocate(fd, mode, ctypes.c_long(0), ctypes.c_long(length)) == 0
def reserve(name, number):
    fd = os.open(name, os.O_RDWR | os.O_CREAT, 0o644)
    fcntl.ioctl(fd, 0x40305800 + number, struct.pack("hhqq24x", 0, 0, 0, 2 * MIB))
"""
PAST_THE_LIMIT = {
    "keep size": "allocate(name, KEEP_SIZE, 2 * MIB)",
    "zero range": "allocate(name, KEEP_SIZE | ZERO_RANGE, 2 * MIB)",
    "insert range": "for mode in 0, INSERT_RANGE, 0: allocate(name, mode, MIB)",
    "FS_IOC_RESVSP": "reserve(name, 40)",
    "FS_IOC_RESVSP64": "reserve(name, 42)",
    "FS_IOC_ZERO_RANGE": "reserve(name, 57)",
}
POLICY = {"limits.file_size": "1MiB", "validator.mode": "off"}


def largest(folder):
    return max(path.stat().st_blocks * 512 for path in folder.iterdir())


def test_space_cannot_be_reserved_past_the_limit(run_either, tmp_path):
    control, work = tmp_path / "control", tmp_path / "work"
    control.mkdir()
    work.mkdir()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))"
    if not unconfined(program(PAST_THE_LIMIT, SETUP + limit), control):
        pytest.skip("this file system reserves nothing past the rlimit")
    assert largest(control) >= 2 * MIB
    result = run_either(program(PAST_THE_LIMIT, SETUP), policy=POLICY, work_dir=work)
    assert succeeded(result) == []
    assert largest(work) < 2 * MIB


def test_a_file_can_be_allocated_and_have_holes_punched(run_either, tmp_path):
    attempts = {
        "allocate": "allocate('a', 0, MIB); assert os.stat('a').st_blocks",
        "punch": "allocate('a', PUNCH_HOLE | KEEP_SIZE, MIB); assert not os.stat('a').st_blocks",
    }
    code = program(attempts, SETUP)
    assert succeeded(run_either(code, policy=POLICY)) == unconfined(code, tmp_path) != []
